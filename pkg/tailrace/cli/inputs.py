"""Feeds from what --input names: arrays, images, text and values."""

import argparse
import json
import mimetypes
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from tailrace.cli.arrays import read_npy, read_npz
from tailrace.cli.call import Call
from tailrace.cli.text import read_json, read_lines, read_text
from tailrace.dtypes import Array, TensorSpec
from tailrace.errors import InvalidArgumentError
from tailrace.extras import require
from tailrace.serving.codec import feeds_of_request, from_json

JSON_LINES_ENDINGS = (".jsonl", ".ndjson")
JSON_ENDINGS = (".json", *JSON_LINES_ENDINGS)
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_LOOKS_LIKE_FILE = re.compile(r"\S*\.(npy|npz|txt|[ct]sv|parquet|json|png|jpe?g|gif|bmp|webp|wav)", re.IGNORECASE)


def ending(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def _medium(path: str) -> str:
    return "image" if ending(path) == ".webp" else (mimetypes.guess_type(path)[0] or "").partition("/")[0]


def _with_rank(value: Any, spec: TensorSpec) -> Any:
    """One item becomes a batch of one."""
    for _ in range(len(spec.shape or ()) - np.array(value, object).ndim):
        value = [value]
    return value


def _read_image(path: str, spec: TensorSpec, scale: tuple[float, float]) -> Array:
    images, operations = (require(f"PIL.{name}", "images", "reading an image") for name in ("Image", "ImageOps"))
    shape = spec.shape or (1, None, None, 3)
    if len(shape) not in (3, 4):
        raise InvalidArgumentError(f"{path} is an image, but the input is {spec}")
    is_planar = shape[-1] not in _MODES and shape[-3] in _MODES and (len(shape) == 4 or shape[0] != 1)
    is_grey = len(shape) == 3 and not is_planar and shape[-1] not in (*_MODES, None)
    if is_planar:
        channels, height, width = shape[-3:]
    elif is_grey:
        height, width = shape[-2:]
        channels = 1
    else:
        height, width, channels = shape[-3:]
    try:
        image = operations.exif_transpose(images.open(path))
        if image.mode.startswith("I"):  # 16 bits
            image = images.fromarray(np.uint8(np.asarray(image) >> 8))
        image = image.convert(_MODES.get(channels or 3, "RGB"))
    except Exception as error:
        raise InvalidArgumentError(f"{path} cannot be read as an image: {error}") from error
    image = image.resize((width or image.width, height or image.height), images.Resampling.BILINEAR)
    pixels = np.atleast_3d(np.asarray(image)) * ((scale[1] - scale[0]) / 255) + scale[0]
    pixels = np.moveaxis(pixels, 2, 0) if is_planar or is_grey else pixels
    return pixels[None] if len(shape) == 4 else pixels


def _read_strings(path: str, spec: TensorSpec, by_line: bool) -> Any:
    if _medium(path) in ("image", "audio", "video") or ending(path) in (".bin", ".pb"):
        return _with_rank(Path(path).read_bytes(), spec)
    if not by_line:
        return _with_rank(read_text(path), spec)
    lines = np.array(read_lines(path), object)
    return lines.reshape(-1, *[1] * (len(spec.shape or [0]) - 1))


def _refuse_gaps(path: str, lines: list[str]) -> None:
    """NumPy would skip them, and later values would shift."""
    first = next(line for line in lines if line.strip())
    for number, line in enumerate(lines[lines.index(first) :], lines.index(first) + 1):
        if not line.strip():
            raise InvalidArgumentError(f"{path}, line {number}: a blank line stands between rows")
        has_other_edges = any(edge(line, "\t") != edge(first, "\t") for edge in (str.startswith, str.endswith))
        if "," not in first and (re.search(r"\t *\t", line) or has_other_edges):
            raise InvalidArgumentError(f"{path}, line {number}: a cell between tabs is empty; write nan for no value")


def _read_numbers(path: str, spec: TensorSpec) -> Any:
    lines = read_lines(path)
    _refuse_gaps(path, lines)
    rows = [line for line in lines if line.strip()]
    try:
        delimiter = "," if "," in rows[0] else None
        numbers = np.loadtxt(rows, spec.dtype, comments=None, delimiter=delimiter, quotechar='"', ndmin=2)
    except ValueError as error:
        raise InvalidArgumentError(
            f"{path} is not rows of numbers for {spec}, parted by commas or spaces: {error}"
        ) from error
    return _with_rank((numbers.squeeze() if len(spec.shape or [0, 0]) < 2 else numbers).tolist(), spec)


def _read_source(source: str, spec: TensorSpec, arguments: argparse.Namespace) -> Any:
    if not os.path.isfile(source):
        if _LOOKS_LIKE_FILE.fullmatch(source) or source.startswith("/dev/"):
            raise InvalidArgumentError(f"cannot read {source}: there is no such file")
        try:
            is_text = spec.dtype.hasobject and not source.startswith("[")
            return _with_rank(source if is_text else from_json(json.loads(source)), spec)
        except ValueError:
            if spec.dtype.hasobject:
                return _with_rank(source, spec)
            raise InvalidArgumentError(
                f"{source!r} is neither a file nor a value in JSON, such as 2 or [1, 2]"
            ) from None
    if ending(source) == ".npy":
        return read_npy(source)
    if spec.dtype.hasobject:
        return _read_strings(source, spec, arguments.lines)
    if ending(source) == ".json":
        return _with_rank(from_json(read_json(source)), spec)
    return _read_image(source, spec, arguments.scale) if _medium(source) == "image" else _read_numbers(source, spec)


def _split(item: str) -> tuple[str | None, str]:
    name, separator, source = item.partition("=")
    return (name, source) if separator and not os.path.isfile(item) else (None, item)


def unnamed_sources(arguments: argparse.Namespace) -> list[str]:
    return [source for name, source in map(_split, arguments.input) if name is None]


def require_alone(source: str, arguments: argparse.Namespace) -> str:
    if len(arguments.input) > 1:
        raise InvalidArgumentError(f"{source} holds all the inputs, so there can be no other --input")
    return source


def request_source(arguments: argparse.Namespace) -> str | None:
    """The JSON request among the inputs."""
    found = [source for source in unnamed_sources(arguments) if source == "-" or ending(source) in JSON_ENDINGS]
    return require_alone(found[0], arguments) if found else None


def read_feeds(call: Call, arguments: argparse.Namespace) -> dict[str, Any]:
    if source := request_source(arguments):
        return feeds_of_request(call.layout, read_json(source), source, call.takes)[0]
    feeds: dict[str, Any] = {}
    for name, source in map(_split, arguments.input):
        if name is None and ending(source) == ".npz":
            given: dict[str, Any] = read_npz(source)
        elif name is None and len(call.inputs) != 1:
            raise InvalidArgumentError(f"say which of {[*call.inputs]} gets {source!r}, as in --input NAME={source}")
        else:
            name = next(iter(call.inputs)) if name is None else name
            given = {name: _read_source(source, call.spec(name), arguments)}
        if twice := given.keys() & feeds.keys():
            raise InvalidArgumentError(f"the input {min(twice)!r} is given twice")
        feeds |= given
    return feeds
