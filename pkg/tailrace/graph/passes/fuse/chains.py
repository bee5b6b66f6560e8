"""Joins a depthwise layer to the pointwise one after it, and to the convolution before it."""

from tailrace.graph.ir import Node, Value
from tailrace.graph.passes.patterns import op
from tailrace.graph.passes.rewriting import Rewrite, Rules
from tailrace.ops.nn.layers import CHAIN, LAYER, Layer

RULES = Rules()


def _is_depthwise(layer: Layer) -> bool:
    return layer.groups > 1


def _is_planar(layer: Layer) -> bool:
    return layer.window is not None and layer.rank == 4


@RULES.match(op(LAYER, op(f"{LAYER} {CHAIN}", name="source")))
def extend_chain(build: Rewrite, source: Node) -> Value | None:
    node = build.node
    layer = node.attrs["layer"]
    if len(source.inputs) > 1 or not _is_planar(layer):
        return None
    earlier = source.attrs["layers"] if source.op == CHAIN else (source.attrs["layer"],)
    if _is_depthwise(layer):
        joins = len(earlier) == 1 and _is_planar(earlier[0]) and not _is_depthwise(earlier[0])
    else:
        joins = _is_depthwise(earlier[-1]) and _is_planar(earlier[-1]) and layer.window.sizes == (1, 1)
    if not joins:
        return None
    chained = build(CHAIN, source.inputs[0], *node.inputs[1:], layers=(*earlier, layer))
    assert chained.node is not None
    chained.node.name, chained.node.label = source.name, f"{source.label}+{node.label}"
    return chained
