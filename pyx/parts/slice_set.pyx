"""TensorSlice and TensorSliceSet.

Pieces are sorted by their starts, and each GROUP of them has a bounding box, so a search skips most groups whole. New
pieces wait unsorted at the end until there are enough to sort again. Since pieces never overlap, they cover a box
exactly when the elements that they share with it add up to its size.
"""

cimport numpy as cnp
from libc.stdlib cimport free, malloc, qsort, realloc
from libc.string cimport memcpy

from tailrace._core.kernels.array.copying cimport Walk, copy_strided, walk_axis, walk_start
from tailrace._core.parts.sequence cimport shape_from_python
from tailrace._core.runtime.arrays cimport pin
from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.tensor cimport MAX_RANK, Shape, element_count

import operator
import re

import numpy as np

from tailrace.feeds.conversion import Converter
from tailrace.dtypes import TensorSpec, as_dtype
from tailrace.errors import InvalidArgumentError

cnp.import_array()

cdef enum:
    GROUP = 32


cdef class TensorSlice:
    """A box, from TensorFlow's text: "start,length" or "-" for each axis, with colons between.

    `extents` has (start, length) for each axis, or None for all of it. A sequence of those makes one too.
    """

    def __cinit__(self, spec):
        if isinstance(spec, TensorSlice):
            self.extents = spec.extents
        elif isinstance(spec, str):
            self.extents = tuple([parse_extent(part, spec) for part in spec.split(":")]) if spec else ()
        else:
            try:
                self.extents = tuple([None if pair is None else tuple(map(operator.index, pair)) for pair in spec])
            except TypeError:
                raise InvalidArgumentError(f"{spec!r} is not a slice") from None
            if any([pair is not None and (len(pair) != 2 or min(pair) < 0) for pair in self.extents]):
                raise InvalidArgumentError(f"{spec!r} is not a start and a length for each axis")

    def bounds(self, shape):
        """Python slices for a tensor of this shape, which it must fit."""
        pairs = [extent or (0, size) for extent, size in zip(self.extents, shape)]
        if len(shape) != len(self.extents) or any([sum(pair) > size for pair, size in zip(pairs, shape)]):
            raise InvalidArgumentError(f"the slice {str(self)!r} does not fit the shape {list(shape)}")
        return tuple([slice(start, start + length) for start, length in pairs])

    def __str__(self):
        return ":".join(["-" if extent is None else f"{extent[0]},{extent[1]}" for extent in self.extents])

    def __repr__(self):
        return f"TensorSlice({str(self)!r})"

    def __eq__(self, other):
        return self.extents == other.extents if isinstance(other, TensorSlice) else NotImplemented

    def __hash__(self):
        return hash(self.extents)

    def __reduce__(self):
        return TensorSlice, (self.extents,)


cdef object parse_extent(str part, str text):
    match = re.fullmatch(r"\s*(?:-|([0-9]{1,18})\s*,\s*([0-9]{1,18}))\s*", part)
    if match is None or (match[2] and not int(match[2])):
        raise InvalidArgumentError(f"the slice {text!r} needs '-', or a start and a positive length, for each axis")
    return match[1] and (int(match[1]), int(match[2]))


def as_slice(spec, shape):
    """A TensorSlice from one, from its text, or from Python slices, which mean what they do to NumPy."""
    if isinstance(spec, (str, TensorSlice)):
        return TensorSlice(spec)
    parts = list(spec) if isinstance(spec, (tuple, list)) else [spec]
    gap = next(iter([i for i, part in enumerate(parts) if part is Ellipsis]), len(parts))
    del parts[gap:gap + 1]
    parts[gap:gap] = [slice(None)] * (len(shape) - len(parts))
    try:
        ranges = [range(*part.indices(size)) for part, size in zip(parts, shape, strict=True)]
    except (AttributeError, TypeError, ValueError):
        ranges = None
    if ranges is None or any([span.step != 1 for span in ranges]):
        raise InvalidArgumentError(f"{spec!r} is not a slice with a step of 1 for up to {len(shape)} axes")
    return TensorSlice([None if part == slice(None) else (span.start, len(span)) for part, span in zip(parts, ranges)])


cdef inline int64_t shared_size(const int64_t* a, const int64_t* b, int rank) noexcept nogil:
    cdef int64_t size = 1
    cdef int axis
    for axis in range(rank):
        size *= max(min(a[rank + axis], b[rank + axis]) - max(a[axis], b[axis]), 0)
    return size


