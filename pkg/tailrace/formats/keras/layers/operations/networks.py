"""Activations, normalisation, attention and losses, as functions without weights."""

from collections.abc import Callable
from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import axes_of, cast, concat, reshape, size_of, squeeze, where
from tailrace.formats.keras.layers import activations
from tailrace.formats.keras.layers.operations.elementwise import clip, compare
from tailrace.formats.keras.layers.operations.filling import one_hot
from tailrace.formats.keras.layers.operations.layout import known_length, repeat
from tailrace.formats.keras.layers.operations.linear_algebra import einsum, offsets
from tailrace.formats.keras.layers.operations.names import operation
from tailrace.formats.keras.layers.operations.operands import floating, operand, promoted
from tailrace.formats.keras.layers.operations.reductions import moments, reduce
from tailrace.formats.keras.layers.operations.spatial import keras_format
from tailrace.formats.keras.table import Call

_EPSILON = 1e-7  # that of `keras.config`

# By the activation's name: the classes of Keras 3, and the functions of TensorFlow.
_ACTIVATIONS = {
    "celu": ("Celu", ""),
    "elu": ("Elu", "nn.elu"),
    "glu": ("Glu", ""),
    "hard_shrink": ("HardShrink", ""),
    "hard_sigmoid": ("HardSigmoid", ""),
    "hard_silu": ("HardSilu", ""),
    "hard_tanh": ("HardTanh", ""),
    "log_sigmoid": ("LogSigmoid", "log_sigmoid"),
    "mish": ("Mish", ""),
    "relu": ("Relu ReLU", "nn.relu"),
    "relu6": ("Relu6", "nn.relu6"),
    "selu": ("Selu", "nn.selu"),
    "sigmoid": ("Sigmoid", "sigmoid nn.sigmoid"),
    "soft_shrink": ("SoftShrink", ""),
    "softplus": ("Softplus", "softplus nn.softplus"),
    "softsign": ("Softsign", "softsign nn.softsign"),
    "sparse_plus": ("SparsePlus", ""),
    "sparse_sigmoid": ("SparseSigmoid", ""),
    "sparsemax": ("Sparsemax", ""),
    "squareplus": ("Squareplus", ""),
    "tanh_shrink": ("TanhShrink", ""),
    "threshold": ("Threshold", ""),
}


def _activation(name: str) -> Callable[..., Tensor]:
    def activate(call: Call, x: Any, **options: Any) -> Tensor:
        x = operand(call, x) if name.startswith("relu") else floating(call, x)
        return activations.ACTIVATIONS[name](x, **options)

    return activate


