"""Runs a product of 8-bit integers with constant weights on the 8-bit kernels, which give the same int32."""

from tailrace.graph.ir import Node, Value
from tailrace.graph.passes.fuse.layers import einsum_layer, matrix_layer
from tailrace.graph.passes.rewriting import Rewrite, Rules
from tailrace.ops.nn.layers import INT8_PRODUCT, MOST_INT8_DEPTH

RULES = Rules()
_BYTES = ("int8", "uint8")


def _before_widening(value: Value) -> Value:
    node = value.node
    if node is not None and node.op == "Cast" and value.dtype == "int32" and node.inputs[0].dtype in _BYTES:
        return node.inputs[0]
    return value


def _fit_int8(weights: Value) -> bool:
    """Folding may have widened them already."""
    if not weights.is_constant or not weights.size or weights.dtype not in (*_BYTES, "int32"):
        return False
    if weights.dtype == "int8":
        return True
    array = weights.array
    return bool(array.min() >= -128 and array.max() <= 127)


@RULES.on("MatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum")
def multiply_bytes(node: Node, build: Rewrite) -> Value | None:
    if len(node.inputs) != 2 or node.attrs.get("Tout", node.inputs[1].dtype) != "int32":
        return None
    x, weights = map(_before_widening, node.inputs)
    if x.dtype not in _BYTES or not _fit_int8(weights):
        return None
    layer = einsum_layer(node, weights) if node.op == "Einsum" else matrix_layer(node, x, weights)
    if layer is None or layer.inputs > MOST_INT8_DEPTH:
        return None
    return build(INT8_PRODUCT, x, layer=layer)
