"""Ops on sparse tensors, against the same on dense ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphs import run_op
from tailrace import InvalidArgumentError

A = np.float32([[0, 2, 0, -1, 0], [0, 0, 0, 0, 0], [-3, 0, 0, -4, -5]])
B = np.float32([[1, -2, 0, 0, 0], [0, 0, 0.25, 0, 0], [0, 0, 0, 4.25, 1]])
n = np.int64


def sparse(x):
    return n(np.argwhere(x)), x[x != 0], n(x.shape)


def assert_holds(parts, x):
    for part, expected in zip(parts, sparse(x), strict=True):
        assert_array_equal(part, expected, strict=True)


def test_add_drops_small_sums_but_no_lone_value():
    expected = A + B
    expected[2, 3] = 0
    assert_holds(run_op("SparseAdd", *sparse(A), *sparse(B), 0.5, outputs=3), expected)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_concat(axis):
    inputs = [part for pair in zip(sparse(A), sparse(B)) for part in pair]
    assert_holds(run_op("SparseConcat", *inputs, concat_dim=axis, N=2, outputs=3), np.concatenate([A, B], axis))


def test_a_slice_ends_with_the_tensor():
    assert_holds(run_op("SparseSlice", *sparse(A), n([1, 1]), n([9, 3]), outputs=3), A[1:, 1:4])


@pytest.mark.parametrize("axis", [0, -1])
def test_split_gives_the_first_parts_the_remainder(axis):
    results = run_op("SparseSplit", n(axis), *sparse(A), num_split=2, outputs=6)
    for i, part in enumerate(np.array_split(A, 2, axis)):
        assert_holds(results[i::2], part)


@pytest.mark.parametrize(("name", "combine"), [("Add", np.add), ("Mul", np.multiply), ("Div", np.divide)])
def test_a_dense_operand_broadcasts(name, combine):
    row = np.float32([1, 2, 4, 8, 16])
    assert_array_equal(run_op(f"SparseDenseCwise{name}", *sparse(A), row), combine(A, row)[A != 0], strict=True)


def test_integers_divide_towards_zero():
    assert run_op("SparseDenseCwiseDiv", *sparse(A.astype("i")), [2]).tolist() == [1, 0, -1, -2, -2]


@pytest.mark.parametrize("name", ["Sum", "Max"])
@pytest.mark.parametrize("axes", [(0,), (-1,), (0, 1)])
@pytest.mark.parametrize("keep", [False, True])
def test_reductions_leave_the_gaps_out(name, axes, keep):
    stored = np.ma.masked_equal(A, 0)
    expected = np.float32(np.ma.filled(getattr(stored, name.lower())(axes, keepdims=keep), 0))
    assert_array_equal(run_op(f"SparseReduce{name}", *sparse(A), axes, keep_dims=keep), expected, strict=True)
    assert_holds(run_op(f"SparseReduce{name}Sparse", *sparse(A), axes, keep_dims=keep, outputs=3), expected)


def test_softmax_leaves_the_gaps_out():
    powers = [np.exp(row[row != 0] * 30, dtype="d") for row in A]
    expected = np.concatenate([each / each.sum() for each in powers])
    assert_allclose(run_op("SparseSoftmax", *sparse(A * 30)), expected, rtol=1e-5, atol=1e-37)


@pytest.mark.parametrize("index_type", ["int32", "int64"])
def test_dense_add(index_type):
    indices, values, shape = sparse(A)
    result = run_op("SparseTensorDenseAdd", indices.astype(index_type), values, shape.astype(index_type), B)
    assert_array_equal(result, A + B, strict=True)


@pytest.mark.parametrize("adjoint_a", [False, True])
@pytest.mark.parametrize("adjoint_b", [False, True])
@pytest.mark.parametrize(("a", "b"), [(A, B.T), (A + 1j * B, B.T - 2j)], ids=["real", "complex"])
def test_matmul(adjoint_a, adjoint_b, a, b):
    left, right = a.conj().T if adjoint_a else a, b.conj().T if adjoint_b else b
    result = run_op("SparseTensorDenseMatMul", *sparse(left), right, adjoint_a=adjoint_a, adjoint_b=adjoint_b)
    assert_array_equal(result, a @ b, strict=True)


@pytest.mark.parametrize(
    ("weights", "binary", "expected"),
    [
        ([], False, [[0, 2, 0], [0, 0, 1]]),
        ([], True, [[0, 1, 0], [0, 0, 1]]),
        ([1, 2, 4, 8], False, [[0, 3, 0], [0, 0, 8]]),
    ],
)
def test_bincount_by_row(weights, binary, expected):
    ids = sparse(np.int32([[1, 1, 0], [7, 0, 2]]))
    assert run_op("SparseBincount", *ids, 3, np.float32(weights), binary_output=binary).tolist() == expected


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("SparseAdd", [*sparse(A), *sparse(A.T), 0.0], {}),
        ("SparseBincount", [*sparse(np.int32([-1])), 3, np.float32([])], {}),
        ("SparseConcat", [part for pair in zip(sparse(A), sparse(A.T)) for part in pair], {"concat_dim": 0, "N": 2}),
        ("SparseDenseCwiseMul", [*sparse(A), np.ones((2, 3, 5), "f")], {}),
        ("SparseReduceSum", [*sparse(A), [2]], {}),
        ("SparseSlice", [*sparse(A), n([0]), n([1])], {}),
        ("SparseSoftmax", sparse(A[0]), {}),
        ("SparseSplit", [n(0), *sparse(A)], {"num_split": 4}),
        ("SparseTensorDenseAdd", [*sparse(A), B[:1]], {}),
        ("SparseTensorDenseMatMul", [*sparse(A), B], {}),
        ("SparseTensorDenseMatMul", [n([[0, 5]]), [1.0], n([3, 5]), B.T], {}),
    ],
)
def test_refusals(op, inputs, attrs):
    with pytest.raises(InvalidArgumentError):
        run_op(op, *inputs, **attrs)
