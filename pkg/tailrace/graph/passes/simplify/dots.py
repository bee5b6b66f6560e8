"""Gives XLA's general product an equation, and takes plain sums out of equations."""

from tailrace.graph.facts import known_shape
from tailrace.graph.ir import Node, Value
from tailrace.graph.passes.rewriting import Rewrite, Rules
from tailrace.ops.math.matmul import parse_equation

RULES = Rules()


@RULES.on("_XlaDot")
def name_axes(node: Node, build: Rewrite) -> Value | None:
    from tailrace.ops.xla.products import dot_labels  # only the models that have this op load its module

    a, b = map(known_shape, node.inputs)
    if a is None or b is None:
        return None
    left, right, result = dot_labels(len(a), len(b), node.attrs["dimension_numbers"])
    return build("Einsum", *node.inputs, equation=f"{left},{right}->{result}")


@RULES.on("Einsum")
def sum_lone_labels(node: Node, build: Rewrite) -> Value | None:
    """A label that occurs only once is summed before the product, and not within it."""
    terms, out = parse_equation(node.attrs["equation"])
    labels = "".join((*terms, out))
    lone = {label for label in labels if labels.count(label) == 1}.difference(out, ".")
    if not lone or len(terms) != len(node.inputs):
        return None
    inputs = []
    for term, x in zip(terms, node.inputs):
        axes = [at - len(term) if "." in term[:at] else at for at, label in enumerate(term) if label in lone]
        inputs.append(build("Sum", x, build.integers(axes)) if axes else x)
    kept = ",".join("".join(label for label in term if label not in lone) for term in terms)
    return build.again(node, *inputs, equation=f"{kept}->{out}".replace(".", "..."))
