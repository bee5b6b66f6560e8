"""Matrix products and Einsum against NumPy in float64."""

from itertools import product

import numpy as np
import pytest

from graphs import run_op
from tailrace import InvalidArgumentError

pytestmark = pytest.mark.parametrize("constant", [(1,), (0,), ()], ids=["constant right", "constant left", "fed"])
FLAGS = list(product([False, True], repeat=2))
EQUATIONS = """
    ab,bc->ac ab,cb->ac ba,bc->ac ab,bc->ca abc,cd->abd abc,cde->abde abcd,cde->abe abcd,dce->abe abc,dec->abed
    aecd,abcd->acbe acbe,aecd->abcd abc,acd->abd ...b,bc->...c ...ab,...bc->...ac a...b,bc->a...c a,a-> a,b->ab
    ab,b->a a,ab->b ab,ab->ab ab,ab->a ab,cd->ad aab,bc->ac ab->ba aa->a abc->b
    aa-> ...ab->b...a ...ab,...c->...ac abc,cbd->ad abc,dbc->adb bac,bdc->adc ab,cd->acbd abc,abd->dca ba,ba->a
"""


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def flipped(x, wanted):
    return np.conj(x.swapaxes(-1, -2)) if wanted else x


def check(op, inputs, expected, constant, **attrs):
    case = f"{[item.shape for item in inputs]} {attrs}"
    result = run_op(op, *inputs, constant=constant, **attrs)
    assert (result.dtype, result.shape) == (inputs[0].dtype, expected.shape), case
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-5 * np.abs(expected).max(initial=1), err_msg=case)
    np.testing.assert_array_equal(run_op(op, *inputs, constant=constant, threads=3, **attrs), result, err_msg=case)


@pytest.mark.parametrize(("left", "right"), FLAGS)
def test_matmul(isa, rng, constant, left, right):
    small = [(1, 1, 1), (1, 37, 1), (5, 1, 7), (6, 16, 16), (7, 9, 33), (13, 70, 15), (29, 3, 65)]
    large, empty = [(1, 600, 515), (601, 40, 50), (40, 1100, 70), (900, 130, 1)], [(0, 3, 4), (3, 0, 4), (3, 4, 0)]
    for rows, depth, columns in small + large + empty:
        a, b = normal(rng, rows, depth), normal(rng, depth, columns)
        inputs = [flipped(a, left), flipped(b, right)]
        check("MatMul", inputs, a.astype(float) @ b, constant, transpose_a=left, transpose_b=right)


@pytest.mark.parametrize(("left", "right"), FLAGS)
@pytest.mark.parametrize("op", ["BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"])
def test_batch_matmul(isa, rng, constant, op, left, right):
    batches = [((), ()), ((3,), (3,)), ((2, 9), (2, 9)), ((0,), (0,))]
    if op != "BatchMatMul":
        batches += [((2, 3), ()), ((), (4,)), ((2, 1), (3,)), ((1, 3, 1), (2, 1, 2)), ((0,), ()), ((1,), (0,))]
    attrs = {"adj_x": left, "adj_y": right, **({"Tout": "float32"} if op.endswith("3") else {})}
    for first, second in batches:
        rows, depth, columns = rng.choice([1, 2, 7, 17, 50], 3)
        a, b = normal(rng, *first, rows, depth), normal(rng, *second, depth, columns)
        check(op, [flipped(a, left), flipped(b, right)], a.astype(float) @ b, constant, **attrs)


@pytest.mark.parametrize("equation", EQUATIONS.split())
def test_einsum(isa, rng, constant, equation):
    for dims in [(3, 7, 5, 18, 4), (2, 1, 33, 1, 9), (0, 2, 3, 4, 5), (2, 0, 3, 4, 5), (2, 3, 0, 4, 5)]:
        sizes, terms = dict(zip("abcdexy", (*dims, 2, 3))), equation.split("->")[0].replace("...", "xy").split(",")
        inputs = [normal(rng, *map(sizes.get, term)) for term in terms]
        expected = np.einsum(equation, *(item.astype(float) for item in inputs))
        check("Einsum", inputs, expected, constant, equation=equation)


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int32, np.int64, np.complex64])
def test_other_dtypes(rng, constant, dtype):
    a, b = (rng.integers(-4, 5, shape).astype(dtype) for shape in [(3, 5), (5, 4)])
    if dtype is np.complex64:
        a, b = a * dtype(1 + 2j), b * dtype(2 - 1j)
    check("MatMul", [a.T, b], a @ b, constant, transpose_a=True)
    check("BatchMatMulV2", [a[None], flipped(b, True)], (a @ b)[None], constant, adj_y=True)
    check("Einsum", [a, b], a @ b, constant, equation="ab,bc->ac")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("op", "first", "second", "attrs"),
    [
        ("MatMul", (2, 3), (4, 5), {}),
        ("MatMul", (2, 3), (3, 5), {"transpose_b": True}),
        ("MatMul", (3,), (3, 5), {}),
        ("MatMul", (2, 3), (3,), {}),
        ("MatMul", (1, 2, 3), (3, 5), {}),
        ("MatMul", (0, 3), (4, 5), {}),
        ("BatchMatMul", (1, 2, 3), (4, 3, 5), {}),
        ("BatchMatMulV2", (2, 2, 3), (4, 3, 5), {}),
        ("BatchMatMulV2", (2, 2, 3), (4, 5), {}),
        ("BatchMatMulV2", (3,), (3, 5), {}),
        ("Einsum", (2, 3), (4, 5), {"equation": "ab,bc->ac"}),
        ("Einsum", (2, 1), (4, 5), {"equation": "ab,bc->ac"}),
        ("Einsum", (1, 2, 3), (3, 5), {"equation": "ab,bc->ac"}),
        ("Einsum", (2, 3, 4), (4, 3, 5), {"equation": "abc,bcd->ad"}),
        ("Einsum", (2, 3), (3, 5), {"equation": "ab,bc->ad"}),
        ("Einsum", (2, 3), (3, 5), {"equation": "ab,bc"}),
        ("Einsum", (2, 3), (3, 5), {"equation": "ab->a"}),
    ],
    ids=str,
)
def test_misfits_are_refused(constant, dtype, op, first, second, attrs):
    with pytest.raises(InvalidArgumentError, match=f"node '{op}_"):
        run_op(op, np.ones(first, dtype), np.ones(second, dtype), constant=constant, **attrs)


def test_mixed_dtypes_are_refused(rng, constant):
    with pytest.raises(InvalidArgumentError, match="node 'MatMul_"):
        run_op("MatMul", np.ones((2, 3), np.int32), normal(rng, 3, 4), constant=constant)
