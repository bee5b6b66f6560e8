"""CSV and TSV with a header. Arrow parses a block of whole records at a time, with every cell as text."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tailrace._core.kernels.parsing.records import count_lines, record_ends
from tailrace.cli.tables.blocks import Block, Job, arrow, table_feeds
from tailrace.cli.tables.cells import BadCellError, CellReader
from tailrace.cli.tables.header import choose_columns, count_named, matrix_spec
from tailrace.cli.tables.source import Source
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError, LimitError

BLOCK_CHARACTERS = 1 << 20
LONGEST_RECORD = 64 << 20
_SEPARATORS = ",;\t"
_NO_SEPARATOR = "\x1f"  # for a header of one column, under which a comma is part of the cell
_TITLE_LINES = 20


class Records(NamedTuple):
    text: bytes
    ends: Array
    first_line: int

    def place(self, row: int) -> str:
        before = self.text.count(b"\n", 0, self.ends[row - 1]) if row else 0
        return f"line {self.first_line + before}"

    def after(self, count: int) -> "Records":
        start = int(self.ends[count - 1])
        return Records(self.text[start:], self.ends[count:] - start, self.first_line + self.text.count(b"\n", 0, start))


def _cells(text: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader(io.StringIO(text), delimiter=separator), [])
    return []


def _best_separator(job: Job, text: str) -> tuple[str, int]:
    """And how many inputs the first record names under it."""
    headers = {separator: _cells(text, separator) for separator in _SEPARATORS}
    scores = {separator: (count_named(job, cells), len(cells)) for separator, cells in headers.items()}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best][1] > 1 else _NO_SEPARATOR, scores[best][0]


def _is_number(cell: str) -> bool:
    with suppress(ValueError):
        float(cell.replace(",", "."))
        return True
    return False


def _find_separator(job: Job, source: Source) -> str:
    lines = source.first_lines()
    if not any(line.strip() for line in lines):
        raise InvalidArgumentError(f"{source.origin} is empty")
    if "\0" in lines[0]:
        raise InvalidArgumentError(f"{source.origin}, line 1, {source.encoding_advice}")
    separator, named = _best_separator(job, "\n".join(lines))
    if named:
        return separator
    for number, line in enumerate(lines[1:_TITLE_LINES], 2):
        if _best_separator(job, line)[1]:
            raise InvalidArgumentError(
                f"{source.origin}, line 1: {lines[0][:80]!r} is not the header, which is line {number}: "
                "remove what stands above that"
            )
    header = _cells("\n".join(lines), separator)
    if matrix_spec(job) and header and not any(map(_is_number, header)):
        return separator
    if "\ufffd" in lines[0]:
        raise InvalidArgumentError(f"{source.origin}, line 1, {source.encoding_advice}")
    names = list(job.call.layout.features or job.call.layout.named())
    advice = f"; without a header, use --lines or --input {names[0]}=FILE" if len(job.call.inputs) == 1 else ""
    raise InvalidArgumentError(
        f"{source.origin}, line 1: {lines[0][:200]!r} must be a header that names the columns {names}{advice}"
    )


def _chunks(source: Source) -> Iterator[bytes]:
    """In UTF-8."""
    text, lines, mark = source.text("surrogateescape"), 1, "\ufeff"
    while chunk := text.read(BLOCK_CHARACTERS).removeprefix(mark):
        try:
            data = chunk.encode()
        except UnicodeEncodeError as error:
            lines += chunk.count("\n", 0, error.start)
            raise InvalidArgumentError(f"{source.origin}, line {lines}, {source.encoding_advice}") from None
        yield data
        lines, mark = lines + count_lines(data), ""


def _record_blocks(source: Source, separator: str) -> Iterator[Records]:
    """Blank rows wait for what follows them, so those at the end are never given. A spreadsheet's have separators."""
    rest, line, blanks = b"", 1, f"\n {separator}".encode()
    for chunk in chain(_chunks(source), [b"\n"]):
        rest += chunk
        ends = record_ends(rest, ord(separator))
        filled = len(rest[: ends[-1]].rstrip(blanks)) if len(ends) else 0
        if filled:
            ends = ends[: np.searchsorted(ends, filled, "right") + 1]
            records, rest = Records(rest[: ends[-1]], ends, line), rest[ends[-1] :]
            yield records
            line += count_lines(records.text)
        if len(rest) > LONGEST_RECORD:
            raise LimitError(f"{source.origin}, line {line}: a row has over {LONGEST_RECORD:,} bytes, or an open quote")
    if rest.strip(blanks):
        line += len(rest) - len(rest.lstrip(b"\n"))
        raise InvalidArgumentError(f"{source.origin}, line {line}: a quote is opened and never closed")


def _parse(records: Records, separator: str, width: int, positions: set[int]) -> Any:
    """The columns at these positions, named by them."""
    blank = np.flatnonzero(np.diff(records.ends, prepend=0) == 1)
    if width > 1 and len(blank):
        raise BadCellError(int(blank[0]), "a blank line stands between rows")
    reader, uneven = arrow("csv"), list[Any]()
    names = [str(position) for position in sorted(positions)]

    def note_uneven(row: Any) -> str:
        uneven.append(row)
        return "error"

    try:
        return reader.read_csv(
            arrow().BufferReader(records.text),
            reader.ReadOptions(
                use_threads=False, block_size=len(records.text) + 1, column_names=[*map(str, range(width))]
            ),
            reader.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=note_uneven
            ),
            reader.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, arrow().string()), include_columns=names
            ),
        )
    except arrow().ArrowInvalid as error:
        if not uneven:
            raise BadCellError(0, f"the rows from here on cannot be parsed: {error}") from None
        row = uneven[0]
        cause = f"it has {row.actual_columns} cells, and the header has {width}: {row.text[:80]!r}"
        raise BadCellError(row.number - 1, cause) from None


def _is_spaced(header: list[str]) -> bool:
    return len(header) > 1 and all(name.startswith(" ") for name in header[1:])


def _unspaced(texts: Any) -> Any:
    """For a file with a space after each separator, which is no part of the cell."""
    compute = arrow("compute")
    for column in texts.columns:
        row = compute.index(compute.starts_with(column, ' "'), True).as_py()
        if row >= 0:
            raise BadCellError(row, f"in {column[row].as_py()[:80]!r}, a space stands before the quote")
    return arrow().table([compute.ascii_ltrim(column, " ") for column in texts.columns], texts.column_names)


def read_blocks(job: Job, source: Source) -> Iterator[Block]:
    separator = _find_separator(job, source)
    blocks = _record_blocks(source, separator)
    first = next(blocks)
    header = _cells(first.text[: first.ends[0]].decode(), separator)
    columns = choose_columns(job, header, source.origin)
    positions = {*columns.kept.values(), *(position for position, _ in columns.fed.values())}
    cells = CellReader(has_decimal_commas=separator != ",")
    for records in chain([first.after(1)], blocks):
        if not records.text:
            continue
        try:
            texts = _parse(records, separator, len(header), positions)
            texts = _unspaced(texts) if _is_spaced(header) else texts
            fed = {name: cells.read(texts[str(at)], header[at], spec) for name, (at, spec) in columns.fed.items()}
        except BadCellError as error:
            raise InvalidArgumentError(f"{source.origin}, {records.place(error.row)}: {error.cause}") from None
        kept = {name: texts[str(position)] for name, position in columns.kept.items()}
        yield Block(len(texts), table_feeds(job.call, arrow().table(fed)), kept, records.place, source.position())
