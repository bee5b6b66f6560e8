"""Runs a model over a source's rows, while another thread reads the next ones."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from importlib import import_module
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from tailrace.cli.tables.blocks import Block, Job
from tailrace.cli.tables.source import Source
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError, TailraceError, UnsupportedOpError
from tailrace.feeds.rows import check_rows

_READERS = {"csv": "delimited", "parquet": "parquet", "tfrecord": "examples", "jsonl": "lines"}
_BLOCKS_AHEAD = 2
_LIGHT_BYTES, _MOST_ROWS = 4 << 20, 4096

Results = dict[str, Array]


class Scored(NamedTuple):
    kept: dict[str, Any]
    results: Results


def _read_ahead(job: Job, source: Source, format: str) -> Iterator[Block]:
    """The thread closes the source, since it may still be waiting for it when the run ends."""
    ready: queue.Queue[Block | BaseException | None] = queue.Queue(_BLOCKS_AHEAD)
    has_ended = threading.Event()

    def read() -> None:
        try:
            blocks = import_module(f"tailrace.cli.tables.{_READERS[format]}").read_blocks(job, source)
            with closing(source), source.reading(), closing(blocks):
                for block in blocks:
                    ready.put(block)
                    if has_ended.is_set():
                        return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    thread = threading.Thread(target=read, name="tailrace-reader", daemon=True)
    thread.start()
    try:
        while (item := ready.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        has_ended.set()
        with suppress(queue.Empty):
            while True:
                ready.get_nowait()
        thread.join(1)


def _run(job: Job, block: Block, start: int, stop: int, origin: str) -> Iterator[Results]:
    """A batch that fails is run row by row: that finds a bad one, and serves rows of different shapes."""
    try:
        results = job.call(block.feeds(start, stop))
    except UnsupportedOpError:
        raise
    except (TailraceError, RecursionError) as error:
        if stop - start == 1:
            cause = str(error).replace(" in row 0", "")
            raise InvalidArgumentError(f"{origin}, {block.place(start)}: {cause}") from None
        for row in range(start, stop):
            yield from _run(job, block, row, row + 1, origin)
        return
    for name, result in results.items():
        if stop - start > 1 and result.shape[:1] == (1,):  # the model may be made for one row at a time
            for row in range(start, stop):
                yield from _run(job, block, row, row + 1, origin)
            return
        check_rows(name, result, stop - start)
    yield results


def _score_block(job: Job, block: Block, origin: str) -> Iterator[Scored]:
    starts = range(0, block.rows, job.batch_size)
    parts = (part for at in starts for part in _run(job, block, at, min(at + job.batch_size, block.rows), origin))
    done = 0
    for _, group in groupby(parts, lambda part: [array.shape[1:] for array in part.values()]):
        alike = list(group)
        results = {name: np.concatenate([part[name] for part in alike]) for name in alike[0]}
        count = len(next(iter(results.values())))
        yield Scored({name: column[done : done + count] for name, column in block.kept.items()}, results)
        done += count


def _grown(job: Job) -> Job:
    """A call that needs so little memory is short, and its fixed cost shows."""
    if job.batches_may_grow and job.call.runner.most_working_bytes() < _LIGHT_BYTES:
        return job._replace(batch_size=min(2 * job.batch_size, _MOST_ROWS))
    return job


def score(job: Job, source: Source, format: str, finish: Callable[[Results], Results]) -> Iterator[Scored]:
    """The bar shows only on a terminal."""
    rows, by_bytes = 0, bool(source.size)
    bar = tqdm(total=source.size, unit="B" if by_bytes else " rows", unit_scale=True, disable=None, leave=False)
    with bar, closing(_read_ahead(job, source, format)) as blocks:  # type: ignore[type-var]
        for block in blocks:
            for kept, results in _score_block(job, block, source.origin):
                yield Scored(kept, finish(results))
            job = _grown(job)
            rows += block.rows
            bar.update((block.position if by_bytes else rows) - bar.n)
    if not rows:
        raise InvalidArgumentError(f"{source.origin} is empty, or has only a header")
