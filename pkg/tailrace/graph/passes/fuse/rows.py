"""Computes only the rows that a slice keeps, as when a classifier reads the first token of a transformer's last layer.

A walk backwards finds the nodes that treat each row apart, and whose users all want the same rows. A walk forwards then
cuts their inputs, and lets the slice read what is left.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tailrace.graph.facts import facts_of
from tailrace.graph.ir import Block, Node, Value, constant
from tailrace.graph.passes.patterns import integers_of
from tailrace.graph.passes.rewriting import make_node
from tailrace.ops import sizes
from tailrace.ops.nn.layers import ACTIVATION, LAYER
from tailrace.ops.nn.normalization import NORMALIZATION

_ELEMENTWISE = frozenset(
    (ACTIVATION, "Add", "AddV2", "Maximum", "Minimum", "Mul", "RealDiv", "Relu", "Sigmoid", "Sub", "Tanh")
)


class Rows(NamedTuple):
    """A range along an axis, which is counted from the end."""

    axis: int
    start: int
    stop: int | None


def narrow_rows(block: Block) -> bool:
    """Whether any node changed. Use counts are then stale."""
    changed = [narrow_rows(inner) for node in block.nodes for inner in node.blocks]
    slices = {node: rows for node in block.nodes if (rows := _sliced_rows(node))}
    narrowed = _find_narrowed(block, slices) if slices else {}
    if not any(node.op == LAYER for node in narrowed):
        return any(changed)
    nodes, block.nodes = block.nodes, []
    for node in nodes:
        if node in narrowed:
            rows, positions = narrowed[node]
            for position in positions:
                if node.inputs[position].node not in narrowed:
                    node.inputs[position] = _cut(block, node, node.inputs[position], rows)
        elif node in slices and node.inputs[0].node in narrowed:
            _take_all(node, slices[node])
        block.append(node)
    for node, (rows, _) in narrowed.items():
        _shorten_facts(node.outputs[0], rows)
    return True


def _sliced_rows(node: Node) -> Rows | None:
    """Of a slice that cuts one axis, which is not the last."""
    if node.op != "StridedSlice" or node.attrs["ellipsis_mask"] or node.attrs["new_axis_mask"]:
        return None
    source = node.inputs[0].node
    if source is None or not (source.op in (LAYER, NORMALIZATION) or source.op in _ELEMENTWISE):
        return None
    shape = facts_of(node.inputs[0]).shape
    begin, end, strides = bounds = [integers_of(value) for value in node.inputs[1:]]
    if shape is None or not all(isinstance(bound, list) for bound in bounds):
        return None
    if not len(begin) == len(end) == len(strides) <= len(shape) or any(stride != 1 for stride in strides):
        return None
    cuts = []
    for axis, (start, stop) in enumerate(zip(begin, end)):
        if node.attrs["shrink_axis_mask"] >> axis & 1:
            stop = start + 1 or None
        else:
            start = 0 if node.attrs["begin_mask"] >> axis & 1 else start
            stop = None if node.attrs["end_mask"] >> axis & 1 else stop
        if start or stop is not None:
            cuts.append(Rows(axis - len(shape), start, stop))
    return cuts[0] if len(cuts) == 1 and cuts[0].axis < -1 else None


def _find_narrowed(block: Block, slices: dict[Node, Rows]) -> dict[Node, tuple[Rows, list[int]]]:
    """The rows that each node must give, and the positions of the inputs that have them."""
    wanted: dict[Value, list[Rows]] = defaultdict(list)
    narrowed = {}
    for node in reversed(block.nodes):
        if node in slices:
            wanted[node.inputs[0]].append(slices[node])
            continue
        if len(node.outputs) != 1:
            continue
        wishes = wanted.get(node.outputs[0], [])
        if len(set(wishes)) != 1 or len(wishes) != node.outputs[0].uses:
            continue
        positions = _inputs_with_rows(node, wishes[0].axis)
        if positions:
            narrowed[node] = wishes[0], positions
            for position in positions:
                wanted[node.inputs[position]].append(wishes[0])
    return narrowed


def _inputs_with_rows(node: Node, axis: int) -> list[int]:
    """None of them if the node mixes rows, or if it is not known which inputs broadcast."""
    if node.op == LAYER:
        layer = node.attrs["layer"]
        mixed = len(layer.output_dims)
        if layer.window is not None or len(layer.input_dims) != mixed or -axis <= mixed:
            return []
    elif node.op == NORMALIZATION:
        if not _normalizes_last_axis(node):
            return []
    elif node.op not in _ELEMENTWISE:
        return []
    length = _length(node.outputs[0], axis)
    lengths = [_length(value, axis) for value in node.inputs]
    if not all(each == 1 or sizes.equal(each, length) for each in lengths) or length == 1:
        return []
    return [position for position, each in enumerate(lengths) if each != 1]


def _normalizes_last_axis(node: Node) -> bool:
    """With the same gains and offsets in each row."""
    how, shape = node.attrs["normalization"], facts_of(node.inputs[0]).shape
    if not shape or [axis % len(shape) for axis in how.axes] != [len(shape) - 1]:
        return False
    periods = {len(each) * how.run for each in (how.gains, how.offsets) if each is not None and len(each) > 1}
    return periods <= {shape[-1]}


def _length(value: Value, axis: int) -> sizes.Size:
    shape = facts_of(value).shape
    if shape is None:
        return None
    return shape[axis] if len(shape) >= -axis else 1


def _cut(block: Block, user: Node, value: Value, rows: Rows) -> Value:
    axis = facts_of(value).rank + rows.axis
    bounds = ([0] * axis + [rows.start], [0] * axis + [rows.stop or 0], [1] * (axis + 1))
    before = (1 << axis) - 1
    masks = {"begin_mask": before, "end_mask": before | (rows.stop is None) << axis}
    inputs = [value, *(constant(np.array(bound, np.int64)) for bound in bounds)]
    return block.append(make_node(user.name, "StridedSlice", inputs, masks, user.guards)).outputs[0]


def _take_all(node: Node, rows: Rows) -> None:
    """The slice's input now holds only its rows."""
    axis = facts_of(node.inputs[0]).rank + rows.axis
    begin = node.inputs[1].array.copy()
    begin[axis] = 0
    node.inputs[1] = constant(begin)
    node.attrs = {**node.attrs, "end_mask": node.attrs["end_mask"] | 1 << axis}


def _shorten_facts(value: Value, rows: Rows) -> None:
    facts = facts_of(value)
    dims = facts.dims
    whole = dims[rows.axis]
    dims[rows.axis] = len(range(whole)[rows.start : rows.stop]) if isinstance(whole, int) else None
    value.facts = facts._replace(shape=tuple(dims), items=None)
