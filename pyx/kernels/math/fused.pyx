"""Runs several elementwise ops as one pass, over blocks that stay in the first cache.

A program has sources, which are inputs or ranges of them, and instructions, each of which calls one of the loops that
the ops run by themselves. Values are numbered in that order. All of them broadcast to one shape, the domain. Its axes
are merged into as few as possible, and a block is some whole rows or a piece of one.

The kernel declines whatever an op would refuse, and shapes that one pass does not suit. The ops then run one by one.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memcpy

from tailrace._core.kernels.math.broadcast cimport SHORT_ROW, repeat_bytes, spread_column
from tailrace._core.kernels.math.elementwise cimport Loop, find_loop
from tailrace._core.runtime.kernel cimport DECLINED, DONE, Call, Kernel, new_output, owns_input, view_output
from tailrace._core.runtime.tensor cimport MAX_RANK, Shape, Tensor, item_size
from tailrace._core.runtime.threads cimport parallel_for

cdef enum:
    MOST = 64  # sources, and instructions
    TILES = 3  # the first registers, in which an instruction's arguments are written out if they must be
    POOL_BYTES = 40960  # for all registers
    LONGEST_BLOCK = 1024
    SLACK = 64  # after a tile, for spread_column

cdef enum:  # what an instruction requires of its arguments' shapes
    BROADCASTS, IS_BIAS, ALL_SAME, PICKS_ROWS

cdef enum:  # how a value lies in a block, as bits; with none it is contiguous
    REPEATS = 1  # a row is one element
    BY_ROWS = 2  # rows do not follow each other
    GATHERED = 4  # it is copied to a tile

RULES = {"broadcasts": BROADCASTS, "bias": IS_BIAS, "same": ALL_SAME, "rows": PICKS_ROWS}

cdef struct Cut:  # ops/math/fused.py describes it
    int axis
    int least_rank  # 0 for all of the input
    int64_t begin
    int64_t end
    int64_t parts
    int64_t length

cdef struct Source:
    int input
    int dtype
    bint picks_rows
    Cut cut

cdef struct Instruction:
    Loop loop
    int rule
    int count
    int arguments[3]
    int dtype
    int output  # or -1
    int register  # if it is no output
    uint64_t donors  # the inputs that no later instruction reads

cdef struct Extent:
    int rank
    int axes  # a bit for each that is longer than 1, from the innermost

cdef struct Place:
    char* data
    int layout

cdef struct Program:
    int source_count
    int count
    int64_t block  # elements
    int64_t register_bytes
    int64_t cost
    int64_t items[2 * MOST]  # the bytes of each value's elements
    Source* sources
    Instruction* instructions

cdef struct Job:  # axes count from the innermost
    const Program* program
    Tensor** outputs
    int rank
    int64_t rows  # of a block
    int64_t dims[MAX_RANK]
    Place places[MOST]
    int64_t strides[MAX_RANK][MOST]  # in bytes


cdef inline bint cut_axis(const Cut* cut, int64_t length, int64_t* begin, int64_t* size) noexcept nogil:
    if cut.parts:
        size[0] = length // cut.parts
        begin[0] = cut.begin * size[0]
        return size[0] * cut.parts == length
    begin[0] = max(cut.begin + length, 0) if cut.begin < 0 else min(cut.begin, length)
    size[0] = (cut.end + length if cut.end < 0 else min(cut.end, length)) - begin[0]
    return size[0] > 0 and (cut.length < 0 or cut.length == length)


cdef inline bint place_source(Job* job, int k, const Tensor* tensor, Extent* extent) noexcept nogil:
    """Notes its strides along the axes of its extent, and widens the domain to it."""
    cdef const Cut* cut = &job.program.sources[k].cut
    cdef int back, rank = tensor.shape.rank, cut_back = -1
    cdef int64_t begin = 0, size, stride = job.program.items[k]
    if cut.least_rank:
        cut_back = -1 - cut.axis if cut.axis < 0 else rank - 1 - cut.axis
        if rank < cut.least_rank:
            return False
    extent[0] = Extent(rank, 0)
    while job.rank < rank:
        job.dims[job.rank] = 1
        job.rank += 1
    for back in range(rank):
        size = tensor.shape.dims[rank - 1 - back]
        if back == cut_back:
            if not cut_axis(cut, size, &begin, &size):
                return False
            job.places[k].data += begin * stride
        if size != 1:
            if job.dims[back] != 1 and job.dims[back] != size:
                return False
            job.dims[back] = size
            job.strides[back][k] = stride
            extent.axes |= 1 << back
        stride *= tensor.shape.dims[rank - 1 - back]
    return True


cdef inline bint place_sources(Job* job, const Call* call, Extent* extents) noexcept nogil:
    cdef const Source* source
    cdef const Tensor* tensor
    cdef uint64_t row_pickers = 0
    cdef int k
    job.rank = 0
    for k in range(job.program.source_count):
        source = &job.program.sources[k]
        tensor = call.inputs[source.input]
        job.places[k].data = tensor.data
        if tensor.dtype != source.dtype or tensor.size == 0:
            return False
        if source.picks_rows and tensor.shape.rank == 1:
            row_pickers |= <uint64_t>1 << k
        elif not place_source(job, k, tensor, &extents[k]):
            return False
    for k in range(job.program.source_count if row_pickers else 0):
        if row_pickers >> k & 1:  # such a vector lies along the outermost axis
            tensor = call.inputs[job.program.sources[k].input]
            if job.rank == 0 or tensor.size != job.dims[job.rank - 1]:
                return False
            extents[k] = Extent(job.rank, (tensor.size > 1) << (job.rank - 1))
            job.strides[job.rank - 1][k] = 1
    return True


cdef inline bint is_same(Extent a, Extent b) noexcept nogil:
    return a.rank == b.rank and a.axes == b.axes


cdef bint obeys_rule(const Job* job, const Call* call, const Instruction* instruction, Extent* extents) noexcept nogil:
    cdef int first = instruction.arguments[0]
    cdef Extent a = extents[first], b = extents[instruction.arguments[1]]
    if instruction.rule == IS_BIAS:
        return a.rank >= 2 and b.rank == 1 and a.axes & 1 == b.axes
    if instruction.rule == ALL_SAME:
        return is_same(a, b)
    if not is_same(b, extents[instruction.arguments[2]]):
        return False
    if a.rank == 0 or is_same(a, b):
        return True
    if first >= job.program.source_count or call.inputs[job.program.sources[first].input].shape.rank != 1:
        return False
    return job.program.sources[first].picks_rows and a.rank == b.rank and not a.axes & ~b.axes


cdef inline bint measure_results(const Job* job, const Call* call, Extent* extents) noexcept nogil:
    """A result that is smaller than the domain is computed again and again, so there may be only a few."""
    cdef const Instruction* instruction
    cdef Extent extent
    cdef int i, k, all_axes = 0
    cdef int64_t wasted = 0
    for i in range(job.rank):
        all_axes |= (job.dims[i] != 1) << i
    for i in range(job.program.count):
        instruction = &job.program.instructions[i]
        extent = extents[instruction.arguments[0]]
        for k in range(1, instruction.count):
            extent.rank = max(extent.rank, extents[instruction.arguments[k]].rank)
            extent.axes |= extents[instruction.arguments[k]].axes
        extents[job.program.source_count + i] = extent
        if instruction.rule != BROADCASTS and not obeys_rule(job, call, instruction, extents):
            return False
        if extent.axes != all_axes:
            if instruction.output >= 0:
                return False
            wasted += instruction.loop.cost
    return 4 * wasted <= job.program.cost


cdef inline int make_output(Call* call, const Job* job, const Instruction* instruction, int rank) except -1 nogil:
    cdef Shape shape
    cdef int i
    cdef uint64_t donors = instruction.donors & call.expiring
    cdef double size = 1
    shape.rank = rank
    for i in range(rank):
        shape.dims[i] = job.dims[rank - 1 - i]
        size *= shape.dims[i]
    for i in range(call.input_count if donors else 0):
        if donors >> i & 1 and call.inputs[i].size == size and owns_input(call, i):
            return view_output(call, instruction.output, call.inputs[i], &shape, 0)
    new_output(call, instruction.output, instruction.dtype, &shape)
    return 0


cdef inline void collapse_axes(Job* job, const Extent* extents) noexcept nogil:
    """Drop the axes of size 1, and merge those that every source walks as one. At least two are left."""
    cdef int back, k, rank = 0, count = job.program.source_count
    cdef bint merges
    for back in range(job.rank):
        if job.dims[back] == 1:
            continue
        merges = rank > 0
        for k in range(count):
            job.strides[rank][k] = job.strides[back][k] if extents[k].axes >> back & 1 else 0
            merges = merges and job.strides[rank][k] == job.strides[rank - 1][k] * job.dims[rank - 1]
        if merges:
            job.dims[rank - 1] *= job.dims[back]
        else:
            job.dims[rank] = job.dims[back]
            rank += 1
    for back in range(rank, 2):
        job.dims[back] = 1
        for k in range(count):
            job.strides[back][k] = job.program.items[k]
    job.rank = max(rank, 2)


cdef inline void choose_layouts(Job* job) noexcept nogil:
    cdef int64_t width = job.dims[0], step, item
    cdef int k, layout
    job.rows = 1 if job.dims[1] == 1 else max(min(job.program.block // width, job.dims[1]), 1)
    for k in range(job.program.source_count):
        step, item = job.strides[0][k], job.program.items[k]
        layout = REPEATS if step == 0 else 0 if step == item else GATHERED
        if job.rows > 1 and job.strides[1][k] != step * width:
            layout |= GATHERED if width < SHORT_ROW else BY_ROWS
        job.places[k].layout = layout


cdef void gather(char* tile, const char* data, const Job* job, int k, int64_t rows, int64_t n) noexcept nogil:
    """Write out a block of the source."""
    cdef int64_t item = job.program.items[k], step = job.strides[0][k], row_step = job.strides[1][k], row, i
    if step == 0 and row_step == item:
        spread_column(tile, data, item, rows, n)
        return
    for row in range(rows if row_step else 1):
        if step == item and n * item > 16:
            memcpy(tile + row * n * item, data + row * row_step, n * item)
        elif item == 4:
            for i in range(n):
                (<int32_t*>tile)[row * n + i] = (<const int32_t*>(data + row * row_step + i * step))[0]
        else:
            for i in range(n):
                memcpy(tile + (row * n + i) * item, data + row * row_step + i * step, item)
    if not row_step and rows > 1:
        repeat_bytes(tile + n * item, tile, n * item, rows - 1)


cdef inline void run_loop(
    const Instruction* instruction, int64_t n, const char** at, int scalars, char* out, int64_t item
) noexcept nogil:
    cdef int chosen
    if instruction.count == 2:
        instruction.loop.binary[scalars](n, at[0], at[1], out)
    elif instruction.count == 1:
        instruction.loop.unary(n, at[0], out)
    elif not scalars & 1:
        instruction.loop.select(n, <const uint8_t*>at[0], at[1], at[2], scalars >> 1, out)
    else:
        chosen = 1 if at[0][0] else 2
        if scalars >> chosen & 1:
            repeat_bytes(out, at[chosen], item, n)
        elif out != at[chosen]:
            memcpy(out, at[chosen], n * item)


cdef void run_strided(
    const Job* job, int i, const Place* places, int64_t rows, int64_t n, char* tiles
) noexcept nogil:
    """An instruction whose arguments need more than one call of its loop."""
    cdef const Program* program = job.program
    cdef const Instruction* instruction = &program.instructions[i]
    cdef const char* at[3]
    cdef int64_t row_steps[3]
    cdef int64_t row, item = program.items[program.source_count + i]
    cdef char* out = places[program.source_count + i].data
    cdef int a, k, scalars = 0, layouts = 0
    cdef bint all_repeat  # no loop has a form for that
    for a in range(instruction.count):
        k = instruction.arguments[a]
        all_repeat = scalars | (places[k].layout & REPEATS) << a == (1 << instruction.count) - 1
        if places[k].layout & GATHERED or all_repeat:
            at[a], row_steps[a] = tiles + a * program.register_bytes, n * program.items[k]
            gather(<char*>at[a], places[k].data, job, k, rows, n)
        else:
            at[a], row_steps[a] = places[k].data, job.strides[1][k] if places[k].layout else n * program.items[k]
            scalars |= (places[k].layout & REPEATS) << a
            layouts |= places[k].layout
    if not layouts & BY_ROWS:
        n, rows = n * rows, 1
    for row in range(rows):
        run_loop(instruction, n, at, scalars, out + row * n * item, item)
        for a in range(instruction.count):
            at[a] += row_steps[a]


cdef void run_block(const Job* job, Place* places, int64_t position, int64_t rows, int64_t n) noexcept nogil:
    """`places` has the sources, and gets the results."""
    cdef char pool[POOL_BYTES + 64]
    cdef char* registers = <char*>((<uintptr_t>pool + 63) & ~<uintptr_t>63)
    cdef const Program* program = job.program
    cdef const Instruction* instruction
    cdef const char* at[3]
    cdef char* out
    cdef int i, a, scalars, layouts
    cdef int64_t item
    for i in range(program.count):
        instruction, item = &program.instructions[i], program.items[program.source_count + i]
        if instruction.output >= 0:
            out = job.outputs[instruction.output].data + position * item
        else:
            out = registers + instruction.register * program.register_bytes
        places[program.source_count + i].data = out
        places[program.source_count + i].layout = 0
        scalars = layouts = 0
        for a in range(instruction.count):
            at[a] = places[instruction.arguments[a]].data
            layouts |= places[instruction.arguments[a]].layout
            scalars |= places[instruction.arguments[a]].layout << a
        if layouts > REPEATS or scalars == (1 << instruction.count) - 1:
            run_strided(job, i, places, rows, n, registers)
        else:
            run_loop(instruction, rows * n, at, scalars, out, item)


cdef inline int64_t pieces(int64_t length, int64_t piece) noexcept nogil:
    return 1 if length <= piece else (length + piece - 1) // piece


cdef void run_blocks(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>opaque
    cdef Place places[2 * MOST]
    cdef int64_t index[MAX_RANK]
    cdef int64_t steps[MAX_RANK]
    cdef int64_t position, count, rest = begin
    cdef int axis, k
    for axis in range(job.rank):
        steps[axis] = job.program.block if axis == 0 else job.rows if axis == 1 else 1
        count = pieces(job.dims[axis], steps[axis])
        index[axis] = rest % count * steps[axis]
        rest //= count
    for _ in range(end - begin):
        position = 0
        memcpy(places, job.places, job.program.source_count * sizeof(Place))
        for axis in range(job.rank - 1, -1, -1):
            position = position * job.dims[axis] + index[axis]
            for k in range(job.program.source_count):
                places[k].data += index[axis] * job.strides[axis][k]
        run_block(job, places, position, min(steps[1], job.dims[1] - index[1]), min(steps[0], job.dims[0] - index[0]))
        for axis in range(job.rank):  # carry, as an odometer does
            index[axis] += steps[axis]
            if index[axis] < job.dims[axis]:
                break
            index[axis] = 0


@cython.final
cdef class Fused(Kernel):
    """ops/math/fused.py makes its arguments."""

    cdef Program program

    def __init__(self, list sources, list instructions, int registers):
        cdef Program* program = &self.program
        cdef int i
        cdef int64_t widest = 1
        if max(len(sources), len(instructions), registers) > MOST:
            raise ValueError("the program is too long")
        program.source_count, program.count = len(sources), len(instructions)
        program.sources = <Source*>PyMem_Calloc(program.source_count, sizeof(Source))
        program.instructions = <Instruction*>PyMem_Calloc(program.count, sizeof(Instruction))
        if program.sources == NULL or program.instructions == NULL:
            raise MemoryError
        for i in range(program.source_count):
            self.set_source(&program.sources[i], sources[i])
            program.items[i] = item_size(program.sources[i].dtype)
        for i in range(program.count):
            self.set_instruction(&program.instructions[i], instructions[i])
            program.items[program.source_count + i] = item_size(program.instructions[i].dtype)
            program.cost += program.instructions[i].loop.cost
        for i in range(program.source_count + program.count):
            widest = max(widest, program.items[i])
        program.block = min((POOL_BYTES // (TILES + registers) - SLACK) // widest // 64 * 64, LONGEST_BLOCK)
        program.register_bytes = program.block * widest + SLACK

    def __dealloc__(self):
        PyMem_Free(self.program.sources)
        PyMem_Free(self.program.instructions)

    cdef int set_source(self, Source* source, tuple given) except -1:
        cdef Cut* cut = &source.cut
        source.input, source.dtype, source.picks_rows = given[0], given[1], given[2]
        if given[3] is not None:
            cut.axis, cut.least_rank, cut.begin, cut.end, cut.parts, cut.length = given[3]
        return 0

    cdef int set_instruction(self, Instruction* instruction, tuple given) except -1:
        name, operand_dtype, instruction.dtype, rule, arguments, output, register, instruction.donors = given
        if not find_loop(name, operand_dtype, instruction.dtype, &instruction.loop):
            raise ValueError(f"there is no such loop of {name}")
        instruction.rule, instruction.count = RULES[rule], len(arguments)
        instruction.output, instruction.register = output, TILES + register
        for i in range(instruction.count):
            instruction.arguments[i] = arguments[i]
        return 0

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Program* program = &self.program
        cdef Extent extents[2 * MOST]
        cdef Place places[2 * MOST]
        cdef Job job
        cdef int i
        job.program, job.outputs = program, call.outputs
        if not place_sources(&job, call, extents) or not measure_results(&job, call, extents):
            return DECLINED
        for i in range(program.count):
            if program.instructions[i].output >= 0:
                make_output(call, &job, &program.instructions[i], extents[program.source_count + i].rank)
        collapse_axes(&job, extents)
        choose_layouts(&job)
        cdef int64_t vectors, count = pieces(job.dims[0], program.block) * pieces(job.dims[1], job.rows)
        for i in range(2, job.rank):
            count *= job.dims[i]
        if count > 1:
            vectors = call.outputs[0].size // count // 16 + 4
            parallel_for(call.threads, count, program.cost * vectors, run_blocks, &job)
            return DONE
        for i in range(program.source_count):
            places[i] = job.places[i]
        run_block(&job, places, 0, job.dims[1], job.dims[0])
        return DONE
