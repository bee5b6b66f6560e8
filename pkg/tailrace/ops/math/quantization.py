"""Ops that quantise, dequantise, or imitate the rounding of both. Each step keeps to the input's precision."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._core.kernels.math.levels import FakeQuantize, QuantizeAndDequantize
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import native_op, op
from tailrace.ops.facts import like_first
from tailrace.ops.numeric import FLOAT, INTEGER, axis_index, scalar_integer, widened

_MODES = ("MIN_COMBINED", "MIN_FIRST", "SCALED")


def round_half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return whole + np.trunc((x - whole) * np.float32(2))


_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "HALF_TO_EVEN": np.rint,
    "HALF_UP": lambda x: np.floor(x + np.float32(0.5)),
    "HALF_AWAY_FROM_ZERO": round_half_away,
}


def _require_choice(attr: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InvalidArgumentError(f"the {attr} must be one of {', '.join(choices)}, not {value!r}")


def _ranges(x: Array, low: Array, high: Array, axis: int) -> tuple[Array, Array]:
    """The bounds, shaped to broadcast against x: one pair if the axis is -1, and otherwise one for each slice."""
    if axis < -1:
        raise InvalidArgumentError(f"the axis must be at least -1, not {axis}")
    count = 1 if axis == -1 else x.shape[axis_index(axis, x.ndim)]
    if low.size != count or high.size != count or (axis != -1 and (low.ndim, high.ndim) != (1, 1)):
        raise InvalidArgumentError(f"the minimum and the maximum must each hold {count} values")
    shape = [count if i == axis else 1 for i in range(x.ndim)]
    return widened(low, FLOAT).reshape(shape), widened(high, FLOAT).reshape(shape)


def nudged_range(low: Array, high: Array, num_bits: int, narrow_range: bool) -> tuple[Array, Array]:
    """The range, moved so that zero is one of its levels."""
    if not 2 <= num_bits <= 16:
        raise InvalidArgumentError(f"num_bits must be between 2 and 16, not {num_bits}")
    first, last = np.float32(narrow_range), np.float32(2**num_bits - 1)
    step = (high - low) / (last - first)
    zero = round_half_away(np.clip(first - low / step, first, last))
    return (first - zero) * step, (last - zero) * step


@native_op("FakeQuantWithMinMaxArgs", inputs=1, outputs="float32", facts=like_first)
def fake_quant_args(*, min: float = -6.0, max: float = 6.0, num_bits: int = 8, narrow_range: bool = False) -> Kernel:
    if not min < max:
        raise InvalidArgumentError(f"min must be below max, but they are {min} and {max}")
    return FakeQuantize(num_bits, narrow_range, False, min, max)


@native_op("FakeQuantWithMinMaxVars", inputs=3, outputs="float32", facts=like_first)
def fake_quant_vars(*, num_bits: int = 8, narrow_range: bool = False) -> Kernel:
    return FakeQuantize(num_bits, narrow_range, False)


@native_op("FakeQuantWithMinMaxVarsPerChannel", inputs=3, outputs="float32", facts=like_first)
def fake_quant_channels(*, num_bits: int = 8, narrow_range: bool = False) -> Kernel:
    return FakeQuantize(num_bits, narrow_range, True)


def _symmetric_scale(low: Array, high: Array, first: Any, last: Any) -> tuple[Array, Array]:
    """The largest factor that maps [low, high] into [first, last] and 0 to 0, and whether `low` is what limits it."""
    largest = np.finfo(low.dtype).max
    from_low = np.where(first * low > 0, first / low, largest)
    from_high = np.where(last * high > 0, last / high, largest)
    return np.minimum(from_low, from_high), from_low < from_high


def _given_range_kernel(
    *, signed_input: bool, num_bits: int, range_given: bool, round_mode: str, narrow_range: bool, axis: int
) -> Kernel | None:
    """For one range that is given, as a trained network's activations have."""
    if not range_given or axis != -1 or not 1 < num_bits <= 16 or round_mode not in ("HALF_TO_EVEN", "HALF_UP"):
        return None
    first = narrow_range - 2 ** (num_bits - 1) if signed_input else 0
    return QuantizeAndDequantize(first, 2 ** (num_bits - signed_input) - 1, round_mode == "HALF_TO_EVEN")