cdef int64_t slices_find(const SliceSet* slices, const int64_t* box, Piece** found, int64_t most) noexcept nogil:
    cdef int64_t i = 0, count = 0
    cdef int rank = slices.rank
    while i < slices.count:
        if i < slices.sorted and i % GROUP == 0:
            if not shared_size(slices.group_boxes + i // GROUP * 2 * rank, box, rank):
                i += GROUP
                continue
        if shared_size(slices.pieces[i].box, box, rank):
            if count < most:
                found[count] = slices.pieces[i]
            count += 1
        i += 1
    return count


cdef void* allocated(void* memory) except NULL nogil:
    if memory == NULL:
        with gil:
            raise MemoryError
    return memory


cdef int64_t find_cover(const SliceSet* slices, const int64_t* box, Piece*** found) except -2 nogil:
    """How many pieces there are in `found`, which the caller frees, or -1 if they do not cover the box."""
    cdef int64_t i, covered = 0, count = slices_find(slices, box, NULL, 0)
    found[0] = <Piece**>allocated(malloc((count + 1) * sizeof(Piece*)))
    slices_find(slices, box, found[0], count)
    for i in range(count):
        covered += shared_size(found[0][i].box, box, slices.rank)
    return count if covered == shared_size(box, box, slices.rank) else -1


cdef void copy_piece(
    const SliceSet* slices, const Piece* piece, const int64_t* box, char* target, const int64_t* strides
) noexcept nogil:
    cdef const char* source = piece.data
    cdef int axis, rank = slices.rank
    cdef int64_t start, stop
    cdef Walk walk
    walk_start(&walk, 1, slices.isa, 1)
    for axis in range(rank):
        start, stop = max(box[axis], piece.box[axis]), min(box[rank + axis], piece.box[rank + axis])
        source += (start - piece.box[axis]) * piece.strides[axis]
        target += (start - box[axis]) * strides[axis]
        walk_axis(&walk, stop - start, piece.strides[axis], strides[axis])
    walk_axis(&walk, slices.item_bytes, 1, 1)
    copy_strided(&walk, target, source)


cdef int slices_query(const SliceSet* slices, const int64_t* box, char* target) except -1 nogil:
    cdef Piece** found
    cdef int64_t[MAX_RANK] strides
    cdef int64_t i, step = slices.item_bytes, count = find_cover(slices, box, &found)
    for i in range(slices.rank - 1, -1, -1):
        strides[i] = step
        step *= box[slices.rank + i] - box[i]
    cdef bint is_covered = count >= 0
    for i in range(count):
        if found[i].data == NULL:
            is_covered = False
    if is_covered:
        for i in range(count):
            copy_piece(slices, found[i], box, target, strides)
    free(found)
    return is_covered


cdef int compare_starts(const void* left, const void* right) noexcept nogil:
    cdef const Piece* a = (<Piece**>left)[0]
    cdef const Piece* b = (<Piece**>right)[0]
    cdef int axis
    for axis in range(a.rank):
        if a.box[axis] != b.box[axis]:
            return -1 if a.box[axis] < b.box[axis] else 1
    return 0


cdef int regroup(SliceSet* slices) except -1:
    cdef int64_t i, groups = slices.count // GROUP
    cdef int axis, rank = slices.rank
    cdef int64_t* bounds
    cdef const int64_t* box
    slices.group_boxes = <int64_t*>allocated(realloc(slices.group_boxes, groups * 2 * rank * sizeof(int64_t) + 1))
    qsort(slices.pieces, slices.count, sizeof(Piece*), compare_starts)
    slices.sorted = groups * GROUP
    for i in range(slices.sorted):
        bounds = slices.group_boxes + i // GROUP * 2 * rank
        box = slices.pieces[i].box
        if i % GROUP == 0:
            memcpy(bounds, box, 2 * rank * sizeof(int64_t))
        for axis in range(rank):
            bounds[axis] = min(bounds[axis], box[axis])
            bounds[rank + axis] = max(bounds[rank + axis], box[rank + axis])
    return 0


cdef object borrowed(data, dtype, tuple shape):
    """A view, which a later change of the array's own shape does not affect."""
    if isinstance(data, (list, tuple, int, float, complex)):
        data = Converter("the data", TensorSpec(dtype, None))(data)
    array = np.asarray(memoryview(data) if isinstance(data, bytes) else data)
    if array.ndim == 1 and array.dtype == np.uint8 and not isinstance(data, np.ndarray):
        if array.size % dtype.itemsize == 0 and not dtype.hasobject:
            array = array.view(dtype)
    is_flat = array.ndim == 1 and array.size == np.prod(shape, dtype=np.int64)
    if array.dtype != dtype or not (is_flat or array.shape == shape) or dtype.hasobject:
        wanted = "absent, since strings have no fixed size" if dtype.hasobject else TensorSpec(dtype, shape)
        raise InvalidArgumentError(f"the data must be {wanted}, but is {TensorSpec(array.dtype, array.shape)}")
    return array.reshape(shape).view()


cdef class TensorSliceSet:
    """TensorSliceSet(shape, dtype="float32")"""

    def __cinit__(self, shape, dtype="float32"):
        cdef Shape checked
        try:
            self.shape = tuple(map(operator.index, shape))
            shape_from_python(&checked, self.shape)
        except (TypeError, OverflowError):
            raise InvalidArgumentError(f"the shape must be a sequence of sizes, but is {shape!r}") from None
        element_count(&checked)
        self.dtype, self.entries = as_dtype(dtype), []
        self.slices.rank = checked.rank
        self.slices.item_bytes = self.dtype.itemsize
        self.slices.isa = current_isa()

    def __dealloc__(self):
        for i in range(self.slices.count):
            free(self.slices.pieces[i])
        free(self.slices.pieces)
        free(self.slices.group_boxes)

    cdef object place(self, object spec, int64_t* box):
        """Returns the TensorSlice and its shape."""
        cdef int axis
        given = as_slice(spec, self.shape)
        bounds = given.bounds(self.shape)
        for axis in range(self.slices.rank):
            box[axis], box[self.slices.rank + axis] = bounds[axis].start, bounds[axis].stop
        return given, tuple([part.stop - part.start for part in bounds])

    cdef list cover(self, const int64_t* box):
        """(number, address) of each piece that supplies the box, or None."""
        cdef Piece** found
        cdef int64_t i, count = find_cover(&self.slices, box, &found)
        try:
            return None if count < 0 else sorted([(found[i].number, <size_t>found[i]) for i in range(count)])
        finally:
            free(found)

    def register(self, slice, tag, data=None):
        """Add a slice that overlaps no other. `data` is borrowed: the set keeps it alive, and sees later writes."""
        cdef int64_t[2 * MAX_RANK] box
        cdef SliceSet* slices = &self.slices
        cdef Piece* piece
        cdef int axis, rank = slices.rank
        given, shape = self.place(slice, box)
        array = None if data is None else borrowed(data, self.dtype, shape)
        entry = (given, tag, array)
        if slices_find(slices, box, &piece, 1):
            other, other_tag, _ = self.entries[piece.number]
            raise InvalidArgumentError(f"the slice {str(given)!r} overlaps {str(other)!r}, tagged {other_tag!r}")
        if slices.count & (slices.count - 1) == 0:  # the room doubles at each power of two
            slices.pieces = <Piece**>allocated(realloc(slices.pieces, (2 * slices.count + 1) * sizeof(Piece*)))
        piece = <Piece*>allocated(malloc(sizeof(Piece) + 3 * rank * sizeof(int64_t)))
        piece[0] = Piece(rank, len(self.entries), NULL, <int64_t*>(piece + 1), <int64_t*>(piece + 1) + 2 * rank)
        memcpy(piece.box, box, 2 * rank * sizeof(int64_t))
        if array is not None:
            piece.data = <char*>cnp.PyArray_DATA(array)
            for axis in range(rank):
                piece.strides[axis] = cnp.PyArray_STRIDE(array, axis)
        self.entries.append(entry)
        slices.pieces[slices.count] = piece
        slices.count += 1
        if slices.count - slices.sorted > 4 * GROUP + slices.sorted // GROUP:
            regroup(slices)

    def query_meta(self, slice):
        """[(TensorSlice, tag)] of the slices that supply this one, or None if they do not cover it."""
        cdef int64_t[2 * MAX_RANK] box
        self.place(slice, box)
        found = self.cover(box)
        return None if found is None else [self.entries[number][:2] for number, _ in found]

    def query(self, slice, out=None):
        """The slice's data in a new array or in `out`, or None if the registered slices do not cover it."""
        cdef int64_t[2 * MAX_RANK] box
        cdef int64_t[MAX_RANK] strides
        cdef Py_ssize_t i
        given, shape = self.place(slice, box)
        if out is not None:
            if not isinstance(out, np.ndarray) or (out.dtype, out.shape) != (self.dtype, shape):
                actual = TensorSpec(out.dtype, out.shape) if isinstance(out, np.ndarray) else type(out).__name__
                raise InvalidArgumentError(f"out must be {TensorSpec(self.dtype, shape)}, but is {actual}")
            if not out.flags.writeable:
                raise InvalidArgumentError("out is read-only")
        found = self.cover(box)
        if found is None:
            return None
        target = out
        for number, _ in found:
            source, tag, data = self.entries[number]
            if data is None:
                raise InvalidArgumentError(f"{str(given)!r} needs {str(source)!r}, tagged {tag!r}, which has no data")
            if target is not None and np.may_share_memory(data, out):
                target = None
        if target is None:
            target = np.empty(shape, self.dtype)
        pins, addresses = [], np.array([address for _, address in found], np.uintp)
        cdef Py_ssize_t count = len(found)
        cdef Piece** pieces = <Piece**>pin(pins, addresses, sizeof(Piece*), count)
        cdef char* cursor = <char*>cnp.PyArray_DATA(target)
        for i in range(self.slices.rank):
            strides[i] = cnp.PyArray_STRIDE(target, i)
        with nogil:
            for i in range(count):
                copy_piece(&self.slices, pieces[i], box, cursor, strides)
        if out is not None and out is not target:
            out[...] = target
        return target if out is None else out

    def __len__(self):
        return self.slices.count

    def __repr__(self):
        return f"<tailrace.TensorSliceSet {TensorSpec(self.dtype, self.shape)} of {len(self)} slices>"
