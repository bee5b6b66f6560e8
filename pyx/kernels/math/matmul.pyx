"""Products of two tensors that are both inputs: batches of matrices with any strides."""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memset

from tailrace._core.kernels.array.copying cimport Walk, copy_strided, dense_steps, walk_axis, walk_start
from tailrace._core.kernels.nn.layer cimport Epilogue, Gemm, LayerKernels, Target, current_kernels, plain_epilogue
from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.kernel cimport (
    DECLINED,
    DONE,
    Call,
    Kernel,
    broadcast_shapes,
    new_output,
    require_rank,
    scratch,
)
from tailrace._core.runtime.tensor cimport (
    FLOAT32,
    MAX_RANK,
    Shape,
    Tensor,
    append_dim,
    checked_product,
    fail,
    same_shape,
)
from tailrace._core.runtime.threads cimport parallel_for
from tailrace._core.runtime.watch cimport poll_kernel

cdef enum:
    BLOCK = 96  # rows of one GEMM
    SLAB_FLOATS = 1 << 21  # of the right factor at a time: packing them, or one block, takes a few milliseconds
    SLAB_COLUMNS = 64  # a slab's width is a multiple of this

cdef enum:  # the operands
    A
    B
    OUT

cdef struct Extent:
    int64_t size
    int64_t steps[3]  # in floats, for each operand

cdef struct Product:
    const LayerKernels* kernels
    int isa
    float* data[3]
    Extent m
    Extent n  # adjacent in the output
    Extent k
    int rank
    Extent batch[2 * MAX_RANK]
    # Set by multiply.
    Epilogue epilogue
    int64_t blocks
    int64_t panels
    int64_t packed_floats
    int64_t floats_each
    float* memory
    const float** last_packed  # for each worker, the right factor that its memory holds


