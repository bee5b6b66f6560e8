"""Ops that resize, crop, pad or turn an image, or a batch of them."""

from collections.abc import Callable
from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import Length, cast, index, listed, size_of
from tailrace.formats.keras.layers.operations.elementwise import compare
from tailrace.formats.keras.layers.operations.layout import flip, known_length, pad, rotate, swap_axes
from tailrace.formats.keras.layers.operations.names import operation
from tailrace.formats.keras.layers.operations.operands import operand
from tailrace.formats.keras.layers.operations.reductions import reduce
from tailrace.formats.keras.layers.preprocessing.images import as_batch, resize_to_fit
from tailrace.formats.keras.layers.windows import op_padding, op_steps, per_axis
from tailrace.formats.keras.table import Call

# tf.image.ResizeMethod of TensorFlow 1, by number.
_METHODS = {0: "bilinear", 1: "nearest", 2: "bicubic", 3: "area"}
_RESIZE_OPS = {
    "bilinear": "ResizeBilinear",
    "nearest": "ResizeNearestNeighbor",
    "bicubic": "ResizeBicubic",
    "area": "ResizeArea",
}


def _size(images: Tensor, size: Any, preserve_aspect_ratio: bool) -> Any:
    height, width = [index(size, 0), index(size, 1)] if isinstance(size, Tensor) else listed(size)
    if not preserve_aspect_ratio:
        return height, width
    graph = images.graph
    extent = cast(graph.tensor([size_of(images, 1), size_of(images, 2)]), "float32")
    factor = reduce("Min", cast(graph.tensor([height, width]), "float32") / extent)
    return _size(images, cast(graph.op("Round", extent * factor), "int32"), False)


@operation("Resize", tf="image.resize", renames="method=interpolation", ignores="fill_mode")
def resize_images(
    call: Call,
    images: Any,
    size: Any,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_value: float = 0.0,
    data_format: str | None = None,
    preserve_aspect_ratio: bool = False,
) -> Tensor:
    def change(batch: Tensor) -> Tensor:
        wanted = _size(batch, size, preserve_aspect_ratio)
        return resize_to_fit(
            batch, wanted, interpolation, antialias, crop_to_aspect_ratio, pad_to_aspect_ratio, fill_value
        )

    return as_batch(operand(call, images), data_format, change)


def _resize_of_version_1(default: str) -> Callable[..., Tensor]:
    def resize_by_corners(
        call: Call, images: Tensor, size: Any, method: Any = default, preserve_aspect_ratio: bool = False, **grid: bool
    ) -> Tensor:
        op = _RESIZE_OPS[_METHODS.get(method, method)]
        return as_batch(images, None, lambda x: call.op(op, x, _size(x, size, preserve_aspect_ratio), **grid))

    return resize_by_corners


operation(tf="compat.v1.image.resize image.resize_images image.resize_bilinear")(_resize_of_version_1("bilinear"))
operation(tf="image.resize_nearest_neighbor")(_resize_of_version_1("nearest"))
operation(tf="image.resize_bicubic")(_resize_of_version_1("bicubic"))
operation(tf="image.resize_area")(_resize_of_version_1("area"))


operation(tf="image.flip_left_right")(lambda call, image: flip(call, image, -2))
operation(tf="image.flip_up_down")(lambda call, image: flip(call, image, -3))
operation(tf="image.transpose")(lambda call, image: swap_axes(call, image, -3, -2))
operation(tf="image.rot90")(lambda call, image, k=1: rotate(call, image, k, (-3, -2)))


def _margins(before: Any, after: Any, difference: Callable[[], Length]) -> list[Length]:
    """One of the two may be left for the `difference` between the whole and the part to tell."""
    if before is None:
        return [difference() - after, after]
    return [before, difference() - before if after is None else after]


@operation(
    "PadImages",
    tf="image.pad_to_bounding_box",
    renames="offset_height=top offset_width=left top_padding=top left_padding=left bottom_padding=bottom "
    "right_padding=right",
)
def pad_images(
    call: Call,
    images: Tensor,
    top: Any = None,
    left: Any = None,
    bottom: Any = None,
    right: Any = None,
    target_height: Any = None,
    target_width: Any = None,
    data_format: str | None = None,
) -> Tensor:
    def change(x: Tensor) -> Tensor:
        rows = _margins(top, bottom, lambda: target_height - size_of(x, 1))
        columns = _margins(left, right, lambda: target_width - size_of(x, 2))
        return pad(call, x, pad_width=[[0, 0], rows, columns, [0, 0]])

    return as_batch(images, data_format, change)


