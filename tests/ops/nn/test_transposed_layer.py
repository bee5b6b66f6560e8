"""A transposed convolution whose filter is packed once, against the one that is fed it."""

import numpy as np
import pytest

from graphs import Graph, run_op
from tailrace.formats.definitions import StoredTensor
from tailrace.ops.nn.convolution import convolution_window
from tailrace.ops.nn.transposed import TRANSPOSED_LAYER
from tailrace.ops.nn.window import output_sizes


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("outputs", [2, 21])
@pytest.mark.parametrize(
    ("sizes", "strides", "dilations"),
    [
        ((3, 4), (2, 2), (1, 1)),
        ((2, 5), (3, 2), (1, 1)),
        ((3, 3), (1, 4), (2, 2)),
        ((3, 2, 3), (2, 1, 2), (1, 1, 1)),
    ],
)
def test_it_gives_the_same_and_keeps_its_filter(isa, rng, sizes, strides, dilations, outputs, padding):
    rank = len(sizes)
    attrs = {"strides": [1, *strides, 1], "padding": padding, "dilations": [1, *dilations, 1]}
    window = convolution_window(rank, **attrs, explicit_paddings=())
    weights = np.float32(rng.normal(size=(*sizes, outputs, 40)))
    stored = StoredTensor.of(weights.copy())
    g = Graph()
    output = g.node(
        TRANSPOSED_LAYER, g.placeholder("shape", "int32"), g.placeholder("x"), weights=stored, window=window
    )
    model = g.load()
    for dims in ([7, 8, 9][:rank], [10, 11, 6][:rank]):
        shape = [2, *dims, outputs]
        x = np.float32(rng.normal(size=(2, *output_sizes(window._replace(sizes=sizes), dims), 40)))
        fed = run_op("Conv2DBackpropInput" if rank == 2 else "Conv3DBackpropInputV2", shape, weights, x, **attrs)
        assert np.array_equal(model.execute({"shape": shape, "x": x}, output), fed)
    assert stored.is_packed
    assert np.array_equal(stored.read(), weights)
