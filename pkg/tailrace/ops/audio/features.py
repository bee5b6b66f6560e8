"""Spectrograms and mel-frequency cepstral coefficients."""

import numpy as np

from tailrace._core.kernels.audio.fourier import FORMS, Spectrogram
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.numeric import require_rank, scalar_integer


def _transform_length(window_size: int, stride: int) -> int:
    if window_size < 2 or stride < 1:
        raise InvalidArgumentError("window_size must be 2 or more, and the stride positive")
    return 1 << (window_size - 1).bit_length()


def _spectrogram_kernel(window_size: int, stride: int, magnitude_squared: bool) -> Spectrogram:
    form = FORMS["powers" if magnitude_squared else "magnitudes"]
    return Spectrogram(window_size, stride, _transform_length(window_size, stride), form)


@op("AudioSpectrogram", outputs="float32", kernel=_spectrogram_kernel)
def spectrogram(audio: Array, *, window_size: int, stride: int, magnitude_squared: bool = False) -> Array:
    length = _transform_length(window_size, stride)
    if len(require_rank(audio, 2, "the audio")) < window_size:
        return np.zeros((audio.shape[1], 0, length // 2 + 1), np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(audio.T, window_size, 1)[:, ::stride]
    magnitudes = np.abs(np.fft.rfft(frames * np.hanning(window_size + 1)[:-1], length))
    return (magnitudes**2 if magnitude_squared else magnitudes).astype(np.float32)


def _mel(frequency: Array | float) -> Array:
    return np.asarray(1127 * np.log1p(frequency / 700))


def _filterbank(bins: int, rate: int, channels: int, lowest: float, highest: float) -> Array:
    """[bins, channels]: triangles whose corners are evenly spaced in mels."""
    hertz = 0.5 * rate / (bins - 1)
    first, last = int(1.5 + lowest / hertz), int(highest / hertz)
    if last >= bins:
        raise InvalidArgumentError(f"the spectrogram ends below the upper limit of {highest:g} Hz")
    spacing = (_mel(highest) - _mel(lowest)) / (channels + 1)
    places = (_mel(np.arange(first, last + 1) * hertz) - _mel(lowest)) / spacing
    weights = np.zeros((bins, channels))
    weights[first : last + 1] = np.maximum(1 - np.abs(places[:, None] - np.arange(1, channels + 1)), 0)
    return weights


@op("Mfcc", outputs="float32")
def mfcc(
    power: Array,
    sample_rate: Array,
    *,
    upper_frequency_limit: float = 4000.0,
    lower_frequency_limit: float = 20.0,
    filterbank_channel_count: int = 40,
    dct_coefficient_count: int = 13,
) -> Array:
    bins, rate = require_rank(power, 3, "the spectrogram").shape[2], scalar_integer(sample_rate, "the sample rate")
    channels, lowest, highest = filterbank_channel_count, lower_frequency_limit, upper_frequency_limit
    if bins < 2 or rate <= 0 or not 0 <= lowest < highest or not 1 <= dct_coefficient_count <= channels:
        raise InvalidArgumentError("the rate, the frequency limits and the counts do not make a filterbank")
    energies = np.sqrt(power.astype(np.float64)) @ _filterbank(bins, rate, channels, lowest, highest)
    cosines = np.cos(np.outer(np.arange(channels) + 0.5, np.arange(dct_coefficient_count)) * np.pi / channels)
    coefficients: Array = np.log(np.maximum(energies, 1e-12)) @ cosines * np.sqrt(2 / channels)
    return coefficients.astype(np.float32)
