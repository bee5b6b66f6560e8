"""Passes tensors on unchanged."""

from tailrace._core.kernel cimport DONE, Call, Kernel, view_output


cdef class Identity(Kernel):
    """Input i becomes output i."""

    cdef int run(self, Call* call) except -1 nogil:
        cdef int i
        for i in range(call.input_count):
            view_output(call, i, call.inputs[i], &call.inputs[i].shape, 0)
        return DONE
