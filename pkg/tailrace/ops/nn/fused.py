"""The fused ops of Grappler and of the TF.js converter. They come apart here, and the passes fuse them anew."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op

Ints = Sequence[int]
_ARGUMENTS = {"BiasAdd": 1, "Add": 1, "AddV2": 1, "Mul": 1, "Prelu": 1, "FusedBatchNorm": 4}
_ACTIVATIONS = ("Relu", "Relu6", "Elu", "Sigmoid", "Tanh", "LeakyRelu", "NoOp", "GeluExact", "GeluApproximate")


def _gelu(build: Builder, x: Value, exact: bool) -> Value:
    def times(factor: float, y: Value) -> Value:
        return build("Mul", y, build.constant(np.array(factor, x.dtype)))

    if exact:
        curve = build("Erf", times(0.5**0.5, x))
    else:
        cube = build("Mul", build("Square", x), x)
        curve = build("Tanh", times((2 / np.pi) ** 0.5, build("AddV2", x, times(0.044715, cube))))
    return build("Mul", times(0.5, x), build("AddV2", curve, build.constant(np.array(1, x.dtype))))


def _follow(
    build: Builder, y: Value, arguments: Sequence[Value], ops: Sequence[str], alpha: float, **norm: Any
) -> Value:
    names = {name.lower(): name for name in (*_ARGUMENTS, *_ACTIVATIONS)}
    if not all(name.lower() in names for name in ops):
        raise InvalidArgumentError(f"the fused_ops {list(ops)} are not supported")
    ops, rest = [names[name.lower()] for name in ops], list(arguments)
    if sum(_ARGUMENTS.get(name, 0) for name in ops) != len(rest):
        raise InvalidArgumentError(f"the fused_ops {ops} do not take {len(rest)} arguments")
    for name in ops:
        taken, rest = rest[: _ARGUMENTS.get(name, 0)], rest[_ARGUMENTS.get(name, 0) :]
        if name == "BiasAdd" and (len(taken[0].shape) != 1 if taken[0].is_constant else norm["data_format"] == "NHWC"):
            y = build("AddV2", y, *taken)  # the converter also calls a matrix a bias
        elif name == "BiasAdd":
            y = build(name, y, *taken, data_format=norm["data_format"])
        elif name == "FusedBatchNorm":
            y = build(name, y, *taken, is_training=False, **norm)
        elif name.startswith("Gelu"):
            y = _gelu(build, y, name == "GeluExact")
        elif name != "NoOp":
            y = build(name, y, *taken, **({"alpha": alpha} if name == "LeakyRelu" else {}))
    return y


def _define_convolution(name: str, plain: str) -> None:
    @composite_op(name, inputs=(2, None))
    def fused_convolution(
        build: Builder,
        x: Value,
        weights: Value,
        *arguments: Value,
        strides: Ints,
        padding: str,
        fused_ops: Sequence[str] = (),
        dilations: Ints = (1, 1, 1, 1),
        explicit_paddings: Ints = (),
        data_format: str = "NHWC",
        epsilon: float = 0.0001,
        leakyrelu_alpha: float = 0.2,
    ) -> Value:
        attrs = {"dilations": dilations, "explicit_paddings": explicit_paddings, "data_format": data_format}
        y = build(plain, x, weights, strides=strides, padding=padding, **attrs)
        return _follow(build, y, arguments, fused_ops, leakyrelu_alpha, epsilon=epsilon, data_format=data_format)


_define_convolution("_FusedConv2D", "Conv2D")
_define_convolution("FusedDepthwiseConv2dNative", "DepthwiseConv2dNative")
_define_convolution("_FusedDepthwiseConv2dNative", "DepthwiseConv2dNative")


@composite_op("_FusedMatMul", inputs=(2, None))
def fused_matmul(
    build: Builder,
    a: Value,
    b: Value,
    *arguments: Value,
    fused_ops: Sequence[str] = (),
    transpose_a: bool = False,
    transpose_b: bool = False,
    epsilon: float = 0.0001,
    leakyrelu_alpha: float = 0.2,
) -> Value:
    y = build("MatMul", a, b, transpose_a=transpose_a, transpose_b=transpose_b)
    return _follow(build, y, arguments, fused_ops, leakyrelu_alpha, epsilon=epsilon, data_format="NHWC")


@composite_op("FusedPadConv2D", inputs=3)
def pad_and_convolve(
    build: Builder, x: Value, paddings: Value, weights: Value, *, mode: str, strides: Sequence[int], padding: str
) -> Value:
    """TensorFlow's kernel reads the first image for every one of the batch, and these are its answers."""
    start, one_image = (build.constant(np.array(each, np.int32)) for each in ([0, 0, 0, 0], [1, -1, -1, -1]))
    x = build("BroadcastTo", build("Slice", x, start, one_image), build("Shape", x))
    return build("Conv2D", build("MirrorPad", x, paddings, mode=mode), weights, strides=strides, padding=padding)


@composite_op("FusedResizeAndPadConv2D", inputs=4)
def resize_pad_and_convolve(
    build: Builder,
    x: Value,
    size: Value,
    paddings: Value,
    weights: Value,
    *,
    T: str,
    mode: str,
    strides: Sequence[int],
    padding: str,
    resize_align_corners: bool = False,
) -> Value:
    resized = build("Cast", build("ResizeBilinear", x, size, align_corners=resize_align_corners), DstT=T)
    return pad_and_convolve(build, resized, paddings, weights, mode=mode, strides=strides, padding=padding)
