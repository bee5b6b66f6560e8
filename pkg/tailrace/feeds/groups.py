"""Finds the inputs of a signature that together are one ragged or sparse value.

A SavedModel keeps only their names: `tags` and `tags_1` from TensorFlow 2, and `tags/0` and `tags/1` or `tags/indices`
and so on where it states the composite. So a group counts only for a caller who does not give its other keys.
"""

from collections.abc import Mapping, Sequence
from itertools import count, takewhile
from typing import NamedTuple

from tailrace.dtypes import TensorSpec
from tailrace.feeds.composites import RaggedSpec, SparseSpec

_SPARSE_PARTS = ("indices", "values", "dense_shape")


class Group(NamedTuple):
    keys: tuple[str, ...]  # of the components, in the spec's order
    spec: RaggedSpec | SparseSpec


def find_groups(specs: Mapping[str, TensorSpec]) -> dict[str, Group]:
    groups: dict[str, Group] = {}
    taken: set[str] = set()
    for key in sorted(specs):
        if key in taken:
            continue
        name, _, part = key.rpartition("/")
        if part == "indices":
            keys = [f"{name}/{each}" for each in _SPARSE_PARTS if f"{name}/{each}" in specs]
        elif part == "0":
            keys = list(takewhile(specs.__contains__, (f"{name}/{number}" for number in count())))
        else:
            name, keys = key, [key, *takewhile(specs.__contains__, (f"{key}_{number}" for number in count(1)))]
        parts = [specs[each] for each in keys]
        spec = _sparse(parts, is_stated=part == "indices") or _ragged(parts)
        if spec is not None:
            groups[name] = Group(tuple(keys[: len(spec.components())]), spec)
            taken.update(groups[name].keys)
    return groups


def _is_index(spec: TensorSpec, rank: int) -> bool:
    return spec.dtype.name in ("int32", "int64") and (spec.shape is None or len(spec.shape) == rank)


def _sparse(parts: Sequence[TensorSpec], is_stated: bool) -> SparseSpec | None:
    if len(parts) < 3 or not _is_index(parts[0], 2) or not _is_index(parts[2], 1):
        return None
    rank = (parts[2].shape or [None])[0]
    if not is_stated and (rank is None or parts[0].shape != (None, rank)):
        return None
    return SparseSpec(parts[1].dtype, None if rank is None else (None,) * rank)


def _ragged(parts: Sequence[TensorSpec]) -> RaggedSpec | None:
    splits = list(takewhile(lambda each: _is_index(each, 1), parts[1:]))
    if not splits or parts[0].shape == ():
        return None
    values = parts[0]
    shape = None if values.shape is None else (*[None] * (len(splits) + 1), *values.shape[1:])
    return RaggedSpec(values.dtype, shape, len(splits), splits[0].dtype)
