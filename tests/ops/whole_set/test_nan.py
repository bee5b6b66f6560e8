"""Where a NaN goes. It is the same in every lane, on every instruction set and with any number of threads."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from graphs import run_op

NAN = np.float32("nan")
UNARY = "Relu Relu6 LeakyRelu Elu Selu Softplus Softsign Sigmoid Tanh Exp Expm1 Erf Erfc Sign Floor Ceil Round Abs"


@pytest.fixture
def gappy(rng, isa):
    def make(shape, share=0.2):
        x = rng.standard_normal(shape, np.float32) * 4
        x[rng.random(shape) < share] = NAN
        assert np.isnan(x).any()
        return x

    return make


@pytest.mark.parametrize("op", UNARY.split())
def test_a_function_keeps_it(op, gappy):
    x = gappy(131)
    assert_array_equal(np.isnan(run_op(op, x)), np.isnan(x))


@pytest.mark.parametrize(("op", "function"), [("Maximum", np.maximum), ("Minimum", np.minimum)])
@pytest.mark.parametrize("constant", [(), (0,), (1,)])
def test_it_wins_on_either_side(op, function, constant, gappy):
    x = gappy(131)
    for other in (gappy(131), np.float32(0), np.float32(6), NAN):
        assert_array_equal(run_op(op, x, other, constant=constant), function(x, other))
        assert_array_equal(run_op(op, other, x, constant=constant), function(other, x))


@pytest.mark.parametrize("constant", [(), (1, 2)])
def test_clipping_keeps_it(constant, gappy):
    x = gappy(131)
    assert_array_equal(run_op("ClipByValue", x, -1.0, 1.0, constant=constant), np.clip(x, -1, 1))


@pytest.mark.parametrize("shape", [(40, 3), (20, 67), (3, 70_000)])
@pytest.mark.parametrize("threads", [1, 3])
def test_it_wins_a_reduction_but_has_no_position(shape, threads, gappy):
    x = gappy(shape, share=8 / np.prod(shape))
    for axis in (0, 1):
        assert_array_equal(run_op("Max", x, axis, threads=threads), x.max(axis))
        assert_array_equal(run_op("Min", x, axis, threads=threads), x.min(axis))
        assert_array_equal(run_op("ArgMax", x, axis, threads=threads), np.nanargmax(x, axis))
        assert_array_equal(run_op("ArgMin", x, axis, threads=threads), np.nanargmin(x, axis))


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("length", [2, 5, 67])
def test_it_fills_its_own_row_of_a_softmax(op, length, gappy):
    x = gappy((40, length), share=0.5 / length)
    assert_array_equal(np.isnan(run_op(op, x)), np.isnan(x).any(1, keepdims=True).repeat(length, 1))


@pytest.mark.parametrize(("name", "function"), [("Max", np.max), ("Min", np.min)])
def test_it_wins_its_segment(name, function, gappy):
    x, ids = gappy((12, 19)), np.arange(12) // 3
    expected = function(x.reshape(4, 3, 19), axis=1)
    assert_array_equal(run_op(f"Segment{name}", x, ids), expected)
    assert_array_equal(run_op(f"UnsortedSegment{name}", x, ids, 4), expected)


def test_it_ranks_first(gappy):
    x = gappy((20, 67), share=0.02)
    values, _ = run_op("TopKV2", x, 3, outputs=2)
    assert_array_equal(values, np.sort(x)[:, :-4:-1])


@pytest.mark.parametrize("channels", [1, 3, 35])
def test_max_pooling_passes_over_it_as_tensorflow_does(channels, gappy):
    x = gappy((1, 6, 6, channels))
    pooled = run_op("MaxPool", x, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="VALID")
    windows = x.reshape(1, 3, 2, 3, 2, channels)
    assert_array_equal(pooled, np.fmax.reduce(windows, axis=(2, 4), initial=np.finfo(np.float32).min))


def test_a_pixel_with_it_does_not_turn_grey():
    pixels = np.where(np.eye(3), NAN, np.float32([0.2, 0.5, 0.7]))
    assert np.isnan(run_op("RGBToHSV", pixels)).all()
