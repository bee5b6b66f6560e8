"""Recognises GELU, as exporters spell it with Erf, Erfc or Tanh."""

from math import isclose, pi

import numpy as np

from tailrace.graph.ir import Node, Value
from tailrace.graph.passes.fuse.activations import as_scaling
from tailrace.graph.passes.patterns import ADD, either_order, scalar
from tailrace.graph.passes.rewriting import Rewrite, Rules
from tailrace.ops.nn.layers import ACTIVATION, Activation, Kind

RULES = Rules()


def _is(value: float, wanted: float) -> bool:
    return isclose(value, wanted, rel_tol=5e-7)


def _as_line(value: Value, build: Rewrite, depth: int = 4) -> tuple[Value, float, float]:
    """`value` as slope * source + offset."""
    node = build.producer(value, "Neg", "Mul", "RealDiv", *ADD) if depth else None
    if node is not None and node.op in ADD:
        for x, other in either_order(node):
            if (term := scalar(other)) is not None:
                source, slope, offset = _as_line(x, build, depth - 1)
                return source, slope, offset + term
    elif node is not None and (scaling := (node.inputs[0], -1.0) if node.op == "Neg" else as_scaling(node)):
        source, slope, offset = _as_line(scaling[0], build, depth - 1)
        return source, slope * scaling[1], offset * scaling[1]
    return value, 1.0, 0.0


def _is_cube(value: Value, x: Value, build: Rewrite) -> bool:
    if power := build.producer(value, "Pow"):
        return power.inputs[0] is x and scalar(power.inputs[1]) == 3
    product = build.producer(value, "Mul")
    squares = [build.producer(a, "Square", "Mul") for a, b in either_order(product) if b is x] if product else []
    return any(square and all(factor is x for factor in square.inputs) for square in squares)


def _as_curve(curve: Node, x: Value, build: Rewrite) -> tuple[Kind, float] | None:
    """The kind of GELU whose Erf or Tanh of x this is, and -1 if its argument is negated."""
    source, slope, offset = _as_line(curve.inputs[0], build)
    if curve.op != "Tanh":
        return (Kind.GELU, np.sign(slope)) if source is x and not offset and _is(abs(slope), 0.5**0.5) else None
    total = build.producer(source, *ADD)
    for first, second in either_order(total) if total and not offset and _is(slope, (2 / pi) ** 0.5) else ():
        cube, factor, term = _as_line(second, build)
        if first is x and not term and _is(factor, 0.044715) and _is_cube(cube, x, build):
            return Kind.GELU_TANH, 1
    return None


@RULES.on("Mul")
def find_gelu(node: Node, build: Rewrite) -> Value | None:
    for left, right in either_order(node):
        gate, height, middle = _as_line(right, build)
        curve = build.producer(gate, "Erf", "Erfc", "Tanh")
        if curve is None:
            continue
        if curve.op == "Erfc":
            height, middle = -height, middle + height
        for x, factor, offset in ((left, 1.0, 0.0), _as_line(left, build, 1)):
            found = None if offset or x.dtype != "float32" else _as_curve(curve, x, build)
            if found and height * found[1] == middle:
                y, scale = build(ACTIVATION, x, activation=Activation(found[0])), 2 * factor * middle
                return y if scale == 1 else build("Mul", y, build.constant(np.array(scale, np.float32)))
    return None
