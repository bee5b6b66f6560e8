"""The rarer elementwise ops: parts of complex numbers, and special functions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tailrace._core.kernels.math import special as native
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.facts import broadcasts, like_first
from tailrace.ops.numeric import FLOAT, compute


def _complex_part(name: str, function: Callable[[Array], Any], kernel: Callable[[], Any] | None = None) -> None:
    @op(name, outputs="Tout", kernel=kernel, facts=like_first)
    def run(x: Array, *, T: str = "complex64", Tout: str = "float32") -> Array:
        return compute(function, "c", x, dtype=x.real.dtype)


_complex_part("Real", np.real)
_complex_part("Imag", np.imag)
_complex_part("Angle", np.angle)
_complex_part("ComplexAbs", np.abs, lambda: native.Magnitude())


@op("Conj", facts=like_first)
def conjugate(x: Array, *, T: str = "complex64") -> Array:
    return compute(np.conj, "c", x)


@op("Complex", outputs="Tout", facts=broadcasts)
def make_complex(real: Array, imaginary: Array, *, T: str = "float32", Tout: str = "complex64") -> Array:
    if real.dtype != imaginary.dtype or real.dtype not in (np.float32, np.float64):
        raise InvalidArgumentError("the parts must both be float32 or both be float64")
    result = np.empty(np.broadcast_shapes(real.shape, imaginary.shape), f"c{2 * real.itemsize}")
    result.real, result.imag = real, imaginary  # real + 1j * imaginary would spread an infinity to both
    return result


@op("NextAfter")
def next_after(x: Array, toward: Array, *, T: str = "float32") -> Array:
    return compute(np.nextafter, FLOAT, x, toward)


def _digamma(x: Array) -> Array:
    """Reflects to the positive side, steps up by 10 with the recurrence, and there sums the asymptotic series."""
    x = x.astype(np.float64)
    positive = np.where(x <= 0, 1 - x, x)
    far = positive + 10
    series = np.polyval([1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12, 0], far**-2)
    result = np.log(far) - 0.5 / far - series - sum(1 / (positive + step) for step in range(10))
    fraction = x - np.round(x)
    return np.where(x <= 0, np.where(fraction == 0, np.nan, result - np.pi / np.tan(np.pi * fraction)), result)


def _define(name: str, in_double: Callable[[Array], Array] | None = None) -> None:
    which = native.FUNCTIONS[name]

    @op(name, kernel=lambda: native.Special(which), facts=like_first)
    def run(x: Array) -> Array:
        return compute(in_double or partial(native.in_double, which), FLOAT, x)


_define("Lgamma")
_define("Digamma", _digamma)
_define("Ndtri")
_define("Erfinv")
