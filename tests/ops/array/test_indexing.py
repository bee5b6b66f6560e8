"""Gathers, scatters, searches and diagonals, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from graphs import run_op, strings
from tailrace import InvalidArgumentError

X = np.arange(6, dtype=np.float32).reshape(2, 3)
IGNORE = {"bad_indices_policy": "IGNORE"}


@pytest.mark.parametrize("width", [1, 2, 3, 4, 7, 8, 13, 32, 33, 200, 600])
def test_gather(isa, rng, width):
    table = rng.integers(0, 256, (3, 50, width), np.uint8)
    indices = rng.integers(0, 50, (3, 400))
    assert_array_equal(run_op("Gather", table[0], indices, threads=2), table[0][indices])
    assert_array_equal(run_op("GatherV2", table, indices, -2, threads=2), table[:, indices])
    assert_array_equal(run_op("GatherV2", table, indices, 1, batch_dims=1), table[np.arange(3)[:, None], indices])


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "string"])
def test_unique_keeps_the_order_of_first_sight(rng, dtype):
    numbers = rng.integers(0, 300, 1000)
    x = strings(["k" * (n % 20) + str(n) for n in numbers]) if dtype == "string" else numbers.astype(dtype)
    values, index, counts = run_op("UniqueWithCounts", x, outputs=3)
    assert values.tolist() == list(dict.fromkeys(x.tolist()))
    assert_array_equal(values[index], x)
    assert_array_equal(counts, np.bincount(index))


@pytest.mark.parametrize("dtype", ["bool", "float32", "int64", "uint8"])
@pytest.mark.parametrize("shape", [(), (9,), (3, 0), (3, 4, 5)])
def test_where(rng, dtype, shape):
    x = rng.integers(0, 2, shape).astype(dtype)
    assert_array_equal(run_op("Where", x), np.argwhere(x), strict=True)


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64", "float64"])
@pytest.mark.parametrize(
    ("name", "combine"), [("Add", np.add), ("Sub", np.subtract), ("Min", np.minimum), ("Max", np.maximum)]
)
def test_tensor_scatter(rng, dtype, name, combine):
    x, updates = rng.integers(0, 9, (3, 4, 5)).astype(dtype), rng.integers(0, 9, (20, 5)).astype(dtype)
    indices = rng.integers(0, 3, (20, 2))
    indices[0] = -1
    actual = run_op(f"TensorScatter{name}", x, indices, updates, **IGNORE)
    combine.at(x, tuple(indices[1:].T), updates[1:])
    assert_array_equal(actual, x, strict=True)


def test_stitch_undoes_partition(rng):
    x, parts = strings(np.arange(40).reshape(20, 2).astype(str)), rng.integers(0, 3, 20, np.int32)
    pieces = run_op("DynamicPartition", x, parts, outputs=4, num_partitions=4)
    rows = [np.flatnonzero(parts == part) for part in range(4)]
    assert [piece.tolist() for piece in pieces] == [x[chosen].tolist() for chosen in rows]
    assert_array_equal(run_op("DynamicStitch", *rows, *pieces), x)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "expected"),
    [
        ("GatherV2", [X, 1, 0], {}, [3, 4, 5]),
        ("GatherNd", [X, [[1, 2], [0, 1]]], {}, [5, 1]),
        ("GatherNd", [X, [[1], [2]]], IGNORE, [[3, 4, 5], [0, 0, 0]]),
        ("ScatterNd", [[[2], [2]], [1, 2], [3]], {}, [0, 0, 3]),
        ("ScatterNd", [[[2], [2]], np.uint8([1, 2]), [3]], {}, [0, 0, 3]),
        ("TensorScatterUpdate", [[b"a", b"b"], [[1]], [b"c"]], {}, [b"a", b"c"]),
        ("SparseToDense", [[[0, 1], [1, 0]], [2, 2], [b"a", b"b"], b"-"], {}, [[b"-", b"a"], [b"b", b"-"]]),
        ("SparseToDense", [[2, 0], [3], 7, 1], {"validate_indices": False}, [7, 1, 7]),
        ("OneHot", [[1, -1, 2], 2, 5, 0], {}, [[0, 5], [0, 0], [0, 0]]),
        ("OneHot", [[1, -1, 0], 2, 5, 0], {"axis": 0}, [[0, 0, 5], [5, 0, 0]]),
        ("DynamicStitch", [[0, 2], [0], [1, 2], [3]], {}, [3, 0, 2]),
        ("Bincount", [[1, 1, 5], 3, [0.5, 1.0, 9.0]], {}, [0, 1.5, 0]),
        ("Bincount", [[1, 1, 5], 3, np.float64([])], {}, [0, 2, 0]),
        ("DenseBincount", [[[1, 1], [0, 3]], 2, np.int64([])], {"binary_output": True}, [[0, 1], [1, 0]]),
        ("UniqueV2", [[[1, 2, 1], [3, 4, 3]], [1]], {}, [[1, 2], [3, 4]]),
        ("ListDiff", [[1, 2, 3, 2], [3]], {}, [1, 2, 2]),
        ("LowerBound", [[[1, 2, 2]], [[0, 2, 3]]], {}, [[0, 1, 3]]),
        ("UpperBound", [[[1, 2, 2]], [[0, 1, 2]]], {}, [[0, 1, 3]]),
        ("UnravelIndex", [[5, 1], [2, 3]], {}, [[1, 0], [2, 1]]),
        ("Diag", [[1, 2]], {}, [[1, 0], [0, 2]]),
        ("DiagPart", [X[:, :2]], {}, [0, 4]),
        ("MatrixDiag", [[[1, 2]]], {}, [[[1, 0], [0, 2]]]),
        ("MatrixDiagV3", [[[9, 1], [2, 3]], [0, 1], -1, -1, 7], {}, [[2, 1], [7, 3]]),
        ("MatrixDiagPartV2", [X, [1, 2], 9.0], {}, [[2, 9], [1, 5]]),
        ("MatrixSetDiag", [X, [8.0, 9.0]], {}, [[8, 1, 2], [3, 9, 5]]),
        ("MatrixBandPart", [X, 0, -1], {}, [[0, 1, 2], [0, 4, 5]]),
    ],
)
def test_results(op, inputs, attrs, expected):
    assert run_op(op, *inputs, **attrs).tolist() == expected


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "message"),
    [
        ("Gather", [X, [0, -1]], {}, r"indices\[1\] = -1 is not in \[0, 2\)"),
        ("Gather", [X, np.int64([2**32])], {}, "not in"),
        ("GatherV2", [X, [[0]], 1], {"batch_dims": 1}, "must agree"),
        ("GatherNd", [X, [[0, 3]]], {}, "not in"),
        ("GatherNd", [X, [[0, 0, 0]]], {}, "3 axes"),
        ("ScatterNd", [[[0]], [[1.0]], [2, 3]], {}, "updates' shape"),
        ("TensorScatterAdd", [np.float64([1]), [[1]], np.float64([1])], {}, "not in"),
        ("SparseToDense", [[1, 1], [3], 1, 0], {}, "repeated"),
        ("DynamicPartition", [X, [0, 1]], {"num_partitions": 1}, "not in"),
        ("DynamicStitch", [[-1], [1.0]], {}, "not in"),
        ("Bincount", [[-1], 2, np.float32([])], {}, "negative"),
        ("Unique", [X], {}, "rank 1"),
        ("MatrixDiagPartV3", [X, 3, 0.0], {}, "no diagonal 3"),
    ],
)
def test_refusals(op, inputs, attrs, message):
    with pytest.raises(InvalidArgumentError, match=message):
        run_op(op, *inputs, **attrs)
