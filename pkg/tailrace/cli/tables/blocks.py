"""What every reader of rows gives."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tailrace.cli.call import Call
from tailrace.errors import InvalidArgumentError
from tailrace.extras import require
from tailrace.feeds.rows import cut


class Job(NamedTuple):
    call: Call
    keep: Sequence[str]
    batch_size: int
    batches_may_grow: bool


class Block(NamedTuple):
    rows: int
    feeds: Callable[[int, int], Mapping[Any, Any]]  # of the rows [start, stop)
    kept: dict[str, Any]  # lists or Arrow arrays
    place: Callable[[int], str]  # of a row, such as "line 7"
    position: int  # of its end, in the source's bytes


def arrow(module: str = "") -> Any:
    return require(f"pyarrow.{module}".rstrip("."), "tables", "reading or writing a table")


def table_feeds(call: Call, table: Any) -> Callable[[int, int], Mapping[Any, Any]]:
    """An Arrow table is converted at once, unless a row is bad: the batch that has it then fails."""
    signature = call.target
    assert signature is not None
    with suppress(InvalidArgumentError):
        whole = signature._rows(table)
        return lambda start, stop: {name: cut(value, start, stop) for name, value in whole.items()}
    return lambda start, stop: signature._rows(table.slice(start, stop - start))
