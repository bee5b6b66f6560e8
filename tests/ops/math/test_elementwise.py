import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphs import Graph, run_op, strings
from tailrace import InvalidArgumentError

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the references meet NaN and infinity

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -1.5, 88.5, -87.0, 1e-20, 1e18, -1e18, np.inf, -np.inf, np.nan]
UNARY = {
    "Abs": np.abs, "Neg": np.negative, "Sign": np.sign, "Square": np.square, "Inv": np.reciprocal, "Sqrt": np.sqrt,
    "Rsqrt": lambda x: 1 / np.sqrt(x), "Floor": np.floor, "Ceil": np.ceil, "Round": np.rint, "Exp": np.exp,
    "Expm1": np.expm1, "Log": np.log, "Log1p": np.log1p, "Tanh": np.tanh, "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Erf": np.vectorize(math.erf), "Erfc": np.vectorize(math.erfc), "Softplus": lambda x: np.logaddexp(0, x),
    "Relu": lambda x: np.maximum(x, 0), "Relu6": lambda x: np.clip(x, 0, 6), "Softsign": lambda x: x / (1 + abs(x)),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x), "LeakyRelu": lambda x: np.where(x < 0, x / 5, x),
    "Selu": lambda x: 1.0507009873554805 * np.where(x < 0, 1.6732632423543772 * np.expm1(x), x),
    "Sin": np.sin, "Cos": np.cos, "Tan": np.tan, "Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan,
    "Sinh": np.sinh, "Cosh": np.cosh, "Asinh": np.arcsinh, "Acosh": np.arccosh, "Atanh": np.arctanh,
    "IsNan": np.isnan, "IsInf": np.isinf, "IsFinite": np.isfinite,
}  # fmt: skip
BINARY = {
    "AddV2": np.add, "Sub": np.subtract, "Mul": np.multiply, "Maximum": np.maximum, "Minimum": np.minimum,
    "SquaredDifference": lambda x, y: (x - y) ** 2, "FloorMod": np.mod, "Mod": np.fmod, "Equal": np.equal,
    "NotEqual": np.not_equal, "Less": np.less, "LessEqual": np.less_equal, "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
}  # fmt: skip
FLOAT_BINARY = {
    "RealDiv": np.divide, "FloorDiv": lambda x, y: np.floor(flushed(x / y)), "Atan2": np.arctan2,
    "Prelu": lambda x, y: np.where(x > 0, x, x * y), "DivNoNan": lambda x, y: np.where(y == 0, 0, x / y),
    "MulNoNan": lambda x, y: np.where(y == 0, 0, x * y), "Xdivy": lambda x, y: np.where(x == 0, 0, x / y),
    "Xlogy": lambda x, y: np.where(x == 0, 0, x * np.log(y)), "TruncateDiv": lambda x, y: np.trunc(x / y),
    "Xlog1py": lambda x, y: np.where(x == 0, 0, x * np.log1p(y)),
}  # fmt: skip
INTEGER_BINARY = {
    "FloorDiv": np.floor_divide, "Div": lambda x, y: np.trunc(x / y), "TruncateDiv": lambda x, y: np.trunc(x / y),
    "BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor,
    "LeftShift": lambda x, y: x << np.maximum(y, 0), "RightShift": lambda x, y: x >> np.maximum(y, 0),
}  # fmt: skip
BROADCASTS = [
    ((), ()), ((1, 1), (5,)), ((0, 3), (3,)), ((5000,), ()), ((1, 41, 43, 3), (3,)), ((2, 30, 31, 5), (2, 30, 31, 1)),
    ((3, 19, 20, 24), (3, 1, 1, 24)), ((700, 1), (7,)), ((9, 1, 70), (11, 1)), ((3, 2500), (3, 1)),
    ((2, 1, 3, 1, 9, 2), (4, 1, 5, 1, 2)), ((300, 47), (300, 1)), ((160, 1111), (1111,)),
]  # fmt: skip


