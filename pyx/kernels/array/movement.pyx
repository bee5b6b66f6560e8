"""Kernels that reorder, repeat and pad the elements of one tensor.

Each describes its move as counts and steps in the source and in the target, and leaves the copy to copying.pyx. A step
of 0 repeats an axis, a negative one reverses it, and steps in another order transpose.
"""

from libc.stdint cimport int32_t, int64_t

from tailrace._core.kernels.array.copying cimport (
    CopyKernel,
    Walk,
    checked_indices,
    copy_strided,
    dense_steps,
    fill_strided,
    fill_tensor,
    walk_axis,
    walk_output,
    walk_start,
)
from tailrace._core.runtime.kernel cimport (
    DECLINED,
    DONE,
    Call,
    int_at,
    new_output,
    normal_axis,
    read_dims,
    require_index_type,
    require_rank,
    require_same_dtype,
    view_output,
)
from tailrace._core.runtime.tensor cimport (
    BOOL,
    COMPLEX64,
    COMPLEX128,
    INT32,
    MAX_RANK,
    Shape,
    Tensor,
    checked_product,
    copy_shape,
    fail,
    item_size,
    same_shape,
)


cdef struct Source:  # a tensor, and a walk that is to read it
    const Tensor* tensor
    int64_t steps[MAX_RANK]
    Walk walk


cdef inline const Shape* start_reading(Source* source, Call* call, int isa) noexcept nogil:
    source.tensor = call.inputs[0]
    dense_steps(&source.tensor.shape, source.steps)
    walk_start(&source.walk, item_size(source.tensor.dtype), isa, call.threads)
    return &source.tensor.shape


cdef int read_per_axis(const Tensor* tensor, Shape* target, int rank, const char* what) except -1 nogil:
    require_rank(tensor, 1, what)
    if tensor.size != rank:
        fail("the input has rank {}, but the vector that goes with it has {} elements", rank, tensor.size)
    return read_dims(tensor, target, what)


cdef class Transpose(CopyKernel):
    cdef bint conjugate

    def __init__(self, bint conjugate):
        self.conjugate = conjugate

    cdef int run(self, Call* call) except -1 nogil:
        cdef Source x
        cdef const Shape* old = start_reading(&x, call, self.isa)
        cdef Shape order, shape
        cdef int i, axis, seen = 0
        read_per_axis(call.inputs[1], &order, old.rank, "the permutation")
        shape.rank = old.rank
        for i in range(old.rank):
            axis = normal_axis(order.dims[i], old.rank)
            if seen >> axis & 1:
                fail("the permutation has the axis {} twice", axis)
            seen |= 1 << axis
            shape.dims[i] = old.dims[axis]
            walk_axis(&x.walk, old.dims[axis], x.steps[axis], 0)
        if self.conjugate and (x.tensor.dtype == COMPLEX64 or x.tensor.dtype == COMPLEX128):
            return DECLINED
        return walk_output(call, 0, x.tensor, &shape, &x.walk, 0)


