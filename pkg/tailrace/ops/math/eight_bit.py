"""The ops of frozen graphs that were rewritten to eight bits.

A tensor is integer levels, with two scalars: the real values of its dtype's lowest and highest level.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace.dtypes import Array, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, op
from tailrace.ops.math.quantization import round_half_away
from tailrace.ops.nn.window import taps, window
from tailrace.ops.numeric import axis_index, require_rank, scalar_integer

Ints = Sequence[int]
Quantized = tuple[Array, Array, Array]


def _bounds(low: Any, high: Any) -> tuple[Array, Array]:
    if np.size(low) != 1 or np.size(high) != 1:
        raise InvalidArgumentError("the minimum and the maximum must be scalars")
    return np.array(low, np.float32).reshape(()), np.array(high, np.float32).reshape(())


def _step(dtype: Any, low: Any, high: Any) -> float:
    low, high = _bounds(low, high)
    return float(high - low) / (2.0 ** np.iinfo(dtype).bits - 1)


def _unclamped(values: Any, dtype: Any, low: Any, high: Any) -> Array:
    step = _step(dtype, low, high)
    scale = np.float64(1 / step if step else 0)
    shift = np.iinfo(dtype).min - round_half_away(np.asarray(low, np.float64).reshape(()) * scale)
    return np.asarray(round_half_away(np.asarray(values, np.float64) * scale) + shift)


def _clamped(levels: Array, dtype: Any) -> Array:
    return np.asarray(np.clip(levels, np.iinfo(dtype).min, np.iinfo(dtype).max)).astype(dtype)


def _levels(values: Any, dtype: Any, low: Any, high: Any) -> Array:
    return _clamped(_unclamped(values, dtype, low, high), dtype)


def _reals(x: Array, low: Array, high: Array) -> Array:
    """The range moves so that zero is one of its levels."""
    step, start = np.float32(_step(x.dtype, low, high)), _bounds(low, high)[0]
    if step:
        start = round_half_away(start / step) * step
    return np.asarray(start + (x.astype(np.float64) - np.iinfo(x.dtype).min) * _step(x.dtype, low, high), np.float32)


def _centred(x: Array, low: Array, high: Array) -> Array:
    """Levels from that of zero, in float64, in which sums of their products are exact."""
    return x.astype(np.float64) - _unclamped(0, x.dtype, low, high)


def _products(sums: Array, a: Quantized, b: Quantized) -> Quantized:
    step = np.float32(_step(a[0].dtype, *a[1:])) * np.float32(_step(b[0].dtype, *b[1:]))
    return _clamped(sums, np.int32), *_bounds(step * -(2.0**31), step * 2.0**31)


def _wide(values: Array, limit: float) -> Quantized:
    return _levels(values, np.int32, -limit, limit), *_bounds(-limit, limit)


def _sum(a: Quantized, b: Quantized, headroom_bits: int) -> Quantized:
    largest = np.abs([*_bounds(*a[1:]), *_bounds(*b[1:])]).max()
    return _wide(_reals(*a).astype(np.float64) + _reals(*b), largest * 2.0**headroom_bits)


@op("QuantizedConv2D", outputs="output:int32 min_output:float32 max_output:float32")
def convolve(
    x: Array,
    weights: Array,
    x_low: Array,
    x_high: Array,
    low: Array,
    high: Array,
    *,
    strides: Ints,
    padding: str,
    dilations: Ints = (1, 1, 1, 1),
) -> Quantized:
    if require_rank(x, 4, "the input").shape[3] != require_rank(weights, 4, "the filter").shape[2] or not weights.size:
        raise InvalidArgumentError(f"a filter of {list(weights.shape)} does not fit an input of {list(x.shape)}")
    geometry = window(2, strides, padding, sizes=[1, *weights.shape[:2], 1], dilations=dilations)
    centred = _centred(weights, low, high)
    sums = sum(np.tensordot(seen, centred[tap], 1) for tap, seen in taps(_centred(x, x_low, x_high), geometry))
    return _products(np.asarray(sums), (x, x_low, x_high), (weights, low, high))


@op("QuantizedMatMul", outputs="out:int32 min_out:float32 max_out:float32")
def matmul(
    a: Array,
    b: Array,
    a_low: Array,
    a_high: Array,
    b_low: Array,
    b_high: Array,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Quantized:
    left = _centred(require_rank(a.T if transpose_a else a, 2, "a"), a_low, a_high)
    right = _centred(require_rank(b.T if transpose_b else b, 2, "b"), b_low, b_high)
    return _products(left @ right, (a, a_low, a_high), (b, b_low, b_high))


@op("QuantizedMul", outputs="z:int32 min_z:float32 max_z:float32")
def multiply(a: Array, b: Array, a_low: Array, a_high: Array, b_low: Array, b_high: Array) -> Quantized:
    return _products(_centred(a, a_low, a_high) * _centred(b, b_low, b_high), (a, a_low, a_high), (b, b_low, b_high))


@op("QuantizedAdd", outputs="z:int32 min_z:float32 max_z:float32")
def add(a: Array, b: Array, a_low: Array, a_high: Array, b_low: Array, b_high: Array) -> Quantized:
    return _sum((a, a_low, a_high), (b, b_low, b_high), 14)


@op("QuantizedBiasAdd", outputs="output:int32 min_out:float32 max_out:float32")
def bias_add(x: Array, bias: Array, x_low: Array, x_high: Array, low: Array, high: Array) -> Quantized:
    if x.ndim < 2 or bias.shape != x.shape[-1:]:
        raise InvalidArgumentError(f"a bias of {list(bias.shape)} does not fit an input of {list(x.shape)}")
    return _sum((x, x_low, x_high), (bias, low, high), 17)


@op("QuantizedRelu", outputs="activations:Tinput min_activations:float32 max_activations:float32")
def relu(x: Array, low: Array, high: Array) -> Quantized:
    return np.maximum(x, _levels(0, x.dtype, low, high)), *_bounds(low, high)


@op("QuantizedRelu6", outputs="activations:Tinput min_activations:float32 max_activations:float32")
def relu6(x: Array, low: Array, high: Array) -> Quantized:
    return np.clip(x, *_levels([0, 6], x.dtype, low, high)), *_bounds(low, high)


@composite_op("QuantizedMaxPool", inputs=3, outputs="output:T min_output:float32 max_output:float32")
def max_pool(
    build: Builder, x: Value, low: Value, high: Value, *, ksize: Ints, strides: Ints, padding: str
) -> list[Value]:
    return [build("MaxPool", x, ksize=ksize, strides=strides, padding=padding), low, high]


@op("QuantizedAvgPool", outputs="output:T min_output:float32 max_output:float32")
def average_pool(x: Array, low: Array, high: Array, *, ksize: Ints, strides: Ints, padding: str) -> Quantized:
    geometry = window(2, strides, padding, sizes=ksize)
    sums = sum(seen for _, seen in taps(require_rank(x, 4, "the input").astype(np.int64), geometry))
    counts = sum(seen for _, seen in taps(np.ones((1, *x.shape[1:3], 1)), geometry))
    return np.asarray(sums / counts).astype(x.dtype), *_bounds(low, high)


@composite_op("QuantizedReshape", inputs=4, outputs="output:T output_min:float32 output_max:float32")
def reshape(build: Builder, x: Value, shape: Value, low: Value, high: Value) -> list[Value]:
    return [build("Reshape", x, shape), low, high]


@composite_op("QuantizedResizeBilinear", inputs=4, outputs="resized_images:T out_min:float32 out_max:float32")
def resize(
    build: Builder,
    x: Value,
    size: Value,
    low: Value,
    high: Value,
    *,
    T: str,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> list[Value]:
    resized = build("ResizeBilinear", x, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers)
    return [resized if T == "float32" else build("Cast", build("Round", resized), DstT=T), low, high]


@op("QuantizedConcat", outputs="output:T output_min:float32 output_max:float32")
def concat(axis: Array, *operands: Array) -> Quantized:
    count = len(operands) // 3
    parts, dtype = operands[:count], operands[0].dtype
    ranges = list(map(_bounds, operands[count : 2 * count], operands[2 * count :]))
    low, high = min(0.0, *(float(each) for each, _ in ranges)), max(float(each) for _, each in ranges)
    if dtype.kind == "i":
        high = max(-low, abs(high))
        low = -high
    moved = [
        part if own == (low, high) else _levels(_reals(part, *own), dtype, low, high)
        for part, own in zip(parts, ranges)
    ]
    return np.concatenate(moved, axis_index(scalar_integer(axis, "the axis"), parts[0].ndim)), *_bounds(low, high)


@op("QuantizedBatchNormWithGlobalNormalization", outputs="result:int32 result_min:float32 result_max:float32")
def batch_norm(*operands: Array, variance_epsilon: float, scale_after_normalization: bool) -> Quantized:
    x, mean, variance, offset, gain = map(_reals, operands[0::3], operands[1::3], operands[2::3])
    if any(each.shape != require_rank(x, 4, "the input").shape[3:] for each in (mean, variance, offset, gain)):
        raise InvalidArgumentError("the mean, variance, beta and gamma must each have a value for each channel")
    scale = (gain if scale_after_normalization else 1) / np.sqrt(variance + np.float32(variance_epsilon))
    return _wide((x - mean) * scale + offset, 2.0**20)


@op("QuantizedInstanceNorm", outputs="y:T y_min:float32 y_max:float32")
def instance_norm(
    x: Array,
    low: Array,
    high: Array,
    *,
    output_range_given: bool = False,
    given_y_min: float = 0.0,
    given_y_max: float = 0.0,
    variance_epsilon: float = 1e-5,
    min_separation: float = 1e-3,
) -> Quantized:
    values = _reals(require_rank(x, 4, "the input"), low, high)
    y = (values - values.mean((1, 2), keepdims=True)) / np.sqrt(values.var((1, 2), keepdims=True) + variance_epsilon)
    least, most = (given_y_min, given_y_max) if output_range_given else (y.min(), y.max())
    most = max(most, least + min_separation)
    return _levels(y, x.dtype, least, most), *_bounds(least, most)


@op("RequantizationRange", outputs="output_min:float32 output_max:float32")
def used_range(x: Array, low: Array, high: Array) -> tuple[Array, Array]:
    limits = np.iinfo(x.dtype)
    least, most = _reals(np.array([x.min(initial=limits.max), x.max(initial=limits.min)]), low, high)
    return _bounds(min(least, 0), most)


@op("Requantize", outputs="output:out_type output_min:float32 output_max:float32")
def requantize(x: Array, low: Array, high: Array, new_low: Array, new_high: Array, *, out_type: str) -> Quantized:
    """From 32 bits to 8, in fixed point with 16 bits of fraction."""
    (low, high), (new_low, new_high) = _bounds(low, high), _bounds(new_low, new_high)
    if x.dtype != np.int32 or numpy_dtype(out_type) != np.uint8:
        raise InvalidArgumentError("the input must be qint32, and the output quint8")
    if not new_low <= 0 or not new_low <= new_high:
        raise InvalidArgumentError("the requested minimum must not be above zero or the requested maximum")
    scale = 255.0 * 2**16 / float(new_high - new_low) if new_high > new_low else 0.0
    offset = np.trunc(float(low + high) / 2 * scale) - np.rint(float(new_low) * scale)
    fixed = np.floor(x * np.trunc(float(high - low) * scale) / 2**32) + offset
    return _clamped(np.floor(fixed / 2**16 + 0.5), np.uint8), new_low, new_high


@op("QuantizeDownAndShrinkRange", outputs="output:out_type output_min:float32 output_max:float32")
def shrink(x: Array, low: Array, high: Array, *, out_type: str) -> Quantized:
    return requantize(x, low, high, *used_range(x, low, high), out_type=out_type)
