"""Inverses, determinants and factors of batches of square matrices."""

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.facts import like_first
from tailrace.ops.numeric import INEXACT, compute


def _square(x: Array, adjoint: bool = False) -> Array:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise InvalidArgumentError("the last two axes must be those of a square matrix")
    return x.conj().swapaxes(-1, -2) if adjoint else x


@op("MatrixInverse", facts=like_first)
def inverse(x: Array, *, adjoint: bool = False) -> Array:
    return compute(np.linalg.inv, INEXACT, _square(x, adjoint))


@op("MatrixDeterminant")
def determinant(x: Array) -> Array:
    return compute(np.linalg.det, INEXACT, _square(x))


@op("Cholesky", facts=like_first)
def cholesky(x: Array) -> Array:
    return compute(np.linalg.cholesky, INEXACT, _square(x))


@op("MatrixSolve")
def solve(x: Array, right: Array, *, adjoint: bool = False) -> Array:
    if right.ndim < 2:
        raise InvalidArgumentError("the right-hand side must be a matrix")
    return compute(np.linalg.solve, INEXACT, _square(x, adjoint), right)


@op("MatrixTriangularSolve")
def triangular_solve(x: Array, right: Array, *, lower: bool = True, adjoint: bool = False) -> Array:
    return solve((np.tril if lower else np.triu)(_square(x)), right, adjoint=adjoint)
