"""A layer with weights, and the work of computing some rows of its output."""

from libc.stdint cimport int64_t, uint64_t

from tailrace._core.kernels.nn.window cimport Window
from tailrace._core.runtime.kernel cimport Call
from tailrace._core.runtime.platform cimport tr_exchange, tr_load


cdef extern from "simd/layer.h" nogil:
    enum:
        ACT_NONE
        RESIDUAL_NONE
        RESIDUAL_BEFORE
        RESIDUAL_AFTER
        CHANNEL_SLACK
        SLAB_DEPTH
        PATH_DOTS
        PATH_ZERO_INPUTS
        PATH_PRUNED
        PATH_WINOGRAD

    const char* ACTIVATION_NAMES
    const char* RESIDUAL_NAMES

    ctypedef struct Epilogue:
        const float* bias
        const float* factors
        const float* terms
        const float* slopes
        const float* scales
        const float* shifts
        int activation
        int residual
        float low
        float high
        float shift
        float scale

    ctypedef struct Target:
        float* out
        const float* residual
        int64_t out_stride
        int64_t residual_stride
        int64_t residual_channels

    ctypedef struct Gemm:
        const float* weights
        const int64_t* offsets
        int64_t taps
        int64_t run
        int64_t columns
        int64_t column
        int64_t panels
        const Epilogue* epilogue
        float* spare
        const uint64_t* nonzero

    ctypedef struct Depthwise:
        const float* weights
        int64_t channels
        int64_t pixel
        int64_t taps
        int64_t size
        int64_t stride
        int64_t dilation
        int64_t before
        int64_t input
        int64_t output
        int multiplies_padding
        const Epilogue* epilogue

    ctypedef struct LayerKernels:
        int lanes
        int64_t (*count_panels)(int64_t, int64_t) noexcept nogil
        void (*pack)(float*, const float*, int64_t, int64_t, int64_t, int64_t, const float*, int64_t) noexcept nogil
        void (*unpack_column)(const float*, float*, int64_t, int64_t, int64_t, int64_t) noexcept nogil
        void (*unpack)(const float*, float*, int64_t, int64_t, int64_t, int64_t) noexcept nogil
        int (*gemm)(const Gemm*, const float**, int64_t, const Target*, int64_t, int64_t) noexcept nogil
        void (*depthwise)(const Depthwise*, const float**, int64_t, int64_t, const Target*) noexcept nogil
        void (*pack_depthwise)(
            float*, const float*, int64_t, int64_t, int64_t, int64_t, const float*, int64_t
        ) noexcept nogil
        void (*unpack_depthwise)(const float*, float*, int64_t, int64_t, int64_t, int64_t) noexcept nogil
        bint (*all_finite)(const float*, int64_t) noexcept nogil
        int64_t (*spare_floats)(int64_t, int64_t) noexcept nogil
        int (*survey_weights)(const Gemm*, uint64_t*) noexcept nogil
        void (*winograd_filter)(float*, const float*, int64_t, int, int) noexcept nogil
        void (*winograd_input)(float*, int64_t, const float**, int64_t, int) noexcept nogil
        void (*winograd_output)(
            const float*, int64_t, int64_t, const Epilogue*, const Target*, int, int, int
        ) noexcept nogil
        void (*finish)(const Epilogue*, const float*, int64_t, int64_t, int64_t, const Target*) noexcept nogil

cdef struct Layer:
    const LayerKernels* kernels
    bint depthwise
    int tile  # the side of a Winograd tile, or 0; see winograd.pxd
    Window window  # a matrix product has a window of one pixel, over rows of one pixel
    int64_t inputs  # channels of one group
    int64_t outputs  # channels of all groups
    int64_t groups
    const float* weights
    int64_t panels  # of one group
    int64_t spare_floats  # not 0 if it may skip zeros
    const uint64_t* nonzero
    bint multiplies_padding  # a depthwise layer with a weight that is not finite
    Epilogue epilogue
    int64_t* paths  # gathers the PATH bits for a profile; may be NULL

cdef struct Image:
    float* data
    int64_t channels
    int64_t pixel  # strides, in floats
    int64_t row
    int64_t plane
    int64_t batch
    int64_t ring  # row y is kept at y % ring; 0 when all rows are there

cdef const LayerKernels* current_kernels() except NULL
# Sets the channels and the panels, and gives the floats of the packed weights. The window's sizes must be set.
# Groups of one input each make a depthwise layer, whose source must have a channel for each output.
cdef int64_t layer_shape(Layer* layer, int64_t inputs, int64_t outputs, int64_t groups) except -1 nogil
cdef void layer_pack(Layer* layer, float* packed, const float* source, const float* scales) noexcept nogil
cdef void layer_unpack(const Layer* layer, float* out) noexcept nogil  # what was packed with no scales
# An epilogue that changes nothing.
cdef int plain_epilogue(Call* call, Epilogue* epilogue, int64_t channels) except -1 nogil

# These take a layer whose window is fitted.
cdef int64_t layer_scratch(const Layer* layer) except -1 nogil  # bytes that layer_rows needs
cdef int64_t layer_flops(const Layer* layer, int64_t batch) noexcept nogil
cdef int64_t row_cost(const Layer* layer) noexcept nogil
# The output's rows [begin, end) of the plane `depth`, in the given panels.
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
) noexcept nogil
# The whole output for a batch of images, on the call's threads. `residual` may be NULL.
cdef int layer_run(
    Call* call, const Layer* layer, int64_t batch, const Image* source, const Image* target, const Image* residual
) except -1 nogil


cdef inline void note_path(const Layer* layer, int path) noexcept nogil:
    """Only a new path writes, so that threads do not contend."""
    if path and layer.paths != NULL and not tr_load(layer.paths) & path:
        tr_exchange(layer.paths, tr_load(layer.paths) | path)


cdef inline float* image_row(const Image* image, int64_t y) noexcept nogil:
    return image.data + (y % image.ring if image.ring else y) * image.row


cdef inline void aim(Target* aimed, const Image* target, const Image* residual, int64_t y, int64_t x) noexcept nogil:
    aimed.out, aimed.out_stride = image_row(target, y) + x * target.pixel, target.pixel
    aimed.residual, aimed.residual_stride, aimed.residual_channels = NULL, 0, 0
    if residual != NULL:
        aimed.residual = image_row(residual, y) + x * residual.pixel
        aimed.residual_stride, aimed.residual_channels = residual.pixel, residual.channels


cdef inline Image dense_image(void* data, int64_t depth, int64_t height, int64_t width, int64_t pixel) noexcept nogil:
    cdef int64_t row = width * pixel
    return Image(<float*>data, pixel, pixel, row, height * row, depth * height * row, 0)


cdef inline Image input_image(const Window* window, void* data, int64_t channels) noexcept nogil:
    return dense_image(data, window.depth.input, window.height.input, window.width.input, channels)


cdef inline Image output_image(const Window* window, void* data, int64_t channels) noexcept nogil:
    return dense_image(data, window.depth.output, window.height.output, window.width.output, channels)
