"""Activations: as functions of a tensor, by the names that a config has for them, and as layers."""

from collections.abc import Callable, Sequence
from functools import partial
from math import pi, sqrt
from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import axes_of, cast, index, size_of, split, transpose, where
from tailrace.formats.keras.architecture import LayerSpec
from tailrace.formats.keras.table import Call, layer

Axes = int | Sequence[int] | None  # None is all of them


def _op(name: str, x: Tensor, *numbers: float) -> Tensor:
    return x.graph.op(name, x, *(x.graph.tensor(number, x.dtype) for number in numbers))


def _clip(x: Tensor, low: float, high: float) -> Tensor:
    return _op("Maximum", _op("Minimum", x, high), low)


def list_axes(x: Tensor, axis: Axes) -> list[int]:
    """Counted from the front, and in order."""
    return sorted(axes_of(x, axis))


def _along(x: Tensor, axis: int, on_last_axis: Callable[[Tensor], Tensor]) -> Tensor:
    if axis == -1 or list_axes(x, axis) == [x.rank - 1]:
        return on_last_axis(x)
    order = list(range(x.rank))
    order[axis], order[-1] = order[-1], order[axis]
    return transpose(on_last_axis(transpose(x, order)), order)


def threshold(x: Tensor, threshold: float, default_value: float) -> Tensor:
    return where(_op("Greater", x, threshold), x, default_value)


def leaky_relu(x: Tensor, negative_slope: float = 0.2) -> Tensor:
    return x.graph.op("LeakyRelu", x, alpha=float(negative_slope))


def relu(x: Tensor, negative_slope: float = 0.0, max_value: float | None = None, threshold: float = 0.0) -> Tensor:
    if max_value is None and not threshold:
        return leaky_relu(x, negative_slope) if negative_slope else _op("Relu", x)
    if threshold:
        y = where(_op("Greater", x, threshold), x, 0)
        y = y if max_value is None else _clip(y, 0, max_value)
    else:
        y = _op("Relu6", x) if max_value == 6 else _op("Minimum", _op("Relu", x), max_value or 0)
    return y - negative_slope * _op("Relu", threshold - x) if negative_slope else y


def elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    y = _op("Elu", x)
    return y if alpha == 1 else where(_op("Greater", x, 0), y, y * alpha)


def celu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return _op("Relu", x) + _op("Expm1", _op("Minimum", x, 0) / alpha) * alpha


def gelu(x: Tensor, approximate: bool = False) -> Tensor:
    if approximate:
        return x * 0.5 * (_op("Tanh", (x + _op("Pow", x, 3) * 0.044715) * sqrt(2 / pi)) + 1)
    return x * 0.5 * _op("Erfc", x * -sqrt(0.5))


def silu(x: Tensor) -> Tensor:
    return x * _op("Sigmoid", x)


def mish(x: Tensor) -> Tensor:
    return x * _op("Tanh", _op("Softplus", x))


def glu(x: Tensor, axis: int = -1) -> Tensor:
    values, gates = split(x, 2, axis)
    return values * _op("Sigmoid", gates)


def hard_sigmoid(x: Tensor) -> Tensor:
    return _op("Relu6", x + 3) / 6


def hard_sigmoid_of_keras_2(x: Tensor) -> Tensor:
    return _clip(x * 0.2 + 0.5, 0, 1)


def hard_silu(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x)


def hard_shrink(x: Tensor, threshold: float = 0.5) -> Tensor:
    return where(_op("Greater", _op("Abs", x), threshold), x, 0)


def soft_shrink(x: Tensor, threshold: float = 0.5) -> Tensor:
    return x - _clip(x, -threshold, threshold)


def sparse_plus(x: Tensor) -> Tensor:
    return where(_op("Less", x, 1), _op("Square", _op("Relu", x + 1)) / 4, x)


def squareplus(x: Tensor, b: float = 4) -> Tensor:
    return (x + _op("Sqrt", _op("Square", x) + b)) / 2


def log_softmax(x: Tensor, axis: Axes = -1) -> Tensor:
    if isinstance(axis, int):
        return _along(x, axis, partial(_op, "LogSoftmax"))
    axes = list_axes(x, axis)
    shifted = x - x.graph.op("Max", x, axes, keep_dims=True)
    return shifted - _op("Log", x.graph.op("Sum", _op("Exp", shifted), axes, keep_dims=True))


def softmax(x: Tensor, axis: Axes = -1) -> Tensor:
    if isinstance(axis, Sequence) and len(axis) == 1:
        (axis,) = axis
    if isinstance(axis, int):
        return _along(x, axis, partial(_op, "Softmax"))
    return _op("Exp", log_softmax(x, axis))


