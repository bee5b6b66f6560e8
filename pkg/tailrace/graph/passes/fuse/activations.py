"""Recognises the activations that exporters spell out in several ops."""

from math import isfinite, pi

import numpy as np

from tailrace.graph.ir import Node, Value
from tailrace.graph.passes.fuse.scalars import Bounds, Line, clamped, line, scaled
from tailrace.graph.passes.patterns import exactly, floats, is_close, op, scalar, weight
from tailrace.graph.passes.rewriting import Rewrite, Rules
from tailrace.ops.nn.layers import ACTIVATION, Activation, Kind

RULES = Rules()
_X = floats("x")
_CUBE = op("Pow", _X, exactly(3)) | _X * (op("Square", _X) | _X * _X)


@RULES.match(_X * exactly(1) | _X / exactly(1))
def drop_factor_of_one(build: Rewrite, x: Value) -> Value:
    return x


@RULES.match(_X * op("Sigmoid", _X))
def swish(build: Rewrite, x: Value) -> Value:
    return build(ACTIVATION, x, activation=Activation(Kind.SWISH))


@RULES.match(scaled(_X, "factor") * scaled(clamped(line(_X, "inner"), "bounds"), "height"))
def hard_swish(build: Rewrite, x: Value, factor: float, inner: Line, bounds: Bounds, height: float) -> Value | None:
    if not (isfinite(bounds.low) and isfinite(bounds.high) and 1e-3 < inner.slope < 1e3):
        return None
    low, high, shift = (number / inner.slope for number in (*bounds, inner.offset))
    scale = factor * height * inner.slope
    return build(ACTIVATION, x, activation=Activation(Kind.HARD_SWISH, low, high, shift, scale))


@RULES.match(scaled(op(ACTIVATION, name="source"), "factor"))
def scale_hard_swish(build: Rewrite, source: Node, factor: float) -> Value | None:
    activation = source.attrs["activation"]
    if activation.kind != Kind.HARD_SWISH:
        return None
    return build.again(source, *source.inputs, activation=activation._replace(scale=activation.scale * factor))


def _gelu(build: Rewrite, x: Value, kind: Kind, scale: float) -> Value:
    y = build(ACTIVATION, x, activation=Activation(kind))
    return y if scale == 1 else build("Mul", y, build.constant(np.array(scale, np.float32)))


@RULES.match(scaled(_X, "factor") * line(op("Erf Erfc", scaled(_X, "slope"), name="curve"), "gate"))
def gelu(build: Rewrite, x: Value, factor: float, curve: Node, slope: float, gate: Line) -> Value | None:
    """x * (1 + erf(x / sqrt(2))) / 2"""
    if curve.op == "Erfc":  # which is 1 - erf
        gate = Line(-gate.slope, gate.offset + gate.slope)
    if not is_close(abs(slope), 0.5**0.5) or gate.slope * np.sign(slope) != gate.offset:
        return None
    return _gelu(build, x, Kind.GELU, 2 * factor * gate.offset)


@RULES.match(scaled(_X, "factor") * line(op("Tanh", scaled(_X + scaled(_CUBE, "cubic"), "slope")), "gate"))
def gelu_by_tanh(build: Rewrite, x: Value, factor: float, cubic: float, slope: float, gate: Line) -> Value | None:
    """x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3))) / 2"""
    if not is_close(slope, (2 / pi) ** 0.5) or not is_close(cubic, 0.044715) or gate.slope != gate.offset:
        return None
    return _gelu(build, x, Kind.GELU_TANH, 2 * factor * gate.offset)


def _prelu(build: Rewrite, x: Value, slopes: Value, factor: float) -> Value:
    return build("Prelu", x, build.constant(np.asarray(np.float32(factor) * slopes.array)))


@RULES.match(op("Relu", _X) + weight("slopes") * scaled(op("Minimum", _X, exactly(0)), "factor"))
def prelu(build: Rewrite, x: Value, slopes: Value, factor: float) -> Value:
    return _prelu(build, x, slopes, factor)


@RULES.match(op("Relu", _X) + weight("slopes") * scaled(op("Relu", -_X), "factor"))
def mirrored_prelu(build: Rewrite, x: Value, slopes: Value, factor: float) -> Value:
    return _prelu(build, x, slopes, -factor)


@RULES.match(op("Maximum", _X, _X * scalar("slope")))
def leaky_relu(build: Rewrite, x: Value, slope: float) -> Value | None:
    return build("LeakyRelu", x, alpha=slope) if 0 < slope < 1 else None
