"""Kernels that print tensors: each element as C's printf would, or a summary of the whole."""

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, NAN, fabs, isfinite, isnan, signbit
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove, memset

from tailrace._core.kernels.text.decimals cimport Digits
from tailrace._core.kernels.text.growing cimport Growing, extend, growing, place_strings, write
from tailrace._core.kernels.text.numbers cimport parse_number, round_to_digits
from tailrace._core.kernels.text.spans cimport DECIMAL_BYTES, append, span_of, write_digits
from tailrace._core.runtime.arrays cimport pin
from tailrace._core.runtime.kernel cimport DONE, Call, Kernel, new_output, new_scalar
from tailrace._core.runtime.pacing cimport pace, pace_at
from tailrace._core.runtime.tensor cimport (
    BFLOAT16,
    BOOL,
    COMPLEX64,
    COMPLEX128,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    INT16,
    INT32,
    INT64,
    STRING,
    UINT8,
    UINT16,
    UINT32,
    UINT64,
    Span,
    Tensor,
    dims_product,
    fail,
    item_size,
)

cdef enum:
    FLOAT_BYTES = 320  # the most that a float takes, beside its precision

cdef struct Style:  # printf's "%{flag}{width}.{precision}{letter}"
    char flag
    int64_t width
    int64_t precision
    char letter


cdef inline bint is_signed(int dtype) noexcept nogil:
    return dtype in (INT8, INT16, INT32, INT64)


cdef inline bint is_integer(int dtype) noexcept nogil:
    return is_signed(dtype) or dtype in (UINT8, UINT16, UINT32, UINT64)


cdef inline bint is_float(int dtype) noexcept nogil:
    return dtype in (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)


cdef inline uint64_t integer_at(const Tensor* tensor, int64_t i) noexcept nogil:
    if tensor.dtype == INT32:
        return (<int32_t*>tensor.data)[i]
    if tensor.dtype == INT64 or tensor.dtype == UINT64:
        return (<uint64_t*>tensor.data)[i]
    if tensor.dtype == UINT32:
        return (<uint32_t*>tensor.data)[i]
    if tensor.dtype == INT16:
        return (<int16_t*>tensor.data)[i]
    if tensor.dtype == UINT16:
        return (<uint16_t*>tensor.data)[i]
    if tensor.dtype == INT8:
        return (<int8_t*>tensor.data)[i]
    return (<uint8_t*>tensor.data)[i]


cdef double float_at(const Tensor* tensor, int64_t i) noexcept nogil:
    """A complex element counts as two. As in TensorFlow, a denormal counts as zero, unless it is a float16."""
    cdef uint32_t bits, exponent
    cdef float narrow
    cdef double value
    if tensor.dtype == FLOAT64 or tensor.dtype == COMPLEX128:
        value = (<double*>tensor.data)[i]
        return value * 0 if fabs(value) < DBL_MIN else value
    if tensor.dtype == FLOAT32 or tensor.dtype == COMPLEX64:
        return (<float*>tensor.data)[i]
    bits = (<uint16_t*>tensor.data)[i]
    if tensor.dtype == BFLOAT16:
        bits <<= 16
        memcpy(&narrow, &bits, 4)
        return narrow
    exponent = bits >> 10 & 31
    if exponent == 31:
        value = fabs(NAN) if bits & 1023 else INFINITY
    else:
        value = (<uint64_t>(bits & 1023 | (exponent > 0) << 10) << max(exponent, 1)) / 33554432.0
    return -value if bits >> 15 else value


cdef inline char* put(char* cursor, char character) noexcept nogil:
    cursor[0] = character
    return cursor + 1


cdef inline char* put_sign(char* cursor, bint is_negative, char flag) noexcept nogil:
    cursor[0] = c"-" if is_negative else flag
    return cursor + (is_negative | (flag == c"+") | (flag == c" "))


cdef inline char* put_natural(char* cursor, uint64_t number) noexcept nogil:
    """It may write all of DECIMAL_BYTES."""
    cdef char[2 * DECIMAL_BYTES] space
    cdef char* first = write_digits(number, space + DECIMAL_BYTES)
    memcpy(cursor, first, DECIMAL_BYTES)
    return cursor + (space + DECIMAL_BYTES - first)


cdef inline char* put_digits(char* cursor, const Digits* digits, int64_t begin, int64_t end) noexcept nogil:
    cdef int64_t i
    for i in range(begin, end):
        cursor = put(cursor, digits.first[i] if <uint64_t>i < <uint64_t>digits.count else c"0")
    return cursor