def sparsemax(x: Tensor, axis: int = -1) -> Tensor:
    """Lowers the values until the positive ones sum to 1. That takes the most that any k greatest of them need."""

    def project(rows: Tensor) -> Tensor:
        op = rows.graph.op
        falling = op("TopKV2", rows, size_of(rows, -1))
        counts = op("Cumsum", op("OnesLike", falling), -1)
        levels = (op("Cumsum", falling, -1) - 1) / counts
        level = op("Max", levels, -1)
        return op("Relu", rows - index(level, ..., None)).known_as(rows.facts.shape)

    return _along(x, axis, project)


# Each takes a tensor, and then the keywords of `keras.activations`.
ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "celu": celu,
    "elu": elu,
    "exponential": partial(_op, "Exp"),
    "gelu": gelu,
    "gelu_new": partial(gelu, approximate=True),
    "glu": glu,
    "hard_shrink": hard_shrink,
    "hard_sigmoid": hard_sigmoid,
    "hard_silu": hard_silu,
    "hard_swish": hard_silu,
    "hard_tanh": lambda x: _clip(x, -1, 1),
    "leaky_relu": leaky_relu,
    "linear": lambda x: x,
    "log_sigmoid": lambda x: -_op("Softplus", -x),
    "log_softmax": log_softmax,
    "log_softmax_v2": log_softmax,
    "mish": mish,
    "relu": relu,
    "relu6": partial(_op, "Relu6"),
    "selu": partial(_op, "Selu"),
    "sigmoid": partial(_op, "Sigmoid"),
    "silu": silu,
    "soft_shrink": soft_shrink,
    "softmax": softmax,
    "softmax_v2": softmax,
    "softplus": partial(_op, "Softplus"),
    "softsign": partial(_op, "Softsign"),
    "sparse_plus": sparse_plus,
    "sparse_sigmoid": lambda x: _clip(x * 0.5 + 0.5, 0, 1),
    "sparsemax": sparsemax,
    "squareplus": squareplus,
    "swish": silu,
    "tanh": partial(_op, "Tanh"),
    "tanh_shrink": lambda x: x - _op("Tanh", x),
    "threshold": threshold,
}


def activate(call: Call, x: Tensor, activation: Any, attribute: str = "activation") -> Tensor:
    """Apply what a config has under that attribute: a name, a saved function or a layer."""
    if isinstance(activation, LayerSpec):
        y: Tensor = call.part(attribute, spec=activation).apply(x)
        return y
    name = activation.get("config") if isinstance(activation, dict) else activation or "linear"
    if name == "hard_sigmoid" and call.is_keras_2:
        return hard_sigmoid_of_keras_2(x)
    if not isinstance(name, str):
        raise ValueError(f"its activation is {name!r}, which is no name")
    if name not in ACTIVATIONS:
        return call.custom_activation(name, x)
    return ACTIVATIONS[name](x)


@layer("Activation", passes_mask=True)
def activation_layer(call: Call, x: Tensor, *, activation: Any) -> Tensor:
    return activate(call, x, activation)


@layer("ReLU", passes_mask=True)
def relu_layer(
    call: Call, x: Tensor, *, max_value: Any = None, negative_slope: Any = 0.0, threshold: Any = 0.0
) -> Tensor:
    return relu(x, _number(negative_slope), None if max_value is None else _number(max_value), _number(threshold))


@layer("LeakyReLU", passes_mask=True)
def leaky_relu_layer(call: Call, x: Tensor, *, negative_slope: Any = 0.3) -> Tensor:
    return leaky_relu(x, _number(negative_slope))


@layer("ELU", passes_mask=True)
def elu_layer(call: Call, x: Tensor, *, alpha: Any = 1.0) -> Tensor:
    return elu(x, _number(alpha))


@layer("ThresholdedReLU", passes_mask=True)
def thresholded_relu(call: Call, x: Tensor, *, theta: Any = 1.0) -> Tensor:
    return threshold(x, _number(theta), 0)


def _number(stated: Any) -> float:
    """Keras 2.2 wrote these settings as `{"type": "ndarray", "value": 6.0}`."""
    return float(stated["value"] if isinstance(stated, dict) else stated)


@layer("PReLU", passes_mask=True)
def prelu(call: Call, x: Tensor, *, shared_axes: Axes = None) -> Tensor:
    shared = list_axes(x, shared_axes or ())
    slopes = call.weight("alpha", tuple(1 if axis in shared else x.length(axis) for axis in range(1, x.rank)))
    return _op("Relu", x) + slopes * _op("Minimum", x, 0)


@layer("Softmax", passes_mask=True)
def softmax_layer(
    call: Call, x: Tensor, mask: Tensor | None = None, *, axis: Axes = -1, robust_masking: bool = False
) -> Tensor:
    if mask is None:
        return softmax(x, axis)
    lowest = -3e4 if x.dtype == "float16" else -1e9
    if call.is_keras_2 and not robust_masking:
        return softmax(x + (1 - cast(mask, call.dtype)) * lowest, axis)
    if mask.dtype != "bool":
        mask = _op("Greater", mask, 0.5)
    y = softmax(where(mask, x, lowest), axis)
    return y if call.is_keras_2 else where(mask, y, 0)
