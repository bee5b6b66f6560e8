"""Kernels that tell sequences apart: their edit distance, and their fingerprints."""

from libc.stdint cimport UINT64_MAX, int8_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from tailrace._core.kernels.sparse.tensors cimport check_sparse
from tailrace._core.kernels.text.spans cimport same_text, scalar_string, strings_of
from tailrace._core.runtime.fingerprint cimport fingerprint64
from tailrace._core.runtime.kernel cimport DONE, Call, Kernel, new_matrix, new_output, require_same_dtype, scratch
from tailrace._core.runtime.pacing cimport pace, pace_at
from tailrace._core.runtime.tensor cimport (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    RESOURCE,
    STRING,
    UINT8,
    VARIANT,
    Shape,
    Span,
    Tensor,
    append_dim,
    dims_product,
    fail,
    item_size,
)

cdef enum:
    BLOCK = 64  # items of the truth whose costs one word holds
    SLOTS = 512

cdef struct Side:  # the sequences of the hypothesis, or of the truth
    const Tensor* values
    const uint64_t* keys  # equal for equal values; and only for those, unless values are longer than a key
    const int64_t* splits

cdef struct Places:  # a hash table of where each value is in a block
    uint64_t masks[SLOTS]  # 0 in a free slot
    int64_t items[SLOTS]


cdef inline Span bytes_at(const Tensor* tensor, int64_t i) noexcept nogil:
    if tensor.dtype == STRING:
        return (<Span*>tensor.data)[i]
    return Span(tensor.data + i * item_size(tensor.dtype), item_size(tensor.dtype))


cdef inline uint64_t infinity_bits(int dtype) noexcept nogil:
    """0 for what is not a float."""
    if dtype == FLOAT64:
        return 0x7ff0000000000000ULL
    if dtype == FLOAT32:
        return 0x7f800000
    if dtype == BFLOAT16:
        return 0x7f80
    return 0x7c00 if dtype == FLOAT16 else 0


cdef const uint64_t* keys_of(Call* call, const Tensor* values, uint64_t nan_key) except NULL nogil:
    cdef int64_t i, work = 0, size = item_size(values.dtype)
    cdef uint64_t magnitude, infinity = infinity_bits(values.dtype)
    cdef Span item
    if size == 8 and not infinity:
        return <uint64_t*>values.data
    cdef uint64_t* keys = <uint64_t*>scratch(call, values.size, 8)
    for i in range(values.size):
        item = bytes_at(values, i)
        pace(&work, item.length)
        keys[i] = 0
        if size > 8:
            keys[i] = fingerprint64(item.data, item.length)
        elif size == 4:
            memcpy(keys + i, item.data, 4)
        else:
            memcpy(keys + i, item.data, size)
        if infinity:
            magnitude = keys[i] & UINT64_MAX >> (65 - 8 * size)
            if magnitude == 0 or magnitude > infinity:
                keys[i] = nan_key if magnitude else 0
    return keys


cdef const int64_t* splits_of(Call* call, const Tensor* indices, const Shape* shape, int64_t count) except NULL nogil:
    """Where the values of each of the result's `count` sequences start."""
    cdef int64_t* splits = <int64_t*>scratch(call, count + 1, 8)
    cdef const int64_t* index = <int64_t*>indices.data
    cdef int64_t i, number, filled = 0, size = indices.shape.dims[0]
    cdef int axis
    for i in range(size + 1):
        pace_at(i)
        number = 0 if i < size else count
        for axis in range(shape.rank if i < size else 0):
            if not 0 <= index[axis] < shape.dims[axis]:
                fail("an index is outside the shape")
            number = number * shape.dims[axis] + index[axis]
        if number < filled - 1:
            fail("the indices are not in order")
        while filled <= number:
            splits[filled] = i
            filled += 1
        index += shape.rank + 1
    return splits


cdef inline int slot_of(const Places* places, const Side* truth, const Side* side, int64_t i) noexcept nogil:
    cdef uint64_t key = side.keys[i]
    cdef int slot = key * 0x9e3779b97f4a7c15ULL >> 55
    while places.masks[slot]:
        if truth.keys[places.items[slot]] == key:
            if item_size(truth.values.dtype) <= 8:
                break
            if same_text(bytes_at(truth.values, places.items[slot]), bytes_at(side.values, i)):
                break
        slot = (slot + 1) % SLOTS
    return slot


