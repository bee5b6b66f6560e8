"""The product kernels, for every dtype and layout, against NumPy. Small whole numbers make each result exact."""

from itertools import product

import numpy as np
import pytest

from graphs import Graph, run_op
from tailrace import InvalidArgumentError

DTYPES = ["float32", "float64", "int32", "int64", "int8", "uint16", "complex64", "complex128"]


def whole(rng, dtype, *shape):
    """Integers fill their range, and so wrap around."""
    if np.dtype(dtype).kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    real, imaginary = rng.integers(-3, 4, (2, *shape))
    return np.asarray(real + 1j * imaginary if "complex" in dtype else real).astype(dtype)


def native(op, dtype, count, **attrs):
    """A function that runs the op, and checks once that NumPy has no part in it."""
    g = Graph()
    names = [g.placeholder(f"x{i}", dtype) for i in range(count)]
    node = g.node(op, *names, T=dtype, **attrs)
    model = g.load(threads=2)

    def run(*inputs):
        feeds = dict(zip(names, inputs))
        assert model.profile(feeds, node, runs=1).steps[-1].kernel in ("MatMul", "Contraction")
        return model.execute(feeds, node)

    return run


def assert_same(result, expected, case=""):
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape), case
    np.testing.assert_array_equal(result, expected, err_msg=str(case))


@pytest.mark.parametrize("dtype", DTYPES)
def test_batches_with_adjoints(isa, rng, dtype):
    sizes = [(300, 4, 4, 4), (90, 3, 3, 1), (70, 1, 5, 1), (3, 1, 200, 1), (2, 9, 70, 3), (2, 5, 37, 41), (2, 0, 3, 2)]
    sizes += [(1, 8, 300, 85), (1, 37, 270, 115), (1, 400, 21, 150), (1, 1, 20, 1100), (1, 5, 4200, 1), (2, 2, 0, 3)]
    for left, right in product([False, True], repeat=2):
        run = native("BatchMatMulV2", dtype, 2, adj_x=left, adj_y=right)
        for batch, m, k, n in sizes:
            a, b = whole(rng, dtype, batch, m, k), whole(rng, dtype, batch, k, n)
            inputs = [x.swapaxes(1, 2).conj() if flips else x for x, flips in ((a, left), (b, right))]
            assert_same(run(*inputs), a @ b, (batch, m, k, n, left, right))


@pytest.mark.parametrize("dtype", ["float32", "int64", "uint8", "complex64"])
def test_random_equations(rng, dtype):
    for _ in range(120):
        sizes = dict(zip("abcde", rng.permutation([rng.choice([1, 4]), 2, 3, rng.choice([5, 7]), 35])))
        terms = ["".join(rng.choice([*sizes], rng.integers(5), replace=False)) for _ in range(rng.choice([1, 2, 2, 2]))]
        if rng.random() < 0.2:
            terms[0] += terms[0][:1]
        labels = sorted(set("".join(terms)))
        equation = f"{','.join(terms)}->{''.join(rng.permutation(labels)[: rng.integers(len(labels) + 1)])}"
        inputs = [whole(rng, dtype, *map(sizes.get, term)) for term in terms]
        result = native("Einsum", dtype, len(terms), equation=equation)(*inputs)
        assert_same(result, np.asarray(np.einsum(equation, *inputs)), (equation, sizes))


@pytest.mark.parametrize("dtype", ["float32", "int16", "complex128"])
def test_an_output_that_repeats_a_label(rng, dtype):
    a, b = whole(rng, dtype, 3, 5), whole(rng, dtype, 5, 4)
    assert_same(run_op("Einsum", a[0], equation="a->aa"), np.diag(a[0]))
    assert_same(run_op("Einsum", a, b, equation="ab,bc->acc"), (a @ b)[..., None] * np.eye(4, dtype=dtype))


def test_only_an_ellipsis_broadcasts(rng):
    a, b = whole(rng, "float32", 2, 1, 3), whole(rng, "float32", 4, 3)
    assert_same(run_op("Einsum", a, b, equation="...a,...a->..."), (a * b).sum(-1))
    assert_same(run_op("Einsum", b, a, equation="...a,...a->..."), (a * b).sum(-1))
    with pytest.raises(InvalidArgumentError, match="sizes 1 and 4"):
        run_op("Einsum", a[0], b, equation="ba,ba->b")
    with pytest.raises(InvalidArgumentError, match="no ellipsis"):
        run_op("Einsum", a, equation="...a->a")


def test_a_lone_label_is_summed_first():
    g = Graph()
    y = g.Einsum(g.placeholder("a"), g.placeholder("b"), equation="a...b,bc->...", T="float32")
    feeds = {"a": np.ones((2, 3, 4), "f"), "b": np.ones((4, 5), "f")}
    assert [step.op for step in g.load().profile(feeds, y, runs=1).steps] == ["Sum", "Sum", "Einsum"]
    assert g.load().execute(feeds, y).tolist() == [40] * 3


def test_small_integers_with_a_wider_result(rng):
    a, b = whole(rng, "int8", 2, 5, 40), whole(rng, "uint8", 40, 19)
    assert_same(run_op("BatchMatMulV3", a, b, Tout="int32"), a.astype("i") @ b.astype("i"))
    assert_same(run_op("BatchMatMulV3", a, b, Tout="float32"), a.astype("f") @ b.astype("f"))
