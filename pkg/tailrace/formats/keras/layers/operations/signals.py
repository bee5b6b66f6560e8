"""Frames and Fourier transforms. Keras 3 holds complex values as a pair of real tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import Length, axes_of, expand, index, listed, size_of
from tailrace.formats.keras.layers.operations.complex_numbers import imaginary, make_complex, real, real_type
from tailrace.formats.keras.layers.operations.elementwise import compare
from tailrace.formats.keras.layers.operations.layout import known_length, pad, roll
from tailrace.formats.keras.layers.operations.linear_algebra import matmul
from tailrace.formats.keras.layers.operations.names import operation
from tailrace.formats.keras.layers.operations.operands import operand
from tailrace.formats.keras.table import Call

_WINDOW_MEANS = {"hann": 0.5, "hamming": 0.54}


def _joined(call: Call, x: Any) -> Tensor:
    return operand(call, x) if call.is_keras_2 else make_complex(call, *x)


def _parted(call: Call, x: Tensor) -> Any:
    return x if call.is_keras_2 else [real(call, x), imaginary(call, x)]


def _complex_transform(op: str) -> Callable[..., Any]:
    def transform(call: Call, x: Any) -> Any:
        x = _joined(call, x)
        return _parted(call, call.op(op, x, Tcomplex=x.dtype).known_as(x.facts.shape))

    return transform


operation("FFT", tf="signal.fft")(_complex_transform("FFT"))
operation(tf="signal.ifft")(_complex_transform("IFFT"))
operation("FFT2", tf="signal.fft2d")(_complex_transform("FFT2D"))
operation("IFFT2", tf="signal.ifft2d")(_complex_transform("IFFT2D"))


@operation("RFFT", tf="signal.rfft")
def real_transform(call: Call, x: Tensor, fft_length: Any = None) -> Any:
    (length,) = listed(fft_length or known_length(x, -1))
    kind = "complex128" if x.dtype == "float64" else "complex64"
    spectrum = call.op("RFFT", _padded(call, x, 0, _shortfall(x, length)), [length], Treal=x.dtype, Tcomplex=kind)
    return _parted(call, spectrum.known_as([*x.facts.dims[:-1], length // 2 + 1]))


@operation("IRFFT", tf="signal.irfft")
def inverse_real_transform(call: Call, x: Any, fft_length: Any = None) -> Tensor:
    x = _joined(call, x)
    (length,) = listed(fft_length or 2 * (known_length(x, -1) - 1))
    padded = _padded(call, x, 0, _shortfall(x, length // 2 + 1))
    signal = call.op("IRFFT", padded, [length], Treal=real_type(x), Tcomplex=x.dtype)
    return signal.known_as([*x.facts.dims[:-1], length])


def _at_least_0(length: Length) -> Length:
    return max(length, 0) if isinstance(length, int) else compare("Maximum", length, 0)


def _shortfall(x: Tensor, length: Any) -> Length:
    return _at_least_0(length - size_of(x, -1))


def _padded(call: Call, x: Tensor, before: Any, after: Any, value: Any = 0, mode: str = "constant") -> Tensor:
    return pad(call, x, value, pad_width=[[0, 0]] * (x.rank - 1) + [[before, after]], mode=mode)


@operation("ExtractSequences", tf="signal.frame", renames="sequence_length=frame_length sequence_stride=frame_step")
def frames(
    call: Call, x: Tensor, frame_length: int, frame_step: int, pad_end: bool = False, pad_value: Any = 0, axis: int = -1
) -> Tensor:
    axis %= x.rank
    length = size_of(x, axis)
    if pad_end:
        widths = [[0, frame_length if each == axis else 0] for each in range(x.rank)]
        x = pad(call, x, pad_value, pad_width=widths)
    end = _at_least_0(length if pad_end else length - frame_length + 1)
    places = expand(call.op("Range", 0, end, frame_step), 1) + np.arange(frame_length, dtype=np.int32)
    return call.op("GatherV2", x, places, axis)


def _window(name: str, length: int) -> Any:
    """TensorFlow's periodic windows are symmetric when the length is odd."""
    if length == 1:
        return np.ones(1)
    mean = _WINDOW_MEANS[name]
    return mean - (1 - mean) * np.cos(2 * np.pi * np.arange(length) / (length - length % 2))


@operation(tf="signal.stft")
def short_time(
    call: Call, x: Tensor, frame_length: int, frame_step: int, fft_length: int | None = None, pad_end: bool = False
) -> Any:
    framed = frames(call, x, frame_length, frame_step, pad_end) * _window("hann", frame_length)
    return real_transform(call, framed, fft_length or 1 << (frame_length - 1).bit_length())


@operation("STFT")
def centred_short_time(
    call: Call,
    x: Tensor,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    window: Any = "hann",
    center: bool = True,
) -> Any:
    if center:
        x = _padded(call, x, fft_length // 2, fft_length // 2, mode="reflect")
    framed = frames(call, x, fft_length, sequence_stride)
    if window is not None:
        spare = fft_length - sequence_length
        weights = _window(window, sequence_length) if isinstance(window, str) else window
        framed *= np.pad(weights, (spare // 2, spare - spare // 2))
    return real_transform(call, framed, fft_length)


def _shift(sign: int) -> Callable[..., Tensor]:
    def shift(call: Call, x: Tensor, axes: Any = None) -> Tensor:
        axes = axes_of(x, axes)
        return roll(call, x, [call.op("FloorDiv", size_of(x, axis), 2) * sign for axis in axes], axes)

    return shift


operation(tf="signal.fftshift")(_shift(1))
operation(tf="signal.ifftshift")(_shift(-1))
operation("ViewAsComplex")(lambda call, x: make_complex(call, index(x, ..., 0), index(x, ..., 1)))
operation("ViewAsReal")(lambda call, x: call.op("Pack", real(call, x), imaginary(call, x), axis=-1))
operation("Polar")(lambda call, abs_, angle: make_complex(call, *(call.op(op, angle) * abs_ for op in ("Cos", "Sin"))))


@operation(tf="signal.mfccs_from_log_mel_spectrograms")
def cepstrum(call: Call, x: Tensor) -> Tensor:
    """A cosine transform of type 2, as a product with its matrix."""
    count = known_length(x, -1)
    cosines = np.cos(np.outer(np.arange(count) + 0.5, np.arange(count)) * (np.pi / count))
    return matmul(call, x, operand(call, cosines * np.sqrt(2 / count), x.dtype))
