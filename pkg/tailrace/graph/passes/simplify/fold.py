"""Runs the nodes whose inputs are all constant, while the plan is made."""

from collections.abc import Sequence

from tailrace.errors import TailraceError
from tailrace.graph.ir import Block, Node, Value, constant
from tailrace.graph.lowering import GUARDED
from tailrace.graph.order import PLACEHOLDERS
from tailrace.graph.passes.rewriting import ANY_OP, Rewrite, Rules
from tailrace.graph.plan import plan

RULES = Rules()
_MOST_GROWTH = 4 << 20  # bytes that folding may add to a constant
_UNFOLDED = (GUARDED.name, "Switch", "Merge", *PLACEHOLDERS)


def is_pure(node: Node) -> bool:
    """Whether its outputs depend on its inputs alone, and running it has no other effect."""
    return node.definition is not None and not (node.definition.state or node.pinned or node.op in _UNFOLDED)


@RULES.on(ANY_OP)
def fold(node: Node, build: Rewrite) -> Sequence[Value] | None:
    if not is_pure(node):
        return None
    if not all(value.is_constant for value in node.inputs) or any(out.dtype == "variant" for out in node.outputs):
        return None
    inputs = [constant(value.array) for value in node.inputs]
    allowed = sum(value.array.nbytes for value in inputs) + _MOST_GROWTH
    block = Block()
    dtypes = [output.dtype for output in node.outputs]
    block.results = block.append(Node(node.name, node.op, inputs, node.attrs, dtypes, node.definition)).outputs
    environment = build.environment
    limits = environment.limits._replace(max_bytes=min(2 * allowed, environment.limits.max_bytes))
    try:
        results = plan(block, [], [node.name] * len(dtypes), environment, 1, limits).run((), [], None)
    except TailraceError:
        return None  # the node may never run; if it does, the call raises this
    if sum(result.nbytes for result in results) > allowed:
        return None
    for result in results:
        result.flags.writeable = False
    return [constant(result) for result in results]
