"""Elementwise ops: arithmetic, activations, comparisons, selection and casts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._core.kernels.math import elementwise as native
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array, dtype_code, dtype_name, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import Rule, op
from tailrace.ops.facts import broadcasts, like_first
from tailrace.ops.math import facts
from tailrace.ops.numeric import FLOAT, INEXACT, INTEGER, NUMBER, REAL, SIGNED, compute, kind_of, widened

LOOPS: dict[str, str] = {}  # the loop of simd/elementwise.h that runs each op


def unary(names: str, kinds: str, function: Callable[[Array], Any], outputs: str = "T") -> None:
    """Define ops of one meaning. They are native where a loop has the first of their names."""
    loop = names.split()[0]

    def run(x: Array) -> Array:
        return compute(function, kinds, x, dtype=None if outputs == "T" else outputs)

    if loop in native.UNARY_OPS:
        LOOPS.update(dict.fromkeys(names.split(), loop))
    kernel = (lambda: native.Unary(loop)) if loop in LOOPS else None
    op(*names.split(), outputs=outputs, kernel=kernel, facts=like_first)(run)


def binary(
    names: str, kinds: str, function: Callable[[Array, Array], Any], outputs: str = "T", facts: Rule = broadcasts
) -> None:
    """As `unary`, for two operands that broadcast."""
    loop = names.split()[0]

    def run(x: Array, y: Array) -> Array:
        return compute(function, kinds, x, y, dtype=None if outputs == "T" else outputs)

    if loop in native.BINARY_OPS:
        LOOPS.update(dict.fromkeys(names.split(), loop))
    kernel = (lambda: native.Binary(loop)) if loop in LOOPS else None
    op(*names.split(), outputs=outputs, kernel=kernel, facts=facts)(run)


def _sign(x: Array) -> Any:
    return np.where(x == 0, 0, x / np.abs(x)) if x.dtype.kind == "c" else np.sign(x)


def _elu(x: Array) -> Array:
    return np.where(x < 0, np.expm1(x), x)


def _population_count(x: Array) -> Any:
    """Sums of 2, 4 and 8 bits, side by side. A product then adds up the bytes in the highest."""
    bits = x.ravel().view(f"u{x.itemsize}")
    pairs, fours, eights, ones = (bits.dtype.type(np.iinfo(bits.dtype).max // each) for each in (3, 5, 17, 255))
    bits = bits - (bits >> 1 & pairs)
    bits = (bits & fours) + (bits >> 2 & fours)
    return ((bits + (bits >> 4) & eights) * ones >> 8 * (x.itemsize - 1)).reshape(x.shape)


unary("Abs", REAL, np.abs)
unary("Neg", SIGNED, np.negative)
unary("Sign", SIGNED, _sign)
unary("Square", NUMBER, np.square)
unary("Reciprocal Inv", INEXACT, np.reciprocal)
unary("Sqrt", INEXACT, np.sqrt)
unary("Rsqrt", INEXACT, lambda x: np.reciprocal(np.sqrt(x)))
unary("Floor", FLOAT, np.floor)
unary("Ceil", FLOAT, np.ceil)
unary("Round Rint", REAL, np.round)
unary("Exp", INEXACT, np.exp)
unary("Expm1", INEXACT, np.expm1)
unary("Log", INEXACT, np.log)
unary("Log1p", INEXACT, np.log1p)
unary("Sin", INEXACT, np.sin)
unary("Cos", INEXACT, np.cos)
unary("Tan", INEXACT, np.tan)
unary("Asin", INEXACT, np.arcsin)
unary("Acos", INEXACT, np.arccos)
unary("Atan", INEXACT, np.arctan)
unary("Sinh", INEXACT, np.sinh)
unary("Cosh", INEXACT, np.cosh)
unary("Tanh", INEXACT, np.tanh)
unary("Asinh", INEXACT, np.arcsinh)
unary("Acosh", INEXACT, np.arccosh)
unary("Atanh", INEXACT, np.arctanh)
unary("Erf", FLOAT, lambda x: native.apply("Erf", x))
unary("Erfc", FLOAT, lambda x: native.apply("Erfc", x))
unary("Sigmoid", INEXACT, lambda x: 1 / (1 + np.exp(-x)))
unary("Relu", REAL, lambda x: np.maximum(x, 0))
unary("Relu6", REAL, lambda x: np.clip(x, 0, 6))
unary("Elu", FLOAT, _elu)
unary("Selu", FLOAT, lambda x: _elu(x) * np.where(x < 0, 1.7580993408473768, 1.0507009873554805))
unary("Softplus", FLOAT, lambda x: np.logaddexp(x, 0))
unary("Softsign", FLOAT, lambda x: x / (np.abs(x) + 1))
unary("IsNan", FLOAT, np.isnan, "bool")
unary("IsInf", FLOAT, np.isinf, "bool")
unary("IsFinite", FLOAT, np.isfinite, "bool")
unary("LogicalNot", "b", np.logical_not, "bool")
unary("Invert", INTEGER, np.invert)
unary("PopulationCount", INTEGER, _population_count, "uint8")


def _divisor(x: Array, y: Array) -> Array:
    if y.dtype.kind in INTEGER and x.size and not y.all():
        raise InvalidArgumentError("integer division by zero")
    return y


def _divide(x: Array, y: Array) -> Any:
    return (x - np.fmod(x, _divisor(x, y))) // y if x.dtype.kind in INTEGER else x / y


def _floor_divide(x: Array, y: Array) -> Any:
    """NumPy's // rounds the exact quotient of floats, and TensorFlow the computed one."""
    return x // _divisor(x, y) if x.dtype.kind in INTEGER else np.floor(x / y)


