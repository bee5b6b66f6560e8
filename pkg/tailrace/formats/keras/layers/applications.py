"""The layers that models of `keras.applications` define for themselves."""

from collections.abc import Sequence

from tailrace.formats.builder import Tensor
from tailrace.formats.keras.table import Call, layer


@layer("LayerScale", ignores="init_values")
def layer_scale(call: Call, x: Tensor, *, projection_dim: int) -> Tensor:
    return x * call.weight("gamma", (projection_dim,))


@layer("StochasticDepth")
def stochastic_depth(call: Call, x: Tensor, training: bool | None = None, *, drop_path_rate: float) -> Tensor:
    if training and drop_path_rate:
        raise ValueError("training=True is not supported")
    return x


@layer("CustomScaleLayer")
def scaled_sum(call: Call, inputs: Sequence[Tensor], *, scale: float) -> Tensor:
    shortcut, branch = inputs
    return shortcut + branch * scale
