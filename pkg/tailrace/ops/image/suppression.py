"""Non-max suppression of overlapping boxes."""

import numpy as np

from tailrace._core.kernels.image.suppression import CombinedSuppression, OverlapSuppression, Suppression, suppress
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, native_op, op
from tailrace.ops.numeric import scalar_integer


def _kernel(*, T: str = "float32", pad_to_max_output_size: bool = False) -> Kernel:
    return Suppression(pads=pad_to_max_output_size)


@op("NonMaxSuppressionV5", outputs="selected_indices:int32 selected_scores:T valid_outputs:int32", kernel=_kernel)
def soft(
    boxes: Array,
    scores: Array,
    most: Array,
    overlap: Array,
    least: Array,
    sigma: Array,
    *,
    pad_to_max_output_size: bool,
) -> list[Array]:
    """For the dtypes other than float32."""
    size = scalar_integer(most, "max_output_size")
    indices, kept = suppress(boxes, scores, size, float(overlap), float(least), float(sigma))
    padding = (0, size - len(indices) if pad_to_max_output_size else 0)
    return [np.pad(indices, padding), np.pad(kept, padding).astype(scores.dtype), np.array(len(indices), np.int32)]


@op("NonMaxSuppressionV4", outputs="selected_indices:int32 valid_outputs:int32", kernel=_kernel)
def padded(
    boxes: Array, scores: Array, most: Array, overlap: Array, least: Array, *, pad_to_max_output_size: bool
) -> list[Array]:
    return soft(boxes, scores, most, overlap, least, np.zeros(()), pad_to_max_output_size=pad_to_max_output_size)[::2]


@op("NonMaxSuppressionV3", outputs="int32", kernel=lambda: Suppression(pads=False))
def above_score(boxes: Array, scores: Array, most: Array, overlap: Array, least: Array) -> Array:
    return padded(boxes, scores, most, overlap, least, pad_to_max_output_size=False)[0]


@op("NonMaxSuppressionV2", outputs="int32", kernel=lambda: Suppression(pads=False))
def any_score(boxes: Array, scores: Array, most: Array, overlap: Array) -> Array:
    return above_score(boxes, scores, most, overlap, np.array(-np.inf))


@composite_op("NonMaxSuppression", inputs=3, outputs="int32")
def by_attr(build: Builder, *inputs: Value, iou_threshold: float = 0.5) -> Value:
    return build("NonMaxSuppressionV2", *inputs, build.constant(np.array(iou_threshold, np.float32)))


@native_op("NonMaxSuppressionWithOverlaps", inputs=5, outputs="int32")
def with_overlaps() -> Kernel:
    return OverlapSuppression()


@native_op(
    "CombinedNonMaxSuppression",
    inputs=6,
    outputs="nmsed_boxes:float32 nmsed_scores:float32 nmsed_classes:float32 valid_detections:int32",
)
def combined(*, pad_per_class: bool = False, clip_boxes: bool = True) -> Kernel:
    return CombinedSuppression(pad_per_class, clip_boxes)
