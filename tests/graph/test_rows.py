"""The layers before a slice compute only the rows that it keeps."""

import numpy as np
import pytest

from graphs import Graph
from spellings import Floats
from tailrace import InvalidArgumentError
from unrewritten import node_by_node

BATCH, LENGTH, WIDTH = 2, 9, 20
RNG = np.random.default_rng(0)
X = RNG.standard_normal((BATCH, LENGTH, WIDTH), np.float32)
SLICES = {
    "first": (0, 1, {"shrink_axis_mask": 2}, 1),
    "last": (-1, 0, {"shrink_axis_mask": 2}, 1),
    "an index with a mask that it ignores": (3, 4, {"shrink_axis_mask": 2, "begin_mask": 3}, 1),
    "range": (2, 5, {}, 3),
    "tail": (-4, 0, {"end_mask": 3}, 4),
    "head": (7, -7, {"begin_mask": 3}, 2),
    "none": (5, 2, {}, 0),
}


def dense(g, x):
    return g.BatchMatMulV2(x, RNG.standard_normal((WIDTH, WIDTH), np.float32) / 4)


def block(g, length):
    """The input of its second layer is also the residual of its third."""
    x = g.Tanh(dense(g, g.placeholder("x", "float32", (None, length, WIDTH))), name="middle")
    return g.Maximum(g.AddV2(dense(g, g.Relu(dense(g, x))), x), RNG.standard_normal((1, WIDTH), np.float32))


def cut(g, x, start, stop, masks):
    return g.StridedSlice(x, [0, start], [0, stop], [1, 1], name="y", **{"begin_mask": 1, "end_mask": 1, **masks})


def rows_of_layers(g, fetches):
    model = g.load()
    expected = node_by_node(g, {"x": X})
    for name, result in zip(fetches, model.execute({"x": X}, fetches)):
        np.testing.assert_allclose(result, expected[name], rtol=1e-4, atol=1e-5, strict=True)
    steps = model.profile({"x": X}, fetches, runs=1).steps
    return [step.inputs[0].shape[1] for step in steps if step.kernel.startswith("PackedLayer")]


@pytest.mark.parametrize("length", [LENGTH, None])
@pytest.mark.parametrize("name", SLICES)
def test_layers_get_only_the_rows_that_are_kept(name, length):
    *bounds, kept = SLICES[name]
    g = Graph()
    cut(g, block(g, length), *bounds)
    assert rows_of_layers(g, ["y"]) == [kept] * 3


def test_a_value_with_another_use_stays_whole():
    g = Graph()
    cut(g, block(g, None), 0, 1, {})
    assert rows_of_layers(g, ["y", "middle"]) == [LENGTH, 1, 1]


def test_a_constant_with_rows_is_cut_too():
    g = Graph()
    cut(g, g.Mul(block(g, LENGTH), X[0]), 2, 4, {})
    assert rows_of_layers(g, ["y"]) == [2] * 3


@pytest.mark.parametrize(("axis", "rows"), [(-1, 2), (1, LENGTH)])
def test_a_slice_passes_a_normalisation_of_each_row(axis, rows):
    g = Graph()
    f = Floats(g)
    x = f.Tanh(block(g, LENGTH))
    scale = f.Rsqrt(f.AddV2(f.mean(f.Square(x), [axis]), np.float32(1e-3)))
    cut(g, dense(g, f.Mul(f.Mul(x, scale), X[0, 0])), 2, 4, {})
    assert rows_of_layers(g, ["y"]) == [rows] * 3 + [2]


def test_an_op_that_mixes_rows_gets_all():
    g = Graph()
    cut(g, dense(g, g.Cumsum(block(g, None), 1)), 2, 4, {})
    assert rows_of_layers(g, ["y"]) == [LENGTH] * 3 + [2]


@pytest.mark.parametrize("index", [LENGTH, -LENGTH - 1])
def test_an_index_out_of_range_is_refused(index):
    g = Graph()
    cut(g, block(g, None), index, index + 1, {"shrink_axis_mask": 2})
    with pytest.raises(InvalidArgumentError, match="out of range"):
        g.load().execute({"x": X}, "y")
