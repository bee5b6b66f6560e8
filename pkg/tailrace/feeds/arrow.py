"""Columns and tables of any library that has Arrow's C interface. Strings are not copied, and become no objects."""

from typing import Any, NamedTuple

import numpy as np

from tailrace._core.runtime.arrow import Chunk, read_array, read_stream
from tailrace.dtypes import Array
from tailrace.feeds.reading import Items, Lists, splits_of
from tailrace.feeds.texts import SPAN, Texts

_NUMBERS = dict(zip("cCsSiIlLefg", map(np.dtype, "i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split())))  # noqa: SIM905
_STRINGS = {"u": np.int32, "z": np.int32, "U": np.int64, "Z": np.int64}  # with the dtype of their offsets
_LISTS = {"+l": np.int32, "+L": np.int64}
_VIEWS, _FIXED_LIST, _STRUCT = ("vu", "vz"), "+w:", "+s"
_VIEW = np.dtype([("length", np.int32), ("prefix", np.int32), ("buffer", np.int32), ("offset", np.int32)])
_LONGEST_INLINE = 12

Places = slice | Array  # among an array's elements, before its offset is added


class Kind(NamedTuple):
    format: str
    name: str
    children: list["Kind"]
    dictionary: "Kind | None"

    @staticmethod
    def of(described: tuple[Any, ...]) -> "Kind":
        format, name, children, dictionary = described
        return Kind(format, name, [*map(Kind.of, children)], dictionary and Kind.of(dictionary))

    @property
    def is_list(self) -> bool:
        return self.format in _LISTS or self.format.startswith(_FIXED_LIST)

    @property
    def is_readable(self) -> bool:
        if self.dictionary is not None:
            return self.dictionary.is_readable and not self.dictionary.is_list
        if self.is_list:
            return self.children[0].is_readable
        return self.format in (*_NUMBERS, *_STRINGS, *_VIEWS, "b", "n")


class ArrowColumn:
    def __init__(self, kind: Kind, parts: list[tuple[Chunk, slice]]) -> None:
        self.kind, self._parts = kind, parts

    def read_cells(self) -> Items | Lists:
        if not self.kind.is_readable:
            raise TypeError(f"Arrow's type {self.kind.format!r} is neither numbers nor text")
        parts = [_read(self.kind, chunk, places) for chunk, places in self._parts if places.stop > places.start]
        return _join(parts) if parts else Items(np.zeros(0))


class ArrowTable:
    def __init__(self, kind: Kind, chunks: list[Chunk]) -> None:
        if any(chunk.has_nulls for chunk in chunks):
            raise ValueError("a whole row is missing")
        self.column_names = [child.name for child in kind.children]
        self._kinds = kind.children
        self._batches = [(chunk.children, slice(chunk.offset, chunk.offset + chunk.length)) for chunk in chunks]

    def __getitem__(self, name: str) -> ArrowColumn:
        index = self.column_names.index(name)
        return ArrowColumn(self._kinds[index], [(columns[index], rows) for columns, rows in self._batches])


def import_arrow(value: Any) -> ArrowColumn | ArrowTable:
    if hasattr(value, "__arrow_c_array__"):
        described, chunks = read_array(*value.__arrow_c_array__())
    else:
        described, chunks = read_stream(value.__arrow_c_stream__())
    kind = Kind.of(described)
    if kind.format == _STRUCT:
        return ArrowTable(kind, chunks)
    return ArrowColumn(kind, [(chunk, slice(0, chunk.length)) for chunk in chunks])


def _elements(chunk: Chunk, buffer: int, dtype: Any, extra: int = 0) -> Array:
    size = (chunk.offset + chunk.length + extra) * np.dtype(dtype).itemsize
    elements: Array = chunk.view(buffer, size).view(dtype)
    return elements[chunk.offset :]


def _bits(chunk: Chunk, buffer: int) -> Array:
    end = chunk.offset + chunk.length
    return np.unpackbits(chunk.view(buffer, (end + 7) // 8), bitorder="little")[chunk.offset : end].view(bool)


def _positions(places: Places) -> Array:
    return np.arange(places.start, places.stop) if isinstance(places, slice) else places


def _read(kind: Kind, chunk: Chunk, places: Places) -> Items | Lists:
    """What a null stands over is arbitrary, so it is never looked at."""
    if kind.format == "n" or not chunk.length:
        count = len(_positions(places))
        return Items(np.zeros(count), np.ones(count, bool))
    missing = ~_bits(chunk, 0)[places] if chunk.has_nulls else None
    if kind.is_list:
        return _read_lists(kind, chunk, places, missing)
    if kind.format in _STRINGS or kind.format in _VIEWS:
        return Items(_read_texts(kind, chunk, places, missing), missing)
    values = (_bits(chunk, 1) if kind.format == "b" else _elements(chunk, 1, _NUMBERS[kind.format]))[places]
    if missing is not None:
        values = np.where(missing, values.dtype.type(0), values)
    if kind.dictionary is None:
        return Items(values, missing)
    entries = _read(kind.dictionary, chunk.dictionary, values)
    assert isinstance(entries, Items)
    if missing is None:
        return entries
    return Items(entries.array, missing if entries.missing is None else missing | entries.missing)


def _read_texts(kind: Kind, chunk: Chunk, places: Places, missing: Array | None) -> Any:
    if kind.format in _STRINGS:
        offsets = _elements(chunk, 1, _STRINGS[kind.format], extra=1)
        starts = offsets[:-1][places]
        lengths, addresses = offsets[1:][places] - starts, starts.astype(np.int64) + chunk.addresses[2]
    else:  # a short string lies in its view, and a long one in the buffer that its view names
        views, buffers = _elements(chunk, 1, _VIEW)[places], np.array(chunk.addresses, np.int64)
        lengths = views["length"]
        inline = buffers[1] + _VIEW.itemsize * (chunk.offset + _positions(places).astype(np.int64)) + 4
        apart = buffers[2:].take(views["buffer"], mode="clip") + views["offset"]
        addresses = np.where(lengths <= _LONGEST_INLINE, inline, apart)
    spans = np.empty(len(lengths), SPAN)
    spans["address"], spans["length"] = addresses, lengths
    if missing is not None:
        spans[missing] = (0, 0)
    return Texts(spans, chunk)


def _read_lists(kind: Kind, chunk: Chunk, places: Places, missing: Array | None) -> Lists:
    if kind.format in _LISTS:
        offsets = _elements(chunk, 1, _LISTS[kind.format], extra=1).astype(np.int64)
    else:
        offsets = (chunk.offset + np.arange(chunk.length + 1)) * int(kind.format.removeprefix(_FIXED_LIST))
    starts, lengths = offsets[:-1][places], np.diff(offsets)[places]
    if missing is not None:
        lengths = np.where(missing, 0, lengths)
    splits = splits_of(lengths)
    gaps = starts - splits[:-1]
    inner: Places
    if len(gaps) and (gaps == gaps[0]).all():
        inner = slice(int(gaps[0]), int(gaps[0] + splits[-1]))
    else:
        inner = np.repeat(gaps, lengths) + np.arange(splits[-1])
    return Lists(_read(kind.children[0], chunk.children[0], inner), splits, missing)


def _join(parts: list[Any]) -> Items | Lists:
    parts = [part for part in parts if part.count_rows()] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    missing = None
    if any(part.missing is not None for part in parts):
        marks = [np.zeros(part.count_rows(), bool) if part.missing is None else part.missing for part in parts]
        missing = np.concatenate(marks)
    if isinstance(parts[0], Lists):
        lengths = np.concatenate([np.diff(part.splits) for part in parts])
        return Lists(_join([part.items for part in parts]), splits_of(lengths), missing)
    arrays = [part.array for part in parts]
    if any(isinstance(array, Texts) for array in arrays):  # the others are all null
        texts = [each if isinstance(each, Texts) else Texts(np.zeros(len(each), SPAN), None) for each in arrays]
        return Items(Texts.join(texts), missing)
    return Items(np.concatenate(arrays), missing)
