"""Works out what is known of a value, from the feeds' specs, the constants and the ops' rules.

Facts only allow rewrites. They never come from the shapes that a file notes on its nodes, which can be stale.
"""

from tailrace._core.runtime.watch import poll_call
from tailrace.dtypes import PartialShape
from tailrace.graph.ir import CASE, DEAD, IF, Node, Value, current
from tailrace.ops.facts import UNKNOWN, Facts
from tailrace.ops.inference import constant_facts, infer, shape_facts


def facts_of(value: Value) -> Facts:
    """They are kept on the value, and on all that it is computed from."""
    value = current(value)
    pending = [value]
    while value.facts is None:
        poll_call()
        last = pending[-1]
        node = last.node
        if last.facts is not None:
            pending.pop()
        elif last.tensor is not None:
            last.facts = constant_facts(last.tensor)
        elif node is None:
            last.facts = UNKNOWN
        elif missing := [source for source in _sources(node) if source.facts is None]:
            pending += missing
        else:
            _infer(node)
            last.facts = last.facts or UNKNOWN  # it is no output of its node any more
    return value.facts


def known_shape(value: Value) -> PartialShape:
    return facts_of(value).known_shape


def provisional_shape(value: Value) -> PartialShape:
    """For a graph that is still being lowered. Nothing is kept, since more is known once variables are frozen."""
    shape, pending = known_shape(value), [value]
    while pending:
        last = pending.pop()
        if last.node is not None and last.facts is not None:
            for output in last.node.outputs:
                output.facts = None
            pending += _sources(last.node)
    return shape


def _sources(node: Node) -> list[Value]:
    """The values from whose facts those of the node's outputs follow."""
    if node.op in (IF, CASE):
        return [current(value) for block in node.blocks for value in block.results]
    if node.op == "Merge" or (node.definition is not None and node.definition.facts is not None):
        return [current(value) for value in node.inputs]
    return []


def _infer(node: Node) -> None:
    dtypes = [output.dtype for output in node.outputs]
    if node.op in (IF, CASE):
        found = [_common(list(results)) for results in zip(*(block.results for block in node.blocks))]
    elif node.op == "Merge":
        found = [_common(node.inputs), UNKNOWN]
    elif node.definition is not None:
        found = infer(node.definition, [facts_of(value) for value in _sources(node)], node.attrs, dtypes)
    else:
        found = [UNKNOWN] * len(dtypes)
    for output, facts in zip(node.outputs, found):
        if output.facts is None:
            output.facts = facts


def _common(values: list[Value]) -> Facts:
    """What holds whichever of them is taken."""
    shapes = [facts_of(value).shape for value in values if current(value) is not DEAD]
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes) or len({len(shape) for shape in known}) != 1:
        return UNKNOWN
    return shape_facts(tuple(column[0] if len(set(column)) == 1 else None for column in zip(*known)))
