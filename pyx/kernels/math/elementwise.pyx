"""Unary and binary ops, selection and casts."""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from tailrace._core.kernels.math.broadcast cimport GRAIN, Broadcast, Operand, repeat_bytes, run_broadcast
from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.kernel cimport (
    DECLINED,
    DONE,
    Call,
    Kernel,
    broadcast_shapes,
    int_at,
    new_output,
    new_scalar,
    output_slot,
    overwrite_output,
    owns_input,
    require_rank,
    require_same_dtype,
    set_int,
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
    STRING,
    UINT8,
    VARIANT,
    Shape,
    Tensor,
    copy_shape,
    fail,
    item_size,
    same_shape,
    tensor_share,
)
from tailrace._core.runtime.threads cimport parallel_for

cdef extern from "simd/elementwise.h" nogil:
    const ElementwiseKernels* elementwise_kernels(int isa)

cdef extern from "simd/halves.h" nogil:
    ctypedef struct HalfKernels:
        UnaryLoop widen[2]
        UnaryLoop narrow[2]
    const HalfKernels* half_kernels(int isa)

UNARY_OPS = {name: number for number, name in enumerate(EW_UNARY_NAMES.decode("ascii").split())}
BINARY_OPS = {name: number for number, name in enumerate(EW_BINARY_NAMES.decode("ascii").split())}

cdef enum:
    SERIAL_SIZE = 2048  # up to here, a loop is called directly


cdef const ElementwiseKernels* current_loops() except NULL:
    return elementwise_kernels(current_isa())


cdef inline int loop_type(int dtype) noexcept nogil:
    """EW_TYPES for a dtype that has no loops."""
    if dtype == FLOAT32:
        return EW_FLOAT32
    elif dtype == INT32:
        return EW_INT32
    elif dtype == INT64:
        return EW_INT64
    elif dtype == BOOL:
        return EW_BOOL
    elif dtype == STRING:
        return EW_STRING
    elif dtype == UINT8:
        return EW_UINT8
    elif dtype == FLOAT64:
        return EW_FLOAT64
    return EW_TYPES


cdef bint find_loop(str name, int dtype, int result, Loop* loop) except -1:
    cdef const ElementwiseKernels* loops = current_loops()
    cdef int op, kind = loop_type(dtype)
    loop[0] = Loop(NULL, NULL, NULL, 2)
    if name == "Select":
        loop.select = loops.select[item_size(dtype)]
        return dtype == result and kind != EW_TYPES
    if name == "Cast":
        if kind != EW_TYPES and loop_type(result) != EW_TYPES:
            loop.unary = loops.cast[kind][loop_type(result)]
        return loop.unary != NULL
    if kind >= EW_ARITHMETIC_TYPES:
        return False
    if name in UNARY_OPS:
        op = UNARY_OPS[name]
        loop.unary, loop.cost = loops.unary[kind][op], ew_unary_cost(op)
        return loop.unary != NULL and result == (BOOL if ew_unary_gives_bool(op) else dtype)
    op = BINARY_OPS[name]
    loop.binary = &loops.binary[kind][op][0]
    loop.cost = ew_binary_cost(op)
    return loop.binary[0] != NULL and result == (BOOL if ew_binary_gives_bool(op) else dtype)


def has_loop(str name, int dtype, int result):
    cdef Loop loop
    return find_loop(name, dtype, result, &loop)


def apply(str name, x):
    """A unary loop on a float32 array, for the narrower floats of an op that NumPy lacks."""
    cdef UnaryLoop loop = current_loops().unary[<int>EW_FLOAT32][<int>UNARY_OPS[name]]
    result = x.astype("float32", order="C")
    cdef char* data = <char*><size_t>result.ctypes.data
    loop(result.size, data, data)
    return result


cdef inline Operand operand(const Tensor* tensor) noexcept nogil:
    return Operand(tensor.data, &tensor.shape, item_size(tensor.dtype))


