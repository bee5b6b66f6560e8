"""Dense layers and embeddings."""

from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast
from tailrace.formats.keras.layers.activations import activate
from tailrace.formats.keras.table import Call, layer


@layer("Dense", passes_mask=True, ignores="quantization_config")
def dense(call: Call, x: Tensor, *, units: int, activation: Any = None, use_bias: bool = True) -> Tensor:
    kernel = call.weight("kernel", (x.length(-1), units))
    y = call.op("BatchMatMulV2", cast(x, call.dtype), kernel)
    if use_bias:
        y = call.op("BiasAdd", y, call.weight("bias", (units,)))
    return activate(call, y, activation)
