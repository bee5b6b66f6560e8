import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphs import Graph, run_op
from tailrace import TailraceError

LENGTHS = [1, 2, 3, 4, 6, 8, 15, 32, 49, 67, 71, 134, 400, 1024, 1155]


def complex_noise(rng, *shape):
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


def assert_close(got, want):
    assert got.shape == want.shape
    assert got.dtype == (np.complex64 if want.dtype.kind == "c" else np.float32)
    assert_allclose(got, want, rtol=0, atol=1e-6 * abs(want).max())


@pytest.mark.parametrize(("rows", "length"), [*((19, length) for length in LENGTHS), (1, 9000), (2, 16384), (1, 10125)])
def test_one_axis(isa, rng, rows, length):
    x = complex_noise(rng, rows, length + 3)
    exact = x.astype(np.complex128)[:, :length]
    assert_close(run_op("FFT", x[:, :length]), np.fft.fft(exact))
    assert_close(run_op("IFFT", x[:, :length]), np.fft.ifft(exact))
    assert_close(run_op("RFFT", x.real, [length]), np.fft.rfft(exact.real))
    assert_close(run_op("IRFFT", x, [length]), np.fft.irfft(exact, length))


@pytest.mark.parametrize("shape", [(6, 20), (1, 5), (35, 9), (3, 4, 10), (5, 2, 1), (71, 4)])
def test_several_axes(isa, rng, shape):
    x, axes, suffix = complex_noise(rng, 2, *shape), range(-len(shape), 0), f"{len(shape)}D"
    exact = x.astype(np.complex128)
    assert_close(run_op(f"FFT{suffix}", x), np.fft.fftn(exact, axes=axes))
    assert_close(run_op(f"IFFT{suffix}", x), np.fft.ifftn(exact, axes=axes))
    for sizes in shape, (1, *shape[1:]):
        assert_close(run_op(f"RFFT{suffix}", x.real, sizes), np.fft.rfftn(exact.real, sizes, axes))
        assert_close(run_op(f"IRFFT{suffix}", x, sizes), np.fft.irfftn(exact, sizes, axes))


def test_the_kernel_runs_and_threads_change_nothing(rng):
    g, x = Graph(), rng.standard_normal((300, 400), np.float32)
    node = g.RFFT(g.placeholder("x"), [400])
    assert [step.kernel for step in g.load().profile({"x": x}, [node]).steps] == ["Fourier"]
    assert np.array_equal(run_op("RFFT", x, [400]), run_op("RFFT", x, [400], threads=3))


@pytest.mark.parametrize("lengths", [[9], [-1], [4, 4]])
def test_bad_lengths(lengths):
    with pytest.raises(TailraceError, match="sizes"):
        run_op("RFFT", np.ones((2, 8), np.float32), lengths)


@pytest.mark.parametrize(("size", "stride", "channels"), [(2, 1, 1), (25, 10, 2), (64, 100, 3)])
def test_spectrograms(isa, rng, size, stride, channels):
    audio = rng.standard_normal((333, channels), np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(audio.T, size, 1)[:, ::stride]
    want = abs(np.fft.rfft(frames * np.hanning(size + 1)[:-1], 1 << (size - 1).bit_length()))
    assert_close(run_op("AudioSpectrogram", audio, window_size=size, stride=stride), want)
    assert_close(run_op("AudioSpectrogram", audio, window_size=size, stride=stride, magnitude_squared=True), want**2)


def test_magnitudes_of_any_size(isa, rng):
    x = complex_noise(rng, 71) * np.float32(10) ** np.arange(-35, 36, dtype=np.float32)
    x[:3] = 0, complex(np.nan, -np.inf), complex(1, np.nan)
    assert_allclose(run_op("ComplexAbs", x), abs(x.astype(np.complex128)), rtol=2e-7)