def flushed(x):
    """Denormal results are zero, as in TensorFlow."""
    return np.where(abs(x) < np.finfo(x.dtype).tiny, 0 * x, x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_unary_ops_are_within_a_few_ulps(isa, rng, dtype):
    x = np.concatenate([SPECIAL, rng.uniform(-5, 5, 2001), rng.normal(size=999) * 10 ** rng.uniform(-9, 1.3, 999)])
    x = x.astype(dtype)
    for name, reference in UNARY.items():
        result, expected = run_op(name, x), reference(x.astype(np.float64))
        assert result.dtype == (bool if name.startswith("Is") else dtype)
        assert_allclose(result, expected.astype(result.dtype), rtol=4e-7, atol=2e-38, err_msg=name)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64, np.int16])
def test_binary_ops_in_each_form(isa, dtype):
    floating = np.issubdtype(dtype, np.floating)
    values = np.array(SPECIAL if floating else [-7, -3, -1, 1, 2, 3, 6, 7, 12], dtype)
    x, y = (grid.ravel() for grid in np.meshgrid(values, values))
    for name, reference in (BINARY | (FLOAT_BINARY if floating else INTEGER_BINARY)).items():
        for a, b in ((x, y), (x, values[6]), (values[6], y)):
            assert_allclose(run_op(name, a, b), reference(a, b), rtol=3e-7 * floating, atol=2e-38, err_msg=name)


@pytest.mark.parametrize("shapes", BROADCASTS, ids=str)
def test_broadcasting(isa, rng, shapes):
    for dtype in (np.float32, np.int64):
        x, y = (np.asarray(rng.integers(-99, 99, shape), dtype) for shape in shapes)
        assert_array_equal(run_op("Sub", x, y, threads=2), x - y, strict=True)
        assert_array_equal(run_op("Less", y, x), y < x, strict=True)
        assert_array_equal(run_op("SelectV2", y > 0, x, y, threads=2), np.where(y > 0, x, y), strict=True)
        assert_array_equal(run_op("SelectV2", x > 0, y, dtype(3)), np.where(x > 0, y, dtype(3)), strict=True)


@pytest.mark.parametrize("exponent", [-2, -1, -0.5, 0, 0.5, 1, 1.7, 2, 3, 4])
def test_powers(isa, exponent):
    x = np.array(SPECIAL, np.float32)
    expected = np.power(x.astype(np.float64), np.full(x.shape, np.float32(exponent), np.float64)).astype(np.float32)
    result = run_op("Pow", x, np.float32(exponent))
    assert_allclose(result, expected, rtol=4e-7, atol=2e-38)
    assert_array_equal(run_op("Pow", x, np.full_like(x, exponent)), result)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_integer_edges(dtype):
    lowest = np.array([np.iinfo(dtype).min], dtype)
    for name, expected in (("Div", lowest), ("FloorDiv", lowest), ("Mod", 0), ("FloorMod", 0)):
        assert run_op(name, lowest, dtype(-1)) == expected
        with pytest.raises(InvalidArgumentError, match="division by zero"):
            run_op(name, lowest, np.array([1, 0], dtype))
    assert run_op("LeftShift", dtype(1), dtype(100)) == lowest
    assert run_op("Pow", dtype(-3), np.arange(4, dtype=dtype)).tolist() == [1, -3, 9, -27]
    with pytest.raises(InvalidArgumentError, match="negative"):
        run_op("Pow", dtype(2), dtype(-1))


def test_intermediates_that_are_overwritten(rng):
    x = rng.normal(size=(50, 77)).astype(np.float32)
    g = Graph()
    g.placeholder("x")
    total = g.AddN("x", "x", g.Neg("x"), g.Square("x"))
    clipped = g.ClipByValue("x", g.Neg(g.Square("x")), 0.5)
    chosen = g.SelectV2(g.Less("x", 0.0), g.Neg("x"), g.Sub(x[0], g.Square("x")))
    results = g.load().execute({"x": x}, [total, clipped, chosen])
    assert_array_equal(results, [x + x * x, np.clip(x, -x * x, 0.5), np.where(x < 0, -x, x[0] - x * x)])


