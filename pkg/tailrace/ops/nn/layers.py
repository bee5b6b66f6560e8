"""The ops that the passes make: a layer with constant float32 weights and all that was fused into it."""

from enum import IntEnum
from math import inf, prod
from typing import Any, NamedTuple

from tailrace._core.kernels.nn.chain import Chain
from tailrace._core.kernels.nn.convolution import Activate, PackedLayer, PackedWeights
from tailrace._core.runtime.cpu import instruction_set
from tailrace.dtypes import Array
from tailrace.formats.definitions import StoredTensor, read_tensor
from tailrace.ops.definition import native_op
from tailrace.ops.nn.window import Window
from tailrace.runtime.environment import Environment

LAYER, CHAIN, ACTIVATION = "_Layer", "_Chain", "_Activation"
# In the order of simd/layer.h.
Kind = IntEnum(
    "Kind", ["NONE", "CLAMP", "PRELU", "HARD_SWISH", "SIGMOID", "SWISH", "TANH", "ELU", "GELU", "GELU_TANH"], start=0
)
Residual = IntEnum("Residual", ["NONE", "BEFORE", "AFTER"], start=0)
PerChannel = Any  # a float, or a vector with one for each output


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

    @property
    def inputs(self) -> int:
        return prod(self.input_dims)

    @property
    def outputs(self) -> int:
        return prod(self.output_dims)

    @property
    def output_rank(self) -> int:
        return self.rank - len(self.input_dims) + len(self.output_dims)


@native_op(LAYER, inputs=(1, 2), outputs="float32")
def packed_layer(*, layer: Layer, environment: Environment) -> PackedLayer:
    def read() -> Array:
        return read_tensor(layer.weights) if layer.axes is None else read_tensor(layer.weights).transpose(layer.axes)

    def pack(groups: int, tile: int) -> PackedWeights:
        """Plans share what is packed alike. It holds on to the weights, so their id stays theirs."""
        scales = layer.scales.tobytes() if hasattr(layer.scales, "tobytes") else layer.scales
        key = id(layer.weights), layer.axes, layer.inputs, layer.outputs, groups, tile, scales, instruction_set()
        packed = environment.packed_weights.get(key)
        if packed is None:
            packed = environment.packed_weights[key] = PackedWeights(layer, read, groups, tile)
        return packed

    return PackedLayer(layer, pack)


@native_op(CHAIN, inputs=(1, 2), outputs="float32")
def chain(*, layers: tuple[Layer, ...], environment: Environment) -> Chain:
    return Chain([packed_layer(layer=layer, environment=environment) for layer in layers])


@native_op(ACTIVATION, inputs=1, outputs="float32")
def activate(*, activation: Activation) -> Activate:
    return Activate(Epilogue(-0.0, activation))  # the one bias that keeps the sign of a zero
