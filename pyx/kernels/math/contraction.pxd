"""A sum of products over any strided axes, brought into the form of a batch of matrix products.

An axis has a step in each of the two factors and in the output, which is 0 where it does not occur. That gives it its
role. Axes of one role merge where they step as one. Where they do not, the outer ones count as batch, or, if that
would leave small matrices, an operand is copied into a dense layout.
"""

from libc.stdint cimport int64_t

from tailrace._core.kernels.array.copying cimport MAX_AXES, Walk, copy_strided, walk_axis, walk_start
from tailrace._core.kernels.math.blocks cimport (
    BY_DOTS,
    BY_SCALARS,
    BY_TILES,
    PANEL_BYTES,
    ROW_BLOCK_BYTES,
    Block,
    Matrix,
    ProductLoops,
    multiply_block,
    needs_panel,
)
from tailrace._core.runtime.kernel cimport Call, scratch
from tailrace._core.runtime.tensor cimport checked_product
from tailrace._core.runtime.threads cimport parallel_for

cdef enum:  # the operands
    A
    B
    OUT

cdef enum:  # the roles, in the order of a dense layout
    BATCH
    ROWS
    DEPTH
    COLUMNS

cdef enum:
    SHORT_AXIS = 32
    SMALL_ITEMS = 4096  # of the three matrices: several such products make one item of work
    MOST_COLUMNS = 1024  # of an item of work
    ROW_UNIT = 12  # blocks start at multiples of these, so that no result depends on the cuts
    COLUMN_UNIT = 64

cdef struct Axis:
    int64_t size
    int64_t steps[3]  # in items, for each operand
    int role

cdef struct Product:
    const ProductLoops* loops
    int isa
    char* data[3]
    int rank
    Axis axes[MAX_AXES + 4]
    char* final_out  # if not NULL, data[OUT] is a dense layout, which `back` copies there
    Walk back

cdef struct Job:
    const Product* product  # whose first `rank` axes count the items: the batch, then blocks of rows and of columns
    int rank
    int way
    Block whole
    int64_t count  # these three are the sizes of an item
    int64_t rows
    int64_t columns
    char* panels


cdef inline void add_axis(Product* p, int64_t size, int64_t a, int64_t b, int64_t out) noexcept nogil:
    cdef Axis* axis = &p.axes[p.rank]
    if size != 1:
        axis.size = size
        axis.steps[A] = a
        axis.steps[B] = b
        axis.steps[OUT] = out
        p.rank += 1


cdef inline void swap_factors(Product* p) noexcept nogil:
    cdef int i
    p.data[A], p.data[B] = p.data[B], p.data[A]
    for i in range(p.rank):
        p.axes[i].steps[A], p.axes[i].steps[B] = p.axes[i].steps[B], p.axes[i].steps[A]


cdef inline const Axis* innermost_output(const Product* p) noexcept nogil:
    """NULL if the output is a single number."""
    cdef const Axis* found = NULL
    cdef int i
    for i in range(p.rank):
        if p.axes[i].steps[OUT] and (found == NULL or p.axes[i].steps[OUT] < found.steps[OUT]):
            found = &p.axes[i]
    return found


cdef inline int64_t count_items(const Product* p, int side) noexcept nogil:
    cdef int64_t count = 1
    cdef int i
    for i in range(p.rank):
        if p.axes[i].steps[side]:
            count *= p.axes[i].size
    return count


cdef inline void sort_axes(Product* p) noexcept nogil:
    """By role, and then from the outermost in. The larger factor decides for the depth, so that it is not copied."""
    cdef int i, j, side, larger = A if count_items(p, A) >= count_items(p, B) else B
    cdef Axis axis
    for i in range(p.rank):
        axis = p.axes[i]
        if not axis.steps[OUT]:
            axis.role = DEPTH
        elif axis.steps[A] and axis.steps[B]:
            axis.role = BATCH
        else:
            axis.role = ROWS if axis.steps[A] else COLUMNS
        side = larger if axis.role == DEPTH else OUT
        j = i
        while j and p.axes[j - 1].role >= axis.role:
            if p.axes[j - 1].role == axis.role and p.axes[j - 1].steps[side] >= axis.steps[side]:
                break
            p.axes[j] = p.axes[j - 1]
            j -= 1
        p.axes[j] = axis


cdef inline int broken_sides(const Axis* outer, const Axis* inner) noexcept nogil:
    """A bit for each operand in which the two do not step as one."""
    cdef int side, bits = 0
    for side in range(3):
        bits |= (outer.steps[side] != inner.size * inner.steps[side]) << side
    return bits


