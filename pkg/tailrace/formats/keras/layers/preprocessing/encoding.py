"""The output modes, which turn indices into vectors. A layer with `sparse=True` gives the same values, dense."""

import numpy as np

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import Length, cast, squeeze
from tailrace.formats.keras.table import Call

_EARLIER_MODES = {"binary": "multi_hot", "tf-idf": "tf_idf"}


def mode_of(stated: str) -> str:
    mode = _EARLIER_MODES.get(stated, stated)
    if mode not in ("int", "one_hot", "multi_hot", "count", "tf_idf"):
        raise ValueError(f"its output_mode is {stated!r}, which tailrace does not know")
    return mode


def output_dtype(call: Call, mode: str, index_dtype: str = "int64") -> str:
    """The layer's dtype, where that suits the mode. Some files state that of the input instead."""
    if mode == "int":
        return call.dtype if "int" in call.dtype else index_dtype
    return "float32" if call.dtype == "string" else call.dtype


def encode(ids: Tensor, mode: str, depth: Length, dtype: str, weights: Tensor | None = None) -> Tensor:
    """An index of `depth` or more counts nowhere."""
    if mode == "int":
        return cast(ids, dtype)
    if ids.dtype not in ("int32", "int64"):
        ids = cast(ids, "int64")
    if mode == "one_hot":
        return _one_hot(squeeze(ids, -1) if ids.rank > 1 and ids.length(-1) == 1 else ids, depth, dtype)
    if ids.rank <= 2:
        return count(ids, mode, depth, dtype, weights=weights)
    vectors = _one_hot(ids, depth, dtype)
    if weights is not None:
        vectors = vectors * ids.graph.op("ExpandDims", cast(weights, dtype), -1)
    return ids.graph.op("Max" if mode == "multi_hot" else "Sum", vectors, 1)


def _one_hot(ids: Tensor, depth: Length, dtype: str) -> Tensor:
    graph = ids.graph
    vectors = graph.op("OneHot", ids, depth, graph.tensor(1, dtype), graph.tensor(0, dtype), T=dtype, TI=ids.dtype)
    return vectors.known_as([*(ids.facts.shape or ()), depth if isinstance(depth, int) else None])


def count(
    ids: Tensor, mode: str, depth: Length, dtype: str, *, weights: Tensor | None = None, splits: Tensor | None = None
) -> Tensor:
    """How often each index is in each row. With `splits`, the rows are runs of a vector."""
    graph = ids.graph
    summed = dtype if dtype in ("int32", "int64", "float64") else "float32"
    size = cast(graph.tensor(depth), ids.dtype or "")
    weights = graph.tensor(np.empty(0, summed)) if weights is None else cast(weights, summed)
    attrs = {"T": summed, "Tidx": ids.dtype, "binary_output": mode == "multi_hot"}
    width = depth if isinstance(depth, int) else None
    if splits is None:
        counts = graph.op("DenseBincount", ids, size, weights, **attrs).known_as([*(ids.facts.shape or ())[:-1], width])
    else:
        counts = graph.op("RaggedBincount", splits, ids, size, weights, **attrs).known_as([None, width])
    return cast(counts, dtype)


def checked(x: Tensor, holds: Tensor, message: str) -> Tensor:
    """`x`, or an error in the run unless all of `holds` is true."""
    graph = x.graph
    check = graph.effect("Assert", graph.op("All", holds, list(range(holds.rank))), message, T=["string"])
    return graph.alias([x], after=[check])[0]
