"""A V1 checkpoint: tables, each of which lists its slices and holds them as TensorProtos."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

from tailrace._core.parts.slice_set import TensorSlice
from tailrace.dtypes import Array, numpy_dtype
from tailrace.formats.checkpoint.parts import Storage, convert_slice, parse, slice_key, stored
from tailrace.formats.checkpoint.table import Table
from tailrace.formats.files import ModelFiles
from tailrace.formats.nodes import Malformed
from tailrace.formats.tensors import typed_values, value_field


class SliceTables(Storage):
    def __init__(self, files: ModelFiles, shards: Sequence[str]) -> None:
        self._tables = {shard: Table(files, shard) for shard in shards}
        self._parts: dict[str, list[tuple[Any, str]]] = defaultdict(list)
        self.variables = {}
        for shard, table in self._tables.items():
            with Malformed(table.place):
                for tensor in parse("SavedTensorSlices", table.get(b"")).meta.tensor:
                    about = stored(tensor.type, tensor.shape)
                    if self.variables.setdefault(tensor.name, about) != about:
                        raise ValueError(f"{tensor.name!r} has another dtype or shape than in an earlier file")
                    self._parts[tensor.name] += [(message, shard) for message in tensor.slice]

    def parts(self, name: str) -> Iterator[tuple[TensorSlice, str]]:
        return ((convert_slice(message), shard) for message, shard in self._parts[name])

    def read(self, name: str, part: TensorSlice, shard: str, shape: tuple[int, ...], rows: range) -> Array:
        dtype, width = self.variables[name].dtype, prod(shape[1:])
        tensor = parse("SavedTensorSlices", self._tables[shard].get(slice_key(name, part))).data.data
        flat = typed_values(getattr(tensor, value_field(dtype)), numpy_dtype(dtype))
        if len(flat) != prod(shape):
            raise ValueError(f"its part {str(part)!r} has {len(flat)} elements, and not {prod(shape)}")
        return flat[rows.start * width : rows.stop * width]
