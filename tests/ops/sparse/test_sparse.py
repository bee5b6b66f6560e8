import numpy as np
import pytest

import tailrace
from graphs import run_op


@pytest.mark.parametrize("dtype", ["float32", "int64", "float16"])
@pytest.mark.parametrize("mode", ["Sum", "Prod", "Min", "Max"])
def test_segments_match_numpy(rng, mode, dtype):
    data, ids = rng.integers(-2, 3, (12, 5)).astype(dtype), np.sort(np.arange(12) % 4)
    expected = [getattr(np, mode.lower())(data[ids == segment], 0).tolist() for segment in range(4)]
    assert run_op(f"Segment{mode}", data, ids).tolist() == expected
    order = rng.permutation(12)
    assert run_op(f"UnsortedSegment{mode}", data[order], ids[order], 4).tolist() == expected


def test_sparse_segment_mean_leaves_zeros_in_gaps():
    assert run_op("SparseSegmentMean", [1.0, 2.0, 6.0], [2, 1, 0], [0, 0, 2]).tolist() == [4, 0, 1]


def test_fill_empty_rows_sorts_by_row():
    results = run_op("SparseFillEmptyRows", np.array([[2, 1], [0, 3]]), [5, 6], np.array([3, 4]), 9, outputs=4)
    assert [part.tolist() for part in results] == [[[0, 3], [1, 0], [2, 1]], [6, 9, 5], [False, True, False], [2, 0]]


def test_reshape_matches_numpy(rng):
    dense = rng.random((3, 4, 5)) < 0.3
    indices, shape = run_op("SparseReshape", np.argwhere(dense), np.array(dense.shape), np.array([-1, 6]), outputs=2)
    assert (indices.tolist(), shape.tolist()) == (np.argwhere(dense.reshape(-1, 6)).tolist(), [10, 6])


@pytest.mark.parametrize("indices", [[[3, 0]], [[-1, 0]], [[0]], [[0, 0], [1, 1]]])
def test_a_bad_sparse_tensor_is_refused(indices):
    with pytest.raises(tailrace.InvalidArgumentError, match="sparse"):
        run_op("SparseFillEmptyRows", np.array(indices), [1], np.array([3, 2]), 0)


def test_suppression_matches_the_greedy_rule(rng):
    corners = rng.random((200, 2))
    boxes, scores = np.float32(np.hstack([corners, corners + 0.2])), np.float32(rng.integers(50, size=200))
    expected = []
    for i in np.argsort(-scores, kind="stable"):
        shared = np.maximum(0.2 - np.abs(corners[expected] - corners[i]), 0).prod(1)
        if scores[i] > 3 and (shared / (0.08 - shared) <= 0.3).all():
            expected.append(i)
    assert run_op("NonMaxSuppressionV3", boxes, scores, 500, 0.3, 3.0).tolist() == expected
