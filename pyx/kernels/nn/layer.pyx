"""Convolution as an indirect GEMM: a pointer for each output pixel, and offsets from it to the window's rows.

Images are NHWC, so a row of the window is one run of floats, and nothing is copied to lay it out. Only padding needs
a copy: of a band of rows at a time, which stays in the cache. Pixels go to the micro-kernels in blocks. Threads share
the rows or, where there are few pixels, the panels of the weights. simd/layer_gemm.h describes the panels.
"""

from libc.string cimport memcpy, memset

from tailrace._core.kernels.nn.window cimport Axis, axis_reach
from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.kernel cimport scratch
from tailrace._core.runtime.tensor cimport checked_product
from tailrace._core.runtime.threads cimport parallel_for
from tailrace._core.runtime.watch cimport should_stop


cdef extern from "simd/layer.h" nogil:
    const LayerKernels* layer_kernels(int isa)

cdef enum:
    TILE_PIXELS = 24  # a multiple of every tile's height
    MOST_PIXELS = 24 * TILE_PIXELS  # of one GEMM
    FEW_PIXELS = 96
    CACHED_FLOATS = 64 << 10  # a fair share of the L2 cache
    BAND_FLOATS = 24 << 10
    POLLED_WORK = 1 << 23  # vector multiplications between two looks at the call's deadline: a few milliseconds
    PANEL_STEP = 3  # the kernel for one pixel takes this many panels at once


cdef const LayerKernels* current_kernels() except NULL:
    return layer_kernels(current_isa())


cdef inline int64_t window_taps(const Window* window) noexcept nogil:
    return window.depth.size * window.height.size * window.width.size


