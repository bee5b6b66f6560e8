"""Layers that spread an image's values over their range."""

from collections.abc import Sequence

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, expand, reshape, shape_of, size_of, where
from tailrace.formats.keras.layers.preprocessing.images import IGNORED, on_batch
from tailrace.formats.keras.table import Call, layer

_LEVELS = 256
_BYTES = (0, 255)


def _rescaled(x: Tensor, source: Sequence[float], target: Sequence[float]) -> Tensor:
    if tuple(source) == tuple(target):
        return x
    return (x - source[0]) / (source[1] - source[0]) * (target[1] - target[0]) + target[0]


def _clipped(x: Tensor, high: float) -> Tensor:
    return x.graph.op("ClipByValue", x, x.graph.tensor(0, x.dtype), x.graph.tensor(high, x.dtype))


@layer("AutoContrast", ignores=f"{IGNORED} data_format")
def auto_contrast(call: Call, x: Tensor, *, value_range: Sequence[float] = _BYTES) -> Tensor:
    def stretch(images: Tensor) -> Tensor:
        levels = _rescaled(images, value_range, _BYTES)
        low, high = (call.op(extreme, levels, [1, 2], keep_dims=True) for extreme in ("Min", "Max"))
        scale = 255 / (high - low)
        stretched = _rescaled(_clipped(levels * scale - low * scale, 255), _BYTES, value_range)
        return where(call.op("Greater", high, low), stretched, images)

    return on_batch(call, x, None, stretch)  # Keras takes the channels to be last, whatever the data_format


@layer("ContrastLimitedAdaptiveHistogramEqualization", ignores=IGNORED)
def adaptive_equalization(
    call: Call,
    x: Tensor,
    *,
    value_range: Sequence[float] = _BYTES,
    clip_limit: float = 4.0,
    tile_grid_size: Sequence[int] = (8, 8),
    data_format: str | None = None,
) -> Tensor:
    """Each tile's histogram gives a curve of levels, and a pixel blends the curves of the four nearest tiles."""
    rows, columns = tile_grid_size

    def equalize(images: Tensor) -> Tensor:
        batch, height, width, channels = (call.graph.tensor(size_of(images, axis)) for axis in range(4))
        tall, wide = call.op("FloorDiv", height + (rows - 1), rows), call.op("FloorDiv", width + (columns - 1), columns)
        levels = cast(_clipped(_rescaled(cast(images, "float32"), value_range, _BYTES), 255), "int32")
        # The curves are one vector, in the order image, channel, row, column, level.
        planes = reshape(_below(batch * channels), [batch, 1, 1, channels]) * (rows * columns * _LEVELS)
        slots = levels + planes

        def in_tiles(slots: Tensor, row: Tensor, column: Tensor) -> Tensor:
            return slots + (reshape(row, [-1, 1, 1]) * columns + expand(column, 1)) * _LEVELS

        zero = call.graph.tensor(0)
        margins = [zero, zero, zero, tall * rows - height, zero, wide * columns - width, zero, zero]
        padded = call.op("MirrorPad", slots, reshape(call.graph.tensor(margins), [4, 2]), mode="SYMMETRIC")
        own = [call.op("FloorDiv", _below(side * count), side) for side, count in ((tall, rows), (wide, columns))]
        size = batch * channels * (rows * columns * _LEVELS)
        counts = call.op(
            "Bincount", reshape(in_tiles(padded, *own), [-1]), size, call.graph.tensor([], "float32"), T="float32"
        )
        curves = _curves(reshape(counts, [-1, _LEVELS]), cast(tall * wide, "float32"), clip_limit)
        parts = [
            call.op("GatherV2", curves, in_tiles(slots, row, column), 0, Tparams="float32")
            * (reshape(row_share, [-1, 1, 1]) * expand(column_share, 1))
            for row, row_share in _nearest_tiles(height, tall, rows)
            for column, column_share in _nearest_tiles(width, wide, columns)
        ]
        blended = reshape(call.op("AddN", *parts), shape_of(images))
        return _rescaled(blended, _BYTES, value_range).known_as(images.facts.shape)

    return on_batch(call, x, data_format, equalize)


def _below(limit: Tensor) -> Tensor:
    return limit.graph.op("Range", 0, limit, 1, Tidx="int32")


def _curves(counts: Tensor, area: Tensor, clip_limit: float) -> Tensor:
    op = counts.graph.op
    if clip_limit > 0:
        kept = op("Minimum", counts, area * (clip_limit / _LEVELS))
        counts = kept + op("Sum", counts - kept, 1, keep_dims=True) / _LEVELS
    totals = op("Cumsum", counts, 1)
    least = op("Min", totals, 1, keep_dims=True)
    return reshape(_clipped(op("DivNoNan", (totals - least) * 255, area - least), 255), [-1])


def _nearest_tiles(length: Tensor, side: Tensor, count: int) -> list[tuple[Tensor, Tensor]]:
    """Along one axis: the tile before each pixel and the one after it, with their shares."""
    place = cast(_below(length), "float32") / cast(side, "float32") - 0.5
    before = length.graph.op("Floor", place)
    tiles = [cast(_clipped(tile, count - 1), "int32") for tile in (before, before + 1)]
    return list(zip(tiles, (1 - (place - before), place - before)))
