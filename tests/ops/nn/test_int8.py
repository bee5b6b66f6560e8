"""The 8-bit kernels against plain NumPy, with each method of each instruction set."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphs import Graph
from tailrace import InvalidArgumentError
from unrewritten import node_by_node

ROWS = (0, 1, 2, 4, 5, 7, 9, 16, 17, 25, 33, 70)


@pytest.fixture(params=["plain", "dot", "amx"])
def method(request, isa, monkeypatch):
    """A processor that lacks one runs the next best."""
    monkeypatch.setenv("TAILRACE_INT8", request.param)


def kernels(model, feeds, output):
    return [step.kernel.partition(":")[0] for step in model.profile(feeds, output, runs=1).steps]


def product(weights, threads=1, **attrs):
    g = Graph()
    g.MatMul(g.placeholder("x"), weights, name="y", **attrs)
    return g.load(precision="int8", threads=threads)


def rounded_rows(x):
    below, above = -x.min(axis=1, keepdims=True, initial=0), x.max(axis=1, keepdims=True, initial=0)
    step = ((below.astype(float) + above) / 255).astype(np.float32)
    zero = np.floor(below / step + np.float32(0.5))
    return (np.clip(np.rint(x * (1 / step)) + zero, 0, 255) - zero) * step.astype(float)


def rounded_columns(weights):
    step = np.abs(weights).max(axis=0) / np.float32(127)
    return np.rint(weights * (1 / step)) * step.astype(float)


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (3, 33), (64, 32), (67, 95), (130, 17)])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_integers_are_exact(inputs, outputs, dtype, method, rng):
    weights = rng.integers(-128, 128, (inputs, outputs), np.int8)
    g = Graph()
    g.BatchMatMulV3(g.placeholder("x", dtype), weights, Tout="int32", name="y")
    model = g.load()
    for rows in ROWS:
        x = rng.integers(0, 256, (rows, inputs), np.uint8).view(dtype)
        assert_array_equal(model.execute({"x": x}, "y"), x.astype(np.int32) @ weights, strict=True)
    assert kernels(model, {"x": x}, "y") == ["Int8Product"]


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_the_deepest_sums_of_the_largest_integers_do_not_saturate(dtype, method):
    weights = np.tile(np.int8([-128, 127]), (1 << 16, 1))
    x = np.repeat(np.uint8([127, 128, 255, 0, 1])[:, None], len(weights), 1).view(dtype)
    g = Graph()
    g.BatchMatMulV3(g.placeholder("x", dtype), weights, Tout="int32", name="y")
    model = g.load()
    assert_array_equal(model.execute({"x": x}, "y"), x.astype(np.int64) @ weights)
    assert kernels(model, {"x": x[:1]}, "y") == ["Int8Product"]


@pytest.mark.parametrize(("inputs", "outputs"), [(64, 257), (131, 127), (515, 32)])
def test_a_layer_is_the_product_of_rounded_rows_and_columns(inputs, outputs, method, rng):
    weights = rng.standard_normal((inputs, outputs), np.float32) * rng.random(outputs, np.float32)
    models = product(weights), product(weights.T.copy(), transpose_b=True)
    for rows in ROWS:
        x = rng.standard_normal((rows, inputs), np.float32) + 3 * rng.standard_normal((rows, 1), np.float32)
        y, transposed = (model.execute({"x": x}, "y") for model in models)
        assert_allclose(y, rounded_rows(x) @ rounded_columns(weights), rtol=1e-5, atol=1e-6)
        assert_array_equal(transposed, y)
    assert kernels(models[0], {"x": x}, "y") == ["Int8Layer"]


def rows_with_outliers(rng, rows, inputs):
    x = rng.standard_normal((rows, inputs), np.float32)
    x[rng.random(rows) < 0.6, 0] = 500
    return x


def test_an_outlier_does_not_drown_its_row(method, rng):
    weights = rng.standard_normal((130, 131), np.float32)
    weights[0] = 0
    model = product(weights)
    for rows in (1, 3, 150):
        x = rows_with_outliers(rng, rows, 130)
        assert_allclose(model.execute({"x": x}, "y"), x @ weights, atol=0.6)  # one row of codes errs by 20


def test_a_row_depends_on_no_other_nor_on_threads_or_kernels(method, monkeypatch, rng):
    weights = rng.standard_normal((300, 70), np.float32)
    x = rows_with_outliers(rng, 600, 300)
    y = product(weights, threads=3).execute({"x": x}, "y")
    assert_array_equal(product(weights, threads=3).execute({"x": x[:30]}, "y"), y[:30])
    monkeypatch.setenv("TAILRACE_ISA", "generic")
    assert_array_equal(product(weights).execute({"x": x[::7]}, "y"), y[::7])


def test_weights_of_several_slabs(method, rng):
    weights = rng.standard_normal((1100, 230), np.float32)
    x = rng.standard_normal((35, 1100), np.float32)
    expected = rounded_rows(x) @ rounded_columns(weights)
    assert_allclose(product(weights, threads=2).execute({"x": x}, "y"), expected, rtol=1e-5, atol=1e-6)


def test_what_is_not_finite_gives_nan_in_its_row_or_column(method, rng):
    weights = rng.standard_normal((131, 130), np.float32)
    weights[[0, 130], [3, 129]] = np.nan, np.inf
    x = rng.standard_normal((9, 131), np.float32)
    x[[1, 4, 8], [0, 70, 130]] = np.nan, np.inf, -np.inf
    expected = np.zeros((9, 130), bool)
    expected[[1, 4, 8]] = expected[:, [3, 129]] = True
    assert_array_equal(np.isnan(product(weights).execute({"x": x}, "y")), expected)


def test_rows_and_columns_of_any_size(method, rng):
    weights = rng.standard_normal((128, 128), np.float32) / 100
    weights[:, 5] = 0
    sizes = np.float32([[0], [1e-30], [1], [3e38]])
    x = rng.uniform(-1, 1, (4, 128)).astype(np.float32) * sizes
    y = product(weights).execute({"x": x}, "y")
    assert (np.abs(y - x.astype(float) @ weights) <= 0.004 * sizes).all()
    assert not y[:, 5].any()


EPILOGUES = {
    "bias and relu": lambda g, y, c, r: g.Relu(g.BiasAdd(y, c)),
    "scales": lambda g, y, c, r: g.AddV2(g.Mul(g.AddV2(y, c), c), c),
    "prelu and scales": lambda g, y, c, r: g.AddV2(g.Mul(g.Prelu(y, c), c), c),
    "residual before": lambda g, y, c, r: g.Tanh(g.AddV2(y, r)),
    "residual after": lambda g, y, c, r: g.AddV2(g.Sigmoid(y), r),
    "residual alone": lambda g, y, c, r: g.AddV2(g.BiasAdd(y, c), r),
}


@pytest.mark.parametrize("name", EPILOGUES)
@pytest.mark.parametrize("residual_shape", [(2, 19, 141), (141,), (3, 1, 1, 1)])
def test_a_layer_keeps_its_epilogue(name, residual_shape, isa, rng):
    g = Graph()
    y = g.BatchMatMulV2(g.placeholder("x"), rng.standard_normal((128, 141), np.float32) / 11)
    out = EPILOGUES[name](g, y, rng.standard_normal(141, np.float32), g.placeholder("r"))
    x = rows_with_outliers(rng, 38, 128).reshape(2, 19, 128)
    feeds = {"x": x, "r": rng.standard_normal(residual_shape, np.float32)}
    model = g.load(precision="int8")
    assert kernels(model, feeds, out) == ["Int8Layer"]
    expected = node_by_node(g, {**feeds, y: model.execute(feeds, y)})[out]
    assert_allclose(model.execute(feeds, out), expected, rtol=1e-5, atol=2e-5)


def test_an_input_that_does_not_fit_is_refused():
    with pytest.raises(InvalidArgumentError, match="127 against 128"):
        product(np.ones((128, 128), np.float32)).execute({"x": np.ones((2, 127))}, "y")


def test_an_unknown_method_is_refused(monkeypatch):
    monkeypatch.setenv("TAILRACE_INT8", "fast")
    with pytest.raises(InvalidArgumentError, match="plain, dot, amx"):
        product(np.ones((128, 128), np.float32)).execute({"x": np.ones((2, 128))}, "y")
