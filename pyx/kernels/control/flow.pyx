"""The steps that pass values on and steer a plan through its branches and loops."""

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t

from tailrace._core.parts.context cimport context_advance, context_enter, context_exit
from tailrace._core.runtime.executor cimport JUMP
from tailrace._core.runtime.kernel cimport DECLINED, DONE, Call, Kernel, new_scalar, scratch
from tailrace._core.runtime.tensor cimport (
    BOOL,
    DEAD,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    STRING,
    UINT8,
    Span,
    Tensor,
    fail,
    tensor_move,
    tensor_release,
    tensor_share,
)


cdef inline int share_inputs(Call* call, Tensor** targets) except -1 nogil:
    cdef int i
    for i in range(call.input_count):
        if call.inputs[i].dtype == DEAD:
            fail("its result {} comes from a branch that was not taken", i)
        tensor_share(targets[i], call.inputs[i])
    return 0


cdef inline int is_true(const Tensor* tensor) except -1 nogil:
    """A scalar is true unless it is zero or the empty string, and any other tensor unless it is empty."""
    if tensor.dtype == DEAD:
        fail("its condition comes from a branch that was not taken")
    if tensor.shape.rank:
        return tensor.size > 0
    if tensor.dtype == BOOL or tensor.dtype == UINT8:
        return tensor.data[0] != 0
    if tensor.dtype == INT32:
        return (<int32_t*>tensor.data)[0] != 0
    if tensor.dtype == INT64:
        return (<int64_t*>tensor.data)[0] != 0
    if tensor.dtype == FLOAT32:
        return (<float*>tensor.data)[0] != 0
    if tensor.dtype == FLOAT64:
        return (<double*>tensor.data)[0] != 0
    if tensor.dtype == STRING:
        return (<Span*>tensor.data).length != 0
    return fail("its condition has a dtype that is neither true nor false")


cdef class Identity(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        share_inputs(call, call.outputs)
        return DONE


cdef class Assert(Kernel):
    """Leaves a failure to the op's function, which writes the message."""

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* condition = call.inputs[0]
        return DONE if condition.dtype == BOOL and condition.shape.rank == 0 and condition.data[0] else DECLINED


cdef class Switch(Kernel):
    """The other output stays dead."""

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* predicate = call.inputs[1]
        if predicate.dtype != BOOL or predicate.shape.rank:
            fail("the predicate must be a bool scalar")
        tensor_share(call.outputs[predicate.data[0] != 0], call.inputs[0])
        return DONE


cdef class Merge(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef int i
        for i in range(call.input_count):
            if call.inputs[i].dtype != DEAD:
                tensor_share(call.outputs[0], call.inputs[i])
                (<int32_t*>new_scalar(call, 1, INT32))[0] = i
                break
        return DONE


cdef class If(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        return JUMP + is_true(call.inputs[0])


cdef class Case(Kernel):
    """An index out of range takes the last branch."""

    cdef int count

    def __init__(self, int count):
        self.count = count

    cdef int run(self, Call* call) except -1 nogil:
        if call.inputs[0].dtype != INT32 or call.inputs[0].shape.rank:
            fail("the branch index must be an int32 scalar")
        cdef int32_t index = (<int32_t*>call.inputs[0].data)[0]
        return JUMP + (index if 0 <= index < self.count else self.count - 1)


cdef class EndBranch(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        share_inputs(call, call.outputs)
        return JUMP


cdef class EnterLoop(Kernel):
    cdef str name

    def __init__(self, str name):
        self.name = name

    cdef int run(self, Call* call) except -1 nogil:
        context_enter(call.context, <PyObject*>self.name)
        share_inputs(call, call.outputs)
        return DONE


cdef class TestLoop(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        return DONE if is_true(call.inputs[0]) else JUMP


cdef class NextIteration(Kernel):
    """Its outputs are the loop's variables. It `permutes` them if one gets the value that another has."""

    cdef bint permutes

    def __init__(self, bint permutes):
        self.permutes = permutes

    cdef int run(self, Call* call) except -1 nogil:
        cdef Tensor* values
        cdef int i
        for i in range(call.input_count):
            if call.inputs[i].dtype == DEAD:
                fail("its variable {} comes from a branch that was not taken", i)
        context_advance(call.context)
        if not self.permutes:
            for i in range(call.input_count):
                if call.outputs[i] != call.inputs[i]:
                    tensor_release(call.outputs[i])
                    tensor_share(call.outputs[i], call.inputs[i])
            return JUMP
        values = <Tensor*>scratch(call, call.input_count, sizeof(Tensor))
        for i in range(call.input_count):
            tensor_share(&values[i], call.inputs[i])
        for i in range(call.input_count):
            tensor_release(call.outputs[i])
            tensor_move(call.outputs[i], &values[i])
        return JUMP


cdef class ExitLoop(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        share_inputs(call, call.outputs)
        context_exit(call.context)
        return DONE
