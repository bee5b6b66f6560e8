"""Fuses what follows a layer into it: scales and shifts for each channel, an activation, and a residual sum."""

from collections.abc import Sequence

import numpy as np

from tailrace.graph.ir import DEAD, Node, Value
from tailrace.graph.passes.fuse.scalars import Bounds, clamped
from tailrace.graph.passes.patterns import anything, integers, op, weight
from tailrace.graph.passes.rewriting import Rewrite, Rules
from tailrace.ops.nn.layers import ACTIVATION, LAYER, Activation, Kind, Layer, PerChannel, Residual

RULES = Rules()
_LAYER = op(LAYER, name="source")
_KINDS = {"Sigmoid": Kind.SIGMOID, "Tanh": Kind.TANH, "Elu": Kind.ELU}
_STATISTICS = [weight(name) for name in ("scale", "offset", "mean", "variance")]


def _is_linear(layer: Layer) -> bool:
    return layer.epilogue.activation.kind == Kind.NONE and layer.epilogue.scales is None


def _per_channel(value: Value, layer: Layer) -> PerChannel:
    """A finite constant that leaves the shape of the layer's output as it is, and varies with the channel alone."""
    if not value.is_constant or value.dtype != "float32" or len(value.shape) > layer.output_rank:
        return None
    shape, count = (1,) * len(layer.output_dims) + value.shape, len(layer.output_dims)
    if any(size != 1 for size in shape[:-count]):
        return None
    if any(size not in (1, full) for size, full in zip(shape[-count:], layer.output_dims)):
        return None
    values = value.array.reshape(shape[-count:])
    if values.size != layer.outputs:
        values = np.broadcast_to(values, layer.output_dims)
    return values.ravel() if np.isfinite(values).all() else None


def _affine(build: Rewrite, source: Node, scales: PerChannel, shifts: PerChannel) -> Value | None:
    """The layer times `scales`, which may be None, plus `shifts`."""
    layer: Layer = source.attrs["layer"]
    epilogue = layer.epilogue
    is_linear = _is_linear(layer)
    if is_linear and scales is None:
        epilogue = epilogue._replace(bias=epilogue.bias + shifts)
    elif is_linear and not epilogue.residual:
        layer = layer._replace(scales=scales if layer.scales is None else layer.scales * scales)
        epilogue = epilogue._replace(bias=epilogue.bias * scales + shifts)
    elif epilogue.residual != Residual.AFTER:
        factors, terms = (1.0, 0.0) if epilogue.scales is None else (epilogue.scales, epilogue.shifts)
        scales = 1.0 if scales is None else scales
        epilogue = epilogue._replace(scales=factors * scales, shifts=terms * scales + shifts)
    else:
        return None
    return build.again(source, *source.inputs, layer=layer._replace(epilogue=epilogue))


@RULES.match(_LAYER + weight("terms") | _LAYER - weight("terms"))
def shift(build: Rewrite, source: Node, terms: Value) -> Value | None:
    values = _per_channel(terms, source.attrs["layer"])
    if values is None:
        return None
    return _affine(build, source, None, -values if build.node.op == "Sub" else values)


@RULES.match(op("BiasAdd", _LAYER, weight("terms")))
def add_bias(build: Rewrite, source: Node, terms: Value) -> Value | None:
    if build.node.attrs["data_format"] != "NHWC" or terms.shape != source.attrs["layer"].output_dims[-1:]:
        return None
    return shift(build, source, terms)


@RULES.match(_LAYER * weight("factors"))
def multiply(build: Rewrite, source: Node, factors: Value) -> Value | None:
    values = _per_channel(factors, source.attrs["layer"])
    return None if values is None else _affine(build, source, values, 0.0)


@RULES.match(_LAYER / weight("divisors"))
def divide(build: Rewrite, source: Node, divisors: Value) -> Value | None:
    values = _per_channel(divisors, source.attrs["layer"])
    if values is None or np.abs(values).min() <= 1e-18:
        return None
    return _affine(build, source, 1 / values, 0.0)


