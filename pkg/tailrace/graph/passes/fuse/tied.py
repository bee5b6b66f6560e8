"""Lets an embedding read its rows from the packed weights of an output layer that has the same matrix."""

from tailrace.graph.ir import Block, Node, Value
from tailrace.graph.passes.patterns import anything, integers, op, weight
from tailrace.graph.passes.rewriting import Rewrite, Rules
from tailrace.ops.nn.layers import LAYER, LAYER_ROWS, Layer

# A packed row is slower to read than a plain one, so a second copy is better unless it is large.
_LEAST_WEIGHTS = 1 << 20
_LEAST_ROWS = 64


def tying_embeddings(block: Block) -> Rules:
    rules = Rules()
    layers = {id(node.attrs["layer"].weights): node.attrs["layer"] for node in block.walk() if _may_be_tied(node)}
    if not layers:
        return rules

    @rules.match(op("GatherV2", weight("table"), anything("ids"), integers("axis")))
    def gather_packed(build: Rewrite, table: Value, ids: Value, axis: int) -> Value | None:
        layer = layers.get(id(table.tensor))
        if layer is None or axis not in (0, -2) or build.node.attrs["batch_dims"]:
            return None
        return build(LAYER_ROWS, ids, layer=layer)

    return rules


def _may_be_tied(node: Node) -> bool:
    if node.op != LAYER:
        return False
    layer: Layer = node.attrs["layer"]
    if layer.window is not None or layer.axes != (1, 0) or layer.scales is not None:
        return False
    return layer.outputs >= _LEAST_ROWS and layer.inputs * layer.outputs >= _LEAST_WEIGHTS
