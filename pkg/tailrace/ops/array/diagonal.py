"""Ops on the diagonals and bands of matrices."""

from collections.abc import Iterator

import numpy as np

from tailrace._core.kernels.array.indexing import BandPart
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import native_op, op
from tailrace.ops.facts import like_first

_MAIN = np.array(0, np.int32)
_INFERRED = np.array(-1, np.int32)


def _zero(like: Array) -> Array:
    return np.array(b"" if like.dtype.hasobject else 0, like.dtype)


def _matrix_size(x: Array) -> tuple[int, int]:
    if x.ndim < 2:
        raise InvalidArgumentError(f"the input must have at least two axes, but has {x.ndim}")
    return x.shape[-2], x.shape[-1]


class _Band:
    """The diagonals from `low` to `high` of a matrix, and how they are packed into rows, the highest first."""

    def __init__(self, k: Array, align: str) -> None:
        if k.ndim > 1 or k.size not in (1, 2):
            raise InvalidArgumentError("k must hold one or two diagonals")
        if align not in ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"):
            raise InvalidArgumentError(f"the alignment {align!r} is not known")
        self.low, self.high, self.align = int(k.flat[0]), int(k.flat[-1]), align
        if self.low > self.high:
            raise InvalidArgumentError(f"the first diagonal {self.low} is above the last, {self.high}")
        self.count = self.high - self.low + 1

    def packed_shape(self, rows: int, columns: int) -> tuple[int, ...]:
        for diagonal in (self.low, self.high):
            if diagonal and not -rows < diagonal < columns:
                raise InvalidArgumentError(f"a matrix of {rows} by {columns} has no diagonal {diagonal}")
        longest = min(rows + min(self.high, 0), columns - max(self.low, 0))
        return (longest,) if self.count == 1 else (self.count, longest)

    def cells(self, rows: int, columns: int) -> Iterator[tuple[slice, tuple[int | slice, ...]]]:
        """For each diagonal, its index in the flattened matrix and in the packed form."""
        longest = self.packed_shape(rows, columns)[-1]
        for row, diagonal in enumerate(range(self.high, self.low - 1, -1)):
            top, left = max(-diagonal, 0), max(diagonal, 0)
            start, length = top * columns + left, min(rows - top, columns - left)
            at_left = self.align.startswith("LEFT") if diagonal >= 0 else self.align.endswith("LEFT")
            span = slice(length) if at_left else slice(longest - length, None)
            yield slice(start, start + length * (columns + 1), columns + 1), (span,) if self.count == 1 else (row, span)

    def write(self, matrices: Array, packed: Array) -> Array:
        size = _matrix_size(matrices)
        expected = matrices.shape[:-2] + self.packed_shape(*size)
        if packed.shape != expected:
            raise InvalidArgumentError(f"the diagonals must have the shape {expected}, but have {packed.shape}")
        for in_matrix, in_packed in self.cells(*size) if packed.size else ():
            matrices.reshape(*matrices.shape[:-2], -1)[..., in_matrix] = packed[(..., *in_packed)]
        return matrices


@op("MatrixDiagV3")
def matrix_diag(
    diagonal: Array, k: Array, num_rows: Array, num_cols: Array, padding_value: Array, *, align: str = "RIGHT_LEFT"
) -> Array:
    band = _Band(k, align)
    packed_rank = min(band.count, 2)
    if diagonal.ndim < packed_rank:
        raise InvalidArgumentError(f"the diagonals must have at least {packed_rank} axes")
    least_rows, least_columns = diagonal.shape[-1] - min(band.high, 0), diagonal.shape[-1] + max(band.low, 0)
    rows, columns = num_rows.item(), num_cols.item()
    if rows == columns == -1:
        rows = columns = max(least_rows, least_columns)
    rows, columns = least_rows if rows == -1 else rows, least_columns if columns == -1 else columns
    if min(rows - least_rows, columns - least_columns) != 0:
        raise InvalidArgumentError(f"the diagonals do not fit a matrix of {rows} by {columns}")
    shape = (*diagonal.shape[:-packed_rank], rows, columns)
    return band.write(np.full(shape, padding_value.reshape(()), diagonal.dtype), diagonal)


@op("MatrixDiagPartV3")
def matrix_diag_part(x: Array, k: Array, padding_value: Array, *, align: str = "RIGHT_LEFT") -> Array:
    band, size = _Band(k, align), _matrix_size(x)
    packed = np.full(x.shape[:-2] + band.packed_shape(*size), padding_value.reshape(()), x.dtype)
    for in_matrix, in_packed in band.cells(*size) if packed.size else ():
        packed[(..., *in_packed)] = x.reshape(*x.shape[:-2], -1)[..., in_matrix]
    return packed


@op("MatrixSetDiagV3")
def matrix_set_diag(x: Array, diagonal: Array, k: Array, *, align: str = "RIGHT_LEFT") -> Array:
    return _Band(k, align).write(x.copy(), diagonal)


op("MatrixDiagV2")(
    lambda diagonal, k, rows, columns, pad: matrix_diag(diagonal, k, rows, columns, pad, align="LEFT_LEFT")
)
op("MatrixDiagPartV2")(lambda x, k, pad: matrix_diag_part(x, k, pad, align="LEFT_LEFT"))
op("MatrixSetDiagV2")(lambda x, diagonal, k: matrix_set_diag(x, diagonal, k, align="LEFT_LEFT"))
op("MatrixDiag", "BatchMatrixDiag")(
    lambda diagonal: matrix_diag(diagonal, _MAIN, _INFERRED, _INFERRED, _zero(diagonal))
)
op("MatrixDiagPart", "BatchMatrixDiagPart")(lambda x: matrix_diag_part(x, _MAIN, _zero(x)))
op("MatrixSetDiag", "BatchMatrixSetDiag")(lambda x, diagonal: matrix_set_diag(x, diagonal, _MAIN))


@op("Diag")
def diag(diagonal: Array) -> Array:
    if diagonal.ndim == 0:
        raise InvalidArgumentError("the diagonal must have at least one axis")
    return np.diagflat(diagonal).reshape(diagonal.shape * 2)


@op("DiagPart")
def diag_part(x: Array) -> Array:
    half = x.shape[: x.ndim // 2]
    if not half or x.shape != half * 2:
        raise InvalidArgumentError(f"the shape {x.shape} does not have two equal halves")
    size = int(np.prod(half))
    return x.reshape(size, size).diagonal().reshape(half)


@native_op("MatrixBandPart", "BatchMatrixBandPart", inputs=3, facts=like_first)
def matrix_band_part(*, Tindex: str = "int64") -> Kernel:
    return BandPart()
