"""MatMul and Einsum of tensors that no layer has packed. Each lists its axes, and contraction.pxd does the rest."""

cimport cython
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t
from libc.string cimport memset

from tailrace._core.kernels.array.copying cimport Walk, copy_strided, dense_steps, walk_axis, walk_start
from tailrace._core.kernels.math.blocks cimport PRODUCT_FLOAT32, PRODUCT_FLOAT64, PRODUCT_INT32, PRODUCT_INT64
from tailrace._core.kernels.math.contraction cimport (
    OUT,
    A,
    Axis,
    B,
    Product,
    add_axis,
    contract,
    innermost_output,
    sort_axes,
    swap_factors,
)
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
from tailrace._core.runtime.pacing cimport PACE, pace_at
from tailrace._core.runtime.tensor cimport (
    COMPLEX64,
    COMPLEX128,
    FLOAT32,
    FLOAT64,
    INT8,
    INT16,
    INT32,
    INT64,
    MAX_RANK,
    UINT8,
    UINT16,
    UINT32,
    UINT64,
    Shape,
    Tensor,
    append_dim,
    byte_size,
    fail,
    item_size,
    same_shape,
)
from tailrace._core.runtime.watch cimport poll_kernel


cdef extern from "simd/product.h" nogil:
    ctypedef struct ProductKernels:
        const ProductLoops* types[4]
    const ProductKernels* product_kernels(int isa)

cdef enum:
    NO_KIND = -1
    ELLIPSIS = -1
    MOST_LABELS = MAX_RANK + 52  # those of an ellipsis come first

ctypedef fused real:
    float
    double

cdef union Number:
    float single[2]
    double twice[2]
    int64_t whole
    int32_t word


cdef const ProductLoops* product_loops(int isa, int kind) noexcept nogil:
    return product_kernels(isa).types[kind]


cdef int kind_of(int dtype) noexcept nogil:
    """The type that a dtype is multiplied in."""
    if dtype in (FLOAT32, COMPLEX64):
        return PRODUCT_FLOAT32
    if dtype in (FLOAT64, COMPLEX128):
        return PRODUCT_FLOAT64
    if dtype in (INT64, UINT64):
        return PRODUCT_INT64
    return PRODUCT_INT32 if dtype in (INT8, UINT8, INT16, UINT16, INT32, UINT32) else NO_KIND


cdef char* as_words(Call* call, const Tensor* x) except NULL nogil:
    """Integers of up to 32 bits, as 32 bits each."""
    if item_size(x.dtype) == 4:
        return x.data
    cdef int32_t* words = <int32_t*>scratch(call, x.size, 4)
    cdef const uint8_t* bytes = <uint8_t*>x.data
    cdef const uint16_t* pairs = <uint16_t*>x.data
    cdef int32_t sign = 1 << 7 if x.dtype == INT8 else 1 << 15 if x.dtype == INT16 else 0
    cdef int64_t i, end, begin = 0
    while begin < x.size:
        poll_kernel()
        end = min(begin + PACE, x.size)
        if item_size(x.dtype) == 1:
            for i in range(begin, end):
                words[i] = (bytes[i] ^ sign) - sign
        else:
            for i in range(begin, end):
                words[i] = (pairs[i] ^ sign) - sign
        begin = end
    return <char*>words


cdef char* partial_results(Call* call, int64_t count, int64_t item_bytes, bint has_gaps) except NULL nogil:
    cdef void* results = scratch(call, count, item_bytes)
    if has_gaps:
        memset(results, 0, count * item_bytes)
    return <char*>results


cdef int multiply_small_integers(Call* call, Product* p, bint has_gaps) except -1 nogil:
    """The low bits of a sum of products do not depend on the high ones."""
    cdef Tensor* out = call.outputs[0]
    cdef int32_t* words = <int32_t*>partial_results(call, out.size, 4, has_gaps)
    cdef int64_t i
    p.data[OUT] = <char*>words
    contract(call, p)
    for i in range(out.size):
        pace_at(i)
        if item_size(out.dtype) == 1:
            (<int8_t*>out.data)[i] = <int8_t>words[i]
        else:
            (<int16_t*>out.data)[i] = <int16_t>words[i]
    return 0