cdef inline void merge_axes(Product* p) noexcept nogil:
    cdef int i, kept = 0
    cdef Axis axis
    for i in range(p.rank):
        axis = p.axes[i]
        if kept and p.axes[kept - 1].role == axis.role and not broken_sides(&p.axes[kept - 1], &axis):
            kept -= 1
            axis.size *= p.axes[kept].size
        p.axes[kept] = axis
        kept += 1
    p.rank = kept


cdef inline int lay_out(Call* call, Product* p, int side) except -1 nogil:
    """Make an operand dense, in the order of the axes."""
    cdef int64_t steps[MAX_AXES + 4]
    cdef int64_t count = 1
    cdef int i
    cdef Walk forth
    cdef Walk* walk = &p.back if side == OUT else &forth
    for i in range(p.rank - 1, -1, -1):
        steps[i] = 0
        if p.axes[i].steps[side] or (side != OUT and p.axes[i].role == DEPTH):
            steps[i] = count
            count = checked_product(count, p.axes[i].size)
    cdef char* dense = <char*>scratch(call, count, p.loops.item_bytes)
    walk_start(walk, p.loops.item_bytes, p.isa, call.threads)
    for i in range(p.rank):
        if not steps[i]:
            continue
        if side == OUT:
            walk_axis(walk, p.axes[i].size, steps[i], p.axes[i].steps[side])
        else:
            walk_axis(walk, p.axes[i].size, p.axes[i].steps[side], steps[i])
        p.axes[i].steps[side] = steps[i]
    if side == OUT:
        p.final_out = p.data[OUT]
    else:
        copy_strided(walk, dense, p.data[side])
    p.data[side] = dense
    return 0


cdef inline int join_roles(Call* call, Product* p) except -1 nogil:
    """Leave one axis of depth at most, and no short innermost axis of rows or columns that others could lengthen."""
    cdef int i, side, role = BATCH, broken = 0
    cdef bint must_join = False
    for i in range(p.rank - 1, 0, -1):
        if p.axes[i].role != role:
            role = p.axes[i].role
            must_join = role == DEPTH or (role != BATCH and p.axes[i].size < SHORT_AXIS)
        if must_join and p.axes[i - 1].role == role:
            broken |= broken_sides(&p.axes[i - 1], &p.axes[i])
    for side in range(3):
        if broken >> side & 1:
            lay_out(call, p, side)
    merge_axes(p)
    return 0


cdef inline void end_with_matrices(Product* p) noexcept nogil:
    """Make the last four axes one of each role, if need be of size 1. All the others are batch."""
    cdef Axis last[4]
    cdef int i, role, kept = 0
    for role in range(4):
        last[role].size = 1
        last[role].role = role
        last[role].steps[A] = last[role].steps[B] = last[role].steps[OUT] = 0
    for i in range(p.rank):
        role = p.axes[i].role
        if i + 1 == p.rank or p.axes[i + 1].role != role:
            last[role] = p.axes[i]
        else:
            p.axes[kept] = p.axes[i]
            p.axes[kept].role = BATCH
            kept += 1
    for role in range(4):
        p.axes[kept + role] = last[role]
    p.rank = kept + 4


cdef inline int choose_way(Call* call, Product* p) except -1 nogil:
    """Also gives the operands the layout that the way needs."""
    cdef Axis* m = &p.axes[p.rank - 3]
    cdef Axis* k = m + 1
    cdef Axis* n = m + 2
    cdef int64_t lanes = p.loops.lanes
    cdef bint has_few_rows = m.size <= 6 and k.steps[B] == 1 and k.size >= lanes
    cdef bint has_few_columns = (n.size == 1 or 4 * n.size <= lanes) and k.steps[A] == 1 and k.size >= 2 * lanes
    if has_few_rows or has_few_columns:
        if has_few_rows and not has_few_columns:
            swap_factors(p)
            m[0], n[0] = n[0], m[0]
        if k.steps[B] != 1:
            k[0], n[0] = n[0], k[0]
            lay_out(call, p, B)
            k[0], n[0] = n[0], k[0]
        return BY_DOTS
    if m.size == 1 and n.steps[B] != 1:
        return BY_SCALARS
    if n.size > 1 and n.steps[OUT] != 1:
        lay_out(call, p, OUT)
    if n.size > 1 and n.steps[B] != 1 and k.size * n.size < SMALL_ITEMS // 4:
        lay_out(call, p, B)
    if k.steps[A] > 16 and m.size * k.size > 2 * SMALL_ITEMS and n.size > 2 * p.loops.panel:
        lay_out(call, p, A)  # each panel would miss the cache at every step of the depth
    return BY_TILES


