"""Gradients of batch normalisation and local response normalisation."""

from math import prod

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.facts import like_first
from tailrace.ops.gradients.elementwise import require_shape
from tailrace.ops.nn.local_response import sum_of_neighbours
from tailrace.ops.nn.window import is_channels_first
from tailrace.ops.numeric import FLOAT, require_rank, widened


def _define_batch_norm(name: str, statistics_type: str, first_reserve: int) -> None:
    ports = ("scale_backprop", "offset_backprop", *(f"reserve_space_{first_reserve + i}" for i in range(2)))

    @op(name, outputs=" ".join(["x_backprop:T", *(f"{port}:{statistics_type}" for port in ports)]), facts=like_first)
    def run(
        gradient: Array,
        x: Array,
        scale: Array,
        mean: Array,
        variance: Array,
        reserved: Array | None = None,
        *,
        epsilon: float = 0.0001,
        data_format: str = "NHWC",
        is_training: bool = True,
    ) -> list[Array]:
        if x.ndim not in (4, 5):
            raise InvalidArgumentError(f"x must have rank 4 or 5, but has rank {x.ndim}")
        axis, others = 1 if is_channels_first(data_format) else -1, tuple(range(x.ndim - 1))
        for vector in (scale, mean, variance):
            require_shape(vector, (x.shape[axis],), "the scale and the statistics")
        slopes = widened(require_shape(gradient, x.shape), FLOAT).swapaxes(axis, -1)
        inverse = 1 / np.sqrt(variance + epsilon)
        normal = (widened(x, FLOAT).swapaxes(axis, -1) - mean) * inverse
        of_scale = (slopes * normal).sum(others, np.float64).astype(scale.dtype)
        of_offset = slopes.sum(others, np.float64).astype(scale.dtype)
        if is_training:  # the statistics depend on x too
            slopes = slopes - (of_offset + normal * of_scale) / prod(slopes.shape[:-1])
        of_x = (slopes * (scale * inverse)).swapaxes(axis, -1).astype(x.dtype, copy=False)
        return [of_x, of_scale, of_offset, np.zeros(0, scale.dtype), np.zeros(0, scale.dtype)]


_define_batch_norm("FusedBatchNormGrad", "T", 3)
_define_batch_norm("FusedBatchNormGradV2", "U", 3)
_define_batch_norm("FusedBatchNormGradV3", "U", 4)


@op("LRNGrad", facts=like_first)
def local_response_normalization(
    gradient: Array,
    x: Array,
    y: Array,
    *,
    depth_radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
    T: str = "float32",
) -> Array:
    shape = require_rank(x, 4, "the input").shape
    slopes, inputs, outputs = (widened(require_shape(each, shape, "each tensor"), FLOAT) for each in (gradient, x, y))
    norms = bias + alpha * sum_of_neighbours(np.square(inputs), depth_radius)
    through_norms = sum_of_neighbours(slopes * outputs / norms, depth_radius)
    return (slopes * norms**-beta - 2 * alpha * beta * inputs * through_norms).astype(x.dtype, copy=False)
