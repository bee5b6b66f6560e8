import farmhash
import numpy as np
import pytest
from support.graphs import run_op

from tailrace import InvalidArgumentError


def sparse(rows):
    indices = np.array([(i, j) for i, row in enumerate(rows) for j in range(len(row))], np.int64).reshape(-1, 2)
    return indices, np.array(list("".join(rows).encode()), np.int32), np.array([len(rows), 9])


def test_edit_distance():
    inputs = (*sparse(["kitten", "", "ab", "", "flaw", "a"]), *sparse(["sitting", "abc", "", "", "lawn", "bbab"]))
    assert run_op("EditDistance", *inputs, normalize=False).tolist() == [3, 3, 2, 0, 2, 3]
    np.testing.assert_allclose(run_op("EditDistance", *inputs), [3 / 7, 1, np.inf, 0, 0.5, 0.75], rtol=1e-6)
    with pytest.raises(InvalidArgumentError, match="not in order"):
        run_op("EditDistance", inputs[0][::-1], *inputs[1:])


def test_fingerprint():
    def digest(data):
        return farmhash.fingerprint64(data).to_bytes(8, "little")

    numbers = np.arange(6, dtype=np.int32).reshape(2, 3)
    assert run_op("Fingerprint", numbers, b"farmhash64").tobytes() == b"".join(digest(row.tobytes()) for row in numbers)
    assert run_op("Fingerprint", ["a", ""], b"farmhash64").tobytes() == digest(b"a") + digest(b"")
    assert run_op("Fingerprint", [["a", "b"]], b"farmhash64").tobytes() == digest(digest(b"a") + digest(b"b"))
    assert run_op("Fingerprint", numbers[:0], b"farmhash64").shape == (0, 8)


def levenshtein(guess, truth):
    costs = np.arange(len(truth) + 1)
    for i, item in enumerate(guess):
        costs = np.concatenate([[i + 1], np.minimum(costs[1:] + 1, costs[:-1] + (truth != item))])
        costs = np.minimum.accumulate(costs - np.arange(len(costs))) + np.arange(len(costs))
    return costs[-1]


@pytest.mark.parametrize(
    "alphabet",
    [
        np.int64([5, -1, 1 << 40]),
        np.uint8([0, 1]),
        np.float32([0, -0.0, np.nan, 2]),
        np.array([b"", b"a", b"ab"], object),
    ],
)
def test_edit_distance_of_long_sequences(rng, alphabet):
    sides, inputs = [[rng.choice(alphabet, rng.choice([1, 63, 64, 65, 150])) for _ in range(12)] for _ in "ab"], []
    for rows in sides:
        indices = np.array([(i, j) for i, row in enumerate(rows) for j in range(len(row))], np.int64)
        inputs += [indices, np.concatenate(rows), np.int64([12, 150])]
    assert run_op("EditDistance", *inputs, normalize=False).tolist() == [*map(levenshtein, *sides)]
