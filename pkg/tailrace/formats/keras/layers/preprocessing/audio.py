"""Layers that make spectrograms."""

import math
from typing import Any

import numpy as np

from tailrace.dtypes import Array
from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, concat, expand, reshape, size_of, transpose
from tailrace.formats.keras.table import Call, layer

_EPSILON = 1e-7
_WINDOW_LEVELS = {"hann": 0.5, "hamming": 0.54}
_STFT_MODES = ("log", "magnitude", "psd", "real", "imag", "angle", "stft")


@layer("MelSpectrogram")
def mel_spectrogram(
    call: Call,
    x: Tensor,
    *,
    fft_length: int = 2048,
    sequence_stride: int = 512,
    sequence_length: int | None = None,
    window: Any = "hann",
    sampling_rate: float = 16000,
    num_mel_bins: int = 128,
    min_freq: float = 20.0,
    max_freq: float | None = None,
    power_to_db: bool = True,
    top_db: float = 80.0,
    mag_exp: float = 2.0,
    min_power: float = 1e-10,
    ref_power: float = 1.0,
) -> Tensor:
    dtype, spectral = ("float64", "complex128") if call.dtype == "float64" else ("float32", "complex64")
    frames = _frames(call, cast(x, dtype), fft_length, sequence_stride)
    if window is not None:
        frames = frames * _window(window, sequence_length or fft_length, fft_length)
    spectrum = call.op("RFFT", frames, [fft_length], Treal=dtype, Tcomplex=spectral)
    magnitude = call.op("ComplexAbs", spectrum, Tout=dtype)
    power = magnitude * magnitude if mag_exp == 2 else call.op("Pow", magnitude, call.graph.tensor(mag_exp, dtype))
    bands = _mel_bands(num_mel_bins, fft_length // 2 + 1, sampling_rate, min_freq, max_freq or sampling_rate // 2)
    y = call.op("BatchMatMulV2", power, call.graph.tensor(bands, dtype))
    if power_to_db:
        y = call.op("Log", _at_least(y, min_power)) * (10 / math.log(10))
        y = y - 10 * math.log10(max(abs(ref_power), min_power))
        y = call.op("Maximum", y, call.op("Max", y, list(range(x.rank + 1))) - top_db)
    length = x.length(-1)
    steps = None if length is None else (length - fft_length % 2) // sequence_stride + 1
    y = transpose(y, [*range(x.rank - 1), x.rank, x.rank - 1])
    return cast(y, call.dtype).known_as([*(x.facts.shape or ())[:-1], num_mel_bins, steps])


def _at_least(x: Tensor, least: float) -> Tensor:
    return x.graph.op("Maximum", x, x.graph.tensor(least, x.dtype))


def _frames(call: Call, x: Tensor, length: int, stride: int) -> Tensor:
    """One centred on every `stride`th sample."""
    margin = length // 2
    padded = call.op("MirrorPad", x, [*[[0, 0]] * (x.rank - 1), [margin, margin]], mode="REFLECT")
    starts = call.op("Range", 0, size_of(x, -1) + (2 * margin - length + 1), stride, Tidx="int32")
    return call.op("GatherV2", padded, expand(starts, 1) + np.arange(length), x.rank - 1, Tparams=x.dtype)


def _window(window: Any, length: int, padded: int) -> Array:
    if not isinstance(window, str):
        values = np.asarray(window, np.float64)
    elif window not in _WINDOW_LEVELS:
        raise ValueError(f"its window is {window!r}, which tailrace does not know")
    elif length == 1:
        values = np.ones(1)
    else:
        period = length - length % 2  # TensorFlow's periodic windows are symmetric at an odd length
        level = _WINDOW_LEVELS[window]
        values = level - (1 - level) * np.cos(2 * np.pi * np.arange(length) / period)
    before = (padded - length) // 2
    return np.pad(values, (before, padded - length - before))


def _mel_bands(count: int, bins: int, rate: float, low: float, high: float) -> Array:
    """A column for each band: a triangle on the mel scale."""

    def mel(hertz: Any) -> Any:
        return np.log1p(hertz / 700)

    edges, step = np.linspace(mel(low), mel(high), count + 2, retstep=True)
    places = mel(np.linspace(0, rate / 2, bins))
    bands: Array = np.maximum(0, 1 - abs(places[:, None] - edges[1:-1]) / step)
    bands[0] = 0
    return bands


@layer("STFTSpectrogram", ignores="window periodic scaling")  # the stored kernels include these
def stft_spectrogram(
    call: Call,
    x: Tensor,
    *,
    mode: str = "log",
    frame_length: int = 256,
    frame_step: int | None = None,
    fft_length: int | None = None,
    padding: str = "valid",
    expand_dims: bool = False,
    data_format: str | None = None,
) -> Tensor:
    if mode not in _STFT_MODES:
        raise ValueError(f"its mode is {mode!r}, which tailrace does not know")
    bins = (fft_length or 1 << (frame_length - 1).bit_length()) // 2 + 1
    channels_first = data_format == "channels_first"
    if not channels_first:
        x = transpose(x, (0, 2, 1))
    batch, channels = size_of(x, 0), size_of(x, 1)
    signals = reshape(x, [-1, 1, size_of(x, 2), 1])
    strides = [1, 1, frame_step or frame_length // 2, 1]
    parts = []
    for name in [mode] if mode in ("real", "imag") else ["real", "imag"]:
        kernel = expand(call.weight(f"{name}_kernel", (frame_length, 1, bins)), 0)
        parts.append(call.op("Conv2D", signals, kernel, strides=strides, padding=padding.upper()))
    y = _spectrum(call, mode, parts, bins)
    steps, width = size_of(y, 2), 2 * bins if mode == "stft" else bins
    y = reshape(y, [batch, channels, steps, width])
    if expand_dims:
        return y if channels_first else transpose(y, (0, 2, 3, 1))
    if channels_first:
        return reshape(transpose(y, (0, 1, 3, 2)), [batch, channels * width, steps])
    return reshape(transpose(y, (0, 2, 1, 3)), [batch, steps, channels * width])


def _spectrum(call: Call, mode: str, parts: list[Tensor], bins: int) -> Tensor:
    if mode in ("real", "imag"):
        return parts[0]
    real, imaginary = parts
    if mode == "stft":
        return concat(parts, 3)
    if mode == "angle":
        return call.op("Atan2", imaginary, real)
    power = real * real + imaginary * imaginary
    if mode == "psd":
        sides = np.full(bins, 2.0)
        sides[[0, -1]] = 1
        return power * sides
    magnitude = call.op("Sqrt", _at_least(power, _EPSILON))
    return magnitude if mode == "magnitude" else call.op("Log", magnitude)
