import numpy as np
import pytest
from numpy.testing import assert_array_equal

from graphs import Graph
from tailrace import TailraceError

X = np.arange(30, dtype="i").reshape(2, 3, 5) * 7 % 31 - 9


def reduced(op, start, axes):
    g, body = Graph(), Graph()
    reducer = g.function("reducer", "ab", body, [body.node(op, "a", "b", T="int32")])
    y = g.XlaReduce(g.placeholder("x", "int32"), start, dimensions_to_reduce=axes, reducer=reducer)
    return g.load().execute({"x": X}, y)


@pytest.mark.parametrize("axes", [(0,), (2,), (2, 0), (0, 1, 2), ()])
@pytest.mark.parametrize(
    ("op", "combine", "start"), [("AddV2", np.add, 0), ("Maximum", np.maximum, -99), ("BitwiseXor", np.bitwise_xor, 0)]
)
def test_reduce(op, combine, start, axes):
    assert_array_equal(reduced(op, start, axes), combine.reduce(X, axes, np.int32), strict=True)


@pytest.mark.parametrize("op", ["AddV2", "BitwiseXor"])
def test_an_axis_out_of_range_is_refused(op):
    with pytest.raises(TailraceError):
        reduced(op, 0, [3])


def test_variadic_reduce_of_the_least_and_the_most():
    g, body = Graph(), Graph()
    reducer = g.function(
        "extremes", "abcd", body, [body.Minimum("a", "c", T="int32"), body.Maximum("b", "d", T="int32")]
    )
    y = g.XlaVariadicReduce(X, 2 * X, 99, -99, N=2, T="int32", dimensions_to_reduce=[1], reducer=reducer)
    assert_array_equal(g.load().execute({}, [y, f"{y}:1"]), [X.min(1), 2 * X.max(1)], strict=True)
