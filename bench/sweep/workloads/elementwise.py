"""Ops that work element by element, their gradients, and quantisation."""

import numpy as np
from bench.sweep.data import flags, floats, ints, numbers, positive
from bench.sweep.nodes import Quantized, op

SHAPE = (256, 1024)
X, Y = floats(*SHAPE), floats(*SHAPE, seed=1)
REALS = ("float32", "float64", "float16")


def unary():
    for name in [
        "Abs",
        "Ceil",
        "Erf",
        "Exp",
        "Floor",
        "Log",
        "Neg",
        "Relu",
        "Round",
        "Rsqrt",
        "Sigmoid",
        "Sin",
        "Sqrt",
        "Square",
        "Tanh",
    ]:
        for dtype in REALS:
            yield op[name](positive(*SHAPE, dtype=dtype))
    for name in [
        "Acos",
        "Asin",
        "Asinh",
        "Atan",
        "Atanh",
        "Cos",
        "Cosh",
        "Elu",
        "Erfc",
        "Expm1",
        "Inv",
        "IsFinite",
        "IsInf",
        "IsNan",
        "LeakyRelu",
        "Log1p",
        "Reciprocal",
        "Relu6",
        "Rint",
        "Selu",
        "Sign",
        "Sinh",
        "Softplus",
        "Softsign",
        "Tan",
    ]:
        yield op[name](X)
        yield op[name](floats(128, 1024, dtype="float64"))
    yield op.Acosh(floats(*SHAPE, low=1, high=9))
    for name in ("Abs", "Neg", "Sign", "Square", "Invert", "PopulationCount"):
        yield op[name](ints(*SHAPE, low=-100))
    yield op.LogicalNot(flags(1024, 1024))
    for name in ("CheckNumerics", "CheckNumericsV2"):
        yield op[name](X, message="x")
    for source, target in (
        ("uint8", "float32"), ("int32", "float32"), ("int64", "int32"), ("bool", "float32"), ("float32", "int32"),
        ("float32", "float16"), ("float16", "float32"), ("float32", "bfloat16"), ("float64", "float32"),
    ):  # fmt: skip
        yield op.Cast(numbers(*SHAPE, dtype=source), DstT=target)


def pair(dtype):
    return numbers(*SHAPE, dtype=dtype), numbers(*SHAPE, dtype=dtype, seed=1)


def binary():
    for name in ("AddV2", "Mul", "Maximum", "Less", "Equal", "FloorDiv", "FloorMod"):
        for dtype in (*REALS, "int32", "int64"):
            yield op[name](*pair(dtype))
    for name in [
        "Add",
        "ApproximateEqual",
        "Atan2",
        "Div",
        "DivNoNan",
        "Greater",
        "GreaterEqual",
        "LessEqual",
        "Minimum",
        "Mod",
        "MulNoNan",
        "NextAfter",
        "NotEqual",
        "Pow",
        "RealDiv",
        "SquaredDifference",
        "Sub",
        "Xdivy",
        "Xlog1py",
        "Xlogy",
    ]:
        yield op[name](*pair("float32"))
    for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Div", "TruncateDiv", "TruncateMod"):
        yield op[name](*pair("int32"))
    for name in ("LeftShift", "RightShift", "Pow"):
        yield op[name](ints(*SHAPE), ints(*SHAPE, below=4, seed=1))
    for dtype in ("bfloat16", "complex64", "uint8"):
        yield op.Mul(*pair(dtype))
    yield op.Equal(numbers(20000, dtype="string"), numbers(20000, dtype="string", seed=1))
    yield op.Mul(floats(100000, 3), floats(3))
    yield op.Sub(floats(512, 1), floats(1, 1024))
    yield op.LogicalAnd(*pair("bool"))
    yield op.LogicalOr(*pair("bool"))
    yield op.BiasAdd(X, floats(1024))
    yield op.BiasAddV1(X, floats(1024))
    yield op.ClipByValue(X, -0.5, 0.5)
    yield op.AddN([X, Y, positive(*SHAPE)])
    yield op.AccumulateNV2([X, Y, positive(*SHAPE)], shape=list(SHAPE))
    yield op.Select(flags(*SHAPE), X, Y)
    for dtype in ("float32", "float16", "int64"):
        yield op.SelectV2(flags(*SHAPE), *pair(dtype))


def complex_numbers():
    yield op.Complex(X, Y)
    for name in ("Angle", "ComplexAbs", "Conj", "Imag", "Real", "Exp"):
        yield op[name](floats(128, 1024, dtype="complex64"))


