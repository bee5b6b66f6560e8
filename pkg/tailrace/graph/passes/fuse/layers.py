"""Makes a layer of each convolution and product that has constant float32 weights."""

import numpy as np

from tailrace.graph.facts import facts_of, known_shape
from tailrace.graph.ir import Node, Value
from tailrace.graph.passes.patterns import anything, integers, op, weight
from tailrace.graph.passes.rewriting import Rewrite, Rules
from tailrace.ops.math.matmul import parse_equation
from tailrace.ops.nn.convolution import FORWARD, TRANSPOSED, convolution_window
from tailrace.ops.nn.layers import LAYER, Layer
from tailrace.ops.nn.transposed import TRANSPOSED_LAYER
from tailrace.runtime.store import plain_matrix

RULES = Rules()
_MOST_PADDING = 1 << 16
_X = anything("x")
_WEIGHTS = weight("weights")
_PADDED = op("Pad", _X, integers("pads"), shared=True)


def _are_spatial(pads: list[list[int]], rank: int) -> bool:
    if np.shape(pads) != (rank + 2, 2) or any(pads[0]) or any(pads[-1]):
        return False
    return all(0 <= size < _MOST_PADDING for pair in pads for size in pair)


@RULES.match(op(" ".join(FORWARD), _PADDED | _X, _WEIGHTS))
def pack_convolution(build: Rewrite, x: Value, weights: Value, pads: list[list[int]] | None = None) -> Value | None:
    node = build.node
    rank, attrs = FORWARD[node.op], node.attrs
    if len(weights.shape) != rank + 2 or attrs["data_format"] not in ("NHWC", "NDHWC"):
        return None
    if pads is not None and not _are_spatial(pads, rank):
        return None
    *sizes, inputs, outputs = weights.shape
    window = convolution_window(
        rank, attrs["strides"], attrs["padding"], attrs["dilations"], attrs["explicit_paddings"]
    )
    if pads is not None:
        joined = ((own[0] + more[0], own[1] + more[1]) for own, more in zip(window.pads, pads[1:-1]))
        window = window._replace(pads=tuple(joined))
    assert weights.tensor is not None
    layer = Layer(weights.tensor, window._replace(sizes=tuple(sizes)), rank + 2, (inputs,), (outputs,))
    facts_of(node.outputs[0])  # which the layer takes over, for the next one
    layer = layer._replace(image=(known_shape(x) or ())[1:])
    if node.op == "DepthwiseConv2dNative":
        layer = layer._replace(input_dims=(1,), output_dims=(inputs * outputs,), groups=inputs)
    return build(LAYER, x, layer=layer)


def matrix_layer(node: Node, x: Value, weights: Value) -> Layer | None:
    flags = ("transpose_a", "transpose_b") if node.op == "MatMul" else ("adj_x", "adj_y")
    left, right = (node.attrs[name] for name in flags)
    rank = len(weights.shape)
    if left or rank < 2:
        return None
    # Axes of length 1 in front of the matrix change nothing, if the input has as many.
    if rank > 2 and (node.op == "MatMul" or set(weights.shape[:-2]) != {1} or len(known_shape(x) or ()) < rank):
        return None
    rows, columns = weights.shape[-2:]
    inputs, outputs = (columns, rows) if right else (rows, columns)
    assert weights.tensor is not None
    matrix, is_transposed = plain_matrix(weights.tensor) if min(rows, columns) > 1 else (weights.tensor, False)
    if matrix is not weights.tensor:
        rank = 2
    axes = (*range(rank - 2), rank - 1, rank - 2) if is_transposed != right else None
    return Layer(matrix, None, 2, (inputs,), (outputs,), node.op != "MatMul", axes=axes)


def einsum_layer(node: Node, weights: Value) -> Layer | None:
    terms, out = parse_equation(node.attrs["equation"])
    if len(terms) != 2 or len(node.inputs) != 2:
        return None
    source, stored = terms
    summed = "".join(label for label in source if label in stored)
    kept = source.removesuffix(summed)
    made = out.removeprefix(kept)
    if not summed or not made or kept + summed != source or kept + made != out or "." in stored + kept[1:]:
        return None
    if sorted(summed + made) != sorted(stored) or len({*source, *made}) != len(source + made):
        return None
    if len(stored) != len(weights.shape):
        return None
    sizes = dict(zip(stored, weights.shape))
    inputs, outputs = (tuple(sizes[label] for label in part) for part in (summed, made))
    assert weights.tensor is not None
    layer = Layer(weights.tensor, None, len(source.lstrip(".")), inputs, outputs, "." in source)
    return layer._replace(axes=tuple(map(stored.index, summed + made)))


@RULES.match(op("MatMul BatchMatMulV2 BatchMatMulV3 Einsum", _X, _WEIGHTS))
def pack_product(build: Rewrite, x: Value, weights: Value) -> Value | None:
    node = build.node
    if node.attrs.get("Tout", "float32") != "float32":
        return None
    layer = einsum_layer(node, weights) if node.op == "Einsum" else matrix_layer(node, x, weights)
    return None if layer is None else build(LAYER, x, layer=layer)


@RULES.match(op("Conv2DBackpropInput", integers("shape"), _WEIGHTS, _X))
def pack_upsampling(build: Rewrite, shape: list[int], weights: Value, x: Value) -> Value | None:
    """Windows that do not overlap are a product for each pixel, whose outputs then spread over a block."""
    attrs = build.node.attrs
    if np.shape(shape) != (4,) or len(weights.shape) != 4 or attrs["padding"] not in ("SAME", "VALID"):
        return None
    (batch, height, width, channels), (size, _, _, inputs) = shape, weights.shape
    is_plain = attrs["data_format"] == "NHWC" and set(attrs["dilations"]) == {1} and min(shape) > 0 and size > 1
    if not is_plain or weights.shape[1:3] != (size, channels) or list(attrs["strides"]) != [1, size, size, 1]:
        return None
    if height % size or width % size:
        return None
    assert weights.tensor is not None
    x = build("EnsureShape", x, shape=(batch, height // size, width // size, inputs))
    layer = Layer(weights.tensor, None, 4, (inputs,), (size * size * channels,), axes=(3, 0, 1, 2))
    return build("DepthToSpace", build(LAYER, x, layer=layer), block_size=size)


@RULES.match(op(" ".join(TRANSPOSED), anything("sizes"), _WEIGHTS, _X))
def pack_transposed_convolution(build: Rewrite, sizes: Value, weights: Value, x: Value) -> Value | None:
    rank, attrs = TRANSPOSED[build.node.op], build.node.attrs
    if len(weights.shape) != rank + 2 or attrs["data_format"] not in ("NHWC", "NDHWC"):
        return None
    window = convolution_window(
        rank, attrs["strides"], attrs["padding"], attrs["dilations"], attrs["explicit_paddings"]
    )
    return build(TRANSPOSED_LAYER, sizes, x, weights=weights.tensor, window=window)
