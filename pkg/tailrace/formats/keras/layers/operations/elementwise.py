"""Arithmetic, comparisons, logic and casts."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace.dtypes import numpy_dtype
from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, expand, is_float, where
from tailrace.formats.keras.layers.operations.names import operation
from tailrace.formats.keras.layers.operations.operands import dtype_named, floating, operand, promoted
from tailrace.formats.keras.table import Call

# Each table has, by op: the classes of Keras 3, and the functions of TensorFlow.
_OF_FLOATS = {
    "Acos": ("Arccos", "acos"),
    "Acosh": ("Arccosh", "acosh"),
    "Asin": ("Arcsin", "asin"),
    "Asinh": ("Arcsinh", "asinh"),
    "Atan": ("Arctan", "atan"),
    "Atanh": ("Arctanh", "atanh"),
    "Digamma": ("", "digamma"),
    "Floor": ("Floor", "floor"),
    "IsFinite": ("Isfinite", "is_finite"),
    "IsInf": ("Isinf", "is_inf"),
    "IsNan": ("Isnan", "is_nan"),
    "Ndtri": ("", "ndtri"),
    "Rint": ("", "rint"),
    **{op: (op, op.lower()) for op in ("Ceil", "Cos", "Cosh", "Erf", "Erfc", "Erfinv", "Exp", "Expm1", "Lgamma")},
    **{op: (op, op.lower()) for op in ("Log", "Log1p", "Reciprocal", "Rsqrt", "Sin", "Sinh", "Sqrt", "Tan")},
    "Tanh": ("Tanh", "tanh nn.tanh"),
}
_OF_NUMBERS = {"Neg": ("Negative", "negative"), "Sign": ("Sign", "sign"), "Square": ("Square", "square")}
_ARITHMETIC = {
    "AddV2": ("Add", "add __operators__.add"),
    "Sub": ("Subtract", "subtract"),
    "Mul": ("Multiply", "multiply scalar_mul"),
    "Pow": ("Power", "pow"),
    "FloorDiv": ("FloorDivide", "floordiv floor_div"),
    "FloorMod": ("Mod", "floormod mod"),
    "Maximum": ("Maximum", "maximum"),
    "Minimum": ("Minimum", "minimum"),
    "MulNoNan": ("", "multiply_no_nan"),
    "SquaredDifference": ("", "squared_difference"),
    "TruncateDiv": ("", "truncatediv"),
    "TruncateMod": ("Fmod", "truncatemod"),
    "BitwiseAnd": ("BitwiseAnd", "bitwise.bitwise_and"),
    "BitwiseOr": ("BitwiseOr", "bitwise.bitwise_or"),
    "BitwiseXor": ("BitwiseXor", "bitwise.bitwise_xor"),
    "LeftShift": ("BitwiseLeftShift LeftShift", "bitwise.left_shift"),
    "RightShift": ("BitwiseRightShift RightShift", "bitwise.right_shift"),
}
_ARITHMETIC_OF_FLOATS = {
    "RealDiv": ("Divide TrueDivide", "divide truediv realdiv"),
    "DivNoNan": ("DivideNoNan", "divide_no_nan div_no_nan"),
    "Atan2": ("Arctan2", "atan2"),
    "NextAfter": ("Nextafter", "nextafter"),
    "Pow": ("FloatPower", ""),
    "Xdivy": ("", "xdivy"),
    "Xlog1py": ("", "xlog1py"),
    "Xlogy": ("", "xlogy"),
}
_COMPARISONS = {
    "Equal": ("Equal", "equal __operators__.eq"),
    "NotEqual": ("NotEqual", "not_equal __operators__.ne"),
    "Less": ("Less", "less"),
    "LessEqual": ("LessEqual", "less_equal"),
    "Greater": ("Greater", "greater"),
    "GreaterEqual": ("GreaterEqual", "greater_equal"),
}
_LOGIC = {
    "LogicalAnd": ("LogicalAnd", "logical_and"),
    "LogicalOr": ("LogicalOr", "logical_or"),
    "NotEqual": ("LogicalXor", "logical_xor"),
}
_FOR_BOOLS = {"AddV2": "LogicalOr", "Maximum": "LogicalOr", "BitwiseOr": "LogicalOr", "BitwiseXor": "NotEqual"}
_FOR_BOOLS |= dict.fromkeys(("Mul", "Minimum", "BitwiseAnd"), "LogicalAnd")
_OPERANDS = "x1=x x2=y other=y"
Prepare = Callable[..., Any]


def _number(call: Call, value: Any) -> Tensor:
    x = operand(call, value)
    return cast(x, "int32") if x.dtype == "bool" else x


def _floats(call: Call, x: Any, y: Any) -> list[Tensor]:
    return [floating(call, each) for each in promoted(call, x, y)]


def _compared(call: Call, x: Any, y: Any) -> list[Tensor]:
    return promoted(call, x, y, weak=False)


def _bools(call: Call, x: Any, y: Any) -> list[Tensor]:
    return [operand(call, x, "bool"), operand(call, y, "bool")]


def _unary(op: str, prepare: Prepare) -> Callable[..., Tensor]:
    return lambda call, x: call.op(op, prepare(call, x))


def _binary(op: str, prepare: Prepare) -> Callable[..., Tensor]:
    def combine(call: Call, x: Any, y: Any) -> Tensor:
        x, y = prepare(call, x, y)
        if x.dtype == "string" and op == "AddV2":
            return call.op("StringJoin", x, y, N=2)
        return call.op(_FOR_BOOLS.get(op, op) if x.dtype == "bool" else op, x, y)

    return combine


def _define(table: dict[str, tuple[str, str]], make: Callable[[str, Prepare], Any], prepare: Prepare) -> None:
    for op, (keras, tf) in table.items():
        operation(keras, tf=tf, renames=_OPERANDS)(make(op, prepare))


_define(_OF_FLOATS, _unary, floating)
_define(_OF_NUMBERS, _unary, _number)
_define(_ARITHMETIC, _binary, promoted)
_define(_ARITHMETIC_OF_FLOATS, _binary, _floats)
_define(_COMPARISONS, _binary, _compared)
_define(_LOGIC, _binary, _bools)


def _formula(keras: str, function: Callable[..., Tensor], tf: str = "") -> None:
    """A function of one float tensor, which gets the means to add nodes first."""
    operation(keras, tf=tf)(lambda call, x: function(call.op, floating(call, x)))


_formula("Log2", lambda op, x: op("Log", x) / math.log(2))
_formula("Log10", lambda op, x: op("Log", x) / math.log(10))
_formula("Exp2", lambda op, x: op("Pow", x.graph.tensor(2, x.dtype), x))
_formula("Cbrt", lambda op, x: op("Sign", x) * op("Pow", op("Abs", x), x.graph.tensor(1 / 3, x.dtype)))
_formula("Deg2rad", lambda op, x: x * (math.pi / 180))
_formula("Rad2deg", lambda op, x: x * (180 / math.pi))
_formula("Fabs", lambda op, x: op("Abs", x))
_formula("Sinc", lambda op, x: where(compare("Equal", x, 0), 1, op("Sin", x * math.pi) / (x * math.pi)))
_formula("Isposinf", lambda op, x: compare("Equal", x, math.inf))
_formula("Isneginf", lambda op, x: compare("Equal", x, -math.inf))
_formula("Signbit", lambda op, x: _sign_bit(x))
_formula("", lambda op, x: op("DivNoNan", x.graph.tensor(1, x.dtype), x), tf="reciprocal_no_nan")


def compare(op: str, x: Tensor, y: Any) -> Tensor:
    return x.graph.op(op, x, x.graph.tensor(y, x.dtype))


def _sign_bit(x: Tensor) -> Tensor:
    return compare("Less", x.graph.op("Bitcast", cast(x, "float32"), type="int32").known_as(x.facts.shape), 0)


@operation("LogicalNot", tf="logical_not")
def logical_not(call: Call, x: Any) -> Tensor:
    return call.op("LogicalNot", operand(call, x, "bool"))


@operation("BitwiseInvert BitwiseNot", tf="bitwise.invert")
def invert(call: Call, x: Tensor) -> Tensor:
    return call.op("LogicalNot" if x.dtype == "bool" else "Invert", x)


@operation(tf="add_n accumulate_n")
def add_all(call: Call, inputs: list[Any]) -> Tensor:
    return call.op("AddN", *promoted(call, *inputs), N=len(inputs))


@operation("Round", tf="round")
def round_to_even(call: Call, x: Tensor, decimals: int = 0) -> Tensor:
    if not is_float(x) and decimals >= 0:
        return x
    if decimals == 0:
        return call.op("Round", x)
    factor = 10.0**decimals
    return cast(call.op("Round", floating(call, x) * factor) / factor, x.dtype or "float32")


@operation("Trunc")
def truncate(call: Call, x: Tensor) -> Tensor:
    return where(compare("Less", x, 0), call.op("Ceil", x), call.op("Floor", x)) if is_float(x) else x


@operation("Clip", tf="clip_by_value", renames="clip_value_min=x_min clip_value_max=x_max")
def clip(call: Call, x: Any, x_min: Any, x_max: Any) -> Tensor:
    x = _number(call, x)
    for op, bound in (("Minimum", x_max), ("Maximum", x_min)):
        if bound is not None:
            x = call.op(op, x, operand(call, bound, x.dtype))
    return x


@operation("Where", tf="where where_v2", renames=_OPERANDS)
def choose(call: Call, condition: Any, x: Any = None, y: Any = None) -> Tensor:
    condition = operand(call, condition, "bool")
    if x is not None or y is not None:
        return where(condition, *promoted(call, x, y))
    return call.op("Where", condition) if call.is_keras_2 else nonzero(call, condition)


@operation("Nonzero")
def nonzero(call: Call, x: Tensor) -> Tensor:
    return cast(call.op("Transpose", call.op("Where", cast(x, "bool")), [1, 0]), "int32")


@operation(tf="compat.v1.where")
def choose_rows(call: Call, condition: Tensor, x: Any = None, y: Any = None) -> Tensor:
    """Here a vector of conditions goes with the first axis."""
    if isinstance(x, Tensor) and condition.rank == 1:
        for _ in range(x.rank - 1):
            condition = expand(condition, -1)
    return choose(call, condition, x, y)


@operation("Select")
def choose_first(call: Call, condlist: list[Any], choicelist: list[Any], default: Any = 0) -> Tensor:
    result, *choices = promoted(call, default, *choicelist)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = where(operand(call, condition, "bool"), choice, result)
    return result


@operation(
    "Cast ConvertToTensor Array Copy StopGradient",
    tf="cast convert_to_tensor identity stop_gradient",
    ignores="sparse ragged dtype_hint preferred_dtype",
)
def convert(call: Call, x: Any, dtype: Any = None) -> Tensor:
    return operand(call, x, dtype and dtype_named(dtype))


def _limits(dtype: str | None) -> tuple[float, float]:
    if dtype == "bfloat16":
        return -(2 - 2**-7) * 2.0**127, (2 - 2**-7) * 2.0**127
    if "float" in (dtype or "float32"):
        largest = float(np.finfo(dtype or "float32").max)
        return -largest, largest
    return np.iinfo(str(dtype)).min, np.iinfo(str(dtype)).max


@operation("SaturateCast", tf="dtypes.saturate_cast saturate_cast")
def saturate(call: Call, x: Tensor, dtype: Any) -> Tensor:
    (own_low, own_high), (low, high) = _limits(x.dtype), _limits(dtype_named(dtype))
    bound = np.asarray(min(high, own_high), numpy_dtype(x.dtype or "float32"))
    if bound.item() > high:  # a float has rounded it up
        bound = np.nextafter(bound, np.zeros_like(bound))
    return cast(clip(call, x, max(low, own_low), bound), dtype_named(dtype))


@operation("NanToNum")
def nan_to_number(call: Call, x: Tensor, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    if not is_float(x):
        return x
    low, high = _limits(x.dtype)
    x = where(call.op("IsNan", x), nan, x)
    x = where(compare("Equal", x, math.inf), high if posinf is None else posinf, x)
    return where(compare("Equal", x, -math.inf), low if neginf is None else neginf, x)


@operation("Isclose")
def is_close(call: Call, x1: Any, x2: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    x, y = _compared(call, x1, x2)
    same = call.op("Equal", x, y)
    if not is_float(x):
        return same
    near = call.op("LessEqual", call.op("Abs", x - y), call.op("Abs", y) * rtol + atol)
    close = call.op("LogicalOr", same, call.op("LogicalAnd", near, call.op("IsFinite", y)))
    if not equal_nan:
        return close
    return call.op("LogicalOr", close, call.op("LogicalAnd", call.op("IsNan", x), call.op("IsNan", y)))


def _pair_formula(keras: str, function: Callable[..., Tensor], prepare: Prepare = _floats) -> None:
    operation(keras)(lambda call, x1, x2: function(call.op, *prepare(call, x1, x2)))


def _log_add_exp(op: Callable[..., Tensor], x: Tensor, y: Tensor) -> Tensor:
    gap = x - y
    return where(op("IsNan", gap), x + y, op("Maximum", x, y) + op("Log1p", op("Exp", -op("Abs", gap))))


def _hypotenuse(op: Callable[..., Tensor], x: Tensor, y: Tensor) -> Tensor:
    long, short = (op(pick, op("Abs", x), op("Abs", y)) for pick in ("Maximum", "Minimum"))
    return long * op("Sqrt", op("Square", op("DivNoNan", short, long)) + 1)


def _without_nan(pick: str, x: Tensor, y: Tensor) -> Tensor:
    return where(compare("NotEqual", x, x), y, where(compare("NotEqual", y, y), x, compare(pick, x, y)))


_pair_formula("Logaddexp", _log_add_exp)
_pair_formula("Logaddexp2", lambda op, x, y: _log_add_exp(op, x * math.log(2), y * math.log(2)) / math.log(2))
_pair_formula("Hypot", _hypotenuse)
_pair_formula("Copysign", lambda op, x, y: where(_sign_bit(y), -op("Abs", x), op("Abs", x)))
_pair_formula("Heaviside", lambda op, x, y: where(compare("Equal", x, 0), y, op("Relu", op("Sign", x))))
_pair_formula("Ldexp", lambda op, x, y: x * op("Pow", x.graph.tensor(2, x.dtype), y))
_pair_formula("Fmax", lambda op, x, y: _without_nan("Maximum", x, y), promoted)
_pair_formula("Fmin", lambda op, x, y: _without_nan("Minimum", x, y), promoted)


@operation(tf="compat.v1.div")
def divide_in_kind(call: Call, x: Any, y: Any) -> Tensor:
    x, y = promoted(call, x, y)
    return call.op("RealDiv" if is_float(x) else "FloorDiv", x, y)