cdef class InvertPermutation(CopyKernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef int64_t i
        require_rank(x, 1, "the permutation")
        require_index_type(x, "the permutation")
        cdef const int64_t* order = checked_indices(call, x, x.size)
        cdef char* inverse = new_output(call, 0, x.dtype, &x.shape)
        cdef int32_t signs = 0
        fill_tensor(call.outputs[0], b"\xff\xff\xff\xff\xff\xff\xff\xff", self.isa, 1)
        cdef int64_t count = x.size
        if x.dtype == INT32:
            for i in range(count):
                (<int32_t*>inverse)[order[i]] = <int32_t>i
        else:
            for i in range(count):
                (<int64_t*>inverse)[order[i]] = i
        for i in range(count * item_size(x.dtype) // 4):  # a place that kept its -1 shows that another came twice
            signs |= (<int32_t*>inverse)[i]
        for i in range(count if signs < 0 else 0):
            if int_at(call.outputs[0], order[i]) != i:
                fail("the permutation has {} twice", order[i])
        return DONE


cdef class Tile(CopyKernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef Source x
        cdef const Shape* old = start_reading(&x, call, self.isa)
        cdef Shape shape
        cdef int axis
        read_per_axis(call.inputs[1], &shape, old.rank, "the multiples")
        for axis in range(old.rank):
            walk_axis(&x.walk, shape.dims[axis], 0, 0)
            walk_axis(&x.walk, old.dims[axis], x.steps[axis], 0)
            shape.dims[axis] = checked_product(shape.dims[axis], old.dims[axis])
        return walk_output(call, 0, x.tensor, &shape, &x.walk, 0)


cdef class BroadcastTo(CopyKernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef Source x
        cdef const Shape* old = start_reading(&x, call, self.isa)
        cdef Shape shape
        cdef int64_t size
        read_dims(call.inputs[1], &shape, "the shape")
        cdef int axis, added = shape.rank - old.rank
        if added < 0:
            fail("an input of rank {} does not broadcast to rank {}", old.rank, shape.rank)
        for axis in range(shape.rank):
            size = old.dims[axis - added] if axis >= added else 1
            if size != 1 and size != shape.dims[axis]:
                fail("an axis of size {} does not broadcast to {}", size, shape.dims[axis])
            walk_axis(&x.walk, shape.dims[axis], 0 if size == 1 else x.steps[axis - added], 0)
        return walk_output(call, 0, x.tensor, &shape, &x.walk, 0)


cdef class Reverse(CopyKernel):
    """The second input lists the axes, or with `by_flags` has a bool for each."""

    cdef bint by_flags

    def __init__(self, bint by_flags):
        self.by_flags = by_flags

    cdef int chosen_axes(self, const Tensor* axes, int rank) except -1 nogil:
        cdef int axis, chosen = 0
        cdef int64_t i
        require_rank(axes, 1, "the axes")
        if self.by_flags:
            if axes.dtype != BOOL or axes.size != rank:
                fail("dims must hold a bool for each of the {} axes", rank)
            for axis in range(rank):
                chosen |= (axes.data[axis] != 0) << axis
            return chosen
        require_index_type(axes, "the axes")
        for i in range(axes.size):
            axis = normal_axis(int_at(axes, i), rank)
            if chosen >> axis & 1:
                fail("the axis {} is given twice", axis)
            chosen |= 1 << axis
        return chosen

    cdef int run(self, Call* call) except -1 nogil:
        cdef Source x
        cdef const Shape* shape = start_reading(&x, call, self.isa)
        cdef int axis, chosen = self.chosen_axes(call.inputs[1], shape.rank) if shape.rank and x.tensor.size else 0
        cdef int64_t offset = 0
        for axis in range(shape.rank):
            if chosen >> axis & 1:
                offset += (shape.dims[axis] - 1) * x.steps[axis]
            walk_axis(&x.walk, shape.dims[axis], -x.steps[axis] if chosen >> axis & 1 else x.steps[axis], 0)
        return walk_output(call, 0, x.tensor, shape, &x.walk, offset)


cdef struct Box:  # part of a tensor
    char* data
    int64_t steps[MAX_RANK]


cdef inline void whole_box(Box* box, const Tensor* tensor) noexcept nogil:
    box.data = tensor.data
    dense_steps(&tensor.shape, box.steps)


cdef void copy_box(
    Call* call, const Shape* shape, const Box* target, int64_t target_offset, const Box* source, int64_t source_offset,
    int isa,
) noexcept nogil:
    """Copy items of the first output's dtype. The offsets are in items."""
    cdef Walk walk
    cdef int64_t item = item_size(call.outputs[0].dtype)
    cdef int axis
    walk_start(&walk, item, isa, call.threads)
    for axis in range(shape.rank):
        walk_axis(&walk, shape.dims[axis], source.steps[axis], target.steps[axis])
    if not walk.empty:
        copy_strided(&walk, target.data + target_offset * item, source.data + source_offset * item)


cdef int start_boxes(Call* call, const Shape* shape, Box* target, Box* source) except -1 nogil:
    """Make the output, of the first input's dtype."""
    new_output(call, 0, call.inputs[0].dtype, shape)
    whole_box(target, call.outputs[0])
    whole_box(source, call.inputs[0])
    return 0


cdef class ReverseSequence(CopyKernel):
    cdef int64_t time_axis, batch_axis

    def __init__(self, int64_t time_axis, int64_t batch_axis):
        self.time_axis, self.batch_axis = time_axis, batch_axis

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef int64_t row, start, length, time = self.time_axis, batch = self.batch_axis
        cdef Box target, forward, backward
        cdef Shape part
        if not (0 <= time < x.shape.rank and 0 <= batch < x.shape.rank and time != batch):
            fail("seq_dim {} and batch_dim {} must be two different axes in [0, {})", time, batch, x.shape.rank)
        require_rank(call.inputs[1], 1, "the lengths")
        if call.inputs[1].size != x.shape.dims[batch]:
            fail("there are {} lengths for a batch of {}", call.inputs[1].size, x.shape.dims[batch])
        cdef const int64_t* lengths = checked_indices(call, call.inputs[1], x.shape.dims[time] + 1)
        start_boxes(call, &x.shape, &target, &forward)
        backward = forward
        cdef int64_t step = forward.steps[time]
        backward.steps[time] = -step
        copy_shape(&part, &x.shape)
        part.dims[batch] = 1
        for row in range(x.shape.dims[batch]):
            start, length = row * forward.steps[batch], lengths[row]
            part.dims[time] = length
            copy_box(call, &part, &target, start, &backward, start + (length - 1) * step, self.isa)
            part.dims[time] = x.shape.dims[time] - length
            copy_box(call, &part, &target, start + length * step, &forward, start + length * step, self.isa)
        return DONE


cdef class Roll(CopyKernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef int64_t shifts[MAX_RANK]
        cdef int64_t i, size, read, written
        cdef int axis, wrapped, rolled = 0
        cdef Box target, source
        cdef Shape part
        require_index_type(call.inputs[1], "the shift")
        require_index_type(call.inputs[2], "the axis")
        if x.shape.rank == 0:
            fail("the input must have at least one axis")
        if call.inputs[1].shape.rank > 1 or not same_shape(&call.inputs[1].shape, &call.inputs[2].shape):
            fail("the shift and the axis must be two scalars, or vectors of one length")
        for axis in range(x.shape.rank):
            shifts[axis] = 0
        for i in range(call.inputs[1].size):
            axis = normal_axis(int_at(call.inputs[2], i), x.shape.rank)
            size = max(x.shape.dims[axis], 1)
            shifts[axis] = (shifts[axis] + int_at(call.inputs[1], i) % size + size) % size
            rolled |= 1 << axis
        start_boxes(call, &x.shape, &target, &source)
        part.rank = x.shape.rank
        wrapped = rolled
        while True:  # over each subset of the rolled axes: the part that wraps around on just those
            read = written = 0
            for axis in range(part.rank):
                if wrapped >> axis & 1:
                    part.dims[axis] = shifts[axis]
                    read += (x.shape.dims[axis] - shifts[axis]) * source.steps[axis]
                else:
                    part.dims[axis] = x.shape.dims[axis] - shifts[axis]
                    written += shifts[axis] * source.steps[axis]
            copy_box(call, &part, &target, written, &source, read, self.isa)
            if wrapped == 0:
                return DONE
            wrapped = (wrapped - 1) & rolled


cdef int check_margins(const Tensor* margins, int64_t rows) except -1 nogil:
    """Paddings or crops: what comes before and after each of `rows` axes."""
    cdef int64_t i
    require_index_type(margins, "the paddings or crops")
    if margins.shape.rank != 2 or margins.shape.dims[0] != rows or margins.shape.dims[1] != 2:
        fail("the paddings or crops must have the shape [{}, 2]", rows)
    for i in range(margins.size):
        checked_product(int_at(margins, i), 1)  # not negative, and small enough to add up
    return 0


cdef class Pad(CopyKernel):
    """With zeros or a third input; or with a mirror image, which may leave out the edge."""

    cdef bint mirror, skip_edge

    def __init__(self, bint mirror=False, bint skip_edge=False):
        self.mirror, self.skip_edge = mirror, skip_edge

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef const Tensor* paddings = call.inputs[1]
        cdef int64_t before, after, size, step, corner = 0
        cdef Box target, source
        cdef Shape shape
        cdef int axis
        if call.input_count == 3:
            require_same_dtype(x, call.inputs[2])
            require_rank(call.inputs[2], 0, "the constant")
        check_margins(paddings, x.shape.rank)
        shape.rank = x.shape.rank
        for axis in range(shape.rank):
            before = int_at(paddings, 2 * axis)
            after = int_at(paddings, 2 * axis + 1)
            size = x.shape.dims[axis]
            if self.mirror and max(before, after) > size - self.skip_edge:
                fail("the padding {} is too wide to mirror an axis of size {}", max(before, after), size)
            shape.dims[axis] = before + size + after
        if same_shape(&shape, &x.shape):
            return view_output(call, 0, x, &shape, 0)
        start_boxes(call, &shape, &target, &source)
        for axis in range(shape.rank):
            corner += int_at(paddings, 2 * axis) * target.steps[axis]
        copy_box(call, &x.shape, &target, corner, &source, 0, self.isa)
        # The finished box grows an axis at a time, from the last, so a mirror finds the corners ready.
        copy_shape(&shape, &x.shape)
        for axis in range(shape.rank - 1, -1, -1):
            before = int_at(paddings, 2 * axis)
            after = int_at(paddings, 2 * axis + 1)
            size = x.shape.dims[axis]
            step = target.steps[axis]
            shape.dims[axis] = after
            self.border(call, &shape, axis, &target, corner + size * step, corner + (size - 1 - self.skip_edge) * step)
            shape.dims[axis] = before
            corner -= before * step
            self.border(call, &shape, axis, &target, corner, corner + (2 * before - 1 + self.skip_edge) * step)
            shape.dims[axis] = before + size + after
        return DONE

    cdef void border(
        self, Call* call, const Shape* shape, int axis, const Box* target, int64_t offset, int64_t mirror_offset
    ) noexcept nogil:
        cdef const char* value = call.inputs[2].data if call.input_count == 3 else NULL
        cdef Box image
        cdef Walk walk
        cdef int i
        if shape.dims[axis] == 0:
            return
        if self.mirror:
            image = target[0]
            image.steps[axis] = -image.steps[axis]
            copy_box(call, shape, target, offset, &image, mirror_offset, self.isa)
            return
        walk_start(&walk, item_size(call.inputs[0].dtype), self.isa, call.threads)
        for i in range(shape.rank):
            walk_axis(&walk, shape.dims[i], 0, target.steps[i])
        if not walk.empty:
            fill_strided(&walk, target.data + offset * walk.item_bytes, value)


cdef class SpaceAndBatch(CopyKernel):
    """Moves blocks of the spatial axes into the batch or back. A `block_size` of 0 leaves it to the second input."""

    cdef bint to_batch
    cdef int64_t block_size

    def __init__(self, bint to_batch, int64_t block_size=0):
        self.to_batch, self.block_size = to_batch, block_size

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef const Tensor* margins = call.inputs[call.input_count - 1]
        cdef int64_t margin, block, size, blocks = 1
        cdef Shape block_shape, shape
        cdef int axis
        if call.input_count == 2:
            require_rank(x, 4, "the input")
            block_shape.rank = 2
            block_shape.dims[0] = block_shape.dims[1] = self.block_size
        else:
            require_rank(call.inputs[1], 1, "the block shape")
            read_dims(call.inputs[1], &block_shape, "the block shape")
        if x.shape.rank <= block_shape.rank:
            fail("the input has rank {}, too few for a batch and {} spatial axes", x.shape.rank, block_shape.rank)
        check_margins(margins, block_shape.rank)
        copy_shape(&shape, &x.shape)
        for axis in range(block_shape.rank):
            block, size = block_shape.dims[axis], x.shape.dims[axis + 1]
            margin = int_at(margins, 2 * axis) + int_at(margins, 2 * axis + 1)
            if block < 1:
                fail("the block size {} is not positive", block)
            if self.to_batch and (size + margin) % block:
                fail("the padded size {} is not a multiple of the block size {}", size + margin, block)
            shape.dims[axis + 1] = (size + margin) // block if self.to_batch else checked_product(size, block) - margin
            blocks = checked_product(blocks, block)
        if not self.to_batch and shape.dims[0] % blocks:
            fail("the batch {} is not a multiple of the {} elements of a block", shape.dims[0], blocks)
        shape.dims[0] = checked_product(shape.dims[0], blocks) if self.to_batch else shape.dims[0] // blocks
        new_output(call, 0, x.dtype, &shape)
        if self.to_batch and call.outputs[0].size != x.size:
            fill_tensor(call.outputs[0], NULL, self.isa, call.threads)
        if x.size and call.outputs[0].size:
            self.move(call, &block_shape, blocks, margins)
        return DONE

    cdef void move(self, Call* call, const Shape* block_shape, int64_t blocks, const Tensor* margins) noexcept nogil:
        """One copy for each position in a block."""
        cdef const Tensor* spread = call.inputs[0] if self.to_batch else call.outputs[0]
        cdef const Tensor* batched = call.outputs[0] if self.to_batch else call.inputs[0]
        cdef int64_t position, rest, block, shift, first, in_space, in_batch
        cdef Box space, strided, batch
        cdef Shape part
        cdef int axis
        whole_box(&space, spread)
        whole_box(&batch, batched)
        strided = space
        copy_shape(&part, &spread.shape)
        for position in range(blocks):
            rest = position
            in_space = 0
            in_batch = position * part.dims[0] * batch.steps[0]
            for axis in range(block_shape.rank, 0, -1):
                block = block_shape.dims[axis - 1]
                shift = int_at(margins, 2 * axis - 2) - rest % block  # batched index i is at i * block - shift
                rest //= block
                first = (shift + block - 1) // block
                part.dims[axis] = (spread.shape.dims[axis] + shift + block - 1) // block - first
                strided.steps[axis] = space.steps[axis] * block
                in_space += (first * block - shift) * space.steps[axis]
                in_batch += first * batch.steps[axis]
            if self.to_batch:
                copy_box(call, &part, &batch, in_batch, &strided, in_space, self.isa)
            else:
                copy_box(call, &part, &strided, in_space, &batch, in_batch, self.isa)


cdef class SpaceAndDepth(CopyKernel):
    """Moves square blocks of pixels into the channels or back."""

    cdef bint to_depth, channels_first
    cdef int64_t block

    def __init__(self, bint to_depth, int64_t block_size, bint channels_first):
        self.to_depth = to_depth
        self.block = block_size
        self.channels_first = channels_first

    cdef int run(self, Call* call) except -1 nogil:
        cdef Source x
        cdef const Shape* old = start_reading(&x, call, self.isa)
        cdef int c = 1 if self.channels_first else 3, h = 1 + self.channels_first, w = h + 1
        cdef int64_t block = self.block, area = checked_product(block, block), depth
        cdef Walk* walk = &x.walk
        cdef Shape shape
        require_rank(x.tensor, 4, "the input")
        copy_shape(&shape, old)
        walk_axis(walk, old.dims[0], x.steps[0], 0)
        if self.to_depth:
            if old.dims[h] % block or old.dims[w] % block:
                fail("the height {} and width {} must be multiples of the block {}", old.dims[h], old.dims[w], block)
            shape.dims[h], shape.dims[w] = old.dims[h] // block, old.dims[w] // block
            shape.dims[c] = checked_product(old.dims[c], area)
            if not self.channels_first:
                walk_pair(walk, shape.dims[h], block * x.steps[h], shape.dims[w], block * x.steps[w])
            walk_pair(walk, block, x.steps[h], block, x.steps[w])
            walk_axis(walk, old.dims[c], x.steps[c], 0)
            if self.channels_first:
                walk_pair(walk, shape.dims[h], block * x.steps[h], shape.dims[w], block * x.steps[w])
        else:
            if old.dims[c] % area:
                fail("the depth {} must be a multiple of {}, the square of the block size", old.dims[c], area)
            shape.dims[h], shape.dims[w] = checked_product(old.dims[h], block), checked_product(old.dims[w], block)
            shape.dims[c] = depth = old.dims[c] // area
            if self.channels_first:
                walk_axis(walk, depth, x.steps[c], 0)
            walk_pair(walk, old.dims[h], x.steps[h], block, block * depth * x.steps[c])
            walk_pair(walk, old.dims[w], x.steps[w], block, depth * x.steps[c])
            if not self.channels_first:
                walk_axis(walk, depth, x.steps[c], 0)
        return walk_output(call, 0, x.tensor, &shape, walk, 0)


cdef void walk_pair(Walk* walk, int64_t outer, int64_t outer_step, int64_t inner, int64_t inner_step) noexcept nogil:
    walk_axis(walk, outer, outer_step, 0)
    walk_axis(walk, inner, inner_step, 0)
