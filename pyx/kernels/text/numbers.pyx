"""Reads numbers as TensorFlow does, and rounds floats for printing. decimals.pxd has the arithmetic."""

from libc.stdint cimport INT32_MAX, INT64_MAX, UINT32_MAX, UINT64_MAX, int32_t, uint8_t, uint32_t, uint64_t

from tailrace._core.kernels.text.bits cimport leading_zeros
from tailrace._core.kernels.text.decimals cimport (
    LIMBS,
    MOST_POWER,
    Binary,
    Rounding,
    exact_digits,
    keep_digits,
    magnitude_of,
    round_off,
    scaled,
    set_digits,
)
from tailrace._core.kernels.text.spans cimport is_space, span_of, strings_of, write_digits
from tailrace._core.runtime.kernel cimport DONE, Call, Kernel, new_output
from tailrace._core.runtime.pacing cimport pace
from tailrace._core.runtime.tensor cimport FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64, fail, item_size

from tailrace.dtypes import NAMES
from tailrace.errors import InvalidArgumentError

cdef enum:
    WORD_DIGITS = 19  # that always fit in 64 bits
    SURE_DIGITS = 17  # that a scaled mantissa holds, with bits to spare

cdef struct Format:
    int bits  # of the mantissa, without the hidden one
    int bias

cdef struct Reader:
    const char* at
    const char* end

cdef uint64_t[2 * MOST_POWER + 1] table
cdef uint64_t* POWERS = &table[MOST_POWER]  # the first 64 bits of each power of ten


cdef int fill_powers() except -1:
    cdef int i
    power = one = 1
    for i in range(MOST_POWER + 1):
        length = power.bit_length()
        POWERS[-i] = (one << (length + 63)) // power if i else 0
        POWERS[i] = (power << 64) >> length
        power *= 5
    return 0


fill_powers()


cdef inline bint take(Reader* reader, char character) noexcept nogil:
    if reader.at == reader.end or reader.at[0] != character:
        return False
    reader.at += 1
    return True


cdef bint take_word(Reader* reader, const char* word) noexcept nogil:
    """In either case."""
    cdef const char* at = reader.at
    while word[0]:
        if at == reader.end or at[0] | 32 != word[0]:
            return False
        at += 1
        word += 1
    reader.at = at
    return True


cdef inline bint take_sign(Reader* reader) noexcept nogil:
    """Whether it is a minus. There is no branch to mispredict."""
    if reader.at == reader.end:
        return False
    cdef bint is_minus = reader.at[0] == c"-"
    reader.at += is_minus | (reader.at[0] == c"+")
    return is_minus


cdef inline int64_t take_digits(Reader* reader, uint64_t* number) noexcept nogil:
    """Appends them to `number`, which may wrap around. Gives their count."""
    cdef const char* start = reader.at
    cdef const char* at = start
    cdef uint64_t value = number[0]
    while at < reader.end and <uint8_t>(at[0] - 48) < 10:
        value = value * 10 + (at[0] - 48)
        at += 1
    reader.at, number[0] = at, value
    return at - start


cdef inline bint take_natural(Reader* reader, uint64_t* number) noexcept nogil:
    """Whether there are digits, and they fit in 64 bits."""
    cdef const char* at = reader.at
    number[0] = 0
    cdef int64_t count = take_digits(reader, number)
    cdef uint64_t value = 0
    if count <= WORD_DIGITS:
        return count > 0
    while at < reader.at:
        if value > (UINT64_MAX - (at[0] - 48)) // 10:
            return False
        value = value * 10 + (at[0] - 48)
        at += 1
    return True


cdef inline bint take_ending(Reader* reader, char letter, int64_t* exponent) noexcept nogil:
    """Adds the exponent, if there is one. Whether the text ends after it."""
    cdef uint64_t number, huge = <uint64_t>1 << 48
    if reader.at == reader.end:
        return True
    if reader.at[0] | 32 != letter:
        return False
    reader.at += 1
    cdef bint is_negative = take_sign(reader)
    if reader.at == reader.end:
        return False
    if not take_natural(reader, &number) or number > huge:
        number = huge
    exponent[0] += -<int64_t>number if is_negative else <int64_t>number
    return reader.at == reader.end


cdef inline uint64_t infinity(Format format) noexcept nogil:
    return <uint64_t>(2 * format.bias + 1) << format.bits


cdef int compare_digits(Reader text, int64_t point, Binary tie) noexcept nogil:
    """The sign of 0.ddd * 10**point minus the tie. The text's first digit is not 0, and a dot in it is passed over."""
    cdef Digits digits
    cdef int64_t i = 0
    cdef char other
    exact_digits(&digits, tie)
    if point != digits.point:
        return 1 if point > digits.point else -1
    while text.at < text.end:
        if text.at[0] != c".":
            other = digits.first[i] if i < digits.count else c"0"
            if text.at[0] != other:
                return 1 if text.at[0] > other else -1
            i += 1
        text.at += 1
    return -1 if i < digits.count else 0


