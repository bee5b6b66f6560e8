"""A block of tiles is transformed, multiplied place by place, and transformed back, while it stays in the cache."""

from tailrace._core.kernels.nn.layer cimport Epilogue, Gemm, Target, aim, layer_flops, plain_epilogue
from tailrace._core.kernels.nn.window cimport Axis
from tailrace._core.runtime.kernel cimport scratch
from tailrace._core.runtime.tensor cimport checked_product
from tailrace._core.runtime.threads cimport parallel_for

cdef enum:
    MOST_TILES = 72  # of a block
    BLOCK_FLOATS = 48 << 10
    LARGE_TILE_WEIGHTS = 8192  # of one tap; beyond that, four times the weights cost more than they save
    TRANSFORM_COST = 7  # in multiplications, for each place and channel


cdef inline bint is_plain(const Axis* axis) noexcept nogil:
    return axis.size == 3 and axis.stride == 1 and axis.dilation == 1


cdef inline int64_t over(int64_t count, int64_t each) noexcept nogil:
    return (count + each - 1) // each


cdef int winograd_tile(const Layer* layer) noexcept nogil:
    cdef int64_t tiles, height = layer.window.height.output, width = layer.window.width.output
    cdef double product = <double>layer.inputs * layer.outputs, cost, least = 0.8 * 9 * height * width * product
    cdef int tile, best = 0
    if layer.window.rank != 2 or not is_plain(&layer.window.height) or not is_plain(&layer.window.width):
        return 0
    for tile in range(2, 5 if product <= LARGE_TILE_WEIGHTS else 3, 2):
        tiles = over(height, tile) * over(width, tile)
        cost = (tile + 2) * (tile + 2) * (<double>tiles + 4) * (
            product + TRANSFORM_COST * (layer.inputs + layer.outputs)
        )
        if cost < least and min(layer.inputs, layer.outputs) >= 16:
            least, best = cost, tile
    return best


cdef inline int64_t padded(const Layer* layer, int64_t channels) noexcept nogil:
    return over(channels, layer.kernels.lanes) * layer.kernels.lanes


cdef inline int count_places(const Layer* layer) noexcept nogil:
    return (layer.tile + 2) * (layer.tile + 2)


cdef int64_t winograd_shape(Layer* layer, int64_t inputs, int64_t outputs) except -1 nogil:
    layer.inputs, layer.outputs, layer.groups, layer.depthwise = inputs, outputs, 1, False
    layer.panels = layer.kernels.count_panels(inputs, padded(layer, outputs))
    return checked_product(checked_product(inputs, padded(layer, outputs)), count_places(layer))


cdef void winograd_pack(
    Layer* layer, float* packed, const float* source, const float* scales, float* spare
) noexcept nogil:
    cdef int place
    layer.weights = packed
    for place in range(count_places(layer)):
        layer.kernels.winograd_filter(spare, source, layer.inputs * layer.outputs, layer.tile, place)
        layer.kernels.pack(packed, spare, layer.inputs, layer.outputs, layer.outputs, 1, scales, layer.panels)
        packed += layer.inputs * padded(layer, layer.outputs)


cdef struct Job:
    const Layer* layer
    const Image* source
    const Image* target
    const Image* residual
    Epilogue plain
    const float* zeros
    int64_t down  # tiles
    int64_t across
    int64_t tiles
    int64_t blocks
    int64_t floats  # of one tile: its inputs at each place, then its sums
    int64_t floats_each
    float* memory


cdef void spread_tile(const Job* job, int64_t index, float* out) noexcept nogil:
    cdef const Layer* layer = job.layer
    cdef const float* pixels[36]
    cdef const float* image = job.source.data + index // (job.down * job.across) * job.source.batch
    cdef int64_t y, x, place = 0
    cdef int64_t top = index // job.across % job.down * layer.tile - layer.window.height.before
    cdef int64_t left = index % job.across * layer.tile - layer.window.width.before
    for y in range(top, top + layer.tile + 2):
        for x in range(left, left + layer.tile + 2):
            if 0 <= y < layer.window.height.input and 0 <= x < layer.window.width.input:
                pixels[place] = image + y * job.source.row + x * job.source.pixel
            else:
                pixels[place] = job.zeros
            place += 1
    layer.kernels.winograd_input(out, padded(layer, layer.inputs), pixels, layer.inputs, layer.tile)


