"""The convolution of tf.conv, which has one to three spatial axes and any number of batch axes."""

from collections.abc import Sequence

import numpy as np

from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op


@composite_op("Conv", inputs=2)
def conv(
    build: Builder,
    x: Value,
    weights: Value,
    *,
    strides: Sequence[int],
    padding: str,
    explicit_paddings: Sequence[int] = (),
    data_format: str = "CHANNELS_LAST",
    dilations: Sequence[int] = (),
    batch_dims: int = 1,
) -> Value:
    """The number of groups follows from the filter's shape."""

    def ints(*values: int) -> Value:
        return build.constant(np.array(values, np.int32))

    rank, zero = len(strides) - 2, build.constant(np.array(0, np.int32))
    if rank not in (1, 2, 3) or batch_dims < 0 or data_format != "CHANNELS_LAST":
        raise InvalidArgumentError("a convolution must have 1 to 3 spatial axes, and its channels last")
    batch, image = build.add("SplitV", build("Shape", x), ints(batch_dims, rank + 1), zero, num_split=2)
    strides, dilations = list(strides), list(dilations or [1] * len(strides))
    if padding == "EXPLICIT":
        pads = build.constant(np.array([0, 0] * batch_dims + list(explicit_paddings[2:]), np.int32).reshape(-1, 2))
        x, padding = build("Pad", x, pads), "VALID"
        _, image = build.add("SplitV", build("Shape", x), ints(batch_dims, rank + 1), zero, num_split=2)
    leading = [build("Prod", batch, zero, keep_dims=True)]
    if rank == 1:  # as an image of one row
        leading.append(ints(1))
        weights, strides, dilations = build("ExpandDims", weights, zero), [1, *strides], [1, *dilations]
    x = build("Reshape", x, build("ConcatV2", *leading, image, zero))
    y = build("Conv3D" if rank == 3 else "Conv2D", x, weights, strides=strides, dilations=dilations, padding=padding)
    result = build("Slice", build("Shape", y), ints(len(leading)), ints(-1))
    return build("Reshape", y, build("ConcatV2", batch, result, zero))
