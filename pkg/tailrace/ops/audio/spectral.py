"""Fourier transforms over the last one, two or three axes."""

import numpy as np

from tailrace.dtypes import Array, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.numeric import FLOAT, widened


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

    @op(f"FFT{suffix}", outputs="Tcomplex")
    def forward(x: Array, *, Tcomplex: str = "complex64") -> Array:
        return np.fft.fftn(x, axes=axes).astype(x.dtype) if checked(x, "c").size else x

    @op(f"IFFT{suffix}", outputs="Tcomplex")
    def inverse(x: Array, *, Tcomplex: str = "complex64") -> Array:
        return np.fft.ifftn(x, axes=axes).astype(x.dtype) if checked(x, "c").size else x

    @op(f"RFFT{suffix}", outputs="Tcomplex")
    def real_forward(x: Array, lengths: Array, *, Treal: str = "float32", Tcomplex: str = "complex64") -> Array:
        sizes = sizes_of(checked(x, FLOAT), lengths, halved=False)
        if x.size and all(sizes):
            return np.fft.rfftn(x, sizes, axes).astype(numpy_dtype(Tcomplex), copy=False)
        return np.zeros((*x.shape[:-rank], *sizes[:-1], sizes[-1] and sizes[-1] // 2 + 1), numpy_dtype(Tcomplex))

    @op(f"IRFFT{suffix}", outputs="Treal")
    def real_inverse(x: Array, lengths: Array, *, Treal: str = "float32", Tcomplex: str = "complex64") -> Array:
        sizes = sizes_of(checked(x, "c"), lengths, halved=True)
        if x.size and all(sizes):
            return np.fft.irfftn(x, sizes, axes).astype(numpy_dtype(Treal), copy=False)
        return np.zeros((*x.shape[:-rank], *sizes), numpy_dtype(Treal))


_define("", 1)
_define("2D", 2)
_define("3D", 3)
