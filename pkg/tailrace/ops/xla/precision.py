"""Rounding to a narrower floating-point format, without a change of dtype."""

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.numeric import require_float


@op("XlaReducePrecision")
def reduce_precision(x: Array, *, exponent_bits: int, mantissa_bits: int) -> Array:
    """Ties go to even. The narrower format has no subnormal numbers."""
    if exponent_bits < 1 or mantissa_bits < 0:
        raise InvalidArgumentError("it needs at least one exponent bit, and no negative number of mantissa bits")
    own_exponent_bits = {"float16": 5, "float64": 11}.get(require_float(x, "the operand").dtype.name, 8)
    own_mantissa_bits = 8 * x.itemsize - 1 - own_exponent_bits
    flat = x.ravel()
    bits = flat.view(f"u{x.itemsize}")
    word, dropped = bits.dtype.type, own_mantissa_bits - mantissa_bits
    sign = word(1 << 8 * x.itemsize - 1)
    infinity = word((1 << own_exponent_bits) - 1 << own_mantissa_bits)
    magnitude = bits & ~sign
    is_nan = magnitude > infinity
    if dropped > 0:  # just under half a step, and one more if the last bit that stays is odd
        odd = magnitude >> word(dropped)
        odd &= word(1)
        magnitude += odd
        magnitude += word((1 << dropped - 1) - 1)
        magnitude &= ~word((1 << dropped) - 1)
    if exponent_bits < own_exponent_bits:
        own_bias, bias = 2 ** (own_exponent_bits - 1) - 1, 2 ** (exponent_bits - 1) - 1
        magnitude[magnitude >= word(own_bias + bias + 1 << own_mantissa_bits)] = infinity
        magnitude[magnitude < word(own_bias - bias + 1 << own_mantissa_bits)] = 0
    magnitude |= bits & sign
    magnitude[is_nan] = bits[is_nan]
    return magnitude.view(x.dtype).reshape(x.shape)
