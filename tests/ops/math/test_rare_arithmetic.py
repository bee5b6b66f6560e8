"""The rarer elementwise ops, reductions and rankings."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphs import run_op
from tailrace import InvalidArgumentError

NAN, INF = math.nan, math.inf
FLOATS = pytest.mark.parametrize("dtype", ["float32", "float64"])


@FLOATS
@pytest.mark.parametrize(
    ("op", "operands", "expected"),
    [
        ("Rint", [[-2.5, -0.6, 0.5, 1.5, 2.5, INF, NAN]], [-2, -1, 0, 2, 2, INF, NAN]),
        ("TruncateMod", [[7.5, -7.5, 7.5, 1, 1], [2, 2, -2, 0, INF]], [1.5, -1.5, 1.5, NAN, 1]),
        ("Xdivy", [[0, 0, 3, 3], [0, NAN, 2, 0]], [0, 0, 1.5, INF]),
        ("Xlogy", [[0, 0, 3, 3, 3], [0, NAN, 2, 0, -1]], [0, 0, 3 * math.log(2), -INF, NAN]),
        ("Xlog1py", [[0, 0, 3, 3, 3], [-1, NAN, 1, -1, 1e-20]], [0, 0, 3 * math.log(2), -INF, 3e-20]),
        ("Ndtri", [[0, 0.5, (1 + math.erf(0.5**0.5)) / 2, 1]], [-INF, 0, 1, INF]),
        ("BiasAddV1", [[[1, 2], [3, 4]], [10, 20]], [[11, 22], [13, 24]]),
        ("L2Loss", [[[1, -2], [3, 4]]], 15),
        ("L2Loss", [[]], 0),
    ],
)
def test_known_values(dtype, op, operands, expected):
    result = run_op(op, *(np.array(each, dtype) for each in operands))
    assert_allclose(result, np.array(expected, dtype), rtol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("op", "operands"),
    [
        ("TruncateMod", [[1], [0]]),
        ("Xlogy", [[1.0, 2.0], [1.0, 2.0, 3.0]]),
        ("BiasAddV1", [[[1.0, 2.0]], [1.0]]),
        ("ApproximateEqual", [[1.0, 2.0], [1.0]]),
        ("CumulativeLogsumexp", [[1.0], 1]),
        ("NthElement", [[1.0, 2.0], 2]),
    ],
)
def test_refusals(op, operands):
    with pytest.raises(InvalidArgumentError):
        run_op(op, *operands)


def test_truncate_mod_has_the_sign_of_the_dividend():
    assert run_op("TruncateMod", [7, -7, 7, -7], [3, 3, -3, -3]).tolist() == [1, -1, 1, -1]


def test_accumulate():
    assert run_op("AccumulateNV2", [1, 2], [10, 20], [100, 200], shape=(2,)).tolist() == [111, 222]


def test_approximate_equal():
    x, y = [1.0, 1.0, 1.0, NAN, INF], [1.125, 1.25, 1.5, NAN, INF]
    assert run_op("ApproximateEqual", x, y, tolerance=0.25).tolist() == [True, True, False, False, False]


@pytest.mark.parametrize("op", ["CheckNumerics", "CheckNumericsV2"])
@pytest.mark.parametrize(("bad", "word"), [(NAN, "NaN"), (-INF, "Inf")])
def test_check_numerics(op, bad, word):
    assert run_op(op, [1.0, -2.0], message="logits").tolist() == [1, -2]
    with pytest.raises(InvalidArgumentError, match=f"logits.*{word}"):
        run_op(op, [1.0, bad], message="logits")


def test_angle_and_conjugate():
    z = np.complex64([1 + 1j, -2, -3j, 0])
    assert_allclose(run_op("Angle", z), np.float32([0.25, 1, -0.5, 0]) * math.pi, rtol=1e-6, strict=True)
    assert_array_equal(run_op("Conj", z), np.complex64([1 - 1j, -2, 3j, 0]), strict=True)


@FLOATS
def test_next_after(dtype):
    step = np.finfo(dtype).eps
    result = run_op("NextAfter", np.ones((), dtype), np.array([2, 0, 1, NAN], dtype))
    assert_array_equal(result, np.array([1 + step, 1 - step / 2, 1, NAN], dtype), strict=True)


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_cumulative_logsumexp_does_not_overflow(exclusive, reverse):
    x = np.float32([[-INF, 1, 300, 299], [2, -INF, 0, 3]])
    spans = [slice(i + exclusive, None) if reverse else slice(i + 1 - exclusive) for i in range(4)]
    with np.errstate(divide="ignore"):
        expected = np.log([[np.exp(row[span], dtype="d").sum() for span in spans] for row in x])
    result = run_op("CumulativeLogsumexp", x, -1, exclusive=exclusive, reverse=reverse)
    assert_allclose(result, expected, rtol=1e-6)


def test_top_k_puts_the_first_of_equals_first():
    values, places = run_op("TopK", [[1.0, 3.0, 2.0, 3.0]], k=3, outputs=2)
    assert (values.tolist(), places.tolist()) == ([[3, 3, 2]], [[1, 3, 2]])
    with pytest.raises(InvalidArgumentError):
        run_op("TopK", [1.0], k=2, outputs=2)


def test_in_top_k_counts_ties_in():
    scores = [[3.0, 2.0, 2.0], [3.0, 2.0, 1.0], [3.0, 2.0, 1.0], [NAN, 2.0, 1.0]]
    assert run_op("InTopK", scores, [2, 2, 3, 0], k=2).tolist() == [True, False, False, False]
    with pytest.raises(InvalidArgumentError):
        run_op("InTopK", scores, [0], k=2)


@pytest.mark.parametrize(("reverse", "expected"), [(False, [2, -1]), (True, [5, 0])])
def test_nth_element(reverse, expected):
    assert run_op("NthElement", [[5, 1, 9, 2], [0, 0, -1, -4]], 1, reverse=reverse).tolist() == expected
