"""Factors of real matrices, and triangular systems. Each matrix of a batch is one thread's work."""

from libc.math cimport NAN, fabs, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from tailrace._core.kernels.math.blocks cimport (
    BY_DOTS,
    BY_TILES,
    MOST_SUBSTITUTED,
    PRODUCT_FLOAT32,
    PRODUCT_FLOAT64,
    Block,
    Matrix,
    ProductLoops,
)
from tailrace._core.kernels.math.matmul cimport product_loops
from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.kernel cimport DECLINED, DONE, Call, Kernel, new_output, scratch, set_int
from tailrace._core.runtime.pacing cimport pace
from tailrace._core.runtime.tensor cimport (
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Shape,
    Tensor,
    byte_size,
    fail,
    item_size,
)
from tailrace._core.runtime.threads cimport parallel_for
from tailrace._core.runtime.watch cimport should_stop

ctypedef fused real:
    float
    double

cdef struct Job:
    const ProductLoops* loops
    const Tensor* matrices
    const Tensor* right
    char* out
    int64_t size
    int64_t columns
    bint lower
    bint adjoint


cdef bint is_real_and_square(const Tensor* x) noexcept nogil:
    """What is not, or is empty, goes to the op's NumPy function, which has the messages."""
    cdef int rank = x.shape.rank
    if x.dtype != FLOAT32 and x.dtype != FLOAT64:
        return False
    return rank >= 2 and x.size > 0 and x.shape.dims[rank - 1] == x.shape.dims[rank - 2]


cdef bint has_same_rows(const Tensor* x, const Tensor* right, int axes) noexcept nogil:
    cdef int axis
    if right.dtype != x.dtype or right.shape.rank != x.shape.rank or right.size == 0:
        return False
    for axis in range(axes):
        if right.shape.dims[axis] != x.shape.dims[axis]:
            return False
    return True


cdef inline int64_t last_dim(const Tensor* x) noexcept nogil:
    return x.shape.dims[x.shape.rank - 1]


cdef inline Matrix part_of(Matrix matrix, int64_t row, int64_t column, int64_t item_bytes) noexcept nogil:
    matrix.data += (row * matrix.row + column * matrix.column) * item_bytes
    return matrix


cdef void solve_one(const Job* job, const real* matrix, const real* right, real* out) noexcept nogil:
    """By bands of rows: a product adds the solved rows' share to minus the right side, and substitution ends it.

    Steps that are swapped or negative make any triangle a lower one.
    """
    cdef int64_t i, rows, done = 0, size = job.size
    cdef Matrix lower = Matrix(<char*>matrix, size, 1, 0), x = Matrix(<char*>out, job.columns, 1, 0), corner
    cdef Block block
    for i in range(size * job.columns):
        out[i] = -right[i]
    if job.adjoint:
        lower.row, lower.column = 1, size
    if job.lower == job.adjoint:
        lower = Matrix(part_of(lower, size - 1, size - 1, sizeof(real)).data, -lower.row, -lower.column, 0)
        x = Matrix(part_of(x, size - 1, 0, sizeof(real)).data, -x.row, 1, 0)
    cdef int way = BY_DOTS if lower.column == x.row == 1 else BY_TILES
    while done < size and not (done >= 64 and should_stop()):
        rows = min(<int64_t>MOST_SUBSTITUTED, size - done)
        block = Block(
            part_of(lower, done, 0, sizeof(real)), x, part_of(x, done, 0, sizeof(real)), 1, rows, done, job.columns, 1
        )
        if done:
            job.loops.multiply[way](&block)
        corner = part_of(lower, done, done, sizeof(real))
        job.loops.substitute(&corner, &block.out, rows, job.columns)
        done += rows


