import numpy as np
import pytest

import tailrace
from tailrace.formats.builder import NodeBuilder
from tailrace.formats.builder.arrays import index, reshape, size_of, where
from tailrace.formats.definitions import ModelDef, SignatureDef

X = np.arange(12, dtype=np.float32).reshape(2, 6)


def run(graph, tensor):
    model = tailrace.Model(ModelDef("test", graph.finish(), {"serving_default": SignatureDef({}, {})}, {}, {}))
    return model.execute({"x": X}, f"{tensor.ref.node}:{tensor.ref.position}")


@pytest.fixture
def x():
    graph = NodeBuilder(1000)
    return graph.placeholder(graph.new_name("x"), "float32", (None, 6))


def test_tensors_know_their_dtypes_and_shapes(x):
    y = index(reshape(1 - x * 2, [size_of(x, 0), 2, 3]), Ellipsis, None, slice(1, None))
    assert (y.dtype, y.shape) == ("float32", (None, 2, 1, 2))
    np.testing.assert_array_equal(run(x.graph, y), (1 - X * 2).reshape(2, 2, 3)[..., None, 1:])


def test_a_choice_takes_numbers(x):
    y = where(x.graph.op("Less", x, 3.0), -1, x)
    np.testing.assert_array_equal(run(x.graph, y), np.where(X < 3, -1, X))


def test_nested_loops_use_outer_tensors(x):
    graph = x.graph

    def add_row(row, state):
        return graph.repeat(3, state, lambda _, inner: [inner[0] + index(x, row)])

    (total,) = graph.repeat(size_of(x, 0), [graph.tensor(np.zeros(6, np.float32))], add_row)
    assert total.shape == (6,)
    np.testing.assert_array_equal(run(graph, total), 3 * X.sum(axis=0))


def test_the_number_of_nodes_is_limited(x):
    with pytest.raises(tailrace.LimitError, match="1,000 nodes"):
        for _ in range(1000):
            x = -x