cdef inline int64_t group_floats(const Layer* layer) noexcept nogil:
    cdef int64_t lanes = layer.kernels.lanes
    return (layer.outputs // layer.groups + lanes - 1) // lanes * lanes * window_taps(&layer.window) * layer.inputs


cdef int64_t layer_shape(Layer* layer, int64_t inputs, int64_t outputs, int64_t groups) except -1 nogil:
    cdef int64_t depth = checked_product(window_taps(&layer.window), inputs)
    layer.depthwise = inputs == 1 and groups > 1 and layer.window.rank < 3
    if layer.depthwise:
        groups = 1
    layer.inputs, layer.outputs, layer.groups = inputs, outputs, groups
    checked_product(depth, outputs + checked_product(groups, layer.kernels.lanes))
    if layer.depthwise:
        layer.panels = (outputs + layer.kernels.lanes - 1) // layer.kernels.lanes
    else:
        layer.panels = layer.kernels.count_panels(depth, outputs // groups)
    return group_floats(layer) * groups


cdef void layer_pack(Layer* layer, float* packed, const float* source, const float* scales) noexcept nogil:
    cdef int64_t _group, columns = layer.outputs // layer.groups
    cdef int64_t depth = window_taps(&layer.window) * layer.inputs
    layer.weights = packed
    if layer.depthwise:
        layer.kernels.pack_depthwise(packed, source, depth, columns, columns, 1, scales, layer.panels)
        layer.multiplies_padding = not layer.kernels.all_finite(packed, group_floats(layer))
        return
    for _group in range(layer.groups):
        layer.kernels.pack(packed, source, depth, columns, layer.outputs, 1, scales, layer.panels)
        packed += group_floats(layer)
        source += columns
        if scales != NULL:
            scales += columns


cdef void layer_unpack(const Layer* layer, float* out) noexcept nogil:
    cdef int64_t group, columns = layer.outputs // layer.groups
    cdef int64_t depth = window_taps(&layer.window) * layer.inputs
    cdef const float* packed = layer.weights
    if layer.depthwise:
        layer.kernels.unpack_depthwise(packed, out, depth, columns, columns, layer.panels)
        return
    for group in range(layer.groups):
        layer.kernels.unpack(packed, out + group * columns, depth, columns, layer.outputs, layer.panels)
        packed += group_floats(layer)


cdef int plain_epilogue(Call* call, Epilogue* epilogue, int64_t channels) except -1 nogil:
    cdef void* bias = scratch(call, channels + CHANNEL_SLACK, sizeof(float))
    memset(epilogue, 0, sizeof(Epilogue))
    epilogue.bias = <float*>memset(bias, 0, (channels + CHANNEL_SLACK) * sizeof(float))
    return 0


cdef inline int64_t extent(const Axis* axis, int64_t outputs) noexcept nogil:
    """The inputs, padding included, that this many neighbouring outputs cover."""
    return (outputs - 1) * axis.stride + axis_reach(axis)


cdef inline bint is_padded(const Axis* axis) noexcept nogil:
    return axis.before > 0 or extent(axis, axis.output) > axis.input


cdef inline bint has_padding(const Window* window) noexcept nogil:
    return is_padded(&window.depth) or is_padded(&window.height) or is_padded(&window.width)


cdef inline int64_t band_rows(const Layer* layer) noexcept nogil:
    """How many output rows share one padded copy of their input."""
    cdef const Window* window = &layer.window
    cdef int64_t row = extent(&window.width, window.width.output) * layer.inputs * layer.groups * window.depth.size
    cdef int64_t pixels = MOST_PIXELS if group_floats(layer) > CACHED_FLOATS else FEW_PIXELS
    cdef int64_t rows = max(BAND_FLOATS // max(row * window.height.stride, 1), 2 * window.height.size)
    return min(max(rows, (pixels + window.width.output - 1) // window.width.output), window.height.output)


cdef int64_t layer_scratch(const Layer* layer) except -1 nogil:
    cdef const Window* window = &layer.window
    cdef int64_t floats = 0, pointers = window_taps(window) + MOST_PIXELS
    if not layer.depthwise and (window.height.size > 1 or has_padding(window)):
        floats = checked_product(extent(&window.width, window.width.output), layer.inputs * layer.groups)
        floats = checked_product(floats, window.depth.size)
        checked_product(floats, window.height.stride)
        floats = checked_product(floats, extent(&window.height, band_rows(layer)))
    return layer.spare_floats * 4 + ((pointers * 8 + floats * 4 + 127) & -64)


cdef int64_t row_cost(const Layer* layer) noexcept nogil:
    return layer.window.width.output * (group_floats(layer) * layer.groups + 4 * layer.outputs) // layer.kernels.lanes


cdef int64_t layer_flops(const Layer* layer, int64_t batch) noexcept nogil:
    cdef int64_t pixels = batch * layer.window.depth.output * layer.window.height.output * layer.window.width.output
    return 2 * pixels * layer.outputs * layer.inputs * window_taps(&layer.window)


cdef void depthwise_rows(
    const Layer* layer, const Image* source, const Image* target, const Image* residual, int64_t begin, int64_t end,
    const float** rows,
) noexcept nogil:
    cdef const Axis* height = &layer.window.height
    cdef const Axis* width = &layer.window.width
    cdef Target aimed
    cdef int64_t y, tap, at, first, count
    cdef Depthwise row = Depthwise(
        layer.weights, layer.outputs, source.pixel, height.size * width.size, width.size, width.stride,
        width.dilation, width.before, width.input, width.output, layer.multiplies_padding, &layer.epilogue,
    )
    for y in range(begin, end):
        if should_stop():
            return
        first = count = 0
        for tap in range(height.size):
            at = y * height.stride + tap * height.dilation - height.before
            if 0 <= at < height.input:
                rows[count] = image_row(source, at)
                count += 1
            elif layer.multiplies_padding:
                rows[count] = NULL
                count += 1
            elif at < 0:
                first += 1
        aim(&aimed, target, residual, y, 0)
        layer.kernels.depthwise(&row, rows, first if count else 0, count, &aimed)


cdef void copy_band(
    const Layer* layer, const Image* source, Image* band, int64_t depth, int64_t begin, int64_t end
) noexcept nogil:
    """Copy what the output rows [begin, end) read, with zeros for the padding."""
    cdef const Window* window = &layer.window
    cdef int64_t columns = extent(&window.width, window.width.output), rows = extent(&window.height, end - begin)
    cdef int64_t left = min(window.width.before, columns), kept = min(window.width.input, columns - left)
    cdef int64_t tap, z, index, y, x, channels = source.channels
    cdef float* row = band.data
    cdef const float* original
    band.channels = band.pixel = channels
    band.row = columns * channels
    band.ring = 0
    band.plane = rows * band.row
    for tap in range(window.depth.size):
        z = depth * window.depth.stride + tap * window.depth.dilation - window.depth.before
        for index in range(rows):
            y = begin * window.height.stride + index - window.height.before
            if 0 <= y < window.height.input and 0 <= z < window.depth.input:
                original = image_row(source, y) + z * source.plane
                memset(row, 0, left * channels * 4)
                if source.pixel == channels:
                    memcpy(row + left * channels, original, kept * channels * 4)
                else:
                    for x in range(kept):
                        memcpy(row + (left + x) * channels, original + x * source.pixel, channels * 4)
                memset(row + (left + kept) * channels, 0, (columns - left - kept) * channels * 4)
            else:
                memset(row, 0, band.row * 4)
            row += band.row


cdef void find_taps(
    const Layer* layer, const Image* source, int64_t plane, Gemm* gemm, int64_t* offsets
) noexcept nogil:
    """Neighbouring pixels of the window make one run where they touch in memory."""
    cdef const Window* window = &layer.window
    cdef int64_t z, y, x, columns = window.width.size, rows = window.height.size
    gemm.run, gemm.taps, gemm.offsets = layer.inputs, 0, offsets
    if columns == 1 or window.width.dilation * source.pixel == gemm.run:
        gemm.run, columns = gemm.run * columns, 1
        if window.height.dilation * source.row == gemm.run:
            gemm.run, rows = gemm.run * rows, 1
    if not gemm.run:
        return
    for z in range(window.depth.size):
        for y in range(rows):
            for x in range(columns):
                offsets[gemm.taps] = z * plane + y * window.height.dilation * source.row
                offsets[gemm.taps] += x * window.width.dilation * source.pixel
                gemm.taps += 1


cdef inline int64_t panels_at_once(const Layer* layer, const Gemm* gemm, int64_t pixels) noexcept nogil:
    """All of them, unless that would keep a call from stopping."""
    cdef double work = <double>pixels * gemm.taps * gemm.run * gemm.columns
    cdef double most = <double>POLLED_WORK * layer.kernels.lanes
    if work <= most:
        return layer.panels
    return (<int64_t>(layer.panels * most / work) // PANEL_STEP + 1) * PANEL_STEP


cdef bint multiply(
    const Layer* layer, Gemm* gemm, const float** pixels, int64_t count, const Target* target, int64_t first_panel,
    int64_t end_panel,
) noexcept nogil:
    """False if the call must stop."""
    cdef int64_t group, i, panel, stop
    cdef int64_t step = panels_at_once(layer, gemm, count)
    for group in range(layer.groups):
        gemm.weights = layer.weights
        gemm.column = 0
        if group:
            gemm.weights += group * group_floats(layer)
            gemm.column = group * gemm.columns
            for i in range(count):
                pixels[i] += layer.inputs
        panel = first_panel
        while panel < end_panel:
            if should_stop():
                return False
            stop = min(panel + step, end_panel)
            note_path(layer, layer.kernels.gemm(gemm, pixels, count, target, panel, stop))
            panel = stop
    return True


cdef inline int64_t rows_in_line(const Image* image, int64_t width, int64_t y, int64_t end) noexcept nogil:
    """The end of the rows from `y` on whose pixels are evenly spaced."""
    if image == NULL:
        return end
    if image.row != width * image.pixel:
        return y + 1
    return min(end, y - y % image.ring + image.ring) if image.ring else end


cdef inline int64_t block_pixels(const Layer* layer, int64_t total) noexcept nogil:
    """Weights that the cache holds meet a few pixels at a time. Others are read once for as many as it holds."""
    cdef int64_t most = 2 * FEW_PIXELS if layer.spare_floats else FEW_PIXELS
    cdef int64_t blocks, channels = min(layer.inputs * layer.groups, SLAB_DEPTH)
    if group_floats(layer) <= CACHED_FLOATS:
        return total if total <= most + most // 4 else most
    most = min(max(5 * CACHED_FLOATS // (2 * channels), most), MOST_PIXELS)
    blocks = (total + most - 1) // most
    return min((total + blocks * TILE_PIXELS - 1) // (blocks * TILE_PIXELS) * TILE_PIXELS, total)


cdef void layer_rows(
    const Layer* layer,
    const Image* source,
    const Image* target,
    const Image* residual,
    int64_t depth,
    int64_t begin,
    int64_t end,
    int64_t first_panel,
    int64_t end_panel,
    char* memory,
) noexcept nogil:
    cdef const Window* window = &layer.window
    cdef float* spare = <float*>memory if layer.spare_floats else NULL
    memory += layer.spare_floats * 4
    cdef const float** pixels = <const float**>memory
    if layer.depthwise:
        depthwise_rows(layer, source, target, residual, begin, end, pixels)
        return
    cdef int64_t* offsets = <int64_t*>(memory + MOST_PIXELS * 8)
    cdef bint copies = has_padding(window) or (source.ring and window.height.size > 1)
    cdef int64_t width = window.width.output, stop, y, x, step, count, filled, piece, left, i, origin = 0
    cdef const float* pixel
    cdef Image view = source[0]
    cdef Target aimed
    cdef Gemm gemm
    gemm.columns = layer.outputs // layer.groups
    gemm.panels = layer.panels
    gemm.epilogue = &layer.epilogue
    gemm.spare = spare
    gemm.nonzero = layer.nonzero
    if copies:
        view.data = <float*>(memory + (((MOST_PIXELS + window_taps(window)) * 8 + 63) & -64))
    else:
        view.data += depth * window.depth.stride * view.plane
        find_taps(layer, &view, view.plane * window.depth.dilation, &gemm, offsets)
    while begin < end:
        stop = rows_in_line(residual, width, begin, rows_in_line(target, width, begin, end))
        if copies:
            origin, stop = begin, min(stop, begin + band_rows(layer))
            copy_band(layer, source, &view, depth, begin, stop)
            find_taps(layer, &view, view.plane, &gemm, offsets)
        y, x = begin, 0
        left = (stop - begin) * width
        step = window.width.stride * view.pixel
        while left:
            aim(&aimed, target, residual, y, x)
            count, filled = block_pixels(layer, left), 0
            while filled < count:
                piece = min(width - x, count - filled)
                pixel = image_row(&view, (y - origin) * window.height.stride) + x * step
                for i in range(piece):
                    pixels[filled + i] = pixel + i * step
                filled += piece
                x += piece
                if x == width:
                    y, x = y + 1, 0
            if not multiply(layer, &gemm, pixels, count, &aimed, first_panel, end_panel):
                return
            left -= count
        begin = stop


cdef struct Job:
    const Layer* layer
    Image source
    Image target
    Image residual
    int64_t rows  # of all planes of all images
    int64_t parts
    char* memory
    int64_t memory_each


cdef void run_part(
    Job* job, int64_t begin, int64_t end, int64_t first_panel, int64_t end_panel, int worker
) noexcept nogil:
    cdef const Window* window = &job.layer.window
    cdef Image source = job.source, target = job.target, residual = job.residual
    cdef int64_t image, plane, y, stop
    while begin < end:
        plane, y = begin // window.height.output, begin % window.height.output
        stop = min(window.height.output, y + end - begin)
        image, plane = plane // window.depth.output, plane % window.depth.output
        source.data = job.source.data + image * source.batch
        target.data = job.target.data + image * target.batch + plane * target.plane
        if residual.data != NULL:
            residual.data = job.residual.data + image * residual.batch + plane * residual.plane
        layer_rows(
            job.layer, &source, &target, &residual if residual.data != NULL else NULL, plane, y, stop,
            first_panel, end_panel, job.memory + worker * job.memory_each,
        )
        begin += stop - y
        if begin < end and should_stop():
            return


cdef void run_some_rows(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef Job* job = <Job*>opaque
    run_part(job, job.rows * begin // job.parts, job.rows * end // job.parts, 0, job.layer.panels, worker)


cdef void run_some_panels(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef Job* job = <Job*>opaque
    run_part(job, 0, job.rows, job.layer.panels * begin // job.parts, job.layer.panels * end // job.parts, worker)


cdef int layer_run(
    Call* call, const Layer* layer, int64_t batch, const Image* source, const Image* target, const Image* residual
) except -1 nogil:
    cdef Layer shaped = layer[0]
    cdef Window* window = &shaped.window
    cdef Axis* height = &window.height
    cdef Job job
    if not (batch and window.depth.output and height.output and window.width.output and layer.outputs):
        return 0
    job.layer = &shaped
    job.source = source[0]
    job.target = target[0]
    job.residual.data = NULL
    if residual != NULL:
        job.residual = residual[0]
    cdef bint stacked = source.batch == height.output * source.row and target.batch == height.output * target.row
    if stacked and window.rank < 3 and height.size == 1 and height.stride == 1 and not is_padded(height):
        height.input = height.output = batch * height.input  # rows that do not meet are one tall image
        batch = 1
        if height.input == 1 and not layer.depthwise and not is_padded(&window.width):
            height[0], window.width = window.width, height[0]  # threads split one long row as a column
            job.source.row = source.pixel
            job.target.row = target.pixel
            job.residual.row = job.residual.pixel
    job.rows = batch * window.depth.output * height.output
    call.flops += layer_flops(&shaped, batch)
    job.memory_each = layer_scratch(&shaped)
    job.memory = <char*>scratch(call, call.threads, job.memory_each)
    cdef int64_t cost = row_cost(&shaped), pixels = job.rows * window.width.output
    # A part of a product must be wide and tall enough for its kernels, so there are few.
    cdef bint by_panels = not layer.depthwise and layer.panels >= call.threads > 1
    by_panels &= pixels < layer.outputs * window_taps(window) and (pixels < 128 or not layer.spare_floats)
    job.parts = call.threads if by_panels else job.rows
    if not by_panels and not layer.depthwise:
        job.parts = min(job.rows, call.threads * max(min(pixels // (call.threads * 2 * FEW_PIXELS), 4), 1))
    parallel_for(
        call.threads, job.parts, cost * job.rows // job.parts, run_some_panels if by_panels else run_some_rows, &job
    )
    return 0