@op("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4", kernel=_given_range_kernel, facts=like_first)
def quantize_and_dequantize(
    x: Array,
    low: Array,
    high: Array,
    *,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    round_mode: str = "HALF_TO_EVEN",
    narrow_range: bool = False,
    axis: int = -1,
) -> Array:
    _require_choice("round_mode", round_mode, ("HALF_TO_EVEN", "HALF_UP"))
    if not 0 < num_bits < (62 if signed_input else 63):
        raise InvalidArgumentError(f"num_bits is out of range: {num_bits}")
    values = widened(x, FLOAT)
    if not range_given:
        others = tuple(i for i in range(x.ndim) if i != axis)
        low, high = np.fmin.reduce(values, others, initial=np.inf), np.fmax.reduce(values, others, initial=-np.inf)
    low, high = _ranges(x, low, high, axis)
    if range_given and (low > high).any():
        raise InvalidArgumentError("the minimum is above the maximum")
    first = values.dtype.type(narrow_range - 2 ** (num_bits - 1) if signed_input else 0)
    last = values.dtype.type(2 ** (num_bits - signed_input) - 1)
    scale, by_low = _symmetric_scale(low, high, first, last)
    step = np.where(by_low, low / first, high / last)
    if range_given:
        values = np.clip(values, np.where(by_low, low, first * step), np.where(by_low, last * step, high))
    return np.asarray(_ROUNDINGS[round_mode](values * scale) * step).astype(x.dtype)


@op("QuantizeAndDequantizeV3")
def quantize_and_dequantize_v3(
    x: Array,
    low: Array,
    high: Array,
    num_bits: Array,
    *,
    signed_input: bool = True,
    range_given: bool = True,
    narrow_range: bool = False,
    axis: int = -1,
) -> Array:
    bits = scalar_integer(num_bits, "num_bits")
    return quantize_and_dequantize(
        x,
        low,
        high,
        signed_input=signed_input,
        num_bits=bits,
        range_given=range_given,
        narrow_range=narrow_range,
        axis=axis,
    )


@op("QuantizeAndDequantize")
def quantize_and_dequantize_v1(
    x: Array,
    *,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    input_min: float = 0.0,
    input_max: float = 0.0,
) -> Array:
    low, high = np.array(input_min, x.dtype), np.array(input_max, x.dtype)
    return quantize_and_dequantize(x, low, high, signed_input=signed_input, num_bits=num_bits, range_given=range_given)


def _levels(dtype: Any) -> tuple[Any, Any]:
    return np.float32(np.iinfo(dtype).min), np.float32(np.iinfo(dtype).max)


@op("Dequantize", outputs="dtype")
def dequantize(
    x: Array,
    low: Array,
    high: Array,
    *,
    mode: str = "MIN_COMBINED",
    narrow_range: bool = False,
    axis: int = -1,
    dtype: str = "float32",
) -> Array:
    _require_choice("mode", mode, _MODES)
    first, last = _levels(widened(x, INTEGER).dtype)
    low, high = _ranges(x, low, high, axis)
    values, step = x.astype(np.float32), (high - low) / (last - first)
    if mode == "MIN_COMBINED":
        result = (values - first) * step + low
    elif mode == "MIN_FIRST":
        result = np.where(low == high, low, round_half_away(low / step) * step) - first * step + values * step
    else:
        result = values * (np.maximum(low / (first + np.float32(narrow_range)), high / last) if first else high / last)
    return np.asarray(result).astype(numpy_dtype(dtype))


@op("QuantizeV2", outputs="output:T output_min:float32 output_max:float32")
def quantize(
    x: Array,
    low: Array,
    high: Array,
    *,
    T: str,
    mode: str = "MIN_COMBINED",
    round_mode: str = "HALF_AWAY_FROM_ZERO",
    narrow_range: bool = False,
    axis: int = -1,
    ensure_minimum_range: float = 0.01,
) -> tuple[Array, Array, Array]:
    _require_choice("mode", mode, _MODES)
    _require_choice("round_mode", round_mode, ("HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN")[: 2 if mode == "SCALED" else 1])
    target, x = numpy_dtype(T), widened(x, FLOAT)
    first, last = _levels(target)
    low, high = _ranges(x, low, high, axis)
    if (low > high).any():
        raise InvalidArgumentError("the minimum is above the maximum")
    least_width = np.maximum(np.maximum(np.abs(low), np.abs(high)), np.float32(1)) * np.float32(ensure_minimum_range)
    low = np.minimum(low, np.float32(0))
    high = np.maximum(np.maximum(high, low + least_width), np.float32(0))
    scale = (last - first) / (high - low)
    if mode == "MIN_COMBINED":
        levels = round_half_away((np.clip(x, low, high) - low) * scale + first)
    elif mode == "MIN_FIRST":
        levels = round_half_away(x * scale) - round_half_away(low * scale) + first
    else:
        first += np.float32(narrow_range)
        scale = _symmetric_scale(low, high, first, last)[0]
        low, high = first / scale, last / scale
        levels = _ROUNDINGS[round_mode](np.clip(x, low, high) * scale)
    levels = np.clip(np.asarray(levels, np.float64), np.iinfo(target).min, np.iinfo(target).max)
    shape = () if axis == -1 else (-1,)
    return np.asarray(levels, target), np.reshape(np.asarray(low), shape), np.reshape(np.asarray(high), shape)
