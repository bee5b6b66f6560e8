"""The float32 kernels of the rarer windows, against the NumPy functions that serve float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphs import Graph, run_op
from tailrace.ops.nn.window import taps, window

GEOMETRIES = [((3, 3), (2, 2), "SAME"), ((2, 4), (1, 1), "VALID"), ((9, 1), (3, 1), "SAME"), ((2, 2), (1, 5), "VALID")]
pytestmark = pytest.mark.parametrize("channels", [1, 3, 16, 21])


def natively(op, *inputs, outputs=1, **attrs):
    g = Graph()
    feeds = {g.placeholder(f"x{i}", x.dtype.name): x for i, x in enumerate(inputs)}
    node = g.node(op, *feeds, **attrs)
    fetches, model = [f"{node}:{i}" for i in range(outputs)], g.load(threads=2)
    assert "NumPy" not in [step.kernel for step in model.profile(feeds, fetches).steps]
    return model.execute(feeds, fetches)


def compare(op, *inputs, outputs=1, **attrs):
    want = run_op(op, *(x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs), outputs=outputs, **attrs)
    got = natively(op, *inputs, outputs=outputs, **attrs)
    for ours, theirs in zip(got, want if outputs > 1 else [want]):
        assert_allclose(ours, theirs, rtol=2e-6, atol=1e-6)
    return got[0]


@pytest.mark.parametrize(("sizes", "strides", "padding"), GEOMETRIES)
def test_winners(isa, rng, channels, sizes, strides, padding):
    x = rng.choice(np.float32([0, 1, 2, 3, np.nan, -np.inf]), (2, 7, 11, channels))
    attrs = {"ksize": [1, *sizes, 1], "strides": [1, *strides, 1], "padding": padding}
    compare("MaxPoolWithArgmax", x, outputs=2, include_batch_in_index=True, **attrs)
    y = compare("MaxPoolWithArgmax", x, outputs=2, **attrs)
    compare("MaxPoolGrad", x, y, rng.standard_normal(y.shape, np.float32), **attrs)


@pytest.mark.parametrize(("sizes", "strides", "padding"), GEOMETRIES)
@pytest.mark.parametrize("rates", [[1, 1, 1, 1], [1, 2, 3, 1]])
def test_dilation_and_patches(isa, rng, channels, sizes, strides, padding, rates):
    x, weights = (rng.standard_normal((*shape, channels), np.float32) for shape in ((2, 7, 23), sizes))
    attrs = {"strides": [1, *strides, 1], "rates": rates, "padding": padding}
    compare("Dilation2D", x, weights, **attrs)
    patch = window(2, attrs["strides"], padding, sizes=[1, *sizes, 1], dilations=rates)
    for images in x, (x * 9).astype(np.int8):
        want = np.concatenate([seen for _, seen in taps(images, patch)], -1)
        assert_array_equal(run_op("ExtractImagePatches", images, ksizes=[1, *sizes, 1], **attrs), want, strict=True)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_volume_patches(rng, channels, padding):
    x, sizes, strides = rng.standard_normal((2, 5, 4, 7, channels)), [1, 3, 2, 4, 1], [1, 2, 1, 3, 1]
    want = np.concatenate([seen for _, seen in taps(x, window(3, strides, padding, sizes=sizes))], -1)
    assert_array_equal(run_op("ExtractVolumePatches", x, ksizes=sizes, strides=strides, padding=padding), want)


@pytest.mark.parametrize("beta", [0.0, 0.5, 0.75, 1.0, 0.6])
def test_local_responses(isa, rng, channels, beta):
    x = rng.standard_normal((2, 9, 13, channels), np.float32)
    for radius in 0, 2, 100:
        compare("LRN", x, depth_radius=radius, bias=2.0, alpha=0.25, beta=beta)
