"""Activations: those that a config names, and the layers that are one."""

from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.keras.table import Call, layer

_OPS = {"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "softmax": "Softmax", "elu": "Elu"}


def activate(call: Call, x: Tensor, activation: Any) -> Tensor:
    """Apply what a config has under the key `activation`."""
    if activation in (None, "linear"):
        return x
    if activation not in _OPS:
        raise ValueError(f"its activation {activation!r} is not built in")
    return call.op(_OPS[activation], x)


@layer("Activation", passes_mask=True)
def activation_layer(call: Call, x: Tensor, *, activation: Any) -> Tensor:
    return activate(call, x, activation)
