import colorsys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphs import run_op
from tailrace import TailraceError


@pytest.fixture
def rgb(rng):
    """Random colours, and every mix of three levels, which covers greys and ties."""
    levels = np.indices((3, 3, 3)).reshape(3, -1).T / 2
    return np.float32([levels, rng.random(levels.shape)])


def to_hsv(rgb):
    return np.apply_along_axis(lambda pixel: colorsys.rgb_to_hsv(*pixel), -1, rgb.astype(float))


def to_rgb(hsv):
    return np.apply_along_axis(lambda pixel: colorsys.hsv_to_rgb(*pixel), -1, hsv)


def test_conversions(rgb):
    assert_allclose(run_op("RGBToHSV", rgb), to_hsv(rgb), atol=1e-6)
    assert_allclose(run_op("HSVToRGB", to_hsv(rgb)), rgb, atol=1e-12)


def test_adjustments(rgb):
    turned, saturated, mean = to_hsv(rgb), to_hsv(rgb), rgb.mean(axis=(0, 1))
    turned[..., 0] = (turned[..., 0] - 0.3) % 1
    saturated[..., 1] = np.minimum(saturated[..., 1] * 1.5, 1)
    assert_allclose(run_op("AdjustHue", rgb, -0.3), to_rgb(turned), atol=2e-6)
    assert_allclose(run_op("AdjustSaturation", rgb, 1.5), to_rgb(saturated), atol=2e-6)
    assert_allclose(run_op("AdjustContrastv2", rgb, 2.0), 2 * rgb - mean, atol=1e-6)


def test_refusals(rgb):
    with pytest.raises(TailraceError, match="3 channels"):
        run_op("RGBToHSV", rgb[..., :2])
    with pytest.raises(TailraceError, match="rank 3"):
        run_op("AdjustHue", rgb[0], 0.1)


@pytest.mark.parametrize("op", ["RGBToHSV", "HSVToRGB", "AdjustHue", "AdjustSaturation", "AdjustContrastv2"])
def test_kernels_agree_with_double_precision(isa, rng, op):
    x = rng.random((2, 9, 13, 3), np.float32)
    x[0, 0, :4] = [0, 0, 0], [1, 1, 1], [1, 1, 0], [-1, -2, -0.5]
    amount = [1.7] if op.startswith("Adjust") else []
    np.testing.assert_allclose(run_op(op, x, *amount), run_op(op, x.astype(np.float64), *amount), atol=3e-6)
