"""Layers that put values into categories without a vocabulary."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import Length, cast, concat, expand, index, reshape, shape_of, size_of, where
from tailrace.formats.keras.layers.preprocessing.encoding import checked, encode, mode_of, output_dtype
from tailrace.formats.keras.table import Call, layer

Salt = int | Sequence[int] | None
_CROSS_KEY = 0xDECAFCAFFE  # the default of tf.sparse.cross_hashed


@layer("CategoryEncoding", casts=False, ignores="sparse")
def category_encoding(
    call: Call, x: Tensor, count_weights: Any = None, *, num_tokens: int, output_mode: str = "multi_hot"
) -> Tensor:
    mode = mode_of(output_mode)
    if mode not in ("one_hot", "multi_hot", "count"):
        raise ValueError(f"its output_mode is {output_mode!r}, which tailrace does not support in this layer")
    ids = x if x.dtype == "int32" else cast(x, "int64")
    if call.is_keras_2:
        zero, limit = (call.graph.tensor(bound, ids.dtype) for bound in (0, num_tokens))
        inside = call.op("LogicalAnd", call.op("GreaterEqual", ids, zero), call.op("Less", ids, limit))
        ids = checked(ids, inside, f"each value must be at least 0 and less than num_tokens, which is {num_tokens}")
    weights = None if count_weights is None else call.graph.tensor(count_weights, call.dtype)
    return encode(ids, mode, num_tokens, output_dtype(call, mode), weights)


@layer("Discretization", casts=False, ignores="sparse epsilon")
def discretization(
    call: Call, x: Tensor, *, bin_boundaries: Any = None, num_bins: int | None = None, output_mode: str = "int"
) -> Tensor:
    mode = mode_of(output_mode)
    if x.dtype not in ("int32", "int64") and not (x.dtype == "float64" and (call.is_keras_2 or call.dtype == x.dtype)):
        x = cast(x, "float32")
    depth: Length
    if bin_boundaries is not None:
        ids = call.op("Bucketize", x, boundaries=[float(each) for each in bin_boundaries])
        depth = len(bin_boundaries) + 1
    elif call.is_keras_2 and num_bins:
        boundaries = _quantiles(call, call.weight("summary", (2, None), trainable=False, dtype="float32"), num_bins)
        compared = "float32" if x.dtype == "float32" else "float64"
        below = call.op("Less", expand(cast(x, compared), -1), cast(boundaries, compared))
        passed = size_of(boundaries, 0)
        ids = passed - call.op("Sum", cast(below, "int32"), -1)
        depth = passed + 1
    else:
        raise ValueError("the file does not hold its bin boundaries: call adapt() before saving it")
    return encode(ids, mode, depth, output_dtype(call, mode, "int64" if call.is_keras_2 else "int32"))


def _quantiles(call: Call, summary: Tensor, num_bins: int) -> Tensor:
    """Keras 2 stores sorted values and their weights, and interpolates the boundaries between them."""
    values = index(summary, 0)
    length = call.graph.tensor(size_of(values, 0))
    totals = call.op("Cumsum", index(summary, 1), 0)
    shares = cast(totals / index(totals, -1), "float64")
    step = 1 / num_bins
    wanted = call.graph.tensor((step + np.arange(0, 1, step))[:-1])
    reached = call.op("Sum", cast(call.op("LessEqual", shares, expand(wanted, 1)), "int32"), 1)
    neighbours = (call.op("Maximum", reached - 1, 0), call.op("Minimum", reached, length - 1))
    (start, stop), (low, high) = (
        [call.op("GatherV2", row, each, 0, Tparams="float64") for each in neighbours]
        for row in (shares, cast(values, "float64"))
    )
    between = cast(call.op("DivNoNan", high - low, stop - start) * (wanted - start) + low, "float32")
    # With fewer values than bins, the values themselves are the boundaries.
    few = cast(call.op("Less", length, num_bins), "int32")
    own = call.op("Slice", values, [0], [(length - 1) * few])
    return concat([own, call.op("Slice", between, [0], [few - 1])], 0).known_as([None])


def _as_text(x: Tensor) -> Tensor:
    return x if x.dtype == "string" else x.graph.op("AsString", cast(x, "int64"))


def hash_bucket(x: Tensor, buckets: int, salt: Salt) -> Tensor:
    if salt is None:
        ids = x.graph.op("StringToHashBucketFast", _as_text(x), num_buckets=buckets)
    else:
        key = [salt, salt] if isinstance(salt, int) else list(salt)
        ids = x.graph.op("StringToHashBucketStrong", _as_text(x), num_buckets=buckets, key=key)
    return ids.known_as(x.facts.shape)


@layer("Hashing", casts=False, ignores="sparse")
def hashing(
    call: Call, x: Tensor, *, num_bins: int, mask_value: Any = None, salt: Salt = None, output_mode: str = "int"
) -> Tensor:
    mode = mode_of(output_mode)
    if mask_value is None or num_bins == 1:
        ids = hash_bucket(x, num_bins, salt)
    else:
        masked = call.op("Equal", x, call.graph.tensor(mask_value, x.dtype))
        ids = where(masked, 0, hash_bucket(x, num_bins - 1, salt) + 1)
    return encode(ids, mode, num_bins, output_dtype(call, mode))


def _cross(call: Call, op: str, features: Sequence[Tensor], *more: Any, **attrs: Any) -> Tensor:
    """The values of all rows, in one vector."""
    columns = [each if each.dtype == "string" else cast(each, "int64") for each in features]
    columns = [each if each.rank == 2 else reshape(each, [-1, 1]) for each in columns]
    types: dict[str, Any] = {"N": 0, "sparse_types": [], "dense_types": [each.dtype for each in columns]}
    return call.graph.outputs(op, *columns, *more, **types, **attrs)[1]


@layer("HashedCrossing", casts=False, ignores="sparse")
def hashed_crossing(call: Call, features: Sequence[Tensor], *, num_bins: int, output_mode: str = "int") -> Tensor:
    mode = mode_of(output_mode)
    hashed = {"hashed_output": True, "num_buckets": num_bins, "hash_key": _CROSS_KEY, "out_type": "int64"}
    ids = _cross(call, "SparseCross", features, **hashed)
    ids = reshape(ids, shape_of(features[0])).known_as(features[0].facts.shape)
    return encode(ids, mode, num_bins, output_dtype(call, mode))


@layer("CategoryCrossing", casts=False)
def category_crossing(
    call: Call, features: Sequence[Tensor], *, depth: int | Sequence[int] | None = None, separator: str | None = None
) -> Tensor:
    sizes = range(1, depth + 1) if isinstance(depth, int) else depth or [len(features)]
    between = "_X_" if separator is None else separator
    groups = (group for size in sizes for group in combinations(features, size))
    rows = size_of(features[0], 0)
    return concat([reshape(_cross(call, "SparseCrossV2", group, between), [rows, -1]) for group in groups], 1)
