"""Gradients of elementwise ops. Most are written as other ops, which are native."""

from collections.abc import Callable

import numpy as np

from tailrace.dtypes import Array, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, op
from tailrace.ops.facts import like_first
from tailrace.ops.math.quantization import nudged_range
from tailrace.ops.numeric import axis_index

_SELU_SCALE, _SELU_SCALE_TIMES_ALPHA = 1.0507009873554805, 1.7580993408473768


def require_shape(x: Array, shape: tuple[int, ...], what: str = "the gradient") -> Array:
    if x.shape != shape:
        raise InvalidArgumentError(f"{what} must have shape {list(shape)}, not {list(x.shape)}")
    return x


def _number(build: Builder, value: float, like: Value) -> Value:
    return build.constant(np.array(value, numpy_dtype(like.dtype or "float32")))


def _masked(build: Builder, gradient: Value, mask: Value) -> Value:
    return build("Mul", gradient, build("Cast", mask, DstT=gradient.dtype))


def _conjugate(build: Builder, y: Value) -> Value:
    return build("Conj", y, T=y.dtype) if "complex" in (y.dtype or "") else y


@composite_op("ReluGrad", inputs=2)
def relu(build: Builder, gradient: Value, x: Value) -> Value:
    return _masked(build, gradient, build("Greater", x, _number(build, 0, x)))


@composite_op("Relu6Grad", inputs=2)
def relu6(build: Builder, gradient: Value, x: Value) -> Value:
    return _masked(build, relu(build, gradient, x), build("Less", x, _number(build, 6, x)))


@composite_op("LeakyReluGrad", inputs=2)
def leaky_relu(build: Builder, gradient: Value, x: Value, *, alpha: float = 0.2, T: str = "float32") -> Value:
    leaked = build("Mul", gradient, _number(build, alpha, x))
    return build("SelectV2", build("Greater", x, _number(build, 0, x)), gradient, leaked)


def _exponential_unit(build: Builder, gradient: Value, y: Value, shift: float, scale: float) -> Value:
    negative = build("Less", y, _number(build, 0, y))
    slope = build("SelectV2", negative, build("AddV2", y, _number(build, shift, y)), _number(build, scale, y))
    return build("Mul", gradient, slope)


@composite_op("EluGrad", inputs=2)
def elu(build: Builder, gradient: Value, y: Value) -> Value:
    return _exponential_unit(build, gradient, y, 1, 1)


@composite_op("SeluGrad", inputs=2)
def selu(build: Builder, gradient: Value, y: Value) -> Value:
    return _exponential_unit(build, gradient, y, _SELU_SCALE_TIMES_ALPHA, _SELU_SCALE)


@composite_op("SoftplusGrad", inputs=2)
def softplus(build: Builder, gradient: Value, x: Value) -> Value:
    return build("Mul", gradient, build("Sigmoid", x))


@composite_op("SoftsignGrad", inputs=2)
def softsign(build: Builder, gradient: Value, x: Value) -> Value:
    return build("RealDiv", gradient, build("Square", build("AddV2", build("Abs", x), _number(build, 1, x))))


def _from_output(*names: str) -> Callable[[Callable[[Builder, Value], Value]], None]:
    """Define ops of a function's output and its gradient, by the slope at that output."""

    def define(slope: Callable[[Builder, Value], Value]) -> None:
        @composite_op(*names, inputs=2)
        def expand(build: Builder, y: Value, gradient: Value) -> Value:
            return build("Mul", gradient, slope(build, _conjugate(build, y)))

    return define


@_from_output("SigmoidGrad")
def _sigmoid(build: Builder, y: Value) -> Value:
    return build("Mul", y, build("Sub", _number(build, 1, y), y))


@_from_output("TanhGrad")
def _tanh(build: Builder, y: Value) -> Value:
    return build("Sub", _number(build, 1, y), build("Square", y))


@_from_output("ReciprocalGrad", "InvGrad")
def _reciprocal(build: Builder, y: Value) -> Value:
    return build("Neg", build("Square", y))


@_from_output("SqrtGrad")
def _root(build: Builder, y: Value) -> Value:
    return build("RealDiv", _number(build, 0.5, y), y)


@_from_output("RsqrtGrad")
def _reciprocal_root(build: Builder, y: Value) -> Value:
    return build("Mul", build("Mul", _number(build, -0.5, y), y), build("Square", y))


def _clipped(gradient: Array, x: Array, low: Array, high: Array, axis: int | None) -> list[Array]:
    """The gradients of a value that is clipped and of its bounds, which are scalars or lie along an axis."""
    require_shape(gradient, x.shape)
    shape = () if axis is None else (x.shape[axis],)
    others = tuple(each for each in range(x.ndim) if each != axis)
    low = np.expand_dims(require_shape(low, shape, "the minimum"), others)
    high = np.expand_dims(require_shape(high, shape, "the maximum"), others)
    inside = (x >= low) & (x <= high)  # a NaN is neither inside nor outside
    return [gradient * inside, *(np.asarray((gradient * side).sum(others)) for side in (x < low, x > high))]


def _fake_quantized(gradient: Array, x: Array, low: Array, high: Array, bits: int, narrow: bool) -> list[Array]:
    bottom, top = nudged_range(low, high, bits, narrow)
    unset = (low == 0) & (high == 0)  # such a range lets every gradient through
    bottom, top = np.where(unset, -np.inf, bottom), np.where(unset, np.inf, top)
    return _clipped(gradient, x, bottom, top, axis_index(-1, x.ndim) if low.ndim else None)


@op("FakeQuantWithMinMaxArgsGradient", outputs="float32", facts=like_first)
def fake_quant_args(
    gradient: Array, x: Array, *, min: float = -6.0, max: float = 6.0, num_bits: int = 8, narrow_range: bool = False
) -> Array:
    if not min < max:
        raise InvalidArgumentError(f"min must be below max, but they are {min} and {max}")
    return _fake_quantized(gradient, x, np.array(min, "f"), np.array(max, "f"), num_bits, narrow_range)[0]


@op(
    "FakeQuantWithMinMaxVarsGradient",
    "FakeQuantWithMinMaxVarsPerChannelGradient",
    outputs="backprops_wrt_input:float32 backprop_wrt_min:float32 backprop_wrt_max:float32",
    facts=like_first,
)
def fake_quant_vars(
    gradient: Array, x: Array, low: Array, high: Array, *, num_bits: int = 8, narrow_range: bool = False
) -> list[Array]:
    return _fake_quantized(gradient, x, low, high, num_bits, narrow_range)


@op("QuantizeAndDequantizeV4Grad", outputs="input_backprop:T input_min_backprop:T input_max_backprop:T")
def quantize_and_dequantize(gradient: Array, x: Array, low: Array, high: Array, *, axis: int = -1) -> list[Array]:
    inside = _clipped(gradient, x, low, high, None if axis == -1 else axis_index(axis, x.ndim))[0]
    return [inside, np.zeros_like(low), np.zeros_like(high)]