def special():
    x, a, b = positive(32, 1024), floats(8, 1024, low=1.1, high=6), floats(8, 1024, low=1.1, high=6, seed=1)
    for name in [
        "BesselI0",
        "BesselI0e",
        "BesselI1",
        "BesselI1e",
        "BesselJ0",
        "BesselJ1",
        "BesselK0",
        "BesselK0e",
        "BesselK1",
        "BesselK1e",
        "BesselY0",
        "BesselY1",
        "Dawsn",
        "Digamma",
        "Erfinv",
        "Expint",
        "FresnelCos",
        "FresnelSin",
        "Lgamma",
        "Ndtri",
        "Spence",
    ]:
        yield op[name](x)
    for name in ("Igamma", "Igammac", "IgammaGradA", "RandomGammaGrad", "Zeta"):
        yield op[name](a, b).within(1e-3)
    yield op.Polygamma(np.floor(a), b)
    yield op.Betainc(a, b, positive(8, 1024))


def gradients():
    for name in [
        "Elu",
        "Inv",
        "LeakyRelu",
        "Reciprocal",
        "Relu",
        "Relu6",
        "Rsqrt",
        "Selu",
        "Sigmoid",
        "Softplus",
        "Softsign",
        "Sqrt",
        "Tanh",
    ]:
        yield op[f"{name}Grad"](X, Y)


def quantization():
    lows, highs = floats(1024, low=-1, high=-0.5), floats(1024, low=0.5, high=1)
    yield op.FakeQuantWithMinMaxArgs(X)
    yield op.FakeQuantWithMinMaxVars(X, -0.8, 0.8)
    yield op.FakeQuantWithMinMaxVarsPerChannel(X, lows, highs)
    yield op.FakeQuantWithMinMaxArgsGradient(Y, X)
    yield op.FakeQuantWithMinMaxVarsGradient(Y, X, -0.8, 0.8)
    yield op.FakeQuantWithMinMaxVarsPerChannelGradient(Y, X, lows, highs)
    yield op.QuantizeAndDequantizeV2(X, -1.0, 1.0)
    yield op.QuantizeAndDequantizeV3(X, -1.0, 1.0, 8)
    yield op.QuantizeAndDequantizeV4(X, -1.0, 1.0, range_given=True)
    yield op.QuantizeAndDequantizeV4Grad(Y, X, -0.8, 0.8)
    yield op.QuantizeV2(X, -1.0, 1.0, T="quint8")
    yield op.Dequantize(Quantized(ints(*SHAPE, dtype="uint8"), "quint8"), -1.0, 1.0)
    limits = {"quantization_min_val": -128, "quantization_max_val": 127}
    yield op.UniformQuantize(X, 0.01, 0, Tout="qint8", **limits)
    yield op.UniformDequantize(Quantized(ints(*SHAPE, dtype="int8"), "qint8"), 0.01, 0, Tout="float32", **limits)


def eight_bits(*shape, seed=0):
    return Quantized(ints(*shape, below=256, dtype="uint8", seed=seed), "quint8")


def eight_bit():
    image, other, channels, bounds = (
        eight_bits(1, 56, 56, 64),
        eight_bits(1, 56, 56, 64, seed=1),
        eight_bits(64),
        (-1.0, 1.0),
    )
    sums, window = Quantized(ints(*SHAPE, below=2**24), "qint32"), {"strides": [1, 2, 2, 1], "padding": "SAME"}
    for name in ("QuantizedAdd", "QuantizedMul"):
        yield op[name](image, other, *bounds, *bounds).within(0.01)
    for name in ("QuantizedRelu", "QuantizedRelu6", "QuantizedInstanceNorm"):
        yield op[name](image, *bounds).within(0.01)
    for name in ("QuantizedAvgPool", "QuantizedMaxPool"):
        yield op[name](image, *bounds, ksize=[1, 3, 3, 1], **window)
    yield op.QuantizedBiasAdd(image, channels, *bounds, *bounds, out_type="qint32").within(0.01)
    yield op.QuantizedConcat(3, [image, other], [-1.0, -2.0], [1.0, 2.0]).within(0.01)
    yield op.QuantizedConv2D(image, eight_bits(3, 3, 64, 32), *bounds, *bounds, **window)
    yield op.QuantizedMatMul(eight_bits(128, 512), eight_bits(512, 256), *bounds, *bounds)
    yield op.QuantizedResizeBilinear(image, [80, 80], *bounds).within(0.01)
    settings = {"out_type": "qint32", "variance_epsilon": 0.001, "scale_after_normalization": True}
    yield op.QuantizedBatchNormWithGlobalNormalization(image, *bounds, *(channels, 0.1, 1.0) * 4, **settings).within(
        0.01
    )
    yield op.RequantizationRange(sums, *bounds)
    yield op.Requantize(sums, *bounds, 0.0, 0.01, out_type="quint8").within(0.01)
    yield op.QuantizeDownAndShrinkRange(sums, *bounds, out_type="quint8").within(0.01)
