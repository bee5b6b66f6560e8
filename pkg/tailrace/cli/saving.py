"""Writes a file so that a failure leaves the old one as it was."""

import gzip
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tailrace.errors import InvalidArgumentError


@contextmanager
def saving(path: str | None) -> Iterator[Any]:
    """A binary file, which is gzipped if its name says so. Without a path, standard output."""
    if path is None:
        sys.stdout.flush()
        yield sys.stdout.buffer
    elif path.lower().endswith(".gz"):
        with _replacing(path) as file, gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
            yield packed
    else:
        with _replacing(path) as file:
            yield file


@contextmanager
def _replacing(path: str) -> Iterator[Any]:
    if os.path.exists(path) and (not os.path.isfile(path) or os.path.abspath(path).startswith("/dev/")):
        with open(path, "wb") as file:  # a pipe or a device cannot be replaced
            yield file
        return
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise InvalidArgumentError(f"cannot write {path}: it is read-only")
    beside = os.path.join(os.path.dirname(target), f".tailrace-{secrets.token_hex(6)}.part")
    try:
        file = open(beside, "xb")  # noqa: SIM115
    except OSError as error:
        raise InvalidArgumentError(f"cannot write {path}: {error.strerror}") from None
    try:
        with file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, beside)
            yield file
        os.replace(beside, target)
    except BaseException:
        os.unlink(beside)
        raise
