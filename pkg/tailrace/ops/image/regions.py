"""Ops on rectangles of an image: drawing them, cutting them out, and choosing them at random."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError, LimitError
from tailrace.ops.definition import op
from tailrace.ops.numeric import require_rank
from tailrace.ops.random import philox
from tailrace.ops.random.philox import Stream
from tailrace.ops.random.streams import next_stream, seeded
from tailrace.ops.text.items import require_choice
from tailrace.runtime.environment import Environment

_COLOURS = (
    (1, 1, 0, 1), (0, 0, 1, 1), (1, 0, 0, 1), (0, 1, 0, 1), (0.5, 0, 0.5, 1),
    (0.5, 0.5, 0, 1), (0.5, 0, 0, 1), (0, 0, 0.5, 1), (0, 1, 1, 1), (1, 0, 1, 1),
)  # fmt: skip
_MOST_ATTEMPTS = 100_000
_CROP_OUTPUTS = "begin:T size:T bboxes:float32"


@op("DrawBoundingBoxes", "DrawBoundingBoxesV2")
def draw_boxes(images: Array, boxes: Array, colours: Array | None = None) -> Array:
    batch, height, width, depth = require_rank(images, 4, "the images").shape
    if depth not in (1, 3, 4) or require_rank(boxes, 3, "the boxes").shape[::2] != (batch, 4):
        raise InvalidArgumentError("the images must have 1, 3 or 4 channels, and the boxes be [batch, boxes, 4]")
    if colours is not None and require_rank(colours, 2, "the colours").shape[1] < depth:
        raise InvalidArgumentError(f"each colour must have at least {depth} channels")
    if colours is None or not len(colours):
        colours = np.array(_COLOURS if depth > 1 else [[1]], np.float32)
    table = colours[:, :depth]
    drawn = images.copy()
    corners = (boxes * np.array([height - 1, width - 1] * 2, np.float32)).astype(np.int64)
    for image, own in zip(drawn, corners.tolist()):
        for index, (top, left, bottom, right) in enumerate(own):
            if max(top, 0) > min(bottom, height - 1) or max(left, 0) > min(right, width - 1):
                continue
            colour = table[index % len(table)]
            image[[row for row in (top, bottom) if 0 <= row < height], max(left, 0) : right + 1] = colour
            image[max(top, 0) : bottom + 1, [column for column in (left, right) if 0 <= column < width]] = colour
    return drawn


def _noise(kind: str, images: Array, shape: tuple[int, ...], stream: Stream) -> Array:
    """Within the range of each image's values, or like those of each of its channels."""
    size = int(np.prod(shape))
    if kind == "uniform":
        low, high = images.min((1, 2, 3), keepdims=True), images.max((1, 2, 3), keepdims=True)
        return np.asarray(low + philox.uniform(stream, size, "float32").reshape(shape) * (high - low))
    spread = philox.normal(stream, size, "float32").reshape(shape) * images.std((1, 2), keepdims=True)
    low, high = images.min((1, 2), keepdims=True), images.max((1, 2), keepdims=True)
    return np.asarray(np.clip(images.mean((1, 2), keepdims=True) + spread, low, high))


def _define_glimpse(name: str, always_around_offset: bool) -> None:
    @op(name, outputs="float32", state="reads")
    def glimpse(
        images: Array,
        size: Array,
        offsets: Array,
        *,
        centered: bool = True,
        normalized: bool = True,
        uniform_noise: bool = True,
        noise: str = "uniform",
        node_name: str,
        environment: Environment,
    ) -> Array:
        batch, height, width, depth = require_rank(images, 4, "the images").shape
        if size.shape != (2,) or size.min() < 0 or offsets.shape != (batch, 2) or not height * width:
            raise InvalidArgumentError("the size must be two lengths, the offsets [batch, 2], and the images not empty")
        noise = require_choice(
            noise or ("uniform" if uniform_noise else "gaussian"), "noise", "uniform", "gaussian", "zero"
        )
        extent = np.array([height, width], np.float32)
        corners = offsets * extent if normalized else offsets
        is_around = always_around_offset or (normalized and centered)
        if centered:
            corners = (corners / 2 if is_around else corners) + extent / 2
        if is_around:
            corners = corners - size.astype(np.float32) / 2
        rows = corners[:, 0, None, None].astype(np.int64) + np.arange(size[0])[:, None]
        columns = corners[:, 1, None, None].astype(np.int64) + np.arange(size[1])
        seen: Array = images[np.arange(batch)[:, None, None], rows.clip(0, height - 1), columns.clip(0, width - 1)]
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        if noise == "zero" or inside.all() or not depth:
            return np.where(inside[..., None], seen, np.float32(0))
        stream = next_stream(seen.size, 0, 0, node_name, environment)
        return np.where(inside[..., None], seen, _noise(noise, images, seen.shape, stream))


