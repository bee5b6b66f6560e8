"""Kernels that join tensors, split them and slice them."""

from libc.stdint cimport int64_t

from tailrace._core.kernels.array.copying cimport (
    Band,
    CopyKernel,
    Walk,
    copy_bands,
    copy_strided,
    dense_steps,
    updatable_output,
    walk_axis,
    walk_output,
    walk_start,
)
from tailrace._core.runtime.kernel cimport (
    DONE,
    Call,
    int_at,
    new_output,
    normal_axis,
    read_dims,
    read_int,
    read_ints,
    require_index_type,
    require_rank,
    require_same_dtype,
    scratch,
    view_output,
)
from tailrace._core.runtime.tensor cimport (
    MAX_RANK,
    Shape,
    Tensor,
    append_dim,
    checked_product,
    copy_shape,
    dims_product,
    fail,
    item_size,
    same_shape,
)

cdef enum:
    FEW_BANDS = 16  # fit on the stack


cdef inline Band* room_for_bands(Call* call, int count, Band* few) except NULL nogil:
    return few if count <= FEW_BANDS else <Band*>scratch(call, count, sizeof(Band))


cdef int join(Call* call, Tensor** parts, int count, const Shape* shape, int axis, int isa) except -1 nogil:
    """The output's rows end before `axis`, and each is the same row of every part in turn."""
    cdef Band few[FEW_BANDS]
    cdef Band* bands = room_for_bands(call, count, few)
    cdef int i, last = 0, filled = 0
    for i in range(count):
        require_same_dtype(parts[0], parts[i])
        if parts[i].size:
            last, filled = i, filled + 1
    if filled <= 1:
        return view_output(call, 0, parts[last], shape, 0)
    cdef char* target = new_output(call, 0, parts[0].dtype, shape)
    cdef int64_t run, item = item_size(parts[0].dtype), row_bytes = dims_product(shape, axis, shape.rank) * item
    for i in range(count):
        run = dims_product(&parts[i].shape, axis, parts[i].shape.rank) * item
        bands[i] = Band(target, parts[i].data, row_bytes, run, run)
        target += run
    copy_bands(bands, count, dims_product(shape, 0, axis), isa, call.threads)
    return DONE


cdef class Concat(CopyKernel):
    cdef bint axis_first

    def __init__(self, bint axis_first):
        self.axis_first = axis_first

    cdef int run(self, Call* call) except -1 nogil:
        cdef Tensor** parts = call.inputs + self.axis_first
        cdef int i, other, count = call.input_count - 1
        cdef Shape shape
        copy_shape(&shape, &parts[0].shape)
        cdef int axis = normal_axis(read_int(call.inputs[0 if self.axis_first else count], "the axis"), shape.rank)
        for i in range(1, count):
            require_rank(parts[i], shape.rank, "every input")
            for other in range(shape.rank):
                if other != axis and parts[i].shape.dims[other] != shape.dims[other]:
                    fail(
                        "the axis {} has size {} in the first input, but {} in input {}",
                        other, shape.dims[other], parts[i].shape.dims[other], i,
                    )
            shape.dims[axis] = checked_product(shape.dims[axis] + parts[i].shape.dims[axis], 1)
        return join(call, parts, count, &shape, axis, self.isa)


cdef class AxisKernel(CopyKernel):
    cdef int64_t axis

    def __init__(self, int64_t axis):
        self.axis = axis