cdef void multiply_blocks(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    """An item is a block of rows of one matrix. Each worker packs the right factor into panels, once for all blocks."""
    cdef Product* p = <Product*>opaque
    cdef float* packed = p.memory + worker * p.floats_each
    cdef float* at[3]
    cdef const float* rows[BLOCK]
    cdef int64_t item, rest, first, count, i, step, origin = 0
    cdef int axis, side
    cdef Walk walk
    cdef Target target
    cdef Gemm gemm = Gemm(packed, &origin, p.k.size > 0, p.k.size, p.n.size, 0, p.panels, &p.epilogue, NULL, NULL)
    for item in range(begin, end):
        rest, first = item // p.blocks, item % p.blocks * BLOCK
        for side in range(3):
            at[side] = p.data[side] + first * p.m.steps[side]
        for axis in range(p.rank - 1, -1, -1):
            for side in range(3):
                at[side] += rest % p.batch[axis].size * p.batch[axis].steps[side]
            rest //= p.batch[axis].size
        if at[B] != p.last_packed[worker]:
            p.kernels.pack(packed, at[B], p.k.size, p.n.size, p.k.steps[B], p.n.steps[B], NULL, p.panels)
            p.last_packed[worker] = at[B]
        count, step = min(p.m.size - first, BLOCK), p.m.steps[A]
        if p.k.steps[A] != 1 and p.k.size > 1:
            walk_start(&walk, 4, p.isa, 1)
            walk_axis(&walk, count, step, p.k.size)
            walk_axis(&walk, p.k.size, p.k.steps[A], 1)
            copy_strided(&walk, <char*>(packed + p.packed_floats), <char*>at[A])
            at[A], step = packed + p.packed_floats, p.k.size
        for i in range(count):
            rows[i] = at[A] + i * step
        target = Target(at[OUT], NULL, p.m.steps[OUT], 0, 0)
        p.kernels.gemm(&gemm, rows, count, &target, 0, p.panels)


cdef int multiply(Call* call, Product* p, int first, const Shape* shape) except -1 nogil:
    """A large right factor is cut into slabs of columns, so that no item keeps the call from stopping."""
    cdef float* right = <float*>call.inputs[1 - first].data
    cdef float* out = <float*>new_output(call, 0, FLOAT32, shape)
    if not call.outputs[0].size:
        return DONE
    call.flops += 2 * call.outputs[0].size * p.k.size
    cdef int64_t lanes = p.kernels.lanes, rows = min(p.m.size, BLOCK), columns = p.n.size, column = 0
    cdef int64_t slab = min(columns, max(SLAB_FLOATS // max(p.k.size, 1) // SLAB_COLUMNS, 1) * SLAB_COLUMNS)
    plain_epilogue(call, &p.epilogue, slab)
    p.data[A] = <float*>call.inputs[first].data
    p.blocks = (p.m.size + BLOCK - 1) // BLOCK
    p.packed_floats = checked_product((slab + lanes - 1) // lanes * lanes, p.k.size)
    p.floats_each = (p.packed_floats + (rows * p.k.size if p.k.steps[A] != 1 else 0) + 15) & -16
    cdef int64_t items = call.outputs[0].size // (p.m.size * columns) * p.blocks
    cdef int threads = <int>min(call.threads, items)
    p.memory = <float*>scratch(call, checked_product(p.floats_each, threads), 4)
    p.last_packed = <const float**>scratch(call, threads, sizeof(float*))
    while column < columns:
        if column:
            poll_kernel()
        p.n.size = min(slab, columns - column)
        p.panels = p.kernels.count_panels(p.k.size, p.n.size)
        p.data[B] = right + column * p.n.steps[B]
        p.data[OUT] = out + column
        memset(p.last_packed, 0, threads * sizeof(float*))
        parallel_for(threads, items, rows * p.packed_floats // lanes, multiply_blocks, p)
        column += slab
    return DONE


cdef inline Extent extent(int64_t size, int64_t a, int64_t b, int64_t out) noexcept nogil:
    cdef Extent made
    made.size = size
    made.steps[A] = a
    made.steps[B] = b
    made.steps[OUT] = out
    return made


cdef inline int64_t batch_step(const Shape* shape, const int64_t* steps, int back) noexcept nogil:
    return steps[shape.rank - back] if back <= shape.rank and shape.dims[shape.rank - back] != 1 else 0


cdef class ProductKernel(Kernel):
    cdef const LayerKernels* kernels
    cdef int isa

    def __cinit__(self):
        self.kernels, self.isa = current_kernels(), current_isa()


@cython.final
cdef class MatMul(ProductKernel):
    """Checks the shapes for every dtype."""

    cdef bint transpose_a
    cdef bint transpose_b
    cdef bint batched
    cdef bint broadcasts

    def __init__(self, bint transpose_a, bint transpose_b, bint batched, bint broadcasts):
        self.transpose_a, self.transpose_b = transpose_a, transpose_b
        self.batched, self.broadcasts = batched, broadcasts

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Shape* a = &call.inputs[0].shape
        cdef const Shape* b = &call.inputs[1].shape
        if not self.batched or a.rank < 2 or b.rank < 2:
            require_rank(call.inputs[0], 2 if not self.batched else max(a.rank, 2), "the first input")
            require_rank(call.inputs[1], 2, "the second input")
        cdef int a_k = a.rank - 1 - self.transpose_a, a_m = a.rank - 2 + self.transpose_a
        cdef int b_n = b.rank - 1 - self.transpose_b, b_k = b.rank - 2 + self.transpose_b, axis
        if a.dims[a_k] != b.dims[b_k]:
            fail("the inner sizes differ: {} against {}", a.dims[a_k], b.dims[b_k])
        cdef Shape shape = a[0], other = b[0]
        shape.rank, other.rank = a.rank - 2, b.rank - 2
        if not self.broadcasts and not same_shape(&shape, &other):
            fail("the batch dimensions differ")
        broadcast_shapes(&shape, &other, &shape)
        if call.inputs[0].dtype != FLOAT32 or call.inputs[1].dtype != FLOAT32:
            return DECLINED
        cdef Product p
        cdef int64_t steps[3][MAX_RANK]
        p.kernels, p.isa, p.rank = self.kernels, self.isa, shape.rank
        append_dim(&shape, a.dims[a_m])
        append_dim(&shape, b.dims[b_n])
        dense_steps(a, steps[A])
        dense_steps(b, steps[B])
        dense_steps(&shape, steps[OUT])
        p.m = extent(a.dims[a_m], steps[A][a_m], 0, b.dims[b_n])
        p.n = extent(b.dims[b_n], 0, steps[B][b_n], 1)
        p.k = extent(a.dims[a_k], steps[A][a_k], steps[B][b_k], 0)
        for axis in range(p.rank):
            p.batch[axis] = extent(
                shape.dims[axis], batch_step(a, steps[A], shape.rank - axis),
                batch_step(b, steps[B], shape.rank - axis), steps[OUT][axis],
            )
        return multiply(call, &p, 0, &shape)


@cython.final
cdef class Contraction(ProductKernel):
    """An Einsum of two inputs. `labels` numbers each operand's axes, and `roles` has a letter for each number.

    The labels of "m", "n" and "k" each are a run of neighbours wherever they occur, numbered in that order, and
    "n" ends the output. "b" is any other label of the output. With `broadcasts`, such an axis of size 1 repeats.
    """

    cdef Shape labels[3]
    cdef bytes roles
    cdef const char* role
    cdef int count
    cdef int first  # the input that is the left factor
    cdef bint broadcasts

    def __init__(self, labels, str roles, int first, bint broadcasts):
        self.roles, self.count, self.broadcasts = roles.encode(), len(roles), broadcasts
        self.role, self.first = self.roles, first
        for side in range(3):
            for label in labels[side]:
                append_dim(&self.labels[<int>side], label)

    cdef int run(self, Call* call) except -1 nogil:
        cdef Extent found[2 * MAX_RANK]
        cdef int64_t steps[MAX_RANK]
        cdef Shape shape
        cdef const Tensor* operand
        cdef Extent* label
        cdef int side, axis, index
        cdef int64_t size
        if call.input_count != 2:
            fail("the equation has two inputs")
        if call.inputs[0].dtype != FLOAT32 or call.inputs[1].dtype != FLOAT32:
            return DECLINED
        for index in range(self.count):
            found[index] = extent(-1, 0, 0, 0)
        for side in range(2):
            operand = call.inputs[side ^ self.first]
            require_rank(operand, self.labels[side].rank, "an input")
            dense_steps(&operand.shape, steps)
            for axis in range(operand.shape.rank):
                index, size = <int>self.labels[side].dims[axis], operand.shape.dims[axis]
                label = &found[index]
                if label.size != size and label.size >= 0:
                    if not (self.broadcasts and self.role[index] == c"b" and (size == 1 or label.size == 1)):
                        fail("a label has the sizes {} and {}", label.size, size)
                    if size == 1:
                        continue
                    label.steps[A] = 0
                label.size, label.steps[side] = size, steps[axis]
        shape.rank = self.labels[OUT].rank
        for axis in range(shape.rank):
            shape.dims[axis] = found[self.labels[OUT].dims[axis]].size
        dense_steps(&shape, steps)
        for axis in range(shape.rank):
            found[self.labels[OUT].dims[axis]].steps[OUT] = steps[axis]
        cdef Product p
        p.kernels, p.isa, p.rank = self.kernels, self.isa, 0
        p.m = p.n = p.k = extent(1, 0, 0, 0)
        for index in range(self.count):
            if self.role[index] == c"b":
                p.batch[p.rank] = found[index]
                p.rank += 1
            else:
                if self.role[index] == c"m":
                    label = &p.m
                elif self.role[index] == c"n":
                    label = &p.n
                else:
                    label = &p.k
                found[index].size *= label.size
                label[0] = found[index]
        return multiply(call, &p, self.first, &shape)
