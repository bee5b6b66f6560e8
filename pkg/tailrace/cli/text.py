"""Show a model's names and values in a terminal."""

from typing import Any

import numpy as np

from tailrace.dtypes import Array, TensorSpec
from tailrace.naming import printable


def describe_tensor(name: str, value: Array) -> str:
    """The name and spec on one line and the values below it, shortened if they are many."""
    # repr escapes whatever is not printable.
    formatter: Any = {"object": lambda item: repr(item.decode("utf-8", "surrogateescape"))}
    values = np.array2string(value, max_line_width=120, formatter=formatter)
    return f"{printable(name)}: {TensorSpec(value.dtype, value.shape)}\n{values}"
