"""Ops that round float32 numbers to the levels of a quantised type, and give them back as float32."""

from libc.float cimport FLT_MAX
from libc.math cimport NAN, floorf, roundf
from libc.stdint cimport int64_t

from tailrace._core.kernels.math.elementwise cimport ElementwiseKernels, Levels, current_loops
from tailrace._core.runtime.kernel cimport DECLINED, DONE, Call, Kernel, overwrite_output, scratch
from tailrace._core.runtime.tensor cimport FLOAT32, Tensor, fail
from tailrace._core.runtime.threads cimport parallel_for

cdef enum:
    PERIOD = 256  # elements for which the levels are written out, at least
    SLACK = 16
    ARRAYS = 6  # in Levels

cdef struct Job:
    const ElementwiseKernels* loops
    Levels levels
    int64_t period  # whole rows of channels
    int64_t size
    const float* source
    float* out


cdef void round_periods(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>opaque
    cdef int64_t i, at
    for i in range(begin, end):
        at = i * job.period
        job.loops.quantize(min(job.period, job.size - at), job.source + at, &job.levels, job.out + at)


cdef class Rounding(Kernel):
    cdef const ElementwiseKernels* loops
    cdef float first, last  # of the levels
    cdef bint to_even

    def __cinit__(self):
        self.loops = current_loops()

    cdef void set_levels(self, Levels* levels, int64_t i, float low, float high) noexcept nogil:
        pass

    cdef int round(self, Call* call, const float* lows, const float* highs, int64_t channels) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef Job job
        cdef int64_t i, k
        if x.size == 0:
            overwrite_output(call, 0, FLOAT32, &x.shape)
            return DONE
        job.period = min((PERIOD + channels - 1) // channels * channels, x.size)
        cdef int64_t length = (job.period + 2 * SLACK - 1) // SLACK * SLACK
        cdef float* at = <float*>scratch(call, ARRAYS * length, sizeof(float))
        job.levels = Levels(at, at + length, at + 2 * length, at + 3 * length, at + 4 * length, at + 5 * length, 0)
        job.levels.to_even = self.to_even
        for i in range(channels):
            self.set_levels(&job.levels, i, lows[i], highs[i])
        for i in range(channels, length):
            for k in range(ARRAYS):
                at[k * length + i] = at[k * length + i - channels]
        job.loops, job.size = self.loops, x.size
        job.source = <float*>x.data
        job.out = <float*>overwrite_output(call, 0, FLOAT32, &x.shape)
        parallel_for(call.threads, (x.size + job.period - 1) // job.period, job.period, round_periods, &job)
        return DONE


cdef class FakeQuantize(Rounding):
    """The range is in its inputs if it has three. It is moved so that zero is one of the levels."""

    cdef bint per_channel
    cdef int bits
    cdef float low, high

    def __init__(self, int bits, bint narrow_range, bint per_channel, float low=0, float high=0):
        self.bits, self.per_channel, self.low, self.high = bits, per_channel, low, high
        self.first, self.last = narrow_range, (1 << (bits & 31 if bits <= 16 else 0)) - 1

    cdef void set_levels(self, Levels* levels, int64_t i, float low, float high) noexcept nogil:
        cdef float half = 0.5, step = (high - low) / (self.last - self.first)
        cdef float zero = roundf(min(max(self.first - low / step, self.first), self.last))
        levels.origin[i] = levels.bottom[i] = (self.first - zero) * step
        levels.top[i] = (self.last - zero) * step
        levels.scale[i] = (self.last - self.first) / (high - low)
        levels.zero[i] = floorf(half - levels.bottom[i] * levels.scale[i])
        levels.step[i] = step if step != 0 or low == high == 0 else NAN

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef int64_t channels = x.shape.dims[x.shape.rank - 1] if self.per_channel and x.shape.rank else 1
        cdef int i
        if not 2 <= self.bits <= 16:
            fail("num_bits must be between 2 and 16, not {}", self.bits)
        if self.per_channel and x.shape.rank == 0:
            fail("a scalar has no channels")
        for i in range(call.input_count):
            if call.inputs[i].dtype != FLOAT32:
                fail("the inputs must be float32")
            if i and self.per_channel and (call.inputs[i].shape.rank != 1 or call.inputs[i].size != channels):
                fail("the minimum and the maximum must each hold {} values", channels)
            if i and not self.per_channel and call.inputs[i].shape.rank:
                fail("the minimum and the maximum must be scalars")
        if call.input_count == 1:
            return self.round(call, &self.low, &self.high, 1)
        return self.round(call, <float*>call.inputs[1].data, <float*>call.inputs[2].data, channels)


cdef class QuantizeAndDequantize(Rounding):
    """Zero stays zero, so one end of the range decides the scale. It takes one float32 range that is not empty."""

    def __init__(self, float first, float last, bint to_even):
        self.first, self.last, self.to_even = first, last, to_even

    cdef void set_levels(self, Levels* levels, int64_t i, float low, float high) noexcept nogil:
        cdef float from_low = self.first / low if self.first * low > 0 else FLT_MAX
        cdef float from_high = self.last / high if self.last * high > 0 else FLT_MAX
        levels.origin[i] = levels.zero[i] = 0
        if from_low < from_high:
            levels.scale[i], levels.step[i] = from_low, low / self.first
            levels.bottom[i], levels.top[i] = low, self.last * levels.step[i]
        else:
            levels.scale[i], levels.step[i] = from_high, high / self.last
            levels.bottom[i], levels.top[i] = self.first * levels.step[i], high

    cdef int run(self, Call* call) except -1 nogil:
        cdef const float* low = <float*>call.inputs[1].data
        cdef const float* high = <float*>call.inputs[2].data
        cdef int i
        for i in range(3):
            if call.inputs[i].dtype != FLOAT32 or (i and call.inputs[i].size != 1):
                return DECLINED
        return self.round(call, low, high, 1) if low[0] <= 0 < high[0] else DECLINED
