"""The services that kernel.pxd declares."""

from tailrace._core.runtime.arena cimport buffer_data, buffer_new
from tailrace._core.runtime.tensor cimport (
    INT64,
    MAX_RANK,
    STRING,
    VARIANT,
    checked_product,
    copy_shape,
    element_count,
    item_size,
    tensor_allocate,
    tensor_share,
)

from tailrace.errors import InvalidArgumentError


cdef class Kernel:
    """The base of all native kernels. By itself it does nothing, which is NoOp."""

    cdef int run(self, Call* call) except -1 nogil:
        return DONE

    @property
    def title(self):
        """What a profile calls it."""
        return type(self).__name__


cdef int fail_about(const char* what, const char* message, int64_t a, int64_t b) except -1 with gil:
    raise InvalidArgumentError(f"{what.decode()} {message.decode().format(a, b)}")


cdef char* new_output(Call* call, int index, int dtype, const Shape* shape) except NULL nogil:
    if dtype == STRING or dtype == VARIANT:
        call.unsealed = True
    return tensor_allocate(output_slot(call, index), call.arena, dtype, shape)


cdef char* new_scalar(Call* call, int index, int dtype) except NULL nogil:
    cdef Shape shape
    shape.rank = 0
    return new_output(call, index, dtype, &shape)


cdef char* new_vector(Call* call, int index, int dtype, int64_t length) except NULL nogil:
    cdef Shape shape
    shape.rank = 1
    shape.dims[0] = length
    return new_output(call, index, dtype, &shape)


cdef char* new_matrix(Call* call, int index, int dtype, int64_t rows, int64_t columns) except NULL nogil:
    cdef Shape shape
    shape.rank = 2
    shape.dims[0] = rows
    shape.dims[1] = columns
    return new_output(call, index, dtype, &shape)


cdef char* overwrite_output(Call* call, int index, int dtype, const Shape* shape) except NULL nogil:
    cdef Tensor* source
    cdef int i
    if not call.expiring:
        return new_output(call, index, dtype, shape)
    for i in range(call.input_count):
        source = call.inputs[i]
        if source.dtype == dtype and owns_input(call, i) and source.size == element_count(shape):
            view_output(call, index, source, shape, 0)
            return source.data
    return new_output(call, index, dtype, shape)


cdef int view_output(Call* call, int index, const Tensor* source, const Shape* shape, int64_t offset) except -1 nogil:
    cdef int64_t size = element_count(shape)
    cdef Tensor* output = output_slot(call, index)
    if size and not 0 <= offset <= source.size - size:
        fail("{} elements from {} on do not fit in a tensor of {}", size, offset, source.size)
    tensor_share(output, source)
    output.size = size
    if size:
        output.data += offset * item_size(source.dtype)
    copy_shape(&output.shape, shape)
    return 0


cdef void* scratch(Call* call, int64_t count, int64_t item_bytes) except NULL nogil:
    cdef Buffer* buffer = buffer_new(call.arena, checked_product(count, item_bytes))
    buffer.next = call.scratch
    call.scratch = buffer
    return buffer_data(buffer)


cdef int require_index_type(const Tensor* tensor, const char* what) except -1 nogil:
    if tensor.dtype != INT32 and tensor.dtype != INT64:
        fail_about(what, "must be int32 or int64", 0, 0)
    return 0


cdef int64_t read_int(const Tensor* tensor, const char* what) except? -0x7EADBEEF nogil:
    require_index_type(tensor, what)
    if tensor.size != 1 or tensor.shape.rank > 1:
        fail_about(what, "must be a scalar", 0, 0)
    return int_at(tensor, 0)


cdef int read_dims(const Tensor* tensor, Shape* target, const char* what) except -1 nogil:
    cdef int i
    require_index_type(tensor, what)
    if tensor.shape.rank > 1:
        fail_about(what, "must be a vector, but has rank {}", tensor.shape.rank, 0)
    if tensor.size > MAX_RANK:
        fail_about(what, "has {} elements, but a tensor has at most {} dimensions", tensor.size, MAX_RANK)
    target.rank = <int>tensor.size
    for i in range(target.rank):
        target.dims[i] = int_at(tensor, i)
    return 0


cdef const int64_t* read_ints(Call* call, const Tensor* tensor, const char* what) except NULL nogil:
    cdef int64_t i
    require_index_type(tensor, what)
    if tensor.dtype == INT64:
        return <int64_t*>tensor.data
    cdef int64_t* wide = <int64_t*>scratch(call, tensor.size, sizeof(int64_t))
    for i in range(tensor.size):
        wide[i] = (<int32_t*>tensor.data)[i]
    return wide


cdef int require_rank(const Tensor* tensor, int rank, const char* what) except -1 nogil:
    if tensor.shape.rank != rank:
        fail_about(what, "must have rank {}, but has rank {}", rank, tensor.shape.rank)
    return 0


cdef int require_same_dtype(const Tensor* a, const Tensor* b) except -1 nogil:
    if a.dtype != b.dtype:
        fail("the inputs' dtypes differ")
    return 0


cdef int normal_axis(int64_t axis, int rank) except -1 nogil:
    if not -rank <= axis < rank:
        fail("the axis {} is out of range for rank {}", axis, rank)
    return <int>(axis + rank if axis < 0 else axis)


cdef int broadcast_shapes(const Shape* a, const Shape* b, Shape* target) except -1 nogil:
    """`target` may be `a` or `b`."""
    cdef int back, rank = max(a.rank, b.rank)
    cdef int64_t left, right
    for back in range(1, rank + 1):
        left = a.dims[a.rank - back] if back <= a.rank else 1
        right = b.dims[b.rank - back] if back <= b.rank else 1
        if left != right and left != 1 and right != 1:
            fail("the shapes do not broadcast: {} against {}", left, right)
        target.dims[rank - back] = right if left == 1 else left
    target.rank = rank
    return 0
