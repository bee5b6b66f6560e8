import numpy as np
import pytest

import tailrace
from keras_files import KerasModel, run_layer

SIZES = (7, 6, 5)


def convolve(x, kernel, stride=1, padding="valid", dilation=1):
    sizes = kernel.shape[:-2]
    spans = [(size - 1) * dilation + 1 for size in sizes]
    totals = [max(span - 1 - (length - 1) % stride, 0) for span, length in zip(spans, x.shape[1:])]
    pads = {
        "valid": [(0, 0)] * len(sizes),
        "causal": [(spans[0] - 1, 0)],
        "same": [(n // 2, n - n // 2) for n in totals],
    }
    x = np.pad(x, [(0, 0), *pads[padding], (0, 0)])
    total = 0
    for tap in np.ndindex(sizes):
        cuts = (
            slice(at * dilation, n - span + at * dilation + 1, stride) for at, n, span in zip(tap, x.shape[1:], spans)
        )
        total = total + x[(slice(None), *cuts)] @ kernel[tap]
    return total


def by_channel(x, kernel, *options):
    parts = [convolve(x[..., [channel]], kernel[..., [channel], :], *options) for channel in range(x.shape[-1])]
    return np.concatenate(parts, -1)


def run(kind, x, data_format, **config):
    """With the spatial sizes unknown until the call. `x` and the result have their channels last."""
    axis = 1 if data_format == "channels_first" else x.ndim - 1
    model = KerasModel()
    fed = model.input("x", [x.shape[-1] if each == axis else None for each in range(x.ndim)])
    made = model.add(kind, fed, data_format=data_format, **config)
    (y,) = model.load(made).predict({"x": np.moveaxis(x, -1, axis)}).values()
    return np.moveaxis(y, axis, -1)


@pytest.fixture(params=["channels_last", "channels_first"])
def data_format(request):
    return request.param


@pytest.fixture
def normal(rng):
    return lambda *shape: rng.standard_normal(shape, np.float32)


WINDOWS = [(1, 1, "causal", 2), (1, 2, "same", 1), (2, 2, "same", 1), (2, 1, "valid", 2)]


@pytest.mark.parametrize(("rank", "stride", "padding", "dilation"), [*WINDOWS, (3, 2, "same", 1)])
def test_grouped_convolution(normal, data_format, rank, stride, padding, dilation):
    x, kernel, bias = normal(2, *SIZES[:rank], 4), normal(*[3] * rank, 2, 6), normal(6)
    config = {"kernel_size": 3, "strides": stride, "padding": padding, "dilation_rate": dilation}
    y = run(f"Conv{rank}D", x, data_format, filters=6, groups=2, weights=[kernel, bias], **config)
    groups = [convolve(*pair, stride, padding, dilation) for pair in zip(np.split(x, 2, -1), np.split(kernel, 2, -1))]
    np.testing.assert_allclose(y, np.concatenate(groups, -1) + bias, atol=2e-5)


@pytest.mark.parametrize(("rank", "stride", "padding", "dilation"), WINDOWS)
def test_depthwise_and_separable(normal, data_format, rank, stride, padding, dilation):
    x, kernel, mixing = normal(2, *SIZES[:rank], 3), normal(*[3] * rank, 3, 2), normal(*[1] * rank, 6, 4)
    config = {"kernel_size": 3, "strides": stride, "padding": padding, "dilation_rate": dilation}
    config |= {"depth_multiplier": 2, "use_bias": False}
    expected = by_channel(x, kernel, stride, padding, dilation)
    y = run(f"DepthwiseConv{rank}D", x, data_format, weights=[kernel], **config)
    np.testing.assert_allclose(y, expected, atol=2e-5)
    y = run(f"SeparableConv{rank}D", x, data_format, filters=4, weights=[kernel, mixing], **config)
    np.testing.assert_allclose(y, convolve(expected, mixing), atol=2e-5)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    ("stride", "padding", "dilation", "extra", "length"),
    [
        (2, "same", 1, None, 6),
        (2, "same", 1, 0, 5),
        (2, "valid", 1, 1, 8),
        (4, "valid", 1, None, 12),
        (1, "valid", 2, None, 7),
    ],
)
def test_transposed_convolution_is_the_adjoint(normal, data_format, rank, stride, padding, dilation, extra, length):
    x, kernel, probe = normal(1, *[3] * rank, 2), normal(*[3] * rank, 4, 2), normal(1, *[length] * rank, 4)
    config = {"kernel_size": 3, "strides": stride, "padding": padding, "dilation_rate": dilation, "use_bias": False}
    y = run(f"Conv{rank}DTranspose", x, data_format, filters=4, output_padding=extra, weights=[kernel], **config)
    assert y.shape == probe.shape
    assert np.vdot(y, probe) == pytest.approx(np.vdot(x, convolve(probe, kernel, stride, padding, dilation)), abs=1e-3)


def test_further_batch_axes(normal):
    x, kernel = normal(2, 3, 5, 2), normal(2, 2, 4)
    y = run_layer("Conv1D", x, filters=4, kernel_size=2, use_bias=False, weights=[kernel])
    np.testing.assert_allclose(y, [convolve(item, kernel) for item in x], atol=1e-5)


@pytest.mark.parametrize("implementation", [1, 2, 3])
def test_locally_connected(normal, data_format, implementation):
    x, kernels = normal(2, 5, 3), normal(2, 3, 3, 4)  # position, tap, channel, filter
    dense, used = normal(5, 3, 2, 4), np.zeros((5, 3, 2, 4), bool)
    for position in range(2):
        dense[2 * position : 2 * position + 3, :, position] = kernels[position]
        used[2 * position : 2 * position + 3, :, position] = True
    expected = np.tensordot(x, dense * used, 2)
    first = data_format == "channels_first"
    if first:
        x, expected, kernels = (each.swapaxes(1, 2) for each in (x, expected, kernels))
        dense, used = (each.transpose(1, 0, 3, 2) for each in (dense, used))
    stored = [kernels.reshape(2, 9, 4), dense, dense.transpose(2, 3, 0, 1)[used.transpose(2, 3, 0, 1)]]
    config = {"filters": 4, "kernel_size": 3, "strides": 2, "use_bias": False, "implementation": implementation}
    y = run_layer("LocallyConnected1D", x, data_format=data_format, weights=[stored[implementation - 1]], **config)
    np.testing.assert_allclose(y, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"groups": 3}, "3 groups"),
        ({"strides": 0}, "strides"),
        ({"padding": "full"}, "'full'"),
        ({"data_format": "th"}, "'th'"),
    ],
)
def test_bad_settings_are_named(normal, config, cause):
    with pytest.raises(tailrace.ModelFormatError, match=cause):
        run_layer("Conv2D", normal(1, 3, 3, 2), filters=2, kernel_size=1, **config)


