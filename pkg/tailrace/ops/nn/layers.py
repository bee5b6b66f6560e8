"""The ops that the passes make: a layer with constant float32 weights and all that was fused into it."""

from contextlib import suppress
from functools import partial
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from tailrace._core.kernels.nn.activation import Activate, Kind, Residual
from tailrace._core.kernels.nn.chain import Chain
from tailrace._core.kernels.nn.packed_layer import PackedLayer
from tailrace._core.kernels.nn.packed_weights import PackedRows, PackedWeights
from tailrace._core.runtime.cpu import instruction_set
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.formats.definitions import StoredTensor, read_tensor
from tailrace.ops.definition import native_op
from tailrace.ops.facts import Facts, NotKnownError, broadcasts, like_first, shaped
from tailrace.ops.nn.window import Window
from tailrace.runtime.environment import Environment
from tailrace.runtime.store import Store, move_arranged

LAYER, LAYER_ROWS, CHAIN, ACTIVATION = "_Layer", "_LayerRows", "_Chain", "_Activation"
INT8_LAYER, INT8_PRODUCT = "_Int8Layer", "_Int8Product"  # see int8.py
MOST_INT8_DEPTH = 1 << 16  # so that their sums fit in int32
PerChannel = Any  # a float, or a vector with one for each output
# Scaling the sums costs as much as one more weight for each. Below this depth that shows, so the weights are scaled.
_SHALLOW = 128


class Activation(NamedTuple):
    """CLAMP is clamp(x), and HARD_SWISH is x * clamp(x + shift) * scale."""

    kind: Kind = Kind.NONE
    low: float = -inf
    high: float = inf
    shift: float = 0.0
    scale: float = 1.0
    slopes: PerChannel = None


class Epilogue(NamedTuple):
    """In order: the bias, a residual BEFORE, the activation, scales and shifts, a residual AFTER."""

    bias: PerChannel = 0.0
    activation: Activation = Activation()
    scales: PerChannel = None
    shifts: PerChannel = None
    residual: Residual = Residual.NONE


class Layer(NamedTuple):
    """A convolution, or without a window a product that replaces the input's last `input_dims` by `output_dims`."""

    weights: Array | StoredTensor
    window: Window | None
    rank: int  # of the input
    input_dims: tuple[int, ...]  # for a convolution, the channels of one group
    output_dims: tuple[int, ...]
    any_rank: bool = False  # the input may have more axes in front
    groups: int = 0  # 0 when the input's channels decide
    axes: tuple[int, ...] | None = None  # transposes the weights so that the outputs come last
    scales: PerChannel = None  # of the weights
    epilogue: Epilogue = Epilogue()
    residual_padding: int = 0  # zeros that follow the residual's channels
    image: tuple[int | None, ...] = ()  # what is known of a convolution's input after the batch, to pack beforehand

    @property
    def inputs(self) -> int:
        return prod(self.input_dims)

    @property
    def outputs(self) -> int:
        return prod(self.output_dims)

    @property
    def depth(self) -> int:
        """The weights of one output."""
        return self.inputs * (1 if self.window is None else prod(self.window.sizes))

    @property
    def output_rank(self) -> int:
        return self.rank - len(self.input_dims) + len(self.output_dims)


def _pack(layer: Layer, store: Store, groups: int, tile: int) -> PackedWeights:
    """A form that rounds nothing becomes the one place of the weights. Beside any other, they stay where they were."""
    weights = layer.weights
    scales = layer.scales if tile or layer.depth < _SHALLOW else None

    def fill(form: PackedWeights) -> None:
        array = read_tensor(weights)
        axes = layer.axes or range(array.ndim)
        form.fill(array.transpose(axes), scales)
        if form.is_exact and isinstance(weights, StoredTensor):
            move_arranged(weights, axes, form.unpack)

    scaled_by = None if scales is None else np.asarray(scales, np.float32).tobytes()
    shape = (layer.axes, layer.inputs, layer.outputs, groups, tile)
    return store.packed((weights, shape, scaled_by, instruction_set()), PackedWeights(layer, groups, tile), fill)


def _product_facts(x: Facts, *residual: Facts, layer: Layer) -> Facts:
    """A convolution takes over the facts of the node that it replaces."""
    if layer.window is not None:
        raise NotKnownError
    return broadcasts(shaped(*x.dims[: -len(layer.input_dims)], *layer.output_dims), *residual)


@native_op(LAYER, inputs=(1, 2), outputs="float32", facts=_product_facts)
def packed_layer(*, layer: Layer, environment: Environment) -> PackedLayer:
    kernel = PackedLayer(layer, partial(_pack, layer, environment.store))
    if layer.image:
        with suppress(InvalidArgumentError):  # the layer may never run; if it does, the call raises this
            kernel.expect(layer.image)
    return kernel


@native_op(LAYER_ROWS, inputs=1, outputs="float32")
def layer_rows(*, layer: Layer, environment: Environment) -> PackedRows:
    """The weights of the outputs that the input names."""
    return PackedRows(_pack(layer, environment.store, 1, 0))


@native_op(CHAIN, inputs=(1, 2), outputs="float32")
def chain(*, layers: tuple[Layer, ...], environment: Environment) -> Chain:
    return Chain([packed_layer(layer=layer, environment=environment) for layer in layers])


@native_op(ACTIVATION, inputs=1, outputs="float32", facts=like_first)
def activate(*, activation: Activation) -> Activate:
    return Activate(Epilogue(-0.0, activation))  # the one bias that keeps the sign of a zero
