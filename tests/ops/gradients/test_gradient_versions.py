"""Later versions of gradient ops, and their ragged and quantised kin."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphs import run_op
from tailrace import InvalidArgumentError


def slopes_of(function, x):
    """By central differences."""
    steps = np.eye(x.size).reshape(-1, *x.shape) * 1e-5
    return np.reshape([(function(x + step) - function(x - step)) / 2e-5 for step in steps], x.shape)


@pytest.mark.parametrize(("version", "reserved"), [("V2", []), ("V3", [np.float32(0)])])
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(("layout", "order"), [("NHWC", (0, 1, 2, 3)), ("NCHW", (0, 3, 1, 2))])
def test_batch_norm(rng, version, reserved, training, layout, order):
    def statistics(x):
        return (x.mean((0, 1, 2)), x.var((0, 1, 2))) if training else (np.float32([1, -1]), np.float32([2, 3]))

    def loss(x, scale):
        mean, variance = statistics(x)
        return ((x - mean) / np.sqrt(variance + 0.1) * scale * gradient).sum()

    (gradient, x), scale = rng.standard_normal((2, 2, 1, 3, 2), np.float32), np.float32([0.5, -2])
    inputs = [gradient.transpose(order), x.transpose(order), scale, *statistics(x), *reserved]
    attrs = {"epsilon": 0.1, "is_training": training, "data_format": layout, "U": "float32"}
    of_x, of_scale, of_offset = run_op(f"FusedBatchNormGrad{version}", *inputs, outputs=3, **attrs)
    assert_allclose(of_x, slopes_of(lambda x: loss(x, scale), x).transpose(order), atol=1e-5)
    assert_allclose(of_scale, slopes_of(lambda scale: loss(x, scale), scale), atol=1e-5)
    assert_allclose(of_offset, gradient.sum((0, 1, 2)), atol=1e-5)
    with pytest.raises(InvalidArgumentError):
        run_op(f"FusedBatchNormGrad{version}", inputs[0][:1], *inputs[1:], **attrs)


@pytest.mark.parametrize(("mode", "share"), [("Sum", 1), ("Mean", 1 / 3), ("SqrtN", 3**-0.5)])
def test_segments_give_only_the_rows_in_use(mode, share):
    op, gradient = f"SparseSegment{mode}GradV2", np.float32([[3, 6], [100, 100], [1, 2]])
    slopes, rows = run_op(op, gradient, [7, 2, 7, 2], [0, 0, 0, 2], 9, outputs=2)
    assert rows.tolist() == [2, 7]
    assert_allclose(slopes, [share * gradient[0] + gradient[2], 2 * share * gradient[0]], rtol=1e-6)
    with pytest.raises(InvalidArgumentError):
        run_op(op, gradient, [7, 2], [0, 3], 9, outputs=2)


def test_the_default_of_empty_rows_takes_what_no_value_does():
    of_values, of_default = run_op("RaggedFillEmptyRowsGrad", np.int64([3, 1]), [1.0, 2.0, 4.0, 8.0], outputs=2)
    assert (of_values.tolist(), of_default.tolist()) == ([8, 2], 5)
    with pytest.raises(InvalidArgumentError):
        run_op("RaggedFillEmptyRowsGrad", np.int64([4]), [1.0, 2.0, 4.0, 8.0], outputs=2)


@pytest.mark.parametrize(
    ("axis", "low", "high", "expected"),
    [(-1, -1.0, 1.0, [[0, 2, 3], [4, 5, 0]]), (0, [-2.0, 1.0], [-1.0, 2.0], [[1, 2, 0], [0, 5, 6]])],
)
def test_quantization_passes_slopes_inside_its_range(axis, low, high, expected):
    gradient, x = np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([[-2, -1, 0], [0.5, 1, 2]])
    results = run_op("QuantizeAndDequantizeV4Grad", gradient, x, low, high, axis=axis, outputs=3)
    assert [each.tolist() for each in results] == [expected, *np.zeros((2, *np.shape(low))).tolist()]
    with pytest.raises(InvalidArgumentError):
        run_op("QuantizeAndDequantizeV4Grad", gradient[:1], x, low, high, axis=axis, outputs=3)


@pytest.mark.parametrize("op", ["QuantizeAndDequantizeV4Grad", "FakeQuantWithMinMaxVarsGradient"])
def test_quantization_passes_no_slope_to_a_nan(op):
    assert run_op(op, [1.0, 2.0], [np.nan, 0.5], -1.0, 1.0).tolist() == [0, 2]
