"""Between decimal digits and binary floats, correctly rounded. Only integers are used, so no locale or FPU mode counts.

Both ways multiply by the first 64 bits of a power of ten. The product is a little too small, by a known bound, which
leaves the rounding in doubt only close to a tie. The exact digits of a binary number then decide.
"""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from tailrace._core.kernels.text.bits cimport high_product, leading_zeros

cdef enum:
    MOST_POWER = 345
    LIMBS = 88  # of nine digits; a tie between two doubles has 768 digits at most
    LIMB = 1000000000

cdef struct Binary:  # mantissa * 2**exponent
    uint64_t mantissa
    int64_t exponent

cdef struct Digits:  # 0.ddd * 10**point. The first digit is not 0, and zeros follow the last.
    int64_t count
    int64_t point
    char* first
    char space[9 * LIMBS]

cdef struct Rounding:
    uint64_t below  # the whole part
    int side  # 1 to round up, -1 to round down, or 0 near a tie


cdef inline Binary scaled(Binary number, int64_t power, const uint64_t* powers) noexcept nogil:
    """Times 10**power, to 63 or 64 bits. The true mantissa is up to 2 more. `powers` points at that of 10**0."""
    cdef int zeros = leading_zeros(number.mantissa)
    cdef int64_t binary_power = power * 217706 >> 16  # log2(10), in fixed point
    return Binary(high_product(number.mantissa << zeros, powers[power]), number.exponent - zeros + binary_power + 1)


cdef inline Rounding round_off(uint64_t mantissa, int64_t bits, uint64_t doubt) noexcept nogil:
    """Drops the lowest `bits` of a mantissa that may be too small by `doubt`, which is less than half of them hold."""
    if bits > 65:
        return Rounding(0, -1)
    while bits > 63:
        mantissa = mantissa >> 1 | mantissa & 1
        bits -= 1
    cdef uint64_t half = <uint64_t>1 << (bits - 1), rest = mantissa & (2 * half - 1)
    return Rounding(mantissa >> bits, (rest > half) - (rest + doubt < half))


cdef inline void set_digits(Digits* digits, char* first, int64_t power) noexcept nogil:
    """From those of an integer, which run to the end of the space, and the power of ten that it is multiplied by."""
    cdef char* end = digits.space + 9 * LIMBS
    while first < end and first[0] == c"0":
        first += 1
    digits.first = first
    digits.point = end - first + power
    while first < end and (end - 1)[0] == c"0":
        end -= 1
    digits.count = end - first


cdef inline void exact_digits(Digits* digits, Binary number) noexcept nogil:
    """Of a mantissa below 2**54, in the range of doubles. To halve, multiply by five and move the point."""
    cdef uint32_t[LIMBS] limbs
    cdef uint64_t factor, carry, base = 5 if number.exponent < 0 else 2
    cdef int64_t i, _, count = 2, left = -number.exponent if number.exponent < 0 else number.exponent
    cdef char* first = digits.space + 9 * LIMBS
    limbs[0], limbs[1] = number.mantissa % LIMB, number.mantissa // LIMB
    while left:
        factor, carry = 1, 0
        while left and factor * base < LIMB:
            factor *= base
            left -= 1
        for i in range(count):
            carry += limbs[i] * factor
            limbs[i] = carry % LIMB
            carry //= LIMB
        if carry:
            limbs[count] = <uint32_t>carry
            count += 1
    for i in range(count):
        for _ in range(9):
            first -= 1
            first[0] = <char>(48 + limbs[i] % 10)
            limbs[i] //= 10
    set_digits(digits, first, min(number.exponent, 0))


cdef inline void keep_digits(Digits* digits, int64_t count) noexcept nogil:
    """Rounds to the first `count`, and a tie to even."""
    if count >= digits.count:
        return
    cdef char dropped = digits.first[count] if count >= 0 else c"0"
    cdef bint is_odd = count > 0 and digits.first[count - 1] & 1
    cdef bint goes_up = dropped > c"5" or (dropped == c"5" and (digits.count > count + 1 or is_odd))
    count = max(count, 0)
    while count and digits.first[count - 1] == (c"9" if goes_up else c"0"):
        count -= 1
    if goes_up and count:
        digits.first[count - 1] += 1
    elif goes_up:
        digits.first[0] = c"1"
        digits.point += 1
        count = 1
    digits.count = count


cdef inline Binary magnitude_of(double value) noexcept nogil:
    """Of a finite number."""
    cdef uint64_t bits, hidden = <uint64_t>1 << 52
    memcpy(&bits, &value, 8)
    cdef int64_t exponent = bits >> 52 & 0x7ff
    if exponent == 0:
        return Binary(bits & (hidden - 1), -1074)
    return Binary(bits & (hidden - 1) | hidden, exponent - 1075)
