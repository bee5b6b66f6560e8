"""Normalisation by stored statistics, or by those of the input. Half floats are widened for it."""

from collections.abc import Sequence
from typing import Any

from tailrace.dtypes import PartialShape
from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, expand, reshape, shape_of, size_of
from tailrace.formats.keras.architecture import LayerSpec
from tailrace.formats.keras.layers.activations import Axes, list_axes
from tailrace.formats.keras.table import Call, layer


def _wide_dtype(x: Tensor) -> str:
    return "float64" if x.dtype == "float64" else "float32"


def _mean(x: Tensor, axes: Sequence[int], weights: Tensor | None = None) -> Tensor:
    op = x.graph.op
    if weights is None:
        return op("Mean", x, axes, keep_dims=True)
    weights = op("BroadcastTo", cast(weights, _wide_dtype(x)), shape_of(x))
    return op("DivNoNan", op("Sum", x * weights, axes, keep_dims=True), op("Sum", weights, axes, keep_dims=True))


def _spread(weight: Tensor, x: Tensor, axes: Sequence[int]) -> Tensor:
    """A weight for those axes of `x`, in the shape that broadcasts to it."""
    weight = cast(weight, str(x.dtype))
    if len(axes) > 1:
        return reshape(weight, [size_of(x, axis) if axis in axes else 1 for axis in range(axes[0], x.rank)])
    later = x.rank - 1 - axes[0]
    return weight if weight.rank == 1 and not later else reshape(weight, [-1, *[1] * later])


def _scale_and_shift(x: Tensor, gamma: Tensor | None, beta: Tensor | None, axes: Sequence[int]) -> Tensor:
    y = x if gamma is None else x * _spread(gamma, x, axes)
    return y if beta is None else y + _spread(beta, x, axes)


def _standardize(x: Tensor, axes: Sequence[int], epsilon: float, weights: Tensor | None = None) -> Tensor:
    centered = x - _mean(x, axes, weights)
    variance = _mean(x.graph.op("Square", centered), axes, weights)
    return (centered * x.graph.op("Rsqrt", variance + epsilon)).known_as(x.facts.shape)


def batch_normalize(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    axis: Axes,
    offset: Tensor | None = None,
    scale: Tensor | None = None,
    epsilon: float = 1e-3,
) -> Tensor:
    """As `keras.ops.batch_normalization`."""
    op = x.graph.op
    axes = list_axes(x, axis)
    scale = op("OnesLike", mean) if scale is None else scale
    offset = op("ZerosLike", mean) if offset is None else offset
    scale, offset, mean, variance = (_spread(each, x, axes) for each in (scale, offset, mean, variance))
    if x.dtype == "float32" and x.rank == 4 and axes == [3]:
        return op("FusedBatchNormV3", x, scale, offset, mean, variance, epsilon=float(epsilon), is_training=False)
    factor = op("Rsqrt", variance + epsilon) * scale
    return x * factor + (offset - mean * factor)


def layer_normalize(
    x: Tensor,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    axis: Axes = -1,
    epsilon: float = 1e-7,
    rms_scaling: bool = False,
) -> Tensor:
    """As `keras.ops.layer_normalization`, whose `rms_scaling` divides by the deviation and keeps the mean."""
    axes = list_axes(x, axis)
    wide = cast(x, _wide_dtype(x))
    if rms_scaling:
        variance = _mean(x.graph.op("SquaredDifference", wide, _mean(wide, axes)), axes)
        y = _scale_and_shift(wide * x.graph.op("Rsqrt", variance + epsilon), gamma, None, axes)
    else:
        y = _scale_and_shift(_standardize(wide, axes, epsilon), gamma, beta, axes)
    return cast(y, str(x.dtype))


def rms_normalize(x: Tensor, scale: Tensor | None = None, axis: Axes = -1, epsilon: float = 1e-7) -> Tensor:
    """As `keras.ops.rms_normalization`, whose scale lies along the last axes, whatever `axis` is."""
    wide = cast(x, _wide_dtype(x))
    y = wide * x.graph.op("Rsqrt", _mean(x.graph.op("Square", wide), list_axes(x, axis)) + epsilon)
    return cast(y if scale is None else y * cast(scale, _wide_dtype(x)), str(x.dtype))


def l2_normalize(x: Tensor, axis: Axes = -1, epsilon: float = 1e-12) -> Tensor:
    """As `tf.math.l2_normalize`: `epsilon` is the least sum of squares."""
    op = x.graph.op
    squares = op("Sum", op("Square", x), list_axes(x, axis), keep_dims=True)
    return x * op("Rsqrt", op("Maximum", squares, x.graph.tensor(epsilon, x.dtype)))


def _exact_weight(call: Call, name: str, shape: PartialShape, trainable: bool = True) -> Tensor:
    """Mixed precision does not round these. Keras 2 even keeps them wide in a layer that is all half floats."""
    dtype = "float64" if call.spec.policy.variable == "float64" else "float32"
    return call.weight(name, shape, trainable=trainable, dtype=dtype)


