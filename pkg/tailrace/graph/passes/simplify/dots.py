"""Gives XLA's general product an equation, once the ranks of its inputs are known."""

from tailrace.graph.facts import known_shape
from tailrace.graph.ir import Node, Value
from tailrace.graph.passes.rewriting import Rewrite, Rules

RULES = Rules()


@RULES.on("_XlaDot")
def name_axes(node: Node, build: Rewrite) -> Value | None:
    from tailrace.ops.xla.products import dot_labels  # only the models that have this op load its module

    a, b = map(known_shape, node.inputs)
    if a is None or b is None:
        return None
    left, right, result = dot_labels(len(a), len(b), node.attrs["dimension_numbers"])
    return build("Einsum", *node.inputs, equation=f"{left},{right}->{result}")
