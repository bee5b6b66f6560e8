"""How facts pass through the ops that reshape, join, slice and index."""

from tailrace.dtypes import PartialShape
from tailrace.ops import sizes
from tailrace.ops.facts import Facts, NotKnownError, axis_of, scalar, shaped, vector
from tailrace.ops.sizes import Size


def shapes(*tensors: Facts) -> list[Facts]:
    return [Facts((None,)) if x.shape is None else vector(*x.shape) for x in tensors]


def size(x: Facts) -> Facts:
    return scalar(None if x.shape is None else sizes.product(x.shape))


def rank(x: Facts) -> Facts:
    return scalar(None if x.shape is None else x.rank)


def of_given_shape(dims: Facts, *others: Facts) -> Facts:
    return shaped(*dims.elements)


def broadcast_to(x: Facts, dims: Facts) -> Facts:
    return of_given_shape(dims)


def _remainder(x: Facts, others: list[Size]) -> Size:
    """The size that a Reshape gives to -1.

    Where another size is 0, TensorFlow divides only the sizes that are not. So a symbol cancels only against an
    equal axis, and only if plain numbers are then left.
    """
    if x.shape is None:
        return None
    left = x.dims
    numbers = [size for size in others if isinstance(size, int)]
    for other in others:
        if not isinstance(other, int):
            if other is None or other not in left:
                return None
            left.remove(other)
    found = sizes.quotient(sizes.product(left), sizes.product(numbers))
    if len(numbers) < len(others) and not (isinstance(found, int) and found > 0):
        return None
    return found


def reshape(x: Facts, dims: Facts) -> Facts:
    wanted = dims.elements
    if dims.rank > 1 or wanted.count(-1) > 1:
        raise NotKnownError
    if -1 in wanted:
        wanted[wanted.index(-1)] = _remainder(x, [size for size in wanted if size != -1])
    keeps_items = x.items is not None and sizes.product(wanted) == len(x.items)
    return Facts(tuple(wanted), x.items if keeps_items else None)


def squeeze(x: Facts, *, squeeze_dims: list[int]) -> Facts:
    dropped = {axis_of(axis, x.rank) for axis in squeeze_dims}
    if not squeeze_dims:
        if not all(isinstance(size, int) for size in x.dims):
            raise NotKnownError
        dropped = {axis for axis, size in enumerate(x.dims) if size == 1}
    kept = tuple(size for axis, size in enumerate(x.dims) if axis not in dropped)
    is_valid = all(x.dims[axis] == 1 for axis in dropped)
    return Facts(kept, x.items if is_valid else None)


def expand_dims(x: Facts, axis: Facts) -> Facts:
    dims = x.dims
    dims.insert(axis_of(axis.number, x.rank + 1), 1)
    return Facts(tuple(dims), x.items)


def ensure_shape(x: Facts, *, shape: PartialShape) -> Facts:
    if shape is None:
        return x
    if x.shape is None:
        return Facts(shape)
    return shaped(*(known if wanted is None else wanted for known, wanted in zip(x.shape, shape, strict=True)))


def range_(start: Facts, limit: Facts, delta: Facts) -> Facts:
    if start.items == (0,) and delta.items == (1,) and limit.items:
        return shaped(limit.items[0])
    match start.items, limit.items, delta.items:
        case (int(first),), (int(end),), (int(step),):
            return shaped(len(range(first, end, step)))
    return shaped(None)


def concat_v2(*inputs: Facts) -> Facts:
    *parts, axis = inputs
    along = axis_of(axis.number, parts[0].rank)
    columns = list(zip(*(part.dims for part in parts), strict=True))
    dims = [sizes.agreed(*column) for column in columns]
    dims[along] = sizes.total(columns[along])
    if len(dims) == 1 and isinstance(dims[0], int) and any(part.items for part in parts):
        return vector(*(item for part in parts for item in part.elements))
    return shaped(*dims)


def concat(axis: Facts, *parts: Facts) -> Facts:
    return concat_v2(*parts, axis)


def pack(*parts: Facts, axis: int) -> Facts:
    dims = [sizes.agreed(*column) for column in zip(*(part.dims for part in parts), strict=True)]
    dims.insert(axis_of(axis, len(dims) + 1), len(parts))
    if len(dims) == 1:
        return vector(*(part.elements[0] for part in parts))
    return shaped(*dims)


def unpack(x: Facts, *, axis: int, num: int) -> list[Facts]:
    dims = x.dims
    count = dims.pop(axis_of(axis, x.rank))
    if not dims and x.items is not None and count == num:
        return [scalar(item) for item in x.items]
    return [shaped(*dims)] * num


def _resized(x: Facts, axis: int, size: Size) -> Facts:
    dims = x.dims
    dims[axis] = size
    return shaped(*dims)


def split(axis: Facts, x: Facts, *, num_split: int) -> list[Facts]:
    along = axis_of(axis.number, x.rank)
    return [_resized(x, along, sizes.quotient(x.dims[along], num_split))] * num_split


def split_v(x: Facts, lengths: Facts, axis: Facts) -> list[Facts]:
    along = axis_of(axis.number, x.rank)
    given = sizes.total(length for length in lengths.elements if length != -1)
    rest = sizes.total([x.dims[along], sizes.product([-1, given])])
    return [_resized(x, along, rest if length == -1 else length) for length in lengths.elements]


