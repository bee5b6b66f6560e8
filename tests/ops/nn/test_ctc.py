"""CTC is held against a sum over every path."""

from collections import defaultdict
from itertools import groupby, product

import numpy as np
import pytest

from graphs import run_op
from tailrace import InvalidArgumentError

LOGITS = np.random.default_rng(0).standard_normal((5, 2, 3))
LENGTHS = np.array([5, 3], np.int32)


def chances(row, blank=2):
    steps = np.exp(LOGITS[: LENGTHS[row], row])
    steps /= steps.sum(1, keepdims=True)
    totals = defaultdict(float)
    for path in product(range(3), repeat=len(steps)):
        totals[tuple(label for label, _ in groupby(path) if label != blank)] += steps[range(len(steps)), path].prod()
    return totals


def search(lengths=LENGTHS, width=100, paths=2):
    attrs = {"beam_width": width, "top_paths": paths, "merge_repeated": False}
    return run_op("CTCBeamSearchDecoder", LOGITS, lengths, outputs=3 * paths + 1, **attrs)


def loss(labels, logits=LOGITS, name="CTCLoss"):
    indices = np.array([[0, 0], [0, 1], [1, 0]], np.int64)
    return run_op(name, logits, indices, np.array(labels, np.int32), LENGTHS, outputs=2)


def test_a_wide_beam_finds_the_likeliest_labels():
    results = search()
    for row, path in product(range(2), range(2)):
        labels, chance = sorted(chances(row).items(), key=lambda item: -item[1])[path]
        assert tuple(results[2 + path][results[path][:, 0] == row]) == labels
        assert results[-1][row, path] == pytest.approx(np.log(chance))


def test_the_loss_and_its_gradient():
    losses, gradient = loss([1, 1, 0])
    np.testing.assert_allclose(np.exp(-losses), [chances(0)[1, 1], chances(1)[(0,)]])
    change = 1e-6 * LOGITS[::-1]
    np.testing.assert_allclose(loss([1, 1, 0], LOGITS + change)[0] - losses, (gradient * change).sum((0, 2)), 1e-4)


def test_the_second_version_has_the_blank_first():
    losses, _ = loss([1, 2, 2], LOGITS.astype("f"), "CTCLossV2")
    np.testing.assert_allclose(np.exp(-losses), [chances(0, 0)[1, 2], chances(1, 0)[(2,)]], 1e-5)


def test_refusals():
    with pytest.raises(InvalidArgumentError, match="only 5 steps"):
        search(LENGTHS + 1)
    with pytest.raises(InvalidArgumentError, match="fewer than the 2 paths"):
        search(LENGTHS * 0)
    with pytest.raises(InvalidArgumentError, match="among the classes"):
        loss([2, 1, 0])
