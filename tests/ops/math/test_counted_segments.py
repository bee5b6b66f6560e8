"""Reductions over sorted segments, of which some are empty."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphs import run_op
from tailrace import InvalidArgumentError

DATA, IDS = np.array([[1, -2], [3, 5], [-4, 7], [2, 2]]), np.int32([0, 0, 2, 2])
REDUCE = {
    "Sum": lambda rows: rows.sum(0),
    "Prod": lambda rows: rows.prod(0),
    "Min": lambda rows: rows.min(0),
    "Max": lambda rows: rows.max(0),
    "Mean": lambda rows: rows.mean(0),
    "SqrtN": lambda rows: rows.sum(0) / len(rows) ** 0.5,
}


def reduced(mode, rows, count, empty):
    return [REDUCE[mode](rows[i == IDS]) if i in IDS else [empty] * 2 for i in range(count)]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32"])
@pytest.mark.parametrize("mode", ["Sum", "Prod", "Min", "Max"])
def test_an_empty_segment_holds_the_neutral_value(mode, dtype):
    limits = np.iinfo(dtype) if dtype == "int32" else np.finfo(dtype)
    empty = {"Sum": 0, "Prod": 1, "Min": limits.max, "Max": limits.min}[mode]
    result = run_op(f"Segment{mode}V2", DATA.astype(dtype), IDS, 4)
    assert_allclose(result, np.array(reduced(mode, DATA, 4, empty), dtype), strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_mean(dtype):
    result = run_op("SegmentMean", -DATA.astype(dtype), IDS)
    assert_allclose(result, np.array(reduced("Mean", -DATA, 3, 0)).astype(dtype), strict=True)


@pytest.mark.parametrize("mode", ["Sum", "Mean", "SqrtN"])
def test_gathered_rows(mode):
    op, rows = f"SparseSegment{mode}WithNumSegments", [3, 0, 1, 1]
    assert_allclose(run_op(op, DATA.astype("f"), rows, IDS, 5), reduced(mode, DATA[rows], 5, 0), rtol=1e-6)
    for operands in ([rows, IDS, 2], [[4, 0, 0, 0], IDS, 5]):
        with pytest.raises(InvalidArgumentError):
            run_op(op, DATA.astype("f"), *operands)


@pytest.mark.parametrize(
    ("op", "operands"),
    [("SegmentMean", [[0, 2, 1, 2]]), ("SegmentSumV2", [[0, 0, 1], 3]), ("SegmentMaxV2", [[0, 0, 1, 3], 3])],
)
def test_ids_that_do_not_fit_are_refused(op, operands):
    with pytest.raises(InvalidArgumentError):
        run_op(op, DATA.astype("f"), *operands)