cdef char* put_magnitude(char* cursor, double value, const Style* style) noexcept nogil:
    cdef Digits digits
    cdef bint is_fixed = style.letter == c"f"
    cdef int64_t decimals = style.precision
    if style.letter == c"g":
        decimals = max(decimals, 1)
        round_to_digits(&digits, value, decimals, False)
        is_fixed = -4 < digits.point <= decimals
        if style.flag != c"#":
            decimals = digits.count
        decimals = max(decimals - (digits.point if is_fixed else 1), 0)
    else:
        round_to_digits(&digits, value, decimals if is_fixed else decimals + 1, is_fixed)
    cdef int64_t point = digits.point if is_fixed else 1, exponent = digits.point - 1
    cursor = put_digits(cursor, &digits, min(point - 1, 0), point)
    if decimals or style.flag == c"#":
        cursor = put_digits(put(cursor, c"."), &digits, point, point + decimals)
    if is_fixed:
        return cursor
    cursor = put_sign(put(cursor, c"e"), exponent < 0, c"+")
    if -10 < exponent < 10:
        cursor = put(cursor, c"0")
    return put_natural(cursor, -exponent if exponent < 0 else exponent)


cdef int pad(Growing* result, int64_t start, const Style* style, bint is_number) except -1 nogil:
    """Widens what was written from `start` on. Zeros go after a number's sign."""
    cdef int64_t length = result.size - start, missing = style.width - length
    cdef bint has_zeros = is_number and style.flag == c"0"
    if missing <= 0:
        return 0
    cdef char* gap = extend(result, missing)
    if style.flag != c"-":
        if has_zeros and result.data[start] == c"-":
            length -= 1
        gap -= length
        memmove(gap + missing, gap, length)
    memset(gap, c"0" if has_zeros else c" ", missing)
    return 0


cdef int write_float(Growing* result, double value, const Style* style) except -1 nogil:
    cdef int64_t start = result.size
    cdef char* cursor = put_sign(extend(result, FLOAT_BYTES + style.precision), signbit(value) != 0, style.flag)
    if isfinite(value):
        cursor = put_magnitude(cursor, value, style)
    elif isnan(value):
        cursor = append(cursor, Span("nan", 3))
    else:
        cursor = append(cursor, Span("inf", 3))
    result.size = cursor - result.data
    return pad(result, start, style, isfinite(value))


cdef inline int write_integer(Growing* result, const Tensor* tensor, int64_t i, char flag) except -1 nogil:
    cdef uint64_t number = integer_at(tensor, i)
    cdef char* cursor = extend(result, DECIMAL_BYTES + 1)
    if is_signed(tensor.dtype):
        cursor = put_sign(cursor, <int64_t>number < 0, flag)
        number = -number if <int64_t>number < 0 else number
    result.size = put_natural(cursor, number) - result.data
    return 0


cdef class AsString(Kernel):
    """With `needs_floats`, the attrs make no sense for other dtypes."""

    cdef Style style
    cdef bint needs_floats

    def __init__(self, char flag, int64_t width, int64_t precision, char letter, bint needs_floats):
        self.style = Style(flag, max(width, 0), 6 if precision < 0 else precision, letter)
        self.needs_floats = needs_floats

    cdef inline int write_item(self, Growing* result, const Tensor* source, int64_t i) except -1 nogil:
        cdef int64_t start = result.size
        if is_integer(source.dtype):
            write_integer(result, source, i, self.style.flag)
            return pad(result, start, &self.style, True) if self.style.width else 0
        if is_float(source.dtype):
            return write_float(result, float_at(source, i), &self.style)
        if source.dtype == BOOL:
            return write(result, "true", 4) if source.data[i] else write(result, "false", 5)
        if source.dtype == STRING:
            write(result, (<Span*>source.data)[i].data, (<Span*>source.data)[i].length)
            return pad(result, start, &self.style, False)
        extend(result, 1)[0] = c"("
        write_float(result, float_at(source, 2 * i), &self.style)
        extend(result, 1)[0] = c","
        write_float(result, float_at(source, 2 * i + 1), &self.style)
        extend(result, 1)[0] = c")"
        return 0

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* source = call.inputs[0]
        cdef Growing result = growing(call)
        cdef int64_t i, before, work = 0
        if not is_float(source.dtype) and source.dtype != COMPLEX64 and source.dtype != COMPLEX128:
            if self.needs_floats:
                fail("precision, scientific and shortest apply only to floats and complex numbers")
            if not is_integer(source.dtype) and source.dtype != BOOL and source.dtype != STRING:
                fail("a resource or a variant cannot be printed")
        cdef Span* target = <Span*>new_output(call, 0, STRING, &source.shape)
        for i in range(source.size):
            before = result.size
            self.write_item(&result, source, i)
            target[i].length = result.size - before
            pace(&work, target[i].length)
        place_strings(target, source.size, &result)
        return DONE


