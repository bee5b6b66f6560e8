"""Text in and out: the files that a user wrote, and a model's values in a terminal."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

import numpy as np

from tailrace.dtypes import Array, TensorSpec
from tailrace.errors import InvalidArgumentError, printable
from tailrace.serving.codec import parse_json


@contextmanager
def open_text(path: str) -> Iterator[TextIO]:
    """A path of "-" is standard input."""
    try:
        with open(sys.stdin.fileno() if path == "-" else path, encoding="utf-8-sig", closefd=path != "-") as file:
            yield file
    except UnicodeDecodeError as error:
        raise _not_utf8(path, error) from None


def _not_utf8(origin: str, error: UnicodeDecodeError) -> InvalidArgumentError:
    return InvalidArgumentError(f"{origin} is not text in UTF-8: save it with that encoding ({error.reason})")


def decode_text(data: bytes, origin: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise _not_utf8(origin, error) from None


def read_text(path: str) -> str:
    with open_text(path) as file:
        return file.read()


def read_lines(path: str) -> list[str]:
    return split_lines(read_text(path), path)


def split_lines(text: str, origin: str) -> list[str]:
    """Without the blank ones at the end."""
    lines = text.split("\n")
    while lines and not lines[-1].strip():
        lines.pop()
    if not lines:
        raise InvalidArgumentError(f"{origin} is empty")
    return lines


def read_json(path: str) -> Any:
    return parse_json(read_text(path), "standard input" if path == "-" else path)


def describe_tensor(name: str, value: Array) -> str:
    """The name and spec on one line and the values below it, shortened if they are many."""
    # repr escapes whatever is not printable.
    formatter: Any = {"object": lambda item: repr(item.decode("utf-8", "surrogateescape"))}
    values = np.array2string(value, max_line_width=120, formatter=formatter)
    return f"{printable(name)}: {TensorSpec(value.dtype, value.shape)}\n{values}"
