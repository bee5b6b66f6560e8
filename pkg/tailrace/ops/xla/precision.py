"""Rounding to a narrower floating-point format, without a change of dtype."""

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op


@op("XlaReducePrecision")
def reduce_precision(x: Array, *, exponent_bits: int, mantissa_bits: int) -> Array:
    """Ties go to even. The narrower format has no subnormal numbers."""
    if exponent_bits < 1 or mantissa_bits < 0:
        raise InvalidArgumentError("it needs at least one exponent bit, and no negative number of mantissa bits")
    own_exponent_bits = {"float16": 5, "float64": 11}.get(x.dtype.name, 8)
    digits = min(mantissa_bits, 52) + 1
    with np.errstate(all="ignore"):
        wide = x.astype(np.float64)
        # Subnormal numbers are spaced as those of the least exponent.
        exponent = np.maximum(np.frexp(wide)[1], 3 - 2 ** (own_exponent_bits - 1))
        y = np.ldexp(np.rint(np.ldexp(wide, digits - exponent)), exponent - digits)
        if exponent_bits < own_exponent_bits:
            bias = 2 ** (exponent_bits - 1) - 1
            y = np.where(np.abs(y) >= 2.0 ** (bias + 1), np.copysign(np.inf, y), y)
            y = np.where(np.abs(y) < 2.0 ** (1 - bias), np.copysign(0.0, y), y)
        return np.asarray(y).astype(x.dtype)
