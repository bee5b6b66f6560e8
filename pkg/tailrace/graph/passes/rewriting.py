"""Applies rules to every node, in one sweep from first to last.

A rule gets a Rewrite, with which it may build other nodes, and what its pattern found (see patterns.py). A rule that
looks at one node alone needs no pattern. It returns the values that replace the node's outputs, or None to leave it.
New nodes are offered to the rules in turn, and use counts stay exact throughout.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar
from weakref import ref

import numpy as np

from tailrace._core.runtime.watch import poll_call
from tailrace.dtypes import Array
from tailrace.errors import TailraceError, at_node
from tailrace.formats.definitions import StoredTensor
from tailrace.graph.ir import DEAD, LOOP, Block, Node, Value, constant, current
from tailrace.graph.passes.patterns import Pattern
from tailrace.ops.definition import find_op, list_outputs
from tailrace.runtime.environment import Environment

Replacement = Value | Sequence[Value] | None
Rule = Callable[[Node, "Rewrite"], Replacement]
AnyFunction = TypeVar("AnyFunction", bound=Callable[..., Replacement])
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

    def match(self, pattern: Pattern) -> Callable[[AnyFunction], AnyFunction]:
        def add(function: AnyFunction) -> AnyFunction:
            def rule(node: Node, build: Rewrite) -> Replacement:
                if not node.outputs:
                    return None
                for found in pattern.match(node.outputs[0], {}, node):
                    values = function(build, **found)
                    if values is not None:
                        return values
                    build.added.clear()
                return None

            self.on(*pattern.ops)(rule)
            return function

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
    """Builds the nodes that replace `node`. They take its name and its guards."""

    def __init__(self, node: Node, environment: Environment) -> None:
        self.node, self.environment = node, environment
        self.added: list[Node] = []

    def __call__(self, op: str, *inputs: Value, **attrs: Any) -> Value:
        return self.add(op, *inputs, **attrs)[0]

    def add(self, op: str, *inputs: Value, **attrs: Any) -> Sequence[Value]:
        node = make_node(self.node.name, op, inputs, attrs, self.node.guards)
        if op.startswith("_"):  # messages name an op of the file
            node.label = self.node.label
        self.added.append(node)
        return node.outputs

    def again(self, source: Node, *inputs: Value, **attrs: Any) -> Value:
        """The first output of a node like `source`, under its name, with these inputs and changes to its attrs."""
        made = self(source.op, *inputs, **{**source.attrs, **attrs})
        self.added[-1].name = source.name
        self.added[-1].label = source.label
        return made

    def integers(self, numbers: Any) -> Value:
        return constant(np.array(numbers, np.int32))

    def constant(self, tensor: Array | StoredTensor) -> Value:
        return constant(tensor)


def replace(old: Value, new: Value) -> None:
    old.replacement = new
    new.uses += old.uses
    old.uses = 0


def rewrite(block: Block, rules: Rules, environment: Environment) -> bool:
    """Whether any node was replaced."""
    pending, block.nodes, changed = block.nodes[::-1], [], False
    general = rules.by_op.get(ANY_OP, [])
    while pending:
        poll_call()
        node = pending.pop()
        node.block = ref(block)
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
            if added.block is None:  # the others come from a branch, and are counted already
                for value in added.inputs:
                    value.uses += 1
        for old, new in zip(node.outputs, values):
            if new.facts is None and new.node in build.added:  # so a fused op needs no rule for facts
                new.facts = old.facts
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
            if source is None or value.uses or source.pinned or source.op == LOOP:
                continue
            if not any(output.uses for output in source.outputs):
                unused.append(source)