cdef int join_parts(real* out, const real* by_real, int64_t size, real a_sign, real b_sign) except -1 nogil:
    cdef const real* by_imaginary = by_real + 2 * size
    cdef int64_t i
    for i in range(size):
        pace_at(i)
        out[2 * i] = by_real[2 * i] - a_sign * b_sign * by_imaginary[2 * i + 1]
        out[2 * i + 1] = b_sign * by_real[2 * i + 1] + a_sign * by_imaginary[2 * i]
    return 0


cdef int multiply_complex(Call* call, Product* p, bint has_gaps, bint conjugates_a, bint conjugates_b) except -1 nogil:
    """As a real product, in which the left factor's two parts are more rows, and the right one's more columns."""
    cdef Tensor* out = call.outputs[0]
    cdef const Axis* innermost = innermost_output(p)
    cdef int i, side
    if innermost != NULL and not innermost.steps[B] and innermost.steps[A] == 1:
        swap_factors(p)
        conjugates_a, conjugates_b = conjugates_b, conjugates_a
    for i in range(p.rank):
        for side in range(3):
            p.axes[i].steps[side] *= 2
    add_axis(p, 2, 1, 0, 2 * out.size)
    add_axis(p, 2, 0, 1, 1)
    cdef char* parts = partial_results(call, out.size, 2 * item_size(out.dtype), has_gaps)
    p.data[OUT] = parts
    contract(call, p)
    if out.dtype == COMPLEX64:
        return join_parts[float](<float*>out.data, <float*>parts, out.size, 1 - 2 * conjugates_a, 1 - 2 * conjugates_b)
    return join_parts[double](<double*>out.data, <double*>parts, out.size, 1 - 2 * conjugates_a, 1 - 2 * conjugates_b)


cdef int multiply(Call* call, Product* p, bint has_gaps, bint conjugates_a, bint conjugates_b) except -1 nogil:
    """Fill the output from the axes of `p`. With `has_gaps` they do not reach all of it. A lone input is summed."""
    cdef Tensor* out = call.outputs[0]
    cdef int i, kind = kind_of(out.dtype)
    cdef double products = 1
    cdef Number one
    for i in range(p.rank):
        products *= p.axes[i].size
    if has_gaps or not products:
        memset(out.data, 0, byte_size(out))
    if not products:
        return DONE
    call.flops += 2 * <int64_t>min(products, 1e18)
    set_one(&one, kind)
    p.loops = product_loops(p.isa, kind)
    p.data[B], p.data[OUT] = <char*>&one, out.data
    for i in range(call.input_count):
        p.data[i] = as_words(call, call.inputs[i]) if kind == PRODUCT_INT32 else call.inputs[i].data
    if out.dtype in (COMPLEX64, COMPLEX128):
        multiply_complex(call, p, has_gaps, conjugates_a, conjugates_b)
    elif item_size(out.dtype) < 4:
        multiply_small_integers(call, p, has_gaps)
    else:
        contract(call, p)
    return DONE


cdef void set_one(Number* number, int kind) noexcept nogil:
    memset(number, 0, sizeof(Number))
    if kind == PRODUCT_FLOAT32:
        number.single[0] = 1
    elif kind == PRODUCT_FLOAT64:
        number.twice[0] = 1
    elif kind == PRODUCT_INT32:
        number.word = 1
    else:
        number.whole = 1


cdef inline int64_t batch_step(const Shape* shape, const int64_t* steps, int back) noexcept nogil:
    return steps[shape.rank - back] if back <= shape.rank and shape.dims[shape.rank - back] != 1 else 0


