"""Factors and eigenvalues of matrices, and what is computed from them."""

from typing import Any

import numpy as np

from tailrace.dtypes import numpy_dtype
from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, expand, size_of, where
from tailrace.formats.keras.layers.operations.layout import swap_axes
from tailrace.formats.keras.layers.operations.linear_algebra import (
    identity,
    matmul,
    multiply_matrices,
    solve_triangular,
)
from tailrace.formats.keras.layers.operations.names import operation
from tailrace.formats.keras.layers.operations.operands import dtype_named, floating, promoted
from tailrace.formats.keras.layers.operations.reductions import reduce
from tailrace.formats.keras.table import Call


def _shaped(results: list[Tensor], x: Tensor, *tails: list[Any]) -> list[Tensor]:
    """Each result has the batch axes of x, and then its tail."""
    return [result.known_as([*x.facts.dims[:-2], *tail]) for result, tail in zip(results, tails)]


def _sides(x: Tensor) -> tuple[int | None, int | None, int | None]:
    """The rows, the columns, and the fewer of them."""
    rows, columns = x.length(-2), x.length(-1)
    return rows, columns, None if rows is None or columns is None else min(rows, columns)


@operation(tf="linalg.qr qr")
def qr(call: Call, x: Any, full_matrices: bool = False) -> list[Tensor]:
    x = floating(call, x)
    rows, columns, fewer = _sides(x)
    inner = rows if full_matrices else fewer
    return _shaped(call.graph.outputs("Qr", x, full_matrices=full_matrices), x, [rows, inner], [inner, columns])


operation("Qr")(lambda call, x, mode="reduced": qr(call, x, mode == "complete"))


@operation(tf="linalg.svd svd")
def svd(call: Call, x: Any, full_matrices: bool = False, compute_uv: bool = True) -> Any:
    x = floating(call, x)
    rows, columns, fewer = _sides(x)
    results = call.graph.outputs("Svd", x, full_matrices=full_matrices, compute_uv=compute_uv)
    (s,) = _shaped(results, x, [fewer])
    if not compute_uv:
        return _real(call, s)
    tails = ([side, side if full_matrices else fewer] for side in (rows, columns))
    return [_real(call, s), *_shaped(results[1:], x, *tails)]


def _real(call: Call, x: Tensor) -> Tensor:
    dtype = {"complex64": "float32", "complex128": "float64"}.get(x.dtype or "")
    return call.op("Real", x, T=x.dtype, Tout=dtype) if dtype else x


