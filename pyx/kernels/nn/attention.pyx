"""Attention as one step, over operands that stay where they lie.

Each operand is seen, through an order of its axes, as a batch of matrices, and the batches broadcast. One matrix of
each is a head. Threads share the tiles of queries of all heads; simd/attention.c computes a tile.
"""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memset

from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.kernel cimport DONE, Call, Kernel, new_output, scratch
from tailrace._core.runtime.tensor cimport BOOL, FLOAT32, MAX_RANK, Shape, Tensor, checked_product, fail
from tailrace._core.runtime.threads cimport parallel_for
from tailrace._core.runtime.watch cimport poll_kernel

from enum import IntEnum


cdef extern from "simd/attention.h" nogil:
    enum:
        QUERY_TILE, FEW_QUERIES, MOST_STAGES, QUERY, KEY, VALUE, MASKS, OUTPUT, EXTENTS, OPERANDS, STAGE_KEEP

    const char* STAGE_NAMES

    ctypedef struct Stage:
        int kind
        float fill

    ctypedef struct Extent:
        int64_t begin, end

    ctypedef struct Attention:
        int64_t queries, keys, depth, width
        float query_factor, score_factor, total
        int stage_count, softmax_at
        Stage stages[MOST_STAGES]
        int64_t row_steps[OPERANDS]
        int64_t column_steps[OPERANDS]

    ctypedef struct Head:
        char* data[OPERANDS]

    ctypedef struct Workspace:
        float* floats
        const char* packed_keys
        const char* packed_values

    ctypedef struct AttentionKernels:
        int64_t (*workspace_floats)(const Attention*) noexcept nogil
        Extent (*find_extent)(const Attention*, const Head*, int64_t, Workspace*) noexcept nogil
        void (*attend)(const Attention*, const Head*, int64_t, Workspace*) noexcept nogil

    const AttentionKernels* attention_kernels(int isa)


StageKind = IntEnum("StageKind", STAGE_NAMES.decode(), start=0, module=__name__)
STAGE_LIMIT = MOST_STAGES

cdef enum:
    COLUMNS, ROWS, BATCH  # axes are counted from the last here

cdef enum:
    NEW_AXIS = -1
    FEWEST_SKIPPED = 32  # with fewer keys, finding those that a mask empties costs more than it saves

cdef struct View:  # ops/nn/attention.py describes it
    int rank  # -1 for the tensor's own axes
    int sources[MAX_RANK]
    int repeated_axis
    int64_t repeats
    bint broadcasts

cdef struct Operand:
    char* data
    int64_t item_bytes
    int rank
    int64_t dims[MAX_RANK]
    int64_t steps[MAX_RANK]  # in elements, and 0 along an axis that broadcasts
    const View* view

cdef struct Job:
    const AttentionKernels* kernels
    Attention attention
    Operand operands[OPERANDS]
    Shape space  # of the scores, from their last axis
    Shape masked  # the same, with 1 where no mask varies
    int64_t tiles  # of one head
    Workspace* workspaces


cdef int view_init(View* view, spec) except -1:
    view.rank = -1 if spec.order is None else len(spec.order)
    if view.rank > MAX_RANK:
        fail("a tensor has more than {} dimensions", MAX_RANK)
    for axis in range(view.rank):
        source = spec.order[view.rank - 1 - axis]
        view.sources[axis] = NEW_AXIS if source is None else source
    view.repeated_axis, view.repeats, view.broadcasts = -1 - spec.repeated_axis, spec.repeats, spec.broadcasts
    return 0


cdef int source_rank(const View* view) noexcept nogil:
    cdef int axis, rank = 0
    for axis in range(view.rank):
        rank += view.sources[axis] != NEW_AXIS
    return rank


