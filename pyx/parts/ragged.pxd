"""The one validator of row splits, and ragged gather. Splits and indices are tensors of int32 or int64."""

from libc.stdint cimport int64_t

from tailrace._core.runtime.tensor cimport Shape, Tensor


cdef struct RaggedGather:
    const Tensor** splits  # from the outermost in
    int levels
    const Tensor* values
    const Tensor* indices

# Refuses splits that are no vector, are empty, decrease, or leave [0, limit]. If `whole`, they must span all of it.
cdef int check_splits(const Tensor* splits, int64_t limit, bint whole) except -1 nogil
cdef int check_nested_splits(const Tensor** splits, int levels, const Tensor* values, bint whole) except -1 nogil

# The result has a vector of splits for each level, and one more for each axis of the indices after the first.
cdef int gathered_levels(const RaggedGather* gather) noexcept nogil
# Checks all inputs, and gives the length of each vector of splits and the shape of the values.
cdef int measure_gather(const RaggedGather* gather, int64_t* lengths, Shape* shape) except -1 nogil
# Fills the splits and then the values, which have the measured sizes. Strings point into the inputs.
cdef int fill_gather(const RaggedGather* gather, Tensor** outputs) except -1 nogil