cdef class Pack(AxisKernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Shape* part = &call.inputs[0].shape
        cdef int i, axis = normal_axis(self.axis, part.rank + 1)
        cdef Shape shape
        for i in range(1, call.input_count):
            if not same_shape(part, &call.inputs[i].shape):
                fail("input {} differs in shape from the first", i)
        shape.rank = 0
        for i in range(part.rank + 1):
            append_dim(&shape, call.input_count if i == axis else part.dims[i - (i > axis)])
        return join(call, call.inputs, call.input_count, &shape, axis, self.isa)


cdef int split(
    Call* call, const Tensor* x, int axis, const int64_t* sizes, int64_t size, bint drop_axis, int isa
) except -1 nogil:
    """Cut `x` along `axis` into the outputs. Their lengths are `sizes`, with `size` for a -1 or for all if NULL."""
    cdef Band few[FEW_BANDS]
    cdef int i, count = 0
    cdef Band* bands = room_for_bands(call, call.output_count, few)
    cdef int64_t rows = dims_product(&x.shape, 0, axis), inner = dims_product(&x.shape, axis + 1, x.shape.rank)
    cdef int64_t length, run, start = 0, item = item_size(x.dtype), row_bytes = x.shape.dims[axis] * inner * item
    cdef Shape shape
    shape.rank = x.shape.rank - drop_axis
    for i in range(shape.rank):
        shape.dims[i] = x.shape.dims[i + (drop_axis and i >= axis)]
    for i in range(call.output_count):
        length = size if sizes == NULL or sizes[i] == -1 else sizes[i]
        if not drop_axis:
            shape.dims[axis] = length
        if rows <= 1 or length == x.shape.dims[axis]:
            view_output(call, i, x, &shape, start * inner)
        else:
            run = length * inner * item
            new_output(call, i, x.dtype, &shape)
            bands[count] = Band(call.outputs[i].data, x.data + start * inner * item, run, row_bytes, run)
            count += 1
        start += length
    if count:
        copy_bands(bands, count, rows, isa, call.threads)
    return DONE


cdef class Unpack(AxisKernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef int axis = normal_axis(self.axis, x.shape.rank)
        if x.shape.dims[axis] != call.output_count:
            fail("the axis {} has size {}, but num is {}", axis, x.shape.dims[axis], call.output_count)
        return split(call, x, axis, NULL, 1, True, self.isa)


cdef class Split(CopyKernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[1]
        require_rank(call.inputs[0], 0, "the axis")
        cdef int axis = normal_axis(read_int(call.inputs[0], "the axis"), x.shape.rank)
        if call.output_count == 0 or x.shape.dims[axis] % call.output_count:
            fail("an axis of size {} does not split into {} equal parts", x.shape.dims[axis], call.output_count)
        return split(call, x, axis, NULL, x.shape.dims[axis] // call.output_count, False, self.isa)


cdef class SplitV(CopyKernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef int i, open_sizes = 0, axis = normal_axis(read_int(call.inputs[2], "the axis"), x.shape.rank)
        cdef const int64_t* sizes = read_ints(call, call.inputs[1], "the sizes")
        cdef int64_t rest = x.shape.dims[axis]
        require_rank(call.inputs[1], 1, "the sizes")
        if call.inputs[1].size != call.output_count:
            fail("there are {} sizes, but num_split is {}", call.inputs[1].size, call.output_count)
        for i in range(call.output_count):
            if sizes[i] == -1:
                open_sizes += 1
            elif not 0 <= sizes[i] <= rest:
                fail("sizes[{}] = {} is not in [0, {}], which is what is left of the axis", i, sizes[i], rest)
            else:
                rest -= sizes[i]
        if open_sizes > 1:
            fail("only one size may be -1")
        if rest and not open_sizes:
            fail("the sizes add up to {}, but the axis has {}", x.shape.dims[axis] - rest, x.shape.dims[axis])
        return split(call, x, axis, sizes, rest, False, self.isa)


cdef class Slice(CopyKernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef Shape begin, shape
        cdef Walk walk
        cdef int64_t steps[MAX_RANK]
        cdef int64_t rest, offset = 0
        cdef int axis
        require_rank(call.inputs[1], 1, "begin")
        require_rank(call.inputs[2], 1, "size")
        read_dims(call.inputs[1], &begin, "begin")
        read_dims(call.inputs[2], &shape, "size")
        if begin.rank != x.shape.rank or shape.rank != x.shape.rank:
            fail("begin and size must have {} elements, but have {} and {}", x.shape.rank, begin.rank, shape.rank)
        dense_steps(&x.shape, steps)
        walk_start(&walk, item_size(x.dtype), self.isa, call.threads)
        for axis in range(shape.rank):
            if not 0 <= begin.dims[axis] <= x.shape.dims[axis]:
                fail("begin[{}] = {} is not in [0, {}]", axis, begin.dims[axis], x.shape.dims[axis])
            rest = x.shape.dims[axis] - begin.dims[axis]
            if shape.dims[axis] == -1:
                shape.dims[axis] = rest
            elif not 0 <= shape.dims[axis] <= rest:
                fail("size[{}] = {} is not in [0, {}]", axis, shape.dims[axis], rest)
            offset += begin.dims[axis] * steps[axis]
            walk_axis(&walk, shape.dims[axis], steps[axis], 0)
        return walk_output(call, 0, x, &shape, &walk, offset)


cdef struct Region:  # what a strided slice selects, in items of the whole tensor
    Shape shape
    int64_t steps[MAX_RANK]
    int64_t offset


cdef inline int add_axis(Region* region, int64_t count, int64_t step) except -1 nogil:
    append_dim(&region.shape, count)
    region.steps[region.shape.rank - 1] = step
    return 0


cdef inline int64_t slice_bound(int64_t index, int64_t size, int64_t stride) noexcept nogil:
    """An end of a range, clamped as Python does it."""
    if index < 0:
        index += size
    return min(max(index, 0), size) if stride > 0 else min(max(index, -1), size - 1)


cdef class StridedSlice(CopyKernel):
    """Entry i of begin, end and strides is one item of a Python index, and bit i of the masks says of which kind.

    The entries become a Region of the input: an offset, and a count and a step for each axis of the result.
    """

    cdef int64_t begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_mask

    def __init__(self, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask):
        self.begin_mask = begin_mask
        self.end_mask = end_mask
        self.ellipsis_mask = ellipsis_mask
        self.new_axis_mask = new_axis_mask
        self.shrink_mask = shrink_axis_mask

    cdef int select(self, Call* call, Region* region) except -1 nogil:
        cdef const Shape* shape = &call.inputs[0].shape
        cdef int64_t steps[MAX_RANK]
        cdef int64_t i, count = call.inputs[1].size
        cdef int axis = 0, skipped = shape.rank  # the axes that no entry names, which the ellipsis stands for
        for i in range(1, 4):
            require_index_type(call.inputs[i], "a slice's bounds and strides")
            if call.inputs[i].shape.rank != 1 or call.inputs[i].size != count or count >= 32:
                fail("begin, end and strides must be vectors of one length, below 32")
        if self.ellipsis_mask & (self.ellipsis_mask - 1):
            fail("a slice may have only one ellipsis")
        for i in range(count):
            if not (self.ellipsis_mask | self.new_axis_mask) >> i & 1:
                skipped -= 1
        if skipped < 0:
            fail("the slice has {} indices, but the input has rank {}", shape.rank - skipped, shape.rank)
        dense_steps(shape, steps)
        region.shape.rank = region.offset = 0
        for i in range(count + 1):
            if i == count or self.ellipsis_mask >> i & 1:  # a slice without an ellipsis ends in one
                while skipped:
                    add_axis(region, shape.dims[axis], steps[axis])
                    axis += 1
                    skipped -= 1
            elif self.new_axis_mask >> i & 1:
                add_axis(region, 1, 0)
            else:
                self.select_along(call, i, shape.dims[axis], steps[axis], region)
                axis += 1
        return 0

    cdef int select_along(self, Call* call, int64_t i, int64_t size, int64_t step, Region* region) except -1 nogil:
        cdef int64_t begin = int_at(call.inputs[1], i), end = int_at(call.inputs[2], i)
        cdef int64_t count = 0, stride = int_at(call.inputs[3], i)
        if stride == 0:
            fail("strides[{}] is zero", i)
        if self.shrink_mask >> i & 1:
            if stride < 0:
                fail("strides[{}] is negative, but belongs to a single index", i)
            if not -size <= begin < size:
                fail("the index {} is out of range for an axis of size {}", begin, size)
            region.offset += (begin + size if begin < 0 else begin) * step
            return 0
        begin = slice_bound(begin, size, stride)
        end = slice_bound(end, size, stride)
        if self.begin_mask >> i & 1:
            begin = 0 if stride > 0 else size - 1
        if self.end_mask >> i & 1:
            end = size if stride > 0 else -1
        if stride == 1:
            count = max(end - begin, 0)
        elif stride > 0 and begin < end:
            count = (end - begin - 1) // stride + 1
        elif stride < 0 and begin > end:
            count = (end - begin + 1) // stride + 1
        region.offset += begin * step
        return add_axis(region, count, stride * step)

    cdef int run(self, Call* call) except -1 nogil:
        cdef Region region
        cdef Walk walk
        cdef int axis
        self.select(call, &region)
        walk_start(&walk, item_size(call.inputs[0].dtype), self.isa, call.threads)
        for axis in range(region.shape.rank):
            walk_axis(&walk, region.shape.dims[axis], region.steps[axis], 0)
        return walk_output(call, 0, call.inputs[0], &region.shape, &walk, region.offset)


cdef class StridedSliceUpdate(StridedSlice):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* value = call.inputs[4]
        cdef Region region
        cdef Walk walk
        cdef int64_t steps[MAX_RANK]
        cdef int64_t size
        cdef int axis
        require_same_dtype(call.inputs[0], value)
        self.select(call, &region)
        cdef int extra = value.shape.rank - region.shape.rank
        dense_steps(&value.shape, steps)
        walk_start(&walk, item_size(value.dtype), self.isa, call.threads)
        cdef bint fits = dims_product(&value.shape, 0, extra) == 1
        for axis in range(region.shape.rank):
            size = value.shape.dims[axis + extra] if axis + extra >= 0 else 1
            fits &= size == 1 or size == region.shape.dims[axis]
            walk_axis(&walk, region.shape.dims[axis], 0 if size == 1 else steps[axis + extra], region.steps[axis])
        if not fits and not walk.empty:
            fail("the value does not broadcast to the shape of the slice")
        cdef char* target = updatable_output(call, self.isa)
        if not walk.empty:
            copy_strided(&walk, target + region.offset * walk.item_bytes, value.data)
        return DONE


cdef int64_t clamped_offset(const Tensor* x, const Tensor* starts, const Shape* part) except -1 nogil:
    """The first item of a part of `x`. XLA moves a start until the part fits."""
    cdef int64_t room, offset = 0
    cdef int axis
    require_index_type(starts, "the starts")
    require_rank(starts, 1, "the starts")
    if starts.size != x.shape.rank or part.rank != x.shape.rank:
        fail("the input has rank {}, but the part has {} and there are {} starts", x.shape.rank, part.rank, starts.size)
    for axis in range(part.rank):
        room = x.shape.dims[axis] - part.dims[axis]
        if part.dims[axis] < 0 or room < 0:
            fail("a part of size {} does not fit the axis {}, of size {}", part.dims[axis], axis, x.shape.dims[axis])
        offset = offset * x.shape.dims[axis] + min(max(int_at(starts, axis), 0), room)
    return offset


cdef class DynamicSlice(CopyKernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef Shape shape
        cdef Walk walk
        cdef int64_t steps[MAX_RANK]
        cdef int axis
        require_rank(call.inputs[2], 1, "the sizes")
        read_dims(call.inputs[2], &shape, "the sizes")
        cdef int64_t offset = clamped_offset(x, call.inputs[1], &shape)
        dense_steps(&x.shape, steps)
        walk_start(&walk, item_size(x.dtype), self.isa, call.threads)
        for axis in range(shape.rank):
            walk_axis(&walk, shape.dims[axis], steps[axis], 0)
        return walk_output(call, 0, x, &shape, &walk, offset)


cdef class DynamicUpdate(CopyKernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef const Tensor* part = call.inputs[1]
        cdef Walk walk
        cdef int64_t steps[MAX_RANK]
        cdef int64_t part_steps[MAX_RANK]
        cdef int axis
        require_same_dtype(x, part)
        cdef int64_t offset = clamped_offset(x, call.inputs[2], &part.shape)
        dense_steps(&x.shape, steps)
        dense_steps(&part.shape, part_steps)
        walk_start(&walk, item_size(x.dtype), self.isa, call.threads)
        for axis in range(part.shape.rank):
            walk_axis(&walk, part.shape.dims[axis], part_steps[axis], steps[axis])
        cdef char* target = updatable_output(call, self.isa)
        if not walk.empty:
            copy_strided(&walk, target + offset * walk.item_bytes, part.data)
        return DONE