cdef int look(Operand* operand, const View* view, char* data, int64_t item_bytes, const Shape* shape) except -1 nogil:
    """Axes that the tensor lacks have length 1."""
    cdef int64_t steps[MAX_RANK]
    cdef int64_t step = 1
    cdef int axis, source
    if view.rank >= 0 and shape.rank != source_rank(view):
        fail("an operand must have rank {}, but has rank {}", source_rank(view), shape.rank)
    for axis in range(shape.rank - 1, -1, -1):
        steps[axis] = step
        step *= shape.dims[axis]
    operand.data, operand.item_bytes, operand.view = data, item_bytes, view
    operand.rank = shape.rank if view.rank < 0 else view.rank
    for axis in range(MAX_RANK):
        operand.dims[axis], operand.steps[axis] = 1, 0
    for axis in range(operand.rank):
        source = shape.rank - 1 - axis if view.rank < 0 else view.sources[axis]
        if source != NEW_AXIS and shape.dims[source] != 1:
            operand.dims[axis], operand.steps[axis] = shape.dims[source], steps[source]
    if view.repeats > 1:
        operand.dims[view.repeated_axis] = checked_product(operand.dims[view.repeated_axis], view.repeats)
    return 0


cdef inline bint is_new(const Operand* operand, int axis) noexcept nogil:
    return axis < operand.view.rank and operand.view.sources[axis] == NEW_AXIS


cdef int widen(Shape* space, const Operand* operand, int first_axis) except -1 nogil:
    """Broadcast the space with the operand, from that axis on."""
    cdef int axis
    space.rank = max(space.rank, operand.rank)
    for axis in range(first_axis, operand.rank):
        if space.dims[axis] == 1:
            space.dims[axis] = operand.dims[axis]
        elif operand.dims[axis] != 1 and operand.dims[axis] != space.dims[axis]:
            fail("axes of lengths {} and {} do not broadcast", space.dims[axis], operand.dims[axis])
    return 0


cdef int require_batch(const Shape* space, const Operand* operand, const Operand* other) except -1 nogil:
    """For a product that does not broadcast. Axes that are new in either operand do not count."""
    cdef int axis
    if operand.view.broadcasts:
        return 0
    if operand.rank != space.rank:
        fail("a product's operands have the ranks {} and {}", space.rank, operand.rank)
    for axis in range(BATCH, space.rank):
        if operand.dims[axis] != space.dims[axis] and not is_new(operand, axis) and not is_new(other, axis):
            fail("a product's batches have the lengths {} and {}", space.dims[axis], operand.dims[axis])
    return 0


cdef void clear_space(Shape* space) noexcept nogil:
    cdef int axis
    space.rank = BATCH
    for axis in range(MAX_RANK):
        space.dims[axis] = 1


cdef int find_sizes(Job* job) except -1 nogil:
    """In the order of the graph's own nodes, each of which may broadcast the scores further."""
    cdef Attention* a = &job.attention
    cdef const Operand* query = &job.operands[QUERY]
    cdef const Operand* key = &job.operands[KEY]
    cdef const Operand* value = &job.operands[VALUE]
    cdef int stage
    if min(query.rank, key.rank, value.rank) < BATCH:
        fail("a product's operands must have at least 2 dimensions")
    if query.dims[COLUMNS] != key.dims[COLUMNS]:
        fail("queries of length {} do not fit keys of length {}", query.dims[COLUMNS], key.dims[COLUMNS])
    clear_space(&job.space)
    clear_space(&job.masked)
    widen(&job.space, query, ROWS)
    require_batch(&job.space, key, query)
    widen(&job.space, key, BATCH)
    cdef int64_t softmax_length = key.dims[ROWS]
    job.space.dims[COLUMNS] = softmax_length
    for stage in range(a.stage_count):
        widen(&job.space, &job.operands[MASKS + stage], COLUMNS)
        widen(&job.masked, &job.operands[MASKS + stage], COLUMNS)
        if stage < a.softmax_at:
            softmax_length = job.space.dims[COLUMNS]
    if value.dims[ROWS] != job.space.dims[COLUMNS]:
        fail("there are {} weights for {} values", job.space.dims[COLUMNS], value.dims[ROWS])
    require_batch(&job.space, value, value)
    widen(&job.space, value, BATCH)
    a.queries, a.keys = job.space.dims[ROWS], job.space.dims[COLUMNS]
    a.depth, a.width = query.dims[COLUMNS], value.dims[COLUMNS]
    a.total = a.keys if softmax_length == 1 else 1  # a later mask may have spread a single weight over many keys
    return 0


