"""Quantisation by a scale and a zero point, for the whole tensor or for each slice along an axis."""

import numpy as np

from tailrace.dtypes import Array, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op


def _parameters(x: Array, scales: Array, zero_points: Array, axis: int) -> tuple[Array, Array]:
    """Shaped to broadcast against x."""
    if not -1 <= axis < x.ndim:
        raise InvalidArgumentError(f"quantization_axis must be -1 or an axis of the input, not {axis}")
    wanted = () if axis == -1 else (x.shape[axis],)
    if scales.shape != wanted or zero_points.shape != wanted or not (scales > 0).all():
        raise InvalidArgumentError(
            f"the scales and zero points must have shape {list(wanted)}, and the scales be positive"
        )
    shape = [length if i == axis else 1 for i, length in enumerate(x.shape)]
    return scales.reshape(shape), zero_points.reshape(shape)


@op("UniformQuantize", outputs="Tout")
def quantize(
    x: Array,
    scales: Array,
    zero_points: Array,
    *,
    Tout: str,
    quantization_min_val: int,
    quantization_max_val: int,
    quantization_axis: int = -1,
) -> Array:
    scales, zero_points = _parameters(x, scales, zero_points, quantization_axis)
    levels = np.floor(x * np.reciprocal(scales) + np.float32(0.5)).astype(np.float64) + zero_points
    return np.asarray(np.clip(levels, quantization_min_val, quantization_max_val)).astype(numpy_dtype(Tout))


@op("UniformDequantize", outputs="float32")
def dequantize(x: Array, scales: Array, zero_points: Array, *, quantization_axis: int = -1) -> Array:
    scales, zero_points = _parameters(x, scales, zero_points, quantization_axis)
    return np.asarray((x.astype(np.int64) - zero_points).astype(np.float32) * scales)
