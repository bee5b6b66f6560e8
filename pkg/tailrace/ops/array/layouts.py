"""Ops that translate axes and sizes between data formats, such as NHWC and NCHW."""

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.facts import like_first


def _check_formats(source: str, target: str) -> None:
    if len(source) not in (4, 5) or sorted(set(source)) != sorted(target) or len(source) != len(target):
        raise InvalidArgumentError(f"{source!r} and {target!r} must be orders of the same 4 or 5 letters")


@op("DataFormatDimMap", facts=like_first)
def map_axes(axes: Array, *, src_format: str = "NHWC", dst_format: str = "NCHW") -> Array:
    _check_formats(src_format, dst_format)
    return np.asarray(np.array([dst_format.index(letter) for letter in src_format], axes.dtype)[axes % len(src_format)])


@op("DataFormatVecPermute", facts=like_first)
def permute_sizes(x: Array, *, src_format: str = "NHWC", dst_format: str = "NCHW") -> Array:
    _check_formats(src_format, dst_format)
    source, target = list(src_format), list(dst_format)
    if x.ndim and len(x) == len(source) - 2:  # the spatial axes alone
        source, target = ([letter for letter in order if letter not in "NC"] for order in (source, target))
    if x.shape not in ((len(source),), (len(source), 2)):
        raise InvalidArgumentError(f"the input must have a size or a pair for each axis of {src_format!r}")
    return x[[source.index(letter) for letter in target]]
