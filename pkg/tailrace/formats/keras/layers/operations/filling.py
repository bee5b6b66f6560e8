"""Ops that make tensors from sizes and positions."""

from collections.abc import Callable
from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import (
    axis_of,
    cast,
    expand,
    reshape,
    shape_of,
    size_of,
)
from tailrace.formats.keras.layers.operations.elementwise import compare
from tailrace.formats.keras.layers.operations.layout import move_axes
from tailrace.formats.keras.layers.operations.names import operation
from tailrace.formats.keras.layers.operations.operands import dtype_named, floating, operand, promoted, vector
from tailrace.formats.keras.layers.operations.reductions import reduce
from tailrace.formats.keras.table import Call


@operation("OneHot", tf="one_hot", renames="depth=num_classes", ignores="sparse")
def one_hot(
    call: Call, x: Any, num_classes: Any, axis: Any = -1, dtype: Any = None, on_value: Any = None, off_value: Any = None
) -> Tensor:
    stated = [operand(call, value).dtype for value in (on_value, off_value) if value is not None]
    dtype = dtype_named(dtype or (stated[0] if stated else "float32"))
    on = operand(call, 1 if on_value is None else on_value, dtype)
    off = operand(call, 0 if off_value is None else off_value, dtype)
    x = operand(call, x)
    x = x if x.dtype == "int64" else cast(x, "int32")
    axis = -1 if axis in (None, -1) else axis_of(axis, x.rank + 1)
    return call.op("OneHot", x, num_classes, on, off, axis=axis, T=dtype)


@operation("MultiHot", ignores="sparse", renames="num_tokens=num_classes")
def multi_hot(call: Call, inputs: Tensor, num_classes: int, axis: int = -1, dtype: Any = None) -> Tensor:
    hot = one_hot(call, inputs, num_classes, axis, dtype)
    return reduce("Any" if hot.dtype == "bool" else "Max", hot, int(inputs.rank > 1))


@operation(tf="sequence_mask")
def sequence_mask(call: Call, lengths: Tensor, maxlen: Any = None, dtype: Any = "bool") -> Tensor:
    lengths = cast(lengths, "int32")
    count = compare("Maximum", reduce("Max", lengths), 0) if maxlen is None else operand(call, maxlen, "int32")
    return cast(call.op("Less", call.op("Range", 0, count, 1), expand(lengths, -1)), dtype_named(dtype))


@operation("Arange", tf="range", renames="limit=stop delta=step")
def count_up(call: Call, start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    ends = [0, start] if stop is None else [start, stop]
    parts = [operand(call, each) for each in (*ends, 1 if step is None else step)]
    dtype = dtype or max((str(each.dtype) for each in parts), key=["int32", "int64", "float32", "float64"].index)
    return call.op("Range", *(cast(each, dtype_named(dtype)) for each in parts))


@operation(tf="fill")
def fill(call: Call, dims: Any, value: Any, dtype: Any = None) -> Tensor:
    return call.op("BroadcastTo", operand(call, value, dtype and dtype_named(dtype)), vector(call, dims))


@operation("FullLike")
def fill_like(call: Call, x: Tensor, fill_value: Any, dtype: Any = None) -> Tensor:
    return fill(call, shape_of(x), fill_value, dtype or x.dtype)


def _filled_like(op: str) -> Callable[..., Tensor]:
    return lambda call, x, dtype=None: operand(call, call.op(op, x), dtype and dtype_named(dtype))


operation("Full")(lambda call, fill_value, shape, dtype=None: fill(call, shape, fill_value, dtype or "float32"))
operation(tf="zeros")(lambda call, shape, dtype="float32": fill(call, shape, 0, dtype))
operation(tf="ones")(lambda call, shape, dtype="float32": fill(call, shape, 1, dtype))
operation("ZerosLike EmptyLike", tf="zeros_like", ignores="optimize")(_filled_like("ZerosLike"))
operation("OnesLike", tf="ones_like", ignores="optimize")(_filled_like("OnesLike"))


@operation("Meshgrid")
def grid(call: Call, *x: Any, indexing: str = "xy") -> list[Tensor]:
    lines = [reshape(operand(call, each), [-1]) for each in x]
    axes = list(range(len(lines)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = [size_of(lines[axis], 0) for axis in axes]
    spread = [reshape(line, [-1 if each == position else 1 for each in axes]) for position, line in enumerate(lines)]
    return [call.op("BroadcastTo", line, shape) for line in spread]


@operation("Linspace", tf="linspace")
def evenly_spaced(
    call: Call,
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    start, stop = (floating(call, each) for each in promoted(call, start, stop))
    gaps = compare("Maximum", operand(call, num - 1 if endpoint else num, start.dtype), 1)
    step = (stop - start) / gaps
    places = reshape(operand(call, call.op("Range", 0, num, 1), start.dtype), [-1] + [1] * step.rank)
    values = operand(call, move_axes(call, start + places * step, 0, axis), dtype and dtype_named(dtype))
    return [values, step] if retstep else values
