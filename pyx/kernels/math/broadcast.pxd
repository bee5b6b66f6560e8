"""Runs a loop over contiguous elements across operands that broadcast against each other.

The result's axes are first merged into as few as possible, so that a row, the innermost axis, is long. Along a row an
operand is either contiguous or one repeated element, and the loop has a form for each. Threads take ranges of the flat
result, which may start and end inside a row.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from tailrace._core.runtime.tensor cimport MAX_RANK, Shape
from tailrace._core.runtime.threads cimport parallel_for

cdef enum:
    MAX_OPERANDS = 3
    GRAIN = 1024  # elements in an item of parallel work
    TILE_BYTES = 4096
    SHORT_ROW = 48  # rows below this are run many at a time, from tiles in which the broadcast is written out
    TILE_WORDS = (TILE_BYTES >> 3) + 8  # with room for the stores that pass the last row

# Bit k of `scalars` says that operand k is one element. At least one operand is not.
ctypedef void (*Body)(const void* state, int64_t n, const char** operands, int scalars, char* out) noexcept nogil

cdef struct Operand:
    const char* data
    const Shape* shape
    int64_t item

cdef struct Broadcast:
    Body body
    const void* state
    int count
    Operand operands[MAX_OPERANDS]
    char* out
    int64_t out_item
    # Set by run_broadcast. Axes count from the innermost, and there are at least two.
    int rank
    int64_t size
    int64_t dims[MAX_RANK]
    int64_t strides[MAX_OPERANDS][MAX_RANK]  # in bytes


cdef inline void collapse_axes(Broadcast* job, const Shape* shape) noexcept nogil:
    """Drop the axes of size 1, and merge neighbours along which the same operands repeat."""
    cdef int64_t steps[MAX_OPERANDS]
    cdef int back, k, repeats, previous = -1
    cdef const Shape* own
    cdef int64_t size
    for k in range(job.count):
        steps[k] = job.operands[k].item
        job.strides[k][0] = steps[k]
        job.strides[k][1] = 0
    job.rank = 0
    job.size = job.dims[0] = job.dims[1] = 1
    for back in range(1, shape.rank + 1):
        size = shape.dims[shape.rank - back]
        if size == 1:
            continue
        repeats = 0
        for k in range(job.count):
            own = job.operands[k].shape
            if back > own.rank or own.dims[own.rank - back] == 1:
                repeats |= 1 << k
        if repeats != previous:
            for k in range(job.count):
                job.strides[k][job.rank] = 0 if repeats >> k & 1 else steps[k]
            job.dims[job.rank] = 1
            job.rank += 1
            previous = repeats
        job.dims[job.rank - 1] *= size
        job.size *= size
        for k in range(job.count):
            if not repeats >> k & 1:
                steps[k] *= size
    job.rank = max(job.rank, 2)


cdef inline void repeat_bytes(char* target, const char* source, int64_t size, int64_t times) noexcept nogil:
    cdef int64_t done = size, total = size * times
    memcpy(target, source, size)
    while done < total:
        memcpy(target + done, target, min(done, total - done))
        done *= 2


cdef inline void spread_column(
    char* tile, const char* column, int64_t item, int64_t rows, int64_t width
) noexcept nogil:
    """Fill each row with its element of `column`. Words go four at a time, and the next row covers the excess."""
    cdef int32_t* words = <int32_t*>tile
    cdef int32_t four[4]
    cdef int64_t row, i
    if item == 1:
        for row in range(rows):
            memset(tile + row * width, column[row], width)
    elif item == 4:
        for row in range(rows):
            four[0] = four[1] = four[2] = four[3] = (<const int32_t*>column)[row]
            for i in range(0, width, 4):
                memcpy(words + row * width + i, four, 16)
    else:
        for row in range(rows):
            repeat_bytes(tile + row * width * item, column + row * item, item, width)


cdef struct Tile:
    const char* source  # the row that `words` repeats
    int64_t rows
    int64_t words[TILE_WORDS]


cdef inline void run_tiled(const Broadcast* job, Tile* tiles, const char** at, int64_t rows, char* out) noexcept nogil:
    """Run several short rows as one long one. A repeated row or column is written out in a tile for that."""
    cdef int64_t width = job.dims[0]
    cdef int k, scalars = 0
    for k in range(job.count):
        if job.strides[k][0] == 0 and job.strides[k][1] == 0:
            scalars |= 1 << k
        elif job.strides[k][0] == 0:
            spread_column(<char*>tiles[k].words, at[k], job.operands[k].item, rows, width)
            at[k] = <char*>tiles[k].words
        elif job.strides[k][1] == 0:
            if tiles[k].source != at[k] or tiles[k].rows < rows:
                repeat_bytes(<char*>tiles[k].words, at[k], width * job.operands[k].item, rows)
                tiles[k].source = at[k]
                tiles[k].rows = rows
            at[k] = <char*>tiles[k].words
    job.body(job.state, rows * width, at, scalars, out)


cdef inline void broadcast_task(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Broadcast* job = <Broadcast*>opaque
    cdef Tile tiles[MAX_OPERANDS]
    cdef const char* at[MAX_OPERANDS]
    cdef int64_t index[MAX_RANK]
    cdef int64_t position = begin * GRAIN, stop = min(end * GRAIN, job.size), width = job.dims[0]
    cdef int64_t rest = position, widest = 1, rows, row, n
    cdef int axis, k, scalars = 0
    cdef char* out
    for axis in range(job.rank):
        index[axis] = rest % job.dims[axis]
        rest //= job.dims[axis]
    for k in range(job.count):
        tiles[k].source = NULL
        widest = max(widest, job.operands[k].item)
        if job.strides[k][0] == 0:
            scalars |= 1 << k
    while position < stop:
        for k in range(job.count):
            at[k] = job.operands[k].data
            for axis in range(job.rank):
                at[k] += index[axis] * job.strides[k][axis]
        out = job.out + position * job.out_item
        # Take the rest of a row that is cut by the range, or else all whole rows up to the end of the second axis.
        n = min(width - index[0], stop - position)
        rows = min(job.dims[1] - index[1], (stop - position) // width) if n == width else 1
        if width < SHORT_ROW and rows >= 8:
            rows = min(rows, TILE_BYTES // (widest * width))
            run_tiled(job, tiles, at, rows, out)
        else:
            for row in range(rows):
                job.body(job.state, n, at, scalars, out + row * width * job.out_item)
                for k in range(job.count):
                    at[k] += job.strides[k][1]
        position += rows * n
        index[0] += n
        index[1] += rows - 1
        for axis in range(job.rank - 1):  # carry, as an odometer does
            if index[axis] < job.dims[axis]:
                break
            index[axis] = 0
            index[axis + 1] += 1


cdef inline void run_broadcast(Broadcast* job, const Shape* shape, int threads, int cost) noexcept nogil:
    """`shape` is that of the result, which is not empty. `cost` is the instructions for 16 elements."""
    collapse_axes(job, shape)
    parallel_for(threads, (job.size + GRAIN - 1) // GRAIN, cost * GRAIN // 16, broadcast_task, job)
