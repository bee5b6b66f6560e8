"""Parquet, of which only the columns that are fed or kept are read."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

from tailrace.cli.tables.blocks import Block, Job, arrow, table_feeds
from tailrace.cli.tables.header import choose_columns
from tailrace.cli.tables.source import Source
from tailrace.errors import InvalidArgumentError

_BATCHES_IN_BLOCK = 16


def numbered(noun: str, before: int, row: int) -> str:
    return f"{noun} {before + row + 1}"


def read_blocks(job: Job, source: Source) -> Iterator[Block]:
    pa, parquet = arrow(), arrow("parquet")
    with ExitStack() as stack:
        if source.size is None or source.is_packed:  # its index is at its end
            file = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(source.file, file)
        else:
            file = stack.enter_context(pa.OSFile(source.path))
        try:
            yield from _blocks(job, source, parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False))
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InvalidArgumentError(f"{source.origin} cannot be read as Parquet: {error}") from None


def _blocks(job: Job, source: Source, file: Any) -> Iterator[Block]:
    header = file.schema_arrow.names
    columns = choose_columns(job, header, source.origin)
    names = {header[position] for position in (*columns.kept.values(), *(at for at, _ in columns.fed.values()))}
    done = 0
    for batch in file.iter_batches(job.batch_size * _BATCHES_IN_BLOCK, columns=list(names), use_threads=False):
        batch.validate(full=True)  # the model reads its strings in place
        fed = arrow().table({name: batch.column(header[position]) for name, (position, _) in columns.fed.items()})
        kept = {name: batch.column(header[position]) for name, position in columns.kept.items()}
        place = partial(numbered, "row", done)
        done += len(batch)
        position = (source.size or 0) * done // max(file.metadata.num_rows, 1)
        yield Block(len(batch), table_feeds(job.call, fed), kept, place, position)
