"""Ops on boxes."""

import math
from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.keras.layers.operations.names import operation
from tailrace.formats.keras.layers.operations.operands import operand, vector
from tailrace.formats.keras.table import Call


@operation(tf="image.non_max_suppression_with_scores")
def suppress_with_scores(
    call: Call,
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    soft_nms_sigma: Any = 0.0,
) -> list[Tensor]:
    limits = (operand(call, each, "float32") for each in (iou_threshold, score_threshold, soft_nms_sigma))
    found = call.graph.outputs("NonMaxSuppressionV5", boxes, scores, max_output_size, *limits)
    return [each.known_as([None]) for each in found[:2]]


operation(tf="image.non_max_suppression")(lambda call, boxes, **rest: suppress_with_scores(call, boxes, **rest)[0])


@operation(tf="image.combined_non_max_suppression")
def suppress_by_class(
    call: Call,
    boxes: Any,
    scores: Any,
    max_output_size_per_class: Any,
    max_total_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    **attrs: Any,
) -> list[Tensor]:
    limits = (operand(call, each, "float32") for each in (iou_threshold, score_threshold))
    counts = (max_output_size_per_class, max_total_size)
    found = call.graph.outputs("CombinedNonMaxSuppression", boxes, scores, *counts, *limits, **attrs)
    shapes: tuple[list[int | None], ...] = ([None, None, 4], [None, None], [None, None], [None])
    return [each.known_as(shape) for each, shape in zip(found, shapes, strict=True)]


@operation(tf="image.crop_and_resize", renames="box_ind=box_indices")
def crop_and_resize(call: Call, image: Tensor, boxes: Any, box_indices: Any, crop_size: Any, **attrs: Any) -> Tensor:
    size = vector(call, crop_size)
    crops = call.op("CropAndResize", image, operand(call, boxes, "float32"), box_indices, size, **attrs)
    return crops.known_as([None, *size.facts.elements, image.length(-1)])