def test_channels_that_only_the_weights_tell(normal):
    x, kernel, shift = normal(2, 3, 3, 4), normal(2, 2, 4, 2), normal(4)
    ones = np.ones(4, np.float32)
    model = KerasModel()
    y = model.input("x", (None,) * 4)
    y = model.add("GroupNormalization", y, groups=2, epsilon=0.0, center=False, scale=False)
    y = model.add("BatchNormalization", y, epsilon=0.0, center=False, scale=False, weights=[shift, ones])
    y = model.add("Conv2D", y, filters=2, kernel_size=2, use_bias=False, weights=[kernel])
    (result,) = model.load(y).predict({"x": x}).values()
    groups = x.reshape(2, 9, 2, 2)
    groups = (groups - groups.mean((1, 3), keepdims=True)) / groups.std((1, 3), keepdims=True)
    np.testing.assert_allclose(result, convolve(groups.reshape(x.shape) - shift, kernel), atol=2e-5)


def test_a_block_of_mobilenet_is_one_step(normal):
    model = KerasModel()
    y = model.add("ZeroPadding2D", model.input("x", (None, 8, 8, 4)), padding=[[0, 1], [0, 1]])
    y = model.add("Conv2D", y, filters=8, kernel_size=3, strides=2, weights=[normal(3, 3, 4, 8), normal(8)])
    y = model.add("BatchNormalization", y, weights=abs(normal(4, 8)))
    y = model.add("ReLU", y, max_value=6.0)
    assert len(model.load(y).profile(normal(1, 8, 8, 4), runs=1).steps) == 1
