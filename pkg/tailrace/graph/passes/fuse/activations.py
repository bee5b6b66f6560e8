"""Recognises the activations that exporters spell out in several ops."""

import numpy as np

from tailrace.graph.ir import Node, Value
from tailrace.graph.passes.patterns import ADD, either_order, scalar
from tailrace.graph.passes.rewriting import Rewrite, Rules
from tailrace.ops.nn.layers import ACTIVATION, Activation, Kind

RULES = Rules()
CLAMPS = ("Relu", "Relu6", "Maximum", "Minimum", "ClipByValue")


def as_clamp(node: Node) -> tuple[Value, Activation] | None:
    """The input and the bounds of a node that is one of CLAMPS."""
    if node.op in ("Relu", "Relu6"):
        return node.inputs[0], Activation(Kind.CLAMP, 0, 6 if node.op == "Relu6" else np.inf)
    if node.op == "ClipByValue":
        low, high = map(scalar, node.inputs[1:])
        valid = low is not None and high is not None and low <= high
        return (node.inputs[0], Activation(Kind.CLAMP, low, high)) if valid else None  # type: ignore[arg-type]
    for x, other in either_order(node):
        if (bound := scalar(other)) is not None and np.isfinite(bound):
            return x, Activation(Kind.CLAMP, *((bound, np.inf) if node.op == "Maximum" else (-np.inf, bound)))
    return None


def clamped(first: Activation, second: Activation) -> Activation:
    """`first` with its bounds narrowed by those of `second`."""
    low, high = (min(max(bound, second.low), second.high) for bound in (first.low, first.high))
    return first._replace(low=low, high=high)


def as_scaling(node: Node | None) -> tuple[Value, float] | None:
    """The input and the factor of a Mul or a division by a scalar."""
    if node is not None and node.op == "Mul":
        return next(((x, factor) for x, other in either_order(node) if (factor := scalar(other)) is not None), None)
    divisor = scalar(node.inputs[1]) if node is not None else None
    return (node.inputs[0], 1 / divisor) if node is not None and divisor else None


def _as_gate(value: Value, x: Value, build: Rewrite, depth: int = 6) -> Activation | None:
    """`value` as scale * clamp(x + shift), where it is made of x by sums, positive factors and bounds."""
    if value is x:
        return Activation(Kind.HARD_SWISH)
    node = build.producer(value, *CLAMPS, *ADD, "Mul", "RealDiv")
    if node is None or not depth:
        return None
    if node.op in CLAMPS:
        source, bounds = as_clamp(node) or (None, Activation())
        gate = _as_gate(source, x, build, depth - 1) if source else None
        return gate and clamped(gate, Activation(low=bounds.low / gate.scale, high=bounds.high / gate.scale))
    if node.op in ADD:
        for source, other in either_order(node):
            if (term := scalar(other)) is not None and (gate := _as_gate(source, x, build, depth - 1)):
                term /= gate.scale
                return gate._replace(shift=gate.shift + term, low=gate.low + term, high=gate.high + term)
        return None
    source, factor = as_scaling(node) or (None, 0)
    gate = _as_gate(source, x, build, depth - 1) if source and 1e-3 < factor < 1e3 else None
    return gate and gate._replace(scale=gate.scale * factor)


@RULES.on("Mul", "RealDiv")
def absorb_factor(node: Node, build: Rewrite) -> Value | None:
    x, factor = as_scaling(node) or (None, 0)
    if x is None or x.dtype != "float32":
        return None
    if factor == 1:
        return x
    source = build.producer(x, ACTIVATION)
    if source is None or (activation := source.attrs["activation"]).kind != Kind.HARD_SWISH:
        return None
    return build(ACTIVATION, source.inputs[0], activation=activation._replace(scale=activation.scale * factor))


@RULES.on("Mul")
def find_swish(node: Node, build: Rewrite) -> Value | None:
    for left, right in either_order(node):
        for x, factor in filter(None, [(left, 1.0), as_scaling(build.producer(left, "Mul", "RealDiv"))]):
            if x.dtype != "float32":
                continue
            sigmoid = build.producer(right, "Sigmoid")
            if sigmoid is not None and sigmoid.inputs[0] is x and factor == 1:
                return build(ACTIVATION, x, activation=Activation(Kind.SWISH))
            gate = _as_gate(right, x, build)
            if gate is not None and np.isfinite([gate.low, gate.high]).all():
                return build(ACTIVATION, x, activation=gate._replace(scale=gate.scale * factor))
    return None


def _negative_part(value: Value, x: Value, build: Rewrite) -> int:
    """1 if `value` is min(x, 0), -1 if it is the negative of that, and otherwise 0."""
    if negation := build.producer(value, "Neg"):
        return -_negative_part(negation.inputs[0], x, build)
    if relu := build.producer(value, "Relu"):
        negation = build.producer(relu.inputs[0], "Neg")
        return -int(negation is not None and negation.inputs[0] is x)
    minimum = build.producer(value, "Minimum")
    return int(minimum is not None and as_clamp(minimum) == (x, Activation(Kind.CLAMP, high=0)))


@RULES.on(*ADD)
def find_prelu(node: Node, build: Rewrite) -> Value | None:
    for positive, negative in either_order(node):
        relu, product = build.producer(positive, "Relu"), build.producer(negative, "Mul")
        for slopes, part in either_order(product) if relu and product else ():
            is_weight = slopes.is_constant and slopes.dtype == "float32"
            if relu and is_weight and (sign := _negative_part(part, relu.inputs[0], build)):
                return build("Prelu", relu.inputs[0], build.constant(np.asarray(sign * slopes.array)))
    return None


@RULES.on("Maximum")
def find_leaky_relu(node: Node, build: Rewrite) -> Value | None:
    for x, other in either_order(node):
        source, slope = as_scaling(build.producer(other, "Mul")) or (None, 0)
        if source is x and 0 < slope < 1:
            return build("LeakyRelu", x, alpha=slope)
    return None
