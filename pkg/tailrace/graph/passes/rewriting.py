"""Applies rules to every node, in one sweep from first to last.

A rule gets a node and a Rewrite, with which it may build other nodes. It returns the values that replace the node's
outputs, or None to leave it. New nodes are offered to the rules in turn, and use counts stay exact throughout.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from tailrace.dtypes import Array
from tailrace.errors import TailraceError, at_node
from tailrace.formats.definitions import StoredTensor
from tailrace.graph.ir import DEAD, LOOP, Block, Node, Value, constant
from tailrace.ops.definition import find_op, list_outputs
from tailrace.runtime.environment import Environment

Rule = Callable[[Node, "Rewrite"], "Value | Sequence[Value] | None"]
AnyRule = TypeVar("AnyRule", bound=Rule)
ANY_OP = "*"


class Rules:
    def __init__(self) -> None:
        self.by_op: dict[str, list[Rule]] = defaultdict(list)

    def on(self, *ops: str) -> Callable[[AnyRule], AnyRule]:
        def add(rule: AnyRule) -> AnyRule:
            for op in ops:
                self.by_op[op].append(rule)
            return rule

        return add

    def __or__(self, other: "Rules") -> "Rules":
        both = Rules()
        for op, rules in (*self.by_op.items(), *other.by_op.items()):
            both.by_op[op] += rules
        return both


def make_node(
    name: str, op: str, inputs: Sequence[Value], attrs: Mapping[str, Any], guards: Sequence[Value] = ()
) -> Node:
    definition = find_op(op)
    assert definition is not None
    attrs = {"T": inputs[0].dtype, **definition.defaults, **attrs}
    dtypes = [output.dtype for output in list_outputs(definition.outputs, attrs)]
    return Node(name, op, inputs, attrs, dtypes, definition, guards)


class Rewrite:
    """The Builder of a rule. New nodes take the name and the guards of the one that they replace."""

    def __init__(self, node: Node, environment: Environment) -> None:
        self.node, self.environment = node, environment
        self.added: list[Node] = []

    def __call__(self, op: str, *inputs: Value, **attrs: Any) -> Value:
        return self.add(op, *inputs, **attrs)[0]

    def add(self, op: str, *inputs: Value, **attrs: Any) -> Sequence[Value]:
        node = make_node(self.node.name, op, inputs, attrs, self.node.guards)
        if op.startswith("_"):  # a fused node answers for the op that it starts with
            origins = (value.node for value in self.node.inputs if value.node and value.node.op == op)
            origin = next((other for other in origins if other.inputs[0] is inputs[0]), self.node)
            node.name, node.label = origin.name, origin.label
        self.added.append(node)
        return node.outputs

    def constant(self, tensor: Array | StoredTensor) -> Value:
        return constant(tensor)

    def producer(self, value: Value, *ops: str, uses: int | None = 1) -> Node | None:
        """The node that makes `value`, if it is one of `ops`, runs with this one, and has no other use."""
        node = value.node
        if node is None or node.op not in ops or node.block is not self.node.block or uses not in (None, value.uses):
            return None
        return node if value is node.outputs[0] and not any(other.uses for other in node.outputs[1:]) else None


def current(value: Value) -> Value:
    while value.replacement is not None:
        value = value.replacement
    return value


def replace(old: Value, new: Value) -> None:
    old.replacement = new
    new.uses += old.uses
    old.uses = 0


def rewrite(block: Block, rules: Rules, environment: Environment) -> bool:
    """Whether any node was replaced."""
    pending, block.nodes, changed = block.nodes[::-1], [], False
    general = rules.by_op.get(ANY_OP, [])
    while pending:
        node = pending.pop()
        node.block = block
        for position, value in enumerate(node.inputs):
            if value.replacement is not None:
                node.inputs[position] = current(value)
        if node.guards:
            node.guards = [guard for guard in map(current, node.guards) if not guard.is_constant]
        values = None
        if general or node.guards or node.op in rules.by_op:
            build = Rewrite(node, environment)
            values = _first_match(node, build, [*general, *rules.by_op.get(node.op, ())])
        if values is None:
            for inner in node.blocks:
                changed |= rewrite(inner, rules, environment)
            block.nodes.append(node)
            continue
        changed = True
        for added in build.added:
            for value in added.inputs if added.block is None else ():
                value.uses += 1
        for old, new in zip(node.outputs, values):
            replace(old, current(new))
        _forget(node)
        pending += reversed(build.added)
    block.results = [current(value) for value in block.results]
    return changed


def _first_match(node: Node, build: Rewrite, rules: list[Rule]) -> Sequence[Value] | None:
    if DEAD in node.guards:
        return [DEAD] * len(node.outputs)
    for rule in rules:
        try:
            values = rule(node, build)
        except Exception as error:
            if isinstance(error, TailraceError) and error.node is not None:
                raise
            raise at_node(error, node.name, node.label) from error
        if values is not None:
            return [values] if isinstance(values, Value) else values
        build.added.clear()
    return None


def _forget(node: Node) -> None:
    """Take back the uses of a replaced node, and of the nodes that only it needed."""
    unused = [node]
    while unused:
        for value in map(current, unused.pop().inputs):
            value.uses -= 1
            source = value.node
            if source and not value.uses and not source.pinned and source.op != LOOP:
                unused += [] if any(output.uses for output in source.outputs) else [source]