cdef inline void skip_zeros(Reader* digits, int64_t* count) noexcept nogil:
    while digits.at < digits.end and (digits.at[0] == c"0" or digits.at[0] == c"."):
        count[0] -= digits.at[0] == c"0"
        digits.at += 1


cdef inline int64_t last_place(Binary number, Format format) noexcept nogil:
    """The exponent of the lowest bit that the format keeps of this number."""
    return max(63 - leading_zeros(number.mantissa) + number.exponent, 1 - format.bias) - format.bits


cdef inline uint64_t float_bits(Rounding rounding, int64_t place, Format format) noexcept nogil:
    """A tie goes to even. The hidden bit, or a carry out of the mantissa, adds to the exponent."""
    cdef int64_t exponent = min(place + format.bits + format.bias - 1, 2 * format.bias + 1)
    cdef uint64_t mantissa = rounding.below + (rounding.side + <int>(rounding.below & 1) > 0)
    return min((<uint64_t>exponent << format.bits) + mantissa, infinity(format))


cdef bint read_hexadecimal(Reader reader, Format format, uint64_t* bits) noexcept nogil:
    cdef Binary number = Binary(0, 0)
    cdef bint has_digit = False, in_fraction = False
    cdef int digit
    while reader.at < reader.end:
        if not in_fraction and take(&reader, c"."):
            in_fraction = True
            continue
        if c"0" <= reader.at[0] <= c"9":
            digit = reader.at[0] - c"0"
        elif c"a" <= reader.at[0] | 32 <= c"f":
            digit = (reader.at[0] | 32) - c"a" + 10
        else:
            break
        if number.mantissa >> 60:  # the lowest bit stands for all that do not fit
            number.mantissa |= digit != 0
            number.exponent += 4
        else:
            number.mantissa = number.mantissa << 4 | digit
        number.exponent -= 4 * in_fraction
        has_digit = True
        reader.at += 1
    if not has_digit or not take_ending(&reader, c"p", &number.exponent):
        return False
    bits[0] = 0
    if number.mantissa == 0:
        return True
    cdef int zeros = leading_zeros(number.mantissa)
    number = Binary(number.mantissa << zeros, number.exponent - zeros)
    cdef int64_t place = last_place(number, format)
    bits[0] = float_bits(round_off(number.mantissa, place - number.exponent, 0), place, format)
    return True


cdef bint read_special(Reader reader, Format format, uint64_t* bits) noexcept nogil:
    """What is not a decimal number: one in hexadecimal, an infinity, or a NaN with any name in brackets."""
    if take(&reader, c"0"):
        return take_word(&reader, "x") and read_hexadecimal(reader, format, bits)
    bits[0] = infinity(format)
    if take_word(&reader, "inf"):
        take_word(&reader, "inity")
        return reader.at == reader.end
    bits[0] |= <uint64_t>1 << (format.bits - 1)
    if not take_word(&reader, "nan"):
        return False
    if take(&reader, c"("):
        while reader.at < reader.end and (
            c"a" <= reader.at[0] | 32 <= c"z" or c"0" <= reader.at[0] <= c"9" or reader.at[0] == c"_"
        ):
            reader.at += 1
        if not take(&reader, c")"):
            return False
    return reader.at == reader.end


cdef inline bint read_magnitude(Reader reader, Format format, uint64_t* bits) noexcept nogil:
    cdef Reader whole = reader, digits = reader
    cdef uint64_t word = 0, doubt = 2
    cdef int64_t power = 0, count = take_digits(&reader, &word), kept = 0
    if take(&reader, c"."):
        power = -take_digits(&reader, &word)
        count -= power
    digits.end = reader.at
    if count == 0 or not take_ending(&reader, c"e", &power):
        return read_special(whole, format, bits)
    cdef int64_t scale = power
    if count > WORD_DIGITS:  # only the first count, which adds to the doubt
        skip_zeros(&digits, &count)
        reader, word, doubt = digits, 0, 18
        while reader.at < reader.end and kept < WORD_DIGITS:
            if reader.at[0] != c".":
                word = word * 10 + (reader.at[0] - 48)
                kept += 1
            reader.at += 1
        scale += count - kept
    if word == 0 or not -MOST_POWER <= scale <= MOST_POWER:
        bits[0] = infinity(format) if word and scale > 0 else 0
        return True
    cdef Binary number = scaled(Binary(word, 0), scale, POWERS)
    cdef int64_t place = last_place(number, format)
    cdef Rounding rounding = round_off(number.mantissa, place - number.exponent, doubt)
    if rounding.side == 0 and place <= format.bias:
        skip_zeros(&digits, &count)
        rounding.side = compare_digits(digits, count + power, Binary(2 * rounding.below + 1, place - 1))
    bits[0] = float_bits(rounding, place, format)
    return True