cdef int64_t distance(Places* places, const Side* guess, const Side* truth, int64_t row, int8_t* steps) except -1 nogil:
    """Myers's algorithm. Neighbouring costs differ by 1 at most, so two words hold the differences down a column of a
    block: `rises` and `falls`. `steps` has the differences along the block's last row, for the next block."""
    cdef int64_t i, count, first = guess.splits[row], length = guess.splits[row + 1] - first
    cdef int64_t work = 0, begin = truth.splits[row], end = truth.splits[row + 1], total = end - begin
    cdef uint64_t same, rises, falls, down, across, gains, losses, gain_above, loss_above
    cdef int[BLOCK] used
    memset(steps, 1, length)
    while begin < end:
        count = min(end - begin, <int64_t>BLOCK)
        for i in range(count):
            used[i] = slot_of(places, truth, truth, begin + i)
            places.items[used[i]] = begin + i
            places.masks[used[i]] |= <uint64_t>1 << i
        rises, falls = UINT64_MAX, 0
        for i in range(length):
            pace_at(i)
            same = places.masks[slot_of(places, truth, guess, first + i)]
            gain_above, loss_above = steps[i] > 0, steps[i] < 0
            down = same | falls
            same |= loss_above
            across = ((same & rises) + rises ^ rises) | same
            gains, losses = falls | ~(across | rises), rises & across
            steps[i] = <int8_t>(gains >> (count - 1) & 1) - <int8_t>(losses >> (count - 1) & 1)
            gains, losses = gains << 1 | gain_above, losses << 1 | loss_above
            rises, falls = losses | ~(down | gains), gains & down
        for i in range(count):
            places.masks[used[i]] = 0
        pace(&work, length + count)
        begin += count
    for i in range(length):
        total += steps[i]
    return total


cdef class EditDistance(Kernel):
    """Between two sparse tensors, along their last axis."""

    cdef bint normalizes

    def __init__(self, bint normalizes):
        self.normalizes = normalizes

    cdef int run(self, Call* call) except -1 nogil:
        cdef Tensor** inputs = call.inputs
        cdef int64_t axis, row, length, work = 0
        cdef Places places
        cdef Shape shape
        check_sparse(inputs[0], inputs[1], inputs[2], 0)
        check_sparse(inputs[3], inputs[4], inputs[5], 0)
        require_same_dtype(inputs[1], inputs[4])
        if inputs[2].size < 2 or inputs[2].size != inputs[5].size:
            fail("the hypothesis and the truth must have the same rank, of at least 2")
        shape.rank = 0
        for axis in range(inputs[2].size - 1):
            append_dim(&shape, max((<int64_t*>inputs[2].data)[axis], (<int64_t*>inputs[5].data)[axis]))
        cdef float* target = <float*>new_output(call, 0, FLOAT32, &shape)
        cdef int64_t count = call.outputs[0].size
        cdef Side guess = Side(inputs[1], keys_of(call, inputs[1], UINT64_MAX), NULL)  # no NaN equals another
        cdef Side truth = Side(inputs[4], keys_of(call, inputs[4], UINT64_MAX - 1), NULL)
        guess.splits = splits_of(call, inputs[0], &shape, count)
        truth.splits = splits_of(call, inputs[3], &shape, count)
        cdef int8_t* steps = <int8_t*>scratch(call, inputs[1].size, 1)
        memset(places.masks, 0, sizeof(places.masks))
        for row in range(count):
            length = truth.splits[row + 1] - truth.splits[row]
            pace(&work, (length // BLOCK + 1) * (guess.splits[row + 1] - guess.splits[row] + BLOCK))
            target[row] = distance(&places, &guess, &truth, row, steps)
            if self.normalizes and target[row]:
                target[row] /= <float>length
        return DONE


cdef class Fingerprint(Kernel):
    """Of each row's bytes. A row of several strings stands for their fingerprints."""

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* data = call.inputs[0]
        cdef const Tensor* method = call.inputs[1]
        if method.dtype != STRING or method.shape.rank or not same_text(scalar_string(method), Span("farmhash64", 10)):
            fail("the method must be 'farmhash64'")
        if data.shape.rank == 0 or data.dtype == VARIANT or data.dtype == RESOURCE:
            fail("the data must be numbers or strings, with at least one axis")
        cdef int64_t i, work = 0, rows = data.shape.dims[0], width = dims_product(&data.shape, 1, data.shape.rank)
        cdef uint64_t* target = <uint64_t*>new_matrix(call, 0, UINT8, rows, 8)
        cdef int64_t row_bytes = width * (8 if data.dtype == STRING else item_size(data.dtype))
        cdef char* source = data.data
        cdef const Span* text
        if data.dtype == STRING:
            text = strings_of(data)
            source = <char*>target if width == 1 else <char*>scratch(call, data.size, 8)
            for i in range(data.size):
                pace(&work, text[i].length)
                (<uint64_t*>source)[i] = fingerprint64(text[i].data, text[i].length)
            if width == 1:
                return DONE
        for i in range(rows):
            pace(&work, row_bytes)
            target[i] = fingerprint64(source + i * row_bytes, row_bytes)
        return DONE
