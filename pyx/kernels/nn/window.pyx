"""The geometry of a sliding window."""

from tailrace._core.runtime.tensor cimport checked_product, fail


cdef int window_init(Window* window, object attrs) except -1:
    cdef Axis* axis
    window.rank = len(attrs.strides)
    window.same = attrs.same
    window.depth = window.height = window.width = Axis(1, 1, 1, 0, 0, 1, 1)
    for index in range(window.rank):
        axis = window_axis(window, index)
        axis.size, axis.stride, axis.dilation = attrs.sizes[index], attrs.strides[index], attrs.dilations[index]
        axis.before, axis.after = attrs.pads[index]
    return 0


cdef int fit_axis(Axis* axis, bint same, int64_t length) except -1 nogil:
    cdef int64_t missing, padded = length + axis.before + axis.after
    if axis.size < 1:
        fail("the window is empty")
    cdef int64_t reach = checked_product(axis.size - 1, axis.dilation) + 1
    axis.input = length
    if same:
        axis.output = (padded + axis.stride - 1) // axis.stride
        missing = max((axis.output - 1) * axis.stride + reach - padded, 0)
        axis.before += missing // 2
        axis.after += missing - missing // 2
    else:
        axis.output = (padded - reach + axis.stride) // axis.stride  # rounds towards zero, as TensorFlow does
        if axis.output < 0:
            fail("a window of {} does not fit an input of {}", reach, padded)
    return 0


cdef int window_fit(Window* window, const int64_t* dims) except -1 nogil:
    cdef int index
    for index in range(window.rank):
        fit_axis(window_axis(window, index), window.same, dims[index])
    return 0


def fit(attrs, dims):
    """For each spatial axis of an input: the padding before and after it, and the output's length."""
    cdef Window window
    cdef Axis* axis
    window_init(&window, attrs)
    fitted = []
    for index in range(window.rank):
        axis = window_axis(&window, index)
        fit_axis(axis, window.same, dims[index])
        fitted.append((axis.before, axis.after, axis.output))
    return fitted
