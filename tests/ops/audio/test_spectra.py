"""Fourier transforms of several axes, against the sums that define them, and cepstral coefficients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphs import run_op
from tailrace import InvalidArgumentError

RANKS = pytest.mark.parametrize("rank", [2, 3])


def transformed(x, rank):
    for axis in range(-rank, 0):
        steps = np.arange(x.shape[axis])
        waves = np.exp(-2j * np.pi * np.outer(steps, steps) / len(steps))
        x = (x.swapaxes(axis, -1) @ waves).swapaxes(axis, -1)
    return x.astype(np.complex64)


@RANKS
def test_complex_there_and_back(rng, rank):
    x = rng.standard_normal((2, 3, 4, 10), np.float32).view(np.complex64)
    assert_allclose(run_op(f"FFT{rank}D", x), transformed(x, rank), atol=1e-4, strict=True)
    assert_allclose(run_op(f"IFFT{rank}D", transformed(x, rank)), x, atol=1e-5, strict=True)


@RANKS
@pytest.mark.parametrize("last", [5, 6])
def test_real_input_is_cropped_and_half_the_spectrum_kept(rng, rank, last):
    x = rng.standard_normal((2, 3, 5, 7), np.float32)
    cropped = x[..., :4, :last]
    half, lengths = transformed(cropped, rank)[..., : last // 2 + 1], cropped.shape[-rank:]
    assert_allclose(run_op(f"RFFT{rank}D", x, lengths), half, atol=1e-4, strict=True)
    assert_allclose(run_op(f"IRFFT{rank}D", half, lengths), cropped, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("op", "operands"),
    [
        ("FFT3D", [np.ones((2, 2), "F")]),
        ("RFFT2D", [np.ones((2, 2), "f"), [2]]),
        ("RFFT2D", [np.ones((2, 2), "f"), [2, 4]]),
        ("IRFFT2D", [np.ones((2, 2), "F"), [2, 4]]),
        ("Mfcc", [np.ones((2, 33), "f"), 8000]),
    ],
)
def test_refusals(op, operands):
    with pytest.raises(InvalidArgumentError):
        run_op(op, *operands)


@pytest.mark.parametrize(
    ("channels", "tensorflows"),
    [(6, [12.617344, -2.808002, -0.157730, -0.303073]), (40, [-9.079724, -31.312477, -17.244736, -10.429900])],
)
def test_mfcc(channels, tensorflows):
    """With 40 channels, some have no bin."""
    power = np.arange(1, 34, dtype="f").reshape(1, 1, 33) ** 2
    result = run_op("Mfcc", power, 8000, filterbank_channel_count=channels, dct_coefficient_count=4)
    assert_allclose(result, np.float32([[tensorflows]]), atol=1e-5, strict=True)