cdef inline void multiply_items(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>opaque
    cdef const Product* p = job.product
    cdef Block block = job.whole
    cdef int64_t position[MAX_AXES + 4]
    cdef char* at[3]
    cdef char* panel = NULL if job.panels == NULL else job.panels + worker * PANEL_BYTES
    cdef int64_t item, rest
    cdef int i, side
    for item in range(begin, end):
        rest = item
        for side in range(3):
            at[side] = p.data[side]
        for i in range(job.rank - 1, -1, -1):
            position[i] = 0
            if p.axes[i].size > 1:
                position[i] = rest % p.axes[i].size
                rest //= p.axes[i].size
                for side in range(3):
                    at[side] += position[i] * p.axes[i].steps[side] * p.loops.item_bytes
        block.a.data, block.b.data, block.out.data = at[A], at[B], at[OUT]
        block.count = min(job.count, job.whole.count - position[job.rank - 3] * job.count)
        block.m = min(job.rows, job.whole.m - position[job.rank - 2] * job.rows)
        block.n = min(job.columns, job.whole.n - position[job.rank - 1] * job.columns)
        multiply_block(p.loops, job.way, &block, panel, p.isa)


cdef inline int64_t divide_up(int64_t size, int64_t part) noexcept nogil:
    return (size + part - 1) // part


cdef inline int64_t cut_axis(Axis* axis, int64_t most, int64_t unit) noexcept nogil:
    """Make it count even pieces of about `most` at most, and give their size."""
    cdef int64_t piece = axis.size
    cdef int side
    if piece > most:
        piece = divide_up(divide_up(axis.size, divide_up(axis.size, most)), unit) * unit
    axis.size = 1 if piece == axis.size else divide_up(axis.size, piece)
    for side in range(3):
        axis.steps[side] *= piece
    return piece


cdef inline int run_blocks(Call* call, Product* p, int way) except -1 nogil:
    cdef Axis* batch = &p.axes[p.rank - 4]
    cdef Axis m = batch[1], k = batch[2], n = batch[3]
    cdef Job job
    cdef int i
    job.product, job.rank, job.way, job.panels = p, p.rank - 1, way, NULL
    job.whole.a = Matrix(NULL, m.steps[A], k.steps[A], batch.steps[A])
    job.whole.b = Matrix(NULL, k.steps[B], n.steps[B] if n.size > 1 else 1, batch.steps[B])
    job.whole.out = Matrix(NULL, m.steps[OUT], n.steps[OUT], batch.steps[OUT])
    job.whole.count, job.whole.m, job.whole.k, job.whole.n, job.whole.adds = batch.size, m.size, k.size, n.size, False
    cdef bint packs = needs_panel(p.loops, way, &job.whole)
    cdef int64_t footprint = (m.size + n.size) * k.size + m.size * n.size, items = 1
    job.count = cut_axis(batch, 1 if packs or footprint > SMALL_ITEMS else SMALL_ITEMS // footprint, 1)
    for i in range(p.rank - 3):
        items *= p.axes[i].size
    cdef int64_t most_rows = ROW_BLOCK_BYTES // p.loops.item_bytes, most_columns = MOST_COLUMNS
    if items < call.threads and n.size >= m.size:
        most_columns = min(most_columns, divide_up(n.size, call.threads))
    elif items < call.threads:
        most_rows = min(most_rows, divide_up(m.size, call.threads))
    batch[2] = n
    job.rows = cut_axis(&batch[1], most_rows, ROW_UNIT)
    job.columns = cut_axis(&batch[2], most_columns, COLUMN_UNIT)
    items *= batch[1].size * batch[2].size
    cdef int threads = <int>min(call.threads, items)
    if packs:
        job.panels = <char*>scratch(call, threads, PANEL_BYTES)
    cdef int64_t steps = job.count * job.rows * k.size * job.columns
    if way == BY_TILES:
        steps = job.count * job.rows * k.size * divide_up(job.columns, p.loops.lanes)
    elif way == BY_DOTS:
        steps //= p.loops.lanes
    parallel_for(threads, items, steps + 32, multiply_items, &job)
    return 0


cdef inline int contract(Call* call, Product* p) except -1 nogil:
    """No axis is empty. It uses up the axes."""
    cdef const Axis* innermost = innermost_output(p)
    if innermost != NULL and not innermost.steps[B]:
        swap_factors(p)
    p.final_out = NULL
    sort_axes(p)
    merge_axes(p)
    join_roles(call, p)
    end_with_matrices(p)
    run_blocks(call, p, choose_way(call, p))
    if p.final_out != NULL:
        copy_strided(&p.back, p.final_out, p.data[OUT])
    return 0
