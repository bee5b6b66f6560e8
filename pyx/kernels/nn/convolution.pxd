"""What a convolution does before it multiplies, whether or not its weights are constant."""

from libc.stdint cimport int64_t

from tailrace._core.kernels.nn.layer cimport Image, Layer
from tailrace._core.kernels.nn.window cimport Window
from tailrace._core.runtime.kernel cimport Call
from tailrace._core.runtime.tensor cimport Shape


# For an input of so many `channels`. `known` is the number that it must have, or 0.
cdef int64_t count_groups(int64_t channels, int64_t inputs, int64_t outputs, int64_t known) except -1 nogil
# Fits the window to the input's shape, sets the output's, and gives the number of images.
cdef int64_t fit_images(Window* window, const Shape* source, int64_t outputs, Shape* output) except -1 nogil
# Input 0 as the layer reads it. A depthwise layer with several outputs for each channel gets the channels repeated.
cdef int read_source(Call* call, const Layer* layer, Image* source, int isa) except -1 nogil
