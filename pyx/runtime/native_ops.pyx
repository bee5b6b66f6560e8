"""Runs a host's op in C as a kernel, and checks what it does. tailrace_op.h is the contract."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset, strcmp

from tailrace._core.runtime.boundary cimport Tensors, numpy_dtype_of
from tailrace._core.runtime.kernel cimport DONE, Call, Kernel, new_output, scratch
from tailrace._core.runtime.tensor cimport (
    BOOL,
    DEAD,
    MAX_RANK,
    STRING,
    Shape,
    Span,
    Tensor,
    element_count,
    fail,
    item_size,
)
from tailrace._core.runtime.watch cimport kernel_watch, poll_kernel, should_stop
from tailrace._core.tailrace_op cimport TR_OP_VERSION, TrCall, TrTensor

from tailrace.dtypes import dtype_name
from tailrace.errors import InvalidArgumentError, printable

cdef enum:
    FEW_INPUTS = 8
    PLAIN_DTYPES = 0b1100_1110_0100_0111_1111_1110  # bit i: an op may take and give the dtype i

ctypedef int (*OpFunction)(TrCall*) noexcept nogil

cdef struct Running:
    TrCall shown  # first, so that a callback finds the rest from it
    Call* call
    PyObject* kernel
    PyObject* error  # NULL until the first


cdef extern from "Python.h":
    void Py_IncRef(PyObject*)
    void Py_DecRef(PyObject*)


def capsule_address(capsule):
    return <size_t>PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))


cdef inline bint is_plain(int dtype) noexcept nogil:
    return 0 <= dtype < 24 and (PLAIN_DTYPES >> dtype) & 1


cdef inline TrTensor show(const Tensor* tensor) noexcept nogil:
    return TrTensor(tensor.data, tensor.dtype, tensor.shape.rank, &tensor.shape.dims[0])


cdef void keep_error(Running* running, error) noexcept:
    """An exception cannot pass through the op, so the first one waits until that has returned."""
    if running.error == NULL:
        running.error = <PyObject*>error
        Py_IncRef(running.error)


cdef int give_output(
    Running* running, void** data, int index, int dtype, int rank, const int64_t* dims
) except -1 nogil:
    cdef Shape shape
    cdef int axis
    if not is_plain(dtype):
        fail("output {} has the dtype {}, which is none of tailrace_op.h's", index, dtype)
    if not 0 <= rank <= MAX_RANK or (rank and dims == NULL):
        fail("output {} has the rank {} or no shape, and the most is {}", index, rank, MAX_RANK)
    shape.rank = rank
    for axis in range(rank):
        shape.dims[axis] = dims[axis]
    cdef int slot = (<NativeKernel>running.kernel).slot_of(index, dtype)
    cdef int64_t size = element_count(&shape)
    if slot < 0:
        data[0] = scratch(running.call, size, item_size(dtype))
    elif running.call.outputs[slot].dtype != DEAD:
        fail("it makes output {} twice", index)
    else:
        data[0] = new_output(running.call, slot, dtype, &shape)
    if dtype == STRING:
        memset(data[0], 0, size * sizeof(Span))
    return 0


cdef int give_scratch(Running* running, void** data, int64_t size) except -1 nogil:
    if size < 0:
        fail("it asks for {} bytes", size)
    data[0] = scratch(running.call, size, 1)
    return 0


ctypedef int (*GiveOutput)(Running*, void**, int, int, int, const int64_t*) noexcept nogil
ctypedef int (*GiveScratch)(Running*, void**, int64_t) noexcept nogil


cdef int reraise() except -1:
    return -1


cdef void keep_raised(Running* running) noexcept with gil:
    try:
        reraise()
    except BaseException as error:
        keep_error(running, error)


# The casts keep Cython from returning with the exception still set.
cdef void* on_output(TrCall* call, int32_t index, int32_t dtype, int32_t rank, const int64_t* shape) noexcept nogil:
    cdef void* data = NULL
    if (<GiveOutput><void*>give_output)(<Running*>call, &data, index, dtype, rank, shape) < 0:
        keep_raised(<Running*>call)
    return data


cdef void* on_scratch(TrCall* call, int64_t size) noexcept nogil:
    cdef void* data = NULL
    if (<GiveScratch><void*>give_scratch)(<Running*>call, &data, size) < 0:
        keep_raised(<Running*>call)
    return data


cdef int on_fail(TrCall* call, const char* message) noexcept with gil:
    text = "it failed" if message == NULL else message.decode("utf-8", "replace")
    keep_error(<Running*>call, InvalidArgumentError(printable(text)))
    return -1


cdef const TrTensor* on_attr(TrCall* call, const char* name) noexcept nogil:
    if name == NULL:
        return NULL
    return (<NativeKernel>(<Running*>call).kernel).find_attr(name)


cdef int on_should_stop(TrCall* call) noexcept nogil:
    return should_stop()


cdef int raise_kept(Running* running) except -1 with gil:
    error = <object>running.error
    Py_DecRef(running.error)
    raise error


cdef int refuse_dtype(int index, int wanted, int made) except -1 with gil:
    names = [dtype_name(numpy_dtype_of(dtype)) for dtype in (wanted, made)]
    raise InvalidArgumentError(f"output {index} must be {names[0]}, but is {names[1]}")


cdef int check_elements(Tensor* tensor) except -1 nogil:
    """Other kernels rely on these."""
    cdef const Span* spans = <Span*>tensor.data
    cdef int64_t i
    if tensor.dtype == BOOL:
        for i in range(tensor.size):
            tensor.data[i] = tensor.data[i] != 0
    elif tensor.dtype == STRING:
        for i in range(tensor.size):
            if spans[i].length < 0 or (spans[i].length and spans[i].data == NULL):
                fail("a string of an output has the length {} or no bytes", spans[i].length)
    return 0


@cython.final
cdef class NativeKernel(Kernel):
    """`outputs` has the op's index and the dtype's code, or 0, for each of the step's. `masked` is as in CustomLayer.

    An output that the step does not have is dropped if its index is below `most_outputs`, and else gets `surplus`.
    """

    cdef OpFunction function
    cdef void* data
    cdef object op, names, surplus
    cdef Tensors constants
    cdef TrTensor* shown  # the attrs, and then the weights
    cdef const char** attr_names
    cdef int* numbers
    cdef int* indices
    cdef int* dtypes
    cdef int* masked
    cdef int attr_count, weight_count, output_count, mask_count, most_outputs

    def __cinit__(self, op, dict attrs, list weights, list outputs, int most_outputs, str surplus, tuple masked):
        cdef int i
        cdef bytes name
        self.op, self.function, self.data = op, <OpFunction><size_t>op.address, <void*><size_t>op.data_address
        self.attr_count, self.weight_count = len(attrs), len(weights)
        self.output_count, self.mask_count = len(outputs), len(masked)
        self.most_outputs, self.surplus = most_outputs, surplus
        self.names, self.constants = list(attrs), Tensors([*attrs.values(), *weights])
        self.shown = <TrTensor*>PyMem_Calloc(len(attrs) + len(weights) + 1, sizeof(TrTensor))
        self.attr_names = <const char**>PyMem_Calloc(len(attrs) + 1, sizeof(char*))
        self.numbers = <int*>PyMem_Calloc(2 * len(outputs) + len(masked) + 1, sizeof(int))
        if self.shown == NULL or self.attr_names == NULL or self.numbers == NULL:
            raise MemoryError
        self.indices = self.numbers
        self.dtypes = self.indices + self.output_count
        self.masked = self.dtypes + self.output_count
        for i in range(self.attr_count + self.weight_count):
            self.shown[i] = show(&self.constants.items[i])
        for i, name in enumerate(self.names):
            self.attr_names[i] = name
        for i in range(self.output_count):
            self.indices[i], self.dtypes[i] = outputs[i]
        for i in range(self.mask_count):
            self.masked[i] = masked[i]

    def __dealloc__(self):
        PyMem_Free(self.shown)
        PyMem_Free(self.attr_names)
        PyMem_Free(self.numbers)

    @property
    def title(self):
        return "NativeOp"

    cdef const TrTensor* find_attr(self, const char* name) noexcept nogil:
        cdef int i
        for i in range(self.attr_count):
            if strcmp(self.attr_names[i], name) == 0:
                return &self.shown[i]
        return NULL

    cdef int slot_of(self, int index, int dtype) except -2 nogil:
        """Among the step's outputs, or -1 for one that the graph does not use."""
        cdef int slot
        for slot in range(self.output_count):
            if self.indices[slot] != index:
                continue
            if self.dtypes[slot] and self.dtypes[slot] != dtype:
                refuse_dtype(index, self.dtypes[slot], dtype)
            return slot
        if not 0 <= index < self.most_outputs:
            with gil:
                raise InvalidArgumentError(f"it makes an output {index}, but {self.surplus}")
        return -1

    cdef int show_inputs(self, Call* call, TrTensor* inputs, int count) except -1 nogil:
        """Followed by their masks."""
        cdef int i
        for i in range(count):
            if not is_plain(call.inputs[i].dtype):
                fail("input {} is a list or a resource, which an op in C cannot take", i)
            inputs[i] = show(call.inputs[i])
            inputs[count + i] = TrTensor(NULL, 0, 0, NULL)
        for i in range(self.mask_count):
            inputs[count + self.masked[i]] = show(call.inputs[count + i])
        return 0

    cdef int run(self, Call* call) except -1 nogil:
        cdef TrTensor few[2 * FEW_INPUTS]
        cdef int slot, count = call.input_count - self.mask_count
        cdef TrTensor* inputs = few
        if count > FEW_INPUTS:
            inputs = <TrTensor*>scratch(call, 2 * count, sizeof(TrTensor))
        self.show_inputs(call, inputs, count)
        cdef Running running
        running.call, running.kernel, running.error = call, <PyObject*>self, NULL
        running.shown = TrCall(
            TR_OP_VERSION, count, inputs, self.data, on_output, on_fail, on_attr, on_scratch, on_should_stop,
            call.context.frames[call.context.depth - 1].iteration,
            self.weight_count, self.shown + self.attr_count, inputs + count,
        )
        cdef int status = self.function(&running.shown)
        if running.error != NULL:
            raise_kept(&running)
        if kernel_watch() != NULL and kernel_watch().cut_short:
            poll_kernel()
        if status != 0:
            fail("it returned {}, with no message", status)
        for slot in range(self.output_count):
            if call.outputs[slot].dtype == DEAD:
                fail("it did not make output {}", self.indices[slot])
            check_elements(call.outputs[slot])
        return DONE
