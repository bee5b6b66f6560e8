"""A block of tiles is transformed, multiplied place by place, and transformed back, while it stays in the cache.

The weights are one packed matrix for each place. In a worker's memory, a tile has a row of inputs for each place, and
then a row of sums for each. So the product at one place is a plain GEMM, whose pixels are the block's tiles.

The transforms would spread one NaN over its whole tile, and make NaN of an infinity. Such tiles go the plain way.
"""

from libc.math cimport isfinite
from libc.string cimport memchr, memset

from tailrace._core.kernels.nn.layer cimport (
    PATH_WINOGRAD,
    Epilogue,
    Gemm,
    Target,
    aim,
    layer_flops,
    layer_rows,
    layer_scratch,
    note_path,
    plain_epilogue,
)
from tailrace._core.kernels.nn.window cimport Axis
from tailrace._core.runtime.kernel cimport scratch
from tailrace._core.runtime.tensor cimport checked_product
from tailrace._core.runtime.threads cimport parallel_for
from tailrace._core.runtime.watch cimport should_stop

cdef enum:
    MOST_TILES = 72  # of a block
    BLOCK_FLOATS = 48 << 10
    LARGE_TILE_WEIGHTS = 8192  # of one tap; beyond that, four times the weights cost more than they save
    TRANSFORM_COST = 7  # in multiplications, for each place and channel


cdef inline bint is_plain(const Axis* axis) noexcept nogil:
    return axis.size == 3 and axis.stride == 1 and axis.dilation == 1


cdef inline int64_t over(int64_t count, int64_t each) noexcept nogil:
    return (count + each - 1) // each


cdef bint winograd_may_suit(const Layer* layer) noexcept nogil:
    if layer.window.rank != 2 or min(layer.inputs, layer.outputs) < 16:
        return False
    return is_plain(&layer.window.height) and is_plain(&layer.window.width)


cdef int winograd_tile(const Layer* layer) noexcept nogil:
    cdef int64_t tiles, height = layer.window.height.output, width = layer.window.width.output
    cdef double cost, product = <double>layer.inputs * layer.outputs
    cdef double each_place = product + TRANSFORM_COST * (layer.inputs + layer.outputs)
    cdef double least = 0.8 * 9 * height * width * product
    cdef int tile, best = 0
    cdef int largest = 4 if product <= LARGE_TILE_WEIGHTS else 2
    if not winograd_may_suit(layer):
        return 0
    for tile in range(2, largest + 1, 2):
        tiles = over(height, tile) * over(width, tile)
        cost = (tile + 2) * (tile + 2) * (<double>tiles + 4) * each_place
        if cost < least:
            least, best = cost, tile
    return best


cdef inline int64_t padded(const Layer* layer, int64_t channels) noexcept nogil:
    return over(channels, layer.kernels.lanes) * layer.kernels.lanes


cdef inline int count_places(const Layer* layer) noexcept nogil:
    return (layer.tile + 2) * (layer.tile + 2)


cdef int64_t winograd_shape(Layer* layer, int64_t inputs, int64_t outputs) except -1 nogil:
    layer.inputs, layer.outputs = inputs, outputs
    layer.groups = 1
    layer.depthwise = False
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
    char* left_out  # for each tile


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


cdef inline bint has_finite_input(const Layer* layer, const float* sums) noexcept nogil:
    """Each pixel of a tile goes into one of its corner places, and there into every channel. So four sums tell."""
    cdef int64_t side = layer.tile + 2
    cdef int64_t right = (side - 1) * padded(layer, layer.outputs)
    cdef int64_t bottom = side * right
    return isfinite(sums[0] + sums[right] + sums[bottom] + sums[bottom + right])


cdef void collect_tile(const Job* job, int64_t index, const float* sums) noexcept nogil:
    cdef const Layer* layer = job.layer
    cdef Target[4] rows
    cdef int64_t image = index // (job.down * job.across)
    cdef int64_t top = index // job.across % job.down * layer.tile, left = index % job.across * layer.tile
    cdef int y, height = <int>min(layer.window.height.output - top, layer.tile)
    cdef int width = <int>min(layer.window.width.output - left, layer.tile)
    if not has_finite_input(layer, sums):
        job.left_out[index] = True
        return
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
            if should_stop():
                return
            gemm.weights = layer.weights + place * layer.inputs * outputs
            offset = place * inputs
            target.out = sums + place * outputs
            layer.kernels.gemm(&gemm, tiles, count, &target, 0, layer.panels)
        for i in range(count):
            collect_tile(job, first + i, sums + i * job.floats)


