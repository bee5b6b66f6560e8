"""Takes away the reshapes with which `tensordot` and its kin flatten the input of a product and restore its output."""

from tailrace.graph.facts import facts_of
from tailrace.graph.ir import Node, Value
from tailrace.graph.passes.patterns import anything, op
from tailrace.graph.passes.rewriting import Rewrite, Rules
from tailrace.ops.nn.layers import LAYER, Layer
from tailrace.ops.sizes import product

RULES = Rules()


@RULES.match(op("Reshape", op(LAYER, op("Reshape", anything("x"), name="flatten", shared=True), name="source")))
def multiply_unflattened(build: Rewrite, x: Value, flatten: Node, source: Node) -> Value | None:
    layer: Layer = source.attrs["layer"]
    if layer.window is not None or len(source.inputs) > 1 or len(layer.input_dims) + len(layer.output_dims) > 2:
        return None
    given, flat, wanted = (facts_of(value).shape for value in (x, flatten.outputs[0], build.node.outputs[0]))
    if given is None or flat is None or wanted is None or flat[1:] != layer.input_dims:
        return None
    # The axes in front stay. The layer sums over the others, and makes the last ones of the result.
    for kept in reversed(range(min(len(given), len(wanted)))):
        inputs, outputs = given[kept:], wanted[kept:]
        if given[:kept] == wanted[:kept] and product(inputs) == layer.inputs and product(outputs) == layer.outputs:
            changes = {"rank": len(given), "any_rank": False, "input_dims": inputs, "output_dims": outputs}
            return build.again(source, x, layer=layer._replace(**changes))  # type: ignore[arg-type]
    return None
