"""Runs calls on a few threads, and joins those that can be one batch."""

import threading
import time
from collections import deque
from collections.abc import Hashable, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tailrace._core.runtime.watch import Cancellation
from tailrace.dtypes import Array, TensorSpec
from tailrace.errors import TailraceError
from tailrace.feeds.conversion import Converter
from tailrace.feeds.rows import check_rows
from tailrace.runtime.processors import usable_cores
from tailrace.serving.settings import Batching
from tailrace.serving.status import Code, RefusalError
from tailrace.signature import Signature

Results = dict[str, Array]


class _Task(NamedTuple):
    feeds: Mapping[str, Any]
    rows: int
    future: "Future[Results]"


class _Batch:
    def __init__(self, signature: Signature, key: Hashable, due: float) -> None:
        self.signature, self.key, self.due = signature, key, due
        self.tasks: list[_Task] = []
        self.rows = 0


def _as_rows(signature: Signature, feeds: Mapping[str, Any]) -> tuple[Mapping[str, Any], int]:
    """With a count of 0 if they cannot join others."""
    specs = signature.inputs
    if signature._inputs.groups or feeds.keys() != specs.keys():
        return feeds, 0
    if any(spec.shape is not None and spec.shape[:1] != (None,) for spec in specs.values()):
        return feeds, 0
    arrays = {key: Converter(f"the input {key!r}", TensorSpec(*spec))(feeds[key]) for key, spec in specs.items()}
    counts = {len(array) if array.ndim else 0 for array in arrays.values()}
    return arrays, counts.pop() if len(counts) == 1 else 0


class Scheduler:
    def __init__(self, batching: Batching | None, count_batch: Any) -> None:
        self._batching, self._count_batch = batching, count_batch
        # Without batches there are spare threads, so that one slow call does not hold up the rest.
        self._most_threads = (batching.threads or usable_cores()) if batching else 2 * usable_cores()
        self._changed = threading.Condition(threading.Lock())
        self._queue: deque[_Batch] = deque()
        self._open: dict[Hashable, _Batch] = {}
        self._threads = self._idle = 0
        self._is_closed = False

    def submit(self, signature: Signature, feeds: Mapping[str, Any]) -> "Future[Results]":
        """Cancelling the future stops the call, also while it runs, unless others share it."""
        feeds, rows = _as_rows(signature, feeds) if self._batching else (feeds, 0)
        task = _Task(feeds, rows, Future())
        with self._changed:
            if self._is_closed:
                raise RefusalError(Code.UNAVAILABLE, "the server is closed")
            self._add(signature, task)
            if len(self._queue) > self._idle and self._threads < self._most_threads:
                self._threads += 1
                threading.Thread(target=self._work, name="tailrace-serving", daemon=True).start()
            self._changed.notify()
        return task.future

    def close(self) -> None:
        """What has been submitted still runs."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _add(self, signature: Signature, task: _Task) -> None:
        most_rows, wait, most_batches, _ = self._batching or Batching()
        key = (signature, *(array.shape[1:] for array in task.feeds.values())) if task.rows else None
        batch = self._open.get(key)
        if batch is not None and batch.rows + task.rows > most_rows:
            self._seal(batch)
            batch = None
        if batch is None:
            if most_batches is not None and len(self._queue) >= most_batches:
                raise RefusalError(Code.UNAVAILABLE, "The batch scheduling queue is full")
            batch = _Batch(signature, key, time.monotonic() + wait)
            self._queue.append(batch)
            self._open[key] = batch
        batch.tasks.append(task)
        batch.rows += task.rows
        if key is None or batch.rows >= most_rows:
            self._seal(batch)

    def _seal(self, batch: _Batch) -> None:
        batch.due = 0
        if self._open.get(batch.key) is batch:
            del self._open[batch.key]

    def _next(self) -> _Batch | None:
        with self._changed:
            while self._queue or not self._is_closed:
                now = time.monotonic()
                batch = next((each for each in self._queue if each.due <= now), None)
                if batch is not None:
                    self._queue.remove(batch)
                    self._seal(batch)
                    if self._queue:  # another thread may have to wait for their time
                        self._changed.notify()
                    return batch
                self._idle += 1
                self._changed.wait(self._queue[0].due - now if self._queue else None)
                self._idle -= 1
            return None

    def _work(self) -> None:
        while (batch := self._next()) is not None:
            tasks = [task for task in batch.tasks if not task.future.done()]
            if self._batching and tasks:
                self._count_batch(len(tasks))
            if len(tasks) < 2 or not _run_together(batch.signature, tasks):
                _run_each(batch.signature, tasks)
            del batch, tasks  # or an idle thread would keep a version alive


def _cancellation(tasks: list[_Task]) -> Cancellation:
    """It comes when nobody waits any more."""
    cancellation, waiting = Cancellation(), set(range(len(tasks)))

    def leave(number: int, _: object) -> None:
        waiting.discard(number)
        if not waiting:
            cancellation.cancel()

    for number, task in enumerate(tasks):
        task.future.add_done_callback(partial(leave, number))
    return cancellation


def _run_each(signature: Signature, tasks: list[_Task]) -> None:
    for task in tasks:
        with suppress(InvalidStateError):  # its client has left
            try:
                results = signature._call(task.feeds, None, None, _cancellation([task]))
            except Exception as error:
                if isinstance(error, TailraceError):  # its frames would tie the model into a cycle
                    error.__traceback__ = error.__context__ = error.__cause__ = None
                task.future.set_exception(error)
            else:
                task.future.set_result(results)


def _run_together(signature: Signature, tasks: list[_Task]) -> bool:
    """False if they must run apart: one may be bad, or an output may have no rows."""
    try:
        signature._refuse_fixed_outputs()
        feeds = {key: np.concatenate([task.feeds[key] for task in tasks]) for key in tasks[0].feeds}
        results = signature._call(feeds, None, None, _cancellation(tasks))
        for key, result in results.items():
            check_rows(key, result, sum(task.rows for task in tasks))
    except Exception:
        return False
    start = 0
    for task in tasks:
        with suppress(InvalidStateError):
            task.future.set_result({key: result[start : start + task.rows] for key, result in results.items()})
        start += task.rows
    return True
