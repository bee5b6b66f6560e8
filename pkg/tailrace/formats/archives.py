"""The files inside a zip, a tar or a gzip file. Nothing is written to disk."""

import gzip
import io
import posixpath
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tailrace.errors import LimitError, ModelFormatError
from tailrace.formats.files import ModelFiles, confined, listing
from tailrace.formats.foreign import GZIP, TAR, ZIP, refuse_stand_in, starts_like

_PIECE = 1 << 20
_MOST_MEMBERS = 100_000
_MOST_HEADER_BYTES = 128 << 20
_ZIP_HEADER = struct.Struct("<26xHH")  # ends in the lengths of the name and of the extra field, which follow it
_ENCRYPTED = 1


class _Span(NamedTuple):
    """Of a member that is not compressed, and so is read where it lies."""

    start: int
    size: int


class _Window(io.RawIOBase):
    def __init__(self, file: Any, span: _Span) -> None:
        self._file = file
        self._span = span
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._span.size)[whence]
        if position < 0:
            raise OSError("a position before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        left = self._span.size - self._position
        if left <= 0:
            return 0
        self._file.seek(self._span.start + self._position)
        count: int = self._file.readinto(memoryview(buffer).cast("B")[:left])
        self._position += count
        return count


class _Headers:
    """A stream for tarfile, which would read a long name of any size that a header declares."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._left = _MOST_HEADER_BYTES
        self.seek = stream.seek
        self.tell = stream.tell

    def read(self, count: int) -> Any:
        self._left -= count
        if not 0 <= count < _PIECE or self._left < 0:  # newer Pythons read a long one in pieces of just that size
            raise ValueError("its headers are too long")
        return self._stream.read(count)


class _Unpacker:
    def __init__(self, origin: str, max_bytes: int) -> None:
        self.members: dict[str, bytes | _Span] = {}
        self._origin = origin
        self._max_bytes = max_bytes
        self._bytes = 0
        self._entries = 0

    def zip(self, file: Any) -> None:
        with zipfile.ZipFile(file) as archive:
            for entry in archive.infolist():
                self._count(entry.file_size)
            for entry in archive.infolist():
                if not entry.filename.endswith(("/", "\\")):
                    name = self._new_name(entry.filename)
                    self.members[name] = self._zip_member(file, archive, entry)

    def _zip_member(self, file: Any, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes | _Span:
        if entry.flag_bits & _ENCRYPTED:
            raise self._refusal(entry.filename, "is encrypted: unpack the archive with its password")
        if stat.S_ISLNK(entry.external_attr >> 16):
            raise self._refusal(entry.filename, "is a link: pack the file itself")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise self._refusal(entry.filename, "is compressed by a method other than deflate: unpack the archive")
        with archive.open(entry) as member:
            if entry.compress_type == zipfile.ZIP_DEFLATED:
                return _joined(_pieces(member, entry.file_size))
            for _ in _pieces(member, entry.file_size):  # verifies the checksum
                pass
        file.seek(entry.header_offset)
        lengths = _ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))
        return _Span(file.tell() + sum(lengths), entry.file_size)

    def tar(self, stream: Any) -> None:
        import tarfile

        headers: Any = _Headers(stream)
        try:
            with tarfile.open(fileobj=headers, mode="r:") as archive:
                for entry in archive:
                    self._count(entry.size)
                    if entry.isdir():
                        continue
                    if not entry.isreg() or entry.issparse():
                        raise self._refusal(entry.name, "is a link or a special file: pack the file itself")
                    name = self._new_name(entry.name)
                    self.members[name] = _joined(_pieces(stream, entry.size))
        except tarfile.TarError as error:
            raise ValueError(error) from error
        stream.read(_PIECE)  # past the padding, where gzip verifies its checksum

    def gzip(self, file: Any, name: str) -> None:
        with gzip.GzipFile(fileobj=file, mode="rb") as stream:
            is_tar = starts_like(stream.read(512), TAR)
            stream.seek(0)
            if is_tar:
                self.tar(stream)
                return
            # A gzip file declares no size that could be trusted, so it is measured before any of it is kept.
            while piece := stream.read(_PIECE):
                self._count(len(piece), entries=0)
            stream.seek(0)
            self.members[name] = _joined(_pieces(stream, self._bytes))

    def _count(self, size: int, entries: int = 1) -> None:
        if size < 0:
            raise ValueError("a member has a negative size")
        self._bytes += size
        self._entries += entries
        if self._bytes > self._max_bytes:
            raise LimitError(
                f"{self._origin} unpacks to {self._bytes:,} bytes or more, and max_bytes is {self._max_bytes:,}"
            )
        if self._entries > _MOST_MEMBERS:
            raise LimitError(f"{self._origin} has more than {_MOST_MEMBERS:,} members")

    def _new_name(self, stated: str) -> str:
        try:
            name = confined(stated)
        except ModelFormatError:
            raise self._refusal(stated, "leads outside the archive: pack it under a relative name") from None
        if name in self.members:
            raise self._refusal(stated, "is there twice: pack the model again")
        return name

    def _refusal(self, member: str, problem: str) -> ModelFormatError:
        return ModelFormatError(f"{self._origin}: the member {member!r} {problem}")


def _pieces(stream: Any, size: int) -> Iterator[bytes]:
    while size:
        piece = stream.read(min(size, _PIECE))
        if not piece:
            raise EOFError("a member is shorter than it declares")
        size -= len(piece)
        yield piece


def _joined(pieces: Iterator[bytes]) -> bytes:
    """Unlike `bytes.join`, it never holds the data twice."""
    whole = io.BytesIO()
    whole.writelines(pieces)
    return whole.getvalue()


class ArchiveFiles(ModelFiles):
    """What is compressed stays unpacked until `release`, and is unpacked again if it is needed after that."""

    def __init__(self, outer: ModelFiles, name: str, max_bytes: int) -> None:
        super().__init__()
        self.enclosing = (outer, name)
        self._outer = outer
        self._name = name
        self._max_bytes = max_bytes
        self._first_version = outer._version(name)
        self._members: dict[str, bytes | _Span] | None = None
        members = self._unpacked().items()
        self._sizes = {name: each.size if isinstance(each, _Span) else len(each) for name, each in members}

    def _unpacked(self) -> dict[str, bytes | _Span]:
        origin = self.describe("")
        if self._outer._version(self._name) != self._first_version:
            raise ModelFormatError(f"{origin} has changed since the model was loaded")
        members = self._members
        if members is not None:
            return members
        refuse_stand_in(self._outer, self._name)
        head = self._outer.peek(self._name, 512)
        unpacker = _Unpacker(origin, self._max_bytes)
        with self._outer.open(self._name) as file:
            try:
                if starts_like(head, ZIP):
                    unpacker.zip(file)
                elif starts_like(head, GZIP):
                    unpacker.gzip(file, posixpath.splitext(posixpath.basename(self._name))[0])
                else:
                    unpacker.tar(file)
            except MemoryError:
                raise LimitError(f"{origin} unpacks to more than fits in memory") from None
            except (
                zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, OverflowError, RuntimeError, ValueError
            ) as error:  # fmt: skip
                raise ModelFormatError(
                    f"{origin} is an archive that is damaged or cut short ({error}): download or save it again"
                ) from error
        self._members = unpacker.members
        return unpacker.members

    def release(self) -> None:
        self._members = None
        self._outer.release()

    def describe(self, name: str) -> str:
        archive = self._outer.describe(self._name)
        return f"{archive}/{name}" if name else archive

    def exists(self, name: str) -> bool:
        return confined(name) in self._sizes

    def list(self, folder: str = "") -> tuple[str, ...]:
        return listing(self._sizes, folder)

    def size(self, name: str) -> int:
        return self._sizes[name] if name in self._versions_read else super().size(name)

    def contents(self) -> dict[str, bytes]:
        try:
            return super().contents()
        finally:
            self.release()

    @contextmanager
    def _open_file(self, name: str) -> Iterator[Any]:
        if name not in self._sizes:
            raise FileNotFoundError(name)
        member = self._unpacked()[name]
        if isinstance(member, bytes):
            yield io.BytesIO(member)
            return
        with self._outer.open(self._name) as file, io.BufferedReader(_Window(file, member)) as window:
            yield window

    def _version(self, name: str) -> object:
        return self._outer._version(self._name)
