"""Resampling of whole images and of boxes: bilinear, nearest, by filters, and projective.

Images are [image, height, width, channel], and threads share out the output's rows. A Sample says between which two
source pixels an output lies, and those of the columns are found once for an image. A bilinear row blends two source
rows that have already been brought to the output's width, and which the next row can often use again. Coordinates
round as TensorFlow's do.
"""

from libc.math cimport INFINITY, NAN, ceilf, floorf, isfinite, ldexpf, roundf
from libc.stdint cimport INT32_MAX, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.kernel cimport (
    DONE,
    Call,
    Kernel,
    int_at,
    new_output,
    require_index_type,
    require_rank,
    scratch,
    view_output,
)
from tailrace._core.runtime.tensor cimport (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    UINT16,
    UINT32,
    UINT64,
    Shape,
    Tensor,
    copy_shape,
    fail,
    item_size,
    same_shape,
)
from tailrace._core.runtime.threads cimport parallel_for


cdef extern from "simd/resize.h" nogil:
    ctypedef struct Sample:
        int32_t lower, upper
        float weight

    ctypedef struct ResizeKernels:
        void (*blend_columns)(float*, const float*, const Sample*, int64_t, int64_t, int64_t) noexcept nogil
        void (*blend_rows)(float*, const float*, const float*, float, int64_t) noexcept nogil
        void (*pick_columns)(char*, const char*, const Sample*, int64_t, int64_t) noexcept nogil
        void (*from_uint8)(float*, const uint8_t*, int64_t) noexcept nogil
        void (*from_int32)(float*, const int32_t*, int64_t) noexcept nogil

    const ResizeKernels* resize_kernels(int isa)


cdef extern from "simd/filters.h" nogil:
    ctypedef struct Taps:
        const int64_t* splits
        const int64_t* indices
        const float* weights

    ctypedef struct Filter:
        Taps down, across
        int64_t width, channels, output_width
        int from_bytes

    ctypedef struct Warp:
        int nearest, fill_mode
        int64_t height, width, output_width, pixel_bytes
        const char* fill

    ctypedef struct FilterKernels:
        int64_t band
        void (*filter)(const Filter*, float*, const char*, int64_t, int64_t, float*) noexcept nogil
        int64_t (*filter_work)(const Filter*) noexcept nogil
        void (*warp)(const Warp*, char*, const char*, const float*, int64_t) noexcept nogil

    const FilterKernels* filter_kernels(int isa)


cdef enum:
    LONGEST_WARPED = 1 << 24  # side of an image, up to which a float32 tells its pixels apart
    OUTSIDE = -1  # the `lower` of a sample that misses the image

cdef struct Job:
    const ResizeKernels* kernels
    bint nearest, align_corners, half_pixel_centers
    float outside_value
    const Tensor* images
    const float* boxes  # NULL for whole images
    const Tensor* box_images
    const Tensor* output
    int64_t height, width, channels, output_height, output_width
    char* work
    int64_t work_bytes  # for each worker

# An axis of the output in the input's coordinates: index i lies at origin + (i + shift) * step.
cdef struct Ruler:
    float origin, shift, step
    int64_t length  # of the input

# What a worker knows about the output image that it is making.
cdef struct View:
    int64_t first_row  # of its source image, among the rows of all the images
    Ruler rows
    Sample* columns
    int64_t first, count  # the columns that are not OUTSIDE
    float* floats  # a source row, converted
    float* lines[2]  # source rows at the output's width
    int64_t line_rows[2]


cdef float half_to_float(uint16_t bits) noexcept nogil:
    cdef int exponent = bits >> 10 & 31, fraction = bits & 1023
    cdef float magnitude = ldexpf(fraction + 1024, exponent - 25) if exponent else ldexpf(fraction, -24)
    if exponent == 31:
        magnitude = NAN if fraction else INFINITY
    return -magnitude if bits >> 15 else magnitude