cdef int64_t count_heads(const Shape* space) noexcept nogil:
    cdef int64_t count = 1
    cdef int axis
    for axis in range(BATCH, space.rank):
        count *= space.dims[axis]
    return count


cdef void find_head(const Job* job, const Shape* space, int64_t number, Head* head) noexcept nogil:
    cdef const Operand* operand
    cdef int64_t index, own
    cdef int axis, i
    for i in range(OPERANDS):
        head.data[i] = job.operands[i].data
    for axis in range(BATCH, space.rank):
        index = number % space.dims[axis]
        number //= space.dims[axis]
        for i in range(OPERANDS):
            operand = &job.operands[i]
            if operand.data != NULL:
                own = index // operand.view.repeats if axis == operand.view.repeated_axis else index
                head.data[i] += own * operand.steps[axis] * operand.item_bytes


cdef void find_extents(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef Extent* extents = <Extent*>job.operands[EXTENTS].data
    cdef int64_t row, rows = job.masked.dims[ROWS]
    cdef Head head
    for row in range(begin, end):
        if row == begin or row % rows == 0:
            find_head(job, &job.masked, row // rows, &head)
        extents[row] = job.kernels.find_extent(&job.attention, &head, row % rows, &job.workspaces[worker])


cdef void attend_tiles(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef int64_t tile
    cdef Head head
    for tile in range(begin, end):
        if tile == begin or tile % job.tiles == 0:
            find_head(job, &job.space, tile // job.tiles, &head)
        job.kernels.attend(&job.attention, &head, tile % job.tiles * QUERY_TILE, &job.workspaces[worker])


cdef bint may_empty_keys(const Job* job) noexcept nogil:
    """Whether it is worth a pass over the masks to look for such keys: a bool mask, or one that heads share."""
    cdef const Attention* a = &job.attention
    cdef int stage
    if job.masked.dims[COLUMNS] < FEWEST_SKIPPED or a.queries <= FEW_QUERIES:
        return False
    for stage in range(a.softmax_at):
        if a.stages[stage].kind >= STAGE_KEEP:
            return True
    return count_heads(&job.masked) * job.masked.dims[ROWS] < count_heads(&job.space) * a.queries


cdef int make_workspaces(Call* call, Job* job, int workers) except -1 nogil:
    cdef const Attention* a = &job.attention
    cdef int worker
    checked_product(a.keys + 2 * QUERY_TILE, 4 * (a.depth + a.width + 2 * QUERY_TILE))  # bounds the next line
    cdef int64_t size = job.kernels.workspace_floats(a)
    cdef float* floats = <float*>scratch(call, size, workers * sizeof(float))
    job.workspaces = <Workspace*>scratch(call, workers, sizeof(Workspace))
    for worker in range(workers):
        job.workspaces[worker].floats = floats + worker * size
        job.workspaces[worker].packed_keys = job.workspaces[worker].packed_values = NULL
    return 0


@cython.final
cdef class Attend(Kernel):
    """From an ops.nn.attention.Attention. The inputs are the query, the key, the value, and a mask for each stage."""

    cdef const AttentionKernels* kernels
    cdef Attention settings
    cdef View views[OPERANDS]
    cdef bint merges_heads

    def __init__(self, spec):
        cdef int i
        if len(spec.stages) > MOST_STAGES:
            fail("attention has more than {} stages", MOST_STAGES)
        self.kernels, self.merges_heads = attention_kernels(current_isa()), spec.merges_heads
        self.settings.query_factor, self.settings.score_factor = spec.query_factor, spec.score_factor
        self.settings.stage_count, self.settings.softmax_at = len(spec.stages), spec.softmax_at
        view_init(&self.views[QUERY], spec.query)
        view_init(&self.views[KEY], spec.key)
        view_init(&self.views[VALUE], spec.value)
        view_init(&self.views[OUTPUT], spec.output)
        self.views[EXTENTS].rank, self.views[EXTENTS].repeats = -1, 1
        for i in range(self.settings.stage_count):
            stage = spec.stages[i]
            self.settings.stages[i].kind, self.settings.stages[i].fill = stage.kind, stage.fill
            view_init(&self.views[MASKS + i], stage.mask)

    cdef int take_inputs(self, Call* call, Job* job) except -1 nogil:
        cdef const Tensor* tensor
        cdef bint is_bool
        cdef int i
        if call.input_count != MASKS + self.settings.stage_count:
            fail("attention needs one mask for each stage")
        for i in range(OPERANDS):
            job.operands[i].data = NULL
        for i in range(call.input_count):
            tensor = call.inputs[i]
            is_bool = i >= MASKS and self.settings.stages[i - MASKS].kind >= STAGE_KEEP
            if tensor.dtype != (BOOL if is_bool else FLOAT32):
                fail("the inputs' dtypes differ")
            look(&job.operands[i], &self.views[i], tensor.data, 1 if is_bool else sizeof(float), &tensor.shape)
        return 0

    cdef int make_output(self, Call* call, Job* job) except -1 nogil:
        cdef const View* view = &self.views[OUTPUT]
        cdef Shape shape, stated
        cdef int axis, source
        if view.rank >= 0 and view.rank != job.space.rank:
            fail("the result must have rank {}, but has rank {}", view.rank, job.space.rank)
        shape.rank = job.space.rank if view.rank < 0 else source_rank(view)
        for axis in range(job.space.rank):
            source = shape.rank - 1 - axis if view.rank < 0 else view.sources[axis]
            if source != NEW_AXIS:
                shape.dims[source] = job.attention.width if axis == COLUMNS else job.space.dims[axis]
        stated = shape
        if self.merges_heads:
            stated.rank -= 1
            stated.dims[0] = checked_product(shape.dims[0], shape.dims[1])
            for axis in range(1, stated.rank):
                stated.dims[axis] = shape.dims[axis + 1]
        return look(&job.operands[OUTPUT], view, new_output(call, 0, FLOAT32, &stated), sizeof(float), &shape)

    cdef int skip_empty_keys(self, Call* call, Job* job, int workers) except -1 nogil:
        """Work out an extent for each row of the masks. They broadcast like one more operand."""
        cdef int64_t rows = count_heads(&job.masked) * job.masked.dims[ROWS]
        cdef char* extents = <char*>scratch(call, rows, sizeof(Extent))
        cdef Shape shape
        cdef int axis
        shape.rank = job.masked.rank
        for axis in range(shape.rank):
            shape.dims[shape.rank - 1 - axis] = 1 if axis == COLUMNS else job.masked.dims[axis]
        look(&job.operands[EXTENTS], &self.views[EXTENTS], extents, sizeof(Extent), &shape)
        job.attention.row_steps[EXTENTS] = job.operands[EXTENTS].steps[ROWS]
        parallel_for(workers, rows, 100 + job.attention.keys, find_extents, job)
        return poll_kernel()

    cdef int run(self, Call* call) except -1 nogil:
        cdef Job job
        cdef Attention* a = &job.attention
        cdef int i
        job.kernels, job.attention = self.kernels, self.settings
        self.take_inputs(call, &job)
        find_sizes(&job)
        self.make_output(call, &job)
        if call.outputs[0].size == 0 or a.keys == 0:
            memset(call.outputs[0].data, 0, call.outputs[0].size * sizeof(float))
            return DONE
        for i in range(OPERANDS):
            if job.operands[i].data != NULL:
                a.row_steps[i], a.column_steps[i] = job.operands[i].steps[ROWS], job.operands[i].steps[COLUMNS]

        job.tiles = (a.queries + QUERY_TILE - 1) // QUERY_TILE
        cdef int64_t heads = count_heads(&job.space)
        cdef int workers = <int>min(<int64_t>call.threads, heads * job.tiles)
        make_workspaces(call, &job, workers)
        if may_empty_keys(&job):
            self.skip_empty_keys(call, &job, workers)
        cdef int64_t query_cost = 50 + a.keys * (a.depth + a.width + 16) // 16
        parallel_for(workers, heads * job.tiles, (min(a.queries, QUERY_TILE) + 2) * query_cost, attend_tiles, &job)
        call.flops += checked_product(2 * heads * a.queries, a.keys * (a.depth + a.width))
        return DONE
