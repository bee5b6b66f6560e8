"""Works out what is known of a value, from the feeds' specs, the constants and the ops' rules.

Facts only allow rewrites. They never come from the shapes that a file notes on its nodes, which can be stale.
"""

from tailrace._core.runtime.watch import poll_call
from tailrace.dtypes import PartialShape
from tailrace.errors import TailraceError
from tailrace.graph.ir import CASE, DEAD, IF, Node, Value, current
from tailrace.ops import sizes
from tailrace.ops.facts import MOST_ITEMS, UNKNOWN, Facts, NotKnownError
from tailrace.ops.sizes import Size

_INTEGER_LIMITS = {"int32": 1 << 31, "int64": 1 << 63}
_LONGEST_AXIS = 1 << 56  # no tensor that exists has one
# What a rule raises for a node that its kernel will refuse. The kernel says why, if the node ever runs.
_MALFORMED = (ArithmeticError, LookupError, TypeError, ValueError, TailraceError)


def feed_facts(shape: PartialShape) -> Facts:
    return _settled(Facts(shape), None)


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
        elif last.is_constant:
            last.facts = _constant_facts(last)
        elif node is None:
            last.facts = UNKNOWN
        elif missing := [source for source in _sources(node) if source.facts is None]:
            pending += missing
        else:
            _infer(node)
            last.facts = last.facts or UNKNOWN  # it is no output of its node any more
    return value.facts


def known_shape(value: Value) -> PartialShape:
    shape = facts_of(value).shape
    return None if shape is None else tuple(size if isinstance(size, int) else None for size in shape)


def _constant_facts(value: Value) -> Facts:
    if value.dtype in _INTEGER_LIMITS and value.size <= MOST_ITEMS:
        return Facts(value.shape, tuple(value.array.ravel().tolist()))
    return Facts(value.shape)


def _sources(node: Node) -> list[Value]:
    """The values from whose facts those of the node's outputs follow."""
    if node.op in (IF, CASE):
        return [current(value) for block in node.blocks for value in block.results]
    if node.op == "Merge" or (node.definition is not None and node.definition.facts is not None):
        return [current(value) for value in node.inputs]
    return []


def _infer(node: Node) -> None:
    found: list[Facts] = []
    if node.op in (IF, CASE):
        found = [_common(list(results)) for results in zip(*(block.results for block in node.blocks))]
    elif node.op == "Merge":
        found = [_common(node.inputs)]
    elif node.definition is not None and node.definition.facts is not None:
        try:
            made = node.definition.facts(*map(facts_of, node.inputs), **node.definition.facts_arguments(node.attrs))
            found = [made] if isinstance(made, Facts) else made
        except (NotKnownError, *_MALFORMED):
            found = []
    for position, output in enumerate(node.outputs):
        if output.facts is None:
            output.facts = _settled(found[position], output.dtype) if position < len(found) else UNKNOWN


def _common(values: list[Value]) -> Facts:
    """What holds whichever of them is taken."""
    shapes = [facts_of(value).shape for value in values if current(value) is not DEAD]
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes) or len({len(shape) for shape in known}) != 1:
        return UNKNOWN
    return Facts(tuple(column[0] if len(set(column)) == 1 else None for column in zip(*known)))


def _settled(facts: Facts, dtype: str | None) -> Facts:
    """With a new symbol for each size that is not known, and only the items that the dtype can hold."""
    if facts.shape is None:
        return UNKNOWN
    shape = tuple(size if _is_length(size) else sizes.new_symbol() for size in facts.shape)
    if facts.items is None or dtype not in _INTEGER_LIMITS or len(facts.items) > MOST_ITEMS:
        return Facts(shape)
    limit = _INTEGER_LIMITS[dtype]
    items = (None if isinstance(item, int) and not -limit <= item < limit else item for item in facts.items)
    return Facts(shape, tuple(items))


def _is_length(size: Size) -> bool:
    return isinstance(size, sizes.Symbolic) or (type(size) is int and 0 <= size < _LONGEST_AXIS)