@operation(
    "CropImages",
    tf="image.crop_to_bounding_box",
    renames="offset_height=top offset_width=left top_cropping=top left_cropping=left bottom_cropping=bottom "
    "right_cropping=right",
)
def crop_images(
    call: Call,
    images: Tensor,
    top: Any = None,
    left: Any = None,
    bottom: Any = None,
    right: Any = None,
    target_height: Any = None,
    target_width: Any = None,
    data_format: str | None = None,
) -> Tensor:
    def change(x: Tensor) -> Tensor:
        above, below = _margins(top, bottom, lambda: size_of(x, 1) - target_height)
        before, after = _margins(left, right, lambda: size_of(x, 2) - target_width)
        height = target_height or size_of(x, 1) - above - below
        width = target_width or size_of(x, 2) - before - after
        return call.op("Slice", x, [0, above, before, 0], [-1, height, width, -1])

    return as_batch(images, data_format, change)


@operation(tf="image.resize_with_crop_or_pad")
def crop_or_pad(call: Call, image: Tensor, target_height: int, target_width: int) -> Tensor:
    def half_excess(whole: Length, part: Length) -> Tensor:
        return compare("Maximum", call.op("FloorDiv", whole - part, 2), 0)

    height, width = size_of(image, -3), size_of(image, -2)
    kept = [call.op("Minimum", height, target_height), call.op("Minimum", width, target_width)]
    top, left = half_excess(height, target_height), half_excess(width, target_width)
    cropped = crop_images(call, image, top, left, None, None, kept[0], kept[1])
    top, left = half_excess(target_height, height), half_excess(target_width, width)
    padded = pad_images(call, cropped, top, left, None, None, target_height, target_width)
    return padded.known_as([*image.facts.dims[:-3], target_height, target_width, image.length(-1)])


@operation(tf="image.central_crop")
def central_crop(call: Call, image: Tensor, central_fraction: float) -> Tensor:
    lengths = (known_length(image, -3), known_length(image, -2))
    top, left = (int((length - length * central_fraction) / 2) for length in lengths)
    return crop_images(call, image, top, left, top, left)


@operation("ExtractPatches", tf="image.extract_patches", renames="sizes=size rates=dilation_rate")
def patches(
    call: Call,
    images: Tensor,
    size: Any,
    strides: Any = None,
    dilation_rate: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    stated = {"ksizes": size, "strides": strides or size, "rates": dilation_rate}
    attrs = {key: each if call.is_keras_2 else op_steps(per_axis(each, 2, key)) for key, each in stated.items()}

    def change(x: Tensor) -> Tensor:
        dims: list[int | None] = [x.length(0)]
        for axis in (1, 2):
            span = (attrs["ksizes"][axis] - 1) * attrs["rates"][axis] if op_padding(padding) == "VALID" else 0
            length = x.length(axis)
            dims.append(length and -((span - length) // attrs["strides"][axis]))
        dims.append(known_length(x, 3) * attrs["ksizes"][1] * attrs["ksizes"][2])
        return call.op("ExtractImagePatches", x, padding=op_padding(padding), **attrs).known_as(dims)

    return as_batch(images, data_format, change)


@operation("AffineTransform")
def affine(
    call: Call,
    images: Tensor,
    transform: Any,
    interpolation: str = "bilinear",
    fill_mode: str = "constant",
    fill_value: float = 0,
    data_format: str | None = None,
) -> Tensor:
    def change(x: Tensor) -> Tensor:
        rows = call.op("Reshape", operand(call, transform, "float32"), [-1, 8])
        size = [size_of(x, 1), size_of(x, 2)]
        attrs = {"interpolation": interpolation.upper(), "fill_mode": fill_mode.upper(), "dtype": x.dtype}
        return call.op("ImageProjectiveTransformV3", x, rows, size, float(fill_value), **attrs).known_as(x.facts.shape)

    return as_batch(images, data_format, change)


@operation(tf="image.resize_with_pad")
def resize_with_pad(
    call: Call, image: Tensor, target_height: int, target_width: int, method: str = "bilinear", antialias: bool = False
) -> Tensor:
    def change(x: Tensor) -> Tensor:
        target = call.graph.tensor([target_height, target_width], "float32")
        extent = operand(call, [size_of(x, 1), size_of(x, 2)], "float32")
        fitted = extent / reduce("Max", extent / target)
        size, margin = (cast(call.op("Floor", each), "int32") for each in (fitted, (target - fitted) / 2))
        margin = compare("Maximum", margin, 0)
        resized = resize_to_fit(x, _size(x, size, False), method, antialias)
        padded = pad_images(call, resized, index(margin, 0), index(margin, 1), None, None, target_height, target_width)
        return padded.known_as([x.length(0), target_height, target_width, x.length(3)])

    return as_batch(image, None, change)
