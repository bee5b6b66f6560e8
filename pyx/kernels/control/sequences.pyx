"""Kernels of tensor lists, tensor arrays and optionals."""

from libc.stdint cimport int32_t, int64_t

from tailrace._core.parts.sequence cimport (
    ARRAY,
    LIST,
    OPTIONAL,
    Rules,
    Sequence,
    merge_shapes,
    sequence_append,
    sequence_close,
    sequence_concat,
    sequence_copy,
    sequence_gather,
    sequence_new,
    sequence_of,
    sequence_read,
    sequence_resize,
    sequence_scatter,
    sequence_split,
    sequence_write,
    shape_from_python,
    without_first_axis,
)
from tailrace._core.runtime.kernel cimport (
    DONE,
    Call,
    Kernel,
    int_at,
    is_last_reference,
    new_scalar,
    new_vector,
    output_slot,
    read_dims,
    read_int,
    read_ints,
    require_index_type,
    require_rank,
    set_int,
)
from tailrace._core.runtime.tensor cimport BOOL, DEAD, FLOAT32, INT32, INT64, Shape, Tensor, fail, tensor_share


cdef int read_shape(const Tensor* tensor, Shape* shape) except -1 nogil:
    """A partial shape, where the scalar -1 is one of unknown rank."""
    cdef int axis
    read_dims(tensor, shape, "the element shape")
    for axis in range(shape.rank):
        if shape.dims[axis] < -1 or (tensor.shape.rank == 0 and shape.dims[axis] != -1):
            fail("the element shape must be -1, or a vector of sizes and -1")
    if tensor.shape.rank == 0:
        shape.rank = -1
    return 0


cdef const int64_t* read_vector(Call* call, int index, const char* what) except NULL nogil:
    require_rank(call.inputs[index], 1, what)
    return read_ints(call, call.inputs[index], what)


cdef Sequence* changed_list(Call* call) except NULL nogil:
    """Output 0 as the list in input 0, which is copied only if something else still needs it."""
    cdef Sequence* sequence = sequence_of(call.inputs[0], LIST)
    if not is_last_reference(call, 0) or sequence.variant.refs > 1:
        return sequence_copy(output_slot(call, 0), call.arena, sequence)
    tensor_share(output_slot(call, 0), call.inputs[0])
    return sequence


cdef int cover(Sequence* sequence, const int64_t* indices, int64_t count) except -1 nogil:
    cdef int64_t i, size = sequence.size
    for i in range(count):
        size = max(size, indices[i] + 1)
    return sequence_resize(sequence, size)


cdef int concatenate(Call* call, Sequence* sequence, const Tensor* leading, Shape hint) except -1 nogil:
    cdef int64_t* lengths = <int64_t*>new_vector(call, 1, INT64, sequence.size)
    cdef int64_t i
    for i in range(sequence.size):
        lengths[i] = int_at(leading, i) if leading != NULL and i < leading.size else -1
    return sequence_concat(output_slot(call, 0), call.arena, sequence, lengths, hint)


cdef class Typed(Kernel):
    """Holds the attrs that these ops have: a dtype, a partial shape and a number."""

    cdef int dtype
    cdef Shape shape
    cdef int64_t number

    def __init__(self, int dtype, shape=None, int64_t number=-1):
        self.dtype, self.number = dtype, number
        shape_from_python(&self.shape, shape)

    cdef Sequence* source(self, Call* call, int kind) except NULL nogil:
        cdef Sequence* sequence = sequence_of(call.inputs[0], kind)
        if sequence.dtype != self.dtype:
            fail("the elements have another dtype than the op states")
        return sequence

    cdef Sequence* new_list(self, Call* call, int shape_input, int64_t size) except NULL nogil:
        cdef Sequence* sequence = sequence_new(output_slot(call, 0), call.arena, LIST, self.dtype)
        read_shape(call.inputs[shape_input], &sequence.element_shape)
        sequence_resize(sequence, size)
        return sequence


cdef class EmptyList(Typed):
    cdef int run(self, Call* call) except -1 nogil:
        self.new_list(call, 0, 0).max_size = read_int(call.inputs[1], "max_num_elements")
        return DONE


cdef class ListReserve(Typed):
    cdef int run(self, Call* call) except -1 nogil:
        self.new_list(call, 0, read_int(call.inputs[1], "num_elements"))
        return DONE


cdef class ListFromTensor(Typed):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* rows = call.inputs[0]
        cdef int64_t count = rows.shape.dims[0] if rows.shape.rank else 0
        sequence_scatter(self.new_list(call, 1, count), NULL, count, rows)
        return DONE