cdef inline float float_at(const Tensor* tensor, int64_t index) noexcept nogil:
    cdef uint32_t bits
    cdef float value
    if tensor.dtype == FLOAT64:
        return <float>(<double*>tensor.data)[index]
    if tensor.dtype == INT64:
        return <float>(<int64_t*>tensor.data)[index]
    if tensor.dtype == UINT64:
        return <float>(<uint64_t*>tensor.data)[index]
    if tensor.dtype == UINT32:
        return <float>(<uint32_t*>tensor.data)[index]
    if tensor.dtype == INT16:
        return (<int16_t*>tensor.data)[index]
    if tensor.dtype == UINT16:
        return (<uint16_t*>tensor.data)[index]
    if tensor.dtype == INT8:
        return (<int8_t*>tensor.data)[index]
    if tensor.dtype == FLOAT16:
        return half_to_float((<uint16_t*>tensor.data)[index])
    bits = <uint32_t>(<uint16_t*>tensor.data)[index] << 16
    memcpy(&value, &bits, sizeof(float))
    return value


cdef const char* source_row(const Job* job, const View* view, int64_t y) noexcept nogil:
    """A row of the view's source image, in the output's dtype."""
    cdef int64_t i, length = job.width * job.channels
    cdef int64_t start = (view.first_row + y) * length
    if job.images.dtype == job.output.dtype:
        return job.images.data + start * item_size(job.images.dtype)
    if job.images.dtype == UINT8:
        job.kernels.from_uint8(view.floats, <uint8_t*>job.images.data + start, length)
    elif job.images.dtype == INT32:
        job.kernels.from_int32(view.floats, <int32_t*>job.images.data + start, length)
    else:
        for i in range(length):
            view.floats[i] = float_at(job.images, start + i)
    return <char*>view.floats


cdef Ruler make_ruler(const Job* job, const float* edges, int64_t length, int64_t count) noexcept nogil:
    """For `count` outputs over the whole axis, or from edges[0] to edges[2]."""
    cdef float last = length - 1
    if edges != NULL:
        if count == 1:
            return Ruler(<float>(0.5 * (edges[0] + edges[2]) * (length - 1)), 0, 0, length)
        return Ruler(edges[0] * last, 0, (edges[2] - edges[0]) * last / <float>(count - 1), length)
    if job.align_corners and count > 1:
        return Ruler(0, 0, last / <float>(count - 1), length)
    if job.half_pixel_centers:
        return Ruler(0 if job.nearest else -0.5, 0.5, <float>length / <float>count, length)
    return Ruler(0, 0, <float>length / <float>count, length)


cdef inline int32_t clamp(float index, int64_t length) noexcept nogil:
    return <int32_t>max(min(<int64_t>index, length - 1), 0)


cdef inline Sample locate(const Job* job, const Ruler* ruler, int64_t index) noexcept nogil:
    cdef float below, position = ruler.origin + (<float>index + ruler.shift) * ruler.step
    if job.boxes != NULL and not 0 <= position <= <float>(ruler.length - 1):
        return Sample(OUTSIDE, OUTSIDE, 0)
    if job.nearest and (job.align_corners or job.boxes != NULL):
        position = roundf(position)
    below = floorf(position)
    return Sample(clamp(below, ruler.length), clamp(ceilf(position), ruler.length), position - below)


cdef void aim(const Job* job, View* view, int64_t image, bint has_columns) noexcept nogil:
    """Turn the view to an image of the output."""
    cdef const float* box = job.boxes + 4 * image if job.boxes != NULL else NULL
    cdef int64_t x
    cdef Ruler columns
    view.first_row = (image if box == NULL else int_at(job.box_images, image)) * job.height
    view.line_rows[0] = view.line_rows[1] = OUTSIDE
    if has_columns and box == NULL:
        return
    view.rows = make_ruler(job, box, job.height, job.output_height)
    columns = make_ruler(job, box + 1 if box != NULL else NULL, job.width, job.output_width)
    view.first = view.count = 0
    for x in range(job.output_width):
        view.columns[view.count] = locate(job, &columns, x)
        if view.columns[view.count].lower != OUTSIDE:
            view.count += 1
            view.first = x + 1 - view.count


cdef const float* line(const Job* job, View* view, int64_t y) noexcept nogil:
    """Source row y at the output's width. Neighbouring rows have different slots, so each is interpolated once."""
    cdef int slot = y & 1
    cdef const float* row
    if view.line_rows[slot] != y:
        view.line_rows[slot] = y
        row = <const float*>source_row(job, view, y)
        job.kernels.blend_columns(view.lines[slot], row, view.columns, view.count, job.channels, job.width)
    return view.lines[slot]


