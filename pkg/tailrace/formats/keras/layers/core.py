"""Dense layers, and layers that pass their input on.

Keras merges LoRA's matrices into the kernel when it saves, so their settings change nothing here.
"""

from collections.abc import Sequence
from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, expand, where
from tailrace.formats.keras.layers.activations import activate
from tailrace.formats.keras.layers.quantized import Projection, mode_of, project
from tailrace.formats.keras.table import Call, Masked, layer

LORA = "lora_rank lora_alpha"


def matmul(x: Tensor, kernel: Tensor) -> Tensor:
    is_matrix = x.shape is not None and x.rank == 2
    return x.graph.op("MatMul" if is_matrix else "BatchMatMulV2", cast(x, kernel.dtype or "float32"), kernel)


@layer("Dense", passes_mask=True, ignores=f"{LORA} quantization_config")
def dense(call: Call, x: Tensor, *, units: int, activation: Any = None, use_bias: bool = True) -> Tensor:
    y, bias = project(call, x, Projection(matmul, (x.length(-1), units), (units,) if use_bias else None))
    return activate(call, y if bias is None else call.op("BiasAdd", y, bias), activation)


@layer("TernaryDense", passes_mask=True)
def ternary_dense(
    call: Call, x: Tensor, *, units: int, threshold: float | None = None, activation: Any = None, use_bias: bool = True
) -> Tensor:
    if mode_of(call) is not None:
        return dense(call, x, units=units, activation=activation, use_bias=use_bias)
    stored = call.weight("kernel", (x.length(-1), units), dtype="float32")
    magnitudes = call.op("Abs", stored)
    mean = call.op("Mean", magnitudes, [0, 1])
    counts = call.op("Greater", magnitudes, mean / 2 if threshold is None else float(threshold))
    y = matmul(x, cast(where(counts, call.op("Sign", stored), 0), call.dtype))
    if threshold is None:
        y *= cast(mean, call.dtype)
    return activate(call, y + call.weight("bias", (units,)) if use_bias else y, activation)


@layer("EinsumDense", ignores=f"{LORA} quantization_config gptq_unpacked_column_size")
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
    bias_shape = None
    if bias_axes:
        letters = result.strip(".")
        shape = [sizes.get(letter) if letter in bias_axes else 1 for letter in letters]
        shape = shape[min(map(letters.index, bias_axes)) :]
        if result.endswith("..."):
            shape += [1] * (x.rank - len(given.strip(".")))
        bias_shape = tuple(shape)
    letters = given.strip(".")
    first_axis = -len(letters) if given.startswith("...") else 0
    kept = given.rstrip(kernel_axes)
    made = result.removeprefix(kept)
    is_dense = result.startswith(kept) and set(kernel_axes) == {*given[len(kept) :], *made} and kept != given
    projection = Projection(
        lambda left, right: call.op("Einsum", left, right, equation=f"{operands}->{result}", N=2),
        tuple(sizes.get(letter) for letter in kernel_axes),
        bias_shape,
        [axis for axis, letter in enumerate(letters, first_axis) if letter not in result],
        [axis for axis, letter in enumerate(kernel_axes) if letter not in result],
        len(made) if is_dense and set(made).isdisjoint(given) else None,
    )
    y, bias = project(call, x, projection)
    return activate(call, y if bias is None else y + bias, activation)


def _sizes_by_letter(axes: str, shape: Sequence[int | None] | None) -> dict[str, int | None]:
    if axes.startswith("..."):
        return dict(zip(reversed(axes.strip(".")), reversed(shape or ())))
    return dict(zip(axes.strip("."), shape or ()))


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