def slice_(x: Facts, begin: Facts, size: Facts) -> Facts:
    dims = []
    for whole, start, length in zip(x.dims, begin.elements, size.elements, strict=True):
        dims.append(sizes.total([whole, sizes.product([-1, start])]) if length == -1 else length)
    if x.items is not None and len(dims) == 1 and begin.rank == size.rank == 1:
        start, length = begin.elements[0], dims[0]
        if isinstance(start, int) and isinstance(length, int) and 0 <= start <= start + length <= len(x.items):
            return vector(*x.items[start : start + length])
    return shaped(*dims)


def _sliced_length(whole: Size, picked: slice | None) -> Size:
    if picked is None:
        return None
    if isinstance(whole, int):
        return len(range(whole)[picked])
    is_whole = picked.start in (None, 0) and picked.stop is None and picked.step == 1
    return whole if is_whole else None


def strided_slice(
    x: Facts,
    begin: Facts,
    end: Facts,
    strides: Facts,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Facts:
    ranges = list(zip(begin.elements, end.elements, strides.numbers, strict=True))
    if not begin.rank == end.rank == strides.rank == 1 or ellipsis_mask & (ellipsis_mask - 1):
        raise NotKnownError
    remaining = x.dims
    dims: list[Size] = []
    items: tuple[Size, ...] | None = None
    for position, (start, stop, step) in enumerate(ranges):
        bit = 1 << position
        if ellipsis_mask & bit:
            later = sum(not new_axis_mask >> other & 1 for other in range(position + 1, len(ranges)))
            while len(remaining) > later:
                dims.append(remaining.pop(0))
        elif new_axis_mask & bit:
            dims.append(1)
        elif shrink_axis_mask & bit:
            remaining.pop(0)
            if x.items is not None and x.rank == 1 and isinstance(start, int) and step > 0 and not begin_mask & bit:
                items = (x.items[start],)
        else:
            first = None if begin_mask & bit else start
            last = None if end_mask & bit else stop
            is_known = (begin_mask & bit or isinstance(start, int)) and (end_mask & bit or isinstance(stop, int))
            picked: slice | None = slice(first, last, step) if is_known else None
            dims.append(_sliced_length(remaining.pop(0), picked))
            if x.items is not None and x.rank == 1 and picked is not None:
                items = x.items[picked]
    return Facts((*dims, *remaining), items)


def transpose(x: Facts, order: Facts) -> Facts:
    if x.shape is None or order.items is None:
        return shaped(*[None] * len(order.elements))
    return shaped(*(x.shape[axis] for axis in order.numbers))


def tile(x: Facts, multiples: Facts) -> Facts:
    return shaped(*map(sizes.product, zip(x.dims, multiples.elements, strict=True)))


def pad(x: Facts, paddings: Facts, *fill: Facts) -> Facts:
    if paddings.items is None:
        return shaped(*[None] * x.rank)
    return shaped(*map(sizes.total, zip(x.dims, paddings.items[::2], paddings.items[1::2], strict=True)))


def gather_v2(x: Facts, indices: Facts, axis: Facts, *, batch_dims: int) -> Facts:
    along = axis_of(axis.number, x.rank)
    dims = (*x.dims[:along], *indices.dims[batch_dims:], *x.dims[along + 1 :])
    if x.rank == 1 and x.items is not None and indices.items is not None and not batch_dims and axis.rank == 0:
        picked = [x.items[index] for index in indices.items if isinstance(index, int) and 0 <= index < len(x.items)]
        if len(picked) == len(indices.items):
            return Facts(dims, tuple(picked))
    return Facts(dims)


def gather(x: Facts, indices: Facts) -> Facts:
    return gather_v2(x, indices, scalar(0), batch_dims=0)


def gather_nd(x: Facts, indices: Facts) -> Facts:
    *outer, depth = indices.dims
    if not isinstance(depth, int):
        raise NotKnownError
    return shaped(*outer, *x.dims[depth:])


def where(condition: Facts) -> Facts:
    return shaped(None, None if condition.shape is None else condition.rank)


def one_hot(indices: Facts, depth: Facts, on: Facts, off: Facts, *, axis: int) -> Facts:
    dims = indices.dims
    dims.insert(axis_of(axis, indices.rank + 1), depth.items[0] if depth.items else None)
    return shaped(*dims)


def multi_hot(indices: Facts, depth: Facts, weights: Facts) -> Facts:
    return shaped(*indices.dims[:-1], depth.items[0] if depth.items else None)


def space_to_depth(x: Facts, *, block_size: int, data_format: str) -> Facts:
    channels = 1 if data_format == "NCHW" else 3
    dims = [x.dims[0], *(sizes.quotient(size, block_size) for size in x.dims[1:])]
    dims[channels] = sizes.product([x.dims[channels], block_size**2])
    return shaped(*dims)


def depth_to_space(x: Facts, *, block_size: int, data_format: str) -> Facts:
    channels = 1 if data_format == "NCHW" else 3
    dims = [x.dims[0], *(sizes.product([size, block_size]) for size in x.dims[1:])]
    dims[channels] = sizes.quotient(x.dims[channels], block_size**2)
    return shaped(*dims)


def space_and_batch(x: Facts, block: Facts, margins: Facts) -> Facts:
    """Only the axes after the blocked ones keep their sizes."""
    changed = 1 + len(block.elements)
    return shaped(*[None] * changed, *x.dims[changed:])
