"""The slots and the context of one call. A program keeps idle ones, so that a call allocates nothing."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free

from tailrace._core.runtime.arena cimport Buffer, buffer_release
from tailrace._core.runtime.tensor cimport tensor_release


cdef void* zeroed(size_t count, size_t size) except NULL:
    cdef void* memory = PyMem_Calloc(count + 1, size)
    if memory == NULL:
        raise MemoryError
    return memory


@cython.final
cdef class CallState:
    def __cinit__(self, weights, functions, tables):
        self.weights = weights
        self.functions = functions
        self.tables = CallTables(tables)
        self.step.tables = <void*>self.tables
        self.renew_context()

    def __dealloc__(self):
        PyMem_Free(self.memory)
        PyMem_Free(self.operands)

    cdef int lay_out(self, Tensors constants, int slot_count, list operands) except -1:
        cdef int i, constant_count = len(constants.arrays)
        self.memory = <Tensor*>zeroed(constant_count + slot_count, sizeof(Tensor))
        self.slots = self.memory + constant_count
        self.slot_count = slot_count
        for i in range(constant_count):
            self.slots[~i] = constants.items[i]
            self.slots[~i].buffer = NULL
        self.operands = <Tensor**>zeroed(len(operands), sizeof(Tensor*))
        for i in range(len(operands)):
            self.operands[i] = self.slots + <int>operands[i]
        return 0

    cdef int renew_context(self) except -1:
        self.context = ExecutionContext(self.weights, None, None, self.functions)
        self.context_shown = False
        self.step.call.context = &self.context.stack
        return 0

    cdef void release_scratch(self) noexcept nogil:
        cdef Buffer* buffer
        while self.step.call.scratch != NULL:
            buffer = self.step.call.scratch
            self.step.call.scratch = buffer.next
            buffer_release(buffer)

    cdef int clear(self) except -1:
        """Let go of all that the call made or was given, however it ended."""
        cdef int i
        self.step.call.unsealed = False
        self.release_scratch()
        for i in range(self.slot_count):
            tensor_release(self.slots + i)
        self.keeper = None
        self.deadline = None
        self.recorder = None
        self.tables.finish()
        if self.context_shown:
            self.context.dispose()
            self.renew_context()
        return 0
