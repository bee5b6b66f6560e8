"""Bilinear and nearest-neighbour resizing, native for every dtype. The other filters are in resampling.py."""

from tailrace._core.kernels.image.resize import CropAndResize, Resize
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import native_op
from tailrace.ops.facts import Facts, shaped


def check_alignment(align_corners: bool, half_pixel_centers: bool) -> None:
    if align_corners and half_pixel_centers:
        raise InvalidArgumentError("align_corners and half_pixel_centers may not both be set")


def resized(images: Facts, size: Facts) -> Facts:
    height, width = size.elements
    return shaped(images.dims[0], height, width, images.dims[3])


@native_op("ResizeBilinear", inputs=2, outputs="float32", facts=resized)
def resize_bilinear(*, align_corners: bool = False, half_pixel_centers: bool = False) -> Resize:
    check_alignment(align_corners, half_pixel_centers)
    return Resize(False, align_corners, half_pixel_centers)


@native_op("ResizeNearestNeighbor", inputs=2, facts=resized)
def resize_nearest_neighbor(*, align_corners: bool = False, half_pixel_centers: bool = False) -> Resize:
    check_alignment(align_corners, half_pixel_centers)
    return Resize(True, align_corners, half_pixel_centers)


@native_op("CropAndResize", inputs=4, outputs="float32")
def crop_and_resize(*, method: str = "bilinear", extrapolation_value: float = 0.0) -> CropAndResize:
    if method not in ("bilinear", "nearest"):
        raise InvalidArgumentError(f"method must be bilinear or nearest, but is {method!r}")
    return CropAndResize(method == "nearest", extrapolation_value)
