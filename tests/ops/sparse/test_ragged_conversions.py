"""Between ragged, sparse and serialised tensors, and crosses of them. The hashes are TensorFlow's."""

import numpy as np
import pytest

from graphs import run_op
from tailrace import InvalidArgumentError

n = np.int64


def listed(op, *inputs, **attrs):
    return [each.tolist() for each in run_op(op, *inputs, **attrs)]


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_two_ragged_levels_to_sparse(dtype):
    outer, inner = np.array([0, 2, 2, 3], dtype), np.array([0, 0, 2, 3], dtype)
    indices, values, shape = listed("RaggedTensorToSparse", outer, inner, [[1, 2], [3, 4], [5, 6]], outputs=3)
    assert indices == [[*row, last] for row in ([0, 1, 0], [0, 1, 1], [2, 0, 0]) for last in (0, 1)]
    assert (values, shape) == ([1, 2, 3, 4, 5, 6], [3, 2, 2, 2])
    with pytest.raises(InvalidArgumentError):
        run_op("RaggedTensorToSparse", outer, inner, [1, 2], outputs=3)


def test_fill_empty_rows():
    results = listed("RaggedFillEmptyRows", n([1, 1, 3]), [5, 6, 7], n(5), -1, outputs=4)
    assert results == [[0, 1, 1, 2, 3, 4], [-1, 5, 6, -1, 7, -1], [True, False, True, False, True], [1, 2, 4]]
    with pytest.raises(InvalidArgumentError):
        run_op("RaggedFillEmptyRows", n([1, 1, 3]), [5, 6, 7], n(3), -1, outputs=4)


def test_deserialized_tensors_stack_in_the_largest_shape():
    parts = [(n([[1]]), [5.0], n([2])), (n([[0], [3]]), [6.0, 7.0], n([4]))]
    rows = np.stack([run_op("SerializeSparse", *part) for part in parts])
    assert listed("DeserializeManySparse", rows, dtype="float32", outputs=3) == [
        [[0, 1], [1, 0], [1, 3]],
        [5, 6, 7],
        [2, 4],
    ]
    for wrong, dtype in ((rows[:, :2], "float32"), (rows, "int32")):
        with pytest.raises(InvalidArgumentError):
            run_op("DeserializeManySparse", wrong, dtype=dtype, outputs=3)


@pytest.mark.parametrize(("strong", "expected"), [(False, [638, 120, 396]), (True, [341, 3, 653])])
def test_salted_cross(strong, expected):
    def crossed(dense):
        inputs = [n(indices), ["a", "b", "c"], n([2, 2]), dense, n(1000), strong, n([3, 4])]
        return listed("SparseCrossHashed", *inputs, sparse_types=["string"], dense_types=["string"], outputs=3)

    indices = [[0, 0], [0, 1], [1, 0]]
    assert crossed([["x"], ["y"]]) == [indices, expected, [2, 2]]
    with pytest.raises(InvalidArgumentError):
        crossed([["x"]])


@pytest.mark.parametrize(
    ("dtype", "expected"), [("string", [b"x_X_a", b"x_X_b", b"y_X_c"]), ("int64", [833, 782, 112])]
)
def test_ragged_cross_follows_its_input_order(dtype, expected):
    attrs = {
        **{"ragged_values_types": ["string"], "ragged_splits_types": ["int64"], "dense_types": ["string"]},
        **{"sparse_values_types": [], "Nsparse": 0, "input_order": "DR"},
        **{"hashed_output": dtype == "int64", "num_buckets": 1000, "hash_key": 9},
        **{"out_values_type": dtype, "out_row_splits_type": "int64"},
    }
    ragged = [["a", "b", "c"], n([0, 2, 3])]
    assert listed("RaggedCross", *ragged, [["x"], ["y"]], outputs=2, **attrs) == [expected, [0, 2, 3]]
    with pytest.raises(InvalidArgumentError):
        run_op("RaggedCross", *ragged, [["x"]], outputs=2, **attrs)
