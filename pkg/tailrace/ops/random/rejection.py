"""Gamma, Poisson and binomial samples, which take a varying number of draws.

Each sample has its own part of the stream, as in TensorFlow. So all are tried at once, and the rejected ones again.
The parameters are vectors with an element for each sample.
"""

import math
from collections.abc import Callable

import numpy as np

from tailrace.dtypes import Array
from tailrace.ops.random import philox
from tailrace.ops.random.philox import RESERVED, Stream

_RESERVED_FOR_INVERSION = 42
_LARGE_MEAN = 10  # from which Hörmann's methods serve


class _Draws:
    """Gives the next float64 of some samples. A block makes two, and the second comes first.

    `offsets` has each sample's next block. It moves on, and may be shared with draws of another kind.
    """

    def __init__(self, stream: Stream, offsets: Array, convert: Callable[[Array, str], Array]) -> None:
        self._stream, self._offsets, self._convert = stream, offsets, convert
        self._pairs = np.empty((len(offsets), 2))
        self._has_spare = np.zeros(len(offsets), bool)

    def __call__(self, rows: Array) -> Array:
        spent = rows[~self._has_spare[rows]]
        self._pairs[spent] = self._convert(self._stream.blocks(self._offsets[spent]), "float64")
        self._offsets[spent] += 1
        self._has_spare[rows] ^= True
        return self._pairs[rows, self._has_spare[rows].astype(int)]


def gamma(stream: Stream, alpha: Array) -> Array:
    """Marsaglia and Tsang's method. An alpha below 1 is raised by 1, and its sample then scaled down."""
    offsets, alpha = np.arange(len(alpha)) * RESERVED, alpha.astype(np.float64)
    uniform, normal = _Draws(stream, offsets, philox.fractions), _Draws(stream, offsets, philox.normals)
    samples = np.full(len(alpha), np.nan)
    exponential = np.flatnonzero(alpha == 1)
    samples[exponential] = -np.log1p(-uniform(exponential))
    waiting = np.flatnonzero((alpha >= 0) & (alpha != 1))
    while len(waiting):
        d = alpha[waiting] + np.where(alpha[waiting] < 1, 2 / 3, -1 / 3)
        x = normal(waiting)
        v = (1 + x / (3 * np.sqrt(d))) ** 3
        u = np.full(len(waiting), np.nan)
        u[v > 0] = uniform(waiting[v > 0])
        accepted = (u < 1 - 0.0331 * x**4) | (np.log(u) < x * x / 2 + d * (1 - v + np.log(v)))
        samples[waiting[accepted]] = (d * v)[accepted]
        waiting = waiting[~accepted]
    raised = np.flatnonzero(alpha < 1)
    samples[raised] *= uniform(raised) ** (1 / alpha[raised])
    return samples


def _stirling(k: Array) -> Array:
    return np.asarray((k + 0.5) * np.log(k + 1) - (k + 1) + math.log(2 * math.pi) / 2)


def _stirling_error(k: Array) -> Array:
    """What `_stirling` lacks of log(k!)."""
    small = np.log([math.factorial(n) for n in range(10)]) - _stirling(np.arange(10))
    square = (k + 1) ** 2
    series = (1 / 12 - (1 / 360 - 1 / 1260 / square) / square) / (k + 1)
    return np.where(k <= 9, small[np.nan_to_num(k).clip(0, 9).astype(int)], series)


def poisson(stream: Stream, rates: Array, highest: float) -> Array:
    """Knuth's product of uniforms for small rates, and Hörmann's PTRS for the others. No rate exceeds `highest`."""
    uniform = _Draws(stream, np.arange(len(rates)) * RESERVED, philox.fractions)
    rates = rates.astype(np.float64)
    samples = np.where(np.isfinite(rates), 0, np.maximum(rates, 0))
    products = np.ones(len(rates))
    waiting = np.flatnonzero(rates < _LARGE_MEAN)
    while len(waiting):
        products[waiting] *= uniform(waiting)
        waiting = waiting[products[waiting] > np.exp(-rates[waiting])]
        samples[waiting] += 1
    waiting = np.flatnonzero((rates >= _LARGE_MEAN) & np.isfinite(rates))
    while len(waiting):
        rate, u, v = rates[waiting], uniform(waiting) - 0.5, uniform(waiting)
        b = 0.931 + 2.53 * np.sqrt(rate)
        a = 0.02483 * b - 0.059
        margin = 0.5 - np.abs(u)
        k = np.floor((2 * a / margin + b) * u + rate + 0.43)
        surely = (margin >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        possibly = (k >= 0) & ((margin >= 0.013) | (v <= margin))
        height = np.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / margin**2 + b))
        density = k * np.log(rate) - rate - _stirling(k) - _stirling_error(k)
        accepted = (k <= highest) & (surely | (possibly & (height <= density)))
        samples[waiting[accepted]] = k[accepted]
        waiting = waiting[~accepted]
    return samples


def _try_binomial(n: Array, p: Array, u: Array, v: Array) -> tuple[Array, Array]:
    """One round of Hörmann's BTRS: the candidates, and which are accepted."""
    deviation = np.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * deviation
    a = 0.0248 * b + 0.01 * p - 0.0873
    margin, odds, mode = 0.5 - np.abs(u), p / (1 - p), np.floor((n + 1) * p)
    k = np.floor((2 * a / margin + b) * u + (n * p + 0.5))
    height = np.log(v * (2.83 + 5.1 / b) * deviation / (a / margin**2 + b))
    density = (mode + 0.5) * np.log((mode + 1) / (odds * (n - mode + 1)))
    density += (n + 1) * np.log((n - mode + 1) / (n - k + 1))
    density += (k + 0.5) * np.log(odds * (n - k + 1) / (k + 1))
    density += _stirling_error(mode) + _stirling_error(n - mode) - _stirling_error(k) - _stirling_error(n - k)
    surely = (margin >= 0.07) & (v <= 0.92 - 4.2 / b)
    return k, surely | ((k >= 0) & (k <= n) & (height <= density))


def binomial(stream: Stream, counts: Array, chances: Array) -> Array:
    """Counts the rarer outcome: by adding up the waits between them if they are few, and otherwise by BTRS."""
    flipped = chances > 0.5
    rarer = np.where(flipped, 1 - chances, chances)
    many = counts * rarer >= _LARGE_MEAN
    offsets = np.arange(len(counts)) * np.where(many, RESERVED, _RESERVED_FOR_INVERSION)
    uniform = _Draws(stream, offsets, philox.fractions)
    n, p = np.maximum(counts.astype(np.float64), 0), rarer.astype(np.float64)
    uncertain = (n > 0) & (p > 0)
    samples = np.where((n > 0) & np.isnan(p), np.nan, 0)
    trials = np.zeros(len(n))
    waiting = np.flatnonzero(uncertain & ~many)
    while len(waiting):
        trials[waiting] += np.ceil(np.log(uniform(waiting)) / np.log1p(-p[waiting]))
        waiting = waiting[trials[waiting] <= n[waiting]]
        samples[waiting] += 1
    waiting = np.flatnonzero(uncertain & many)
    while len(waiting):
        k, accepted = _try_binomial(n[waiting], p[waiting], uniform(waiting) - 0.5, uniform(waiting))
        samples[waiting[accepted]] = k[accepted]
        waiting = waiting[~accepted]
    return np.where(flipped, n - samples, samples)
