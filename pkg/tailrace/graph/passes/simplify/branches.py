"""Takes the branches that are known, and lifts a loop's unchanging variables out of it."""

from collections.abc import Sequence

import numpy as np

from tailrace.graph.ir import CASE, DEAD, IF, LOOP, Node, Value, constant, current
from tailrace.graph.lowering import GUARDED
from tailrace.graph.passes.rewriting import Rewrite, Rules, replace

RULES = Rules()


def _scalar(value: Value, dtype: str) -> int | None:
    return int(value.array) if value.is_constant and value.dtype == dtype and not value.shape else None


@RULES.on("Switch")
def take_known_side(node: Node, build: Rewrite) -> Sequence[Value] | None:
    side = _scalar(node.inputs[1], "bool")
    return None if side is None else [DEAD, node.inputs[0]] if side else [node.inputs[0], DEAD]


@RULES.on(GUARDED.name)
def drop_guard(node: Node, build: Rewrite) -> Value | None:
    return None if node.guards else node.inputs[0]


@RULES.on("Merge")
def merge_known_input(node: Node, build: Rewrite) -> Sequence[Value] | None:
    alive = [(position, value) for position, value in enumerate(node.inputs) if value is not DEAD]
    if not alive:
        return [DEAD, DEAD]
    position, value = alive[0]
    if value.node is not None and value.node.op == GUARDED.name:
        if len(alive) > 1 or not set(node.guards).issuperset(value.node.guards):
            return None
        value = value.node.inputs[0]
    return None if node.guards and node.outputs[1].uses else [value, constant(np.array(position, np.int32))]


@RULES.on(IF, CASE)
def take_known_branch(node: Node, build: Rewrite) -> Sequence[Value] | None:
    index = _scalar(node.inputs[0], "bool" if node.op == IF else "int32")
    if index is None:
        return None
    block = node.blocks[index if 0 <= index < len(node.blocks) else -1]
    if any(value is DEAD or (value.node and value.node.op == GUARDED.name) for value in map(current, block.results)):
        return None
    for inner in block.nodes:
        inner.guards += node.guards
    build.added += block.nodes
    return block.results


@RULES.on(LOOP)
def lift_invariants(node: Node, build: Rewrite) -> None:
    """The loop stays; pruning then drops the variables that this leaves unused."""
    header, body = node.blocks
    for inner in (*header.nodes, *body.nodes):  # a variable may pass unchanged through those too
        if inner.op == LOOP:
            lift_invariants(inner, build)
    for variable, start, following in zip(header.parameters, map(current, node.inputs), body.results):
        if variable.replacement is not None:
            continue
        if current(following) in (variable, start):
            replace(variable, start)
            for output, result in zip(node.outputs, header.results[1:]):
                if result is variable:
                    replace(output, start)
