"""Convolutions. A required pass brings their channels last, and a fusion packs a constant filter."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._core.kernels.nn.convolution import Convolution
from tailrace._core.kernels.nn.transposed import TransposedConvolution
from tailrace._core.kernels.nn.window import fit
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, op
from tailrace.ops.facts import Facts, NotKnownError, shaped
from tailrace.ops.nn.window import Window, is_channels_first, output_facts, output_sizes, tap_slices, taps, window
from tailrace.ops.numeric import REAL, compute
from tailrace.ops.sizes import product

Ints = Sequence[int]
# Each op's spatial axes.
FORWARD = {"Conv2D": 2, "Conv3D": 3, "DepthwiseConv2dNative": 2}
TRANSPOSED = {"Conv2DBackpropInput": 2, "Conv3DBackpropInputV2": 3}


def convolution_window(rank: int, strides: Ints, padding: str, dilations: Ints, explicit_paddings: Ints) -> Window:
    if rank == 2 and len(dilations) == 4 and dilations[0] > 1 and list(dilations[2:]) == [1, 1]:
        dilations = [1, *dilations[:2], 1]  # as early TF.js converters wrote them
    return window(rank, strides, padding, dilations=dilations, explicit_paddings=explicit_paddings)


def _convolve(x: Array, weights: Array, geometry: Window, by_channel: bool) -> Array:
    rank = len(geometry.strides)
    if x.ndim != rank + 2:
        raise InvalidArgumentError(f"the input must have rank {rank + 2}, but has rank {x.ndim}")
    *sizes, inputs, outputs = weights.shape
    if by_channel and x.shape[-1] == inputs:
        inputs, outputs = 1, inputs * outputs
    elif by_channel or not inputs or not x.shape[-1] or x.shape[-1] % inputs or outputs % (x.shape[-1] // inputs):
        raise InvalidArgumentError(f"the input's {x.shape[-1]} channels do not fit the filter")
    groups, geometry = x.shape[-1] // inputs, geometry._replace(sizes=tuple(sizes))
    weights = weights.reshape(*sizes, inputs, groups, outputs // groups)
    total = np.zeros((len(x), *output_sizes(geometry, x.shape[1:-1]), groups, outputs // groups), x.dtype)
    for tap, seen in taps(x, geometry):
        total += np.einsum("...gi,igo->...go", seen.reshape(*seen.shape[:-1], groups, inputs), weights[tap])
    return total.reshape(*total.shape[:-2], outputs)


def _spread(sizes: list[int], weights: Array, x: Array, geometry: Window) -> Array:
    dims = sizes if len(sizes) == 2 else sizes[1:-1]
    geometry = geometry._replace(sizes=weights.shape[:-2])
    fitted = fit(geometry, dims)
    padded = [size + before + after for size, (before, after, _) in zip(dims, fitted)]
    total = np.zeros((len(x), *padded, weights.shape[-2]), x.dtype)
    for tap, slices in tap_slices(geometry, dims):
        total[(slice(None), *slices)] += x @ weights[tap].T
    return total[(slice(None), *(slice(before, before + size) for size, (before, _, _) in zip(dims, fitted)))]


def _define(name: str, rank: int) -> None:
    ones, by_channel, last = (1,) * (rank + 2), name.startswith("Depthwise"), "NHWC" if rank == 2 else "NDHWC"

    def kernel(
        *, strides: Ints, padding: str, dilations: Ints = ones, explicit_paddings: Ints = (), data_format: str = last
    ) -> Any:
        if data_format != last:
            raise InvalidArgumentError(f"the data_format {data_format!r} is not supported")
        geometry = convolution_window(rank, strides, padding, dilations, explicit_paddings)
        return Convolution(geometry, by_channel) if name in FORWARD else TransposedConvolution(geometry)

    def forward(
        x: Array, weights: Array, *, strides: Ints, padding: str, dilations: Ints, explicit_paddings: Ints
    ) -> Array:
        geometry = convolution_window(rank, strides, padding, dilations, explicit_paddings)
        return compute(lambda x, weights: _convolve(x, weights, geometry, by_channel), REAL, x, weights)

    def transposed(
        sizes: Array, weights: Array, x: Array, *, strides: Ints, padding: str, dilations: Ints, explicit_paddings: Ints
    ) -> Array:
        geometry = convolution_window(rank, strides, padding, dilations, explicit_paddings)
        return compute(lambda weights, x: _spread(sizes.tolist(), weights, x, geometry), REAL, weights, x)

    def forward_facts(
        x: Facts,
        weights: Facts,
        *,
        strides: Ints,
        padding: str,
        dilations: Ints,
        explicit_paddings: Ints,
        data_format: str,
    ) -> Facts:
        *sizes, inputs, outputs = weights.dims
        channels = product([inputs, outputs]) if by_channel else outputs
        numbers = [size for size in sizes if isinstance(size, int)]
        if len(numbers) != rank or channels is None:
            raise NotKnownError
        first = is_channels_first(data_format)
        if first:
            geometry = window(
                rank, strides, padding, dilations=dilations, explicit_paddings=explicit_paddings, channels_first=True
            )
        else:
            geometry = convolution_window(rank, strides, padding, dilations, explicit_paddings)
        return output_facts(geometry._replace(sizes=tuple(numbers)), x, first, channels)

    def transposed_facts(sizes: Facts, weights: Facts, x: Facts) -> Facts:
        if len(sizes.elements) != rank + 2:
            raise NotKnownError
        return shaped(*sizes.elements)

    if name in FORWARD:
        op(name, kernel=kernel, facts=forward_facts)(forward)
    else:
        op(name, kernel=kernel, facts=transposed_facts)(transposed)


for _name, _rank in (FORWARD | TRANSPOSED).items():
    _define(_name, _rank)


@composite_op("DepthwiseConv2d", inputs=2)
def depthwise_conv2d(
    build: Builder,
    x: Value,
    weights: Value,
    *,
    strides: Ints,
    padding: str,
    dilations: Ints = (1, 1, 1, 1),
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
) -> Value:
    attrs = {"dilations": dilations, "explicit_paddings": explicit_paddings, "data_format": data_format}
    return build("DepthwiseConv2dNative", x, weights, strides=strides, padding=padding, **attrs)


@composite_op("Conv1D", inputs=2)
def conv1d(
    build: Builder,
    x: Value,
    weights: Value,
    *,
    stride: int,
    pad: str,
    dilation: int = 1,
    data_format: str = "NWC",
) -> Value:
    """An op of TF.js alone."""
    first = data_format.upper() == "NCW"
    height, zero = (build.constant(np.array(axis, np.int32)) for axis in (1 + first, 0))
    strides, dilations = ([1, 1, 1, value] if first else [1, 1, value, 1] for value in (stride, dilation))
    attrs = {"strides": strides, "dilations": dilations, "data_format": "NCHW" if first else "NHWC"}
    y = build(
        "Conv2D", build("ExpandDims", x, height), build("ExpandDims", weights, zero), padding=pad.upper(), **attrs
    )
    return build("Squeeze", y, squeeze_dims=[1 + first])
