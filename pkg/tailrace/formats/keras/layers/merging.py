"""Layers that join several tensors. Of their masks, Keras 2 takes the AND and Keras 3 the OR."""

from collections.abc import Sequence
from functools import partial, reduce

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, concat, expand, index, is_float, reshape, shape_of, where
from tailrace.formats.keras.table import Call, Masked, layer

Masks = Sequence[Tensor | None]
_OPS = {
    "Add": "AddV2",
    "Average": "AddV2",
    "Subtract": "Sub",
    "Multiply": "Mul",
    "Maximum": "Maximum",
    "Minimum": "Minimum",
}
_LETTERS = "abcdefghijklmnopqrstuvwxy"


def _of_one_dtype(call: Call, inputs: Tensor | Sequence[Tensor]) -> list[Tensor]:
    tensors = [inputs] if isinstance(inputs, Tensor) else [call.graph.tensor(x) for x in inputs]
    dtypes = {x.dtype or call.dtype for x in tensors}
    if any(map(is_float, tensors)) and len(dtypes) > 1:
        return [cast(x, call.dtype) for x in tensors]
    widest = max(dtypes, key=lambda name: (int("0" + "".join(filter(str.isdigit, name))), name[0] == "i"))
    return [cast(x, widest) for x in tensors]


def _of_one_rank(call: Call, tensors: list[Tensor]) -> list[Tensor]:
    """A tensor of a lower rank gets its new axes after the batch's."""
    if any(x.shape is None for x in tensors):
        rank = reduce(partial(call.op, "Maximum"), [call.op("Rank", x) for x in tensors])
        return [_widened(call, x, rank) for x in tensors]
    most = max(x.rank for x in tensors)
    return [reduce(expand, [1] * (most - x.rank), x) if x.rank else x for x in tensors]


def _widened(call: Call, x: Tensor, rank: Tensor) -> Tensor:
    shape = shape_of(x)
    ones = call.op("Fill", [rank - call.op("Rank", x)], 1)
    return reshape(x, concat([index(shape, slice(1)), ones, index(shape, slice(1, None))], 0))


def _joined_mask(call: Call, masks: Masks) -> Tensor | None:
    present = [mask for mask in masks if mask is not None]
    if not present or (len(present) < len(masks) and not call.is_keras_2):
        return None
    return reduce(partial(call.op, "LogicalAnd" if call.is_keras_2 else "LogicalOr"), present)


def _masks_of(inputs: Sequence[Tensor], mask: Masks | Tensor | None) -> Masks:
    if mask is None:
        return [None] * len(inputs)
    return [mask] if isinstance(mask, Tensor) else mask


def _masked_product(call: Call, tensors: Sequence[Tensor], masks: Masks) -> Tensor:
    """A masked operand counts as 1, and the product of only such is 0."""
    factors = [x if mask is None else where(expand(mask, -1), x, 1) for x, mask in zip(tensors, masks)]
    product = reduce(partial(call.op, "Mul"), factors)
    joined = _joined_mask(call, masks)
    return product if joined is None else where(expand(joined, -1), product, 0)


def _masked_extreme(call: Call, op: str, tensors: Sequence[Tensor], masks: Masks) -> Tensor:
    """A masked operand gives way to the other."""
    result, counts = tensors[0], masks[0]
    for x, mask in zip(tensors[1:], masks[1:]):
        other = x if mask is None else where(expand(mask, -1), x, result)
        if counts is not None:
            result = where(expand(counts, -1), result, other)
        result, counts = call.op(op, result, other), _joined_mask(call, [counts, mask])
    return result


@layer(*_OPS)
def elementwise(call: Call, inputs: Sequence[Tensor], mask: Masks | None = None) -> Masked:
    kind = call.spec.kind
    typed = _of_one_dtype(call, inputs)
    tensors = _of_one_rank(call, typed)
    masks = _masks_of(tensors, mask)
    if kind == "Subtract" and len(tensors) != 2:
        raise ValueError(f"it takes 2 inputs, but is given {len(tensors)}")
    # Keras loses the mask of an operand that it gives new axes.
    heeded = [None if call.is_keras_2 or x is not before else each for x, before, each in zip(tensors, typed, masks)]
    if kind == "Multiply":
        y = _masked_product(call, tensors, heeded)
    elif kind in ("Maximum", "Minimum"):
        y = _masked_extreme(call, kind, tensors, heeded)
    else:
        y = reduce(partial(call.op, _OPS[kind]), tensors)
    if kind == "Average":
        y = (y if is_float(y) else cast(y, call.dtype)) / len(tensors)
    return Masked(y, _joined_mask(call, masks))


@layer("Concatenate")
def concatenate(call: Call, inputs: Sequence[Tensor], mask: Masks | None = None, *, axis: int = -1) -> Masked:
    tensors = _of_one_dtype(call, inputs)
    masks = _masks_of(tensors, mask)
    y = concat(tensors, axis) if len(tensors) > 1 else tensors[0]
    if all(each is None for each in masks):
        return Masked(y, None)
    # Each mask gets its tensor's rank. They are joined as the tensors are, and then lose the last axis.
    columns = []
    for x, each in zip(tensors, masks):
        if each is not None and each.shape is not None and x.shape is not None and each.rank == x.rank:
            columns.append(each)
        else:
            columns.append(call.op("BroadcastTo", True if each is None else expand(each, -1), shape_of(x)))
    return Masked(y, call.op("All" if call.is_keras_2 else "Any", concat(columns, axis), -1))


def _unit_length(call: Call, x: Tensor, axis: int) -> Tensor:
    squares = call.op("Sum", x * x, axis, keep_dims=True)
    floor = call.graph.tensor(1e-12 if call.is_keras_2 else 1e-14, x.dtype)
    return x * call.op("Rsqrt", call.op("Maximum", squares, floor))


@layer("Dot")
def dot(call: Call, inputs: Sequence[Tensor], *, axes: int | Sequence[int], normalize: bool = False) -> Tensor:
    x, y = _of_one_dtype(call, inputs)
    first, second = (axes, axes) if isinstance(axes, int) else axes
    if normalize:
        x, y = _unit_length(call, x, first), _unit_length(call, y, second)
    left, right = list(_LETTERS[: x.rank]), ["a", *_LETTERS[x.rank : x.rank + y.rank - 1]]
    left[first] = right[second] = "z"
    if "a" not in left or "a" not in right:
        raise ValueError("it cannot sum over the batch's axis")
    kept = "".join([*left, *right[1:]]).replace("z", "")
    product = call.op("Einsum", x, y, equation=f"{''.join(left)},{''.join(right)}->{kept}", N=2)
    return expand(product, 1) if kept == "a" else product
