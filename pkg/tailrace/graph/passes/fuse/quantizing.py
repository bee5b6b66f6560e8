"""Makes int8 layers of the products that gain by it, for a host that asks for that precision."""

import numpy as np

from tailrace.graph.ir import Node, Value
from tailrace.graph.passes.rewriting import Rewrite, Rules
from tailrace.ops.nn.int8 import matrix_of
from tailrace.ops.nn.layers import INT8_LAYER, LAYER, LAYER_ROWS, MOST_INT8_DEPTH, Layer

RULES = Rules()
# Each input is quantised and each output scaled, which a product must be wide and deep enough to pay for.
_LEAST_INPUTS, _LEAST_OUTPUTS, _LEAST_WEIGHTS = 64, 32, 1 << 14
_SAMPLED_OUTPUTS = 16
_MOST_SPREAD = 64  # of an output's largest weight over its median one, which then gets a code of 2


def _is_sensitive(layer: Layer) -> bool:
    """Whether a few inputs have weights that dwarf the others, as when features have different units."""
    sample = np.abs(matrix_of(layer)[:, :: layer.outputs // _SAMPLED_OUTPUTS])
    nonzero = np.count_nonzero(sample)
    return bool(2 * np.count_nonzero(sample > sample.max(axis=0) / _MOST_SPREAD) < nonzero)


def _suits(layer: Layer) -> bool:
    """Convolutions do not: their networks lose far more than they gain."""
    if layer.window is not None or not _LEAST_INPUTS <= layer.inputs <= MOST_INT8_DEPTH:
        return False
    if layer.outputs < _LEAST_OUTPUTS or layer.inputs * layer.outputs < _LEAST_WEIGHTS:
        return False
    return not _is_sensitive(layer)


@RULES.on(LAYER)
def quantize_layer(node: Node, build: Rewrite) -> Value | None:
    layer: Layer = node.attrs["layer"]
    return build(INT8_LAYER, *node.inputs, layer=layer) if _suits(layer) else None


@RULES.on(LAYER_ROWS)
def untie_embedding(node: Node, build: Rewrite) -> Value | None:
    """Its layer has no float32 form to read from, so it reads the weights themselves."""
    layer: Layer = node.attrs["layer"]
    if not _suits(layer):
        return None
    return build("GatherV2", build.constant(layer.weights), node.inputs[0], build.integers(0), Tparams="float32")
