"""Reads any part of a variable from the stored slices that it touches."""

import builtins
from typing import TYPE_CHECKING

import numpy as np

from tailrace._core.parts.slice_set import TensorSlice, TensorSliceSet, as_slice
from tailrace.dtypes import Array, DType, TensorSpec, numpy_dtype
from tailrace.errors import InvalidArgumentError, LimitError, ModelFormatError, TailraceError, unknown_name
from tailrace.formats.checkpoint.locate import CheckpointSource, Location, locate
from tailrace.formats.checkpoint.v1 import SliceTables
from tailrace.formats.checkpoint.v2 import Bundle

if TYPE_CHECKING:
    from tailrace._core.parts.slice_set import SliceLike

Bounds = tuple[slice, ...]


def open_checkpoint(source: CheckpointSource) -> "Checkpoint":
    """Open a V1 or V2 checkpoint by its prefix, by any of its files, or by its folder. Only its index is read."""
    return Checkpoint(locate(source))


def _shape(bounds: Bounds) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in bounds)


def _listed_dtype(name: str) -> DType:
    """A type that cannot be read is still listed, as an empty record of its name. Reading it says why."""
    try:
        return numpy_dtype(name)
    except TailraceError:
        return np.dtype([(name, "V0")])


class Checkpoint:
    """What `open_checkpoint` returns. It keeps no file open, and any number of threads may read at once."""

    def __init__(self, location: Location) -> None:
        self.location = self.files, prefix, index, shards = location
        self.prefix, self.version = self.files.describe(prefix), 2 if index else 1
        self._storage = Bundle(self.files, prefix, index) if index else SliceTables(self.files, shards)
        self._slices: dict[str, TensorSliceSet] = {}
        self.variables = {
            name: TensorSpec(_listed_dtype(dtype), shape) for name, (dtype, shape) in self._storage.variables.items()
        }

    def slices(self, name: str) -> TensorSliceSet:
        """A variable's stored slices, each tagged with the name of its file."""
        if not isinstance(name, str) or name not in self.variables:
            raise unknown_name(f"the checkpoint {self.prefix}", "variable", name, self.variables)
        if name not in self._slices:
            try:
                slices = TensorSliceSet(self._storage.variables[name].shape, "uint8")
                for part, shard in self._storage.parts(name):
                    slices.register(part, shard)
            except (ValueError, InvalidArgumentError, LimitError) as error:
                raise ModelFormatError(f"{name!r} in the checkpoint {self.prefix} is malformed: {error}") from error
            self._slices[name] = slices
        return self._slices[name]

    def parts(self, name: str) -> list[tuple[TensorSlice, str]]:
        """The same slices and tags, as a list."""
        self.slices(name)
        return list(self._storage.parts(name))

    def read(self, name: str, slice: "SliceLike | None" = None) -> Array:
        """A variable, or the part of it that TensorFlow's text "0,4:-", a TensorSlice or Python slices name."""
        slices = self.slices(name)
        wanted = as_slice(... if slice is None or (isinstance(slice, str) and not slice) else slice, slices.shape)
        parts, dtype = slices.query_meta(wanted), numpy_dtype(self._storage.variables[name].dtype)
        if parts is None:
            raise ModelFormatError(f"the checkpoint {self.prefix} lacks a part of {name!r} that {str(wanted)!r} needs")
        if dtype.names:
            raise InvalidArgumentError(f"{name!r} is {self.variables[name]}, which cannot be read")
        bounds = wanted.bounds(slices.shape)
        try:
            pieces = [self._read_rows(name, part, shard, part.bounds(slices.shape), bounds) for part, shard in parts]
            return _assemble(pieces, bounds, slices.shape, dtype)
        except MemoryError:
            raise LimitError(f"{name!r} does not fit in memory: read a slice of it") from None

    def _read_rows(self, name: str, part: TensorSlice, shard: str, own: Bounds, wanted: Bounds) -> tuple[Bounds, Array]:
        kept = (
            *(builtins.slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(own[:1], wanted)),
            *own[1:],
        )
        rows = range(kept[0].start - own[0].start, kept[0].stop - own[0].start) if own else range(1)
        try:
            return kept, self._storage.read(name, part, shard, _shape(own), rows).reshape(_shape(kept))
        except (ValueError, ModelFormatError) as error:
            place = "" if isinstance(error, ModelFormatError) else f"{self.files.describe(shard)} is damaged: "
            raise ModelFormatError(f"the variable {name!r} cannot be read: {place}{error}") from error

    def __repr__(self) -> str:
        return f"<tailrace.Checkpoint {self.prefix!r}: V{self.version}, {len(self.variables)} variables>"


def _assemble(pieces: list[tuple[Bounds, Array]], wanted: Bounds, shape: tuple[int, ...], dtype: DType) -> Array:
    if len(pieces) == 1 and pieces[0][0] == wanted:
        return pieces[0][1]
    if dtype.hasobject:  # the strings' positions are assembled in their place
        ends = np.cumsum([0, *(data.size for _, data in pieces)])
        numbered = [(box, np.arange(data.size).reshape(data.shape) + end) for (box, data), end in zip(pieces, ends)]
        strings = np.concatenate([np.empty(0, object), *(data.ravel() for _, data in pieces)])
        return strings[_assemble(numbered, wanted, shape, np.dtype(int))]
    loaded = TensorSliceSet(shape, dtype)
    for bounds, data in pieces:
        loaded.register(bounds, None, data)
    result = loaded.query(wanted)
    assert result is not None
    return result
