"""Each gradient op is held against a numerical derivative of its forward op."""

import numpy as np
import pytest

from graphs import run_op
from tailrace import InvalidArgumentError


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def ints(*values):
    return np.array(values, np.int32)


def assert_gradient(forward, backward, x, step=1e-3):
    """Along one direction, the change in a weighted sum of the outputs is what the gradient predicts."""
    y = forward(x)
    weights, direction = normal(*y.shape, seed=1), normal(*x.shape, seed=2)
    change = forward(x + step * direction).astype(float) - forward(x - step * direction)
    gradient = backward(y, weights)
    assert (gradient.shape, gradient.dtype) == (x.shape, x.dtype)
    assert (gradient * direction).sum() == pytest.approx((change * weights).sum() / (2 * step), rel=5e-3, abs=5e-3)


IMAGES, VOLUMES = normal(2, 5, 6, 4), normal(1, 3, 4, 5, 2)
SPACED = np.random.default_rng(0).permutation(240).astype("f").reshape(IMAGES.shape) / 20  # no close maxima


@pytest.mark.parametrize("name", ["Relu", "Relu6", "LeakyRelu", "Softplus", "Softsign", "Elu", "Selu"])
def test_activations(name):
    x = np.linspace(-7, 7, 12, dtype="f")
    assert_gradient(
        lambda x: run_op(name, x), lambda y, g: run_op(f"{name}Grad", g, y if name in ("Elu", "Selu") else x), x
    )


@pytest.mark.parametrize("name", ["Sigmoid", "Tanh", "Sqrt", "Rsqrt", "Reciprocal", "Inv"])
def test_functions_of_the_output(name):
    assert_gradient(
        lambda x: run_op(name, x), lambda y, g: run_op(f"{name}Grad", y, g), np.linspace(0.5, 2, 7, dtype="f")
    )


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("name", ["AvgPool", "AvgPool3D", "MaxPool", "MaxPool3D"])
def test_pooling(name, padding):
    x, more = (SPACED.reshape(1, 3, 4, 5, 4), [1]) if "3D" in name else (SPACED, [])
    attrs = {"ksize": [1, 3, 2, *more, 1], "strides": [1, 2, 1, *more, 1], "padding": padding}

    def backward(y, g):
        return run_op(f"{name}Grad", *((x, y) if "Max" in name else [ints(*x.shape)]), g, **attrs)

    assert_gradient(lambda x: run_op(name, x, **attrs), backward, x)


def test_the_first_of_equal_maxima_gets_the_gradient():
    x, y = np.ones((1, 2, 2, 1), "f"), np.ones((1, 1, 1, 1), "f")
    result = run_op("MaxPoolGradV2", x, y, y, ints(1, 2, 2, 1), ints(1, 2, 2, 1), padding="VALID")
    assert result.ravel().tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize(
    ("name", "suffix", "x", "shape"),
    [
        ("Conv2D", "", IMAGES, (2, 3, 4, 3)),
        ("Conv2D", "", IMAGES, (2, 3, 2, 6)),
        ("DepthwiseConv2dNative", "", IMAGES, (2, 3, 4, 2)),
        ("Conv3D", "V2", VOLUMES, (2, 2, 3, 2, 3)),
    ],
)
def test_filters(name, suffix, x, shape):
    attrs = {"strides": [1, *[2] * (x.ndim - 2), 1], "padding": "SAME"}
    assert_gradient(
        lambda w: run_op(name, x, w, **attrs),
        lambda y, g: run_op(f"{name}BackpropFilter{suffix}", x, ints(*shape), g, **attrs),
        normal(*shape),
        step=0.5,
    )


@pytest.mark.parametrize("multiplier", [1, 2])
def test_depthwise_input(multiplier):
    w, attrs = normal(2, 3, 4, multiplier), {"strides": [1, 2, 2, 1], "padding": "SAME"}
    assert_gradient(
        lambda x: run_op("DepthwiseConv2dNative", x, w, **attrs),
        lambda y, g: run_op("DepthwiseConv2dNativeBackpropInput", ints(*IMAGES.shape), w, g, **attrs),
        IMAGES,
    )


def test_dilation():
    x, w, attrs = SPACED, np.zeros((2, 2, 4), "f"), {"strides": [1, 2, 1, 1], "rates": [1, 1, 2, 1], "padding": "SAME"}
    for name, at, forward in [
        ("Input", x, lambda x: run_op("Dilation2D", x, w, **attrs)),
        ("Filter", w, lambda w: run_op("Dilation2D", x, w, **attrs)),
    ]:
        assert_gradient(forward, lambda y, g, name=name: run_op(f"Dilation2DBackprop{name}", x, w, g, **attrs), at)


@pytest.mark.parametrize("attrs", [{}, {"align_corners": True}, {"half_pixel_centers": True}])
@pytest.mark.parametrize("name", ["ResizeBilinear", "ResizeBicubic", "ResizeNearestNeighbor"])
def test_resizing(name, attrs):
    original = ints(5, 6) if "Nearest" in name else IMAGES
    assert_gradient(
        lambda x: run_op(name, x, ints(9, 4), **attrs), lambda y, g: run_op(f"{name}Grad", g, original, **attrs), IMAGES
    )