def _gamma_and_beta(call: Call, shape: PartialShape, scale: bool, center: bool) -> tuple[Tensor | None, Tensor | None]:
    gamma = _exact_weight(call, "gamma", shape) if scale else None
    return gamma, _exact_weight(call, "beta", shape) if center else None


@layer(
    "BatchNormalization",
    "BatchNormalizationV1",
    "BatchNormalizationV2",
    "SyncBatchNormalization",
    passes_mask=True,
    ignores="momentum synchronized fused renorm_clipping renorm_momentum adjustment",
)
def batch_normalization(
    call: Call,
    x: Tensor,
    training: bool | None = None,
    mask: Tensor | None = None,
    *,
    axis: Axes = -1,
    epsilon: float = 1e-3,
    center: bool = True,
    scale: bool = True,
    renorm: bool = False,
    virtual_batch_size: int | None = None,
) -> Tensor:
    if virtual_batch_size and isinstance(axis, Sequence):
        axis = [each - 1 for each in axis]  # the config counts the axis of the virtual batches
    axes = list_axes(x, axis)
    shape = tuple(x.length(each) if each in axes else 1 for each in range(x.rank))
    if virtual_batch_size:
        shape = (1, *shape)
    elif len(axes) == 1:
        shape = (shape[axes[0]],)
    gamma, beta = _gamma_and_beta(call, shape, scale, center)
    mean, variance = (_exact_weight(call, name, shape, False) for name in ("moving_mean", "moving_variance"))
    for name in ("moving_stddev", "renorm_mean", "renorm_stddev") if renorm else ():
        _exact_weight(call, name, shape, False)
    wide = cast(x, _wide_dtype(x))
    # A call that states `training=True` holds at inference too, as pix2pix needs.
    if not (training and call.spec.trainable):
        return cast(batch_normalize(wide, mean, variance, axes, beta, gamma, epsilon), call.dtype)
    if renorm or virtual_batch_size:
        raise ValueError("training=True is not supported with renorm or virtual_batch_size")
    others = [each for each in range(x.rank) if each not in axes]
    weights = None if mask is None or call.version < (2, 12) else expand(mask, -1)
    return cast(_scale_and_shift(_standardize(wide, others, epsilon, weights), gamma, beta, axes), call.dtype)


@layer("LayerNormalization", passes_mask=True)
def layer_normalization(
    call: Call,
    x: Tensor,
    *,
    axis: int | Sequence[int] = -1,
    epsilon: float = 1e-3,
    center: bool = True,
    scale: bool = True,
    rms_scaling: bool = False,
) -> Tensor:
    shape = tuple(x.length(each) for each in ([axis] if isinstance(axis, int) else axis))
    gamma, beta = _gamma_and_beta(call, shape, scale or rms_scaling, center and not rms_scaling)
    return layer_normalize(cast(x, call.dtype), gamma, beta, axis, epsilon, rms_scaling)


@layer("GroupNormalization", passes_mask=True)
def group_normalization(
    call: Call,
    x: Tensor,
    mask: Tensor | None = None,
    *,
    groups: int = 32,
    axis: int = -1,
    epsilon: float = 1e-3,
    center: bool = True,
    scale: bool = True,
) -> Tensor:
    (axis,) = list_axes(x, axis)
    channels = x.length(axis)
    if groups != -1 and (groups < 1 or (channels or 0) % groups):
        raise ValueError(f"its {groups} groups do not divide an axis of length {channels}")
    gamma, beta = _gamma_and_beta(call, (channels,), scale, center)
    dims = [size_of(x, each) for each in range(x.rank)]
    parts = [dims[axis], 1] if groups == -1 else [groups, channels // groups if channels else -1]
    grouped = [*dims[:axis], *parts, *dims[axis + 1 :]]
    weights = None
    if mask is not None and call.is_keras_2 and mask.rank == x.rank:
        weights = reshape(call.op("BroadcastTo", mask, dims), grouped)
    within = [each for each in range(1, x.rank + 1) if each != axis]
    y = _standardize(reshape(cast(x, _wide_dtype(x)), grouped), within, epsilon, weights)
    return cast(_scale_and_shift(reshape(y, dims), gamma, beta, [axis]), call.dtype)


@layer("RMSNormalization", ignores="input_dim")
def rms_normalization(call: Call, x: Tensor, *, axis: int | Sequence[int] = -1, epsilon: float = 1e-6) -> Tensor:
    shape = tuple(x.length(each) for each in ([axis] if isinstance(axis, int) else axis))
    return rms_normalize(x, call.weight("scale", shape), axis, epsilon)


@layer("UnitNormalization", passes_mask=True)
def unit_normalization(call: Call, x: Tensor, *, axis: Axes = -1) -> Tensor:
    wide = cast(x, _wide_dtype(x))
    return cast(l2_normalize(wide, axis, 1e-12 if call.is_keras_2 else 1e-24), call.dtype)


@layer("SpectralNormalization", ignores="power_iterations")
def spectral_normalization(call: Call, x: Tensor, *, layer: LayerSpec) -> Any:
    """Training has left the inner layer's kernel normalised."""
    y = call.part("layer", spec=layer).apply(x)
    call.weight("vector_u", (1, None), trainable=False)
    return y
