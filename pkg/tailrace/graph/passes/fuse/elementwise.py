"""Gathers connected elementwise nodes into groups, each of which runs as one pass. It is the last of the passes.

A group stays open, and takes in the nodes that read its values, until some other node reads one. It goes just before
that node. Nothing depends on an open group, so any two can merge. A split or a slice that only groups read is dropped,
and they read its ranges in place.

Shapes are often not known before the call. A fused node therefore keeps its nodes, which run if its kernel declines.
"""

from collections import Counter
from typing import TYPE_CHECKING

from tailrace._core.runtime.watch import poll_call
from tailrace.graph.facts import known_shape
from tailrace.graph.ir import Block, Node, Value
from tailrace.graph.plan import reads_of

if TYPE_CHECKING:
    from tailrace.graph.passes.fuse.formulas import Term
    from tailrace.ops.math.fused import Cut

_CUTTING = ("Split", "SplitV", "StridedSlice")
_MOST_ARGUMENTS = 64  # of all of a group's loops
_MOST_HELD = 8  # computed inputs, which all stay in memory until the group runs


def fuse_elementwise(block: Block) -> None:
    for node in block.nodes:
        for inner in node.blocks:
            fuse_elementwise(inner)
    nodes = [node for node in block.nodes if _is_elementwise(node)]
    made = {
        value for node in (*nodes, *(node for node in block.nodes if node.op in _CUTTING)) for value in node.outputs
    }
    if all(made.isdisjoint(node.inputs) for node in nodes):
        return
    from tailrace.graph.passes.fuse.formulas import cuts_of, fused_node, terms_of

    terms = {node: found for node in nodes if not node.pinned and (found := terms_of(node))}
    reads = Counter(value for node in terms for value in node.inputs)
    cuts: dict[Value, tuple[Value, Cut]] = {}
    for node in block.nodes:
        is_absorbed = node.op in _CUTTING and not node.pinned and all(out.uses == reads[out] for out in node.outputs)
        if is_absorbed and (found_cuts := cuts_of(node)) and found_cuts[0].dtype == node.outputs[0].dtype:
            cuts.update((value, (found_cuts[0], cut)) for value, cut in zip(node.outputs, found_cuts[1]))
    nodes, block.nodes = block.nodes, []
    for item in _Grouping(terms, cuts, reads).run(nodes):
        if isinstance(item, Node):
            block.append(item)
        elif len(item.nodes) == 1 and cuts.keys().isdisjoint(item.nodes[0].inputs):
            block.append(item.nodes[0])
        else:
            block.append(fused_node(item.nodes, terms, cuts))


def _is_elementwise(node: Node) -> bool:
    return node.definition is not None and (node.definition.module == "math.arithmetic" or node.op == "_SameShape")


def _may_fill(value: Value, node: Node) -> bool:
    """Whether the value may well have the shape of the node's result, so that one pass suits both."""
    if all(other is value or (other.is_constant and not other.shape) for other in node.inputs):
        return True
    own, whole = known_shape(value), known_shape(node.outputs[0])
    if node.op == "Select" and value is node.inputs[0]:  # it may be a vector that picks rows
        return own is not None and whole is not None and len(own) == len(whole)
    if own is None:
        return True
    if whole is None:
        return bool(own) and own[-1] != 1
    if len(own) != len(whole):
        return False
    # A batch of 1 often meets one whose size is not known.
    return all(size != 1 or full == 1 or (axis, full) == (0, None) for axis, (size, full) in enumerate(zip(own, whole)))


class _Group:
    __slots__ = ("arguments", "guards", "held", "nodes", "position")

    def __init__(self, node: Node, arguments: int, held: set[Value]) -> None:
        self.nodes, self.guards = [node], set(node.guards)
        self.arguments, self.held = arguments, held
        self.position = -1  # in the new order, once it is closed

    def has_room(self, other: "_Group") -> bool:
        return self.arguments + other.arguments <= _MOST_ARGUMENTS and len(self.held | other.held) <= _MOST_HELD


class _Grouping:
    def __init__(
        self, terms: "dict[Node, list[Term]]", cuts: "dict[Value, tuple[Value, Cut]]", reads: Counter[Value]
    ) -> None:
        self.terms, self.cuts, self.reads = terms, cuts, reads
        self.order: list[Node | _Group] = []
        self.groups: dict[Value, _Group] = {}
        self.open: dict[_Group, None] = {}
        self.positions: dict[Value, int] = {}  # of what no group makes
        self.barrier = 0  # nothing moves to before this position

    def run(self, nodes: list[Node]) -> "list[Node | _Group]":
        for node in nodes:
            poll_call()
            if node in self.terms:
                self._add_member(node)
            elif not node.outputs or node.outputs[0] not in self.cuts:
                self._add_other(node)
        self._close_all()
        return self.order

    def _close(self, group: _Group | None) -> None:
        if group in self.open:
            del self.open[group]
            group.position = len(self.order)
            self.order.append(group)

    def _close_all(self) -> None:
        for group in list(self.open):
            self._close(group)

    def _add_other(self, node: Node) -> None:
        """An error stays on its side of an assertion, and of a write that outlives the call."""
        if node.pinned and not node.op.startswith("TensorArray"):
            self._close_all()
            self.barrier = len(self.order)
        for value in reads_of(node) if self.open else ():
            self._close(self.groups.get(value))
        for value in node.outputs:
            self.positions[value] = len(self.order)
        self.order.append(node)

    def _add_member(self, node: Node) -> None:
        guards = set(node.guards)
        joined: list[_Group] = []
        outside = list(node.guards)
        for value in node.inputs:
            group = self.groups.get(value)
            if group is not None and group.guards == guards and _may_fill(value, node):
                joined.append(group)
            elif not value.is_constant:
                outside.append(self.cuts[value][0] if value in self.cuts else value)
        for value in outside:
            self._close(self.groups.get(value))
        own = _Group(node, sum(len(term.arguments) for term in self.terms[node]), set(outside) - guards)
        self.groups[node.outputs[0]] = own
        if joined and self.open.keys().isdisjoint(joined) and self._join_closed(own, joined, outside):
            return
        for group in joined:
            if group in self.open and group.has_room(own):
                del self.open[group]
                self._merge(group, own)
                own = group
            else:
                self._close(group)
        self.open[own] = None

    def _join_closed(self, own: _Group, joined: list[_Group], outside: list[Value]) -> bool:
        """A node that would be left alone moves up into a group, if all else that it reads is there by then."""
        group = max(joined, key=lambda each: each.position)
        if self.reads[own.nodes[0].outputs[0]] or group.position < self.barrier or not group.has_room(own):
            return False
        for value in outside:
            if (
                self.groups[value].position if value in self.groups else self.positions.get(value, -1)
            ) >= group.position:
                return False
        self._merge(group, own)
        return True

    def _merge(self, group: _Group, later: _Group) -> None:
        group.nodes += later.nodes
        group.arguments += later.arguments
        group.held |= later.held
        for node in later.nodes:
            self.groups[node.outputs[0]] = group
