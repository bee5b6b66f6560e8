"""Batch normalisation, and the op that the passes make of layer, RMS and group normalisation."""

from typing import NamedTuple

import numpy as np

from tailrace._core.kernels.nn.batch_norm import BatchNorm, Standardize
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import native_op, op
from tailrace.ops.facts import like_first
from tailrace.ops.nn.window import is_channels_first
from tailrace.ops.numeric import require_float, require_rank

NORMALIZATION = "_Normalization"


class Normalization(NamedTuple):
    """(x - mean) / sqrt(variance + epsilon) * gain + offset, with the statistics of x along some axes.

    The gains and the offsets are vectors that repeat: element i of the flattened x has those at i // run % len.
    """

    axes: tuple[int, ...]
    epsilon: float
    centres_squares: bool = True  # or the variance is the mean square
    centres_result: bool = True  # or the mean is not taken from x
    gains: Array | None = None
    offsets: Array | None = None
    run: int = 1


@native_op(NORMALIZATION, inputs=1, outputs="float32", facts=like_first)
def normalize(*, normalization: Normalization) -> Standardize:
    gains = np.ones(1, np.float32) if normalization.gains is None else normalization.gains
    offsets = np.full(1, -0.0, np.float32) if normalization.offsets is None else normalization.offsets
    return Standardize(normalization, *(each.tobytes() for each in np.broadcast_arrays(gains, offsets)))


def _widened(x: Array) -> Array:
    """A float tensor in at least single precision."""
    return require_float(x, "the input").astype(np.float64 if x.dtype == np.float64 else np.float32, copy=False)


def _require_channels(channels: int, **vectors: Array) -> None:
    for name, vector in vectors.items():
        if require_float(vector, name).shape != (channels,):
            raise InvalidArgumentError(f"{name} must have shape [{channels}], as x has that many channels")


def _batch_norm_kernel(epsilon: float, exponential_avg_factor: float, data_format: str, is_training: bool) -> BatchNorm:
    return BatchNorm(is_channels_first(data_format), is_training, epsilon, exponential_avg_factor)


def _define_batch_norm(name: str, statistics_type: str, count: int) -> None:
    ports = ("batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2", "reserve_space_3")[: count - 1]

    @op(
        name,
        outputs=" ".join(["y:T", *(f"{port}:{statistics_type}" for port in ports)]),
        kernel=_batch_norm_kernel,
        facts=like_first,
    )
    def fused_batch_norm(
        x: Array,
        scale: Array,
        offset: Array,
        mean: Array,
        variance: Array,
        *,
        epsilon: float = 0.0001,
        exponential_avg_factor: float = 1.0,
        data_format: str = "NHWC",
        is_training: bool = True,
    ) -> tuple[Array, ...]:
        if x.ndim not in (4, 5):
            raise InvalidArgumentError(f"x must have rank 4 or 5, but has rank {x.ndim}")
        axis, rate = 1 if is_channels_first(data_format) else -1, exponential_avg_factor
        pixels = _widened(x).swapaxes(axis, -1)
        _require_channels(x.shape[axis], scale=scale, offset=offset)
        running = [require_rank(mean, 1, "mean"), require_rank(variance, 1, "variance")]
        if not is_training or rate != 1:
            _require_channels(x.shape[axis], mean=mean, variance=variance)
        if x.size == 0:
            running = [mean, variance] = [np.full(scale.shape, np.nan)] * 2
        elif is_training:
            rows = pixels.reshape(-1, scale.size)
            mean, variance = rows.mean(0, np.float64), rows.var(0, np.float64)
            batch = [mean, variance * len(rows) / max(len(rows) - 1, 1)]
            running = batch if rate == 1 else [(1 - rate) * old + rate * new for old, new in zip(running, batch)]
        y = (pixels - mean) * (scale / np.sqrt(variance + epsilon)) + offset
        statistics = (vector.astype(scale.dtype) for vector in (*running, mean, variance, np.zeros(())))
        return (y.swapaxes(axis, -1).astype(x.dtype), *statistics)[:count]


_define_batch_norm("FusedBatchNorm", "T", 5)
_define_batch_norm("FusedBatchNormV2", "U", 5)
_define_batch_norm("FusedBatchNormV3", "U", 6)


@op("BatchNormWithGlobalNormalization")
def batch_norm_with_global_normalization(
    x: Array,
    mean: Array,
    variance: Array,
    beta: Array,
    gamma: Array,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Array:
    _require_channels(require_rank(x, 4, "the input").shape[3], mean=mean, variance=variance, beta=beta)
    factor = 1 / np.sqrt(_widened(variance) + variance_epsilon)
    if scale_after_normalization:
        _require_channels(x.shape[3], gamma=gamma)
        factor *= gamma
    return ((_widened(x) - mean) * factor + beta).astype(x.dtype, copy=False)