def test_scaling_and_translating():
    moves = np.array([[1.5, 0.7], [0.3, -1]], "f")
    assert_gradient(
        lambda x: run_op("ScaleAndTranslate", x, ints(9, 4), *moves),
        lambda y, g: run_op("ScaleAndTranslateGrad", g, IMAGES, *moves),
        IMAGES,
    )


def test_cropping():
    boxes, owners = np.array([[0.1, 0.13, 0.83, 0.9], [-0.3, 0.7, 0.6, 0.1]], "f"), ints(1, 0)
    assert_gradient(
        lambda x: run_op("CropAndResize", x, boxes, owners, ints(3, 2)),
        lambda y, g: run_op("CropAndResizeGradImage", g, boxes, owners, ints(*IMAGES.shape), T="float32"),
        IMAGES,
    )
    assert_gradient(
        lambda boxes: run_op("CropAndResize", IMAGES, boxes, owners, ints(3, 2)),
        lambda y, g: run_op("CropAndResizeGradBoxes", g, IMAGES, boxes, owners),
        boxes,
    )


@pytest.mark.parametrize("training", [False, True])
def test_batch_normalization(training):
    scale, statistics = normal(4), (IMAGES.mean((0, 1, 2)), IMAGES.var((0, 1, 2)))
    assert_gradient(
        lambda x: run_op("FusedBatchNorm", x, scale, scale, *statistics, is_training=training),
        lambda y, g: run_op("FusedBatchNormGrad", g, IMAGES, scale, *statistics, is_training=training),
        IMAGES,
    )


def test_local_response_normalization():
    assert_gradient(lambda x: run_op("LRN", x), lambda y, g: run_op("LRNGrad", g, IMAGES, y), IMAGES)


@pytest.mark.parametrize("mode", ["REFLECT", "SYMMETRIC"])
def test_mirror_padding(mode):
    pads = ints([0, 1], [4, 2], [1, 0], [0, 0])
    assert_gradient(
        lambda x: run_op("MirrorPad", x, pads, mode=mode),
        lambda y, g: run_op("MirrorPadGrad", g, pads, mode=mode),
        IMAGES,
    )


@pytest.mark.parametrize("mode", ["Sum", "Mean", "SqrtN"])
def test_segments(mode):
    picks = ints(0, 2, 2), ints(0, 0, 1)
    assert_gradient(
        lambda x: run_op(f"SparseSegment{mode}", x, *picks),
        lambda y, g: run_op(f"SparseSegment{mode}Grad", g, *picks, np.int32(4)),
        normal(4, 3),
    )


def test_slices_and_shapes():
    sliced = run_op("StridedSliceGrad", ints(4), ints(3), ints(0), ints(-2), np.array([5, 6], "f"))
    assert sliced.tolist() == [0, 6, 0, 5]
    axes = run_op("BroadcastGradientArgs", ints(2, 1, 3), ints(4, 1), outputs=2)
    assert [each.tolist() for each in axes] == [[1], [0, 2]]
    offsets = run_op("ConcatOffset", np.int32(-1), ints(2, 3), ints(2, 5), outputs=2, N=2)
    assert [each.tolist() for each in offsets] == [[0, 0], [0, 3]]
    assert run_op("BiasAddGrad", np.ones((2, 3, 4), "f"), data_format="NCHW").tolist() == [8, 8, 8]


def test_fake_quantization_gives_what_is_clipped_to_the_bounds():
    inputs = np.array([[1, 2, 4], [-3, 0, 3]], "f")
    results = run_op("FakeQuantWithMinMaxVarsGradient", *inputs, np.float32(-1), np.float32(1), outputs=3)
    assert [each.tolist() for each in results] == [[0, 2, 0], 1, 4]


def test_sparse_gradients_follow_their_values():
    first, second, both = (np.array(each, np.int64) for each in ([[0], [2]], [[1]], [[1], [2]]))
    results = run_op("SparseAddGrad", np.array([5, 7], "f"), first, second, both, outputs=2)
    assert [each.tolist() for each in results] == [[0, 7], [5]]
    results = run_op("SparseFillEmptyRowsGrad", np.array([2, 0], np.int64), np.array([1, 2, 4], "f"), outputs=2)
    assert [each.tolist() for each in results] == [[4, 1], 2]


def test_shapes_that_do_not_fit_are_refused():
    with pytest.raises(InvalidArgumentError, match="do not broadcast"):
        run_op("BroadcastGradientArgs", ints(2), ints(3), outputs=2)
    with pytest.raises(InvalidArgumentError, match="must have shape"):
        run_op("AvgPoolGrad", ints(2, 9, 9, 4), IMAGES, ksize=[1] * 4, strides=[1] * 4, padding="SAME")
