import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tailrace
from keras_files import KerasModel, run_layer

IMAGE = np.arange(24, dtype=np.float32).reshape(1, 4, 6, 1)


def test_rescaling_casts_integers():
    y = run_layer("Rescaling", np.uint8([[2, 200]]), scale=[0.5, 2], offset=-1)
    assert (y.dtype, y.tolist()) == (np.float32, [[0, 399]])


def test_normalization(rng):
    x, mean, variance = rng.random((2, 3, 4), np.float32), np.float32([1, 2, 3]), np.float32([4, 9, 0])
    deviation = np.float32([[2], [3], [1e-7]])
    adapted = run_layer("Normalization", x, axis=[1], weights=[mean, variance, np.int64(5)])
    assert_allclose(adapted, (x - mean[:, None]) / deviation, rtol=1e-5)
    assert_allclose(run_layer("Normalization", x, axis=None, mean=1, variance=4, invert=True), 2 * x + 1, rtol=1e-6)


def test_resizing_keeps_the_proportions():
    assert_array_equal(run_layer("Resizing", IMAGE, height=4, width=4, crop_to_aspect_ratio=True), IMAGE[:, :, 1:5])
    padded = run_layer("Resizing", IMAGE, height=6, width=6, pad_to_aspect_ratio=True, fill_value=7)
    assert_array_equal(padded, np.pad(IMAGE, [(0, 0), (1, 1), (0, 0), (0, 0)], constant_values=7))


def test_resizing_with_the_channels_first():
    y = run_layer("Resizing", IMAGE.reshape(1, 1, 4, 6), height=2, width=3, data_format="channels_first")
    assert y.tolist() == [[[[3.5, 5.5, 7.5], [15.5, 17.5, 19.5]]]]


def test_center_crop_of_any_size():
    model = KerasModel()
    loaded = model.load(model.add("CenterCrop", model.input("x", (None, None, None, 1)), height=2, width=3, name="y"))
    assert_array_equal(loaded.predict({"x": IMAGE})["y"], IMAGE[:, 1:3, 1:4])
    assert_array_equal(loaded.predict({"x": IMAGE[:, :1, :3]})["y"], np.ones((1, 2, 3, 1)))


def test_augmentation_is_for_training():
    assert_array_equal(run_layer("RandomFlip", IMAGE, mode="vertical", kwargs={"training": True}), IMAGE)
    assert_array_equal(run_layer("RandomCrop", IMAGE, height=4, width=4), IMAGE)
    assert_array_equal(run_layer("RandomCrop", IMAGE, version="2.15.0", height=4, width=4), IMAGE[:, :, 1:5])
    with pytest.raises(tailrace.ModelFormatError, match="training=True"):
        run_layer("RandomFlip", IMAGE, version="2.15.0", kwargs={"training": True})


def test_auto_contrast_leaves_a_flat_channel():
    y = run_layer("AutoContrast", np.float32([[[[0.25, 0.5], [0.5, 0.5], [0.75, 0.5]]]]), value_range=[0, 1])
    assert_allclose(y, [[[[0, 0.5], [0.5, 0.5], [1, 0.5]]]], atol=1e-6)


def test_adaptive_equalization_of_one_tile_ranks_the_pixels():
    y = run_layer("ContrastLimitedAdaptiveHistogramEqualization", IMAGE * 3, tile_grid_size=[1, 1], clip_limit=0)
    assert_allclose(y, IMAGE * 255 / 23, atol=1e-4)


def test_a_tone_is_in_its_mel_band():
    tone = np.sin(2 * np.pi * np.arange(1024, dtype=np.float32)[None] / 16)  # 1000 Hz, which is 1000 mel
    y = run_layer("MelSpectrogram", tone, fft_length=256, sequence_stride=128, num_mel_bins=13, min_freq=0.0, top_db=30)
    assert y.shape == (1, 13, 9)
    assert (y.argmax(1) == 4).all()
    assert_allclose(y.max() - y.min(), 30, rtol=1e-5)


def test_stft_spectrogram(rng):
    x = rng.standard_normal((2, 16, 3), np.float32)
    basis = np.fft.rfft(np.eye(8))[:, None]
    y = run_layer(
        "STFTSpectrogram", x, mode="magnitude", frame_length=8, frame_step=8, expand_dims=True,
        weights=[basis.real, basis.imag],
    )  # fmt: skip
    assert_allclose(y, abs(np.fft.rfft(x.reshape(2, 2, 8, 3), axis=2)), atol=1e-4)


def test_pipeline():
    steps = [{"class_name": "Rescaling", "config": {"trainable": True, "scale": 2, "offset": 1}}] * 2
    assert_array_equal(run_layer("Pipeline", IMAGE, layers=steps), IMAGE * 4 + 3)
