"""Reads attributes and arrays from an HDF5 file, and follows nothing that leads out of it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tailrace.dtypes import Array, numpy_dtype
from tailrace.errors import LimitError, ModelFormatError
from tailrace.extras import require
from tailrace.formats.files import ModelFiles
from tailrace.formats.foreign import HDF5, refuse_unparsed, starts_like
from tailrace.formats.keras.heaps import CheckedFile

_BUILT_IN_FILTERS = (1, 2, 3, 32000)  # gzip, shuffle, fletcher32 and lzf
_BEST_COMPRESSION = 1100  # gzip's is 1032 to 1
_MOST_LEVELS = 256
_SAVE_AGAIN = "which Keras never writes: save the model again from Keras"


class Budget:
    """The bytes that the arrays of one model may still take."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._taken = 0

    def take(self, count: int, place: str) -> None:
        self._taken += count
        if self._taken > self._max_bytes:
            raise LimitError(
                f"{place} brings the weights to {self._taken:,} bytes, and max_bytes is {self._max_bytes:,}"
            )


class Hdf5File:
    def __init__(self, h5py: Any, root: Any, origin: str, size: int) -> None:
        self.origin = origin
        self.paths: list[str] = []  # of every group and dataset
        self._h5py = h5py
        self._root = root
        self._size = size
        self._addresses: set[int] = set()
        problem = root.id.links.visit(self._note_link, info=True)
        if problem:
            raise ModelFormatError(f"{origin}: {problem}, {_SAVE_AGAIN}")

    def _note_link(self, name: bytes, link: Any) -> str | None:
        """A problem ends the walk. Without one, any path can be opened safely."""
        path = name.decode(errors="surrogateescape")
        if link.type != self._h5py.h5l.TYPE_HARD:
            return f"{path!r} is {'a soft' if link.type == self._h5py.h5l.TYPE_SOFT else 'an external'} link"
        if link.u in self._addresses:
            return f"{path!r} is a second link to one object"
        if path.count("/") > _MOST_LEVELS:
            return f"it has groups more than {_MOST_LEVELS} deep"
        self._addresses.add(link.u)
        self.paths.append(path)
        return None

    def _open(self, path: str) -> Any:
        try:
            return self._h5py.h5o.open(self._root.id, (path or "/").encode(errors="surrogateescape"))
        except KeyError:
            raise ModelFormatError(
                f"{self.origin}: {path!r} is missing or damaged: download or save the file again"
            ) from None

    def text(self, attribute: str) -> str | None:
        """An attribute of the root."""
        value = self._root.attrs.get(attribute)
        return None if value is None else _text(value)

    def names(self, path: str, attribute: str) -> list[str] | None:
        """A list in a group's attribute. A long one is stored in numbered pieces."""
        attributes = self._h5py.Group(self._open(path)).attrs
        if attribute in attributes:
            pieces = [attributes[attribute]]
        else:
            pieces = []
            while f"{attribute}{len(pieces)}" in attributes:
                pieces.append(attributes[f"{attribute}{len(pieces)}"])
        if not pieces:
            return None
        return [_text(name) for piece in pieces if not isinstance(piece, self._h5py.Empty) for name in piece]

    def arrays(self, paths: Sequence[str], budget: Budget) -> list[Array]:
        """All are checked before any is read. Each gets a buffer of its own, so each can be freed alone."""
        datasets = [self._checked(path, budget) for path in paths]
        return list(map(self._read, datasets))

    def _checked(self, path: str, budget: Budget) -> Any:
        place = f"{self.origin}: {path!r}"
        dataset = self._open(path)
        if not isinstance(dataset, self._h5py.h5d.DatasetID):
            raise ModelFormatError(f"{place} is a group in the place of a weight, {_SAVE_AGAIN}")
        storage = dataset.get_create_plist()
        layout = storage.get_layout()
        if layout == self._h5py.h5d.VIRTUAL:
            raise ModelFormatError(f"{place} is a virtual dataset, {_SAVE_AGAIN}")
        if storage.get_external_count():
            raise ModelFormatError(f"{place} has external storage, {_SAVE_AGAIN}")
        filters = [storage.get_filter(position)[0] for position in range(storage.get_nfilters())]
        for code in filters:
            if code not in _BUILT_IN_FILTERS:
                raise ModelFormatError(f"{place} needs the filter plug-in {code}, {_SAVE_AGAIN}")
        dtype, shape = dataset.dtype, dataset.shape
        is_text = self._h5py.check_string_dtype(dtype) is not None
        if shape is None or not (dtype.kind in "biuf" or is_text or dtype == "V2"):
            raise ModelFormatError(f"{place} holds neither numbers nor text, {_SAVE_AGAIN}")
        size = math.prod(shape) * dtype.itemsize
        chunk = math.prod(storage.get_chunk()) * dtype.itemsize if layout == self._h5py.h5d.CHUNKED else 0
        budget.take(max(size, chunk), place)
        held = min(dataset.get_storage_size(), self._size)
        if size > held * (_BEST_COMPRESSION if filters else 1):
            raise ModelFormatError(
                f"{place} declares {size:,} bytes, but the file has {held:,} for it: download or save the file again"
            )
        return dataset

    def _read(self, dataset: Any) -> Array:
        dtype = dataset.dtype
        if dtype.kind in "SO":
            return np.array(self._h5py.Dataset(dataset)[()], object)
        array = np.empty(dataset.shape, dtype)
        if array.size:
            dataset.read(self._h5py.h5s.ALL, self._h5py.h5s.ALL, array)
        # HDF5 has no bfloat16, so Keras stores it as two opaque bytes.
        return array.view(numpy_dtype("bfloat16")) if dtype.kind == "V" else array


def _text(value: Any) -> str:
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)


@contextmanager
def opened(files: ModelFiles, name: str) -> Iterator[Hdf5File]:
    origin = files.describe(name)
    if not starts_like(files.peek(name, 8), HDF5):
        refuse_unparsed(files, name, "is not a Keras file, or is cut short: download or save it again")
    h5py = require("h5py", "keras", origin)
    with files.open(name) as file:
        try:
            with h5py.File(CheckedFile(file, files.size(name)), "r") as root:
                yield Hdf5File(h5py, root, origin, files.size(name))
        except MemoryError:
            raise LimitError(f"{origin} holds more than fits in memory") from None
        # h5py has no error class of its own.
        except (OSError, RuntimeError, LookupError, OverflowError, SystemError, TypeError, ValueError) as error:
            raise ModelFormatError(
                f"{origin} is an HDF5 file that is damaged or cut short ({error}): download or save it again"
            ) from error
