"""Optional: holds `keras.applications` against Keras itself, in both majors. It needs tensorflow and tf_keras."""

import keras
import numpy as np
import pytest
import tf_keras

import tailrace

SIZES = {
    "MobileNet": 32,
    "MobileNetV2": 32,
    "MobileNetV3Small": 32,
    "MobileNetV3Large": 32,
    "EfficientNetB0": 32,
    "EfficientNetV2B0": 32,
    "ResNet50": 32,
    "ResNet50V2": 32,
    "DenseNet121": 32,
    "VGG16": 32,
    "NASNetMobile": 32,
    "Xception": 71,
    "InceptionV3": 75,
    "ConvNeXtTiny": 32,
}


def randomise(model, rng):
    for weight in model.weights:
        name, shape = weight.name.split("/")[-1].removesuffix(":0"), tuple(weight.shape)
        if len(shape) > 1:
            summed = np.prod(shape[:2] if len(shape) == 4 and shape[-1] == 1 else shape[:-1])
            weight.assign(rng.standard_normal(shape, np.float32) * np.float32(summed**-0.5))
        elif shape:
            is_factor = "variance" in name or "gamma" in name
            weight.assign(np.float32(rng.uniform(0.8, 1.2, shape) if is_factor else rng.normal(0, 0.1, shape)))


def calibrate(model, images):
    """Batch norms take the statistics of these images. Otherwise the input fades before the last layer."""
    for layer in model.layers:
        if hasattr(layer, "momentum"):
            layer.momentum = 0.0
        if hasattr(layer, "adapt"):
            layer.finalize_state()  # Normalization works with a copy of its weights
    model(images, training=True)


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
@pytest.mark.parametrize("name", SIZES)
def test_an_application_agrees(name, library, tmp_path):
    library.backend.clear_session()
    rng, shape = np.random.default_rng(0), (SIZES[name], SIZES[name], 3)
    model = getattr(library.applications, name)(weights=None, include_top=False, pooling="avg", input_shape=shape)
    randomise(model, rng)
    images = rng.uniform(0, 255, (16, *shape)).astype(np.float32)
    calibrate(model, images)
    path = str(tmp_path / ("model.keras" if library is keras else "model.h5"))
    model.save(path)
    images = images[:2]
    expected = np.asarray(model(images))
    tolerance = 1e-3 * np.abs(expected).max()
    assert np.abs(expected[0] - expected[1]).max() > 10 * tolerance
    with tailrace.load(path) as loaded:
        (result,) = loaded.predict(images).values()
    np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance)