cdef inline uint64_t largest_of(int dtype) noexcept nogil:
    if dtype == INT32:
        return INT32_MAX
    if dtype == UINT32:
        return UINT32_MAX
    return <uint64_t>INT64_MAX if dtype == INT64 else UINT64_MAX


cdef bint parse_number(Span text, int dtype, char* target) noexcept nogil:
    cdef Reader reader = Reader(text.data, text.data + text.length)
    cdef bint is_narrow = dtype == FLOAT32 or dtype == INT32 or dtype == UINT32
    cdef uint64_t bits
    while reader.at < reader.end and is_space(reader.at[0]):
        reader.at += 1
    while reader.at < reader.end and is_space((reader.end - 1)[0]):
        reader.end -= 1
    cdef uint64_t is_negative = take_sign(&reader)
    if dtype == FLOAT32 or dtype == FLOAT64:
        if not read_magnitude(reader, Format(23, 127) if is_narrow else Format(52, 1023), &bits):
            return False
        bits |= is_negative << (31 if is_narrow else 63)
    else:
        if not take_natural(&reader, &bits) or reader.at < reader.end:
            return False
        if ((dtype == UINT32 or dtype == UINT64) and is_negative) or bits > largest_of(dtype) + is_negative:
            return False
        bits = (bits ^ -is_negative) + is_negative
    if is_narrow:
        (<uint32_t*>target)[0] = <uint32_t>bits
    else:
        (<uint64_t*>target)[0] = bits
    return True


cdef int require_parsable(int dtype) except -1 nogil:
    if dtype not in (FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64):
        fail("only floats and integers of 32 or 64 bits can be read from text")
    return 0


cdef int refuse_number(Span text, int dtype) except -1 nogil:
    with gil:
        shown = text.data[:min(text.length, 80)] if text.length else b""
        raise InvalidArgumentError(f"{shown!r} is not a valid {NAMES[dtype]}")


cdef bint round_quickly(Digits* digits, Binary number, int64_t power) noexcept nogil:
    """To a whole number after multiplying by 10**power, unless that is too long or near a tie."""
    if not -MOST_POWER <= power <= MOST_POWER:
        return False
    number = scaled(number, power, POWERS)
    if number.exponent > -3:
        return False
    cdef Rounding rounding = round_off(number.mantissa, -number.exponent, 2)
    set_digits(digits, write_digits(rounding.below + (rounding.side > 0), digits.space + 9 * LIMBS), -power)
    return rounding.side != 0


cdef void round_to_digits(Digits* digits, double value, int64_t count, bint after_point) noexcept nogil:
    cdef Binary number = magnitude_of(value)
    cdef int64_t point
    if number.mantissa == 0:
        digits.first, digits.count, digits.point = digits.space, 0, 1
        return
    if after_point:
        if round_quickly(digits, number, count):
            return
    elif count <= SURE_DIGITS:
        point = ((63 - leading_zeros(number.mantissa) + number.exponent) * 78913 >> 18) + 1  # by log10(2); or one more
        if round_quickly(digits, number, count - point):
            if digits.point == point or round_quickly(digits, number, count - point - 1):
                return
    exact_digits(digits, number)
    keep_digits(digits, count + digits.point if after_point else count)


cdef class ToNumber(Kernel):
    cdef int dtype

    def __init__(self, int dtype):
        require_parsable(dtype)
        self.dtype = dtype

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef char* target = new_output(call, 0, self.dtype, &call.inputs[0].shape)
        cdef int64_t i, work = 0, size = item_size(self.dtype)
        for i in range(call.inputs[0].size):
            pace(&work, text[i].length)
            if not parse_number(text[i], self.dtype, target + i * size):
                refuse_number(text[i], self.dtype)
        return DONE


def number_in(bytes text not None, int dtype):
    cdef uint64_t word = 0
    cdef char* number = <char*>&word
    require_parsable(dtype)
    if not parse_number(span_of(text), dtype, number):
        refuse_number(span_of(text), dtype)
    if dtype == FLOAT32:
        return (<float*>number)[0]
    if dtype == FLOAT64:
        return (<double*>number)[0]
    if dtype == INT32:
        return (<int32_t*>number)[0]
    if dtype == INT64:
        return <int64_t>word
    return word
