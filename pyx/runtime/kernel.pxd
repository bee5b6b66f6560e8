"""What a native kernel is, and what it may ask of the executor.

A Kernel is immutable after __init__, since one instance serves every thread. `run` checks its inputs, makes each
output with one of the functions below, fills it, and returns DONE. `fail` raises an InvalidArgumentError, to which
the executor adds the node and its inputs' dtypes and shapes; the executor also frees whatever the step had made.

String and variant elements are plain bytes to a kernel: it may copy them like numbers, and may point a Span at an
input, at scratch memory or at its own fields. When the step ends, the executor makes new outputs own what they
refer to. All-zero bytes are the empty string. Every element of a new output must be written.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t

from tailrace._core.parts.context cimport ContextStack
from tailrace._core.runtime.arena cimport Arena, Buffer
from tailrace._core.runtime.tensor cimport INT32, Shape, Tensor, fail

cdef enum:
    DONE = 0
    DECLINED = 1  # before any output is made: these dtypes are for the op's NumPy function

cdef struct Call:
    Tensor** inputs  # as many as the op's definition allows; never written to
    Tensor** outputs
    int input_count
    int output_count
    uint64_t expiring  # bit i: no later step reads input i
    int threads  # for parallel_for
    bint unsealed
    Arena* arena
    Buffer* scratch
    ContextStack* context
    int64_t flops  # for a profile; a convolution or a matrix product adds its own

cdef class Kernel:
    cdef int run(self, Call* call) except -1 nogil

# A new, uninitialised output. Negative dimensions and sizes that overflow are refused here.
cdef char* new_output(Call* call, int index, int dtype, const Shape* shape) except NULL nogil
cdef char* new_scalar(Call* call, int index, int dtype) except NULL nogil
cdef char* new_vector(Call* call, int index, int dtype, int64_t length) except NULL nogil
cdef char* new_matrix(Call* call, int index, int dtype, int64_t rows, int64_t columns) except NULL nogil
# As new_output, but takes over the memory of an input of this dtype and size that nothing else needs.
cdef char* overwrite_output(Call* call, int index, int dtype, const Shape* shape) except NULL nogil
# An output that shares the elements of `source` from `offset` on, with no copy.
cdef int view_output(Call* call, int index, const Tensor* source, const Shape* shape, int64_t offset) except -1 nogil
# Aligned, uninitialised memory for `count` items that lasts until the step ends. Not for worker threads to call.
cdef void* scratch(Call* call, int64_t count, int64_t item_bytes) except NULL nogil

# Readers of int32 and int64 inputs. They refuse other dtypes; `what` names the input in the message.
cdef int require_index_type(const Tensor* tensor, const char* what) except -1 nogil
# One element, of rank 0 or 1. The value for an error is a rare one, since a caller that meets it takes the GIL.
cdef int64_t read_int(const Tensor* tensor, const char* what) except? -0x7EADBEEF nogil
cdef int read_dims(const Tensor* tensor, Shape* target, const char* what) except -1 nogil  # rank 0 or 1, any sign
cdef const int64_t* read_ints(Call* call, const Tensor* tensor, const char* what) except NULL nogil  # any shape

cdef int require_rank(const Tensor* tensor, int rank, const char* what) except -1 nogil
cdef int require_same_dtype(const Tensor* a, const Tensor* b) except -1 nogil
cdef int normal_axis(int64_t axis, int rank) except -1 nogil  # from [-rank, rank) to [0, rank)
cdef int broadcast_shapes(const Shape* a, const Shape* b, Shape* target) except -1 nogil


cdef inline Tensor* output_slot(Call* call, int index) except NULL nogil:
    """For an output that is shared or made elsewhere. What a new one refers to must be sealed by its maker."""
    if index >= call.output_count:
        fail("the op makes more outputs than the {} that its attrs state", call.output_count)
    return call.outputs[index]


cdef inline void set_int(Tensor* tensor, int64_t index, int64_t value) noexcept nogil:
    if tensor.dtype == INT32:
        (<int32_t*>tensor.data)[index] = <int32_t>value
    else:
        (<int64_t*>tensor.data)[index] = value


cdef inline int64_t int_at(const Tensor* tensor, int64_t index) noexcept nogil:
    """An element of a tensor that passed require_index_type."""
    return (<int32_t*>tensor.data)[index] if tensor.dtype == INT32 else (<int64_t*>tensor.data)[index]


cdef inline bint is_last_reference(const Call* call, int index) noexcept nogil:
    """Whether the step holds the only reference to this input, and no later step reads it."""
    cdef const Buffer* buffer = call.inputs[index].buffer
    return index < 64 and (call.expiring >> index) & 1 and buffer != NULL and buffer.refs == 1


cdef inline bint owns_input(const Call* call, int index) noexcept nogil:
    """Whether the step may write to this input: plain numbers in the arena that nothing else needs."""
    return is_last_reference(call, index) and call.inputs[index].buffer.finalize == NULL