def _over_axis(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda call, x, axis=-1: function(floating(call, x), -1 if axis is None and call.is_keras_2 else axis)


for _name, (_classes, _functions) in _ACTIVATIONS.items():
    operation(_classes, tf=_functions)(_activation(_name))
operation("LeakyRelu", tf="nn.leaky_relu", renames="alpha=negative_slope")(_activation("leaky_relu"))
operation("Softmax", tf="softmax nn.softmax")(_over_axis(activations.softmax))
operation("LogSoftmax", tf="log_softmax nn.log_softmax")(_over_axis(activations.log_softmax))


@operation("Gelu", tf="nn.gelu")
def gelu(call: Call, x: Any, approximate: bool | None = None) -> Tensor:
    return activations.gelu(floating(call, x), not call.is_keras_2 if approximate is None else approximate)


@operation("Silu", tf="nn.silu nn.swish")
def silu(call: Call, x: Any, beta: Any = 1.0) -> Tensor:
    x = floating(call, x)
    return activations.silu(x) if beta == 1 else x * call.op("Sigmoid", x * beta)


@operation(tf="nn.dropout", ignores="noise_shape seed")
def dropout(call: Call, x: Tensor, rate: Any) -> Tensor:
    if rate != 0:
        raise ValueError("it drops values at random, which is not supported")
    return x


def _along_channels(value: Tensor, rank: int, axes: list[int]) -> Tensor:
    if value.rank in (0, rank) or axes == [rank - 1]:
        return value
    sizes = {axis: size_of(value, position) for position, axis in enumerate(sorted(axes))}
    return reshape(value, [sizes.get(axis, 1) for axis in range(rank)])


@operation(tf="nn.bias_add")
def add_bias(call: Call, x: Any, bias: Any, data_format: str | None = None) -> Tensor:
    x, bias = promoted(call, x, bias)
    if keras_format(data_format) == "channels_first":
        return x + _along_channels(bias, x.rank, [1])
    return call.op("BiasAdd", x, bias)


@operation(tf="nn.local_response_normalization nn.lrn")
def local_response(
    call: Call, x: Tensor, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5
) -> Tensor:
    return call.op("LRN", x, depth_radius=depth_radius, bias=float(bias), alpha=float(alpha), beta=float(beta))


@operation("BatchNorm", tf="nn.batch_normalization", renames="variance_epsilon=epsilon")
def batch_norm(
    call: Call,
    x: Tensor,
    mean: Any,
    variance: Any,
    offset: Any = None,
    scale: Any = None,
    axis: Any = -1,
    epsilon: float = 1e-3,
) -> Tensor:
    def fitted(value: Any) -> Tensor:
        return _along_channels(operand(call, value, x.dtype), x.rank, axes_of(x, axis))

    factor = call.op("Rsqrt", fitted(variance) + epsilon)
    factor = factor if scale is None else factor * fitted(scale)
    shift = -fitted(mean) * factor
    return x * factor + (shift if offset is None else shift + fitted(offset))


@operation("LayerNorm")
def layer_norm(
    call: Call,
    x: Tensor,
    gamma: Any = None,
    beta: Any = None,
    axis: Any = -1,
    epsilon: float | None = None,
    rms_scaling: bool = False,
) -> Tensor:
    wide = x if x.dtype == "float64" else cast(x, "float32")
    mean, spread = moments(call, wide, axis, True)
    centre, beta = (0, None) if rms_scaling else (mean, beta)
    y = batch_norm(call, wide, centre, spread, beta, gamma, axis, _EPSILON if epsilon is None else epsilon)
    return operand(call, y, x.dtype)


@operation("RMSNorm")
def rms_norm(call: Call, x: Tensor, scale: Any = None, axis: Any = -1, epsilon: float | None = None) -> Tensor:
    wide = x if x.dtype == "float64" else cast(x, "float32")
    power = reduce("Mean", call.op("Square", wide), axis, True)
    y = wide * call.op("Rsqrt", power + (_EPSILON if epsilon is None else epsilon))
    return operand(call, y if scale is None else y * operand(call, scale, wide.dtype), x.dtype)


@operation("DotProductAttention", ignores="flash_attention")
def attention(
    call: Call,
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    scale: Any = None,
    is_causal: bool = False,
) -> Tensor:
    query, key, value = promoted(call, query, key, value)
    groups = known_length(query, 2) // known_length(key, 2)
    if groups > 1:
        key, value = repeat(call, key, groups, 2), repeat(call, value, groups, 2)
    scores = einsum(call, query, key, subscripts="btnh,bsnh->bnts")
    scores = scores if scores.dtype == "float64" else cast(scores, "float32")
    scores *= known_length(key, -1) ** -0.5 if scale is None else scale
    if bias is not None:
        scores += operand(call, bias, scores.dtype)
    if mask is not None:
        scores = where(operand(call, mask, "bool"), scores, -1e38)
    if is_causal:
        scores = where(compare("LessEqual", offsets(call, size_of(query, 1), size_of(key, 1)), 0), scores, -1e38)
    weights = operand(call, activations.softmax(scores), value.dtype)
    return einsum(call, weights, value, subscripts="bnts,bsnh->btnh")


@operation("BinaryCrossentropy")
def binary_crossentropy(call: Call, target: Any, output: Tensor, from_logits: bool = False) -> Tensor:
    target = operand(call, target, output.dtype)
    if from_logits:
        return call.op("Softplus", output) - output * target
    output = clip(call, output, _EPSILON, 1 - _EPSILON)
    return -(target * call.op("Log", output) + (1 - target) * call.op("Log", 1 - output))


@operation("CategoricalCrossentropy")
def crossentropy(call: Call, target: Any, output: Tensor, from_logits: bool = False, axis: int = -1) -> Tensor:
    if from_logits:
        logs = activations.log_softmax(output, axis)
    else:
        logs = call.op("Log", clip(call, output / reduce("Sum", output, axis, True), _EPSILON, 1 - _EPSILON))
    return -reduce("Sum", operand(call, target, output.dtype) * logs, axis)


@operation("SparseCategoricalCrossentropy")
def sparse_crossentropy(call: Call, target: Any, output: Tensor, from_logits: bool = False, axis: int = -1) -> Tensor:
    target = operand(call, target)
    target = squeeze(target, axis) if target.rank == output.rank else target
    logits = output if from_logits else call.op("Log", clip(call, output, _EPSILON, 1 - _EPSILON))
    return crossentropy(call, one_hot(call, target, size_of(output, axis), axis), logits, True, axis)


for _function, _loss in (
    ("nn.sigmoid_cross_entropy_with_logits", binary_crossentropy),
    ("nn.softmax_cross_entropy_with_logits nn.softmax_cross_entropy_with_logits_v2", crossentropy),
    ("nn.sparse_softmax_cross_entropy_with_logits", sparse_crossentropy),
):
    operation(tf=_function)(lambda call, labels, logits, loss=_loss, **axis: loss(call, labels, logits, True, **axis))


@operation(tf="nn.crelu")
def both_signs(call: Call, x: Tensor, axis: int = -1) -> Tensor:
    return call.op("Relu", concat([x, -x], axis))


operation(tf="nn.l2_loss")(lambda call, x: reduce("Sum", call.op("Square", x)) / 2)
