"""Opens a file of rows, or standard input, and tells its format."""

import gzip
import io
import json
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tailrace.errors import InvalidArgumentError

_HEAD_BYTES = 1 << 16
_GZIP, _PARQUET = b"\x1f\x8b", b"PAR1"


class _Rewound(io.RawIOBase):
    """A stream whose first bytes have been read."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or int(self._rest.readinto1(buffer))


class Source:
    """`file` is unpacked, and starts with `head`. A path of "-" is standard input."""

    def __init__(self, path: str, encoding: str | None = None) -> None:
        self.path, self.encoding = path, encoding
        self.origin = "standard input" if path == "-" else path
        self._raw = open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-")  # noqa: SIM115
        self.size = os.path.getsize(path) if os.path.isfile(path) else None
        try:
            with self.reading():
                self._start(self._raw)
                self.is_packed = self.head.startswith(_GZIP)
                if self.is_packed:
                    self._start(gzip.GzipFile(fileobj=self.file))
        except BaseException:
            self.close()
            raise

    def _start(self, file: Any) -> None:
        self.head: bytes = file.read(_HEAD_BYTES)
        self.file: Any = io.BufferedReader(_Rewound(self.head, file), _HEAD_BYTES)

    def close(self) -> None:
        self._raw.close()

    def position(self) -> int:
        """In the file as it is stored, if that has a size."""
        return self._raw.tell() if self.size else 0

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InvalidArgumentError(f"{self.origin} is gzipped, and is damaged or cut short: {error}") from None
        except UnicodeError as error:
            raise InvalidArgumentError(f"{self.origin} {self.encoding_advice} ({error})") from None

    @property
    def encoding_advice(self) -> str:
        advice = "name its encoding with --encoding, such as cp1252 or utf-16, or save it as UTF-8"
        return f"is not text in {self.encoding or 'UTF-8'}: {advice}"

    def text(self, errors: str = "strict") -> io.TextIOWrapper:
        """With any line ends as line feeds. A byte order mark may remain."""
        return io.TextIOWrapper(self.file, self.encoding or "utf-8", errors)

    def first_lines(self) -> list[str]:
        text = io.TextIOWrapper(io.BytesIO(self.head), self.encoding or "utf-8", "replace")
        with self.reading():
            return text.read().removeprefix("\ufeff").split("\n")

    def detect_format(self) -> str:
        """By the content. "json" is one request."""
        from tailrace.formats.records import starts_with_record

        if self.head.startswith(_PARQUET):
            return "parquet"
        if starts_with_record(self.head):
            return "tfrecord"
        first, *others = [line for line in self.first_lines() if line.strip()] or ["{"]
        if not first.lstrip().startswith(("{", "[")):
            return "csv"
        try:
            value = json.loads(first)
        except (ValueError, RecursionError):
            is_cut = len(self.head) == _HEAD_BYTES and not others
            return "jsonl" if is_cut and '"instances"' not in first and '"inputs"' not in first else "json"
        is_request = isinstance(value, dict) and not value.keys().isdisjoint(("instances", "inputs"))
        return "json" if is_request and not others else "jsonl"
