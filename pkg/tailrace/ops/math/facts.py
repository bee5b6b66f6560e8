"""How facts pass through arithmetic, reductions and products."""

from collections.abc import Callable

from tailrace.ops import sizes
from tailrace.ops.facts import Facts, NotKnownError, axis_of, broadcast_dims, broadcasts, shaped
from tailrace.ops.sizes import Size


def _arithmetic(combine: Callable[[Size, Size], Size]) -> Callable[[Facts, Facts], Facts]:
    def rule(x: Facts, y: Facts) -> Facts:
        result = broadcasts(x, y)
        if x.items is None or y.items is None or result.rank > 1:
            return result
        left = x.items * len(y.items) if len(x.items) == 1 else x.items
        right = y.items * len(x.items) if len(y.items) == 1 else y.items
        return result._replace(items=tuple(combine(*pair) for pair in zip(left, right, strict=True)))

    return rule


def _floor_divided(size: Size, divisor: Size) -> Size:
    if isinstance(size, int) and isinstance(divisor, int):
        return size // divisor
    return sizes.quotient(size, divisor)


add = _arithmetic(lambda x, y: sizes.total([x, y]))
subtract = _arithmetic(lambda x, y: sizes.total([x, sizes.product([-1, y])]))
multiply = _arithmetic(lambda x, y: sizes.product([x, y]))
floor_divide = _arithmetic(_floor_divided)


def equality(x: Facts, y: Facts, *, incompatible_shape_error: bool) -> Facts:
    if not incompatible_shape_error:
        raise NotKnownError
    return broadcasts(x, y)


def cast(x: Facts) -> Facts:
    return x


def select(condition: Facts, x: Facts, y: Facts) -> Facts:
    return Facts(x.shape)


def reduced(x: Facts, axes: Facts, *, keep_dims: bool) -> Facts:
    chosen = {axis_of(axis, x.rank) for axis in axes.numbers}
    if keep_dims:
        return shaped(*(1 if axis in chosen else size for axis, size in enumerate(x.dims)))
    return shaped(*(size for axis, size in enumerate(x.dims) if axis not in chosen))


def multiplied_out(x: Facts, axes: Facts, *, keep_dims: bool) -> Facts:
    result = reduced(x, axes, keep_dims=keep_dims)
    if x.items is not None and x.rank == 1 and len(axes.numbers) == 1:
        return result._replace(items=(sizes.product(x.items),))
    return result


def position(x: Facts, axis: Facts) -> Facts:
    return reduced(x, axis, keep_dims=False)


def top_k(x: Facts, k: Facts) -> list[Facts]:
    return [shaped(*x.dims[:-1], k.items[0] if k.items else None)] * 2


def batch_matmul(x: Facts, y: Facts, *, adj_x: bool, adj_y: bool) -> Facts:
    rows = x.dims[-1 if adj_x else -2]
    columns = y.dims[-2 if adj_y else -1]
    return shaped(*broadcast_dims(x.dims[:-2], y.dims[:-2]), rows, columns)


def matmul(a: Facts, b: Facts, *, transpose_a: bool, transpose_b: bool) -> Facts:
    matrices = [shaped(None, None) if operand.shape is None else operand for operand in (a, b)]
    return batch_matmul(*matrices, adj_x=transpose_a, adj_y=transpose_b)


def einsum(*operands: Facts, equation: str) -> Facts:
    terms, output = equation.replace("...", ".").split("->")
    labelled: dict[str, Size] = {}
    ellipsis: list[Size] = []
    for term, operand in zip(terms.split(","), operands, strict=True):
        head, _, tail = term.partition(".")
        dims = operand.dims
        end = len(dims) - len(tail)
        ellipsis = broadcast_dims(ellipsis, dims[len(head) : end])
        for label, size in zip(head + tail, dims[: len(head)] + dims[end:], strict=True):
            labelled[label] = sizes.agreed(size, labelled.get(label))
    head, dots, tail = output.partition(".")
    return shaped(*map(labelled.get, head), *(ellipsis if dots else ()), *map(labelled.get, tail))
