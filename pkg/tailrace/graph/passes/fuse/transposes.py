"""Moves the transposes of images down the graph, until they meet their inverses and cancel."""

import numpy as np

from tailrace.graph.ir import Node, Value
from tailrace.graph.passes.patterns import anything, integers, integers_of, op, permutation
from tailrace.graph.passes.rewriting import Rewrite, Rules
from tailrace.graph.passes.transposing import inverse, to_channels_last, transpose

RULES = Rules()
_ELEMENTWISE = (
    "Abs", "Add", "AddV2", "Elu", "Exp", "LeakyRelu", "Maximum", "Minimum", "Mul", "Neg", "Prelu", "RealDiv", "Relu",
    "Relu6", "Rsqrt", "Selu", "Sigmoid", "Softplus", "Sqrt", "Square", "Sub", "Tanh",
)  # fmt: skip
_TRANSPOSED = op("Transpose", anything("x"), permutation("order"), shared=True)
Order = list[int]


def _brings_channels_first(order: Order) -> bool:
    return len(order) > 3 and inverse(order) == to_channels_last(len(order))


def _sink(build: Rewrite, x: Value, order: Order, *inputs: Value, **attrs: object) -> list[Value]:
    """The node on these inputs, of which `x` is one, and then the transpose."""
    outputs = build.add(build.node.op, *inputs, **{**build.node.attrs, "T": x.dtype, **attrs})
    return [transpose(build, y, order) for y in outputs]


def _is_axis(axis: object, order: Order) -> bool:
    return isinstance(axis, int) and -len(order) <= axis < len(order)


def _sources(values: list[Value], root: Node) -> tuple[Order, list[Value | None]]:
    """The order of the first transposed image among the values, and what each was before that transpose."""
    order: Order = []
    sources: list[Value | None] = []
    for value in values:
        sources.append(None)
        for found in _TRANSPOSED.match(value, {}, root):
            if _brings_channels_first(found["order"]) and order in ([], found["order"]):
                order = found["order"]
                sources[-1] = found["x"]
    return order, sources


@RULES.match(op("Transpose", _TRANSPOSED, permutation("second")))
def join_transposes(build: Rewrite, x: Value, order: Order, second: Order) -> Value | None:
    if len(order) != len(second):
        return None
    both = [order[axis] for axis in second]
    return x if both == sorted(both) else transpose(build, x, both)


@RULES.on(*_ELEMENTWISE)
def sink_through_elements(node: Node, build: Rewrite) -> list[Value] | None:
    order, sources = _sources(node.inputs, node)
    if not order:
        return None
    inputs = []
    for value, source in zip(node.inputs, sources):
        if source is not None:
            inputs.append(source)
        elif not value.is_constant or len(value.shape) > len(order):
            return None
        elif not value.shape:
            inputs.append(value)
        else:
            aligned = value.array.reshape((1,) * (len(order) - len(value.shape)) + value.shape)
            inputs.append(build.constant(aligned.transpose(inverse(order)).copy()))
    return _sink(build, next(filter(None, sources)), order, *inputs)


@RULES.on("ConcatV2")
def sink_through_concat(node: Node, build: Rewrite) -> list[Value] | None:
    order, sources = _sources(node.inputs[:-1], node)
    parts = [source for source in sources if source is not None]
    if len(parts) < len(sources) or not _is_axis(axis := integers_of(node.inputs[-1]), order):
        return None
    return _sink(build, parts[0], order, *parts, build.integers(order[axis]))


@RULES.match(op("BiasAdd", _TRANSPOSED, anything("bias")))
def sink_through_bias(build: Rewrite, x: Value, order: Order, bias: Value) -> list[Value] | None:
    if not _brings_channels_first(order) or build.node.attrs["data_format"] != "NCHW":
        return None
    return _sink(build, x, order, x, bias, data_format="NHWC")


@RULES.match(op("Split", integers("axis"), _TRANSPOSED) | op("SplitV", _TRANSPOSED, anything(), integers("axis")))
def sink_through_split(build: Rewrite, x: Value, order: Order, axis: int) -> list[Value] | None:
    if not _brings_channels_first(order) or not _is_axis(axis, order):
        return None
    moved = build.integers(order[axis])
    if build.node.op == "Split":
        return _sink(build, x, order, moved, x)
    return _sink(build, x, order, x, build.node.inputs[1], moved)


def _moved_pads(build: Rewrite, pads: list[list[int]], order: Order) -> Value:
    return build.constant(np.array([pads[axis] for axis in order], np.int64))


@RULES.match(op("Pad PadV2 MirrorPad", _TRANSPOSED, integers("pads")))
def sink_through_padding(build: Rewrite, x: Value, order: Order, pads: list[list[int]]) -> list[Value] | None:
    if not _brings_channels_first(order) or np.shape(pads) != (len(order), 2):
        return None
    return _sink(build, x, order, x, _moved_pads(build, pads, inverse(order)), *build.node.inputs[2:])


@RULES.match(op("Transpose", op("Pad", anything("x"), integers("pads")), permutation("order")))
def pad_after_transpose(build: Rewrite, x: Value, pads: list[list[int]], order: Order) -> Value | None:
    """There a convolution can take the padding over."""
    if not _brings_channels_first(inverse(order)) or np.shape(pads) != (len(order), 2):
        return None
    return build("Pad", transpose(build, x, order), _moved_pads(build, pads, order))
