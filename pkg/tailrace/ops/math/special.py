"""The rarer elementwise ops: parts of complex numbers, and special functions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.facts import broadcasts, like_first
from tailrace.ops.math.arithmetic import unary
from tailrace.ops.numeric import FLOAT, compute, each_float


def _complex_part(name: str, function: Callable[[Array], Any]) -> None:
    @op(name, outputs="Tout", facts=like_first)
    def run(x: Array, *, T: str = "complex64", Tout: str = "float32") -> Array:
        return compute(function, "c", x, dtype=x.real.dtype)


_complex_part("Real", np.real)
_complex_part("Imag", np.imag)
_complex_part("Angle", np.angle)
_complex_part("ComplexAbs", np.abs)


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


def _log_gamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # at a pole, or too large
        return math.inf


def _digamma(x: Array) -> Array:
    """Reflects to the positive side, steps up by 10 with the recurrence, and there sums the asymptotic series."""
    x = x.astype(np.float64)
    positive = np.where(x <= 0, 1 - x, x)
    far = positive + 10
    series = np.polyval([1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12, 0], far**-2)
    result = np.log(far) - 0.5 / far - series - sum(1 / (positive + step) for step in range(10))
    fraction = x - np.round(x)
    return np.where(x <= 0, np.where(fraction == 0, np.nan, result - np.pi / np.tan(np.pi * fraction)), result)


def _normal_quantile(p: Array) -> Array:
    from statistics import NormalDist

    inside = (p > 0) & (p < 1)
    quantiles = each_float(NormalDist().inv_cdf)(np.where(inside, p, 0.5))
    return np.select([inside, p == 0, p == 1], [quantiles, -np.inf, np.inf], np.nan)


def _inverse_erf(x: Array) -> Array:
    x = x.astype(np.float64)
    near_zero = math.sqrt(math.pi) / 2 * (x + math.pi / 12 * x**3)  # where 1 - x would lose the digits of x
    return np.where(np.abs(x) < 1e-4, near_zero, np.copysign(_normal_quantile((1 - np.abs(x)) / 2), x) / math.sqrt(2))


unary("Lgamma", FLOAT, each_float(_log_gamma))
unary("Digamma", FLOAT, _digamma)
unary("Ndtri", FLOAT, _normal_quantile)
unary("Erfinv", FLOAT, _inverse_erf)
