"""Dropout and noise. They pass their input on, unless the model's call of them states `training=True`."""

from collections.abc import Sequence

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import Length, cast, shape_of, size_of, where
from tailrace.formats.keras.table import Call, layer

_SELU_FLOOR = -1.6732632423543772 * 1.0507009873554805
NoiseShape = Sequence[int | None] | None


def _noise(call: Call, op: str, x: Tensor, shape: NoiseShape = None) -> Tensor:
    """Where `shape` has None, it has the size of `x`."""
    dims: list[Length] | Tensor = shape_of(x)
    if shape is not None:
        dims = [size_of(x, axis - len(shape)) if size is None else size for axis, size in enumerate(shape)]
    return cast(call.op(op, dims, dtype="float32"), call.dtype)


def _keeps(call: Call, x: Tensor, rate: float, shape: NoiseShape) -> Tensor:
    return call.op("GreaterEqual", _noise(call, "RandomUniform", x, shape), call.graph.tensor(rate, call.dtype))


@layer("Dropout", passes_mask=True)
def dropout(
    call: Call, x: Tensor, training: bool | None = None, *, rate: float, noise_shape: NoiseShape = None
) -> Tensor:
    if not training or not rate:
        return x
    return where(_keeps(call, x, rate, noise_shape), x / (1 - rate), 0)


@layer("SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D", passes_mask=True, ignores="noise_shape")
def spatial_dropout(
    call: Call, x: Tensor, training: bool | None = None, *, rate: float, data_format: str | None = None
) -> Tensor:
    space = [1] * int(call.spec.kind[-2])
    shape = [None, None, *space] if data_format == "channels_first" else [None, *space, None]
    return dropout(call, x, training, rate=rate, noise_shape=shape)


@layer("AlphaDropout", passes_mask=True)
def alpha_dropout(
    call: Call, x: Tensor, training: bool | None = None, *, rate: float, noise_shape: NoiseShape = None
) -> Tensor:
    if not training or not rate:
        return x
    gain = ((1 - rate) * (1 + rate * _SELU_FLOOR**2)) ** -0.5
    return (where(_keeps(call, x, rate, noise_shape), x, _SELU_FLOOR) - _SELU_FLOOR * rate) * gain


@layer("GaussianDropout", passes_mask=True)
def gaussian_dropout(call: Call, x: Tensor, training: bool | None = None, *, rate: float) -> Tensor:
    if not training or not rate:
        return x
    return x * (_noise(call, "RandomStandardNormal", x) * (rate / (1 - rate)) ** 0.5 + 1)


@layer("GaussianNoise", passes_mask=True)
def gaussian_noise(call: Call, x: Tensor, training: bool | None = None, *, stddev: float) -> Tensor:
    if not training or not stddev:
        return x
    return x + _noise(call, "RandomStandardNormal", x) * stddev
