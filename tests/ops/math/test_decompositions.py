"""Factors are multiplied back, and solutions are put into their equations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphs import run_op
from tailrace import InvalidArgumentError


@pytest.fixture(params=["float64", "complex128"])
def x(request):
    real, imaginary = np.random.default_rng(0).standard_normal((2, 2, 4, 4))
    return real if request.param == "float64" else real + 1j * imaginary


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def test_factors(x):
    q, r = run_op("Qr", x[..., :3], outputs=2)
    assert_allclose(q @ np.triu(r), x[..., :3])
    s, u, v = run_op("Svd", x[:, :3], outputs=3)
    assert_allclose(u * s[:, None] @ adjoint(v), x[:, :3])
    lu, order = run_op("Lu", x, outputs=2)
    assert_allclose((np.tril(lu, -1) + np.eye(4)) @ np.triu(lu), np.take_along_axis(x, order[..., None], 1))
    sign, logarithm = run_op("LogMatrixDeterminant", x, outputs=2)
    assert_allclose(sign * np.exp(logarithm), np.linalg.det(x))


def test_eigenvectors(x):
    values, vectors = run_op("Eig", x, outputs=2, Tout="complex128")
    assert_allclose(x @ vectors, vectors * values[:, None])
    assert x.dtype.kind != "c" or (np.diff(abs(values)) >= 0).all()
    values, vectors = run_op("SelfAdjointEigV2", np.tril(x + adjoint(x)), outputs=2)
    assert_allclose((x + adjoint(x)) @ vectors, vectors * values[:, None])


def test_functions_of_matrices(x):
    x = x + 5 * np.eye(4)
    root = run_op("MatrixSquareRoot", x)
    assert_allclose(root @ root, x)
    assert_allclose(run_op("MatrixExponential", run_op("MatrixLogarithm", x)), x)


@pytest.mark.parametrize("fast", [False, True])
def test_least_squares(x, fast):
    for a in (x[:, :3], x[..., :3]):
        right = x[::-1, : a.shape[1], :2]
        assert_allclose(run_op("MatrixSolveLs", a, right, np.float64(0), fast=fast), np.linalg.pinv(a) @ right)


def test_tridiagonal_systems_pivot(x):
    diagonals = x[:, :3].copy()
    diagonals[:, 1, 0] = 0
    solution = run_op("TridiagonalSolve", diagonals, x)
    assert_allclose(run_op("TridiagonalMatMul", *np.split(diagonals, 3, 1), solution), x)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("lower", [False, True])
def test_banded_systems(x, lower, transposed):
    first, second = bands = x[0, :2]
    matrix = np.diag(first) + np.diag(second[1:], -1) if lower else np.diag(first[:-1], 1) + np.diag(second)
    solution = run_op("BandedTriangularSolve", bands, x, lower=lower, adjoint=transposed)
    assert_allclose((adjoint(matrix) if transposed else matrix) @ solution, x)


def test_products():
    unit = np.eye(3, dtype="f")
    assert run_op("Cross", unit[0], unit[1]).tolist() == [0, 0, 1]
    assert run_op("SparseMatMul", unit[:1], 2 * unit[:2], transpose_b=True).tolist() == [[2, 0]]


def test_one_bad_matrix_spoils_only_itself():
    factors = run_op("Cholesky", np.array([4, -1, 9.0])[:, None, None] * np.eye(2))
    assert_allclose(factors, [2 * np.eye(2), [[np.nan, 0], [np.nan, np.nan]], 3 * np.eye(2)])
    assert_allclose(run_op("Svd", np.array([[[np.nan]], [[-2.0]]])), [[np.nan], [2]])


@pytest.mark.parametrize("name", ["Qr", "Svd", "Lu", "SelfAdjointEigV2", "MatrixSquareRoot", "LogMatrixDeterminant"])
def test_empty_batches_and_vectors(name):
    assert len(run_op(name, np.zeros((0, 2, 2), "f"))) == 0
    with pytest.raises(InvalidArgumentError, match="matrix"):
        run_op(name, np.zeros(2, "f"))


def test_what_has_no_factors_is_refused():
    with pytest.raises(InvalidArgumentError, match="not invertible"):
        run_op("Lu", np.ones((2, 2)))
    with pytest.raises(InvalidArgumentError, match="not finite"):
        run_op("SelfAdjointEigV2", np.full((2, 2), np.nan))
