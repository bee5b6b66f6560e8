"""NaNs and infinities fall where the formula puts them, whichever path a layer takes."""

import numpy as np
import pytest

from graphs import Graph

NOT_FINITE = [np.nan, np.inf, -np.inf]


def normal(rng, *shape):
    return np.float32(rng.normal(size=shape))


def convolved(x, weights, pads, formula="nyxi,io->nyxo"):
    """Multiplies everything, the padding too."""
    x = np.pad(np.float64(x), [(0, 0), *pads, (0, 0)])
    rows, columns = weights.shape[:2]
    height, width = x.shape[1] - rows + 1, x.shape[2] - columns + 1
    taps = np.ndindex(rows, columns)
    with np.errstate(invalid="ignore"):
        return sum(np.einsum(formula, x[:, i : i + height, j : j + width], weights[i, j]) for i, j in taps)


def assert_same(result, expected):
    assert not np.isfinite(expected).all()
    np.testing.assert_allclose(result, expected, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("rows", [3, 70, 500])
@pytest.mark.parametrize("odd", NOT_FINITE)
def test_a_pruned_weight_still_meets_its_input(isa, rng, odd, rows, threads):
    weights = normal(rng, 70, 90) * (rng.random((70, 90)) < 0.1)
    weights[69] = 0
    x = normal(rng, rows, 70)
    x[1, 69] = x[-1, 5] = odd
    g = Graph()
    output = g.Relu(g.MatMul(g.placeholder("x"), weights, T="float32"), T="float32")
    with np.errstate(invalid="ignore"):
        expected = np.maximum(np.einsum("mk,kn", np.float64(x), weights), 0)
    assert_same(g.load(threads=threads).execute({"x": x}, output), expected)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("pads", [[(1, 1), (1, 1)], [(0, 0), (0, 0)], [(5, 0), (2, 6)]])
@pytest.mark.parametrize("channels", [20, 100], ids=["tiles of 4", "tiles of 2"])
@pytest.mark.parametrize("odd", NOT_FINITE)
def test_winograd_does_not_spread_them(isa, rng, odd, channels, pads, threads):
    weights, x, scales = normal(rng, 3, 3, channels, channels), normal(rng, 2, 19, 21, channels), normal(rng, channels)
    x[0, 0, 0, 3] = x[1, 7, 8, -1] = x[1, -1, -1, 0] = x[1, 12, 2:15, 7] = odd
    expected = convolved(x, weights, pads) * scales
    feeds = {"x": x, "skip": normal(rng, *expected.shape)}
    g, typed = Graph(), {"T": "float32"}
    padded = g.Pad(g.placeholder("x"), [[0, 0], *pads, [0, 0]], **typed)
    y = g.Mul(g.Conv2D(padded, weights, strides=[1, 1, 1, 1], padding="VALID", **typed), scales, **typed)
    output = g.Relu(g.AddV2(y, g.Neg(g.placeholder("skip"), **typed), **typed), **typed)  # it overwrites the residual
    model = g.load(threads=threads)
    assert_same(model.execute(feeds, output), np.maximum(expected - feeds["skip"], 0))
    assert "PackedLayer: Winograd" in [step.kernel for step in model.profile(feeds, output, runs=1).steps]


@pytest.mark.parametrize("channels", [20, 100], ids=["tiles of 4", "tiles of 2"])
def test_winograd_notices_one_at_any_place_in_a_tile(rng, channels):
    weights, x = normal(rng, 3, 3, channels, channels), normal(rng, 1, 38, 38, channels)
    x[0, 3::9, 3::9, 5] = np.inf
    g = Graph()
    output = g.Conv2D(g.placeholder("x"), weights, strides=[1, 1, 1, 1], padding="VALID", T="float32")
    assert_same(g.load().execute({"x": x}, output), convolved(x, weights, [(0, 0), (0, 0)]))


@pytest.mark.parametrize("odd", NOT_FINITE)
@pytest.mark.parametrize("op", ["Conv2D", "DepthwiseConv2dNative"])
@pytest.mark.parametrize("is_fed", [False, True])
def test_a_weight_meets_the_padding_too(isa, rng, op, odd, is_fed):
    weights, x = normal(rng, 3, 3, 20, 20 if op == "Conv2D" else 1), normal(rng, 1, 19, 21, 20)
    weights[0, 2, 19, -1] = odd
    g = Graph()
    filters = g.placeholder("w") if is_fed else weights
    output = g.node(op, g.placeholder("x"), filters, strides=[1, 1, 1, 1], padding="SAME", T="float32")
    expected = convolved(x, weights, [(1, 1), (1, 1)], "nyxi,io->nyxo" if op == "Conv2D" else "nyxi,io->nyxi")
    assert_same(g.load().execute({"x": x, "w": weights} if is_fed else {"x": x}, output), expected)


def gelu(g, y, typed):
    erf = g.Erf(g.Mul(y, np.float32(0.5**0.5), **typed), **typed)
    return g.Mul(g.Mul(y, 0.5, **typed), g.AddV2(erf, 1.0, **typed), **typed)


def hard_swish(g, y, typed):
    return g.Mul(g.Mul(y, g.Relu6(g.AddV2(y, 3.0, **typed), **typed), **typed), 1 / 6, **typed)


@pytest.mark.parametrize(
    ("activate", "expected"),
    [
        ("Relu", [np.inf, 0]),
        ("Relu6", [6, 0]),
        ("LeakyRelu", [np.inf, -np.inf]),
        ("Elu", [np.inf, -1]),
        ("Sigmoid", [1, 0]),
        ("Tanh", [1, -1]),
        (lambda g, y, typed: g.Maximum(g.Minimum(y, 2.0, **typed), -1.0, **typed), [2, -1]),
        (lambda g, y, typed: g.Mul(y, g.Sigmoid(y, **typed), **typed), [np.inf, np.nan]),
        (hard_swish, [np.inf, np.nan]),
        (gelu, [np.inf, np.nan]),
    ],
)
def test_a_fused_activation_treats_them_as_its_ops_do(isa, activate, expected):
    g, typed = Graph(), {"T": "float32"}
    y = g.MatMul(g.placeholder("x"), np.ones((1, 70), np.float32), **typed)
    output = g.node(activate, y, **typed) if isinstance(activate, str) else activate(g, y, typed)
    model, feeds = g.load(), {"x": np.float32(NOT_FINITE)[:, None]}
    np.testing.assert_allclose(model.execute(feeds, output).T, [[np.nan, *expected]] * 70, atol=1e-6)
    assert len(model.profile(feeds, output, runs=1).steps) == 1
