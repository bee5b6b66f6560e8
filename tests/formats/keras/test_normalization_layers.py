import numpy as np
import pytest

import tailrace
from keras_files import run_layer


@pytest.fixture
def x(rng):
    return rng.normal(1, 2, (2, 3, 4, 6)).astype(np.float32)


def positive(rng, count, shape):
    return list(rng.uniform(0.5, 2, (count, *shape)).astype(np.float32))


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-3)


@pytest.mark.parametrize("renorm", [False, True])
@pytest.mark.parametrize(
    ("axis", "stored", "spread"), [(-1, (6,), (6,)), ([1], (3,), (3, 1, 1)), ([1, 3], (1, 3, 1, 6), (3, 1, 6))]
)
def test_batch_normalization(rng, x, axis, stored, spread, renorm):
    weights = positive(rng, 7 if renorm else 4, stored)
    gamma, beta, mean, variance = (each.reshape(spread) for each in weights[:4])
    y = run_layer("BatchNormalization", x, version="2.15.0", axis=axis, renorm=renorm, weights=weights)
    np.testing.assert_allclose(y, (x - mean) / np.sqrt(variance + 1e-3) * gamma + beta, atol=1e-5)


@pytest.mark.parametrize("trainable", [True, False])
def test_a_call_with_training_true_uses_the_batch_unless_frozen(rng, x, trainable):
    mean, variance = weights = positive(rng, 2, (6,))
    config = {"center": False, "scale": False, "kwargs": {"training": True}}
    y = run_layer("BatchNormalization", x, trainable=trainable, weights=weights, **config)
    expected = standardized(x, (0, 1, 2)) if trainable else (x - mean) / np.sqrt(variance + 1e-3)
    np.testing.assert_allclose(y, expected, atol=1e-5)


@pytest.mark.parametrize(("axes", "stored", "spread"), [((-1,), (6,), (6,)), ((1, 3), (3, 6), (3, 1, 6))])
def test_layer_normalization(rng, x, axes, stored, spread):
    gamma, beta = positive(rng, 2, stored)
    y = run_layer("LayerNormalization", x, axis=list(axes), weights=[gamma, beta])
    np.testing.assert_allclose(y, standardized(x, axes) * gamma.reshape(spread) + beta.reshape(spread), atol=1e-5)


def test_rms_scaling_divides_by_the_deviation(rng, x):
    (gamma,) = positive(rng, 1, (6,))
    y = run_layer("LayerNormalization", x, rms_scaling=True, weights=[gamma])
    np.testing.assert_allclose(y, x / np.sqrt(x.var(-1, keepdims=True) + 1e-3) * gamma, atol=1e-5)


@pytest.mark.parametrize(("groups", "count"), [(2, 2), (-1, 6)])
@pytest.mark.parametrize("axis", [1, -1])
def test_group_normalization(rng, x, groups, count, axis):
    gamma, beta = positive(rng, 2, (6,))
    y = run_layer("GroupNormalization", np.moveaxis(x, -1, axis), groups=groups, axis=axis, weights=[gamma, beta])
    expected = standardized(x.reshape(2, 12, count, -1), (1, 3)).reshape(x.shape) * gamma + beta
    np.testing.assert_allclose(np.moveaxis(y, axis, -1), expected, atol=1e-5)


def test_rms_and_unit_normalization(rng, x):
    (scale,) = positive(rng, 1, (6,))
    y = run_layer("RMSNormalization", x, weights=[scale])
    np.testing.assert_allclose(y, x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * scale, atol=1e-5)
    y = run_layer("UnitNormalization", x, axis=[1, 2])
    np.testing.assert_allclose(y, x / np.linalg.norm(x, axis=(1, 2), keepdims=True), atol=1e-6)


def test_spectral_normalization_uses_the_stored_kernel(rng, x):
    kernel, vector = positive(rng, 1, (6, 2)) + positive(rng, 1, (1, 2))
    inner = {"class_name": "Dense", "config": {"name": "dense", "trainable": True, "units": 2, "use_bias": False}}
    y = run_layer("SpectralNormalization", x, layer=inner, weights=[kernel, vector])
    np.testing.assert_allclose(y, x @ kernel, atol=1e-5)


@pytest.mark.parametrize(("config", "cause"), [({"groups": 4}, "4 groups"), ({"axis": 4}, "axis 4")])
def test_bad_settings_are_named(x, config, cause):
    with pytest.raises(tailrace.ModelFormatError, match=cause):
        run_layer("GroupNormalization", x, **config)
