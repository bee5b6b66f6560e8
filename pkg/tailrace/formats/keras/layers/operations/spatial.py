"""Convolutions, pooling and blocks, as functions without weights."""

from collections.abc import Callable
from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import listed
from tailrace.formats.keras.layers.convolution import convolve, convolve_transposed
from tailrace.formats.keras.layers.operations.names import operation
from tailrace.formats.keras.layers.operations.operands import operand, promoted, vector
from tailrace.formats.keras.layers.pooling import adaptive_pool, pool
from tailrace.formats.keras.layers.windows import from_channels_last, op_steps, per_axis, to_channels_last
from tailrace.formats.keras.table import Call


def keras_format(data_format: str | None) -> str | None:
    if data_format and data_format.startswith("N"):
        return "channels_first" if data_format.startswith("NC") else "channels_last"
    return data_format


def _spatial(values: Any, rank: int, data_format: str | None) -> list[int]:
    """TensorFlow's lists may include the batch and the channels."""
    values = listed(1 if values is None else values)
    if len(values) != rank + 2:
        return values
    return values[2:] if keras_format(data_format) == "channels_first" else values[1:-1]


def _convolution(depthwise: bool) -> Callable[..., Tensor]:
    def convolution(
        call: Call,
        inputs: Any,
        kernel: Any,
        strides: Any = 1,
        padding: Any = "valid",
        data_format: str | None = None,
        dilation_rate: Any = 1,
    ) -> Tensor:
        x, kernel = promoted(call, inputs, kernel)
        if isinstance(padding, list):
            x, padding = call.op("Pad", x, padding), "valid"
        strides, dilation_rate = (_spatial(each, kernel.rank - 2, data_format) for each in (strides, dilation_rate))
        return convolve(x, kernel, strides, padding, keras_format(data_format), dilation_rate, depthwise)

    return convolution


_WINDOW = "filter=kernel filters=kernel stride=strides dilations=dilation_rate rate=dilation_rate"
_CONVOLUTIONS = "nn.conv1d nn.conv2d nn.conv3d nn.convolution nn.atrous_conv2d"
_plain = operation("Conv", tf=_CONVOLUTIONS, renames=_WINDOW, ignores="use_cudnn_on_gpu")(_convolution(False))
_depthwise = operation("DepthwiseConv", tf="nn.depthwise_conv2d nn.depthwise_conv2d_native", renames=_WINDOW)(
    _convolution(True)
)
_KERNELS = "depthwise_filter=depthwise_kernel pointwise_filter=pointwise_kernel"


@operation("SeparableConv", tf="nn.separable_conv2d", renames=f"{_WINDOW} {_KERNELS}")
def separable(call: Call, inputs: Any, depthwise_kernel: Any, pointwise_kernel: Any, **window: Any) -> Tensor:
    spread = _depthwise(call, inputs, depthwise_kernel, **window)
    return _plain(call, spread, pointwise_kernel, data_format=window.get("data_format"))


@operation("ConvTranspose")
def transposed(call: Call, inputs: Any, kernel: Any, **window: Any) -> Tensor:
    x, kernel = promoted(call, inputs, kernel)
    return convolve_transposed(x, kernel, **window)


@operation(tf="nn.conv2d_transpose nn.conv3d_transpose", renames=_WINDOW)
def transposed_to_shape(
    call: Call,
    x: Any,
    kernel: Any,
    output_shape: Any,
    strides: Any,
    padding: str = "SAME",
    data_format: str = "NHWC",
    dilation_rate: Any = None,
) -> Tensor:
    x, kernel = promoted(call, x, kernel)
    rank, shape = kernel.rank - 2, vector(call, output_shape)
    if keras_format(data_format) == "channels_first":
        shape = call.op("GatherV2", shape, [0, *range(2, rank + 2), 1], 0)
    y = call.op(
        "Conv3DBackpropInputV2" if rank == 3 else "Conv2DBackpropInput",
        shape,
        kernel,
        to_channels_last(x, keras_format(data_format)),
        strides=op_steps(per_axis(_spatial(strides, rank, data_format), rank, "strides")),
        dilations=op_steps(per_axis(_spatial(dilation_rate, rank, data_format), rank, "dilations")),
        padding=padding,
        T=x.dtype,
    )
    return from_channels_last(y, keras_format(data_format))


def _pooling(kind: str) -> Callable[..., Tensor]:
    def pooling(
        call: Call, inputs: Tensor, pool_size: Any, strides: Any = None, padding: str = "valid", data_format: Any = None
    ) -> Tensor:
        sizes, steps = (_spatial(each, inputs.rank - 2, data_format) for each in (pool_size, strides or pool_size))
        return pool(inputs, sizes, steps, padding, keras_format(data_format), average=kind == "Avg")

    return pooling


for _class, _kind in (("MaxPool", "Max"), ("AveragePool", "Avg")):
    _functions = " ".join(f"nn.{_kind.lower()}_pool{ending}" for ending in ("", "_v2", "1d", "2d", "3d"))
    operation(_class, tf=_functions, renames="ksize=pool_size")(_pooling(_kind))


def _in_blocks(op: str) -> Callable[..., Tensor]:
    def rearrange(call: Call, x: Tensor, block_size: int, data_format: str | None = None) -> Tensor:
        data_format = keras_format(data_format)
        return from_channels_last(call.op(op, to_channels_last(x, data_format), block_size=block_size), data_format)

    return rearrange


operation("DepthToSpace", tf="nn.depth_to_space depth_to_space")(_in_blocks("DepthToSpace"))
operation("SpaceToDepth", tf="nn.space_to_depth space_to_depth")(_in_blocks("SpaceToDepth"))


@operation(tf="space_to_batch_nd space_to_batch nn.space_to_batch")
def space_to_batch(call: Call, x: Tensor, block_shape: Any, paddings: Any) -> Tensor:
    return call.op("SpaceToBatchND", x, block_shape, operand(call, paddings))


@operation(tf="batch_to_space_nd batch_to_space")
def batch_to_space(call: Call, x: Tensor, block_shape: Any, crops: Any) -> Tensor:
    block_shape = [block_shape] * 2 if isinstance(block_shape, int) else block_shape
    return call.op("BatchToSpaceND", x, block_shape, operand(call, crops))


operation("AdaptiveMaxPool")(lambda call, inputs, **window: adaptive_pool(inputs, **window))
operation("AdaptiveAveragePool")(lambda call, inputs, **window: adaptive_pool(inputs, **window, average=True))


@operation(tf="nn.pool", renames="dilations=dilation_rate")
def pool_by_type(
    call: Call,
    x: Tensor,
    window_shape: Any,
    pooling_type: str,
    strides: Any = None,
    dilation_rate: Any = 1,
    **rest: Any,
) -> Tensor:
    if set(listed(dilation_rate or 1)) != {1}:
        raise ValueError("pooling with dilations is not supported")
    return _pooling(pooling_type.title())(call, x, window_shape, strides or 1, **rest)