@cython.final
cdef class MatMul(Kernel):
    """Checks the shapes for every dtype. A batched one conjugates what it transposes. `dtype` is the output's."""

    cdef bint transpose_a
    cdef bint transpose_b
    cdef bint batched
    cdef bint broadcasts
    cdef int dtype
    cdef int isa

    def __init__(self, bint transpose_a, bint transpose_b, bint batched, bint broadcasts, int dtype=0):
        self.transpose_a, self.transpose_b = transpose_a, transpose_b
        self.batched, self.broadcasts = batched, broadcasts
        self.dtype, self.isa = dtype, current_isa()

    cdef bint serves(self, int a, int b) noexcept nogil:
        if self.dtype and kind_of(a) == kind_of(b) == kind_of(self.dtype) == PRODUCT_INT32:
            return item_size(self.dtype) >= max(item_size(a), item_size(b))
        return a == b and self.dtype in (0, a) and kind_of(a) != NO_KIND

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Shape* a = &call.inputs[0].shape
        cdef const Shape* b = &call.inputs[1].shape
        if not self.batched or a.rank < 2 or b.rank < 2:
            require_rank(call.inputs[0], 2 if not self.batched else max(a.rank, 2), "the first input")
            require_rank(call.inputs[1], 2, "the second input")
        cdef int a_k = a.rank - 1 - self.transpose_a, a_m = a.rank - 2 + self.transpose_a
        cdef int b_n = b.rank - 1 - self.transpose_b, b_k = b.rank - 2 + self.transpose_b, axis, back
        if a.dims[a_k] != b.dims[b_k]:
            fail("the inner sizes differ: {} against {}", a.dims[a_k], b.dims[b_k])
        cdef Shape shape = a[0], other = b[0]
        shape.rank, other.rank = a.rank - 2, b.rank - 2
        if not self.broadcasts and not same_shape(&shape, &other):
            fail("the batch dimensions differ")
        broadcast_shapes(&shape, &other, &shape)
        if not self.serves(call.inputs[0].dtype, call.inputs[1].dtype):
            return DECLINED
        append_dim(&shape, a.dims[a_m])
        append_dim(&shape, b.dims[b_n])
        new_output(call, 0, self.dtype or call.inputs[0].dtype, &shape)
        cdef int64_t steps[3][MAX_RANK]
        dense_steps(a, steps[A])
        dense_steps(b, steps[B])
        dense_steps(&shape, steps[OUT])
        cdef Product p
        p.isa, p.rank = self.isa, 0
        for axis in range(shape.rank - 2):
            back = shape.rank - axis
            add_axis(
                &p, shape.dims[axis], batch_step(a, steps[A], back), batch_step(b, steps[B], back), steps[OUT][axis]
            )
        add_axis(&p, a.dims[a_m], steps[A][a_m], 0, b.dims[b_n])
        add_axis(&p, a.dims[a_k], steps[A][a_k], steps[B][b_k], 0)
        add_axis(&p, b.dims[b_n], 0, steps[B][b_n], 1)
        return multiply(call, &p, False, self.batched and self.transpose_a, self.batched and self.transpose_b)


cdef int spell_out(const Shape* term, int ellipsis_rank, Shape* labels) except -1 nogil:
    """An ellipsis gets the labels that count down to 0, so that those of all operands line up at their ends."""
    cdef int i, label
    labels.rank = 0
    for i in range(term.rank):
        if term.dims[i] != ELLIPSIS:
            append_dim(labels, MAX_RANK + term.dims[i])
            continue
        for label in range(ellipsis_rank - 1, -1, -1):
            append_dim(labels, label)
    return 0


cdef int rearrange(Call* call, Product* p) except -1 nogil:
    cdef Walk walk
    cdef int i
    sort_axes(p)
    walk_start(&walk, item_size(call.outputs[0].dtype), p.isa, call.threads)
    for i in range(p.rank):
        walk_axis(&walk, p.axes[i].size, p.axes[i].steps[A], p.axes[i].steps[OUT])
    copy_strided(&walk, call.outputs[0].data, call.inputs[0].data)
    return DONE