def test_casts_between_all_dtypes(isa):
    names = ["bool", "uint8", "int8", "int16", "uint32", "int32", "int64", "float16", "float32", "float64", "complex64"]
    for source in names:
        x = np.tile([0, 1, 2.75, 100.5, 127], 250).astype(source)
        for target in names:
            assert_array_equal(run_op("Cast", x, DstT=target), x.real.astype(target), strict=True)
    assert run_op("Cast", [-1.9, np.nan, 3e9], DstT="int32").tolist() == [-1, -(2**31), -(2**31)]
    assert run_op("Cast", [1.0009], DstT="float16", Truncate=True) == 1


def test_every_half_and_the_ties_between_them(isa):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    floats = halves.astype(np.float32)
    assert_array_equal(run_op("Cast", halves, DstT="float32"), floats)
    x = np.concatenate([floats, (floats[1:] + floats[:-1]) / 2, floats * np.float32(1.0007), floats * 9])
    assert_array_equal(run_op("Cast", x, DstT="float16"), x.astype(np.float16))


def test_strings():
    words = strings([["a", ""], ["a\0", "long enough to matter"]])
    assert run_op("Equal", words, strings("a")).tolist() == [[True, False], [False, False]]
    assert run_op("NotEqual", words, words[0]).tolist() == [[False, False], [True, True]]
    assert run_op("Add", words[1], strings("\0")).tolist() == [b"a\0\0", b"long enough to matter\0"]
    assert run_op("Add", strings("a"), strings("\0")).item() == b"a\0"
    assert_array_equal(run_op("Select", [False, True], words, words[::-1]), words[[1, 1]])
    assert run_op("SelectV2", [True, False], words[0], strings("?")).tolist() == [b"a", b"?"]


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_shape_rules(dtype):
    x = np.arange(24).reshape(2, 3, 4).astype(dtype)
    assert_array_equal(run_op("BiasAdd", x, x[0, 0]), x + x[0, 0])
    assert_array_equal(run_op("BiasAdd", x, x[0, :, 0], data_format="NCHW"), x + x[0, :, :1])
    assert_array_equal(run_op("Select", [True, False], x, -x), [x[0], -x[1]])
    assert run_op("NotEqual", x, x.T, incompatible_shape_error=False).tolist() is True


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("Add", ([1, 2], [1, 2, 3])),
        ("Add", ([1], [1.0])),
        ("Exp", ([1],)),
        ("LogicalAnd", (1, 1)),
        ("BiasAdd", ([[1.0, 2.0]], [1.0])),
        ("AddN", ([1, 2], [1])),
        ("ClipByValue", ([1, 2], [0], [1])),
        ("Select", ([True], [1, 2], [1, 2])),
        ("SelectV2", (1, 1, 1)),
    ],
)
def test_refusals(name, inputs):
    with pytest.raises(InvalidArgumentError):
        run_op(name, *inputs)


def test_special_functions():
    assert_allclose(run_op("Lgamma", [5.0, 0.0, -1.0]), [math.log(24), np.inf, np.inf])
    at_half = -np.euler_gamma - 2 * math.log(2)
    assert_allclose(run_op("Digamma", np.array([1, 0.5, -0.5, -2])), [-np.euler_gamma, at_half, at_half + 2, np.nan])
    x = np.array([-2, 1e-9, 0.3, np.inf])
    assert_allclose(run_op("Erfinv", run_op("Erf", x)), x)
    assert run_op("PopulationCount", [-1, 0, 5]).tolist() == [32, 0, 2]
    assert run_op("Imag", run_op("Complex", 1.0, [np.inf, 2.0])).tolist() == [np.inf, 2]


def test_quantization():
    x = [-1.0, 0.1, 0.13, 70.0]
    assert run_op("FakeQuantWithMinMaxVars", x, -0.1, 63.65).tolist() == [0, 0, 0.25, 63.75]
    assert run_op("QuantizeAndDequantizeV2", x, -32.0, 1.0, range_given=True).tolist() == [-1, 0, 0.25, 31.75]
    levels, low, high = run_op("QuantizeV2", x, 0.0, 63.75, T="quint8", outputs=3)
    assert run_op("Dequantize", levels, low, high).tolist() == [0, 0, 0.25, 63.75]


