"""Convolutions against a sum over the window's taps, in float64."""

import numpy as np
import pytest

from graphs import run_op
from tailrace import InvalidArgumentError

PADDINGS = ("SAME", "VALID", "EXPLICIT")
packed_or_fed = pytest.mark.parametrize("constant", [(1,), ()], ids=["constant", "fed"])


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def geometry(dims, sizes, attrs):
    """The pads of each spatial axis, and for each tap the slices that it sees of the padded input."""
    strides, gaps = attrs["strides"][1:-1], attrs["dilations"][1:-1]
    reaches = [(size - 1) * gap + 1 for size, gap in zip(sizes, gaps)]
    pads = np.reshape(attrs.get("explicit_paddings", [0, 0] * (len(dims) + 2)), (-1, 2))[1:-1].tolist()
    if attrs["padding"] == "SAME":
        totals = [max((dim - 1) // step * step + reach - dim, 0) for dim, step, reach in zip(dims, strides, reaches)]
        pads = [[total // 2, total - total // 2] for total in totals]
    counts = [(dim + sum(pad) - reach) // step + 1 for dim, pad, reach, step in zip(dims, pads, reaches, strides)]
    return pads, {
        tap: (slice(None), *(slice(t * g, t * g + n * s, s) for t, g, n, s in zip(tap, gaps, counts, strides)))
        for tap in np.ndindex(*sizes)
    }


def convolve(x, weights, attrs, depthwise=False):
    pads, taps = geometry(x.shape[1:-1], weights.shape[:-2], attrs)
    padded, total = np.pad(x.astype(np.float64), [(0, 0), *pads, (0, 0)]), 0
    for tap, seen in taps.items():
        if depthwise:
            total = total + np.repeat(padded[seen], weights.shape[-1], -1) * weights[tap].ravel()
        else:
            groups = x.shape[-1] // weights.shape[-2]
            pairs = zip(np.split(padded[seen], groups, -1), np.split(weights[tap], groups, -1))
            total = total + np.concatenate([part @ matrix for part, matrix in pairs], -1)
    return total


def spread(shape, weights, y, attrs):
    pads, taps = geometry(shape[1:-1], weights.shape[:-2], attrs)
    total = np.pad(np.zeros(shape), [(0, 0), *pads, (0, 0)])
    for tap, seen in taps.items():
        total[seen] += y.astype(np.float64) @ weights[tap].T
    return total[(slice(None), *(slice(before, before + dim) for (before, _), dim in zip(pads, shape[1:-1])))]


def plain(rank=2, **changes):
    return {"strides": [1] * (rank + 2), "dilations": [1] * (rank + 2), "padding": "SAME", **changes}


def draw(rng, sizes, paddings=PADDINGS, longest=14):
    """Random attrs for a window of these sizes, and spatial dims that it fits in."""
    rank, padding = len(sizes), str(rng.choice(paddings))
    strides = rng.choice([1, 1, 2, 2, 3], rank).tolist()
    gaps = rng.integers(1, 4, rank).tolist() if rng.random() < 0.5 else [1] * rank
    attrs = {"strides": [1, *strides, 1], "dilations": [1, *gaps, 1], "padding": padding}
    if padding == "EXPLICIT":
        attrs["explicit_paddings"] = [0, 0, *rng.integers(0, 5, 2 * rank).tolist(), 0, 0]
    least = [1 if padding == "SAME" else (size - 1) * gap + 1 for size, gap in zip(sizes, gaps)]
    return attrs, [int(low + rng.integers(longest)) for low in least]


def channels_first(attrs):
    rank = len(attrs["strides"]) - 2
    order = [0, rank + 1, *range(1, rank + 1)]
    moved = {key: np.reshape(attrs[key], (rank + 2, -1))[order].ravel().tolist() for key in attrs if key != "padding"}
    return {**attrs, **moved, "data_format": "NCHW" if rank == 2 else "NCDHW"}, order


def check(op, inputs, expected, constant, attrs):
    case = f"{[np.shape(item) for item in inputs]} {attrs}"
    result = run_op(op, *inputs, constant=constant, **attrs)
    assert (result.dtype, result.shape) == (inputs[1].dtype, expected.shape), case
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-5 * np.abs(expected).max(initial=1), err_msg=case)
    np.testing.assert_array_equal(run_op(op, *inputs, constant=constant, threads=3, **attrs), result, err_msg=case)


@packed_or_fed
@pytest.mark.parametrize("sizes", [(1, 1), (3, 3), (1, 4), (5, 1), (2, 3), (1, 1, 1), (3, 3, 3), (2, 1, 3)], ids=str)
def test_convolution(isa, rng, constant, sizes):
    for inputs, outputs, groups in [(1, 1, 1), (3, 17, 1), (8, 32, 1), (19, 70, 1), (2, 3, 3), (5, 18, 2), (1, 2, 4)]:
        attrs, dims = draw(rng, sizes) if len(sizes) == 2 else draw(rng, sizes, PADDINGS[:2], longest=6)
        x, weights = normal(rng, 2, *dims, inputs * groups), normal(rng, *sizes, inputs, outputs * groups)
        check(f"Conv{len(sizes)}D", [x, weights], convolve(x, weights, attrs), constant, attrs)


@packed_or_fed
@pytest.mark.parametrize("sizes", [(3, 3), (5, 5), (1, 1), (2, 7), (4, 3)], ids=str)
def test_depthwise(isa, rng, constant, sizes):
    for channels, multiplier in [(1, 1), (3, 1), (8, 1), (16, 1), (17, 1), (40, 1), (67, 1), (1, 5), (3, 2), (9, 3)]:
        attrs, dims = draw(rng, sizes, longest=24)
        x, weights = normal(rng, 2, *dims, channels), normal(rng, *sizes, channels, multiplier)
        check("DepthwiseConv2dNative", [x, weights], convolve(x, weights, attrs, True), constant, attrs)


@pytest.mark.parametrize("constant", [(0, 1), (1,), ()], ids=["constant", "fed sizes", "fed"])
@pytest.mark.parametrize("sizes", [(1, 1), (2, 2), (3, 3), (4, 1), (2, 2, 2), (3, 1, 2)], ids=str)
def test_transposed(isa, rng, constant, sizes):
    op = "Conv2DBackpropInput" if len(sizes) == 2 else "Conv3DBackpropInputV2"
    for made, taken in [(1, 1), (1, 16), (17, 3), (32, 8), (70, 5)]:
        attrs, dims = draw(rng, sizes) if len(sizes) == 2 else draw(rng, sizes, PADDINGS[:2], longest=6)
        shape, weights = [2, *dims, made], normal(rng, *sizes, made, taken)
        y = normal(rng, *convolve(np.zeros(shape), weights, attrs).shape)
        check(op, [shape, weights, y], spread(shape, weights, y, attrs), constant, attrs)


@packed_or_fed
@pytest.mark.parametrize(
    ("op", "shape", "filter_shape", "stride"),
    [
        ("Conv2D", (1, 61, 67, 24), (1, 1, 24, 50), 1),
        ("Conv2D", (1, 97, 131, 3), (3, 3, 3, 24), 2),
        ("Conv2D", (3, 5, 3, 130), (3, 3, 130, 200), 1),
        ("Conv2D", (1, 1, 1, 700), (1, 1, 700, 333), 1),
        ("Conv2D", (1, 2, 1300, 4), (2, 5, 4, 9), 1),
        ("Conv3D", (1, 7, 19, 21, 6), (3, 3, 3, 6, 20), 1),
        ("DepthwiseConv2dNative", (2, 45, 51, 40), (3, 3, 40, 1), 1),
        ("DepthwiseConv2dNative", (2, 45, 51, 40), (5, 5, 40, 1), 2),
    ],
    ids=str,
)
def test_layers_large_enough_to_split(isa, rng, constant, op, shape, filter_shape, stride):
    x, weights, rank = normal(rng, *shape), normal(rng, *filter_shape), len(shape) - 2
    attrs = plain(rank, strides=[1, *[stride] * rank, 1])
    check(op, [x, weights], convolve(x, weights, attrs, op.startswith("Depthwise")), constant, attrs)


@packed_or_fed
def test_transposed_layer_large_enough_to_split(isa, rng, constant):
    shape, weights, y = [2, 61, 47, 20], normal(rng, 4, 4, 20, 24), normal(rng, 2, 31, 24, 24)
    attrs = plain(strides=[1, 2, 2, 1])
    check("Conv2DBackpropInput", [shape, weights, y], spread(shape, weights, y, attrs), constant, attrs)


@packed_or_fed
@pytest.mark.parametrize("op", ["Conv2D", "Conv3D", "DepthwiseConv2dNative", "DepthwiseConv2d"])
def test_channels_first(isa, rng, constant, op):
    sizes = (2, 3, 2) if op == "Conv3D" else (3, 2)
    for padding in PADDINGS[:2] if op == "Conv3D" else PADDINGS:
        attrs, dims = draw(rng, sizes, [padding], longest=6)
        x, weights = normal(rng, 2, *dims, 5), normal(rng, *sizes, 5, 3)
        expected, (moved, order) = convolve(x, weights, attrs, op.startswith("Depthwise")), channels_first(attrs)
        check(op, [x, weights], expected, constant, attrs)
        check(op, [x.transpose(order), weights], expected.transpose(order), constant, moved)


@pytest.mark.parametrize("constant", [(0, 1), ()], ids=["constant", "fed"])
@pytest.mark.parametrize("first", [False, True], ids=["NHWC", "NCHW"])
@pytest.mark.parametrize("spatial_only", [False, True], ids=["four sizes", "two sizes"])
def test_transposed_layouts(rng, constant, first, spatial_only):
    shape, weights, y = [2, 7, 4, 3], normal(rng, 3, 2, 3, 5), normal(rng, 2, 4, 4, 5)
    attrs = plain(strides=[1, 2, 1, 1])
    moved, order = channels_first(attrs) if first else (attrs, [0, 1, 2, 3])
    sizes = shape[1:3] if spatial_only else [shape[axis] for axis in order]
    expected = spread(shape, weights, y, attrs).transpose(order)
    check("Conv2DBackpropInput", [sizes, weights, y.transpose(order)], expected, constant, moved)


@packed_or_fed
@pytest.mark.parametrize(("pad", "stride", "dilation"), [("same", 1, 1), ("valid", 3, 1), ("same", 1, 2)])
def test_conv1d(isa, rng, constant, pad, stride, dilation):
    x, weights = normal(rng, 2, 23, 5), normal(rng, 4, 5, 19)
    expected = convolve(x, weights, {"strides": [1, stride, 1], "dilations": [1, dilation, 1], "padding": pad.upper()})
    attrs = {"stride": stride, "pad": pad, "dilation": dilation}
    check("Conv1D", [x, weights], expected, constant, attrs)
    check("Conv1D", [x.swapaxes(1, 2), weights], expected.swapaxes(1, 2), constant, {**attrs, "data_format": "NCW"})


@packed_or_fed
def test_float64(rng, constant):
    for padding in PADDINGS:
        attrs, dims = draw(rng, (3, 2), [padding])
        x, weights = rng.standard_normal((2, *dims, 4)), rng.standard_normal((3, 2, 4, 6))
        y = convolve(x, weights, attrs)
        check("Conv2D", [x, weights], y, constant, attrs)
        check("Conv2D", [x, weights[:, :, :2]], convolve(x, weights[:, :, :2], attrs), constant, attrs)
        check("DepthwiseConv2dNative", [x, weights], convolve(x, weights, attrs, True), constant, attrs)
        check("Conv2DBackpropInput", [x.shape, weights, y], spread(x.shape, weights, y, attrs), constant, attrs)


@packed_or_fed
@pytest.mark.parametrize("op", ["Conv2D", "DepthwiseConv2dNative"])
def test_a_nan_reaches_only_the_outputs_that_see_it(isa, rng, constant, op):
    x, weights = normal(rng, 1, 7, 9, 5), normal(rng, 3, 3, 5, 1)
    x[0, 3, 8, 0] = np.nan
    result = run_op(op, x, weights, constant=constant, **plain())
    np.testing.assert_array_equal(np.isnan(result), np.isnan(convolve(x, weights, plain(), op != "Conv2D")))


@packed_or_fed
@pytest.mark.parametrize("shape", [(0, 5, 4, 3), (2, 0, 4, 3), (2, 5, 0, 3)], ids=str)
def test_empty_input(isa, rng, constant, shape):
    x, weights, y = normal(rng, *shape), normal(rng, 3, 3, 3, 2), normal(rng, *shape[:3], 2)
    check("Conv2D", [x, weights], y, constant, plain())
    check("DepthwiseConv2dNative", [x, weights], np.zeros((*shape[:3], 6)), constant, plain())
    check("Conv3D", [x[:, None], weights[None]], y[:, None], constant, plain(3))
    check("Conv2DBackpropInput", [shape, weights, y], x, constant, plain())


@packed_or_fed
@pytest.mark.parametrize(
    ("op", "shape", "filter_shape", "changes"),
    [
        ("Conv2D", (5, 5, 4), (3, 3, 4, 2), {}),
        ("Conv2D", (1, 5, 5, 4), (3, 4, 2), {}),
        ("Conv2D", (1, 5, 5, 4), (3, 3, 3, 2), {}),
        ("Conv2D", (1, 5, 5, 4), (3, 3, 2, 3), {}),
        ("Conv2D", (1, 5, 5, 4), (3, 3, 0, 2), {}),
        ("Conv2D", (1, 5, 5, 0), (3, 3, 4, 2), {}),
        ("Conv2D", (1, 5, 5, 4), (8, 3, 4, 2), {"padding": "VALID"}),
        ("Conv2D", (1, 5, 5, 4), (3, 3, 4, 2), {"padding": "FULL"}),
        ("Conv2D", (1, 5, 5, 4), (3, 3, 4, 2), {"strides": [1, 0, 1, 1]}),
        ("Conv2D", (1, 5, 5, 4), (3, 3, 4, 2), {"strides": [2, 1, 1, 1]}),
        ("Conv2D", (1, 5, 5, 4), (3, 3, 4, 2), {"strides": [1, 1]}),
        ("Conv2D", (1, 5, 5, 4), (3, 3, 4, 2), {"dilations": [1, -1, 1, 1]}),
        ("Conv2D", (1, 5, 5, 4), (3, 3, 4, 2), {"data_format": "HWNC"}),
        ("Conv2D", (1, 5, 5, 4), (3, 3, 4, 2), {"padding": "EXPLICIT", "explicit_paddings": [1, 1]}),
        ("Conv3D", (1, 5, 5, 4), (1, 3, 3, 4, 2), plain(3)),
        ("DepthwiseConv2dNative", (1, 5, 5, 4), (3, 3, 2, 2), {}),
        ("DepthwiseConv2dNative", (1, 5, 5, 4), (3, 3, 1, 4), {}),
    ],
    ids=str,
)
def test_misfits_are_refused(rng, constant, op, shape, filter_shape, changes):
    with pytest.raises(InvalidArgumentError, match=f"node '{op}_"):
        run_op(op, normal(rng, *shape), normal(rng, *filter_shape), constant=constant, **plain(**changes))


@packed_or_fed
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sizes", [[1, 6, 5, 3], [2, 5, 5, 3], [1, 5, 5, 4], [1, -5, 5, 3], [1, 5, 5]], ids=str)
def test_transposed_sizes_must_fit(constant, dtype, sizes):
    weights, y = np.ones((3, 3, 3, 2), dtype), np.ones((1, 5, 5, 2), dtype)
    with pytest.raises(InvalidArgumentError, match="node 'Conv2DBackpropInput_"):
        run_op("Conv2DBackpropInput", sizes, weights, y, constant=constant, **plain())


@packed_or_fed
@pytest.mark.parametrize("dtype", [np.float64, np.int8, bool])
def test_mixed_dtypes_are_refused(rng, constant, dtype):
    with pytest.raises(InvalidArgumentError, match="node 'Conv2D_"):
        run_op("Conv2D", np.ones((1, 4, 4, 2), dtype), normal(rng, 1, 1, 2, 2), constant=constant, **plain())
