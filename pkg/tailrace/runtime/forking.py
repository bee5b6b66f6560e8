"""Locks that a forked child can take, whatever the parent's other threads were doing."""

import os
from collections.abc import Callable
from threading import RLock
from weakref import WeakMethod, WeakSet

from tailrace._core.runtime.watch import poll_call

_POLL_INTERVAL = 0.01  # seconds between the looks that a waiting call takes at its deadline
_PATIENCE = 1.0  # seconds that a fork waits for each lock


class ForkSafeLock:
    """Reentrant. A call that waits for it raises once it is cancelled or out of time.

    If a fork stops waiting for it, the child gets a free one, and `repair` is called there.
    """

    def __init__(self, repair: Callable[[], None] | None = None) -> None:
        self._lock, self._is_known = RLock(), False
        self._repair = repair and WeakMethod(repair)

    def __enter__(self) -> None:
        if not self._is_known:
            _FORKS.add(self)
            self._is_known = True
        while not self._lock.acquire(True, _POLL_INTERVAL):
            poll_call()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


class _Forks:
    def __init__(self) -> None:
        self._locks: WeakSet[ForkSafeLock] = WeakSet()
        self._held: list[ForkSafeLock] = []
        self._changing, self._is_hooked = RLock(), False

    def add(self, lock: ForkSafeLock) -> None:
        with self._changing:
            if not self._is_hooked and hasattr(os, "register_at_fork"):
                os.register_at_fork(before=self._hold, after_in_parent=self._release, after_in_child=self._renew)
            self._is_hooked = True
            self._locks.add(lock)

    def _hold(self) -> None:
        self._changing.acquire()
        self._held = [each for each in list(self._locks) if each._lock.acquire(timeout=_PATIENCE)]

    def _release(self) -> None:
        while self._held:
            self._held.pop()._lock.release()
        self._changing.release()

    def _renew(self) -> None:
        for each in set(self._locks).difference(self._held):
            each._lock = RLock()
            if repair := each._repair and each._repair():
                repair()
        self._release()


_FORKS = _Forks()
