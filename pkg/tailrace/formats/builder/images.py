"""The nodes that resize a batch of images, whose channels come last."""

from collections.abc import Sequence

from tailrace.formats.builder.arrays import Length, cast, index, shape_of
from tailrace.formats.builder.nodes import Tensor

_KERNELS = {
    "bilinear": "triangle",
    "bicubic": "keyscubic",
    **{name: name for name in ("lanczos3", "lanczos5", "gaussian", "mitchellcubic")},
}
_PLAIN_OPS = {"bilinear": "ResizeBilinear", "bicubic": "ResizeBicubic"}


def resize(
    images: Tensor,
    size: Sequence[Length],
    method: str = "bilinear",
    antialias: bool = False,
    half_pixel_centers: bool = True,
) -> Tensor:
    """As `tf.image.resize`: the result is float32, unless the method is "nearest"."""
    op = images.graph.op
    wanted = images.graph.tensor(size)
    if method == "nearest":
        result = op("ResizeNearestNeighbor", images, wanted, half_pixel_centers=True)
    elif method == "area":
        result = op("ResizeArea", images, wanted)
    elif method in _PLAIN_OPS and not antialias:
        result = op(_PLAIN_OPS[method], images, wanted, half_pixel_centers=half_pixel_centers)
    elif method in _KERNELS:
        scale = cast(wanted, "float32") / cast(index(shape_of(images), slice(1, 3)), "float32")
        kernel = _KERNELS[method]
        result = op("ScaleAndTranslate", images, wanted, scale, [0.0, 0.0], kernel_type=kernel, antialias=antialias)
    else:
        raise ValueError(f"its interpolation is {method!r}, which tailrace does not know")
    known = [length if isinstance(length, int) else None for length in size]
    return result.known_as([images.length(0), *known, images.length(3)])
