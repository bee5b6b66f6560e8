import math
from statistics import NormalDist

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphs import run_op

WIDE = np.float32([*np.geomspace(1e-37, 3e38, 200), *np.linspace(-20.1, 20, 333), 1, 2, 1 + 1e-6, 2 - 1e-6])
EDGES = np.float32([0, -3, np.inf, -np.inf, np.nan])


def as_floats(values):
    with np.errstate(over="ignore"):
        return np.float32(values)


def test_log_gamma(isa):
    want = [math.lgamma(x) for x in WIDE.tolist()]
    assert_allclose(run_op("Lgamma", WIDE), as_floats(want), rtol=2e-7, atol=1e-13)
    assert_allclose(run_op("Lgamma", WIDE.astype(np.float64)), want, rtol=1e-13, atol=1e-15)
    assert_array_equal(run_op("Lgamma", np.float32([1, 2, *EDGES])), [0, 0, *[np.inf] * 4, np.nan])


def test_digamma(isa):
    x = np.append(WIDE, EDGES)
    assert_allclose(run_op("Digamma", x), run_op("Digamma", x.astype(np.float64)), rtol=2e-7, atol=1e-12)


@pytest.mark.parametrize(("dtype", "least", "rtol"), [("f4", 1e-37, 2e-7), ("f8", 1e-300, 1e-14), ("f2", 1e-3, 1e-3)])
def test_inverses(isa, dtype, least, rtol):
    p = np.array([*np.geomspace(least, 0.4, 150), *np.linspace(0.4, 0.999, 99)], dtype)
    assert_allclose(run_op("Ndtri", p), [NormalDist().inv_cdf(each) for each in p.tolist()], rtol=rtol)
    assert_allclose([math.erf(each) for each in run_op("Erfinv", -p).tolist()], -p, rtol=rtol)
    edges = np.array([0, 1, -1, 2, np.nan], dtype)
    assert_array_equal(run_op("Ndtri", edges), [-np.inf, np.inf, np.nan, np.nan, np.nan])
    assert_array_equal(run_op("Erfinv", edges), [0, np.inf, -np.inf, np.nan, np.nan])


@pytest.mark.parametrize("op", ["BesselI0e", "BesselI1e", "BesselI0", "BesselI1"])
def test_modified_bessel_functions(isa, op):
    pytest.importorskip("scipy")
    x = WIDE[abs(WIDE) < (np.inf if op.endswith("e") else 700)]
    assert_allclose(run_op(op, x), as_floats(run_op(op, x.astype(np.float64))), rtol=3e-7)