cdef void solve_task(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>opaque
    cdef int64_t i, square = job.size * job.size, wide = job.size * job.columns
    cdef const char* matrices = job.matrices.data
    cdef const char* right = job.right.data
    for i in range(begin, end):
        if job.matrices.dtype == FLOAT32:
            solve_one(job, <float*>matrices + i * square, <float*>right + i * wide, <float*>job.out + i * wide)
        else:
            solve_one(job, <double*>matrices + i * square, <double*>right + i * wide, <double*>job.out + i * wide)


cdef class Blocked(Kernel):
    cdef int isa

    def __cinit__(self):
        self.isa = current_isa()

    cdef const ProductLoops* loops_for(self, const Tensor* x) noexcept nogil:
        return product_loops(self.isa, PRODUCT_FLOAT32 if x.dtype == FLOAT32 else PRODUCT_FLOAT64)


cdef class TriangularSolve(Blocked):
    cdef bint lower, adjoint

    def __init__(self, bint lower, bint adjoint):
        self.lower, self.adjoint = lower, adjoint

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef const Tensor* right = call.inputs[1]
        if not is_real_and_square(x) or not has_same_rows(x, right, x.shape.rank - 1):
            return DECLINED
        cdef char* out = new_output(call, 0, x.dtype, &right.shape)
        cdef Job job = Job(self.loops_for(x), x, right, out, last_dim(x), last_dim(right), self.lower, self.adjoint)
        cdef int64_t square = job.size * job.size
        parallel_for(call.threads, x.size // square, square * (1 + job.columns // 8), solve_task, &job)
        return DONE


cdef bint factor_corner(real* corner, int64_t step, int64_t rows) noexcept nogil:
    """From minus an upper triangle to its Cholesky factor. Whether it has one."""
    cdef int64_t i, j, k
    cdef real rest
    for i in range(rows):
        for j in range(i, rows):
            rest = -corner[i * step + j]
            for k in range(i):
                rest -= corner[k * step + i] * corner[k * step + j]
            if j == i and not rest > 0:
                return False
            corner[i * step + j] = <real>sqrt(rest) if j == i else rest / corner[i * step + i]
    return True


cdef void cholesky_one(const Job* job, const real* matrix, real* out) noexcept nogil:
    """Makes the upper factor by bands, as solve_one does, since its rows are contiguous, and then mirrors it."""
    cdef int64_t i, j, rows, done = 0, size = job.size
    cdef Matrix upper = Matrix(<char*>out, size, 1, 0), mirrored = Matrix(<char*>out, 1, size, 0), corner, rest
    cdef Block block
    cdef bint is_definite = True
    for i in range(size):
        for j in range(size):
            out[i * size + j] = -matrix[j * size + i] if j >= i else 0
    while done < size and is_definite and not (done >= 64 and should_stop()):
        rows = min(<int64_t>MOST_SUBSTITUTED, size - done)
        block.a, block.b = part_of(mirrored, done, 0, sizeof(real)), part_of(upper, 0, done, sizeof(real))
        block.out = part_of(upper, done, done, sizeof(real))
        block.count, block.m, block.k, block.n, block.adds = 1, rows, done, size - done, True
        if done:
            job.loops.multiply[BY_TILES](&block)
        is_definite = factor_corner(<real*>block.out.data, size, rows)
        corner, rest = part_of(mirrored, done, done, sizeof(real)), part_of(block.out, 0, rows, sizeof(real))
        done += rows
        job.loops.substitute(&corner, &rest, rows, size - done)
    for i in range(size):
        for j in range(i + 1):
            out[i * size + j] = out[j * size + i] if is_definite else NAN
        for j in range(i):
            out[j * size + i] = 0


cdef void cholesky_task(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>opaque
    cdef int64_t i, square = job.size * job.size
    for i in range(begin, end):
        if job.matrices.dtype == FLOAT32:
            cholesky_one(job, <float*>job.matrices.data + i * square, <float*>job.out + i * square)
        else:
            cholesky_one(job, <double*>job.matrices.data + i * square, <double*>job.out + i * square)


cdef class Cholesky(Blocked):
    """A matrix that is not positive definite gives a triangle of NaN."""

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        if not is_real_and_square(x):
            return DECLINED
        cdef int64_t size = last_dim(x)
        cdef Job job = Job(self.loops_for(x), x, NULL, new_output(call, 0, x.dtype, &x.shape), size, size, 1, 0)
        parallel_for(call.threads, x.size // (size * size), size * size * (2 + size // 32), cholesky_task, &job)
        return DONE


cdef inline void subtract_row(real* target, const real* source, real factor, int64_t count) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        target[i] -= factor * source[i]


cdef inline void swap_rows(real* a, real* b, int64_t count) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        a[i], b[i] = b[i], a[i]


cdef int eliminate(real* matrix, int64_t size, int64_t* order, int64_t* work) except -1 nogil:
    """Gaussian elimination with partial pivoting, in place."""
    cdef int64_t row, column, pivot
    cdef real* head
    cdef real* below
    for row in range(size):
        order[row] = row
    for column in range(size):
        pace(work, (size - column) * (size - column))
        pivot = column
        for row in range(column + 1, size):
            if fabs(matrix[row * size + column]) > fabs(matrix[pivot * size + column]):
                pivot = row
        swap_rows(matrix + column * size, matrix + pivot * size, size)
        order[column], order[pivot] = order[pivot], order[column]
        head = matrix + column * size + column
        if not fabs(head[0]) > 0:
            fail("the input is not invertible")
        for row in range(1, size - column):
            below = head + row * size
            below[0] /= head[0]
            subtract_row(below + 1, head + 1, below[0], size - column - 1)
    return 0


cdef class Lu(Kernel):
    cdef bint wide

    def __init__(self, bint wide):
        self.wide = wide

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        if not is_real_and_square(x):
            return DECLINED
        cdef int64_t i, row, work = 0, size = last_dim(x)
        cdef Shape shape = x.shape
        shape.rank -= 1
        cdef void* out = memcpy(new_output(call, 0, x.dtype, &x.shape), x.data, byte_size(x))
        new_output(call, 1, INT64 if self.wide else INT32, &shape)
        cdef int64_t* order = <int64_t*>scratch(call, size, sizeof(int64_t))
        for i in range(x.size // (size * size)):
            if x.dtype == FLOAT32:
                eliminate(<float*>out + i * size * size, size, order, &work)
            else:
                eliminate(<double*>out + i * size * size, size, order, &work)
            for row in range(size):
                set_int(call.outputs[1], i * size + row, order[row])
        return DONE


cdef void solve_tridiagonal(const real* bands, real* x, int64_t size, int64_t columns, real* upper) noexcept nogil:
    """Elimination with partial pivoting leaves three coefficients of each row in `upper`, from its diagonal on."""
    cdef int64_t row, i
    cdef real* this
    cdef real below[3]
    cdef real factor
    upper[0], upper[1], upper[2] = bands[size], bands[0] if size > 1 else 0, 0
    for row in range(size - 1):
        this = upper + 3 * row
        below[0], below[1] = bands[2 * size + row + 1], bands[size + row + 1]
        below[2] = bands[row + 1] if row + 2 < size else 0
        if fabs(below[0]) > fabs(this[0]):
            swap_rows(this, &below[0], 3)
            swap_rows(x + row * columns, x + (row + 1) * columns, columns)
        factor = below[0] / this[0]
        this[3], this[4], this[5] = below[1] - factor * this[1], below[2] - factor * this[2], 0
        subtract_row(x + (row + 1) * columns, x + row * columns, factor, columns)
    for row in range(size - 1, -1, -1):
        this = upper + 3 * row
        if this[0] == 0:
            for i in range(size * columns):
                x[i] = NAN
            return
        for i in range(1, min(<int64_t>3, size - row)):
            subtract_row(x + row * columns, x + (row + i) * columns, this[i], columns)
        for i in range(columns):
            x[row * columns + i] /= this[0]


cdef class TridiagonalSolve(Kernel):
    """A singular system gives NaN."""

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* bands = call.inputs[0]
        cdef const Tensor* right = call.inputs[1]
        cdef int axis = bands.shape.rank - 2
        if bands.dtype not in (FLOAT32, FLOAT64) or axis < 0 or not has_same_rows(bands, right, axis):
            return DECLINED
        cdef int64_t i, work = 0, size = last_dim(bands), columns = last_dim(right), wide = size * columns
        if bands.shape.dims[axis] != 3 or right.shape.dims[axis] != size:
            return DECLINED
        cdef void* x = memcpy(new_output(call, 0, right.dtype, &right.shape), right.data, byte_size(right))
        cdef void* upper = scratch(call, 3 * size, item_size(right.dtype))
        for i in range(right.size // wide):
            pace(&work, wide)
            if right.dtype == FLOAT32:
                solve_tridiagonal(<float*>bands.data + 3 * i * size, <float*>x + i * wide, size, columns, <float*>upper)
            else:
                solve_tridiagonal(
                    <double*>bands.data + 3 * i * size, <double*>x + i * wide, size, columns, <double*>upper
                )
        return DONE
