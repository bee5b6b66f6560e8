"""What a server is told."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tailrace.errors import InvalidArgumentError


class Batching(NamedTuple):
    """Concurrent requests of one shape run as one call."""

    max_rows: int = 1000
    wait_seconds: float = 0.0  # for more requests, while a thread is idle
    max_batches: int | None = None  # that wait for a thread
    threads: int | None = None


class Versions(NamedTuple):
    """A folder of numbered versions. The `latest` ones are served, or all for None, or else those in `only`."""

    folder: Any
    latest: int | None = 1
    only: Sequence[int] | None = None
    labels: Mapping[str, int] = {}


class Settings(NamedTuple):
    batching: Batching | None
    timeout: float
    poll_seconds: float
    max_request_bytes: int
    max_requests: int

    def check(self) -> None:
        numbers = {**self._asdict(), **(self.batching or Batching())._asdict()}
        del numbers["batching"]
        for name, number in numbers.items():
            if number is None and name in ("max_batches", "threads"):
                continue
            may_be_zero = name in ("poll_seconds", "wait_seconds")
            if not isinstance(number, int | float) or not 0 <= number < 1e15 or (number == 0 and not may_be_zero):
                raise InvalidArgumentError(f"{name} must be a positive number, but is {number!r}")
