"""Local response normalisation."""

import numpy as np

from tailrace._core.kernels.nn.pooling import LocalResponse
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.facts import like_first
from tailrace.ops.numeric import FLOAT, require_float, require_rank, widened


def sum_of_neighbours(x: Array, depth_radius: int) -> Array:
    """For each channel, the sum of those within the radius."""
    if depth_radius < 0:
        raise InvalidArgumentError(f"depth_radius may not be negative, but is {depth_radius}")
    sums = x.copy()
    for distance in range(1, min(depth_radius + 1, x.shape[-1])):
        sums[..., distance:] += x[..., :-distance]
        sums[..., :-distance] += x[..., distance:]
    return sums


def _kernel(depth_radius: int, bias: float, alpha: float, beta: float) -> LocalResponse:
    return LocalResponse(depth_radius, bias, alpha, beta)


@op("LRN", kernel=_kernel, facts=like_first)
def local_response_normalization(
    x: Array, *, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5, T: str = "float32"
) -> Array:
    values = widened(require_float(require_rank(x, 4, "the input"), "the input"), FLOAT)
    sums = sum_of_neighbours(np.square(values), depth_radius)
    return (values * (bias + alpha * sums) ** -beta).astype(x.dtype, copy=False)