@operation("SVD")
def numpy_svd(call: Call, x: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return svd(call, x, compute_uv=False)
    s, u, v = svd(call, x, full_matrices)
    return [u, s, swap_axes(call, call.op("Conj", v, T=v.dtype) if "complex" in v.dtype else v)]


@operation("Eigh", tf="linalg.eigh self_adjoint_eig")
def self_adjoint_eig(call: Call, x: Any) -> list[Tensor]:
    x = floating(call, x)
    return _shaped(call.graph.outputs("SelfAdjointEigV2", x), x, x.facts.dims[-1:], x.facts.dims[-2:])


@operation("Eig", tf="linalg.eig eig")
def eig(call: Call, x: Any) -> list[Tensor]:
    x = floating(call, x)
    dtype = "complex128" if x.dtype in ("float64", "complex128") else "complex64"
    return _shaped(call.graph.outputs("Eig", x, Tout=dtype), x, x.facts.dims[-1:], x.facts.dims[-2:])


operation(tf="linalg.eigvalsh self_adjoint_eigvals")(lambda call, x: self_adjoint_eig(call, x)[0])
operation(tf="linalg.eigvals eigvals")(lambda call, x: eig(call, x)[0])


@operation(tf="linalg.lu")
def lu(call: Call, x: Any, output_idx_type: Any = "int32") -> list[Tensor]:
    x = floating(call, x)
    results = call.graph.outputs("Lu", x, output_idx_type=dtype_named(output_idx_type))
    return _shaped(results, x, x.facts.dims[-2:], x.facts.dims[-1:])


@operation("LuFactor")
def lu_factor(call: Call, x: Any) -> list[Tensor]:
    factors, order = lu(call, x)
    return [factors, call.op("InvertPermutation", order).known_as(order.facts.dims)]


@operation("Slogdet", tf="linalg.slogdet")
def signed_log_determinant(call: Call, x: Any) -> list[Tensor]:
    x = floating(call, x)
    return _shaped(call.graph.outputs("LogMatrixDeterminant", x), x, [], [])


@operation("CholeskyInverse")
def cholesky_inverse(call: Call, x: Tensor, upper: bool = False) -> Tensor:
    ones = identity(call, size_of(x, -1), None, [1] * (x.rank - 2), x.dtype)
    inverse = solve_triangular(call, x, ones, lower=not upper)
    return multiply_matrices(call, inverse, inverse, transpose_a=not upper, transpose_b=upper)


def _epsilon(s: Tensor) -> float:
    return float(np.finfo(numpy_dtype(s.dtype or "float32")).eps)


def _rounding_error(call: Call, x: Tensor, s: Tensor) -> Tensor:
    """Of the singular values `s` of x, relative to the largest."""
    return cast(call.op("Maximum", size_of(x, -2), size_of(x, -1)), s.dtype or "float32") * _epsilon(s)


@operation("MatrixRank", tf="linalg.matrix_rank", ignores="validate_args")
def matrix_rank(call: Call, x: Any, tol: Any = None) -> Tensor:
    x = floating(call, x)
    s = svd(call, x, compute_uv=False)
    if tol is None:
        tol = reduce("Max", s, -1, True) * _rounding_error(call, x, s)
    return reduce("Sum", cast(call.op("Greater", *promoted(call, s, tol)), "int32"), -1)


def _inverted(call: Call, s: Tensor, u: Tensor, v: Tensor, kept: Tensor) -> Tensor:
    scales = cast(where(kept, call.op("Reciprocal", s), 0), v.dtype or "float32")
    return multiply_matrices(call, v * expand(scales, -2), u, adjoint_b=True)


@operation("Pinv", tf="linalg.pinv", ignores="validate_args")
def pseudo_inverse(call: Call, x: Any, rcond: Any = None) -> Tensor:
    x = floating(call, x)
    s, u, v = svd(call, x)
    cutoff = reduce("Max", s, -1) * (_rounding_error(call, x, s) * 10 if rcond is None else rcond)
    return _inverted(call, s, u, v, call.op("Greater", s, expand(cutoff, -1)))


@operation("Lstsq")
def least_norm_solution(call: Call, a: Any, b: Any, rcond: float | None = None) -> Tensor:
    a, b = promoted(call, a, b)
    s, u, v = svd(call, a)
    if rcond is not None and rcond < 0:
        rcond = _epsilon(s)
    cutoff = reduce("Max", s, -1, True) * (_rounding_error(call, a, s) if rcond is None else rcond)
    kept = call.op("LogicalAnd", call.op("GreaterEqual", s, cutoff), call.op("Greater", *promoted(call, s, 0)))
    return matmul(call, _inverted(call, s, u, v, kept), b)


@operation(tf="linalg.lstsq matrix_solve_ls", renames="rhs=b")
def least_squares(call: Call, a: Any, b: Any, l2_regularizer: float = 0.0, fast: bool = True) -> Tensor:
    a, b = promoted(call, a, b)
    solution = call.op("MatrixSolveLs", a, b, np.array(l2_regularizer, np.float64), fast=fast)
    return _shaped([solution], a, [a.length(-1), b.length(-1)])[0]


operation(tf="linalg.sqrtm matrix_square_root")(lambda call, x: call.op("MatrixSquareRoot", x))
operation(tf="linalg.logm")(lambda call, x: call.op("MatrixLogarithm", x))
operation(tf="linalg.expm")(lambda call, x: call.op("MatrixExponential", x))
