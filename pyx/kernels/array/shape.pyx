"""Kernels that read or change a tensor's shape, and those that make a tensor from one."""

from libc.math cimport ceilf, fabsf
from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from tailrace._core.kernels.array.copying cimport CopyKernel, fill_tensor
from tailrace._core.runtime.kernel cimport (
    DECLINED,
    DONE,
    Call,
    Kernel,
    broadcast_shapes,
    int_at,
    new_output,
    new_scalar,
    new_vector,
    normal_axis,
    read_dims,
    require_index_type,
    require_rank,
    require_same_dtype,
    view_output,
)
from tailrace._core.runtime.tensor cimport (
    BFLOAT16,
    BOOL,
    COMPLEX64,
    COMPLEX128,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    RESOURCE,
    STRING,
    VARIANT,
    Shape,
    Tensor,
    append_dim,
    byte_size,
    checked_product,
    copy_shape,
    element_count,
    fail,
    item_size,
)


cdef int store_sizes(Tensor* output, const int64_t* sizes) except -1 nogil:
    cdef int64_t i
    require_index_type(output, "the output")
    for i in range(output.size):
        if output.dtype == INT64:
            (<int64_t*>output.data)[i] = sizes[i]
        elif sizes[i] > INT32_MAX:
            fail("the size {} does not fit in int32", sizes[i])
        else:
            (<int32_t*>output.data)[i] = <int32_t>sizes[i]
    return DONE


cdef inline bint is_plain(int dtype) noexcept nogil:
    return dtype != STRING and dtype != RESOURCE and dtype != VARIANT


cdef class TypedKernel(Kernel):
    cdef int dtype

    def __init__(self, int dtype):
        self.dtype = dtype


cdef class Shapes(TypedKernel):
    def __init__(self, int dtype):
        # Checked before any output exists, since one of strings could not be left unwritten.
        if dtype != INT32 and dtype != INT64:
            fail("out_type must be int32 or int64")
        self.dtype = dtype

    cdef int run(self, Call* call) except -1 nogil:
        cdef int i
        if call.input_count != call.output_count:
            fail("there are {} inputs, but N is {}", call.input_count, call.output_count)
        for i in range(call.input_count):
            new_vector(call, i, self.dtype, call.inputs[i].shape.rank)
            store_sizes(call.outputs[i], call.inputs[i].shape.dims)
        return DONE


cdef class Size(Shapes):
    cdef int run(self, Call* call) except -1 nogil:
        new_scalar(call, 0, self.dtype)
        return store_sizes(call.outputs[0], &call.inputs[0].size)


