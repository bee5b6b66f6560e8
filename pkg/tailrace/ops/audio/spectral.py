"""Fourier transforms over the last one, two or three axes."""

import numpy as np

from tailrace._core.kernels.audio.fourier import FORMS, Fourier
from tailrace.dtypes import Array, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.facts import Facts, like_first, shaped
from tailrace.ops.numeric import FLOAT, widened


def _real_facts(x: Facts, lengths: Facts, *window: Facts) -> Facts:
    *sizes, last = lengths.numbers
    return shaped(*x.dims[: -len(sizes) - 1], *sizes, last and last // 2 + 1)


def _inverse_facts(x: Facts, lengths: Facts) -> Facts:
    return shaped(*x.dims[: -len(lengths.numbers)], *lengths.numbers)


def _define(suffix: str, rank: int) -> None:
    axes = tuple(range(-rank, 0))

    def checked(x: Array, kinds: str) -> Array:
        if x.ndim < rank:
            raise InvalidArgumentError(f"the input must have at least {rank} axes")
        return widened(x, kinds)

    def sizes_of(x: Array, lengths: Array, halved: bool) -> tuple[int, ...]:
        if lengths.shape != (rank,) or (lengths < 0).any():
            raise InvalidArgumentError(f"fft_length must be {rank} sizes")
        sizes = tuple(lengths.tolist())
        needed = (*sizes[:-1], sizes[-1] // 2 + 1) if halved else sizes
        if any(0 < have < need for have, need in zip(x.shape[-rank:], needed)):
            raise InvalidArgumentError(f"the last axes must have at least the sizes {list(needed)}")
        return sizes

    def real_kernel(Tcomplex: str) -> Fourier | None:
        return Fourier(rank, True, False) if Tcomplex == "complex64" else None

    def inverse_kernel(Treal: str) -> Fourier | None:
        return Fourier(rank, True, True) if Treal == "float32" else None

    @op(f"FFT{suffix}", outputs="Tcomplex", kernel=lambda: Fourier(rank, False, False), facts=like_first)
    def forward(x: Array, *, Tcomplex: str = "complex64") -> Array:
        return np.fft.fftn(x, axes=axes).astype(x.dtype) if checked(x, "c").size else x

    @op(f"IFFT{suffix}", outputs="Tcomplex", kernel=lambda: Fourier(rank, False, True), facts=like_first)
    def inverse(x: Array, *, Tcomplex: str = "complex64") -> Array:
        return np.fft.ifftn(x, axes=axes).astype(x.dtype) if checked(x, "c").size else x

    @op(f"RFFT{suffix}", outputs="Tcomplex", kernel=real_kernel, facts=_real_facts)
    def real_forward(x: Array, lengths: Array, *, Treal: str = "float32", Tcomplex: str = "complex64") -> Array:
        sizes = sizes_of(checked(x, FLOAT), lengths, halved=False)
        if x.size and all(sizes):
            return np.fft.rfftn(x, sizes, axes).astype(numpy_dtype(Tcomplex), copy=False)
        return np.zeros((*x.shape[:-rank], *sizes[:-1], sizes[-1] and sizes[-1] // 2 + 1), numpy_dtype(Tcomplex))

    @op(f"IRFFT{suffix}", outputs="Treal", kernel=inverse_kernel, facts=_inverse_facts)
    def real_inverse(x: Array, lengths: Array, *, Treal: str = "float32", Tcomplex: str = "complex64") -> Array:
        sizes = sizes_of(checked(x, "c"), lengths, halved=True)
        if x.size and all(sizes):
            return np.fft.irfftn(x, sizes, axes).astype(numpy_dtype(Treal), copy=False)
        return np.zeros((*x.shape[:-rank], *sizes), numpy_dtype(Treal))


_define("", 1)
_define("2D", 2)
_define("3D", 3)


def _spectrum_kernel(dtype: str) -> Fourier:
    return Fourier(1, True, False, FORMS["complex" if dtype == "complex64" else "magnitudes"])


@op("_Spectrum", outputs="dtype", kernel=_spectrum_kernel, facts=_real_facts)
def spectrum(x: Array, length: Array, window: Array, *, dtype: str) -> Array:
    """The RFFT of float32 frames times a window and then zeros, or with a `dtype` of float32 its magnitudes."""
    bins = np.fft.rfft(x * window, int(length[0])).astype(np.complex64)
    return bins if dtype == "complex64" else np.abs(bins)
