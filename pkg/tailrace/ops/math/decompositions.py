"""Factors, eigenvalues and functions of batches of matrices, mostly by NumPy's LAPACK."""

from typing import Any

import numpy as np

from tailrace._core.kernels.math.factors import Lu
from tailrace.dtypes import Array, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.extras import require
from tailrace.ops.definition import op
from tailrace.ops.facts import like_first
from tailrace.ops.math.linear_algebra import adjoint_of, matrices, square
from tailrace.ops.numeric import INEXACT, widened


def _finite(x: Array) -> tuple[Array, Array]:
    """Zeros in the place of each matrix with a NaN or an infinity, on which LAPACK may hang; and which those are."""
    spoilt = np.asarray(~np.isfinite(x).all((-1, -2)))
    return np.where(spoilt[..., None, None], 0, x), spoilt


def _require_finite(x: Array) -> Array:
    if not np.isfinite(x).all():
        raise InvalidArgumentError("there is no eigendecomposition, since the input is not finite")
    return x


def _results(parts: Any, spoilt: Array, dtype: Any) -> list[Array]:
    results = [part.astype(dtype) for part in parts]
    for result in results:
        result[spoilt] = np.nan
    return results


@op("Qr", outputs="q:T r:T")
def qr(x: Array, *, full_matrices: bool = False) -> list[Array]:
    factors = np.linalg.qr(widened(matrices(x), INEXACT), "complete" if full_matrices else "reduced")
    return [factor.astype(x.dtype, copy=False) for factor in factors]


@op("Svd", "BatchSvd", outputs="s:T u:T v:T")
def svd(x: Array, *, compute_uv: bool = True, full_matrices: bool = False) -> list[Array]:
    values, spoilt = _finite(widened(matrices(x), INEXACT))
    if not compute_uv:
        return [*_results([np.linalg.svd(values, compute_uv=False)], spoilt, x.dtype), *np.zeros((2, 0), x.dtype)]
    u, s, v = np.linalg.svd(values, full_matrices)
    return _results([s, u, adjoint_of(v)], spoilt, x.dtype)


@op("SelfAdjointEigV2", "BatchSelfAdjointEigV2", outputs="e:T v:T")
def self_adjoint_eig(x: Array, *, compute_v: bool = True) -> list[Array]:
    lower = np.tril(widened(square(x), INEXACT))
    if x.shape[-1] == 1:  # nothing has to converge, so a NaN passes
        return [lower[..., 0].real.astype(x.dtype), np.ones_like(x) if compute_v else np.zeros(0, x.dtype)]
    _require_finite(lower)
    parts = np.linalg.eigh(lower) if compute_v else (np.linalg.eigvalsh(lower), np.zeros(0))
    return [part.astype(x.dtype, copy=False) for part in parts]


@op("SelfAdjointEig", "BatchSelfAdjointEig")
def self_adjoint_eig_in_one(x: Array) -> Array:
    values, vectors = self_adjoint_eig(x)
    return np.concatenate([values[..., None, :], vectors], -2)


@op("Eig", outputs="e:Tout v:Tout")
def eig(x: Array, *, Tout: str, compute_v: bool = True) -> list[Array]:
    """TensorFlow sorts the eigenvalues by magnitude only for a complex matrix."""
    values, vectors = np.linalg.eig(_require_finite(widened(square(x), INEXACT)))
    if x.dtype.kind == "c":
        order = abs(values).argsort()
        values, vectors = np.take_along_axis(values, order, -1), np.take_along_axis(vectors, order[..., None, :], -1)
    return [part.astype(numpy_dtype(Tout)) for part in (values, vectors if compute_v else np.zeros(0))]


@op(
    "Lu",
    outputs="lu:T p:output_idx_type",
    kernel=lambda output_idx_type: Lu(output_idx_type == "int64"),
    facts=like_first,
)
def lu(x: Array, *, output_idx_type: str = "int32") -> list[Array]:
    """Gaussian elimination with partial pivoting, a column of every matrix at a time."""
    size = square(x).shape[-1]
    factors = widened(x, INEXACT).reshape(-1 if x.size else 0, size, size).copy()
    batch = np.arange(len(factors))
    order = np.tile(np.arange(size), (len(factors), 1))
    for column in range(size):
        pivots = column + abs(factors[:, column:, column]).argmax(1)
        for rows in (factors, order):
            rows[batch, column], rows[batch, pivots] = rows[batch, pivots], rows[batch, column]
        if not (abs(factors[:, column, column]) > 0).all():
            raise InvalidArgumentError("the input is not invertible")
        rest = slice(column + 1, None)
        factors[:, rest, column] /= factors[:, column, column, None]
        factors[:, rest, rest] -= factors[:, rest, column, None] * factors[:, None, column, rest]
    return [factors.reshape(x.shape).astype(x.dtype), order.reshape(x.shape[:-1]).astype(numpy_dtype(output_idx_type))]


def _by_eigenvalues(function: np.ufunc, x: Array) -> tuple[Array, Array]:
    """V f(w) / V for a whole batch; and which matrices that suits: V is well conditioned, and w off the branch cut."""
    values, vectors = np.linalg.eig(x.astype(np.complex128))
    gaps = np.where(values.real > 0, abs(values), abs(values.imag))
    suits = (np.linalg.cond(vectors) < 100) & (gaps.min(-1) > 1e-3 * abs(values).max(-1))
    vectors[~suits] = np.eye(x.shape[-1])
    return vectors * function(values)[:, None] @ np.linalg.inv(vectors), suits


def _define_function(name: str, function: str, of_numbers: np.ufunc | None = None) -> None:
    @op(name, facts=like_first)
    def run(x: Array) -> Array:
        apply = getattr(require("scipy.linalg", "scipy", f"the op {name}"), function)
        if not widened(square(x), INEXACT).size:
            return x
        values, spoilt = _finite(widened(x, INEXACT).reshape(-1, *x.shape[-2:]))
        values = values.astype(np.promote_types(values.dtype, np.float64))
        result: Array = np.zeros(values.shape, np.complex128)
        done = spoilt
        if of_numbers:
            result, done = _by_eigenvalues(of_numbers, values)
        for at in np.flatnonzero(~done & ~spoilt):
            result[at] = apply(values[at])
        if x.dtype.kind != "c":
            spoilt = spoilt | ~(abs(result.imag).max((1, 2)) <= 1e-6 * abs(result).max((1, 2)))  # no real answer
            result = result.real
        return _results([result], spoilt, x.dtype)[0].reshape(x.shape)


_define_function("MatrixSquareRoot", "sqrtm")
_define_function("MatrixLogarithm", "logm", np.log)
_define_function("MatrixExponential", "expm")
