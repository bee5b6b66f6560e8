import math
import sys

import numpy as np
import pytest

from graphs import run_op
from tailrace import TailraceError

AT_ONE = {
    **{"BesselI0": 1.266066, "BesselI0e": 0.465760, "BesselI1": 0.565159, "BesselI1e": 0.207910},
    **{"BesselK0": 0.421024, "BesselK0e": 1.144463, "BesselK1": 0.601907, "BesselK1e": 1.636153},
    **{"BesselJ0": 0.765198, "BesselJ1": 0.440051, "BesselY0": 0.088257, "BesselY1": -0.781213},
    **{"Dawsn": 0.538080, "Expint": 1.895118, "FresnelSin": 0.438259, "FresnelCos": 0.779893, "Spence": 0},
}


@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        *((name, [1], value) for name, value in AT_ONE.items()),
        ("Igamma", [1, 2], 1 - math.exp(-2)),
        ("Igamma", [-1, 2], math.nan),
        ("Igammac", [1, 2], math.exp(-2)),
        ("IgammaGradA", [1, 1], -0.431730),
        ("RandomGammaGrad", [1, 1], 0.431730 * math.e),
        ("Zeta", [2, 1], math.pi**2 / 6),
        ("Polygamma", [1, 1], math.pi**2 / 6),
        ("Polygamma", [0.5, 1], math.nan),
        ("Betainc", [2, 1, 0.5], 0.25),
    ],
)
def test_known_values(name, operands, expected):
    pytest.importorskip("scipy")
    result = run_op(name, *(np.full((2, 1), each, "f") for each in operands))
    np.testing.assert_allclose(result, np.full((2, 1), expected, "f"), rtol=1e-5, strict=True)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.special", None)
    with pytest.raises(TailraceError, match="extra 'scipy'"):
        run_op("Dawsn", np.ones(1))
