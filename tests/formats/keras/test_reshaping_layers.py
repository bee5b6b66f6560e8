import numpy as np
import pytest

import tailrace
from keras_files import run_layer

X = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)


def test_moving_items():
    np.testing.assert_array_equal(run_layer("Reshape", X, target_shape=[-1, 6]), X.reshape(2, 10, 6))
    np.testing.assert_array_equal(run_layer("Flatten", X), X.reshape(2, 60))
    np.testing.assert_array_equal(run_layer("Permute", X, dims=[3, 1, 2]), X.transpose(0, 3, 1, 2))
    np.testing.assert_array_equal(run_layer("RepeatVector", X[:, 0, 0], n=2), X[:, 0, [0, 0]])


def test_flatten_brings_the_channels_last():
    y = run_layer("Flatten", X, data_format="channels_first")
    np.testing.assert_array_equal(y, X.transpose(0, 2, 3, 1).reshape(2, 60))


def test_flatten_takes_an_empty_batch_and_scalars():
    assert run_layer("Flatten", X[:0]).shape == (0, 60)
    assert run_layer("Flatten", X[:, 0, 0, 0]).shape == (2, 1)


@pytest.mark.parametrize(
    ("rank", "stated", "data_format", "margins"),
    [
        (1, [1, 2], None, [(1, 2), (0, 0)]),
        (1, 1, "channels_first", [(0, 0), (1, 1)]),
        (2, [1, 2], None, [(1, 1), (2, 2), (0, 0)]),
        (2, [[0, 1], [2, 0]], "channels_first", [(0, 0), (0, 1), (2, 0)]),
        (3, 1, None, [(1, 1), (1, 1), (1, 1), (0, 0)]),
    ],
)
def test_cropping_undoes_padding(rank, stated, data_format, margins):
    x = X.reshape(2, *[2] * (rank - 1), 3, -1)
    padded = run_layer(f"ZeroPadding{rank}D", x, padding=stated, data_format=data_format)
    np.testing.assert_array_equal(padded, np.pad(x, [(0, 0), *margins]))
    np.testing.assert_array_equal(run_layer(f"Cropping{rank}D", padded, cropping=stated, data_format=data_format), x)


@pytest.mark.parametrize("factors", [[3], [2, 3], [2, 1, 3]])
def test_up_sampling_repeats(factors):
    x = expected = X.reshape(2, *[2] * (len(factors) - 1), 3, -1)
    for axis, factor in enumerate(factors, 1):
        expected = expected.repeat(factor, axis)
    np.testing.assert_array_equal(run_layer(f"UpSampling{len(factors)}D", x, size=factors), expected)


@pytest.mark.parametrize(("interpolation", "expected"), [("bilinear", [0, 1, 3, 4]), ("area", [0, 0, 4, 4])])
def test_up_sampling_interpolates(interpolation, expected):
    y = run_layer("UpSampling2D", np.float32([0, 4]).reshape(1, 1, 2, 1), size=[1, 2], interpolation=interpolation)
    np.testing.assert_allclose(y.ravel(), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "config", "cause"),
    [
        ("Reshape", {"target_shape": [7, -1]}, r"\[3, 4, 5\] the shape \[7, -1\]"),
        ("Permute", {"dims": [1, 1, 2]}, "no order"),
        ("Cropping2D", {"cropping": -1}, "margins"),
        ("ZeroPadding1D", {}, "must have rank 3"),
        ("UpSampling2D", {"interpolation": "magic"}, "'magic'"),
    ],
)
def test_bad_settings_are_named(kind, config, cause):
    with pytest.raises(tailrace.ModelFormatError, match=cause):
        run_layer(kind, X, **config)