@RULES.match(op("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", _LAYER, *_STATISTICS))
def normalize(build: Rewrite, source: Node, **statistics: Value) -> Sequence[Value] | None:
    attrs = build.node.attrs
    others = build.node.outputs[1:]
    layer = source.attrs["layer"]
    if attrs["is_training"] or any(output.uses for output in others):
        return None
    if layer.window is None or attrs["data_format"] not in ("NHWC", "NDHWC"):
        return None
    if any(value.shape != layer.output_dims for value in statistics.values()):
        return None
    scale, offset, mean, variance = vectors = [_per_channel(value, layer) for value in statistics.values()]
    if any(vector is None for vector in vectors) or (variance + attrs["epsilon"]).min() <= 0:
        return None
    scales = scale / np.sqrt(variance + attrs["epsilon"])
    fused = _affine(build, source, scales, offset - mean * scales)
    return None if fused is None else [fused, *[DEAD] * len(others)]


def _activate(build: Rewrite, source: Node, activation: Activation) -> Value | None:
    layer: Layer = source.attrs["layer"]
    earlier = layer.epilogue.activation
    if layer.epilogue.scales is not None or layer.epilogue.residual == Residual.AFTER:
        return None
    if earlier.kind == activation.kind == Kind.CLAMP:
        both = Bounds(activation.low, activation.high).around(Bounds(earlier.low, earlier.high))
        activation = Activation(Kind.CLAMP, *both)
    elif earlier.kind != Kind.NONE:
        return None
    epilogue = layer.epilogue._replace(activation=activation)
    return build.again(source, *source.inputs, layer=layer._replace(epilogue=epilogue))


@RULES.match(clamped(_LAYER, "bounds"))
def clamp(build: Rewrite, source: Node, bounds: Bounds) -> Value | None:
    return _activate(build, source, Activation(Kind.CLAMP, *bounds))


@RULES.match(op(" ".join(_KINDS), _LAYER))
def plain_activation(build: Rewrite, source: Node) -> Value | None:
    return _activate(build, source, Activation(_KINDS[build.node.op]))


@RULES.match(op(ACTIVATION, _LAYER))
def recognised_activation(build: Rewrite, source: Node) -> Value | None:
    return _activate(build, source, build.node.attrs["activation"])


@RULES.match(op("LeakyRelu", _LAYER))
def leaky_relu(build: Rewrite, source: Node) -> Value | None:
    return _activate(build, source, Activation(Kind.PRELU, slopes=build.node.attrs["alpha"]))


@RULES.match(op("Prelu", _LAYER, weight("slopes")))
def prelu(build: Rewrite, source: Node, slopes: Value) -> Value | None:
    values = _per_channel(slopes, source.attrs["layer"])
    return None if values is None else _activate(build, source, Activation(Kind.PRELU, slopes=values))


def _takes_residual(source: Node) -> bool:
    layer: Layer = source.attrs["layer"]
    # The product with a loop's input for one step stays alone, so that hoisting can do all steps at once.
    item = source.inputs[0].node
    is_per_step = item is not None and item.op == "TensorListGetItem" and item.block is source.block
    return not layer.epilogue.residual and min(layer.output_dims) > 1 and not is_per_step


def _add_residual(build: Rewrite, source: Node, residual: Value, padding: int = 0) -> Value:
    layer: Layer = source.attrs["layer"]
    epilogue = layer.epilogue._replace(residual=Residual.BEFORE if _is_linear(layer) else Residual.AFTER)
    layer = layer._replace(epilogue=epilogue, residual_padding=padding)
    return build.again(source, source.inputs[0], residual, layer=layer)


@RULES.match(_LAYER + op("Pad", anything("residual"), integers("pads")))
def add_padded_residual(build: Rewrite, source: Node, residual: Value, pads: list[list[int]]) -> Value | None:
    """Zeros after the residual's channels need not be made."""
    layer: Layer = source.attrs["layer"]
    if layer.window is None or not _takes_residual(source) or np.shape(pads) != (layer.rank, 2):
        return None
    *outer, (before, after) = pads
    if np.any(outer) or before or not 0 < after < layer.outputs:
        return None
    return _add_residual(build, source, residual, after)


@RULES.match(_LAYER + anything("residual"))
def add_residual_before_activation(build: Rewrite, source: Node, residual: Value) -> Value | None:
    """Of two layers, one that has no activation yet is the better, since it can take the next."""
    return add_residual(build, source, residual) if _is_linear(source.attrs["layer"]) else None


@RULES.match(_LAYER + anything("residual"))
def add_residual(build: Rewrite, source: Node, residual: Value) -> Value | None:
    return _add_residual(build, source, residual) if _takes_residual(source) else None