_define_glimpse("ExtractGlimpse", True)
_define_glimpse("ExtractGlimpseV2", False)


def _words(stream: Stream) -> Iterator[int]:
    for start in count(0, 16):
        yield from stream.blocks(np.arange(start, start + 16)).ravel().tolist()


def _random_crop(extent: list[int], areas: Array, aspect: np.float32, words: Iterator[int]) -> list[int] | None:
    """Top, left, bottom and right. A height is drawn from those that the areas allow, and then a place."""

    def width_of(rows: int) -> int:
        return round(float(np.float32(rows) * aspect))

    least, most = areas * np.float32(extent[1]) * np.float32(extent[0])
    if least > most or not min(extent):
        return None
    height, tallest = round(float(np.sqrt(least / aspect))), round(float(np.sqrt(most / aspect)))
    if width_of(tallest) > extent[1]:
        tallest = int((extent[1] + 0.5 - 1e-7) / float(aspect))
        tallest -= width_of(tallest) > extent[1]
    tallest = min(tallest, extent[0])
    height = height + next(words) % (tallest - height + 1) if height < tallest else tallest
    # Rounding may have taken the area just out of its range.
    if height * width_of(height) < least:
        height += 1
    if height * width_of(height) > most:
        height -= 1
    width = width_of(height)
    if not (least <= height * width <= most and 0 < height <= extent[0] and 0 < width <= extent[1]):
        return None
    top, left = (next(words) % room if room else 0 for room in (extent[0] - height, extent[1] - width))
    return [top, left, top + height, left + width]


def _covers(crop: list[int], objects: Array, fraction: Array) -> bool:
    areas = (objects[:, 2:] - objects[:, :2]).prod(1).astype(np.float32)
    shared = (np.minimum(objects[:, 2:], crop[2:]) - np.maximum(objects[:, :2], crop[:2])).clip(0).prod(1)
    return bool(((areas >= 1) & (shared.astype(np.float32) / areas.clip(1) >= fraction)).any())


@op("SampleDistortedBoundingBox", "SampleDistortedBoundingBoxV2", outputs=_CROP_OUTPUTS, state="reads")
@op("StatelessSampleDistortedBoundingBox", outputs=_CROP_OUTPUTS)
def sample_crop(
    size: Array,
    boxes: Array,
    covered: Array | None = None,
    seeds: Array | None = None,
    *,
    seed: int = 0,
    seed2: int = 0,
    min_object_covered: float = 0.1,
    aspect_ratio_range: Sequence[float] = (0.75, 1.33),
    area_range: Sequence[float] = (0.05, 1.0),
    max_attempts: int = 100,
    use_image_if_no_bounding_boxes: bool = False,
    node_name: str,
    environment: Environment,
) -> tuple[Array, Array, Array]:
    covered = np.array(min_object_covered, np.float32) if covered is None else covered
    aspects, areas = np.array(aspect_ratio_range, np.float32), np.array(area_range, np.float32)
    if size.shape != (3,) or size[:2].min() < 0 or covered.ndim or covered < 0 or max_attempts < 1:
        raise InvalidArgumentError(
            "image_size must be 3 lengths, min_object_covered a fraction, and max_attempts positive"
        )
    if aspects.shape != (2,) or areas.shape != (2,) or min(*aspects, *areas) <= 0 or areas.max() > 1:
        raise InvalidArgumentError("each range must be two positive numbers, and those of the area at most 1")
    if require_rank(boxes, 3, "the boxes").shape[2] != 4 or not ((boxes >= 0) & (boxes <= 1)).all():
        raise InvalidArgumentError("each box must be four numbers between 0 and 1")
    if not boxes.size and not use_image_if_no_bounding_boxes:
        raise InvalidArgumentError("there are no boxes, and use_image_if_no_bounding_boxes is not set")
    extent = size[:2].tolist()
    crop, scale = [0, 0, *extent], np.array(extent * 2, np.float32)
    objects = (boxes.reshape(-1, 4) * scale).astype(np.int64) if boxes.size else np.array([crop])
    words = _words(next_stream(max_attempts, seed, seed2, node_name, environment) if seeds is None else seeded(seeds))
    for attempt in range(max_attempts):
        if attempt == _MOST_ATTEMPTS:
            raise LimitError(f"no crop was found in {attempt:,} attempts, which is the most that are made")
        aspect = np.float32(next(words) % 2**23 / 2**23) * (aspects[1] - aspects[0]) + aspects[0]
        tried = _random_crop(extent, areas, aspect, words)
        if tried and _covers(tried, objects, covered):
            crop = tried
            break
    top, left, bottom, right = crop
    begin, lengths = np.array([[top, left, 0], [bottom - top, right - left, -1]]).astype(size.dtype)
    return begin, lengths, np.array([[crop]], np.float32) / scale
