"""The copies and the checks that copying.pxd declares.

A strided copy moves runs: the bytes that are adjacent in both arrays. The two innermost axes around a run make a plane,
which simd/transpose.c copies. A plane that is too large for the cache is cut into tiles, whose rows and columns count
as two more outer axes. Threads take ranges of tiles, and step through the outer axes as an odometer does.
"""

from libc.stdint cimport int8_t, int16_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.kernel cimport new_output, owns_input, read_ints, scratch, view_output
from tailrace._core.runtime.tensor cimport INT8, INT16, UINT8, byte_size, fail, item_size
from tailrace._core.runtime.threads cimport parallel_for


cdef extern from "simd/transpose.h" nogil:
    ctypedef void (*PlaneCopy)(char*, const char*, const CopyAxis*, const CopyAxis*, int64_t) noexcept nogil
    ctypedef struct CopyKernels:
        PlaneCopy copy
        PlaneCopy transpose
        void (*gather)(char*, const char*, const CopyAxis*, const int64_t*, int64_t, int64_t) noexcept nogil
    const CopyKernels* copy_kernels(int isa)

cdef enum:
    TILE_BYTES = 16384  # a tile's source and target fit in the first-level cache together
    TILE_SIDE = 64  # of a transposed tile
    PATTERN_BYTES = 2048
    BYTES_PER_COST = 16  # in parallel_for's units

cdef CopyAxis ONCE = CopyAxis(1, 0, 0)


cdef class CopyKernel(Kernel):
    """A kernel that knows the instruction set for its copies."""

    def __cinit__(self):
        self.isa = current_isa()


cdef struct TiledCopy:
    PlaneCopy copy
    char* target
    const char* source
    int64_t run
    int rank
    const CopyAxis* axes  # the last two step from tile to tile
    CopyAxis rows  # of the whole plane
    CopyAxis columns
    int64_t tile_rows
    int64_t tile_columns


