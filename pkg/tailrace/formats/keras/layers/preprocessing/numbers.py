"""Layers that shift and scale numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, reshape
from tailrace.formats.keras.table import Call, layer

_EPSILON = 1e-7


@layer("Rescaling", passes_mask=True)
def rescaling(call: Call, x: Tensor, *, scale: Any, offset: Any = 0.0) -> Tensor:
    y = cast(x, call.dtype) * np.asarray(scale)
    if np.ndim(offset) == 0 and offset == 0:
        return y
    return y + np.asarray(offset)


@layer("Normalization", passes_mask=True)
def normalization(
    call: Call,
    x: Tensor,
    *,
    axis: int | Sequence[int] | None = -1,
    mean: Any = None,
    variance: Any = None,
    invert: bool = False,
) -> Tensor:
    if x.rank == 1 and call.version < (2, 6):
        x = reshape(x, [-1, 1])
    axes = [] if axis is None else [axis] if isinstance(axis, int) else axis
    kept = sorted(range(x.rank)[each] for each in axes)
    sizes = tuple(x.length(each) or 1 for each in kept)
    if mean is None:
        moments = [call.weight(name, sizes, trainable=False) for name in ("mean", "variance")]
        call.weight("count", (), trainable=False, dtype="int64")
    else:
        moments = [call.graph.tensor(np.asarray(each) * np.ones(sizes), call.dtype) for each in (mean, variance)]
    spread = [x.length(each) or 1 if each in kept else 1 for each in range(min(kept, default=x.rank), x.rank)]
    center, squared = (reshape(moment, spread) for moment in moments)
    deviation = call.op("Maximum", call.op("Sqrt", squared), call.graph.tensor(_EPSILON, call.dtype))
    x = cast(x, call.dtype)
    return x * deviation + center if invert else (x - center) / deviation
