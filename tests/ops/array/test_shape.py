import numpy as np
import pytest
from numpy.testing import assert_array_equal

from graphs import run_op, strings
from tailrace import InvalidArgumentError, LimitError

X = np.arange(6, dtype=np.float32).reshape(2, 1, 3)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "expected"),
    [
        ("Shape", [X], {}, np.int32([2, 1, 3])),
        ("Size", [X], {"out_type": "int64"}, np.int64(6)),
        ("Rank", [X], {}, np.int32(3)),
        ("Reshape", [X, [-1, 2]], {}, X.reshape(3, 2)),
        ("Reshape", [X[:0], [0, -1]], {}, X[:0].reshape(0, 3)),
        ("Squeeze", [X], {}, X[:, 0]),
        ("Squeeze", [X[:1]], {"squeeze_dims": [-2]}, X[0]),
        ("ExpandDims", [X, -1], {}, X[..., None]),
        ("EnsureShape", [X], {"shape": (None, 1, 3)}, X),
        ("Bitcast", [X], {"type": "uint8"}, X[..., None].view(np.uint8)),
        ("Bitcast", [np.uint8([9, 1, 0, 0, 0])[1:]], {"type": "int32"}, np.int32(1)),
        ("BroadcastArgs", [[2, 1, 3], [4, 1]], {}, np.int32([2, 4, 3])),
        ("Fill", [[2], b"ab"], {}, strings(["ab", "ab"])),
        ("ZerosLike", [[b"ab"]], {}, strings([""])),
        ("Ones", [[2]], {"T": "int32"}, np.int32([1, 1])),
        ("Zeros", [[2]], {}, np.float32([0, 0])),
        ("Empty", [[2]], {"dtype": "int64"}, np.int64([0, 0])),
        ("Range", [7, -2, -3], {}, np.int32([7, 4, 1])),
        ("Range", [np.int64(-(2**63)), np.int64(2**62), np.int64(2**63 - 1)], {}, np.int64([-(2**63), -1])),
        ("Range", [0.0, 1.0, 0.25], {}, np.float32([0, 0.25, 0.5, 0.75])),
        ("Range", list(np.float64([1, 0, -0.5])), {}, np.float64([1, 0.5])),
        ("LinSpace", [1.0, 2.0, 3], {}, np.float32([1, 1.5, 2])),
        ("LinSpace", [1.0, 2.0, 1], {}, np.float32([1])),
    ],
)
def test_results(op, inputs, attrs, expected):
    assert_array_equal(run_op(op, *inputs, **attrs), expected, strict=True)


@pytest.mark.parametrize("dtype", ["bool", "int16", "float16", "float32", "int64", "float64", "complex128"])
@pytest.mark.parametrize("size", [0, 5, 2048, 70001])
def test_ones_like(dtype, size):
    assert_array_equal(run_op("OnesLike", np.zeros(size, dtype), threads=2), np.ones(size, dtype), strict=True)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "message"),
    [
        ("Reshape", [X, [4]], {}, "6 values"),
        ("Reshape", [X, [-1, -1]], {}, "only one"),
        ("Reshape", [X, [-2, -3]], {}, "negative"),
        ("Squeeze", [X], {"squeeze_dims": [0]}, "cannot be squeezed"),
        ("ExpandDims", [np.zeros([1] * 16), 0], {}, "16 dimensions"),
        ("EnsureShape", [X], {"shape": (2, 1, 4)}, "must have size 4"),
        ("Bitcast", [X], {"type": "string"}, "only numbers"),
        ("Bitcast", [X], {"type": "int64"}, "last axis"),
        ("OnesLike", [[b"a"]], {}, "no one"),
        ("Range", [0, 1, 0], {}, "step"),
        ("Range", [0.0, np.float32("nan"), 1.0], {}, "finite"),
    ],
)
def test_refusals(op, inputs, attrs, message):
    with pytest.raises(InvalidArgumentError, match=message):
        run_op(op, *inputs, **attrs)


def test_a_size_that_overflows_is_refused():
    with pytest.raises(LimitError):
        run_op("Fill", [2**31 - 1] * 3, 0.0)
