"""Diagonals of matrices, and the early or parallel forms of ops that rearrange a tensor."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from graphs import run_op
from tailrace import InvalidArgumentError

WIDE = np.arange(1, 13, dtype="i").reshape(3, 4)


def test_matrix_diag_part():
    assert run_op("MatrixDiagPart", np.stack([WIDE, -WIDE])).tolist() == [[1, 6, 11], [-1, -6, -11]]
    with pytest.raises(InvalidArgumentError):
        run_op("MatrixDiagPart", WIDE[0])


def test_matrix_diag_v2_reads_short_diagonals_from_the_left():
    assert run_op("MatrixDiagV2", [[1, 2, 0], [3, 4, 5]], [0, 1], -1, -1, 9).tolist() == [
        [3, 1, 9],
        [9, 4, 2],
        [9, 9, 5],
    ]
    assert run_op("MatrixDiagV2", [1, 2], -1, 3, -1, 9).tolist() == [[9, 9], [1, 9], [9, 2]]
    with pytest.raises(InvalidArgumentError):
        run_op("MatrixDiagV2", [1, 2], 0, 3, 3, 9)


@pytest.mark.parametrize("align", [None, "LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"])
def test_set_a_band(align):
    op, attrs = ("MatrixSetDiagV3", {"align": align}) if align else ("MatrixSetDiagV2", {})
    above, below = (align or "LEFT_LEFT").split("_")
    band, expected = -np.arange(1, 13, dtype="i").reshape(4, 3), WIDE.copy()
    expected[[0, 1], [2, 3]] = band[0, :2] if above == "LEFT" else band[0, 1:]
    expected[[0, 1, 2], [1, 2, 3]] = band[1]
    expected[[0, 1, 2], [0, 1, 2]] = band[2]
    expected[[1, 2], [0, 1]] = band[3, :2] if below == "LEFT" else band[3, 1:]
    assert_array_equal(run_op(op, WIDE, band, [-1, 2], **attrs), expected, strict=True)
    with pytest.raises(InvalidArgumentError):
        run_op(op, WIDE, band, [-1, 1], **attrs)


def test_space_to_batch_and_back():
    x, margins = np.arange(30, dtype="f").reshape(2, 3, 5, 1), [[1, 0], [0, 1]]
    padded = np.pad(x, [[0, 0], *margins, [0, 0]])
    blocks = np.concatenate([padded[:, row::2, column::2] for row, column in np.ndindex(2, 2)])
    assert_array_equal(run_op("SpaceToBatch", x, margins, block_size=2), blocks, strict=True)
    assert_array_equal(run_op("BatchToSpace", blocks, margins, block_size=2), x, strict=True)
    for op in ("SpaceToBatch", "BatchToSpace"):
        with pytest.raises(InvalidArgumentError):
            run_op(op, x, [[0, 0], [0, 0]], block_size=2)


def test_parallel_dynamic_stitch():
    assert_array_equal(run_op("ParallelDynamicStitch", [2, 0], 1, WIDE[:2], WIDE[2], N=2), WIDE[[1, 2, 0]])
    with pytest.raises(InvalidArgumentError):
        run_op("ParallelDynamicStitch", [2, -1], 1, WIDE[:2], WIDE[2], N=2)


@pytest.mark.parametrize(
    ("x", "axis", "distinct"),
    [
        ([5, 2, 5, 5], [], [5, 2]),
        ([[5, 1], [2, 1], [5, 1], [5, 1]], [0], [[5, 1], [2, 1]]),
        ([[5, 5, 5, 5], [3, 1, 3, 3]], [-1], [[5, 5], [3, 1]]),
    ],
)
def test_unique_with_counts_along_an_axis(x, axis, distinct):
    results = run_op("UniqueWithCountsV2", x, np.int64(axis), outputs=3, out_idx="int64")
    assert [each.tolist() for each in results] == [distinct, [0, 1, 0, 0], [3, 1]]
    assert results[1].dtype == results[2].dtype == np.int64
    with pytest.raises(InvalidArgumentError):
        run_op("UniqueWithCountsV2", x, np.int64([2]), outputs=3)
