"""Writes kept columns and results as they come, in the format that a file's name asks for."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from math import prod
from typing import Any

import numpy as np

from tailrace.cli.arrays import write_npz
from tailrace.cli.tables.blocks import arrow
from tailrace.cli.tables.scoring import Scored
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError, printable
from tailrace.serving.codec import predictions, string_to_json, to_json

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^\s*[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"
_ROW_GROUP_BYTES = 4 << 20


def _as_list(column: Any) -> list[Any]:
    return column if isinstance(column, list) else column.to_pylist()


def _unique(columns: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, column in columns:
        if name in named:
            raise InvalidArgumentError(f"two columns of the output would have the name {name!r}")
        named[name] = column
    return named


def _flat_if_one(array: Array) -> Array:
    return array.reshape(len(array)) if prod(array.shape[1:]) == 1 else array


def _plain(value: Any) -> Any:
    """For what Arrow or an Example holds, and JSON does not."""
    if isinstance(value, bytes):
        return string_to_json(value)
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _json_rows(parts: Iterable[Scored], as_predictions: bool) -> Iterator[str]:
    encode = json.JSONEncoder(default=_plain).encode
    for kept, results in parts:
        if as_predictions:
            yield from map(encode, predictions(results, len(next(iter(results.values())))))
            continue
        made = ((name, to_json(name, _flat_if_one(array))) for name, array in results.items())
        columns = _unique([*((name, _as_list(column)) for name, column in kept.items()), *made])
        yield from (encode(dict(zip(columns, row))) for row in zip(*columns.values()))


def write_json_lines(parts: Iterable[Scored], file: Any, as_predictions: bool) -> None:
    for row in _json_rows(parts, as_predictions):
        file.write(f"{row}\n".encode())


def write_json(parts: Iterable[Scored], file: Any, as_predictions: bool) -> None:
    file.write(b'{"predictions": [')
    for number, row in enumerate(_json_rows(parts, as_predictions)):
        file.write(f"{', ' * bool(number)}{row}".encode())
    file.write(b"]}\n")


def write_arrays(parts: Iterable[Scored], file: Any) -> None:
    """This alone holds all rows in memory."""
    pieces = []
    for kept, results in parts:
        pieces.append(_unique([*((name, _kept_array(name, each)) for name, each in kept.items()), *results.items()]))
    try:
        joined = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    except ValueError:
        raise InvalidArgumentError("the rows' results differ in shape: save them with -o FILE.jsonl") from None
    write_npz(file, joined)


def _kept_array(name: str, column: Any) -> Array:
    values = _as_list(column)
    if set(map(type, values)) not in ({str}, {bytes}, {bool}, {int}, {float}) or np.array(values).dtype.hasobject:
        raise InvalidArgumentError(f"a .npz file cannot hold the column {name!r}: save it with -o FILE.parquet")
    return np.array(values)


def _result_column(name: str, array: Array, as_text: bool) -> Any:
    pa = arrow()
    if array.ndim > 1:
        rows, width = array.shape[:2]
        items = _result_column(name, array.reshape(rows * width, *array.shape[2:]), as_text)
        return pa.ListArray.from_arrays(np.arange(rows + 1) * width, items)
    if array.dtype.kind == "c" or array.dtype.names:
        raise InvalidArgumentError(f"a table cannot hold the output {name!r}: save it with -o FILE.npz")
    if not array.dtype.hasobject:
        return pa.array(array.astype(np.float32) if array.dtype.name in ("float16", "bfloat16") else array)
    column = pa.array(array, pa.binary())
    return _as_text(name, column) if as_text or not name.endswith("_bytes") else column


def _as_text(name: str, column: Any) -> Any:
    try:
        return column.cast(arrow().string())
    except arrow().ArrowInvalid:
        raise InvalidArgumentError(f"{name!r} holds bytes that are not text: save them with -o FILE.jsonl") from None


def _kept_column(name: str, column: Any) -> Any:
    try:
        return arrow().array(column) if isinstance(column, list) else column
    except (arrow().ArrowException, OverflowError, UnicodeError) as error:
        raise InvalidArgumentError(f"the column {name!r} has no one type ({error}): use -o FILE.jsonl") from None


def _as_first(table: Any, schema: Any) -> Any:
    try:
        return table.cast(schema)
    except arrow().ArrowException as error:
        raise InvalidArgumentError(f"later rows differ in type from the first ({error}): use -o FILE.jsonl") from None


def _row_groups(parts: Iterable[Scored]) -> Iterator[Any]:
    pa, tables, size = arrow(), [], 0
    for kept, results in parts:
        made = ((name, _result_column(name, _flat_if_one(array), False)) for name, array in results.items())
        tables.append(pa.table(_unique([*((name, _kept_column(name, each)) for name, each in kept.items()), *made])))
        size += tables[-1].nbytes
        if size >= _ROW_GROUP_BYTES:
            yield tables
            tables, size = [], 0
    if tables:
        yield tables


def write_parquet(parts: Iterable[Scored], file: Any) -> None:
    pa, writer = arrow(), None
    with ExitStack() as stack:
        for tables in _row_groups(parts):
            try:
                group = pa.concat_tables(tables, promote_options="permissive")
            except pa.ArrowException as error:
                raise InvalidArgumentError(f"the rows differ in type ({error}): use -o FILE.jsonl") from None
            writer = writer or stack.enter_context(arrow("parquet").ParquetWriter(file, group.schema))
            writer.write_table(_as_first(group, writer.schema))


def _csv_columns(kept: dict[str, Any], results: dict[str, Array]) -> Iterator[tuple[str, Any]]:
    pa = arrow()
    for name, column in kept.items():
        if isinstance(column, list) or pa.types.is_nested(column.type):
            column = pa.array([_cell(value) for value in _as_list(column)], pa.binary())
        is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        yield name, column if is_number else _as_text(name, column)
    for name, array in results.items():
        rows = array.reshape(len(array), prod(array.shape[1:]))
        for index, column in enumerate(rows.T):
            yield f"{name}_{index}" if rows.shape[1] > 1 else name, _result_column(name, column, True)


def _cell(value: Any) -> bytes | None:
    if value is None or isinstance(value, bytes):
        return value
    text = value if isinstance(value, str) else json.dumps(value, default=_plain, ensure_ascii=False)
    return text.encode(errors="surrogatepass")


def _guarded(column: Any, allows_formulas: bool, is_terminal: bool) -> Any:
    """A spreadsheet shows what follows an apostrophe as text."""
    pa, compute = arrow(), arrow("compute")
    if column.type != pa.string():
        return column
    if not allows_formulas and compute.any(suspect := compute.match_substring_regex(column, _FORMULA)).as_py():
        is_formula = compute.and_not(suspect, compute.match_substring_regex(column, _NUMBER))
        column = compute.if_else(is_formula, compute.binary_join_element_wise("'", column, ""), column)
    return pa.array([text and printable(text) for text in column.to_pylist()], pa.string()) if is_terminal else column


def write_csv(parts: Iterable[Scored], file: Any, separator: str, allows_formulas: bool) -> None:
    pa, csv, header, is_terminal = arrow(), arrow("csv"), None, file.isatty()
    for kept, results in parts:
        columns = _unique(_csv_columns(kept, results))
        if header not in (None, list(columns)):
            raise InvalidArgumentError(
                "the rows' results differ in shape: save them with -o FILE.parquet or FILE.jsonl"
            )
        names = _guarded(pa.array(list(columns)), allows_formulas, is_terminal).to_pylist()
        table = pa.table([_guarded(column, allows_formulas, is_terminal) for column in columns.values()], names)
        sink = pa.BufferOutputStream()
        csv.write_csv(table, sink, csv.WriteOptions(include_header=header is None, delimiter=separator))
        file.write(sink.getvalue())
        header = list(columns)