@cython.final
cdef class Contraction(Kernel):
    """An Einsum. The terms of its inputs and its output number their labels from 0, with -1 for an ellipsis.

    The inputs have every label of the output. A label that a term repeats steps along a diagonal.
    """

    cdef Shape terms[3]
    cdef bint has_ellipsis[3]
    cdef bint has_gaps
    cdef bint sums
    cdef int input_count
    cdef int label_count
    cdef int isa

    def __init__(self, list inputs, list output, int label_count, bint has_gaps, bint sums):
        self.input_count, self.label_count, self.isa = len(inputs), MAX_RANK + label_count, current_isa()
        self.has_gaps, self.sums = has_gaps, sums
        for side in range(self.input_count):
            self.set_term(side, inputs[side])
        self.set_term(OUT, output)

    cdef set_term(self, int side, list labels):
        cdef int label
        for label in labels:
            append_dim(&self.terms[side], label)
            self.has_ellipsis[side] |= label == ELLIPSIS

    cdef int measure(self, const Tensor* x, int side, Axis* found) except -1 nogil:
        """Note the sizes and the steps of an input's labels, and give the rank of its ellipsis."""
        cdef int axis, named = self.terms[side].rank - self.has_ellipsis[side]
        cdef int64_t steps[MAX_RANK]
        cdef int64_t size
        cdef Axis* label
        cdef Shape labels
        require_rank(x, max(named, x.shape.rank) if self.has_ellipsis[side] else named, "an input")
        spell_out(&self.terms[side], x.shape.rank - named, &labels)
        dense_steps(&x.shape, steps)
        for axis in range(labels.rank):
            label, size = &found[labels.dims[axis]], x.shape.dims[axis]
            if label.size < 0 or (labels.dims[axis] < MAX_RANK and label.size == 1):
                label.size = size
            elif label.size != size and (labels.dims[axis] >= MAX_RANK or size != 1):
                fail("a label has the sizes {} and {}", label.size, size)
            if size != 1:
                label.steps[side] += steps[axis]
        return x.shape.rank - named

    cdef int run(self, Call* call) except -1 nogil:
        cdef Axis found[MOST_LABELS]
        cdef int64_t steps[MAX_RANK]
        cdef Shape shape, labels
        cdef int i, ellipsis_rank = 0, dtype = call.inputs[0].dtype
        if call.input_count != self.input_count:
            fail("the equation has {} inputs, but the node has {}", self.input_count, call.input_count)
        memset(found, 0, self.label_count * sizeof(Axis))
        for i in range(self.label_count):
            found[i].size = -1
        for i in range(self.input_count):
            ellipsis_rank = max(ellipsis_rank, self.measure(call.inputs[i], i, found))
        if ellipsis_rank and not self.has_ellipsis[OUT]:
            fail("an input's ellipsis stands for {} axes, but the output has no ellipsis", ellipsis_rank)
        if kind_of(dtype) == NO_KIND or call.inputs[self.input_count - 1].dtype != dtype:
            return DECLINED
        spell_out(&self.terms[OUT], ellipsis_rank, &labels)
        shape.rank = labels.rank
        for i in range(labels.rank):
            shape.dims[i] = found[labels.dims[i]].size
        new_output(call, 0, dtype, &shape)
        dense_steps(&shape, steps)
        for i in range(labels.rank):
            found[labels.dims[i]].steps[OUT] += steps[i]
        cdef Product p
        p.isa, p.rank = self.isa, 0
        for i in range(self.label_count):
            if found[i].size >= 0:
                add_axis(&p, found[i].size, found[i].steps[A], found[i].steps[B], found[i].steps[OUT])
        if self.input_count == 1 and not self.sums and not self.has_gaps:
            return rearrange(call, &p)
        return multiply(call, &p, self.has_gaps, False, False)
