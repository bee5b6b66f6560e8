"""The special functions that SciPy computes. It is an extra, which a few of them do not need in float32."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._core.kernels.math.special import FUNCTIONS, Special
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.extras import require
from tailrace.ops.definition import op
from tailrace.ops.facts import broadcasts
from tailrace.ops.numeric import FLOAT, compute


def _define(name: str, count: int, function: Callable[..., Any]) -> None:
    """The function takes `scipy.special`, and then the operands in double precision."""

    def run(*operands: Array) -> Array:
        special = require("scipy.special", "scipy", f"the op {name}")
        return compute(lambda *xs: function(special, *(x.astype(np.float64) for x in xs)), FLOAT, *operands)

    forms: dict[int, Callable[..., Array]] = {1: lambda x: run(x), 2: lambda a, x: run(a, x)}
    kernel = (lambda: Special(FUNCTIONS[name])) if name in FUNCTIONS else None
    op(name, kernel=kernel, facts=broadcasts)(forms.get(count, lambda a, b, x: run(a, b, x)))


def _named(name: str, if_negative: float | None = None) -> Callable[..., Any]:
    def function(special: Any, x: Array) -> Any:
        y = getattr(special, name)(x)
        return y if if_negative is None else np.where(x < 0, if_negative, y)

    return function


def _lower_gamma(special: Any, a: Array, x: Array) -> Array:
    return np.where(x == 0, 0, np.where(a > 0, special.gammainc(a, x), np.nan))


def _lower_gamma_slope(special: Any, a: Array, x: Array) -> Array:
    """With respect to `a`: a difference of fourth order, of whichever tail is small and so has all its digits."""
    step = 1e-3 * np.minimum(a, np.sqrt(a))

    def rise(distance: Array) -> Array:
        lower = special.gammainc(a + distance, x) - special.gammainc(a - distance, x)
        return np.where(x < a, lower, special.gammaincc(a - distance, x) - special.gammaincc(a + distance, x))

    return np.where(x == 0, 0, (8 * rise(step) - rise(2 * step)) / (12 * step))


def _gamma_sample_slope(special: Any, a: Array, x: Array) -> Array:
    density = np.exp(special.xlogy(a - 1, x) - x - special.gammaln(a))
    return np.where(x == 0, 0, -_lower_gamma_slope(special, a, x) / density)


def _polygamma(special: Any, n: Array, x: Array) -> Array:
    digamma = np.where((x <= 0) & (x == np.floor(x)), np.nan, special.psi(x))
    higher = (-1.0) ** (n + 1) * special.gamma(n + 1) * _zeta(special, n + 1, x)
    return np.select([(n < 0) | (n != np.floor(n)), n == 0], [np.nan, digamma], higher)


def _zeta(special: Any, x: Array, q: Array) -> Array:
    at_odd_pole = (x > 1) & (q <= 0) & (q == np.floor(q)) & (x % 2 != 0)
    return np.where(at_odd_pole, np.nan, special.zeta(x, q))


def _incomplete_beta(special: Any, a: Array, b: Array, x: Array) -> Array:
    if len({each.shape for each in (a, b, x) if each.ndim}) > 1:
        raise InvalidArgumentError("the operands must be scalars or have one shape")
    return np.where((a > 0) & (b > 0), special.betainc(a, b, x), np.nan)


for _kind in ("I0", "I0e", "I1", "I1e", "J0", "J1"):
    _define(f"Bessel{_kind}", 1, _named(_kind.lower()))
for _kind in ("K0", "K0e", "K1", "K1e"):
    _define(f"Bessel{_kind}", 1, _named(_kind.lower(), if_negative=np.inf))
_define("BesselY0", 1, _named("y0", if_negative=-np.inf))
_define("BesselY1", 1, lambda special, x: np.select([x < 0, x == 0], [-np.inf, np.nan], special.y1(x)))
_define("Dawsn", 1, _named("dawsn"))
_define("Spence", 1, _named("spence"))
_define("Expint", 1, _named("expi", if_negative=np.nan))
_define("FresnelSin", 1, lambda special, x: special.fresnel(x)[0])
_define("FresnelCos", 1, lambda special, x: special.fresnel(x)[1])
_define("Igamma", 2, _lower_gamma)
_define("Igammac", 2, lambda special, a, x: np.where(a > 0, special.gammaincc(a, x), np.nan))
_define("IgammaGradA", 2, _lower_gamma_slope)
_define("RandomGammaGrad", 2, _gamma_sample_slope)
_define("Polygamma", 2, _polygamma)
_define("Zeta", 2, _zeta)
_define("Betainc", 3, _incomplete_beta)