cdef int winograd_run(
    Call* call,
    const Layer* layer,
    const char** left_out,
    int64_t batch,
    const Image* source,
    const Image* target,
    const Image* residual,
) except -1 nogil:
    cdef Job job
    job.layer = layer
    job.source = source
    job.target = target
    job.residual = residual
    job.down = over(layer.window.height.output, layer.tile)
    job.across = over(layer.window.width.output, layer.tile)
    job.tiles = batch * job.down * job.across
    if not job.tiles:
        return False
    call.flops += layer_flops(layer, batch)
    note_path(layer, PATH_WINOGRAD)
    plain_epilogue(call, &job.plain, max(layer.inputs, layer.outputs))
    job.zeros = job.plain.bias
    job.left_out = <char*>memset(scratch(call, job.tiles, 1), 0, job.tiles)
    # The odd line keeps the tiles out of each other's sets in the cache.
    job.floats = count_places(layer) * (padded(layer, layer.inputs) + padded(layer, layer.outputs)) + 16
    cdef int64_t weights = count_places(layer) * layer.inputs * layer.outputs
    cdef int64_t most = MOST_TILES
    if weights <= 2 * BLOCK_FLOATS:
        most = min(max(BLOCK_FLOATS // job.floats, 12), MOST_TILES)
    job.blocks = min(over(over(job.tiles, most), call.threads) * call.threads, job.tiles)
    job.floats_each = checked_product(job.floats, over(job.tiles, job.blocks))
    job.memory = <float*>scratch(call, checked_product(job.floats_each, call.threads), sizeof(float))
    parallel_for(call.threads, job.blocks, weights * (job.tiles // job.blocks) // layer.kernels.lanes, run_blocks, &job)
    left_out[0] = job.left_out
    return memchr(job.left_out, True, job.tiles) != NULL


cdef int64_t narrow_axis(Axis* axis, int64_t begin, int64_t end) noexcept nogil:
    """Keep only the outputs [begin, end). Gives the number of inputs before the first that they read."""
    cdef int64_t skipped = min(max(begin - axis.before, 0), axis.input)
    axis.output = min(end, axis.output) - begin
    axis.before = max(axis.before - begin, 0)
    axis.input -= skipped
    return skipped


cdef Image image_from(const Image* images, int64_t index, int64_t y, int64_t x) noexcept nogil:
    cdef Image part = images[0]
    part.data += index * part.batch + y * part.row + x * part.pixel
    return part


cdef int winograd_mend(
    Call* call,
    const Layer* plain,
    int tile,
    const char* left_out,
    int64_t batch,
    const Image* source,
    const Image* target,
    const Image* residual,
) except -1 nogil:
    """Each run of neighbouring tiles is a small convolution of its own."""
    cdef int64_t down = over(plain.window.height.output, tile)
    cdef int64_t across = over(plain.window.width.output, tile)
    cdef char* memory = <char*>scratch(call, 1, layer_scratch(plain))
    cdef int64_t row, image, top, first, end, y, x
    cdef Layer part
    cdef Image inputs, outputs, added
    for row in range(batch * down):
        image = row // down
        top = row % down * tile
        first = 0
        while first < across:
            end = first
            while end < across and left_out[row * across + end]:
                end += 1
            if end > first:
                part = plain[0]
                y = narrow_axis(&part.window.height, top, top + tile)
                x = narrow_axis(&part.window.width, first * tile, end * tile)
                inputs = image_from(source, image, y, x)
                outputs = image_from(target, image, top, first * tile)
                if residual != NULL:
                    added = image_from(residual, image, top, first * tile)
                layer_rows(
                    &part, &inputs, &outputs, &added if residual != NULL else NULL, 0,
                    0, part.window.height.output, 0, part.panels, memory,
                )
            first = end + 1
    return 0
