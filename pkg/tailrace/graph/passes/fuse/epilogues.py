"""Fuses what follows a layer into it: scales and shifts for each channel, an activation, and a residual sum."""

from collections.abc import Sequence

import numpy as np

from tailrace.graph.ir import DEAD, Node, Value
from tailrace.graph.passes.fuse.activations import CLAMPS, as_clamp, clamped
from tailrace.graph.passes.patterns import ADD, either_order, integers
from tailrace.graph.passes.rewriting import Rewrite, Rules
from tailrace.ops.nn.layers import ACTIVATION, LAYER, Activation, Kind, Layer, PerChannel, Residual

RULES = Rules()
_KINDS = {"Sigmoid": Kind.SIGMOID, "Tanh": Kind.TANH, "Elu": Kind.ELU}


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
    is_linear = epilogue.activation.kind == Kind.NONE and epilogue.scales is None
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
    return build(LAYER, *source.inputs, layer=layer._replace(epilogue=epilogue))


@RULES.on(*ADD, "Sub", "Mul", "RealDiv", "BiasAdd")
def fuse_arithmetic(node: Node, build: Rewrite) -> Value | None:
    for x, other in either_order(node) if node.op in (*ADD, "Mul") else [node.inputs]:
        source = build.producer(x, LAYER)
        if source is None or (values := _per_channel(other, layer := source.attrs["layer"])) is None:
            continue
        if node.op == "BiasAdd" and (node.attrs["data_format"] != "NHWC" or other.shape != layer.output_dims[-1:]):
            return None
        if node.op == "RealDiv":
            return _affine(build, source, 1 / values, 0.0) if np.abs(values).min() > 1e-18 else None
        if node.op == "Mul":
            return _affine(build, source, values, 0.0)
        return _affine(build, source, None, -values if node.op == "Sub" else values)
    return None


@RULES.on("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def fuse_batch_norm(node: Node, build: Rewrite) -> Sequence[Value] | None:
    source, attrs = build.producer(node.inputs[0], LAYER), node.attrs
    if source is None or attrs["is_training"] or any(output.uses for output in node.outputs[1:]):
        return None
    layer = source.attrs["layer"]
    if layer.window is None or attrs["data_format"] not in ("NHWC", "NDHWC"):
        return None
    vectors = [_per_channel(value, layer) for value in node.inputs[1:]]
    if any(vector is None or value.shape != layer.output_dims for vector, value in zip(vectors, node.inputs[1:])):
        return None
    scale, offset, mean, variance = vectors
    if (variance + attrs["epsilon"]).min() <= 0:
        return None
    scales = scale / np.sqrt(variance + attrs["epsilon"])
    fused = _affine(build, source, scales, offset - mean * scales)
    return None if fused is None else [fused, *[DEAD] * (len(node.outputs) - 1)]


@RULES.on(*CLAMPS, *_KINDS, "LeakyRelu", "Prelu", ACTIVATION)
def fuse_activation(node: Node, build: Rewrite) -> Value | None:
    x, activation = (as_clamp(node) if node.op in CLAMPS else None) or (node.inputs[0], None)
    if (source := build.producer(x, LAYER)) is None:
        return None
    layer: Layer = source.attrs["layer"]
    if node.op in _KINDS:
        activation = Activation(_KINDS[node.op])
    elif node.op == ACTIVATION:
        activation = node.attrs["activation"]
    elif node.op not in CLAMPS:
        slopes = node.attrs["alpha"] if node.op == "LeakyRelu" else _per_channel(node.inputs[1], layer)
        activation = None if slopes is None else Activation(Kind.PRELU, slopes=slopes)
    earlier = layer.epilogue.activation
    if activation is None or layer.epilogue.scales is not None or layer.epilogue.residual == Residual.AFTER:
        return None
    if earlier.kind == activation.kind == Kind.CLAMP:
        activation = clamped(earlier, activation)
    elif earlier.kind != Kind.NONE:
        return None
    return build(LAYER, *source.inputs, layer=layer._replace(epilogue=layer.epilogue._replace(activation=activation)))


@RULES.on(*ADD)
def fuse_residual(node: Node, build: Rewrite) -> Value | None:
    candidates = []
    for x, residual in either_order(node):
        source = build.producer(x, LAYER)
        if source and not (layer := source.attrs["layer"]).epilogue.residual and min(layer.output_dims) > 1:
            is_linear = layer.epilogue.activation.kind == Kind.NONE and layer.epilogue.scales is None
            # The product with a loop's input for one step stays alone, so that hoisting can do all steps at once.
            is_per_step = build.producer(source.inputs[0], "TensorListGetItem", uses=None) is not None
            candidates += [] if is_per_step else [(is_linear, source, residual)]
    if not candidates:
        return None
    is_linear, source, residual = max(candidates, key=lambda candidate: candidate[0])
    layer = source.attrs["layer"]
    if layer.window is not None and (pad := build.producer(residual, "Pad")):
        *outer, last = integers(pad.inputs[1]) or [None]
        if outer == [[0, 0]] * (layer.rank - 1) and last[0] == 0 and 0 < last[1] < layer.outputs:
            residual, layer = pad.inputs[0], layer._replace(residual_padding=last[1])
    epilogue = layer.epilogue._replace(residual=Residual.BEFORE if is_linear else Residual.AFTER)
    return build(LAYER, source.inputs[0], residual, layer=layer._replace(epilogue=epilogue))
