"""The files of one model, on disk or in memory. Readers reach no file except through these classes."""

import io
import os
import posixpath
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from tailrace.errors import InvalidArgumentError, ModelFormatError


def confined(name: str) -> str:
    """The plain form of a relative name, which must stay inside the model's folder."""
    parts = name.replace("\\", "/").split("/")
    has_scheme_or_drive = ":" in parts[0] and (len(parts) > 1 or name[1:2] == ":")
    if not parts[0] or ".." in parts or has_scheme_or_drive or "\0" in name:
        raise ModelFormatError(
            f"the path {name!r} leads outside the model's folder: "
            "put the file in that folder, and refer to it by a relative name without '..'"
        )
    return "/".join(part for part in parts if part not in ("", "."))


def beside(name: str, other: str) -> str:
    """The name of a file that the file `name` refers to as `other`."""
    return posixpath.join(posixpath.dirname(name), confined(other))


def listing(names: Iterable[str], folder: str) -> tuple[str, ...]:
    """What a folder holds, given the names of all files."""
    prefix = posixpath.join(folder, "")
    below = (name.removeprefix(prefix).partition("/") for name in names if name.startswith(prefix))
    return tuple(sorted({prefix + first + slash for first, slash, _ in below}))


class ModelFiles(ABC):
    """Names are relative, with forward slashes. No file is mapped, and none stays open after its use."""

    enclosing: "tuple[ModelFiles, str] | None" = None  # where the archive is, if these files are in one

    def __init__(self) -> None:
        self._versions_read: dict[str, object] = {}

    @abstractmethod
    def describe(self, name: str) -> str:
        """What to call a file in a message."""

    @abstractmethod
    def exists(self, name: str) -> bool: ...

    @abstractmethod
    def list(self, folder: str = "") -> tuple[str, ...]:
        """The names of what a folder holds, sorted. Those of folders end in a slash."""

    @abstractmethod
    def _open_file(self, name: str) -> "AbstractContextManager[io.BufferedReader | io.BytesIO]": ...

    @abstractmethod
    def _version(self, name: str) -> object:
        """A value that changes when the file does."""

    def as_main_file(self, name: str) -> "ModelFiles":
        """These files as they are to a model whose main file is `name`."""
        return self

    def release(self) -> None:  # noqa: B027
        """Let go of what was kept only to make loading quick."""

    def path_for_graph(self, name: str) -> str:
        """What a graph is fed as the place of one of its files."""
        return name

    def name_for_graph(self, path: str) -> str:
        """The file that a graph means by a path."""
        return confined(path)

    @contextmanager
    def open(self, name: str, *, part_of_model: bool = True) -> "Iterator[io.BufferedReader | io.BytesIO]":
        """For reading a file piece by piece."""
        name = confined(name)
        try:
            with self._open_file(name) as file:
                if part_of_model:
                    self._versions_read.setdefault(name, self._version(name))
                yield file
        except FileNotFoundError:
            raise ModelFormatError(f"{self.describe(name)} is missing") from None
        except (OSError, UnicodeError) as error:
            raise ModelFormatError(f"{self.describe(name)} cannot be read: {error}") from error

    def size(self, name: str) -> int:
        with self.open(name) as file:
            return file.seek(0, os.SEEK_END)

    def peek(self, name: str, count: int) -> bytes:
        """Up to `count` bytes from the start, to tell what a file is. It does not become part of `contents`."""
        with self.open(name, part_of_model=False) as file:
            return file.read(count)

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    def require_range(self, name: str, offset: int, count: int) -> None:
        with self.open(name) as file:
            self._seek(file, name, offset, count)

    def read_range(self, name: str, offset: int, count: int) -> bytes:
        with self.open(name) as file:
            self._seek(file, name, offset, count)
            return file.read(count)

    def readinto(self, name: str, offset: int, buffer: memoryview) -> None:
        """Fill the whole of `buffer`."""
        with self.open(name) as file:
            self._seek(file, name, offset, buffer.nbytes)
            if file.readinto(buffer) != buffer.nbytes:
                raise ModelFormatError(f"{self.describe(name)} was cut short while it was being read")

    def _seek(self, file: io.IOBase, name: str, offset: int, count: int) -> None:
        size = file.seek(0, os.SEEK_END)
        if not 0 <= offset <= offset + count <= size:
            raise ModelFormatError(f"{self.describe(name)} has {size} bytes, so not {count} from byte {offset} on")
        file.seek(offset)

    def size_read(self) -> int:
        """Of the files that have been read so far."""
        return sum(map(self.size, tuple(self._versions_read)))

    def contents(self) -> dict[str, bytes]:
        """Every file read so far: a source from which the same model loads."""
        contents = {name: self.read(name) for name in tuple(self._versions_read)}
        for name in contents:
            if self._version(name) != self._versions_read[name]:
                raise ModelFormatError(f"{self.describe(name)} has changed since the model was loaded")
        return contents


