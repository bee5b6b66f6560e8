"""The layers that change images only in training."""

from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast
from tailrace.formats.keras.layers.preprocessing.images import IGNORED, resizing
from tailrace.formats.keras.table import Call, layer

_KINDS = """
    AugMix CutMix Equalization MixUp Mosaic RandAugment RandomBrightness RandomColorDegeneration RandomColorJitter
    RandomContrast RandomElasticTransform RandomErasing RandomFlip RandomGaussianBlur RandomGrayscale RandomHeight
    RandomHue RandomInvert RandomPerspective RandomPosterization RandomRotation RandomSaturation RandomSharpness
    RandomShear RandomTranslation RandomWidth RandomZoom Solarization
"""
_TRAINING_SETTINGS = """
    addition_factor all_ops alpha bins brightness_factor chain_depth contrast_factor data_format factor fill_mode
    fill_value height_factor hue_factor interpolation kernel_size mode num_chains num_ops offset rng_type
    saturation_factor scale sigma threshold_factor value_range width_factor x_factor y_factor
"""


def _require_inference(call: Call, training: Any) -> None:
    """Keras 3 notes `training=True` as the default of these layers, and overrides it when it predicts."""
    if training is True and call.is_keras_2:
        raise ValueError("the model calls it with training=True, and random augmentation is not supported")


@layer(*_KINDS.split(), ignores=f"{IGNORED} {_TRAINING_SETTINGS}")
def augmentation(call: Call, x: Any, training: Any = None) -> Any:
    _require_inference(call, training)
    return cast(x, call.dtype) if isinstance(x, Tensor) else x


@layer("RandomCrop", ignores=f"{IGNORED} rng_type")
def random_crop(
    call: Call, x: Tensor, training: Any = None, *, height: int, width: int, data_format: str | None = None
) -> Any:
    _require_inference(call, training)
    if call.version >= (3, 8):
        return augmentation(call, x)
    return resizing(call, x, height=height, width=width, crop_to_aspect_ratio=True, data_format=data_format)


@layer("MaxNumBoundingBoxes", ignores=f"{IGNORED} max_number fill_value data_format")
def max_num_bounding_boxes(call: Call, x: Any) -> Any:
    if isinstance(x, dict) and "bounding_boxes" in x:
        raise ValueError("bounding boxes are not supported")
    return augmentation(call, x)