cdef int write_quoted(Growing* result, Span text) except -1 nogil:
    """With C's escapes, but not for bytes beyond ASCII."""
    cdef char* cursor = put(extend(result, 4 * text.length + 2), c'"')
    cdef uint8_t byte
    cdef int64_t i
    for i in range(text.length):
        pace_at(i)
        byte = text.data[i]
        if byte in (c'"', c"'", c"\\"):
            cursor = put(put(cursor, c"\\"), byte)
        elif byte >= 32 and byte != 127:
            cursor = put(cursor, byte)
        elif byte == c"\n":
            cursor = append(cursor, Span("\\n", 2))
        elif byte == c"\r":
            cursor = append(cursor, Span("\\r", 2))
        elif byte == c"\t":
            cursor = append(cursor, Span("\\t", 2))
        else:
            cursor = put(put(cursor, c"\\"), 48 + (byte >> 6))
            cursor = put(put(cursor, 48 + (byte >> 3 & 7)), 48 + (byte & 7))
    result.size = put(cursor, c'"') - result.data
    return 0


cdef int write_faithfully(Growing* result, double value, bint is_wide) except -1 nogil:
    """With few digits if they read back as the same number, and else with enough."""
    cdef Style style = Style(0, 0, 15 if is_wide else 6, c"g")
    cdef int64_t start = result.size
    cdef double wide = 0
    cdef float narrow = 0
    write_float(result, value, &style)
    cdef Span text = Span(result.data + start, result.size - start)
    if is_wide:
        parse_number(text, FLOAT64, <char*>&wide)
    else:
        parse_number(text, FLOAT32, <char*>&narrow)
        wide = narrow
    if wide == value:
        return 0
    result.size = start
    style.precision = 17 if is_wide else 9
    return write_float(result, value, &style)


cdef int write_element(Growing* result, const Tensor* tensor, int64_t i) except -1 nogil:
    if is_integer(tensor.dtype) or tensor.dtype == BOOL:
        return write_integer(result, tensor, i, 0)
    if is_float(tensor.dtype):
        return write_faithfully(result, float_at(tensor, i), item_size(tensor.dtype) == 8)
    if tensor.dtype == STRING:
        return write_quoted(result, (<Span*>tensor.data)[i])
    return write(result, "?", 1)


cdef struct Summary:
    Growing result
    const Tensor* tensor
    int64_t edge  # the items that are shown at each end of an axis
    int64_t work


cdef int write_gap(Summary* summary, int axis) except -1 nogil:
    cdef int lines = summary.tensor.shape.rank - axis - 1, spaces = axis + 1 if lines else 1
    cdef char* cursor = extend(&summary.result, lines + spaces)
    memset(cursor, c"\n", lines)
    memset(cursor + lines, c" ", spaces)
    return 0


cdef int write_axis(Summary* summary, int axis, int64_t offset) except -1 nogil:
    cdef const Tensor* tensor = summary.tensor
    cdef int64_t i = 0, before = summary.result.size
    if tensor.shape.rank == 0 and summary.edge == 0:
        return write(&summary.result, "...", 3)
    if axis == tensor.shape.rank:
        write_element(&summary.result, tensor, offset)
        return pace(&summary.work, summary.result.size - before)
    cdef int64_t length = tensor.shape.dims[axis], step = dims_product(&tensor.shape, axis + 1, tensor.shape.rank)
    write(&summary.result, "[", 1)
    while i < length:
        if i or summary.edge == 0:
            write_gap(summary, axis)
        if i == summary.edge and length > 2 * summary.edge:
            write(&summary.result, "...", 3)
            i = length - summary.edge
        else:
            write_axis(summary, axis + 1, offset + i * step)
            i += 1
    return write(&summary.result, "]", 1)


cdef class Format(Kernel):
    """The inputs go between the pieces of `text`, which `cuts` begin and end."""

    cdef list pins
    cdef Span text
    cdef const int64_t* cuts
    cdef int64_t places, edge

    def __init__(self, bytes text, cuts, int64_t edge):
        self.pins, self.text, self.edge = [text], span_of(text), edge
        self.places = len(cuts) - 2
        self.cuts = <int64_t*>pin(self.pins, cuts, 8, len(cuts))

    cdef int run(self, Call* call) except -1 nogil:
        cdef Summary summary = Summary(growing(call), NULL, 0, 0)
        cdef int k
        if self.places != call.input_count:
            fail("the template has {} placeholders for {} inputs", self.places, call.input_count)
        for k in range(call.input_count + 1):
            write(&summary.result, self.text.data + self.cuts[k], self.cuts[k + 1] - self.cuts[k])
            if k < call.input_count:
                summary.tensor = call.inputs[k]
                summary.edge = self.edge if 0 <= self.edge < summary.tensor.size else summary.tensor.size
                write_axis(&summary, 0, 0)
        (<Span*>new_scalar(call, 0, STRING))[0] = Span(summary.result.data, summary.result.size)
        return DONE
