"""Which --input, if any, holds all the inputs, and in which format."""

import argparse
import os
import re
from collections.abc import Callable

from tailrace.cli.call import Call
from tailrace.cli.inputs import require_alone, unnamed_sources
from tailrace.cli.tables.source import Source
from tailrace.errors import InvalidArgumentError

FORMATS = {  # by a file's ending
    "csv": "csv", "tsv": "tsv", "parquet": "parquet", "pq": "parquet", "tfrecord": "tfrecord", "tfrecords": "tfrecord",
    "jsonl": "jsonl", "ndjson": "jsonl", "json": "json",
}  # fmt: skip


def format_of(path: str) -> str | None:
    """Shards have names such as part.tfrecord-00001-of-00009."""
    return FORMATS.get(os.path.splitext(path.lower().removesuffix(".gz"))[1][1:].partition("-")[0])


def _is_number(word: str) -> bool:
    try:
        complex(word)
    except ValueError:
        return False
    return True


def _is_one_value(call: Call, source: Source, arguments: argparse.Namespace) -> bool:
    """Whether a .csv or .tsv file is a sole input's value: its lines, its whole text, or numbers with no header."""
    if len(call.inputs) != 1 or source.size is None or source.is_packed or arguments.keep or arguments.format:
        return False
    (spec,) = call.inputs.values()
    if spec.dtype.hasobject:
        return bool(arguments.lines) or (spec.shape == () and not call.layout.features)
    first = next((line for line in source.first_lines() if line.strip()), "")
    words = re.findall(r'[^\s,"]+', first)
    return sum(map(_is_number, words)) * 2 >= len(words) and not any(key in words for key in call.inputs)


def open_rows(call: Callable[[], Call], arguments: argparse.Namespace) -> tuple[Source, str] | None:
    """The source that holds all the inputs, and its format."""
    for path in unnamed_sources(arguments):
        format = arguments.format or format_of(path)
        if path != "-" and format is None:
            continue
        if path != "-" and not os.path.exists(path):
            if format not in ("json", "jsonl") and " " in path:  # a sentence that ends like a file's name
                continue
            raise InvalidArgumentError(f"cannot read {path}: there is no such file")
        if format in ("csv", "tsv") and len(arguments.input) > 1 and len(call().inputs) == 1:
            continue
        source = Source(require_alone(path, arguments), arguments.encoding)
        if format in ("csv", "tsv") and _is_one_value(call(), source, arguments):
            source.close()
            return None
        format = format or source.detect_format()
        return source, "csv" if format == "tsv" else format
    return None
