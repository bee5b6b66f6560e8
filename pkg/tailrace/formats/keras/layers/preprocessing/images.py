"""Layers that change the size of images."""

from collections.abc import Callable
from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, expand, index, shape_of, squeeze, transpose, where
from tailrace.formats.builder.images import resize
from tailrace.formats.keras.table import Call, layer

IGNORED = "bounding_box_format"
Size = tuple[int, int]


def as_batch(x: Tensor, data_format: str | None, change: Callable[[Tensor], Tensor]) -> Tensor:
    """`change` gets and gives a batch with the channels last."""
    if x.rank not in (3, 4):
        raise ValueError(f"it takes an image or a batch of images, but its input has rank {x.rank}")
    batch = x if x.rank == 4 else expand(x, 0)
    if data_format == "channels_first":
        batch = transpose(change(transpose(batch, (0, 2, 3, 1))), (0, 3, 1, 2))
    else:
        batch = change(batch)
    return batch if x.rank == 4 else squeeze(batch, 0)


def on_batch(call: Call, x: Any, data_format: str | None, change: Callable[[Tensor], Tensor]) -> Tensor:
    """`as_batch`, in the layer's dtype."""
    if not isinstance(x, Tensor):
        raise ValueError("it takes its images as one tensor, and not in a dict")
    return cast(as_batch(cast(x, call.dtype), data_format, change), call.dtype)


def _extent(images: Tensor) -> Tensor:
    return index(shape_of(images), slice(1, 3))


def _with_size(result: Tensor, images: Tensor, size: tuple[int | None, int | None]) -> Tensor:
    return result.known_as([images.length(0), *size, images.length(3)])


def _in_proportion(images: Tensor, size: Size) -> Tensor:
    """The height that would give the images' width the proportions of `size`, and likewise the width."""
    crosswise = images.graph.op("ReverseV2", _extent(images), [0])
    return cast(cast(crosswise * size, "float32") / size[::-1], "int32")


def _largest_crop(images: Tensor, size: Size) -> Tensor:
    op = images.graph.op
    return op("Maximum", op("Minimum", _extent(images), _in_proportion(images, size)), 1)


def _middle(images: Tensor, extent: Tensor) -> Tensor:
    op = images.graph.op
    start = op("FloorDiv", _extent(images) - extent, 2)
    return op("Slice", images, op("Pad", start, [[1, 1]]), op("PadV2", extent, [[1, 1]], -1))


def _padded(images: Tensor, size: Size, fill: float) -> Tensor:
    graph = images.graph
    missing = graph.op("Maximum", _in_proportion(images, size) - _extent(images), 0)
    margins = graph.op("Pad", graph.op("FloorDiv", missing, 2), [[1, 1]])
    return graph.op("PadV2", images, graph.op("Pack", margins, margins, axis=1), graph.tensor(fill, images.dtype))


def resize_to_fit(
    images: Tensor,
    size: Any,
    method: str = "bilinear",
    antialias: bool = False,
    crop: bool = False,
    pad: bool = False,
    fill: float = 0.0,
) -> Tensor:
    """`crop` or `pad` keeps the proportions. Without them, the height and width in `size` may be Tensors."""
    if not crop and not pad:
        return resize(images, size, method, antialias)
    fitted = _middle(images, _largest_crop(images, size)) if crop else _padded(images, size, fill)
    return resize(_with_size(fitted, images, (None, None)), size, method, antialias)


@layer("Resizing", ignores=f"{IGNORED} fill_mode")
def resizing(
    call: Call,
    x: Tensor,
    *,
    height: int,
    width: int,
    interpolation: str = "bilinear",
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_value: float = 0.0,
    antialias: bool = False,
    data_format: str | None = None,
) -> Tensor:
    def change(images: Tensor) -> Tensor:
        method = interpolation.lower()
        return resize_to_fit(
            images, (height, width), method, antialias, crop_to_aspect_ratio, pad_to_aspect_ratio, fill_value
        )

    return on_batch(call, x, data_format, change)


@layer("CenterCrop", ignores=IGNORED)
def center_crop(call: Call, x: Tensor, *, height: int, width: int, data_format: str | None = None) -> Tensor:
    """An image that is too small is cropped to the proportions and then enlarged."""
    size = (height, width)

    def change(images: Tensor) -> Tensor:
        wanted = call.graph.tensor(size)
        if (images.length(1) or 0) >= height and (images.length(2) or 0) >= width:
            return _with_size(_middle(images, wanted), images, size)
        fits = call.op("All", call.op("GreaterEqual", _extent(images), wanted), 0)
        cropped = _middle(images, where(fits, wanted, _largest_crop(images, size)))
        return resize(_with_size(cropped, images, (None, None)), size)

    return on_batch(call, x, data_format, change)