def _squared_difference(x: Array, y: Array) -> Any:
    difference = x - y
    return difference * np.conj(difference)


def _shift_count(y: Array) -> Any:
    return np.clip(y, 0, 8 * y.itemsize - 1).astype(y.dtype)


def _leaky(x: Array, slope: Any) -> Array:
    return np.where(x > 0, x, x * slope)


binary("Add AddV2", NUMBER + "O", np.add, facts=facts.add)
binary("Sub", NUMBER, np.subtract, facts=facts.subtract)
binary("Mul", NUMBER, np.multiply, facts=facts.multiply)
binary("Div RealDiv", NUMBER, _divide)
binary("FloorDiv", REAL, _floor_divide, facts=facts.floor_divide)
binary("TruncateDiv", REAL, lambda x, y: _divide(x, y) if x.dtype.kind in INTEGER else np.trunc(x / y))
binary("Mod TruncateMod", REAL, lambda x, y: np.fmod(x, _divisor(x, y)))
binary("FloorMod", REAL, lambda x, y: np.mod(x, _divisor(x, y)))
binary("Pow", NUMBER, np.power)
binary("Maximum", REAL, np.maximum)
binary("Minimum", REAL, np.minimum)
binary("SquaredDifference", NUMBER, _squared_difference)
binary("Atan2", FLOAT, np.arctan2)
binary("Prelu", FLOAT, _leaky)
binary("DivNoNan", INEXACT, lambda x, y: np.where(y == 0, 0, x / y))
binary("MulNoNan", INEXACT, lambda x, y: np.where(y == 0, 0, x * y))
binary("Xdivy", INEXACT, lambda x, y: np.where(x == 0, 0, x / y))
binary("Xlogy", INEXACT, lambda x, y: np.where(x == 0, 0, x * np.log(y)))
binary("Xlog1py", INEXACT, lambda x, y: np.where(x == 0, 0, x * np.log1p(y)))
binary("BitwiseAnd", INTEGER, np.bitwise_and)
binary("BitwiseOr", INTEGER, np.bitwise_or)
binary("BitwiseXor", INTEGER, np.bitwise_xor)
binary("LeftShift", INTEGER, lambda x, y: x << _shift_count(y))
binary("RightShift", INTEGER, lambda x, y: x >> _shift_count(y))
binary("LogicalAnd", "b", np.logical_and, "bool")
binary("LogicalOr", "b", np.logical_or, "bool")
binary("Less", REAL, np.less, "bool")
binary("LessEqual", REAL, np.less_equal, "bool")
binary("Greater", REAL, np.greater, "bool")
binary("GreaterEqual", REAL, np.greater_equal, "bool")


def _equality(name: str, function: Callable[[Array, Array], Any]) -> None:
    def kernel(*, incompatible_shape_error: bool = True) -> Kernel:
        return native.Binary(name) if incompatible_shape_error else native.LenientEquality(name)

    @op(name, outputs="bool", kernel=kernel, facts=facts.equality)
    def run(x: Array, y: Array) -> Array:
        return compute(function, NUMBER, x, y, dtype=bool)


