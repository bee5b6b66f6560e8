"""Dense layers, embeddings, and layers that pass their input on.

Keras merges LoRA's matrices into the kernel when it saves, so their settings change nothing here.
"""

from collections.abc import Sequence
from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, expand, where
from tailrace.formats.keras.layers.activations import activate
from tailrace.formats.keras.table import Call, Masked, layer

_LORA = "lora_rank lora_alpha"


def matmul(x: Tensor, kernel: Tensor) -> Tensor:
    is_matrix = x.shape is not None and x.rank == 2
    return x.graph.op("MatMul" if is_matrix else "BatchMatMulV2", cast(x, kernel.dtype or "float32"), kernel)


@layer("Dense", passes_mask=True, ignores=f"{_LORA} quantization_config")
def dense(call: Call, x: Tensor, *, units: int, activation: Any = None, use_bias: bool = True) -> Tensor:
    y = matmul(x, call.weight("kernel", (x.length(-1), units)))
    if use_bias:
        y = call.op("BiasAdd", y, call.weight("bias", (units,)))
    return activate(call, y, activation)


@layer("EinsumDense", ignores=f"{_LORA} quantization_config gptq_unpacked_column_size")
def einsum_dense(
    call: Call,
    x: Tensor,
    *,
    equation: str,
    output_shape: int | Sequence[int | None],
    activation: Any = None,
    bias_axes: str | None = None,
) -> Tensor:
    operands, result = equation.replace(" ", "").split("->")
    given, kernel_axes = operands.split(",")
    stated = [output_shape] if isinstance(output_shape, int) else list(output_shape)
    sizes = _sizes_by_letter(result, stated if result.startswith("...") else [None, *stated])
    sizes |= {letter: size for letter, size in _sizes_by_letter(given, x.shape).items() if size is not None}
    kernel = call.weight("kernel", tuple(sizes.get(letter) for letter in kernel_axes))
    y = call.op("Einsum", cast(x, call.dtype), kernel, equation=f"{operands}->{result}", N=2)
    if bias_axes:
        letters = result.strip(".")
        shape = [sizes.get(letter) if letter in bias_axes else 1 for letter in letters]
        shape = shape[min(map(letters.index, bias_axes)) :]
        if result.endswith("..."):
            shape += [1] * (x.rank - len(given.strip(".")))
        y += call.weight("bias", tuple(shape))
    return activate(call, y, activation)


def _sizes_by_letter(axes: str, shape: Sequence[int | None] | None) -> dict[str, int | None]:
    if axes.startswith("..."):
        return dict(zip(reversed(axes.strip(".")), reversed(shape or ())))
    return dict(zip(axes.strip("."), shape or ()))


def _rows(call: Call, table: Tensor, ids: Tensor, count: int) -> Tensor:
    if ids.dtype != "int64":
        ids = cast(ids, "int32")
    if not call.is_keras_2:
        ids = where(call.op("Less", ids, call.graph.tensor(0, ids.dtype)), ids + count, ids)
    return call.op("GatherV2", table, ids, 0)


def _is_not_zero(x: Tensor) -> Tensor:
    if x.dtype is None:
        x = cast(x, "float32")
    return x.graph.op("NotEqual", x, x.graph.tensor(0, x.dtype))


@layer("Embedding", casts=False, ignores=f"{_LORA} quantization_config input_length sparse use_one_hot_matmul")
def embedding(call: Call, ids: Tensor, *, input_dim: int, output_dim: int, mask_zero: bool = False) -> Masked:
    table = call.weight("embeddings", (input_dim, output_dim))
    return Masked(_rows(call, table, ids, input_dim), _is_not_zero(ids) if mask_zero else None)


@layer("Masking")
def masking(call: Call, x: Tensor, *, mask_value: float = 0.0) -> Masked:
    differs = call.op("NotEqual", x, call.graph.tensor(mask_value, x.dtype))
    mask = call.op("Any", differs, -1)
    kept = expand(mask, -1)
    return Masked(x * cast(kept, x.dtype or call.dtype) if call.is_keras_2 else where(kept, x, 0), mask)


@layer("Identity", "ActivityRegularization", passes_mask=True, ignores="l1 l2")
def identity(call: Call, inputs: Any) -> Any:
    return inputs


@layer("AddLoss", "AddMetric", ignores="unconditional aggregation metric_name")
def bookkeeping(call: Call, inputs: Any) -> Any:
    return inputs
