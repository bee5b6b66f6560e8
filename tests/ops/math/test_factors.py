import numpy as np
import pytest

from graphs import Graph, run_op

DTYPES = [("float32", 2e-4), ("float64", 1e-12)]


def natively(op, *inputs, **attrs):
    g = Graph()
    feeds = {f"x{i}": x for i, x in enumerate(inputs)}
    node = getattr(g, op)(
        *(g.placeholder(name, x.dtype.name) for name, x in feeds.items()), T=inputs[0].dtype.name, **attrs
    )
    model = g.load()
    assert [step.kernel for step in model.profile(feeds, node).steps] != ["NumPy"]
    return model.execute(feeds, [f"{node}:0", f"{node}:1"] if op == "Lu" else node)


@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES)
@pytest.mark.parametrize(("size", "columns"), [(1, 1), (7, 1), (8, 3), (29, 1), (70, 37)])
@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("adjoint", [True, False])
def test_a_triangular_system_ignores_the_other_triangle(isa, rng, dtype, tolerance, size, columns, lower, adjoint):
    whole = (rng.normal(size=(3, size, size)) / size + np.eye(size)).astype(dtype) + np.eye(size, dtype=dtype) * 3
    right = rng.normal(size=(3, size, columns)).astype(dtype)
    kept = np.tri(size, dtype=bool) if lower else np.tri(size, dtype=bool).T
    x = natively(
        "MatrixTriangularSolve", np.where(kept, whole, np.nan).astype(dtype), right, lower=lower, adjoint=adjoint
    )
    triangle = whole * kept
    np.testing.assert_allclose((triangle.swapaxes(1, 2) if adjoint else triangle) @ x, right, atol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES)
@pytest.mark.parametrize("size", [1, 5, 8, 9, 75])
def test_cholesky_reads_the_lower_triangle_and_spoils_one_matrix_only(isa, rng, dtype, tolerance, size):
    root = rng.normal(size=(3, size, size))
    x = (root @ root.swapaxes(1, 2) / size + np.eye(size)).astype(dtype)
    expected = np.linalg.cholesky(x)
    x[1, -1, -1], expected[1] = -1, np.tril(np.full((size, size), np.nan))
    np.testing.assert_allclose(natively("Cholesky", np.tril(x)), expected, atol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES)
@pytest.mark.parametrize("size", [1, 2, 19])
def test_lu_factors_the_permuted_rows(rng, dtype, tolerance, size):
    x = rng.normal(size=(2, size, size)).astype(dtype)
    factors, order = natively("Lu", x)
    product = (np.tril(factors, -1) + np.eye(size)) @ np.triu(factors)
    np.testing.assert_allclose(product, np.take_along_axis(x, order[..., None], 1), atol=tolerance)
    assert abs(np.tril(factors, -1)).max() <= 1


@pytest.mark.parametrize("size", [1, 2, 3, 40])
def test_a_tridiagonal_system_pivots(rng, size):
    bands, right = rng.normal(size=(3, size)), rng.normal(size=(size, 2))
    matrix = np.diag(bands[0, :-1], 1) + np.diag(bands[1]) + np.diag(bands[2, 1:], -1)
    np.testing.assert_allclose(matrix @ natively("TridiagonalSolve", bands, right), right, atol=1e-9)


def test_a_logarithm_needs_no_eigenvectors():
    linalg = pytest.importorskip("scipy.linalg")
    x = np.array([[[2, 1], [0, 2]], [[1, 2j], [3, 4]]], np.complex128)
    np.testing.assert_allclose([linalg.expm(each) for each in run_op("MatrixLogarithm", x)], x, atol=1e-12)


@pytest.mark.parametrize(
    ("op", "exact"),
    [
        ("Exp", np.exp),
        ("Tanh", np.tanh),
        ("Sigmoid", lambda x: 1 / (1 + np.exp(-x))),
        ("Elu", lambda x: np.where(x < 0, np.expm1(x), x)),
    ],
)
def test_activations_of_float64_keep_its_precision(isa, rng, op, exact):
    spread = rng.normal(size=4000) * 10.0 ** rng.integers(-12, 3, 4000)
    x = np.concatenate([spread, [0, -0.0, 709.7, 709.9, -708, -800, 1e300, -1e300, np.inf, -np.inf, np.nan]])
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(natively(op, x), exact(x), rtol=1e-15, atol=1e-307)


@pytest.mark.parametrize(("op", "side"), [("LowerBound", "left"), ("UpperBound", "right")])
@pytest.mark.parametrize("length", [1, 2, 33])
def test_many_searches_in_each_ordered_row(rng, op, side, length):
    rows, values = np.sort(rng.integers(0, 9, (3, length))), rng.integers(-1, 10, (3, 45))
    expected = [np.searchsorted(row, each, side) for row, each in zip(rows, values)]
    np.testing.assert_array_equal(run_op(op, rows, values), expected)