def test_angles_of_any_size(isa, rng):
    near_zeros = np.arange(1, 80000, 7) * np.pi / 2
    x = np.concatenate([near_zeros, rng.normal(size=3000) * 10 ** rng.uniform(0, 9, 3000)]).astype(np.float32)
    for name in ("Sin", "Cos", "Tan", "Atan", "Asinh", "Acosh"):
        assert_allclose(run_op(name, x), UNARY[name](x.astype(np.float64)), rtol=4e-7, err_msg=name)
    for name in ("Sin", "Tan", "Asin", "Atan", "Sinh", "Asinh", "Atanh"):
        assert np.signbit(run_op(name, [0.0, -0.0])).tolist() == [False, True], name


def test_any_powers_and_remainders(isa, rng):
    x = np.float32(np.concatenate([np.repeat(SPECIAL, 15), 10 ** rng.uniform(-8, 8, 4000), rng.uniform(0.5, 2, 4000)]))
    y = np.float32(np.concatenate([np.tile(SPECIAL, 15), rng.uniform(-5, 5, 4000), rng.uniform(-120, 120, 4000)]))
    expected = np.power(x.astype(np.float64), y).astype(np.float32)
    assert_allclose(run_op("Pow", x, y), expected, rtol=4e-7, atol=2e-38)
    assert_array_equal(run_op("Mod", x, y), np.fmod(x, y))
    assert_array_equal(run_op("FloorMod", x, y), np.mod(x, y))
    assert_allclose(run_op("Atan2", y, np.log(x)), np.arctan2(y, np.log(x), dtype=np.float64), rtol=4e-7)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_division_by_one_integer(isa, rng, dtype):
    limits = np.iinfo(dtype)
    x = rng.integers(limits.min, limits.max, 2000, dtype) >> rng.integers(0, limits.bits, 2000, dtype)
    for y in map(dtype, [1, 3, 49, 1000003, -7, limits.max, limits.min]):
        values = np.concatenate([x, x // y * y, x // y * y - 1])
        assert_array_equal(run_op("FloorDiv", values, y), values // y, strict=True)
        assert_array_equal(run_op("FloorMod", values, y), values % y, strict=True)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64])
def test_population_count(rng, dtype):
    x = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (3, 50), dtype)
    expected = np.unpackbits(x.view(np.uint8)).reshape(3, 50, -1).sum(-1)
    assert_array_equal(run_op("PopulationCount", x), expected)


@pytest.mark.parametrize("shape", [(0, 3), (5,), (301, 3), (3, 300), (9, 40, 16)])
def test_fake_quantization_of_channels(isa, rng, shape):
    x = rng.normal(size=shape).astype(np.float32) * 40
    steps = 2.0 ** rng.integers(-3, 0, shape[-1])
    low = -rng.integers(0, 256, shape[-1]) * steps
    high = low + 255 * steps
    low[0] = high[0] = 0
    nudge = steps / 4 * (low != high)
    result = run_op("FakeQuantWithMinMaxVarsPerChannel", x, *np.float32([low + nudge, high + nudge]), threads=2)
    assert_array_equal(result, np.floor(np.clip(x, low, high) / steps + 0.5) * steps)


@pytest.mark.parametrize("round_mode", ["HALF_TO_EVEN", "HALF_UP"])
@pytest.mark.parametrize("bounds", [(-1.0, 3.0), (-3.0, 1.0), (0.0, 2.0), (1.0, 2.0)])
@pytest.mark.parametrize("signed_input", [False, True])
def test_one_given_range_rounds_as_a_range_for_each_row(isa, rng, round_mode, bounds, signed_input):
    x = np.float32([[*SPECIAL, *rng.normal(size=600) * 2]])
    attrs = {"range_given": True, "round_mode": round_mode, "signed_input": signed_input}
    expected = run_op("QuantizeAndDequantizeV2", x, *([bound] for bound in bounds), axis=0, **attrs)
    assert_array_equal(run_op("QuantizeAndDequantizeV2", x, *bounds, **attrs), expected)
