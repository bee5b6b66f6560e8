"""The rarer maps of float32: special functions, the magnitudes of complex numbers, and changes of colour."""

from libc.math cimport lgamma
from libc.stdint cimport int64_t

from tailrace._core.runtime.boundary cimport Tensors
from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.kernel cimport DECLINED, DONE, Call, Kernel, new_output, scratch
from tailrace._core.runtime.tensor cimport COMPLEX64, FLOAT32, Tensor, dims_product
from tailrace._core.runtime.threads cimport parallel_for


cdef extern from "simd/special.h" nogil:
    enum:
        LOG_GAMMA, DIGAMMA, NORMAL_QUANTILE, INVERSE_ERF, BESSEL_I0E, BESSEL_I1E, BESSEL_I0, BESSEL_I1
        RGB_TO_HSV, HSV_TO_RGB, TURN_HUE, SCALE_SATURATION

    ctypedef struct SpecialKernels:
        void (*function)(int, float*, const float*, int64_t) noexcept nogil
        void (*magnitudes)(float*, const float*, int64_t) noexcept nogil
        void (*recolor)(int, float, float*, const float*, int64_t) noexcept nogil
        double (*inverse)(int, double) noexcept nogil

    const SpecialKernels* special_kernels(int isa)


FUNCTIONS = {
    "Lgamma": LOG_GAMMA,
    "Digamma": DIGAMMA,
    "Ndtri": NORMAL_QUANTILE,
    "Erfinv": INVERSE_ERF,
    "BesselI0e": BESSEL_I0E,
    "BesselI1e": BESSEL_I1E,
    "BesselI0": BESSEL_I0,
    "BesselI1": BESSEL_I1,
}
COLOR_CHANGES = {
    "RGBToHSV": RGB_TO_HSV,
    "HSVToRGB": HSV_TO_RGB,
    "AdjustHue": TURN_HUE,
    "AdjustSaturation": SCALE_SATURATION,
}

cdef enum:
    RUN = 32  # pixels

cdef struct Job:
    const SpecialKernels* kernels
    int which
    float amount
    const float* source
    float* target
    int64_t image_size, channels
    double* sums  # for each worker, a run of them and then a run of means


cdef void apply_function(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>argument
    job.kernels.function(job.which, job.target + begin, job.source + begin, end - begin)


cdef void find_magnitudes(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>argument
    job.kernels.magnitudes(job.target + begin, job.source + 2 * begin, end - begin)


cdef void recolor_pixels(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>argument
    job.kernels.recolor(job.which, job.amount, job.target + 3 * begin, job.source + 3 * begin, end - begin)


cdef void stretch_image(float* out, const float* image, const Job* job, double* sums) noexcept nogil:
    """Goes through the image in runs of pixels, which fill vectors whatever the channel count."""
    cdef int64_t i, start = 0, size = job.image_size, channels = job.channels, run = RUN * channels
    cdef float* means = <float*>(sums + run)
    cdef float factor = job.amount
    for i in range(run):
        sums[i] = 0
    while start < size:
        for i in range(min(run, size - start)):
            sums[i] += image[start + i]
        start += run
    for i in range(channels, run):
        sums[i % channels] += sums[i]
    for i in range(run):
        means[i] = <float>(sums[i % channels] / (size // channels))
    start = 0
    while start < size:
        for i in range(min(run, size - start)):
            out[start + i] = (image[start + i] - means[i]) * factor + means[i]
        start += run


cdef void stretch_images(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef double* sums = job.sums + 2 * RUN * job.channels * worker
    cdef int64_t image
    for image in range(begin, end):
        stretch_image(job.target + image * job.image_size, job.source + image * job.image_size, job, sums)


cdef inline bint is_one_float(const Tensor* tensor) noexcept nogil:
    return tensor.dtype == FLOAT32 and tensor.shape.rank == 0


cdef class Map(Kernel):
    """Makes a float32 output of its first input's shape. What it declines, the op's function serves or refuses."""

    cdef Job settings

    def __init__(self, int which=0):
        self.settings.kernels = special_kernels(current_isa())
        self.settings.which = which

    cdef int start(self, Call* call, Job* job) except -1 nogil:
        job[0] = self.settings
        job.source = <float*>call.inputs[0].data
        job.target = <float*>new_output(call, 0, FLOAT32, &call.inputs[0].shape)
        if call.input_count > 1:
            job.amount = (<float*>call.inputs[1].data)[0]
        return 0


cdef class Special(Map):
    """One of FUNCTIONS."""

    cdef int run(self, Call* call) except -1 nogil:
        cdef Job job
        if call.inputs[0].dtype != FLOAT32:
            return DECLINED
        self.start(call, &job)
        parallel_for(call.threads, call.inputs[0].size, 10, apply_function, &job)
        return DONE


cdef class Magnitude(Map):
    cdef int run(self, Call* call) except -1 nogil:
        cdef Job job
        if call.inputs[0].dtype != COMPLEX64:
            return DECLINED
        self.start(call, &job)
        parallel_for(call.threads, call.inputs[0].size, 2, find_magnitudes, &job)
        return DONE


cdef class Recolor(Map):
    """One of COLOR_CHANGES. An adjustment takes its amount too."""

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef Job job
        if x.dtype != FLOAT32 or x.shape.rank == 0 or x.shape.dims[x.shape.rank - 1] != 3:
            return DECLINED
        if call.input_count > 1 and (x.shape.rank < 3 or not is_one_float(call.inputs[1])):
            return DECLINED
        self.start(call, &job)
        parallel_for(call.threads, x.size // 3, 5, recolor_pixels, &job)
        return DONE


cdef class Contrast(Map):
    """Takes images, and the factor by which to stretch each of their channels around its mean."""

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef Job job
        if x.dtype != FLOAT32 or x.shape.rank < 3 or x.size == 0 or not is_one_float(call.inputs[1]):
            return DECLINED
        self.start(call, &job)
        job.channels = x.shape.dims[x.shape.rank - 1]
        job.image_size = dims_product(&x.shape, x.shape.rank - 3, x.shape.rank)
        job.sums = <double*>scratch(call, job.channels, 2 * RUN * sizeof(double) * call.threads)
        parallel_for(call.threads, x.size // job.image_size, job.image_size, stretch_images, &job)
        return DONE


def in_double(int which, x):
    """Lgamma, Ndtri or Erfinv of an array, as a new one of float64."""
    result = x.astype("float64", order="C")
    cdef Tensors held = Tensors([result])
    cdef const SpecialKernels* kernels = special_kernels(current_isa())
    cdef double* values = <double*>held.items[0].data
    cdef int64_t i
    with nogil:
        for i in range(held.items[0].size):
            values[i] = lgamma(values[i]) if which == LOG_GAMMA else kernels.inverse(which, values[i])
    return result
