import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphs import Graph, run_op
from tailrace import TailraceError

NONE = np.zeros(0, np.float32)
LAYOUTS = [
    *(("NHWC", (2, 7, 13, channels)) for channels in (1, 3, 17, 24, 160)),
    ("NDHWC", (1, 2, 3, 4, 5)),
    ("NCHW", (1, 21, 77, 1)),
    ("NCHW", (3, 2, 50, 45)),
    ("NCHW", (5, 4, 1, 1)),
    ("NCDHW", (2, 3, 1, 2, 3)),
]


@pytest.mark.parametrize(("data_format", "shape"), LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_batch_norm(isa, rng, data_format, shape, dtype):
    axis = data_format.index("C")
    x = (rng.standard_normal(shape) + 3).astype(dtype)
    scale, offset, mean, variance = vectors = rng.uniform(0.5, 2, (4, shape[axis])).astype(np.float32)
    pixels = np.moveaxis(x, axis, -1).astype(float)
    rows = pixels.reshape(-1, shape[axis])
    batch = rows.mean(axis=0), rows.var(axis=0)
    unbiased = rows.var(axis=0, ddof=1)

    def check(inputs, running, used, **attrs):
        y, *rest = run_op("FusedBatchNormV3", x, *inputs, outputs=6, epsilon=0.01, data_format=data_format, **attrs)
        want = np.moveaxis((pixels - used[0]) / np.sqrt(used[1] + 0.01) * scale + offset, -1, axis)
        assert y.dtype == dtype
        assert_allclose(y, want, atol=1e-5, rtol=4 * np.finfo(dtype).eps)
        assert_allclose(rest[:4], [*running, *used], rtol=1e-5)
        assert [(value.dtype, value.ndim) for value in rest] == [(np.float32, 1)] * 4 + [(np.float32, 0)]

    check(vectors, (mean, variance), (mean, variance), is_training=False)
    check((scale, offset, NONE, NONE), (batch[0], unbiased), batch)
    averages = 0.75 * mean + 0.25 * batch[0], 0.75 * variance + 0.25 * unbiased
    check(vectors, averages, batch, exponential_avg_factor=0.25)


@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
def test_threads_and_working_in_place_change_nothing(rng, data_format):
    x, ones = rng.standard_normal((4, 50, 50, 50), np.float32), np.ones(50, np.float32)
    attrs = {"data_format": data_format, "T": "float32"}
    once = run_op("FusedBatchNorm", x, ones, ones, NONE, NONE, **attrs)
    graph = Graph()
    y = graph.placeholder("x")
    for _ in range(2):
        y = graph.FusedBatchNorm(y, ones, ones, NONE, NONE, **attrs)
    twice = graph.load(threads=3).execute({"x": x}, y)
    assert_array_equal(twice, run_op("FusedBatchNorm", once, ones, ones, NONE, NONE, **attrs))


def test_an_empty_batch_has_nan_statistics():
    ones = np.ones(2, np.float32)
    y, mean, variance = run_op(
        "FusedBatchNormV2", np.zeros((0, 1, 1, 2), np.float32), ones, ones, NONE, NONE, outputs=3
    )
    assert y.shape == (0, 1, 1, 2)
    assert_array_equal([mean, variance], np.full((2, 2), np.nan))


@pytest.mark.parametrize(("position", "name"), [*enumerate(["scale", "offset", "mean", "variance"])])
def test_a_vector_of_the_wrong_length_is_refused(position, name):
    vectors = [np.ones(1 if i == position else 2, np.float32) for i in range(4)]
    with pytest.raises(TailraceError, match=f"{name} must have shape"):
        run_op("FusedBatchNormV3", np.zeros((1, 1, 1, 2), np.float32), *vectors, is_training=False)


@pytest.mark.parametrize(("scaled", "want"), [(False, 3), (True, 7)])
def test_global_normalization(scaled, want):
    attrs = {"variance_epsilon": 1.0, "scale_after_normalization": scaled}
    assert run_op("BatchNormWithGlobalNormalization", [[[[5.0]]]], [1.0], [3.0], [1.0], [3.0], **attrs).item() == want


@pytest.mark.parametrize("radius", [0, 2, 100])
def test_local_response_normalization(rng, radius):
    x = rng.standard_normal((1, 2, 3, 7), np.float32)
    sums = np.stack([(x[..., max(c - radius, 0) : c + radius + 1] ** 2).sum(-1) for c in range(7)], -1)
    got = run_op("LRN", x, depth_radius=radius, bias=2.0, alpha=0.5, beta=0.75)
    assert_allclose(got, x / (2 + 0.5 * sums) ** 0.75, rtol=1e-5)
