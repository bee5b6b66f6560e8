"""Columns in the place of tf.Examples: what parsing would give for them, or else the Examples themselves."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tailrace.dtypes import Array, DType, TensorSpec
from tailrace.errors import InvalidArgumentError
from tailrace.feeds.casting import BadItemError
from tailrace.feeds.cells import cast_cells, read_cells
from tailrace.feeds.composites import Ragged, sparse_from_ragged
from tailrace.feeds.conversion import REFUSALS
from tailrace.feeds.reading import Items, Lists, splits_of

DENSE, SPARSE, RAGGED = "dense", "sparse", "ragged"


class Feature(NamedTuple):
    name: str
    kind: str
    dtype: DType
    shape: tuple[int | None, ...] = (None,)  # of one Example's. A dense one is padded if its first size is free.
    default: Array | None = None
    splits_dtype: DType | None = None

    @property
    def is_fixed(self) -> bool:
        return None not in self.shape

    @property
    def is_required(self) -> bool:
        return self.is_fixed and self.default is None


class Parsing(NamedTuple):
    """How a signature parses one of its inputs."""

    key: str
    features: Sequence[Sequence[Feature]]  # of each node that parses, in the order of its outputs
    nodes: tuple[str, ...]  # their names, or none if the graph needs the Examples themselves

    def all_features(self) -> list[Feature]:
        return [feature for features in self.features for feature in features]


class Examples(NamedTuple):
    """For each feature an array, or a Ragged if its length varies."""

    rows: int
    values: list[Any]


def gather_examples(parsing: Parsing, columns: Mapping[str, Any]) -> Examples:
    """There is at least one column. A feature without one is in no Example."""
    cells = {}
    values = []
    try:
        for name, column in columns.items():
            cells[name] = read_cells(column)
        counts = {name: each.count_rows() for name, each in cells.items()}
        rows = max(counts.values())
        if min(counts.values()) != rows:
            raise InvalidArgumentError(f"the features differ in their numbers of rows: {counts}")
        for feature in parsing.all_features():
            name = feature.name
            if name not in cells and feature.is_required:
                raise InvalidArgumentError(f"the feature {name!r} has no default, and there is no column for it")
            lists = _flat_lists(cells.get(name, Items(np.zeros(rows), np.ones(rows, bool))), feature.dtype)
            values.append(_fixed(feature, lists) if feature.is_fixed else _varying(feature, lists))
    except REFUSALS as error:
        raise InvalidArgumentError(f"the column {name!r} cannot feed its feature: {error}") from None
    return Examples(rows, values)


def _flat_lists(cells: Items | Lists, dtype: DType) -> Ragged:
    """An Example has one flat list for a feature. A single value is a list of one, and a missing one of none."""
    if isinstance(cells, Items):
        absent = np.zeros(len(cells.array), bool) if cells.missing is None else cells.missing
        if cells.array.dtype.kind == "f":
            absent = absent | np.isnan(cells.array)
        items, splits = Items(cells.array[~absent] if absent.any() else cells.array), splits_of(~absent)
    else:
        inner: Items | Lists = cells.items
        splits = cells.splits
        while isinstance(inner, Lists):
            splits = inner.splits[splits]
            inner = inner.items
        items = inner
    try:
        return Ragged(cast_cells(items, dtype), splits)
    except BadItemError as error:
        raise error.in_lists(splits) from None


def _fixed(feature: Feature, lists: Ragged) -> Any:
    lengths, size = np.diff(lists.row_splits), prod(each or 0 for each in feature.shape)
    is_whole = lengths == size
    if is_whole.all():
        return lists.values.reshape(len(lengths), *feature.shape)
    if (wrong := ~is_whole & (lengths > 0)).any():
        raise BadItemError(f"there are {lengths[wrong][0]} values", int(wrong.argmax()), f", and it takes {size}")
    if feature.default is None and feature.dtype.kind != "f":
        raise BadItemError("a value is missing", int(is_whole.argmin()), ", and the feature has no default")
    filled = np.empty((len(lengths), size), feature.dtype)
    filled[:] = np.nan if feature.default is None else feature.default.ravel()
    filled[is_whole] = np.asarray(lists.values).reshape(-1, size)
    return filled.reshape(len(lengths), *(each or 0 for each in feature.shape))


def _varying(feature: Feature, lists: Ragged) -> Ragged:
    lengths, step = np.diff(lists.row_splits), prod(each or 1 for each in feature.shape)
    if (wrong := lengths % step != 0).any():
        raise BadItemError(f"there are {lengths[wrong][0]} values", int(wrong.argmax()), f", and no multiple of {step}")
    return lists


def _padded(feature: Feature, lists: Ragged) -> Array:
    lengths, inner = np.diff(lists.row_splits), [each or 1 for each in feature.shape[1:]]
    longest = int(lengths.max(initial=0))
    padded = np.full((len(lengths), longest), np.asarray(feature.default).item(), feature.dtype)
    padded[np.arange(longest) < lengths[:, None]] = np.asarray(lists.values)
    return padded.reshape(len(lengths), longest // prod(inner), *inner)


def parsed_values(parsing: Parsing, examples: Examples) -> Iterator[Any]:
    """The outputs of the nodes that parse, in their order."""
    remaining = iter(examples.values)
    for features in parsing.features:
        pairs = list(zip(features, remaining))
        for parts in zip(*(sparse_from_ragged(value) for feature, value in pairs if feature.kind == SPARSE)):
            yield from parts
        for feature, value in pairs:
            if feature.kind == DENSE:
                yield value if feature.is_fixed else _padded(feature, value)
        ragged = [(feature, value) for feature, value in pairs if feature.kind == RAGGED]
        yield from (value.values for _, value in ragged)
        yield from (value.row_splits.astype(feature.splits_dtype) for feature, value in ragged)


def parsed_specs(features: Sequence[Feature]) -> Iterator[TensorSpec]:
    """Of what `parsed_values` gives for one node."""
    sparse, dense, ragged = ([each for each in features if each.kind == kind] for kind in (SPARSE, DENSE, RAGGED))
    index = np.dtype(np.int64)
    yield from (TensorSpec(index, (None, 2)) for _ in sparse)
    yield from (TensorSpec(each.dtype, (None,)) for each in sparse)
    yield from (TensorSpec(index, (2,)) for _ in sparse)
    yield from (TensorSpec(each.dtype, (None, *each.shape)) for each in dense)
    yield from (TensorSpec(each.dtype, (None,)) for each in ragged)
    yield from (TensorSpec(each.splits_dtype or index, (None,)) for each in ragged)


def serialized(parsing: Parsing, examples: Examples, example_class: Any) -> Array:
    messages = [example_class() for _ in range(examples.rows)]
    for name, (feature, value) in {pair[0].name: pair for pair in zip(parsing.all_features(), examples.values)}.items():
        if feature.is_fixed:
            rows = np.asarray(value).reshape(examples.rows, prod(each or 0 for each in feature.shape))
        else:
            rows = np.split(np.asarray(value.values), value.row_splits[1:-1])  # type: ignore[assignment]
        field = {"f": "float_list", "i": "int64_list", "O": "bytes_list"}[feature.dtype.kind]
        for message, row in zip(messages, rows):
            if len(row):
                items = (item.encode() if isinstance(item, str) else item for item in row.tolist())
                getattr(message.features.feature.add(key=name).value, field).value.extend(items)
    return np.array([message.SerializeToString() for message in messages], object)
