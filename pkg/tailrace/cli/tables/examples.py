"""TFRecord files. A model that parses Examples gets them as they are, and any other gets their features by name."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tailrace.cli.tables.blocks import Block, Job
from tailrace.cli.tables.parquet import numbered
from tailrace.cli.tables.source import Source
from tailrace.dtypes import TensorSpec
from tailrace.errors import InvalidArgumentError, unknown_name
from tailrace.feeds.columns import Spec
from tailrace.feeds.composites import Ragged, SparseSpec, sparse_from_ragged
from tailrace.formats.definitions import GraphDef, ModelDef, NodeDef, Ref, attr_bytes
from tailrace.formats.proto.messages import as_dict, message_class
from tailrace.formats.records import read_records
from tailrace.model import Model

_STORED_TYPES = {"O": "string", "b": "int64", "i": "int64", "u": "int64"}  # by a dtype's kind; any other is float32


def _features_of(record: bytes) -> dict[str, Any]:
    return as_dict(message_class("Example").FromString(record).features.feature)


class _Parser:
    """Reads a list for each input from a batch of Examples, with the kernel that models use."""

    def __init__(self, specs: Mapping[str, Spec]) -> None:
        self._specs = specs
        attrs = {
            "num_sparse": 0, "sparse_types": [], "Tdense": [], "dense_shapes": [],
            "ragged_value_types": [_STORED_TYPES.get(spec.dtype.kind, "float32") for spec in specs.values()],
            "ragged_split_types": ["int64"] * len(specs),
        }  # fmt: skip
        nodes = {
            name: NodeDef(name, "Placeholder", (), (), {"dtype": "string"}) for name in ("records", "none", "keys")
        }
        inputs = tuple(map(Ref, ("records", "none", "none", "none", "keys")))
        nodes["features"] = NodeDef("features", "ParseExampleV2", inputs, (), attrs)
        self._model = Model(ModelDef("the records", GraphDef(nodes, {}, {}), {}, {}, {}), threads=1)
        self._constants = {"none": np.empty(0, object), "keys": np.array([*map(attr_bytes, specs)], object)}

    def __call__(self, records: Sequence[bytes]) -> dict[str, Any]:
        count = len(self._specs)
        parts = self._model.execute(
            {"records": records, **self._constants}, [f"features:{i}" for i in range(2 * count)]
        )
        lists = map(Ragged, parts[:count], parts[count:])
        return {name: _shaped(name, each, spec) for (name, spec), each in zip(self._specs.items(), lists)}


def _shaped(name: str, lists: Ragged, spec: Spec) -> Any:
    if not isinstance(spec, TensorSpec):
        return sparse_from_ragged(lists) if isinstance(spec, SparseSpec) else lists
    lengths = np.diff(lists.row_splits)
    if not lengths.any() and spec.dtype.kind == "f" and None not in (spec.shape or ())[1:]:
        return np.full((len(lengths), *(spec.shape or ())[1:]), np.nan, spec.dtype)
    inner = [-1 if size is None else size for size in (spec.shape or ())[1:]]
    if spec.shape is None and lengths[0] != 1:
        inner = [-1]
    if lengths[0] and (lengths == lengths[0]).all():
        with suppress(ValueError):
            return lists.values.reshape(len(lengths), *inner)
    raise InvalidArgumentError(f"the feature {name!r} has {lengths[0]} values, which do not fit its input, {spec}")


def _kept(job: Job, records: Sequence[bytes], origin: str, before: int) -> dict[str, list[Any]]:
    """A feature with one value is that value, and one with several a list."""
    kept: dict[str, list[Any]] = {name: [] for name in job.keep}
    for number, record in enumerate(records if kept else (), before + 1):
        try:
            features = _features_of(record)
        except DecodeError:
            raise InvalidArgumentError(f"{origin}, record {number}: it is not a tf.Example") from None
        for name, column in kept.items():
            kind = features[name].WhichOneof("kind") if name in features else None
            values = list(getattr(features[name], kind).value) if kind else [None]
            column.append(values[0] if len(values) == 1 else values)
    return kept


def _choose_reader(job: Job, first: Sequence[bytes], origin: str) -> Any:
    inputs, names = job.call.layout, set[str]()
    with suppress(DecodeError):
        names = {name for record in first for name in _features_of(record)}
    specs = inputs.named()
    takes_records = len(specs) == 1 and (inputs.parsing or (not names and next(iter(specs.values())).dtype.hasobject))
    for name in (*job.keep, *(() if takes_records else specs)):
        if name not in names:
            raise unknown_name(f"the start of {origin}", "feature", name, sorted(names))
    if not takes_records:
        return _Parser(specs)
    ((key, spec),) = specs.items()
    inner = [1] * (len(spec.shape or [0]) - 1)
    return lambda records: {key: np.array(records, object).reshape(-1, *inner)}


def _feeds(read: Any, records: Sequence[bytes], start: int, stop: int) -> Any:
    return read(records[start:stop])


def read_blocks(job: Job, source: Source) -> Iterator[Block]:
    records = read_records(source.file, source.origin)
    batches = iter(lambda: list(islice(records, job.batch_size)), [])
    first = next(batches, None)
    if first is None:
        return
    read, done = _choose_reader(job, first, source.origin), 0
    for batch in chain([first], batches):
        kept, place = _kept(job, batch, source.origin, done), partial(numbered, "record", done)
        yield Block(len(batch), partial(_feeds, read, batch), kept, place, source.position())
        done += len(batch)
