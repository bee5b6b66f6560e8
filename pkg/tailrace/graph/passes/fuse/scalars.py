"""Patterns for the many ways to spell a few operations with scalars: factors, terms and bounds."""

from math import inf, isfinite
from typing import NamedTuple

from tailrace.graph.ir import Node, Value
from tailrace.graph.passes.patterns import ADD, Chain, Pattern, scalar_of


class Line(NamedTuple):
    slope: float = 1.0
    offset: float = 0.0


class Bounds(NamedTuple):
    low: float = -inf
    high: float = inf

    def around(self, inner: "Bounds") -> "Bounds":
        """The bounds of applying `inner`, and then these."""
        return Bounds(*(min(max(bound, self.low), self.high) for bound in inner))


def _with_scalar(node: Node) -> tuple[Value, float] | None:
    """The other input of a commutative op, and its finite scalar."""
    for x, other in (node.inputs, node.inputs[::-1]):
        number = scalar_of(other)
        if number is not None and isfinite(number):
            return x, number
    return None


def _peel_factor(node: Node, outer: float) -> tuple[Value, float] | None:
    if node.op == "Neg":
        return node.inputs[0], -outer
    if node.op == "RealDiv":
        divisor = scalar_of(node.inputs[1])
        return (node.inputs[0], outer / divisor) if divisor else None
    found = _with_scalar(node)
    return found and (found[0], outer * found[1])


def _peel_line(node: Node, outer: Line) -> tuple[Value, Line] | None:
    if node.op in ("Add", "AddV2"):
        found = _with_scalar(node)
        return found and (found[0], outer._replace(offset=outer.offset + outer.slope * found[1]))
    found = _peel_factor(node, outer.slope)
    return found and (found[0], outer._replace(slope=found[1]))


def _peel_bounds(node: Node, outer: Bounds) -> tuple[Value, Bounds] | None:
    if node.op in ("Relu", "Relu6"):
        return node.inputs[0], outer.around(Bounds(0, 6 if node.op == "Relu6" else inf))
    if node.op == "ClipByValue":
        low, high = map(scalar_of, node.inputs[1:])
        if low is None or high is None or not low <= high:
            return None
        return node.inputs[0], outer.around(Bounds(low, high))
    found = _with_scalar(node)
    if found is None:
        return None
    x, bound = found
    return x, outer.around(Bounds(low=bound) if node.op == "Maximum" else Bounds(high=bound))


def scaled(inner: Pattern, name: str) -> Pattern:
    """factor * inner"""
    return Chain(inner, name, "Mul RealDiv Neg", 1.0, _peel_factor)


def line(inner: Pattern, name: str) -> Pattern:
    """slope * inner + offset"""
    return Chain(inner, name, f"Mul RealDiv Neg {ADD}", Line(), _peel_line)


def clamped(inner: Pattern, name: str) -> Pattern:
    """min(max(inner, low), high)"""
    return Chain(inner, name, "Relu Relu6 Maximum Minimum ClipByValue", Bounds(), _peel_bounds)
