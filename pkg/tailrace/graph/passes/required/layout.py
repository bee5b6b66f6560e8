"""Brings the channels of convolutions last, where their kernels want them."""

from tailrace.graph.ir import Node, Value
from tailrace.graph.passes.rewriting import Rewrite, Rules
from tailrace.graph.passes.transposing import inverse, to_channels_last, transpose
from tailrace.ops.nn.convolution import FORWARD, TRANSPOSED

RULES = Rules()


def _move_second_last(build: Rewrite, sizes: Value) -> Value:
    """This leaves a vector of two, a height and a width, as it is."""

    def part(begin: int, end: int) -> Value:
        return build("StridedSlice", sizes, build.integers([begin]), build.integers([end]), build.integers([1]))

    return build("ConcatV2", part(0, 1), part(2, 6), part(1, 2), build.integers(0), N=3)


@RULES.on(*FORWARD, *TRANSPOSED)
def bring_channels_last(node: Node, build: Rewrite) -> Value | None:
    rank = (FORWARD | TRANSPOSED)[node.op]
    if node.attrs["data_format"] != ("NCHW" if rank == 2 else "NCDHW"):
        return None
    order = to_channels_last(rank + 2)
    attrs = {**node.attrs, "data_format": "NHWC" if rank == 2 else "NDHWC", "T": node.outputs[0].dtype}
    for name, width in (("strides", 1), ("dilations", 1), ("explicit_paddings", 2)):
        if len(attrs[name]) == width * len(order):
            attrs[name] = [attrs[name][axis * width + side] for axis in order for side in range(width)]
    if node.op in FORWARD:
        x, weights = node.inputs
        y = build(node.op, transpose(build, x, order), weights, **attrs)
    else:
        sizes, weights, x = node.inputs
        y = build(node.op, _move_second_last(build, sizes), weights, transpose(build, x, order), **attrs)
    restored = transpose(build, y, inverse(order))
    build.added[-1].label = node.label  # it gives the node's result, for whoever records that
    return restored
