"""Keeps locks and hash tables usable in a forked child, whatever the parent's other threads were doing."""

import os
from collections.abc import Callable
from threading import RLock
from typing import Protocol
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
            self._enrol()
        while not self._lock.acquire(True, _POLL_INTERVAL):
            poll_call()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def try_acquire(self) -> bool:
        """Without waiting. After a yes, call `release`."""
        if not self._is_known:
            self._enrol()
        return self._lock.acquire(False)

    def release(self) -> None:
        self._lock.release()

    def _enrol(self) -> None:
        FORK_GUARD.add_lock(self)
        self._is_known = True

    def _hold_for_fork(self) -> bool:
        return self._lock.acquire(timeout=_PATIENCE)

    def _release_after_fork(self) -> None:
        self._lock.release()

    def _renew_in_child(self, was_held: bool) -> None:
        if was_held:
            self._lock.release()
            return
        self._lock = RLock()
        if repair := self._repair and self._repair():
            repair()


class _Guarded(Protocol):
    def _hold_for_fork(self) -> bool: ...
    def _release_after_fork(self) -> None: ...
    def _renew_in_child(self, was_held: bool) -> None: ...


class _ForkGuard:
    """Holds every lock and every hash table across a fork, so that the child gets nothing in the middle of a change."""

    def __init__(self) -> None:
        self._locks: WeakSet[_Guarded] = WeakSet()
        self._tables: WeakSet[_Guarded] = WeakSet()
        self._is_held: dict[_Guarded, bool] = {}
        self._forking, self._adding, self._is_hooked = RLock(), RLock(), False

    def add_lock(self, lock: _Guarded) -> None:
        self._add(self._locks, lock)

    def add_table(self, table: _Guarded) -> None:
        self._add(self._tables, table)

    def _add(self, group: "WeakSet[_Guarded]", member: _Guarded) -> None:
        with self._adding:
            if not self._is_hooked and hasattr(os, "register_at_fork"):
                os.register_at_fork(before=self._hold, after_in_parent=self._release, after_in_child=self._renew)
            self._is_hooked = True
            group.add(member)

    def _hold(self) -> None:
        """The locks come first, since a call that has one may still make or use a table before it lets go."""
        self._forking.acquire()
        with self._adding:
            locks = list(self._locks)
        self._is_held = {lock: lock._hold_for_fork() for lock in locks}
        self._adding.acquire()
        for member in [*self._locks, *self._tables]:
            if member not in self._is_held:
                self._is_held[member] = member._hold_for_fork()

    def _release(self) -> None:
        for member, is_held in self._is_held.items():
            if is_held:
                member._release_after_fork()
        self._end_fork()

    def _renew(self) -> None:
        for member, is_held in self._is_held.items():
            member._renew_in_child(is_held)
        self._end_fork()

    def _end_fork(self) -> None:
        self._is_held = {}
        self._adding.release()
        self._forking.release()


FORK_GUARD = _ForkGuard()