_equality("Equal", np.equal)
_equality("NotEqual", np.not_equal)


@op("ApproximateEqual", outputs="bool")
def approximate_equal(x: Array, y: Array, *, tolerance: float = 1e-5) -> Array:
    if x.shape != y.shape:
        raise InvalidArgumentError("the two inputs must have the same shape")
    return compute(lambda a, b: np.abs(a - b) <= a.dtype.type(tolerance), FLOAT, x, y, dtype=bool)


@op("LeakyRelu", kernel=lambda *, alpha=0.2: native.LeakyRelu(alpha), facts=like_first)
def leaky_relu(x: Array, *, alpha: float = 0.2, T: str = "float32") -> Array:
    return compute(lambda x: _leaky(x, float(np.float32(alpha))), REAL, x)


def _bias_add_kernel(*, data_format: str = "NHWC") -> Kernel:
    if data_format not in ("NHWC", "NCHW"):
        raise InvalidArgumentError(f"the data_format must be NHWC or NCHW, not {data_format!r}")
    return native.BiasAdd(data_format == "NCHW")


@op("BiasAdd", "BiasAddV1", kernel=_bias_add_kernel, facts=like_first)
def bias_add(x: Array, bias: Array, *, data_format: str = "NHWC") -> Array:
    return compute(np.add, NUMBER, x, bias.reshape(bias.shape + (1,) * (x.ndim - 2)) if data_format == "NCHW" else bias)


@op("AddN", "AccumulateNV2", kernel=native.AddN, facts=like_first)
def add_n(first: Array, *others: Array) -> Array:
    return compute(lambda *terms: sum(terms[1:], terms[0]), NUMBER, first, *others)


@op("ClipByValue", kernel=native.Clip, facts=like_first)
def clip_by_value(x: Array, low: Array, high: Array) -> Array:
    return compute(lambda x, low, high: np.maximum(np.minimum(x, high), low), REAL, x, low, high)


@op("Select", kernel=lambda: native.Select(False), facts=facts.select)
def select(condition: Array, x: Array, y: Array) -> Array:
    return np.where(condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim)), x, y)


@op("SelectV2", kernel=lambda: native.Select(True), facts=broadcasts)
def select_v2(condition: Array, x: Array, y: Array) -> Array:
    return np.where(condition, x, y)


@op("CheckNumerics", "CheckNumericsV2", state="writes", facts=like_first)
def check_numerics(x: Array, *, message: str) -> Array:
    values = widened(x, FLOAT)
    if not np.isfinite(values).all():
        found = [name for name, test in (("Inf", np.isinf), ("NaN", np.isnan)) if test(values).any()]
        raise InvalidArgumentError(f"{message}: the tensor holds {' and '.join(found)} values")
    return x


_MANTISSA_BITS = {"bfloat16": 7, "float16": 10, "float32": 23, "float64": 52, "complex64": 23, "complex128": 52}


def _without_low_bits(x: Array, count: int) -> Array:
    """Clear the last bits of each mantissa, so that a cast to a narrower float has nothing to round."""
    parts = x.ravel().view(x.real.dtype)
    bits = parts.view(f"u{parts.itemsize}")
    cleared = (bits >> count << count).view(parts.dtype)
    return np.where(np.isnan(parts), parts, cleared).view(x.dtype).reshape(x.shape)


def _cast_kernel(*, DstT: str, Truncate: bool = False) -> Kernel | None:
    return None if Truncate and DstT in _MANTISSA_BITS else native.Cast(dtype_code(DstT))


@op("Cast", outputs="DstT", kernel=_cast_kernel, facts=facts.cast)
def cast(x: Array, *, DstT: str, Truncate: bool = False) -> Array:
    target = np.empty(0, numpy_dtype(DstT))
    if kind_of(x) not in NUMBER + "b" or kind_of(target) not in NUMBER + "b":
        raise InvalidArgumentError(f"there is no cast from {dtype_name(x.dtype)} to {DstT}")
    x = widened(x, NUMBER + "b")
    if x.dtype.kind == "c" and target.dtype.kind != "c":
        x = x.real
    if Truncate and DstT in _MANTISSA_BITS and _MANTISSA_BITS.get(x.dtype.name, 0) > _MANTISSA_BITS[DstT]:
        x = _without_low_bits(x, _MANTISSA_BITS[x.dtype.name] - _MANTISSA_BITS[DstT])
    return x.astype(target.dtype)
