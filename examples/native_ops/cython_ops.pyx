"""Build it as examples/cython_host is built. Then: tailrace.register_op("Cube", cython_ops.CUBE)"""

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int64_t

from tailrace._core.tailrace_op cimport TR_FLOAT32, TrCall, TrTensor, tr_element_count, tr_number_attr

import tailrace


cdef int cube(TrCall* call) noexcept nogil:
    cdef const TrTensor* x = &call.inputs[0]
    cdef int64_t i
    if call.input_count != 1 or x.dtype != TR_FLOAT32:
        return call.fail(call, "it takes one float32 tensor")
    cdef float* y = <float*>call.output(call, 0, TR_FLOAT32, x.rank, x.shape)
    if y == NULL:
        return -1
    cdef const float* values = <float*>x.data
    cdef float gain = tr_number_attr(call, "gain", 1)
    for i in range(tr_element_count(x)):
        y[i] = gain * values[i] * values[i] * values[i]
    return 0


CUBE = tailrace.NativeOp(PyCapsule_New(<void*>cube, NULL, NULL))