class MemoryFiles(ModelFiles):
    def __init__(self, files: Mapping[Any, Any]) -> None:
        super().__init__()
        self._files: dict[str, bytes] = {}
        for name, data in files.items():
            if not isinstance(name, str | os.PathLike) or not isinstance(data, bytes | bytearray | memoryview):
                raise InvalidArgumentError(
                    f"a model in memory maps file names to bytes, but {name!r} maps to {type(data).__name__}"
                )
            self._files[confined(os.fsdecode(name))] = bytes(data)

    def describe(self, name: str) -> str:
        return name or "the mapping of files"

    def exists(self, name: str) -> bool:
        return confined(name) in self._files

    def list(self, folder: str = "") -> tuple[str, ...]:
        return listing(self._files, folder)

    def _open_file(self, name: str) -> io.BytesIO:
        if name not in self._files:
            raise FileNotFoundError(name)
        return io.BytesIO(self._files[name])

    def _version(self, name: str) -> object:
        return None


class FolderFiles(ModelFiles):
    """A symbolic link may lead elsewhere in the folder, or to where the model's main file really is.

    The second is how Hugging Face's cache, Bazel and Nix lay a model out. It opens nothing that the same model could
    not name if it were loaded by its real path.
    """

    def __init__(self, folder: str, main_file: str | None = None) -> None:
        super().__init__()
        self._folder, self._root = folder, os.path.realpath(folder)
        self._store = self._root
        if main_file is not None:
            self._store = os.path.dirname(os.path.realpath(os.path.join(self._root, main_file)))

    def describe(self, name: str) -> str:
        return os.path.join(self._folder, name) if name else self._folder

    def exists(self, name: str) -> bool:
        return os.path.isfile(os.path.join(self._root, confined(name)))

    def list(self, folder: str = "") -> tuple[str, ...]:
        try:
            with os.scandir(self._resolve(confined(folder)) if folder else self._root) as entries:
                names = [entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries]
        except OSError as error:
            raise ModelFormatError(f"{self.describe(folder)} cannot be read: {error}") from error
        return tuple(sorted(posixpath.join(folder, name) for name in names))

    def as_main_file(self, name: str) -> ModelFiles:
        return FolderFiles(self._folder, name)

    def path_for_graph(self, name: str) -> str:
        return os.path.join(self._root, name)

    def name_for_graph(self, path: str) -> str:
        for root in (self._root, os.path.abspath(self._folder)):
            if path.startswith(os.path.join(root, "")):
                return confined(path[len(os.path.join(root, "")) :])
        return confined(path)

    def _resolve(self, name: str) -> str:
        path = os.path.realpath(os.path.join(self._root, name))
        in_store = os.path.dirname(path) == self._store or path == os.path.join(self._store, *name.split("/"))
        if not in_store and not path.startswith(os.path.join(self._root, "")):
            raise ModelFormatError(
                f"{self.describe(name)} is a link that leads outside the model's folder: replace it with a copy"
            )
        return path

    def _open_file(self, name: str) -> io.BufferedReader:
        path = self._resolve(name)
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise ModelFormatError(f"{self.describe(name)} is not a regular file")
        return open(path, "rb")

    def _version(self, name: str) -> object:
        status = os.stat(os.path.join(self._root, name))
        return status.st_size, status.st_mtime_ns
