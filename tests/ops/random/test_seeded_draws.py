"""The literals are TensorFlow's numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphs import run_op
from tailrace import InvalidArgumentError

SEEDS = [7, 11]


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("StatelessRandomNormal", np.float32([0.3736025, 0.7093726, 1.1035708, -0.0856042, 0.7084914])),
        ("StatelessRandomNormal", np.float64([0.5721171, -0.3409142, -0.3205910, 1.3469116, -0.6998264])),
        ("StatelessTruncatedNormal", np.float32([0.3736025, 0.7093726, 1.1035708, -0.0856042, 0.1158489])),
        ("StatelessTruncatedNormal", np.float64([0.5721171, -0.3409142, -1.4383148, -0.3074672, -1.0616884])),
    ],
)
def test_normal(op, expected):
    assert_allclose(run_op(op, [5], SEEDS, dtype=expected.dtype.name), expected, atol=1e-6, strict=True)


@pytest.mark.parametrize("expected", [np.int32([-45, -3, 12, 30, 47]), np.int64([-33, -8, -45, -35, 27])])
def test_integers_in_a_range(expected):
    bounds = np.array([-50, 50], expected.dtype)
    result = run_op("StatelessRandomUniformInt", [5], SEEDS, *bounds, dtype=expected.dtype.name)
    assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize(
    "expected", [np.int32([-816000691, -1609965549]), np.uint64([11531994696546832717, 3936589988564917842])]
)
def test_integers_of_all_bits(expected):
    result = run_op("StatelessRandomUniformFullInt", [2], SEEDS, dtype=expected.dtype.name)
    assert_array_equal(result, expected, strict=True)


def test_multinomial():
    result = run_op("StatelessMultinomial", [[0.0, 1.0, 2.0], [1.0, -np.inf, 1.0]], 6, SEEDS)
    assert_array_equal(result, np.int64([[2, 2, 2, 2, 2, 2], [2, 2, 0, 2, 0, 2]]), strict=True)


def test_key_counter_and_algorithm():
    expected = [[6232233517653123107], [0, 17336993267840886171], 1]
    apart = [*run_op("StatelessRandomGetKeyCounter", SEEDS, outputs=2), run_op("StatelessRandomGetAlg")]
    together = run_op("StatelessRandomGetKeyCounterAlg", SEEDS, outputs=3)
    assert [each.tolist() for each in apart] == [each.tolist() for each in together] == expected


def test_gamma_from_a_key():
    result = run_op("StatelessRandomGammaV3", [2, 2], np.uint64([5]), np.uint64([1, 2]), 1, [0.5, 4.0], dtype="float32")
    assert_allclose(result, [[0.3600360, 2.4854240], [0.7785494, 4.0560966]], rtol=1e-6)


def test_early_poisson():
    result = run_op("RandomPoisson", [3], [2.0, 40.0], seed=7, seed2=11, dtype="float32")
    assert_array_equal(result, np.float32([[1, 46], [1, 45], [2, 34]]), strict=True)


@pytest.mark.parametrize(
    ("op", "operands"),
    [
        ("StatelessRandomNormal", [[2], [1, 2, 3]]),
        ("StatelessTruncatedNormal", [[-1], SEEDS]),
        ("StatelessRandomUniformInt", [[2], SEEDS, 3, 3]),
        ("StatelessMultinomial", [[[0.0]], -1, SEEDS]),
        ("StatelessRandomGetKeyCounter", [[1]]),
    ],
)
def test_refusals(op, operands):
    with pytest.raises(InvalidArgumentError):
        run_op(op, *operands, dtype="int32" if op.endswith("Int") else "float32")
