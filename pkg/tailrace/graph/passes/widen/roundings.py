"""Finds the nodes that are an exception to the rule that casts round and arithmetic does not."""

from collections.abc import Sequence

from tailrace.graph.ir import Node, Value
from tailrace.graph.passes.widen.kinds import MOVING, SMOOTH, casts_down, casts_up

_PASSING = SMOOTH | MOVING
_GELU_DEPTH = 3  # nodes between its curve and its farthest constant


def detour_casts(nodes: Sequence[Node]) -> set[Node]:
    """The casts at both ends of a detour through float32, as a normalisation makes for the sake of precision."""
    casts: set[Node] = set()
    came_up: set[Value] = set()
    for node in nodes:
        if casts_up(node) or (node.op in _PASSING and not came_up.isdisjoint(node.inputs)):
            came_up.update(value for value in node.outputs if value.dtype == "float32")
    goes_down: set[Value] = set()
    for node in reversed(nodes):
        if casts_down(node) and node.inputs[0] in came_up:
            casts.add(node)
            goes_down.add(node.inputs[0])
        elif not goes_down.isdisjoint(node.outputs):
            if casts_up(node):
                casts.add(node)
            elif node.op in _PASSING:
                goes_down.update(came_up.intersection(node.inputs))
    return casts


def masking_sums(nodes: Sequence[Node]) -> set[Node]:
    """The sums in front of a softmax, or of the maximum that starts one.

    A mask such as -65504 wipes a score out only if the sum is rounded, which shows in a row that is all masked.
    """
    sums: set[Node] = set()
    scores: set[Value] = set()
    for node in reversed(nodes):
        if node.op in ("Softmax", "LogSoftmax", "Max"):
            scores.add(node.inputs[0])
        elif not scores.isdisjoint(node.outputs):
            if node.op in ("Add", "AddV2", "Sub"):
                sums.add(node)
            elif node.op in MOVING or node.op == "Cast":
                scores.update(value for value in node.inputs if value.dtype not in ("int32", "int64", "bool"))
    return sums


def gelu_arguments(nodes: Sequence[Node]) -> set[Node]:
    """The nodes that may hold GELU's irrational constants, which fusion knows only with all their digits."""
    found: set[Node] = set()
    level = {node for node in nodes if node.op in ("Erf", "Erfc", "Tanh")}
    for _ in range(_GELU_DEPTH):
        sources = (value.node for node in level for value in node.inputs)
        level = {node for node in sources if node and node.op in ("Add", "AddV2", "Mul", "Neg", "RealDiv")}
        found |= level
    return found
