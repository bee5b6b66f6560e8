import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphs import run_op
from tailrace import InvalidArgumentError

pytestmark = pytest.mark.parametrize("dtype", ["float32", "complex128"])
ADJOINT = pytest.mark.parametrize("adjoint", [False, True])


def random(rng, dtype, *shape):
    real, imaginary = rng.uniform(-1, 1, (2, *shape))
    return (real + 1j * imaginary if dtype.startswith("complex") else real).astype(dtype)


def regular(rng, dtype):
    return random(rng, dtype, 2, 3, 3) + 4 * np.eye(3, dtype=dtype)


def oriented(a, adjoint):
    return a.conj().swapaxes(-1, -2) if adjoint else a


def test_determinant(rng, dtype):
    a = random(rng, dtype, 2, 3, 3)
    assert_allclose(run_op("MatrixDeterminant", a), (a[:, 0] * np.cross(a[:, 1], a[:, 2])).sum(1), 1e-5, strict=True)
    assert run_op("MatrixDeterminant", np.zeros((2, 0, 0), dtype)).tolist() == [1, 1]


@ADJOINT
def test_inverse(rng, dtype, adjoint):
    a = regular(rng, dtype)
    assert_allclose(run_op("MatrixInverse", a, adjoint=adjoint) @ oriented(a, adjoint), [np.eye(3)] * 2, atol=1e-6)


@ADJOINT
def test_solve(rng, dtype, adjoint):
    a, x = regular(rng, dtype), random(rng, dtype, 2, 3, 4)
    assert_allclose(run_op("MatrixSolve", a, oriented(a, adjoint) @ x, adjoint=adjoint), x, atol=1e-6, strict=True)


@ADJOINT
@pytest.mark.parametrize("lower", [False, True])
def test_triangular_solve_reads_one_triangle_and_broadcasts(rng, dtype, adjoint, lower):
    a, x = regular(rng, dtype)[:1], random(rng, dtype, 2, 3, 4)
    b = oriented(np.tril(a) if lower else np.triu(a), adjoint) @ x
    assert_allclose(run_op("MatrixTriangularSolve", a, b, lower=lower, adjoint=adjoint), x, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("op", "operands"),
    [
        ("MatrixDeterminant", [[[1, 2]]]),
        ("MatrixInverse", [[[1, 2], [2, 4]]]),
        ("MatrixSolve", [[[1, 2], [2, 4]], [[1], [1]]]),
        ("MatrixSolve", [[[1, 0], [0, 1]], [[1]]]),
        ("MatrixTriangularSolve", [[[1, 0], [0, 1]], [[1]]]),
    ],
)
def test_singular_and_misshapen_systems_are_refused(dtype, op, operands):
    with pytest.raises(InvalidArgumentError):
        run_op(op, *(np.array(each, dtype) for each in operands))


def test_a_singular_triangle_spoils_only_the_rows_that_depend_on_it(dtype):
    a = np.array([[[2, 0], [1, 0]], [[2, 0], [np.nan, 1]], [[2, 0], [1, 1]]], dtype)
    for count in (1, 2, 3):
        x = run_op("MatrixTriangularSolve", a[-count:], np.array([[4], [3]], dtype))[..., 0]
        assert x[:, 0].tolist() == [2] * count
        assert np.isfinite(x[:, 1]).tolist() == [False, False, True][-count:]
        assert x[-1, 1] == 1