cdef class Rank(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        (<int32_t*>new_scalar(call, 0, INT32))[0] = call.inputs[0].shape.rank
        return DONE


cdef class BroadcastArgs(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef Shape shapes[2]
        cdef int i
        require_same_dtype(call.inputs[0], call.inputs[1])
        for i in range(2):
            require_rank(call.inputs[i], 1, "a shape")
            read_dims(call.inputs[i], &shapes[i], "a shape")
        broadcast_shapes(&shapes[0], &shapes[1], &shapes[0])
        new_vector(call, 0, call.inputs[0].dtype, shapes[0].rank)
        return store_sizes(call.outputs[0], shapes[0].dims)


cdef class Reshape(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef Shape shape
        cdef int axis, unknown = -1
        cdef int64_t known = 1, size = x.size
        cdef bint empty = False
        read_dims(call.inputs[1], &shape, "the shape")
        for axis in range(shape.rank):
            if shape.dims[axis] == 0:
                empty = True
            elif shape.dims[axis] != -1:
                known = checked_product(known, shape.dims[axis])
            elif unknown >= 0:
                fail("only one size may be -1, not both {} and {}", unknown, axis)
            else:
                unknown = axis
        if unknown >= 0:
            if empty:  # the unknown size then follows from the other axes of both shapes
                size = 1
                for axis in range(x.shape.rank):
                    size *= max(x.shape.dims[axis], 1)
            elif size % known:
                fail("the input has {} values, but the shape needs a multiple of {}", size, known)
            shape.dims[unknown] = size // known
            known *= shape.dims[unknown]
        if empty:
            known = 0
        if known != x.size:
            fail("the input has {} values, but the shape has {}", x.size, known)
        return view_output(call, 0, x, &shape, 0)


cdef class Squeeze(Kernel):
    cdef Shape axes

    def __init__(self, axes):
        for axis in set(axes):
            append_dim(&self.axes, axis)

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef Shape shape
        cdef int axis, chosen = 0
        for axis in range(self.axes.rank):
            chosen |= 1 << normal_axis(self.axes.dims[axis], x.shape.rank)
        shape.rank = 0
        for axis in range(x.shape.rank):
            if chosen >> axis & 1:
                if x.shape.dims[axis] != 1:
                    fail("the axis {} has size {}, so it cannot be squeezed", axis, x.shape.dims[axis])
            elif chosen or x.shape.dims[axis] != 1:
                append_dim(&shape, x.shape.dims[axis])
        return view_output(call, 0, x, &shape, 0)


cdef class ExpandDims(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef Shape shape
        cdef int axis
        require_index_type(call.inputs[1], "the axis")
        if call.inputs[1].size != 1:
            fail("the axis must be a single value")
        cdef int added = normal_axis(int_at(call.inputs[1], 0), x.shape.rank + 1)
        shape.rank = 0
        for axis in range(x.shape.rank + 1):
            append_dim(&shape, 1 if axis == added else x.shape.dims[axis - (axis > added)])
        return view_output(call, 0, x, &shape, 0)


cdef class EnsureShape(Kernel):
    cdef Shape expected  # -1 for an unknown rank or size

    def __init__(self, shape):
        self.expected.rank = -1 if shape is None else 0
        for size in shape or ():
            append_dim(&self.expected, -1 if size is None else size)

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef int axis
        if self.expected.rank >= 0:
            require_rank(x, self.expected.rank, "the input")
        for axis in range(self.expected.rank):
            if self.expected.dims[axis] >= 0 and self.expected.dims[axis] != x.shape.dims[axis]:
                fail("the axis {} must have size {}, but has {}", axis, self.expected.dims[axis], x.shape.dims[axis])
        return view_output(call, 0, x, &x.shape, 0)


cdef class Bitcast(TypedKernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef Tensor cast = call.inputs[0][0]
        cdef int64_t old = item_size(cast.dtype), new = item_size(self.dtype)
        if not is_plain(cast.dtype) or not is_plain(self.dtype) or self.dtype == BOOL:
            fail("only numbers can be bitcast")
        if old > new:
            append_dim(&cast.shape, old // new)
        elif old < new:
            if cast.shape.rank == 0 or cast.shape.dims[cast.shape.rank - 1] != new // old:
                fail("the last axis must have size {}, to make items of {} bytes", new // old, new)
            cast.shape.rank -= 1
        cast.dtype, cast.size = self.dtype, element_count(&cast.shape)
        if <size_t>cast.data % new == 0:
            return view_output(call, 0, &cast, &cast.shape, 0)
        memcpy(new_output(call, 0, cast.dtype, &cast.shape), cast.data, byte_size(&cast))
        return DONE


cdef class Fill(CopyKernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* value = call.inputs[1]
        cdef Shape shape
        read_dims(call.inputs[0], &shape, "the shape")
        if value.size != 1 or value.shape.rank > 1:
            fail("the value must be a scalar")
        new_output(call, 0, value.dtype, &shape)
        fill_tensor(call.outputs[0], value.data, self.isa, call.threads)
        return DONE


cdef union Number:
    float singles[4]
    double doubles[2]
    unsigned short half
    unsigned char low_byte  # of an integer: every supported processor is little-endian


cdef inline Number one_of(int dtype) noexcept nogil:
    cdef Number one
    one.doubles[0] = one.doubles[1] = 0
    if dtype == FLOAT32 or dtype == COMPLEX64:
        one.singles[0] = 1
    elif dtype == FLOAT64 or dtype == COMPLEX128:
        one.doubles[0] = 1
    elif dtype == FLOAT16 or dtype == BFLOAT16:
        one.half = 0x3C00 if dtype == FLOAT16 else 0x3F80
    else:
        one.low_byte = 1
    return one


cdef class Uniform(CopyKernel):
    """Zeros or ones: of the dtype given and the shape that the input holds, or without a dtype, like the input."""

    cdef bint ones
    cdef int dtype

    def __init__(self, bint ones, int dtype=0):
        self.ones, self.dtype = ones, dtype

    cdef int run(self, Call* call) except -1 nogil:
        cdef int dtype = self.dtype or call.inputs[0].dtype
        cdef Number one = one_of(dtype)
        cdef Shape shape
        if not is_plain(dtype) and (self.ones or dtype != STRING):
            fail("this dtype has no one" if self.ones else "this dtype has no zero")
        if self.dtype:
            read_dims(call.inputs[0], &shape, "the shape")
        else:
            copy_shape(&shape, &call.inputs[0].shape)
        new_output(call, 0, dtype, &shape)
        fill_tensor(call.outputs[0], <char*>&one if self.ones else NULL, self.isa, call.threads)
        return DONE


cdef int check_direction(bint rising, bint falling, bint start_above, bint start_below) except -1 nogil:
    if not rising and not falling:
        fail("the step must be positive or negative")
    if (rising and start_above) or (falling and start_below):
        fail("the step leads away from the limit")
    return 0


cdef int integer_range(Call* call, int dtype, int64_t start, int64_t limit, int64_t step) except -1 nogil:
    cdef int64_t i
    check_direction(step > 0, step < 0, start > limit, start < limit)
    cdef uint64_t distance = <uint64_t>(limit - start if step > 0 else start - limit)
    cdef uint64_t stride = <uint64_t>(step if step > 0 else -step)
    cdef uint64_t steps = (distance - 1) // stride + 1 if distance else 0
    cdef int64_t count = <int64_t>min(steps, <uint64_t>INT64_MAX)
    cdef char* output = new_vector(call, 0, dtype, count)
    if dtype == INT32:
        for i in range(count):
            (<int32_t*>output)[i] = <int32_t>(start + i * step)
    else:
        for i in range(count):
            (<int64_t*>output)[i] = start + i * step
    return DONE


cdef int float_range(Call* call, float start, float limit, float step) except -1 nogil:
    cdef int64_t i
    check_direction(step > 0, step < 0, start > limit, start < limit)
    cdef float count = ceilf(fabsf((limit - start) / step))
    if not count < 1e18:
        fail("the range has no finite length")
    cdef float* output = <float*>new_vector(call, 0, FLOAT32, <int64_t>count)
    for i in range(<int64_t>count):
        output[i] = start + <float>i * step
    return DONE


cdef class Range(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef Tensor** inputs = call.inputs
        cdef int i, dtype = inputs[0].dtype
        for i in range(3):
            require_same_dtype(inputs[0], inputs[i])
            if inputs[i].size != 1 or inputs[i].shape.rank > 1:
                fail("the start, the limit and the step must be scalars")
        if dtype == INT32 or dtype == INT64:
            return integer_range(call, dtype, int_at(inputs[0], 0), int_at(inputs[1], 0), int_at(inputs[2], 0))
        if dtype != FLOAT32:
            return DECLINED
        return float_range(call, (<float*>inputs[0].data)[0], (<float*>inputs[1].data)[0], (<float*>inputs[2].data)[0])
