"""Inverses, determinants and solutions for batches of matrices."""

import numpy as np

from tailrace._core.kernels.math.factors import Cholesky, TriangularSolve, TridiagonalSolve
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, op
from tailrace.ops.facts import like_first
from tailrace.ops.numeric import INEXACT, REAL, compute, widened


def matrices(x: Array) -> Array:
    if x.ndim < 2:
        raise InvalidArgumentError(f"a matrix needs at least 2 dimensions, not {x.ndim}")
    return x


def adjoint_of(x: Array) -> Array:
    return x.conj().swapaxes(-1, -2)


def square(x: Array, adjoint: bool = False) -> Array:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise InvalidArgumentError("the last two axes must be those of a square matrix")
    return adjoint_of(x) if adjoint else x


@op("MatrixInverse", "BatchMatrixInverse", facts=like_first)
def inverse(x: Array, *, adjoint: bool = False) -> Array:
    return compute(np.linalg.inv, INEXACT, square(x, adjoint))


@op("MatrixDeterminant", "BatchMatrixDeterminant")
def determinant(x: Array) -> Array:
    return compute(np.linalg.det, INEXACT, square(x))


@op("LogMatrixDeterminant", outputs="sign:T log_abs_determinant:T")
def log_determinant(x: Array) -> list[Array]:
    sign, logarithm = np.linalg.slogdet(widened(square(x), INEXACT))
    return [np.where(np.isnan(logarithm), np.nan, sign).astype(x.dtype), np.asarray(logarithm, x.dtype)]


def _factor_or_nan(x: Array) -> Array:
    """NumPy refuses a whole batch for one matrix that is not positive definite, so halve it until that one is alone."""
    try:
        return np.linalg.cholesky(x)
    except np.linalg.LinAlgError:
        batch = x.reshape(-1, *x.shape[-2:])
        if len(batch) == 1:
            return np.tril(np.full_like(x, np.nan))
        return np.concatenate([_factor_or_nan(half) for half in np.array_split(batch, 2)]).reshape(x.shape)


@op("Cholesky", "BatchCholesky", kernel=lambda: Cholesky(), facts=like_first)
def cholesky(x: Array) -> Array:
    return compute(_factor_or_nan, INEXACT, square(x))


@op("MatrixSolve", "BatchMatrixSolve")
def solve(x: Array, right: Array, *, adjoint: bool = False) -> Array:
    if right.ndim < 2:
        raise InvalidArgumentError("the right-hand side must be a matrix")
    return compute(np.linalg.solve, INEXACT, square(x, adjoint), right)


def _solve_upper(a: Array, b: Array) -> Array:
    """LAPACK refuses a zero on the diagonal, and spreads a NaN to all rows. Substitution does neither."""
    b = b.reshape((1,) * (a.ndim - b.ndim) + b.shape)  # NumPy 1 would take it for a batch of vectors
    if a.diagonal(0, -2, -1).all() and np.isfinite(x := np.linalg.solve(a, b)).all():
        return x
    x = np.empty((*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]), b.dtype)
    for i in reversed(range(a.shape[-1])):
        known = a[..., i, None, i + 1 :] @ x[..., i + 1 :, :]
        x[..., i, :] = (b[..., i, :] - known[..., 0, :]) / a[..., i, i, None]
    return x


@op(
    "MatrixTriangularSolve", "BatchMatrixTriangularSolve", kernel=lambda lower, adjoint: TriangularSolve(lower, adjoint)
)
def triangular_solve(x: Array, right: Array, *, lower: bool = True, adjoint: bool = False) -> Array:
    x = square(x, adjoint)
    _require_rows(right, right.shape[:-2], x.shape[-1])
    step = 1 if lower == adjoint else -1  # in reverse order, a lower triangle is an upper one
    return compute(_solve_upper, INEXACT, np.triu(x[..., ::step, ::step]), right[..., ::step, :])[..., ::step, :]


def _require_rows(right: Array, batch: tuple[int, ...], rows: int) -> None:
    if matrices(right).shape[:-1] != (*batch, rows):
        raise InvalidArgumentError(f"the right-hand side's shape must begin with {[*batch, rows]}")


@op("MatrixSolveLs", "BatchMatrixSolveLs")
def least_squares(x: Array, right: Array, regularizer: Array, *, fast: bool = True) -> Array:
    rows, columns = matrices(x).shape[-2:]
    _require_rows(right, x.shape[:-2], rows)
    if regularizer.ndim or regularizer < 0:
        raise InvalidArgumentError("the regularizer must be a scalar that is not negative")

    def of_least_norm(a: Array, b: Array) -> Array:
        if not np.isfinite(a).all():
            return np.full((*a.shape[:-2], columns, b.shape[-1]), np.nan)
        return np.linalg.pinv(a, np.finfo(a.dtype).eps * min(rows, columns)) @ b

    def by_normal_equations(a: Array, b: Array) -> Array:
        gram = adjoint_of(a) @ a if rows >= columns else a @ adjoint_of(a)
        gram = gram + regularizer * np.eye(min(rows, columns))
        if rows >= columns:
            return np.linalg.solve(gram, adjoint_of(a) @ b)
        return adjoint_of(a) @ np.linalg.solve(gram, b)

    return compute(by_normal_equations if fast else of_least_norm, INEXACT, x, right)


