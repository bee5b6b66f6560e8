"""The geometry of a sliding window, which convolution and pooling share."""

from libc.stdint cimport int64_t

cdef struct Axis:
    int64_t size  # of the window, before dilation
    int64_t stride
    int64_t dilation
    int64_t before  # padding
    int64_t after
    int64_t input
    int64_t output

cdef struct Window:
    int rank  # spatial axes, 1 to 3
    bint same  # SAME padding, added to any explicit padding
    Axis depth  # an axis that the op lacks has size 1 throughout
    Axis height
    Axis width

# From an ops.nn.window.Window. A kernel keeps the result, and fits a copy of it on each call.
cdef int window_init(Window* window, object attrs) except -1
# Sets the inputs' lengths from `rank` dimensions, and with them the padding and the outputs' lengths.
cdef int window_fit(Window* window, const int64_t* dims) except -1 nogil


cdef inline Axis* window_axis(Window* window, int index) noexcept nogil:
    """The op's spatial axis `index`, below `rank`."""
    return &window.width if index == window.rank - 1 else &window.height if index == window.rank - 2 else &window.depth


cdef inline int64_t axis_reach(const Axis* axis) noexcept nogil:
    """The window's length, dilation included."""
    return (axis.size - 1) * axis.dilation + 1
