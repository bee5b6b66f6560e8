"""Uses the facts to fold arithmetic on shapes, and to drop the nodes that leave their input as it is."""

from collections.abc import Hashable, Sequence

import numpy as np

from tailrace.graph.facts import facts_of
from tailrace.graph.ir import Node, Value, constant, current
from tailrace.graph.passes.patterns import anything, integers, op, permutation
from tailrace.graph.passes.rewriting import ANY_OP, Rewrite, Rules
from tailrace.graph.passes.simplify.fold import is_pure
from tailrace.ops import sizes

RULES = Rules()
_X = anything("x")


def _is_shape_arithmetic(node: Node) -> bool:
    if not node.outputs or node.outputs[0].dtype not in ("int32", "int64") or not is_pure(node):
        return False
    return not all(value.is_constant for value in node.inputs)  # or the kernel refused to fold it


@RULES.on(ANY_OP)
def fold_known_integers(node: Node, build: Rewrite) -> Sequence[Value] | None:
    if not _is_shape_arithmetic(node):
        return None
    results = []
    for output in node.outputs:
        shape, items = facts_of(output)
        if shape is None or items is None or not all(isinstance(item, int) for item in (*shape, *items)):
            return None
        results.append(constant(np.array(items, output.dtype).reshape(shape)))
    return results


def sharing_sizes() -> Rules:
    """For one sweep. Integers that the facts show to be equal are computed once."""
    rules = Rules()
    computed: dict[Hashable, Value] = {}

    @rules.on(ANY_OP)
    def share(node: Node, build: Rewrite) -> Value | None:
        if len(node.outputs) != 1 or not _is_shape_arithmetic(node):
            return None
        (output,) = node.outputs
        facts = facts_of(output)
        if facts.items is None or None in facts.items:
            return None
        first = current(computed.setdefault((node.block, frozenset(node.guards), output.dtype, facts), output))
        return None if first is output else first

    return rules


def _keeps_shape(build: Rewrite, x: Value) -> bool:
    shape = facts_of(x).shape
    return shape is not None and shape == facts_of(build.node.outputs[0]).shape


def _has_rank(x: Value, rank: int) -> bool:
    shape = facts_of(x).shape
    return shape is not None and len(shape) == rank


@RULES.match(op("Reshape BroadcastTo Tile", _X, anything("dims")))
def drop_reshaping(build: Rewrite, x: Value, dims: Value) -> Value | None:
    return x if _has_rank(dims, 1) and _keeps_shape(build, x) else None


@RULES.match(op("EnsureShape Squeeze", _X))
def drop_check(build: Rewrite, x: Value) -> Value | None:
    return x if _keeps_shape(build, x) else None


@RULES.match(op("Transpose", _X, permutation("order")))
def drop_transpose(build: Rewrite, x: Value, order: list[int]) -> Value | None:
    return x if order == sorted(order) and _has_rank(x, len(order)) else None


@RULES.match(op("Pad", _X, integers("pads")))
def drop_padding(build: Rewrite, x: Value, pads: list[list[int]]) -> Value | None:
    if np.any(pads) or np.shape(pads)[1:] != (2,):
        return None
    return x if _has_rank(x, len(pads)) else None


@RULES.match(op("Cast", _X))
def drop_cast(build: Rewrite, x: Value) -> Value | None:
    return x if x.dtype is not None and x.dtype == build.node.outputs[0].dtype else None


@RULES.match(op("Reshape", _X, anything("dims")))
def leave_one_size_to_reshape(build: Rewrite, x: Value, dims: Value) -> Value | None:
    """A Reshape works out one size itself, which saves computing its shape at each call."""
    if dims.is_constant:
        return None
    given, wanted = facts_of(x).shape, facts_of(dims).items
    if given is None or wanted is None or not _has_rank(dims, 1):
        return None
    numbers = [size if isinstance(size, int) else -1 for size in wanted]
    if numbers.count(-1) != 1 or 0 in numbers or not sizes.equal(sizes.product(given), sizes.product(wanted)):
        return None
    return build.again(build.node, x, constant(np.array(numbers, np.int64)))
