"""What the nodes that can share one elementwise pass compute, in terms of the native loops."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._core.kernels.math.elementwise import has_loop
from tailrace.dtypes import CODES
from tailrace.graph.ir import FUSED, Node, Value, constant
from tailrace.ops.definition import find_op
from tailrace.ops.math.arithmetic import LOOPS
from tailrace.ops.math.fused import Cut, Instruction, Source

_DIVISIONS = ("Div", "TruncateDiv", "FloorDiv", "Mod", "FloorMod")
_MOST_TERMS = 8
_MOST_AXES = 8
_MOST_NAMED = 4  # ops in a step's label
_FARTHEST = 1 << 62


class Term(NamedTuple):
    """One loop. An argument of None is the result of the term before."""

    loop: str
    arguments: Sequence[Value | None]
    rule: Any = "broadcasts"


def terms_of(node: Node) -> list[Term]:
    """None at all for a node that must run by itself."""
    inputs, result = node.inputs, node.outputs[0].dtype
    operands = inputs[1:] if node.op in ("Select", "SelectV2") else inputs
    dtype = operands[0].dtype
    if dtype not in CODES or result not in CODES or dtype == "string":
        return []
    if any(value.dtype != dtype for value in operands) or (operands is not inputs and inputs[0].dtype != "bool"):
        return []
    terms = _spell(node)
    return terms if all(has_loop(term.loop, CODES[dtype], CODES[result]) for term in terms) else []


def _spell(node: Node) -> list[Term]:
    op, inputs, attrs = node.op, node.inputs, node.attrs
    if op in LOOPS:
        return [] if _may_refuse(node) else [Term(LOOPS[op], inputs)]
    if op in ("Equal", "NotEqual") or (op == "Cast" and not attrs["Truncate"]):
        return [Term(op, inputs)]
    if op in ("Select", "SelectV2"):
        return [Term("Select", inputs, "rows" if op == "Select" else "broadcasts")]
    if op in ("BiasAdd", "BiasAddV1") and attrs["data_format"] == "NHWC":
        return [Term("Add", inputs, "bias")]
    if op == "LeakyRelu" and inputs[0].dtype == "float32" and isinstance(attrs["alpha"], float):
        return [Term("Prelu", [*inputs, constant(np.array(attrs["alpha"], np.float32))])]
    if op == "_SameShape":
        return [Term("Select", [constant(np.array(True)), *inputs], "rows")]
    if op == "AddN" and 1 < len(inputs) <= _MOST_TERMS:
        return [Term("Add", inputs[:2], "same"), *(Term("Add", [None, value], "same") for value in inputs[2:])]
    if op == "ClipByValue" and all(bound.is_constant and not bound.shape for bound in inputs[1:]):
        return [Term("Minimum", inputs[::2]), Term("Maximum", [None, inputs[1]])]
    return []


def _may_refuse(node: Node) -> bool:
    """The loops do not look for an integer's division by zero, or its negative power."""
    loop, right = LOOPS[node.op], node.inputs[-1]
    if (loop != "Pow" and loop not in _DIVISIONS) or "int" not in str(right.dtype):
        return False
    return not (right.is_constant and (right.array >= 0 if loop == "Pow" else right.array).all())


def _integers(value: Value, rank: int) -> Any:
    is_known = value.is_constant and value.dtype in ("int32", "int64") and len(value.shape) == rank
    return value.array.tolist() if is_known else None


def cuts_of(node: Node) -> tuple[Value, list[Cut]] | None:
    """If each of the node's outputs is a range of one axis of an input: that input, and the ranges."""
    if node.op == "StridedSlice":
        cut = _slice(node)
        return cut and (node.inputs[0], [cut])
    axis, count = _integers(node.inputs[0 if node.op == "Split" else 2], 0), len(node.outputs)
    if axis is None or abs(axis) > _MOST_AXES:
        return None
    rank = max(axis + 1, -axis)
    if node.op == "Split":
        return node.inputs[1], [Cut(axis, rank, part, parts=count) for part in range(count)]
    sizes = _integers(node.inputs[1], 1)
    if not sizes or len(sizes) != count or min(sizes) < 1 or sum(sizes) > _FARTHEST:
        return None
    ends = np.cumsum(sizes).tolist()
    return node.inputs[0], [Cut(axis, rank, end - size, end, length=ends[-1]) for size, end in zip(sizes, ends)]


def _slice(node: Node) -> Cut | None:
    begins, ends, strides = (_integers(value, 1) for value in node.inputs[1:])
    masks = [node.attrs[f"{name}_mask"] for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")]
    if not (begins and ends and strides) or not len(begins) == len(ends) == len(strides) <= _MOST_AXES:
        return None
    if set(strides) != {1} or not all(type(mask) is int for mask in masks) or any(masks[3:]):
        return None
    count, (open_begins, open_ends, ellipsis) = len(begins), masks[:3]
    if ellipsis not in (0, *(1 << position for position in range(count))):
        return None
    cuts = []
    for position, (begin, end) in enumerate(zip(begins, ends)):
        bit = 1 << position
        bounds = 0 if open_begins & bit else begin, _FARTHEST if open_ends & bit else end
        if bit != ellipsis and bounds != (0, _FARTHEST):
            cuts.append(Cut(position - count if 0 < ellipsis < bit else position, count - bool(ellipsis), *bounds))
    return cuts[0] if len(cuts) == 1 else None


def fused_node(nodes: Sequence[Node], terms: dict[Node, list[Term]], cuts: dict[Value, tuple[Value, Cut]]) -> Node:
    """It has the same outputs as those of the nodes that others need, and the nodes that cut come along."""
    made = {node.outputs[0]: 0 for node in nodes}  # how often the nodes themselves read each
    numbers: dict[tuple[Value | None, bool], int] = {}
    inputs: dict[Value, int] = {}
    cutters: dict[Any, None] = {}
    sources: list[Source] = []

    def keys(term: Term) -> list[tuple[Value | None, bool]]:
        first, *others = term.arguments
        return [(first, term.rule == "rows" and first not in made and first not in cuts), *((v, False) for v in others)]

    keyed = [(node, term, keys(term)) for node in nodes for term in terms[node]]
    for _, _, arguments in keyed:
        for value, picks_rows in arguments:
            if value in made:
                made[value] += 1
            elif value is not None and (value, picks_rows) not in numbers:
                whole, cut = cuts.get(value, (value, None))
                if cut:
                    cutters[value.node] = None
                numbers[value, picks_rows] = len(sources)
                sources.append(Source(inputs.setdefault(whole, len(inputs)), str(whole.dtype), cut, picks_rows))
    instructions = []
    for number, (node, term, arguments) in enumerate(keyed, len(sources)):
        result = node.outputs[0]
        instructions.append(
            Instruction(term.loop, tuple(map(numbers.__getitem__, arguments)), str(result.dtype), term.rule)
        )
        numbers[result, False] = numbers[None, False] = number
    outputs = [value for value, reads in made.items() if value.uses != reads or not reads]
    results = [numbers[value, False] for value in outputs]
    attrs = {"sources": sources, "instructions": instructions, "results": results, "nodes": [*cutters, *nodes]}
    fused = Node(nodes[-1].name, FUSED, list(inputs), attrs, (), find_op(FUSED), nodes[-1].guards)
    fused.outputs = outputs
    labels = list(dict.fromkeys(node.label for node in nodes))
    fused.label = "+".join(labels if len(labels) <= _MOST_NAMED else [*labels[: _MOST_NAMED - 1], "..."])
    return fused