cdef void collect_tile(const Job* job, int64_t index, const float* sums) noexcept nogil:
    cdef const Layer* layer = job.layer
    cdef Target[4] rows
    cdef int64_t image = index // (job.down * job.across)
    cdef int64_t top = index // job.across % job.down * layer.tile, left = index % job.across * layer.tile
    cdef int y, height = <int>min(layer.window.height.output - top, layer.tile)
    cdef int width = <int>min(layer.window.width.output - left, layer.tile)
    for y in range(height):
        aim(&rows[y], job.target, job.residual, image * layer.window.height.output + top + y, left)
    layer.kernels.winograd_output(
        sums, padded(layer, layer.outputs), layer.outputs, &layer.epilogue, rows, height, width, layer.tile
    )


cdef void run_blocks(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>opaque
    cdef const Layer* layer = job.layer
    cdef float* memory = job.memory + worker * job.floats_each
    cdef const float* tiles[MOST_TILES]
    cdef int64_t block, i, first, count, offset, place
    cdef int64_t inputs = padded(layer, layer.inputs), outputs = padded(layer, layer.outputs)
    cdef float* sums = memory + count_places(layer) * inputs
    cdef Gemm gemm = Gemm(NULL, &offset, 1, layer.inputs, outputs, 0, layer.panels, &job.plain, NULL, NULL)
    cdef Target target = Target(NULL, NULL, job.floats, 0, 0)
    for block in range(begin, end):
        first = job.tiles * block // job.blocks
        count = job.tiles * (block + 1) // job.blocks - first
        for i in range(count):
            tiles[i] = memory + i * job.floats
            spread_tile(job, first + i, memory + i * job.floats)
        for place in range(count_places(layer)):
            gemm.weights, offset = layer.weights + place * layer.inputs * outputs, place * inputs
            target.out = sums + place * outputs
            layer.kernels.gemm(&gemm, tiles, count, &target, 0, layer.panels)
        for i in range(count):
            collect_tile(job, first + i, sums + i * job.floats)


cdef int winograd_run(
    Call* call, const Layer* layer, int64_t batch, const Image* source, const Image* target, const Image* residual
) except -1 nogil:
    cdef Job job
    job.layer, job.source, job.target, job.residual = layer, source, target, residual
    job.down, job.across = over(layer.window.height.output, layer.tile), over(layer.window.width.output, layer.tile)
    job.tiles = batch * job.down * job.across
    if not job.tiles:
        return 0
    call.flops += layer_flops(layer, batch)
    plain_epilogue(call, &job.plain, max(layer.inputs, layer.outputs))
    job.zeros = job.plain.bias
    # The odd line keeps the tiles out of each other's sets in the cache.
    job.floats = count_places(layer) * (padded(layer, layer.inputs) + padded(layer, layer.outputs)) + 16
    cdef int64_t weights = count_places(layer) * layer.inputs * layer.outputs
    cdef int64_t most = MOST_TILES if weights > 2 * BLOCK_FLOATS else min(
        max(BLOCK_FLOATS // job.floats, 12), MOST_TILES
    )
    job.blocks = min(over(over(job.tiles, most), call.threads) * call.threads, job.tiles)
    job.floats_each = checked_product(job.floats, over(job.tiles, job.blocks))
    job.memory = <float*>scratch(call, checked_product(job.floats_each, call.threads), sizeof(float))
    parallel_for(call.threads, job.blocks, weights * (job.tiles // job.blocks) // layer.kernels.lanes, run_blocks, &job)
    return 0