cdef class ListScatter(Typed):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const int64_t* indices = read_vector(call, 1, "the indices")
        cdef int64_t size = read_int(call.inputs[3], "num_elements") if call.input_count > 3 else -1
        cdef Sequence* sequence = self.new_list(call, 2, 0 if size == -1 else size)
        if size == -1:
            cover(sequence, indices, call.inputs[1].size)
        sequence_scatter(sequence, indices, call.inputs[1].size, call.inputs[0])
        return DONE


cdef class ListScatterInto(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const int64_t* indices = read_vector(call, 2, "the indices")
        cdef Sequence* sequence = changed_list(call)
        cover(sequence, indices, call.inputs[2].size)
        sequence_scatter(sequence, indices, call.inputs[2].size, call.inputs[1])
        return DONE


cdef class ListSplit(Typed):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const int64_t* lengths = read_vector(call, 2, "the lengths")
        sequence_split(self.new_list(call, 1, call.inputs[2].size), lengths, call.inputs[2].size, call.inputs[0])
        return DONE


cdef class ListPush(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        sequence_append(changed_list(call), call.inputs[1])
        return DONE


cdef class ListPop(Typed):
    cdef int run(self, Call* call) except -1 nogil:
        cdef Shape hint
        if self.source(call, LIST).size == 0:
            fail("the list is empty")
        read_shape(call.inputs[1], &hint)
        cdef Sequence* sequence = changed_list(call)
        sequence_read(output_slot(call, 1), call.arena, sequence, sequence.size - 1, hint)
        sequence_resize(sequence, sequence.size - 1)
        return DONE


cdef class ListSet(Kernel):
    cdef bint grows

    def __init__(self, bint grows):
        self.grows = grows

    cdef int run(self, Call* call) except -1 nogil:
        cdef int64_t index = read_int(call.inputs[1], "the index")
        cdef Sequence* sequence = changed_list(call)
        if self.grows:
            cover(sequence, &index, 1)
        sequence_write(sequence, index, call.inputs[2])
        return DONE


cdef class ListGet(Typed):
    cdef int run(self, Call* call) except -1 nogil:
        cdef int64_t index = read_int(call.inputs[1], "the index")
        cdef Shape hint
        read_shape(call.inputs[2], &hint)
        sequence_read(output_slot(call, 0), call.arena, self.source(call, LIST), index, hint)
        return DONE


cdef class ListStack(Typed):
    cdef int run(self, Call* call) except -1 nogil:
        cdef Sequence* sequence = self.source(call, LIST)
        cdef Shape hint
        if self.number != -1 and self.number != sequence.size:
            fail("the list has {} elements, but the op expects {}", sequence.size, self.number)
        read_shape(call.inputs[1], &hint)
        sequence_gather(output_slot(call, 0), call.arena, sequence, NULL, sequence.size, hint)
        return DONE


cdef class ListGather(Typed):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const int64_t* indices = read_ints(call, call.inputs[1], "the indices")
        cdef Shape hint
        read_shape(call.inputs[2], &hint)
        sequence_gather(output_slot(call, 0), call.arena, self.source(call, LIST), indices, call.inputs[1].size, hint)
        return DONE


cdef class ListConcat(Typed):
    cdef int run(self, Call* call) except -1 nogil:
        cdef Shape shape = self.shape
        cdef const Tensor* leading = NULL
        if call.input_count == 3:
            read_shape(call.inputs[1], &shape)
            leading = call.inputs[2]
            require_index_type(leading, "leading_dims")
        if shape.rank == 0:
            fail("scalars cannot be concatenated")
        concatenate(call, self.source(call, LIST), leading, without_first_axis(&shape))
        return DONE


cdef class ListJoin(Typed):
    cdef int run(self, Call* call) except -1 nogil:
        cdef Sequence* second = sequence_of(call.inputs[1], LIST)
        cdef int64_t i, start = self.source(call, LIST).size
        cdef Sequence* sequence = changed_list(call)
        sequence_resize(sequence, start + second.size)
        for i in range(second.size):
            if second.items[i].dtype != DEAD:
                sequence_write(sequence, start + i, &second.items[i])
        return DONE


cdef class ListResize(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        sequence_resize(changed_list(call), read_int(call.inputs[1], "the size"))
        return DONE


cdef class ListElementShape(Typed):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Shape* shape = &sequence_of(call.inputs[0], LIST).element_shape
        cdef int axis, dtype = INT64 if self.dtype == INT64 else INT32
        if shape.rank < 0:
            new_scalar(call, 0, dtype)
            set_int(call.outputs[0], 0, -1)
            return DONE
        new_vector(call, 0, dtype, shape.rank)
        for axis in range(shape.rank):
            set_int(call.outputs[0], axis, shape.dims[axis])
        return DONE


cdef class Length(Kernel):
    cdef int kind

    def __init__(self, bint of_array):
        self.kind = ARRAY if of_array else LIST

    cdef int run(self, Call* call) except -1 nogil:
        cdef int64_t size = sequence_of(call.inputs[0], self.kind).size
        (<int32_t*>new_scalar(call, 0, INT32))[0] = <int32_t>size
        return DONE


cdef int pass_flow(Call* call) except -1 nogil:
    """The flow is a number that only orders an array's ops."""
    tensor_share(output_slot(call, 0), call.inputs[call.input_count - 1])
    return DONE


cdef class NewArray(Typed):
    cdef Rules rules

    def __init__(self, int dtype, shape, bint dynamic_size, bint clear_after_read, bint identical_shapes):
        super().__init__(dtype, shape)
        self.rules = Rules(dynamic_size, clear_after_read, identical_shapes, False)

    cdef int run(self, Call* call) except -1 nogil:
        cdef Sequence* sequence = sequence_new(output_slot(call, 0), call.arena, ARRAY, self.dtype)
        sequence.rules = self.rules
        merge_shapes(&sequence.element_shape, &self.shape)
        sequence_resize(sequence, read_int(call.inputs[0], "the size"))
        if call.output_count > 1:
            (<float*>new_scalar(call, 1, FLOAT32))[0] = 0
        return DONE


cdef class ArrayWrite(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        sequence_write(sequence_of(call.inputs[0], ARRAY), read_int(call.inputs[1], "the index"), call.inputs[2])
        return pass_flow(call)


cdef class ArrayScatter(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const int64_t* indices = read_vector(call, 1, "the indices")
        sequence_scatter(sequence_of(call.inputs[0], ARRAY), indices, call.inputs[1].size, call.inputs[2])
        return pass_flow(call)


cdef class ArraySplit(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const int64_t* lengths = read_vector(call, 2, "the lengths")
        sequence_split(sequence_of(call.inputs[0], ARRAY), lengths, call.inputs[2].size, call.inputs[1])
        return pass_flow(call)


cdef class ArrayRead(Typed):
    cdef int run(self, Call* call) except -1 nogil:
        cdef int64_t index = read_int(call.inputs[1], "the index")
        sequence_read(output_slot(call, 0), call.arena, self.source(call, ARRAY), index, self.shape)
        return DONE


cdef class ArrayGather(Typed):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const int64_t* indices = read_vector(call, 1, "the indices")
        cdef Sequence* sequence = self.source(call, ARRAY)
        sequence_gather(output_slot(call, 0), call.arena, sequence, indices, call.inputs[1].size, self.shape)
        return DONE


cdef class ArrayConcat(Typed):
    cdef int run(self, Call* call) except -1 nogil:
        concatenate(call, self.source(call, ARRAY), NULL, self.shape)
        return DONE


cdef class ArrayClose(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        sequence_close(sequence_of(call.inputs[0], ARRAY))
        return DONE


cdef class NewOptional(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef Sequence* sequence = sequence_new(output_slot(call, 0), call.arena, OPTIONAL, DEAD)
        cdef int i
        for i in range(call.input_count):
            sequence_append(sequence, call.inputs[i])
        return DONE


cdef class OptionalHasValue(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef bint has_value = sequence_of(call.inputs[0], OPTIONAL).size > 0
        new_scalar(call, 0, BOOL)[0] = has_value
        return DONE


cdef class OptionalValue(Kernel):
    cdef bytes codes
    cdef const char* dtypes

    def __init__(self, dtypes):
        self.codes = bytes(dtypes)
        self.dtypes = self.codes

    cdef int run(self, Call* call) except -1 nogil:
        cdef Sequence* sequence = sequence_of(call.inputs[0], OPTIONAL)
        cdef int i
        if sequence.size != call.output_count:
            fail("the optional holds {} tensors, but the op expects {}", sequence.size, call.output_count)
        for i in range(call.output_count):
            if sequence.items[i].dtype != self.dtypes[i]:
                fail("the optional's tensor {} has another dtype than the op states", i)
            tensor_share(call.outputs[i], &sequence.items[i])
        return DONE
