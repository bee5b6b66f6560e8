"""Numbers out of text, and the digits of floats."""

from libc.stdint cimport int64_t

from tailrace._core.kernels.text.decimals cimport Digits
from tailrace._core.runtime.tensor cimport Span


cdef int require_parsable(int dtype) except -1 nogil
# Whether the text is a number of that dtype, with any white space around it. If so, it is now at `target`.
cdef bint parse_number(Span text, int dtype, char* target) noexcept nogil
cdef int refuse_number(Span text, int dtype) except -1 nogil
# Rounds a finite number's magnitude to `count` digits after the point, or else to that many in all.
cdef void round_to_digits(Digits* digits, double value, int64_t count, bint after_point) noexcept nogil
