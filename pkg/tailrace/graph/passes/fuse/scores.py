"""Takes from attention's scores the uses that want only their shape, since any second use prevents the fusion."""

from collections.abc import Iterator

import numpy as np

from tailrace.graph.facts import facts_of
from tailrace.graph.ir import Node, Value
from tailrace.graph.passes.patterns import anything, is_product, op
from tailrace.graph.passes.rewriting import Rewrite, Rules
from tailrace.ops.sizes import Symbolic

RULES = Rules()
_PASSED = frozenset(("Add", "AddV2", "Mul", "RealDiv", "Reshape", "SelectV2", "Softmax", "Sub", "Tanh", "Transpose"))
_MOST_ANCESTORS = 40
_MOST_NESTED = 4


def _ancestors(value: Value) -> Iterator[Value]:
    """The nearest first, through the nodes that attention is made of."""
    found = [value]
    for each in found:
        node = each.node
        if node is not None and (node.op in _PASSED or is_product(node)) and len(found) < _MOST_ANCESTORS:
            sources = [source for source in node.inputs if source.dtype == "float32"]
            found += (source for source in sources if source not in found)
        yield each


@RULES.match(op("Shape", anything("x")))
def take_sizes_earlier(build: Rewrite, x: Value) -> Value | None:
    ancestors = list(_ancestors(x))
    shape, dtype = facts_of(x).shape, build.node.outputs[0].dtype
    if not shape or not any(each.node and is_product(each.node) for each in ancestors):
        return None
    places = {size: (each, axis) for each in ancestors[1:] for axis, size in enumerate(facts_of(each).shape or ())}
    if any(isinstance(size, Symbolic) and size not in places for size in shape):
        return None
    parts = []
    for size in shape:
        if isinstance(size, Symbolic):
            source, axis = places[size]
            bounds = (build.integers([bound]) for bound in (axis, axis + 1, 1))
            parts.append(build("StridedSlice", build("Shape", source, out_type=dtype), *bounds, shrink_axis_mask=1))
        else:
            parts.append(build.constant(np.array(size, dtype)))
    facts_of(build.node.outputs[0])  # which the result takes over
    return build("Pack", *parts, N=len(parts))


def _is_all_true(mask: Value, scores: Value) -> bool:
    shape = facts_of(scores).shape
    if shape is None or facts_of(mask).shape != shape:
        return False
    if mask.node is not None and mask.node.op == "Fill":
        mask = mask.node.inputs[1]
    return mask.is_constant and bool(mask.array.all())


def _without_ones(build: Rewrite, mask: Value, scores: Value, depth: int = 0) -> Value | None:
    node = mask.node
    if node is None or node.op != "LogicalAnd" or depth > _MOST_NESTED:
        return None
    first, second = node.inputs
    for one, other in ((first, second), (second, first)):
        if _is_all_true(one, scores):
            return other
        if (plain := _without_ones(build, one, scores, depth + 1)) is not None:
            return build("LogicalAnd", plain, other)
    return None


@RULES.on("SelectV2")
def leave_mask_to_broadcast(node: Node, build: Rewrite) -> Value | None:
    """Keras 3 starts its mask from ones in the shape of the scores."""
    mask, scores, fill = node.inputs
    plain = _without_ones(build, mask, scores)
    return None if plain is None else build("SelectV2", plain, scores, fill, T=node.outputs[0].dtype)