cdef inline int64_t aligned_bytes(int64_t floats) noexcept nogil:
    """Whole cache lines, with at least one float to spare."""
    return (floats // 16 + 1) * 64


cdef void resample_rows(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef int64_t index, i, image = begin // job.output_height, y = begin % job.output_height
    cdef int64_t length = job.output_width * job.channels, item = item_size(job.output.dtype)
    cdef int32_t previous = OUTSIDE
    cdef char* out
    cdef const float* top
    cdef Sample row
    cdef View view
    cdef char* work = job.work + worker * job.work_bytes
    view.lines[0] = <float*>work
    view.lines[1] = <float*>(work + aligned_bytes(length))
    view.floats = <float*>(work + 2 * aligned_bytes(length))
    view.columns = <Sample*>(<char*>view.floats + aligned_bytes(job.width * job.channels))
    aim(job, &view, image, False)
    for index in range(begin, end):
        if y == job.output_height:
            image += 1
            y = 0
            previous = OUTSIDE
            aim(job, &view, image, True)
        row = locate(job, &view.rows, y)
        y += 1
        out = job.output.data + index * length * item
        if row.lower == OUTSIDE or view.count < job.output_width:
            for i in range(length):
                (<float*>out)[i] = job.outside_value
        if row.lower == OUTSIDE:
            continue
        out += view.first * job.channels * item
        if not job.nearest:
            top = line(job, &view, row.lower)
            job.kernels.blend_rows(<float*>out, top, line(job, &view, row.upper), row.weight, view.count * job.channels)
        elif row.lower == previous:
            memcpy(out, out - length * item, view.count * job.channels * item)
        else:
            job.kernels.pick_columns(
                out, source_row(job, &view, row.lower), view.columns, view.count, job.channels * item
            )
        previous = row.lower


cdef int output_shape(const Tensor* images, const Tensor* size, Shape* shape, int least=1) except -1 nogil:
    """Check the images and the size, and give the shape of those images at that size."""
    require_rank(images, 4, "the images")
    if images.dtype not in (
        FLOAT32, FLOAT64, FLOAT16, BFLOAT16, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64
    ):
        fail("the images must be real numbers")
    if not (least <= images.shape.dims[1] < INT32_MAX and least <= images.shape.dims[2] < INT32_MAX):
        fail("an image of {} by {} cannot be resized", images.shape.dims[1], images.shape.dims[2])
    require_index_type(size, "the size")
    require_rank(size, 1, "the size")
    if size.size != 2:
        fail("the size must be a height and a width, but has {} elements", size.size)
    copy_shape(shape, &images.shape)
    shape.dims[1], shape.dims[2] = int_at(size, 0), int_at(size, 1)
    if shape.dims[1] < 1 or shape.dims[2] < 1:
        fail("the size must be positive, but is {} by {}", shape.dims[1], shape.dims[2])
    return 0


cdef int resample(Call* call, Job* job, int dtype, const Shape* shape) except -1 nogil:
    new_output(call, 0, dtype, shape)
    job.images, job.output = call.inputs[0], call.outputs[0]
    if job.output.size == 0:
        return DONE
    job.height, job.width = job.images.shape.dims[1], job.images.shape.dims[2]
    job.channels = shape.dims[3]
    job.output_height, job.output_width = shape.dims[1], shape.dims[2]
    cdef int64_t length = job.output_width * job.channels
    job.work_bytes = 2 * aligned_bytes(length) + aligned_bytes(job.width * job.channels)
    job.work_bytes += aligned_bytes(job.output_width * sizeof(Sample) // sizeof(float))
    job.work = <char*>scratch(call, call.threads, job.work_bytes)
    parallel_for(call.threads, shape.dims[0] * shape.dims[1], length // 4 + 3 * job.output_width, resample_rows, job)
    return DONE


cdef class Resize(Kernel):
    """Takes images and a size. A bilinear result is float32, and a nearest one has the images' dtype."""

    cdef Job settings

    def __init__(self, bint nearest, bint align_corners, bint half_pixel_centers):
        self.settings.kernels, self.settings.nearest = resize_kernels(current_isa()), nearest
        self.settings.align_corners, self.settings.half_pixel_centers = align_corners, half_pixel_centers

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* images = call.inputs[0]
        cdef Job job = self.settings
        cdef int dtype = images.dtype if job.nearest else FLOAT32
        cdef Shape shape
        output_shape(images, call.inputs[1], &shape)
        if shape.dims[3] == 0:
            fail("the images must have at least one channel")
        if same_shape(&shape, &images.shape):
            if dtype == images.dtype:
                view_output(call, 0, images, &shape, 0)
                return DONE
            job.nearest = True  # only converts, where interpolation would turn an infinity into NaN
        return resample(call, &job, dtype, &shape)


cdef class CropAndResize(Kernel):
    """Takes images, boxes, the image of each box, and a size."""

    cdef Job settings

    def __init__(self, bint nearest, float outside_value):
        self.settings.kernels, self.settings.nearest = resize_kernels(current_isa()), nearest
        self.settings.outside_value = outside_value

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* boxes = call.inputs[1]
        cdef Job job = self.settings
        cdef Shape shape
        cdef int64_t i
        output_shape(call.inputs[0], call.inputs[3], &shape)
        job.boxes, job.box_images = <float*>boxes.data, call.inputs[2]
        require_rank(boxes, 2, "the boxes")
        require_rank(job.box_images, 1, "box_ind")
        require_index_type(job.box_images, "box_ind")
        if boxes.dtype != FLOAT32 or boxes.size != 4 * job.box_images.size or (boxes.size and boxes.shape.dims[1] != 4):
            fail("the boxes must be float32, with a row of 4 for each of the {} items of box_ind", job.box_images.size)
        for i in range(boxes.size):
            if not isfinite(job.boxes[i]):
                fail("box {} is not finite", i // 4)
        for i in range(job.box_images.size):
            if not 0 <= int_at(job.box_images, i) < shape.dims[0]:
                fail("box_ind[{}] is {}, but there are {} images", i, int_at(job.box_images, i), shape.dims[0])
        shape.dims[0] = job.box_images.size
        return resample(call, &job, FLOAT32, &shape)


cdef struct RowsJob:
    const FilterKernels* kernels
    Filter filter
    Warp warp
    const Tensor* images
    const Tensor* transforms
    const Tensor* output
    int64_t image_bytes, bands, work_size
    float* work


cdef void filter_bands(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const RowsJob* job = <RowsJob*>argument
    cdef int64_t index, image, first, height = job.output.shape.dims[1]
    for index in range(begin, end):
        image, first = index // job.bands, index % job.bands * job.kernels.band
        job.kernels.filter(
            &job.filter,
            <float*>job.output.data + (image * height + first) * job.filter.output_width * job.filter.channels,
            job.images.data + image * job.image_bytes,
            first,
            min(job.kernels.band, height - first),
            job.work + worker * job.work_size,
        )


cdef void warp_rows(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const RowsJob* job = <RowsJob*>argument
    cdef int64_t index, image, height = job.output.shape.dims[1]
    for index in range(begin, end):
        image = index // height
        job.kernels.warp(
            &job.warp,
            job.output.data + index * job.warp.output_width * job.warp.pixel_bytes,
            job.images.data + image * job.image_bytes,
            <float*>job.transforms.data + (8 * image if job.transforms.size > 8 else 0),
            index % height,
        )


cdef int64_t read_taps(Taps* taps, Tensor** parts, int64_t length, int64_t count) except -1 nogil:
    """From splits, indices and weights, for an axis that goes from `length` to `count`. Gives their number."""
    cdef int64_t i, size = parts[1].size
    cdef bint fits = parts[0].dtype == INT64 and parts[1].dtype == INT64 and parts[2].dtype == FLOAT32
    fits = fits and parts[0].size - 1 == count and parts[2].size == size
    taps[0] = Taps(<int64_t*>parts[0].data, <int64_t*>parts[1].data, <float*>parts[2].data)
    for i in range(count if fits else 0):
        fits &= 0 <= taps.splits[i] <= taps.splits[i + 1] <= size
    for i in range(size if fits else 0):
        fits &= 0 <= taps.indices[i] < length
    if not fits:
        fail("the filter does not take {} pixels to {}", length, count)
    return size


cdef class Filtering(Kernel):
    """Takes float32 or uint8 images, a size, and the taps of the height and then of the width."""

    cdef const FilterKernels* kernels

    def __cinit__(self):
        self.kernels = filter_kernels(current_isa())

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* images = call.inputs[0]
        cdef RowsJob job
        cdef Shape shape
        output_shape(images, call.inputs[1], &shape)
        if images.dtype != FLOAT32 and images.dtype != UINT8:
            fail("the images must be float32 or uint8")
        cdef int64_t down = read_taps(&job.filter.down, call.inputs + 2, images.shape.dims[1], shape.dims[1])
        cdef int64_t across = read_taps(&job.filter.across, call.inputs + 5, images.shape.dims[2], shape.dims[2])
        new_output(call, 0, FLOAT32, &shape)
        if images.size == 0:
            return DONE
        job.kernels, job.images, job.output = self.kernels, images, call.outputs[0]
        job.filter.width, job.filter.channels = images.shape.dims[2], shape.dims[3]
        job.filter.output_width, job.filter.from_bytes = shape.dims[2], images.dtype == UINT8
        job.image_bytes = images.size // shape.dims[0] * item_size(images.dtype)
        job.bands = (shape.dims[1] + job.kernels.band - 1) // job.kernels.band
        job.work_size = (job.kernels.filter_work(&job.filter) + 15) & ~15
        cdef int threads = <int>min(call.threads, shape.dims[0] * job.bands)
        job.work = <float*>scratch(call, job.work_size, threads * sizeof(float))
        cdef int64_t cost = shape.dims[3] * ((down // shape.dims[1] + 4) * job.filter.width + across + shape.dims[2])
        parallel_for(threads, shape.dims[0] * job.bands, 2 * cost, filter_bands, &job)
        return DONE


cdef class Warping(Kernel):
    """Takes images, their projective transforms, a size, and the fill value in the images' dtype."""

    cdef RowsJob settings

    def __init__(self, bint nearest, int fill_mode):
        self.settings.kernels = filter_kernels(current_isa())
        self.settings.warp.nearest, self.settings.warp.fill_mode = nearest, fill_mode

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* images = call.inputs[0]
        cdef const Tensor* transforms = call.inputs[1]
        cdef RowsJob job = self.settings
        cdef Shape shape
        output_shape(images, call.inputs[2], &shape, 0)
        require_rank(call.inputs[3], 0, "fill_value")
        if call.inputs[3].dtype != images.dtype or not (job.warp.nearest or images.dtype == FLOAT32):
            fail("the images and fill_value must have one dtype, and be float32 to be interpolated")
        if transforms.dtype != FLOAT32 or transforms.shape.rank != 2 or transforms.shape.dims[1] != 8:
            fail("the transforms must be float32, in rows of 8")
        if transforms.shape.dims[0] not in (1, shape.dims[0]):
            fail("the transforms must have shape [{}, 8] or [1, 8]", shape.dims[0])
        job.warp.height, job.warp.width = images.shape.dims[1], images.shape.dims[2]
        if max(job.warp.height, job.warp.width) > LONGEST_WARPED:
            fail("an image of {} by {} is too large to transform", job.warp.height, job.warp.width)
        new_output(call, 0, images.dtype, &shape)
        job.images, job.transforms, job.output = images, transforms, call.outputs[0]
        if job.output.size == 0:
            return DONE
        cdef int64_t channel, item = item_size(images.dtype)
        cdef char* fill = <char*>scratch(call, shape.dims[3], item)
        for channel in range(shape.dims[3]):
            memcpy(fill + channel * item, call.inputs[3].data, item)
        job.warp.fill, job.warp.output_width, job.warp.pixel_bytes = fill, shape.dims[2], shape.dims[3] * item
        job.image_bytes = images.size // shape.dims[0] * item
        parallel_for(call.threads, shape.dims[0] * shape.dims[1], shape.dims[2] * (30 + shape.dims[3]), warp_rows, &job)
        return DONE
