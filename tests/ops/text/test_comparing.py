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
