import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.graphs import run_op

from tailrace import InvalidArgumentError

IMAGE = np.float32([1, 5, 2, 5, 5, 0, 3, 4, 9, 7, 1, 2]).reshape(1, 3, 4, 1)
SLOPES = np.float32([1, 2, 4, 8]).reshape(1, 2, 2, 1)
EDGES = np.int64([0, 1, 3]), np.int64([0, 2, 4])


@pytest.mark.parametrize("overlapping", [False, True])
def test_fractional_pooling_gives_each_slope_to_its_cell(overlapping):
    spread, won = np.zeros((2, 3, 4), np.float32)
    for i, j in np.ndindex(2, 2):
        cell = tuple(slice(edges[at], edges[at + 1] + overlapping) for edges, at in zip(EDGES, (i, j)))
        spread[cell] += SLOPES[0, i, j, 0] / spread[cell].size
        won[cell].flat[IMAGE[0][cell].argmax()] += SLOPES[0, i, j, 0]
    average = run_op("FractionalAvgPoolGrad", np.int64(IMAGE.shape), SLOPES, *EDGES, overlapping=overlapping)
    assert_allclose(average[0, ..., 0], spread, rtol=1e-6)
    largest = run_op("FractionalMaxPoolGrad", IMAGE, SLOPES, SLOPES, *EDGES, overlapping=overlapping)
    assert_allclose(largest[0, ..., 0], won)
    with pytest.raises(InvalidArgumentError, match="rising"):
        run_op("FractionalMaxPoolGrad", IMAGE, SLOPES, SLOPES, EDGES[1], EDGES[1])


def test_the_tiles_are_summed():
    assert run_op("TileGrad", [[1, 2, 3, 4], [5, 6, 7, 8]], [1, 2]).tolist() == [[4, 6], [12, 14]]
    with pytest.raises(InvalidArgumentError, match="divide"):
        run_op("TileGrad", [1, 2, 3], [2])


@pytest.mark.parametrize(
    ("op", "rank", "position"),
    [
        ("Conv2DBackpropInputV2", 2, 0),
        ("Conv2DBackpropFilterV2", 2, 1),
        ("Conv3DBackpropInput", 3, 0),
        ("Conv3DBackpropFilter", 3, 1),
    ],
)
def test_a_convolutions_gradient_is_its_adjoint(op, rank, position):
    random, attrs = np.random.default_rng(0), {"strides": [1, *[2] * rank, 1], "padding": "SAME"}
    operands = [random.normal(size=shape).astype("f") for shape in [(2, *[5] * rank, 2), (*[2] * rank, 2, 3)]]
    slopes = random.normal(size=(2, *[3] * rank, 3)).astype("f")
    gradient = run_op(op, *operands, slopes, **attrs)
    operands[position] = random.normal(size=gradient.shape).astype("f")
    expected = np.vdot(run_op(f"Conv{rank}D", *operands, **attrs), slopes)
    assert_allclose(np.vdot(gradient, operands[position]), expected, rtol=1e-4)


def test_max_pooling_by_index_and_twice():
    x = np.float32([[1, 2, 4, 3], [0, 9, 5, 6]]).reshape(2, 1, 4, 1)
    y, attrs = np.float32([2, 4, 9, 6]).reshape(2, 1, 2, 1), {"ksize": [1, 1, 2, 1], "strides": [1, 1, 2, 1]}
    assert run_op("MaxPoolGradGrad", x, y, -x, padding="VALID", **attrs).tolist() == (-y).tolist()
    for places, flat in [([1, 2, 1, 3], False), ([1, 2, 5, 7], True)]:
        places = np.int64(places).reshape(y.shape)
        result = run_op("MaxPoolGradWithArgmax", x, y, places, include_batch_in_index=flat, padding="VALID", **attrs)
        assert result.ravel().tolist() == [0, 2, 4, 0, 0, 9, 0, 6]


def test_a_sparse_slice_has_no_slope_outside():
    indices = np.int64([[0, 0], [1, 1], [1, 2], [2, 0]])
    result = run_op("SparseSliceGrad", np.float32([3, 4]), indices, np.int64([1, 1]), np.int64([[0, 0], [0, 1]]))
    assert result.tolist() == [0, 3, 4, 0]


def test_fake_quantisation_passes_slopes_within_its_range():
    slopes, x = np.float32([[1, 2], [4, 8], [16, 32]]), np.float32([[-1, 3], [0.5, -2], [3, 5]])
    result = run_op("FakeQuantWithMinMaxArgsGradient", slopes, x, min=0.0, max=4.0)
    assert result.tolist() == [[0, 2], [4, 0], [16, 0]]
    bounds = np.float32([0, 0]), np.float32([1, 4])
    results = run_op("FakeQuantWithMinMaxVarsPerChannelGradient", slopes, x, *bounds, outputs=3)
    assert [each.tolist() for each in results] == [[[0, 2], [4, 0], [0, 0]], [1, 8], [16, 32]]
