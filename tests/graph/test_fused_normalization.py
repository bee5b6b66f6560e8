"""Each spelling of a normalisation becomes one step, which gives what its nodes give."""

import numpy as np
import pytest

from spellings import NORMALIZATIONS, Floats, check_planned, keras_2, keras_3, root_mean_square, run_planned
from tailrace import InvalidArgumentError

ONE_STEP = ["_Normalization"]


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("spelling", NORMALIZATIONS)
@pytest.mark.parametrize("has_gain", [False, True])
@pytest.mark.parametrize("has_offset", [False, True])
def test_spellings(rng, monkeypatch, spelling, has_gain, has_offset):
    g = Floats()
    gain, offset = (normal(rng, 21) if has else None for has in (has_gain, has_offset))
    y = spelling(g, g.feed("x", normal(rng, 2, 3, 21) + 1), [2], gain, offset)
    assert check_planned(g, y, monkeypatch) == ONE_STEP


# The input's shape, the axes, and the shape of the gain.
LAYOUTS = [
    *(((5, length), [-1], (length,)) for length in (1, 7, 16, 67, 1100, 2500)),
    ((2, 3, 5, 7), [1, 2, 3], (7,)),
    ((2, 3, 5, 7), [2, 3], (5, 7)),
    ((2, 3, 5, 7), [3], (5, 7)),
    ((2, 3, 5, 7), [2, 3], (3, 1, 1)),
    ((2, 3, 2, 5, 7), [2, 3, 4], (3, 2, 1, 1)),
    ((2, 5, 7, 3), [1, 2], (3,)),
    ((2, 36, 30, 4, 16), [1, 2, 4], (4, 16)),
    ((2, 13, 11, 3, 23), [1, 2, 4], (3, 1)),
    ((2, 1, 1, 3, 2), [1, 2, 4], (3, 2)),
    ((2, 6, 6, 1, 9), [1, 2, 4], (1, 9)),
    ((4, 6, 5), [0, 1], ()),
    ((0, 6, 5), [2], (5,)),
]


@pytest.mark.parametrize("spelling", NORMALIZATIONS[1:3] + NORMALIZATIONS[-1:])
def test_layouts(isa, rng, monkeypatch, spelling):
    for shape, axes, spread in LAYOUTS:
        g = Floats()
        y = spelling(g, g.feed("x", normal(rng, *shape) + 1), axes, normal(rng, *spread), normal(rng, *spread))
        assert check_planned(g, y, monkeypatch) == ONE_STEP, shape


@pytest.mark.parametrize(
    ("shape", "axes", "spread", "declared"),
    [
        ((2, 3, 5, 7), [1], (3, 1, 1), "free"),
        ((2, 3, 5), [2], (4, 1, 1, 5), "free"),
        ((2, 3, 1), [1], (5,), (None, None, None)),
        ((2, 3, 5), [2], (5,), None),
        ((2, 3, 5, 7), [1, 2, 3], (3, 1, 7), "free"),
    ],
)
def test_a_gain_that_does_not_fit_stays_outside(rng, monkeypatch, shape, axes, spread, declared):
    g = Floats()
    y = keras_2(g, g.feed("x", normal(rng, *shape), declared), axes, normal(rng, *spread), normal(rng, *spread))
    ops = check_planned(g, y, monkeypatch)
    assert ops[0] == "_Normalization"
    assert len(ops) > 1


@pytest.mark.parametrize("declared", [(None, None, 20), (2, 3, 20)])
def test_as_the_statistics_of_a_batch(rng, monkeypatch, declared):
    g = Floats()
    x = g.feed("x", normal(rng, 2, 3, 20) + 1, declared)
    rows = g.Mul(g.size(x, 0), g.size(x, 1), T="int32")
    filled = [g.Fill(g.Pack(rows, T="int32"), number) for number in (1.0, 0.0)]
    empty = np.zeros(0, np.float32)
    y = g.FusedBatchNormV3(
        g.reshape(x, 1, rows, 20, 1), *filled, empty, empty, U="float32", data_format="NCHW", epsilon=1e-3
    )
    y = g.AddV2(g.Mul(g.Reshape(y, g.Shape(x)), normal(rng, 20)), normal(rng, 20))
    assert check_planned(g, y, monkeypatch) == ONE_STEP


def test_a_gain_passes_a_reshape(rng, monkeypatch):
    g = Floats()
    grouped = g.Reshape(g.feed("x", normal(rng, 2, 4, 5, 6)), [-1, 4, 5, 2, 3])
    y = g.Reshape(keras_3(g, grouped, [1, 2, 4], None, None), [-1, 4, 5, 6])
    y = g.AddV2(g.Mul(y, normal(rng, 6)), normal(rng, 6))
    assert check_planned(g, y, monkeypatch) == ["Reshape", "_Normalization", "Reshape"]


@pytest.mark.parametrize(("divisor", "fuses"), [(20.0, True), (19.0, False)])
def test_a_mean_as_a_sum(rng, monkeypatch, divisor, fuses):
    g = Floats()
    g.mean = lambda x, axes: g.RealDiv(g.Sum(x, axes, keep_dims=True), divisor)
    y = keras_3(g, g.feed("x", normal(rng, 3, 20)), [1], None, None)
    assert (check_planned(g, y, monkeypatch) == ONE_STEP) == fuses


def test_means_over_different_axes_are_no_normalisation(rng, monkeypatch):
    g = Floats()
    x = g.feed("x", normal(rng, 4, 4, 4))
    mean = g.mean(x, [1])
    y = g.Mul(g.Sub(x, mean), g.Rsqrt(g.AddV2(g.mean(g.SquaredDifference(x, mean), [2]), 1e-3)))
    assert "_Normalization" not in check_planned(g, y, monkeypatch)


@pytest.mark.parametrize("axes", [[2], [1]])
def test_a_large_mean_costs_little_precision(isa, rng, monkeypatch, axes):
    g, x = Floats(), normal(rng, 2, 700, 90) + 1000
    result, _ = run_planned(g, keras_2(g, g.feed("x", x), axes, None, None), monkeypatch)
    wide = x.astype(np.float64)
    expected = (wide - wide.mean(axes[0], keepdims=True)) / np.sqrt(wide.var(axes[0], keepdims=True) + 1e-3)
    np.testing.assert_allclose(result, expected, atol=5e-4)


@pytest.mark.parametrize("spelling", [keras_3, root_mean_square])
@pytest.mark.parametrize("axes", [[2], [1]])
def test_numbers_that_are_not_finite(isa, rng, monkeypatch, spelling, axes):
    g, x = Floats(), normal(rng, 2, 9, 19)
    x[0, 1, 2], x[0, 4, 18], x[1, 3, 5] = np.nan, np.inf, -np.inf
    assert check_planned(g, spelling(g, g.feed("x", x), axes, None, None), monkeypatch) == ONE_STEP


@pytest.mark.parametrize("axes", [[3], [1, 3]])
def test_threads_change_nothing(rng, monkeypatch, axes):
    g = Floats()
    y = keras_3(g, g.feed("x", normal(rng, 2, 2001, 4, 33)), axes, normal(rng, 33), None)
    np.testing.assert_array_equal(*(run_planned(g, y, monkeypatch, threads)[0] for threads in (1, 3)))


def test_an_axis_that_the_input_lacks(rng):
    g = Floats()
    y = keras_3(g, g.feed("x", normal(rng, 2, 3), None), [2], None, None)
    with pytest.raises(InvalidArgumentError, match="axis"):
        g.graph.load().execute(g.feeds, y)