cdef void copy_tiles(void* shared, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const TiledCopy* job = <TiledCopy*>shared
    cdef int64_t position[MAX_AXES + 2]
    cdef int64_t rest = begin, source = 0, target = 0
    cdef CopyAxis rows = job.rows, columns = job.columns
    cdef int axis
    for axis in range(job.rank - 1, -1, -1):
        position[axis] = 0
        if rest:
            position[axis] = rest % job.axes[axis].count
            rest //= job.axes[axis].count
            source += position[axis] * job.axes[axis].source_step
            target += position[axis] * job.axes[axis].target_step
    for _ in range(begin, end):
        rows.count = min(job.tile_rows, job.rows.count - position[job.rank - 2] * job.tile_rows)
        columns.count = min(job.tile_columns, job.columns.count - position[job.rank - 1] * job.tile_columns)
        job.copy(job.target + target, job.source + source, &rows, &columns, job.run)
        for axis in range(job.rank - 1, -1, -1):
            if position[axis] + 1 < job.axes[axis].count:
                position[axis] += 1
                source += job.axes[axis].source_step
                target += job.axes[axis].target_step
                break
            source -= position[axis] * job.axes[axis].source_step
            target -= position[axis] * job.axes[axis].target_step
            position[axis] = 0


cdef inline CopyAxis tile_axis(const CopyAxis* axis, int64_t tile) noexcept nogil:
    cdef int64_t count = 1 if tile >= axis.count else (axis.count + tile - 1) // tile
    return CopyAxis(count, axis.source_step * tile, axis.target_step * tile)


cdef bint bring_rows_inward(CopyAxis* axes, int rank, int64_t run) noexcept nogil:
    """If an outer axis is the dense one of the source, make it the last but one: the plane is then a transpose."""
    cdef int axis, later
    if run >= 64 or axes[rank - 1].target_step != run or axes[rank - 1].source_step == 0:
        return False
    for axis in range(rank - 1):
        if axes[axis].source_step == run:
            for later in range(axis, rank - 2):
                axes[later], axes[later + 1] = axes[later + 1], axes[later]
            return True
    return False


cdef inline int64_t take_run(Walk* walk) noexcept nogil:
    """Remove the last axis if it is dense on both sides, and give the bytes that are then copied at a time."""
    if walk.rank and walk.axes[walk.rank - 1].source_step == 1 and walk.axes[walk.rank - 1].target_step == 1:
        walk.rank -= 1
        return walk.item_bytes * walk.axes[walk.rank].count
    return walk.item_bytes


cdef void copy_runs(const Walk* walk, char* target, const char* source, int64_t run) noexcept nogil:
    cdef CopyAxis axes[MAX_AXES + 2]
    cdef TiledCopy job
    cdef int axis, rank = max(walk.rank, 2)
    cdef int64_t tiles = 1, tile_runs
    axes[0] = axes[1] = ONCE
    for axis in range(walk.rank):
        axes[rank - walk.rank + axis] = CopyAxis(
            walk.axes[axis].count,
            walk.axes[axis].source_step * walk.item_bytes,
            walk.axes[axis].target_step * walk.item_bytes,
        )
    cdef bint transposed = bring_rows_inward(axes, rank, run)
    job.copy = copy_kernels(walk.isa).copy
    if transposed and run == 4 and walk.item_bytes == 4:
        job.copy = copy_kernels(walk.isa).transpose
    job.rows, job.columns = axes[rank - 2], axes[rank - 1]
    job.tile_rows, job.tile_columns = job.rows.count, job.columns.count
    if job.rows.count * job.columns.count * run > TILE_BYTES:
        tile_runs = max(TILE_BYTES // run, 1)
        if transposed:  # nearly square, with sides that are multiples of 16
            job.tile_columns = min(job.tile_columns, max(<int64_t>TILE_SIDE, tile_runs // job.rows.count & -16))
            job.tile_rows = max(tile_runs // job.tile_columns & -16, 16)
        else:
            job.tile_columns = min(job.tile_columns, tile_runs)
            job.tile_rows = tile_runs // job.tile_columns
    elif rank == 2:
        job.copy(target, source, &job.rows, &job.columns, run)
        return
    axes[rank - 2] = tile_axis(&job.rows, job.tile_rows)
    axes[rank - 1] = tile_axis(&job.columns, job.tile_columns)
    for axis in range(rank):
        tiles *= axes[axis].count
    job.target = target
    job.source = source
    job.run = run
    job.rank = rank
    job.axes = axes
    parallel_for(walk.threads, tiles, job.tile_rows * job.tile_columns * run // BYTES_PER_COST + 8, copy_tiles, &job)


cdef void copy_strided(Walk* walk, char* target, const char* source) noexcept nogil:
    if walk.empty:
        return
    cdef int64_t run = take_run(walk)
    if walk.rank:
        copy_runs(walk, target, source, run)
    else:
        copy_bytes(target, source, run, walk.isa, walk.threads)


cdef void copy_bytes(char* target, const char* source, int64_t size, int isa, int threads) noexcept nogil:
    cdef Walk walk
    cdef int64_t done = 0
    if threads > 1 and size >= 8 * TILE_BYTES:
        walk_start(&walk, TILE_BYTES, isa, threads)
        walk_axis(&walk, size // TILE_BYTES, 1, 1)
        copy_runs(&walk, target, source, TILE_BYTES)
        done = size - size % TILE_BYTES
    memcpy(target + done, source + done, size - done)


cdef void fill_strided(Walk* walk, char* target, const char* value) noexcept nogil:
    """Repeat the value into a pattern, and copy that in long runs."""
    cdef uint64_t pattern[PATTERN_BYTES >> 3]
    cdef int64_t i, run = walk.item_bytes
    if walk.empty:
        return
    for i in range(walk.rank):
        walk.axes[i].source_step = 0
    if walk.rank and walk.axes[walk.rank - 1].target_step == 1:
        walk.rank -= 1
        run *= walk.axes[walk.rank].count
    if value == NULL:
        memset(pattern, 0, min(run, <int64_t>PATTERN_BYTES))
    else:
        for i in range(16):
            (<char*>pattern)[i] = value[i & (walk.item_bytes - 1)]
        for i in range(1, (min(run, <int64_t>PATTERN_BYTES) + 15) // 16):
            memcpy(&pattern[2 * i], pattern, 16)
    cdef int64_t rest = run % PATTERN_BYTES
    if rest and walk.rank == 0:
        memcpy(target + run - rest, pattern, rest)
    elif rest:
        copy_runs(walk, target + run - rest, <char*>pattern, rest)
    if run >= PATTERN_BYTES:
        walk_axis(walk, run // PATTERN_BYTES, 0, PATTERN_BYTES // walk.item_bytes)
        copy_runs(walk, target, <char*>pattern, PATTERN_BYTES)


cdef void fill_tensor(Tensor* tensor, const char* value, int isa, int threads) noexcept nogil:
    cdef Walk walk
    walk_start(&walk, item_size(tensor.dtype), isa, threads)
    walk_axis(&walk, tensor.size, 0, 1)
    fill_strided(&walk, tensor.data, value)


cdef struct BandCopy:
    PlaneCopy copy
    const Band* bands
    int count
    int64_t tile_rows


cdef void copy_band_rows(void* shared, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const BandCopy* job = <BandCopy*>shared
    cdef const Band* band
    cdef CopyAxis rows
    cdef char* target
    cdef int i
    while begin < end:
        for i in range(job.count):
            band = &job.bands[i]
            if band.run:
                rows = CopyAxis(min(job.tile_rows, end - begin), band.source_step, band.target_step)
                target = band.target + begin * band.target_step
                job.copy(target, band.source + begin * band.source_step, &ONCE, &rows, band.run)
        begin += job.tile_rows


cdef void copy_bands(const Band* bands, int count, int64_t rows, int isa, int threads) noexcept nogil:
    cdef BandCopy job = BandCopy(copy_kernels(isa).copy, bands, count, rows)
    cdef int64_t row_bytes = 0
    cdef int i
    for i in range(count):
        row_bytes += bands[i].run
        if rows == 1:
            copy_bytes(bands[i].target, bands[i].source, bands[i].run, isa, threads)
    if rows > 1 and row_bytes:
        if rows * row_bytes > TILE_BYTES:
            job.tile_rows = max(TILE_BYTES // row_bytes, 4)
        parallel_for(threads, rows, row_bytes // BYTES_PER_COST + count, copy_band_rows, &job)


cdef struct Gathering:
    const CopyKernels* kernels
    char* target
    const char* source
    const int64_t* indices
    int64_t count
    int64_t limit
    int64_t run


cdef void gather_some_indices(void* shared, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Gathering* job = <Gathering*>shared
    job.kernels.gather(job.target + begin * job.run, job.source, &ONCE, job.indices + begin, end - begin, job.run)


cdef void gather_some_rows(void* shared, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Gathering* job = <Gathering*>shared
    cdef CopyAxis rows = CopyAxis(end - begin, job.limit * job.run, job.count * job.run)
    cdef char* target = job.target + begin * rows.target_step
    job.kernels.gather(target, job.source + begin * rows.source_step, &rows, job.indices, job.count, job.run)


cdef void gather_runs(
    char* target, const char* source, int64_t outer, int64_t limit, const int64_t* indices, int64_t count, int64_t run,
    int isa, int threads,
) noexcept nogil:
    cdef Gathering job = Gathering(copy_kernels(isa), target, source, indices, count, limit, run)
    cdef int64_t cost = run // BYTES_PER_COST + 4
    if run == 0 or count == 0:
        return
    if outer == 1:
        parallel_for(threads, count, cost, gather_some_indices, &job)
    else:
        parallel_for(threads, outer, count * cost, gather_some_rows, &job)


cdef int walk_output(
    Call* call, int index, const Tensor* source, const Shape* shape, Walk* walk, int64_t offset
) except -1 nogil:
    cdef int64_t step = 1
    cdef int axis
    if walk.empty or walk.rank == 0 or (walk.rank == 1 and walk.axes[0].source_step == 1):
        return view_output(call, index, source, shape, offset)
    cdef char* target = new_output(call, index, source.dtype, shape)
    for axis in range(walk.rank - 1, -1, -1):
        walk.axes[axis].target_step = step
        step *= walk.axes[axis].count
    copy_strided(walk, target, source.data + offset * walk.item_bytes)
    return 0


cdef char* updatable_output(Call* call, int isa) except NULL nogil:
    cdef const Tensor* source = call.inputs[0]
    cdef bint in_place = owns_input(call, 0) and source.buffer.finalize == NULL
    cdef int i
    for i in range(1, call.input_count):
        in_place &= call.inputs[i].buffer != source.buffer
    if in_place:
        view_output(call, 0, source, &source.shape, 0)
    else:
        copy_bytes(new_output(call, 0, source.dtype, &source.shape), source.data, byte_size(source), isa, call.threads)
    return call.outputs[0].data


cdef const int64_t* read_indices(Call* call, const Tensor* tensor) except NULL nogil:
    cdef int64_t i
    if tensor.dtype != INT8 and tensor.dtype != UINT8 and tensor.dtype != INT16:
        return read_ints(call, tensor, "the indices")
    cdef int64_t* wide = <int64_t*>scratch(call, tensor.size, sizeof(int64_t))
    for i in range(tensor.size):
        if tensor.dtype == INT16:
            wide[i] = (<int16_t*>tensor.data)[i]
        elif tensor.dtype == INT8:
            wide[i] = (<int8_t*>tensor.data)[i]
        else:
            wide[i] = (<uint8_t*>tensor.data)[i]
    return wide


cdef inline bint in_range(int64_t index, int64_t limit) noexcept nogil:
    return <uint64_t>index < <uint64_t>limit


cdef int check_indices(const int64_t* indices, int64_t count, int64_t limit) except -1 nogil:
    cdef int64_t i, signs = 0
    for i in range(count):  # in vectors; only a failure is then looked for
        signs |= indices[i] | (limit - 1 - indices[i])
    for i in range(count if signs < 0 else 0):
        if not in_range(indices[i], limit):
            fail("indices[{}] = {} is not in [0, {})", i, indices[i], limit)
    return 0


cdef const int64_t* checked_indices(Call* call, const Tensor* tensor, int64_t limit) except NULL nogil:
    cdef const int64_t* indices = read_indices(call, tensor)
    check_indices(indices, tensor.size, limit)
    return indices


cdef bint place_pairs(
    int64_t* positions, const int64_t* pairs, int64_t count, int64_t rows, int64_t columns
) noexcept nogil:
    """False if one is out of range."""
    cdef int64_t i
    for i in range(count):
        if not in_range(pairs[2 * i], rows) or not in_range(pairs[2 * i + 1], columns):
            return False
        positions[i] = pairs[2 * i] * columns + pairs[2 * i + 1]
    return True


cdef const int64_t* checked_positions(
    Call* call, const Tensor* tensor, int64_t count, int64_t depth, const Shape* shape, bint lenient
) except NULL nogil:
    cdef int64_t i, axis, index, position
    if depth > shape.rank:
        fail("the indices address {} axes, but the tensor has {}", depth, shape.rank)
    cdef const int64_t* indices = read_indices(call, tensor)
    if depth == 1 and not lenient:
        check_indices(indices, count, shape.dims[0])
        return indices
    cdef int64_t* positions = <int64_t*>scratch(call, count, sizeof(int64_t))
    if depth == 2 and place_pairs(positions, indices, count, shape.dims[0], shape.dims[1]):
        return positions
    for i in range(count):
        position = 0
        for axis in range(depth):
            index = indices[i * depth + axis]
            if not in_range(index, shape.dims[axis]):
                if not lenient:
                    fail("indices[{}, {}] = {} is not in [0, {})", i, axis, index, shape.dims[axis])
                position = -1
                break
            position = position * shape.dims[axis] + index
        positions[i] = position
    return positions