cdef class Elementwise(Kernel):
    cdef const ElementwiseKernels* loops

    def __cinit__(self):
        self.loops = current_loops()


cdef struct Map:
    UnaryLoop first
    UnaryLoop second  # if not NULL, it takes the float32 results of the first
    const Tensor* source
    const Tensor* target


cdef void map_task(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Map* job = <Map*>opaque
    cdef float between[GRAIN]
    cdef int64_t start = begin * GRAIN, stop = min(end * GRAIN, job.source.size)
    cdef int64_t source_item = item_size(job.source.dtype), target_item = item_size(job.target.dtype)
    if job.second == NULL:
        job.first(stop - start, job.source.data + start * source_item, job.target.data + start * target_item)
        return
    while start < stop:
        job.first(min(GRAIN, stop - start), job.source.data + start * source_item, between)
        job.second(min(GRAIN, stop - start), between, job.target.data + start * target_item)
        start += GRAIN


cdef int run_map(Call* call, int dtype, UnaryLoop first, UnaryLoop second, int cost) except -1 nogil:
    cdef const Tensor* x = call.inputs[0]
    cdef char* out = overwrite_output(call, 0, dtype, &x.shape)
    cdef Map job
    if x.size <= SERIAL_SIZE and second == NULL:
        first(x.size, x.data, out)
    else:
        job = Map(first, second, x, call.outputs[0])
        parallel_for(call.threads, (x.size + GRAIN - 1) // GRAIN, cost * GRAIN // 16, map_task, &job)
    return DONE


cdef class Unary(Elementwise):
    cdef int op

    def __init__(self, str name):
        self.op = UNARY_OPS[name]

    cdef int run(self, Call* call) except -1 nogil:
        cdef int dtype = call.inputs[0].dtype, kind = loop_type(dtype)
        if kind >= EW_ARITHMETIC_TYPES or self.loops.unary[kind][self.op] == NULL:
            return DECLINED
        if ew_unary_gives_bool(self.op):
            dtype = BOOL
        return run_map(call, dtype, self.loops.unary[kind][self.op], NULL, ew_unary_cost(self.op))


cdef class Cast(Elementwise):
    cdef int dtype
    cdef const HalfKernels* halves

    def __init__(self, int dtype):
        self.dtype = dtype
        self.halves = half_kernels(current_isa())

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef UnaryLoop widen = self.halves.widen[x.dtype == BFLOAT16] if x.dtype in (FLOAT16, BFLOAT16) else NULL
        cdef UnaryLoop narrow = self.halves.narrow[self.dtype == BFLOAT16]
        cdef bint narrows = self.dtype in (FLOAT16, BFLOAT16)
        cdef int source = loop_type(FLOAT32 if widen != NULL else x.dtype)
        cdef int target = loop_type(FLOAT32 if narrows else self.dtype)
        cdef UnaryLoop loop
        if x.dtype == self.dtype:
            view_output(call, 0, x, &x.shape, 0)
            return DONE
        if source == EW_TYPES or target == EW_TYPES or source == EW_STRING or target == EW_STRING:
            return DECLINED
        loop = self.loops.cast[source][target]  # NULL from float32 to itself
        if widen != NULL:
            return run_map(call, self.dtype, widen, narrow if narrows else loop, 2)
        if not narrows:
            return run_map(call, self.dtype, loop, NULL, 2)
        if loop == NULL:
            return run_map(call, self.dtype, narrow, NULL, 2)
        return run_map(call, self.dtype, loop, narrow, 4)


cdef void binary_body(const void* forms, int64_t n, const char** operands, int scalars, char* out) noexcept nogil:
    (<const BinaryLoop*>forms)[scalars](n, operands[0], operands[1], out)


cdef int check_integer_operand(int op, const Tensor* right) except -1 nogil:
    cdef int64_t i
    if op == EW_Pow:
        for i in range(right.size):
            if int_at(right, i) < 0:
                fail("an integer cannot be raised to the negative power {}", int_at(right, i))
    elif op in (EW_Div, EW_TruncateDiv, EW_FloorDiv, EW_Mod, EW_FloorMod):
        for i in range(right.size):
            if int_at(right, i) == 0:
                fail("integer division by zero")
    return 0


cdef int run_binary(
    Call* call, const ElementwiseKernels* loops, int op, const Tensor* b, const Shape* b_shape
) except -1 nogil:
    """The first input and `b`, which is seen with the given shape."""
    cdef const Tensor* a = call.inputs[0]
    cdef int kind = loop_type(a.dtype), dtype = BOOL if ew_binary_gives_bool(op) else a.dtype, form = -1
    cdef const Shape* shape = &a.shape
    cdef Shape joint
    cdef Broadcast job
    if a.dtype != b.dtype:
        require_same_dtype(a, b)
    if kind >= EW_ARITHMETIC_TYPES or loops.binary[kind][op][0] == NULL:
        return DECLINED
    if b.size == 1 and b_shape.rank <= a.shape.rank:
        form = EW_VECTOR_SCALAR
    elif a.size == 1 and a.shape.rank <= b_shape.rank:
        form, shape = EW_SCALAR_VECTOR, b_shape
    elif same_shape(shape, b_shape):
        form = EW_VECTOR_VECTOR
    else:
        broadcast_shapes(&a.shape, b_shape, &joint)
        shape = &joint
    if (kind == EW_INT32 or kind == EW_INT64) and a.size:
        check_integer_operand(op, b)
    cdef char* out = overwrite_output(call, 0, dtype, shape)
    cdef int64_t size = call.outputs[0].size
    if a.size == size and b.size == size:
        form = EW_VECTOR_VECTOR
    if form >= 0 and size <= SERIAL_SIZE:
        loops.binary[kind][op][form](size, a.data, b.data, out)
    elif size:
        job.state = &loops.binary[kind][op][0]
        job.body, job.count = binary_body, 2
        job.operands[0], job.operands[1] = operand(a), Operand(b.data, b_shape, item_size(b.dtype))
        job.out, job.out_item = out, item_size(dtype)
        run_broadcast(&job, shape, call.threads, ew_binary_cost(op))
    return DONE


cdef char[2] TRUTHS = [0, 1]


cdef inline int give_truth(Call* call, bint truth) except -1 nogil:
    """A scalar that borrows its element, as a constant does."""
    cdef Tensor* out = output_slot(call, 0)
    out.dtype, out.size, out.shape.rank = BOOL, 1, 0
    out.data = &TRUTHS[truth]
    return DONE


cdef inline int give_count(Call* call, int64_t count) except -1 nogil:
    """A scalar like the first input, and in its place if nothing else needs that."""
    if owns_input(call, 0):
        tensor_share(output_slot(call, 0), call.inputs[0])
    else:
        new_scalar(call, 0, call.inputs[0].dtype)
    set_int(call.outputs[0], 0, count)
    return DONE


cdef class Binary(Elementwise):
    """A loop's counter and its test take a short way."""

    cdef int op

    def __init__(self, str name):
        self.op = BINARY_OPS[name]

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* a = call.inputs[0]
        cdef const Tensor* b = call.inputs[1]
        if a.shape.rank == b.shape.rank == 0 and a.dtype == b.dtype and (a.dtype == INT32 or a.dtype == INT64):
            if self.op == EW_Less:
                return give_truth(call, int_at(a, 0) < int_at(b, 0))
            if self.op == EW_Add:
                return give_count(call, int_at(a, 0) + int_at(b, 0))
        return run_binary(call, self.loops, self.op, b, &b.shape)


cdef class LenientEquality(Binary):
    """Equal or NotEqual, for which shapes that do not broadcast are simply unequal."""

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Shape* a = &call.inputs[0].shape
        cdef const Shape* b = &call.inputs[1].shape
        cdef int64_t left, right
        cdef int back
        for back in range(1, min(a.rank, b.rank) + 1):
            left, right = a.dims[a.rank - back], b.dims[b.rank - back]
            if left != right and left != 1 and right != 1:
                new_scalar(call, 0, BOOL)[0] = self.op == EW_NotEqual
                return DONE
        return run_binary(call, self.loops, self.op, call.inputs[1], b)


cdef class LeakyRelu(Elementwise):
    cdef float alpha
    cdef Tensor slope

    def __init__(self, float alpha):
        self.alpha = alpha
        self.slope.dtype = FLOAT32
        self.slope.size = 1
        self.slope.data = <char*>&self.alpha

    cdef int run(self, Call* call) except -1 nogil:
        if call.inputs[0].dtype != FLOAT32:
            return DECLINED
        return run_binary(call, self.loops, EW_Prelu, &self.slope, &self.slope.shape)


cdef class BiasAdd(Elementwise):
    """Checks the shapes for every dtype before it declines one."""

    cdef bint channels_first

    def __init__(self, bint channels_first):
        self.channels_first = channels_first

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Shape* shape = &call.inputs[0].shape
        cdef const Tensor* bias = call.inputs[1]
        cdef int axis, channel_axis = 1 if self.channels_first else shape.rank - 1
        cdef Shape aligned
        if shape.rank < 2:
            fail("the value must have at least 2 dimensions, not {}", shape.rank)
        require_rank(bias, 1, "the bias")
        if bias.size != shape.dims[channel_axis]:
            fail("there are {} biases for {} channels", bias.size, shape.dims[channel_axis])
        aligned.rank = shape.rank - channel_axis
        for axis in range(aligned.rank):
            aligned.dims[axis] = 1 if axis else bias.size
        return run_binary(call, self.loops, EW_Add, bias, &aligned)


cdef struct Fold:
    const Call* call
    const BinaryLoop* forms
    const BinaryLoop* final_forms  # for the last step
    bint backwards  # the other inputs come from the last to the second


cdef void fold_task(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    """Only a block's last loop writes the output, which may be any of the inputs."""
    cdef const Fold* job = <Fold*>opaque
    cdef const Tensor* out = job.call.outputs[0]
    cdef const Tensor* other
    cdef const BinaryLoop* forms
    cdef const char* total
    cdef char* target
    cdef int64_t partial[GRAIN]
    cdef int64_t block, offset, n
    cdef int step, last = job.call.input_count - 1
    for block in range(begin, end):
        n, offset = min(GRAIN, out.size - block * GRAIN), block * GRAIN * item_size(out.dtype)
        total = job.call.inputs[0].data + offset
        for step in range(1, last + 1):
            other = job.call.inputs[last + 1 - step if job.backwards else step]
            forms = job.final_forms if step == last else job.forms
            target = out.data + offset if step == last else <char*>partial
            if other.size == out.size:
                forms[<int>EW_VECTOR_VECTOR](n, total, other.data + offset, target)
            else:
                forms[<int>EW_VECTOR_SCALAR](n, total, other.data, target)
            total = target


cdef int run_fold(Call* call, const ElementwiseKernels* loops, int op, int final_op, bint backwards) except -1 nogil:
    """Combine the first input with each other one, of its dtype and of its size or a scalar."""
    cdef const Tensor* x = call.inputs[0]
    cdef int kind = loop_type(x.dtype)
    if kind > EW_FLOAT64:
        return DECLINED
    cdef Fold job = Fold(call, &loops.binary[kind][op][0], &loops.binary[kind][final_op][0], backwards)
    overwrite_output(call, 0, x.dtype, &x.shape)
    parallel_for(call.threads, (x.size + GRAIN - 1) // GRAIN, call.input_count * GRAIN // 16, fold_task, &job)
    return DONE


cdef class AddN(Elementwise):
    """Checks the shapes for every dtype before it declines one."""

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* first = call.inputs[0]
        cdef int i
        for i in range(1, call.input_count):
            require_same_dtype(first, call.inputs[i])
            if not same_shape(&first.shape, &call.inputs[i].shape):
                fail("input {} differs in shape from the first", i)
        if call.input_count > 1:
            return run_fold(call, self.loops, EW_Add, EW_Add, False)
        view_output(call, 0, first, &first.shape, 0)
        return DONE


cdef class Clip(Elementwise):
    """Checks the shapes for every dtype before it declines one."""

    cdef int run(self, Call* call) except -1 nogil:
        cdef int i
        for i in range(1, 3):
            require_same_dtype(call.inputs[0], call.inputs[i])
            if call.inputs[i].shape.rank and not same_shape(&call.inputs[0].shape, &call.inputs[i].shape):
                fail("each bound must be a scalar or have the shape of the input")
        return run_fold(call, self.loops, EW_Minimum, EW_Maximum, True)


cdef struct Selection:
    SelectLoop loop
    int64_t item


cdef void select_body(const void* opaque, int64_t n, const char** operands, int scalars, char* out) noexcept nogil:
    cdef const Selection* selection = <const Selection*>opaque
    cdef int chosen = 1 if operands[0][0] else 2
    if not scalars & 1:
        selection.loop(n, <const uint8_t*>operands[0], operands[1], operands[2], scalars >> 1, out)
    elif scalars >> chosen & 1:
        repeat_bytes(out, operands[chosen], selection.item, n)
    elif out != operands[chosen]:
        memcpy(out, operands[chosen], n * selection.item)


cdef int align_condition(const Shape* condition, const Shape* a, const Shape* b, Shape* aligned) except -1 nogil:
    """The first version of Select takes a scalar, a vector that picks rows, or the shape of the branches."""
    cdef int axis
    if not same_shape(a, b):
        fail("the two branches must have the same shape")
    if condition.rank == 1 and a.rank > 1 and condition.dims[0] == a.dims[0]:
        aligned.rank = a.rank
        for axis in range(1, a.rank):
            aligned.dims[axis] = 1
    elif condition.rank and not same_shape(condition, a):
        fail("the condition must be a scalar, have the shape of the branches, or be a vector with one value a row")
    return 0


cdef class Select(Elementwise):
    """Checks the shapes for every dtype before it declines one."""

    cdef bint broadcasts

    def __init__(self, bint broadcasts):
        self.broadcasts = broadcasts

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* condition = call.inputs[0]
        cdef const Tensor* a = call.inputs[1]
        cdef const Tensor* b = call.inputs[2]
        cdef Shape aligned, shape
        cdef Broadcast job
        if condition.dtype != BOOL:
            fail("the condition must be bool")
        require_same_dtype(a, b)
        copy_shape(&aligned, &condition.shape)
        if not self.broadcasts:
            align_condition(&condition.shape, &a.shape, &b.shape, &aligned)
        broadcast_shapes(&a.shape, &b.shape, &shape)
        broadcast_shapes(&aligned, &shape, &shape)
        if condition.size == 1 and same_shape(&a.shape, &b.shape):
            view_output(call, 0, a if condition.data[0] else b, &shape, 0)
            return DONE
        if a.dtype == COMPLEX64 or a.dtype == COMPLEX128:
            return DECLINED
        if a.dtype == STRING or a.dtype == VARIANT:
            job.out = new_output(call, 0, a.dtype, &shape)
        else:
            job.out = overwrite_output(call, 0, a.dtype, &shape)
        cdef int64_t size = call.outputs[0].size
        cdef Selection selection = Selection(self.loops.select[item_size(a.dtype)], item_size(a.dtype))
        cdef int form = (a.size == 1) | (b.size == 1) << 1
        if size == condition.size <= SERIAL_SIZE and a.size in (1, size) and b.size in (1, size):
            selection.loop(size, <const uint8_t*>condition.data, a.data, b.data, form, job.out)
        elif size:
            job.body = select_body
            job.state = &selection
            job.count = 3
            job.out_item = selection.item
            job.operands[0] = Operand(condition.data, &aligned, 1)
            job.operands[1], job.operands[2] = operand(a), operand(b)
            run_broadcast(&job, &shape, call.threads, 3)
        return DONE
