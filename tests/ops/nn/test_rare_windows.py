from itertools import pairwise

import numpy as np
import pytest
from support.graphs import run_op

X = np.random.default_rng(0).random((2, 11, 13, 3), np.float32)


@pytest.mark.parametrize(("op", "reduce"), [("FractionalMaxPool", np.max), ("FractionalAvgPool", np.mean)])
@pytest.mark.parametrize("overlapping", [False, True])
@pytest.mark.parametrize("pseudo_random", [False, True])
def test_fractional_pooling_reduces_the_cells_that_it_reports(op, reduce, overlapping, pseudo_random):
    attrs = {"overlapping": overlapping, "pseudo_random": pseudo_random, "deterministic": True, "seed": 3}
    y, rows, columns = run_op(op, X, outputs=3, T="float32", pooling_ratio=[1.0, 1.5, 2.5, 1.0], **attrs)
    assert y.shape == (2, 7, 5, 3) and set(np.diff(rows)) == {1, 2} and set(np.diff(columns)) == {2, 3}
    for i, (top, bottom) in enumerate(pairwise(rows)):
        for j, (left, right) in enumerate(pairwise(columns)):
            cell = X[:, top : bottom + overlapping, left : right + overlapping]
            np.testing.assert_allclose(y[:, i, j], reduce(cell, (1, 2)), rtol=1e-6)


def test_volume_patches():
    volume, twos = np.arange(16, dtype=np.int32).reshape(1, 2, 2, 4, 1), [1, 2, 2, 2, 1]
    patches = run_op("ExtractVolumePatches", volume, ksizes=twos, strides=twos, padding="VALID")
    assert patches.tolist() == [[[[[0, 1, 4, 5, 8, 9, 12, 13], [2, 3, 6, 7, 10, 11, 14, 15]]]]]


def test_a_convolution_fused_with_padding_and_resizing():
    paddings, weights = np.int32([[0, 0], [1, 2], [2, 0], [0, 0]]), np.ones((1, 1, 3, 1), np.float32)
    attrs = {"T": "float32", "mode": "REFLECT", "strides": [1, 1, 1, 1], "padding": "VALID"}
    y = run_op("FusedPadConv2D", X, paddings, weights, **attrs)
    np.testing.assert_allclose(y, np.pad(X[[0, 0]], paddings, "reflect").sum(-1, keepdims=True), rtol=1e-6)
    y = run_op("FusedResizeAndPadConv2D", X, np.int32([6, 7]), paddings, weights, resize_align_corners=True, **attrs)
    np.testing.assert_allclose(y, np.pad(X[[0, 0], ::2, ::2], paddings, "reflect").sum(-1, keepdims=True), rtol=1e-6)