@op("BandedTriangularSolve")
def banded_solve(bands: Array, right: Array, *, lower: bool = True, adjoint: bool = False) -> Array:
    """Substitution, a row of every system at a time. Lower bands are padded on the left, upper on the right."""
    count, size = matrices(bands).shape[-2:]
    if not 0 < count <= size or matrices(right).shape[-2] != size:
        raise InvalidArgumentError(f"{count} bands of length {size} do not fit the right-hand side")
    batch = np.broadcast_shapes(bands.shape[:-2], right.shape[:-2])
    y = np.broadcast_to(widened(right, INEXACT), (*batch, *right.shape[-2:])).copy()
    # Reversing both axes makes an upper system a lower one.
    bands, rows = (bands, y) if lower else (bands[..., ::-1, ::-1], y[..., ::-1, :])
    for row in range(size - 1, -1, -1) if adjoint else range(size):
        distances = np.arange(1, min(count, size - row if adjoint else row + 1))
        known = row + distances if adjoint else row - distances
        weights = bands[..., distances, known].conj() if adjoint else bands[..., distances, row]
        rows[..., row, :] -= (weights[..., None] * rows[..., known, :]).sum(-2)
        rows[..., row, :] /= bands[..., :1, row].conj() if adjoint else bands[..., :1, row]
    return y.astype(right.dtype, copy=False)


@op("TridiagonalSolve", kernel=lambda: TridiagonalSolve())
def tridiagonal_solve(diagonals: Array, right: Array) -> Array:
    """Always with partial pivoting. A singular system gives NaN."""
    if matrices(diagonals).shape[-2] != 3:
        raise InvalidArgumentError(f"there must be 3 diagonals, not {diagonals.shape[-2]}")
    _require_rows(right, diagonals.shape[:-2], diagonals.shape[-1])
    size = diagonals.shape[-1]
    # Each row holds its three coefficients from left to right, and then its right-hand sides.
    rows = np.concatenate([widened(diagonals, INEXACT)[..., ::-1, :].swapaxes(-1, -2), right], -1)
    rows = np.moveaxis(rows, -2, 0)
    rows[-1:, ..., 2] = 0
    for at in range(size):
        rows[at, ..., :2] = rows[at, ..., 1:3]  # the first coefficient is eliminated, so the row starts at the diagonal
        rows[at, ..., 2] = 0
        if at + 1 < size:
            pair = rows[at : at + 2]
            pair[...] = np.where(abs(pair[1, ..., :1]) > abs(pair[0, ..., :1]), pair[::-1], pair)
            pair[1] -= pair[0] * (pair[1, ..., :1] / pair[0, ..., :1])
    y = np.zeros((size + 2, *rows.shape[1:-1], right.shape[-1]), rows.dtype)
    for at in reversed(range(size)):
        row = rows[at]
        y[at] = (row[..., 3:] - row[..., 1:2] * y[at + 1] - row[..., 2:3] * y[at + 2]) / row[..., :1]
    y = np.where((rows[..., :1] == 0).any(0), np.nan, y[:size])
    return np.moveaxis(y, 0, -2).astype(right.dtype)


@op("TridiagonalMatMul")
def tridiagonal_product(above: Array, main: Array, below: Array, right: Array) -> Array:
    shape = (*matrices(right).shape[:-2], 1, right.shape[-2])
    if not above.shape == main.shape == below.shape == shape:
        raise InvalidArgumentError(f"each diagonal must have shape {list(shape)}")
    result: Array = main.swapaxes(-1, -2) * right
    result[..., :-1, :] += above[..., 0, :-1, None] * right[..., 1:, :]
    result[..., 1:, :] += below[..., 0, 1:, None] * right[..., :-1, :]
    return result


@op("Cross", facts=like_first)
def cross(a: Array, b: Array) -> Array:
    if a.shape != b.shape or a.shape[-1:] != (3,):
        raise InvalidArgumentError("the operands must have one shape, which ends in 3")
    return compute(np.cross, REAL, a, b)


@composite_op("SparseMatMul", inputs=2, outputs="float32")
def sparse_matmul(build: Builder, a: Value, b: Value, *, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    """Its operands are dense, and only expected to hold many zeros."""
    a, b = (x if x.dtype == "float32" else build("Cast", x, DstT="float32") for x in (a, b))
    return build("MatMul", a, b, transpose_a=transpose_a, transpose_b=transpose_b)
