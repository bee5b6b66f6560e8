import numpy as np
import pytest

from keras_files import KerasModel, run_layer

pytestmark = pytest.mark.parametrize("rank", [1, 2, 3])
REDUCTIONS = pytest.mark.parametrize(("stem", "reduce"), [("Max", np.max), ("Average", np.mean)])


@pytest.fixture
def x(rng, rank):
    return rng.standard_normal((2, *[6] * rank, 3), np.float32)


def pooled(x, reduce, windows):
    for axis in range(1, x.ndim - 1):
        x = np.stack([reduce(x.take(range(*window), axis), axis) for window in windows], axis)
    return x


@REDUCTIONS
def test_padding_does_not_count(x, rank, stem, reduce):
    config = {"pool_size": 3, "strides": 2, "padding": "same", "data_format": "channels_first"}
    y = run_layer(f"{stem}Pooling{rank}D", np.moveaxis(x, -1, 1), **config)
    np.testing.assert_allclose(np.moveaxis(y, 1, -1), pooled(x, reduce, [(0, 3), (2, 5), (4, 6)]), atol=1e-6)


@REDUCTIONS
@pytest.mark.parametrize("length", [6, None])
@pytest.mark.parametrize(
    "windows",
    [
        [(0, 3), (3, 6)],
        [(0, 2), (1, 3), (2, 4), (3, 5), (4, 6)],
        [(0, 1), (0, 2), (1, 3), (2, 4), (3, 5), (4, 6), (5, 6)],
    ],
)
def test_adaptive_pooling(x, rank, stem, reduce, length, windows):
    model = KerasModel()
    fed = model.input("x", (None, *[length] * rank, 3))
    (y,) = (
        model.load(model.add(f"Adaptive{stem}Pooling{rank}D", fed, output_size=len(windows))).predict({"x": x}).values()
    )
    np.testing.assert_allclose(y, pooled(x, reduce, windows), atol=1e-6)


@REDUCTIONS
def test_global_pooling(x, rank, stem, reduce):
    kind = f"Global{stem}Pooling{rank}D"
    np.testing.assert_allclose(run_layer(kind, x), reduce(x.reshape(2, -1, 3), 1), atol=1e-6)
    y = run_layer(kind, x, data_format="channels_first", keepdims=True)
    np.testing.assert_allclose(y, reduce(x, tuple(range(2, x.ndim)), keepdims=True), atol=1e-6)


def test_only_the_average_of_a_sequence_heeds_a_mask(x, rank):
    model = KerasModel()
    mask = model.input("mask", (None, 6), "bool")
    made = model.add(f"GlobalAveragePooling{rank}D", model.input("x", x.shape), kwargs={"mask": mask})
    (y,) = model.load(made).predict({"x": x, "mask": np.tile(np.arange(6) < 4, (2, 1))}).values()
    np.testing.assert_allclose(y, (x[:, :4] if rank == 1 else x).reshape(2, -1, 3).mean(1), atol=1e-6)
