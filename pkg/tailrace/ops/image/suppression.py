"""Non-max suppression of overlapping boxes."""

import numpy as np

from tailrace._core.kernels.image.suppression import Suppression, suppress
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, op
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


@op("NonMaxSuppressionWithOverlaps", outputs="int32")
def with_overlaps(overlaps: Array, scores: Array, most: Array, threshold: Array, least: Array) -> Array:
    if scores.ndim != 1 or overlaps.shape != scores.shape * 2:
        raise InvalidArgumentError("the overlaps must be a square matrix, with a score for each row")
    chosen: list[int] = []
    for index in np.argsort(-scores, kind="stable").tolist():
        if len(chosen) < most and scores[index] > least and not (overlaps[index, chosen] > threshold).any():
            chosen.append(index)
    return np.array(chosen, np.int32)


@op(
    "CombinedNonMaxSuppression",
    outputs="nmsed_boxes:float32 nmsed_scores:float32 nmsed_classes:float32 valid_detections:int32",
)
def combined(
    boxes: Array,
    scores: Array,
    per_class: Array,
    total: Array,
    overlap: Array,
    least: Array,
    *,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
) -> list[Array]:
    if scores.ndim != 3 or boxes.shape not in ((*scores.shape[:2], 1, 4), (*scores.shape, 4)):
        raise InvalidArgumentError(
            "the scores must be [batch, boxes, classes], and the boxes [batch, boxes, 1 or classes, 4]"
        )
    most, size = scalar_integer(per_class, "max_output_size_per_class"), scalar_integer(total, "max_total_size")
    if most <= 0 or size <= 0:
        raise InvalidArgumentError("max_output_size_per_class and max_total_size must be positive")
    batch, _, classes = scores.shape
    size = min(size, most * classes) if pad_per_class else size
    boxes, found = np.broadcast_to(boxes, (*scores.shape, 4)), np.zeros((batch, size, 6), np.float32)
    counts = np.zeros(batch, np.int32)
    for image in range(batch):
        rows = [np.zeros((0, 6))]
        for label in range(classes):
            picks, kept = suppress(boxes[image, :, label], scores[image, :, label], most, float(overlap), float(least))
            rows.append(np.column_stack([boxes[image, picks, label], kept, np.full(len(kept), label)]))
        ranked = np.concatenate(rows)
        counts[image] = count = min(size, len(ranked))
        found[image, :count] = ranked[np.argsort(-ranked[:, 4], kind="stable")[:count]]
    return [found[..., :4].clip(0, 1) if clip_boxes else found[..., :4], found[..., 4], found[..., 5], counts]
