"""What the REST and gRPC APIs share: the models, the limits on requests, and the way to a thread and back."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from tailrace.errors import InvalidArgumentError, TailraceError, printable
from tailrace.serving.metrics import Metrics
from tailrace.serving.scheduler import Scheduler
from tailrace.serving.servable import Servable, Work
from tailrace.serving.settings import Settings
from tailrace.serving.status import Code, RefusalError, as_refusal
from tailrace.serving.versions import LOG, ServedModel, VersionStatus, check_name, not_found

_LIGHT_BYTES = 32 << 10  # which take less time to decode or encode than to hand to a thread
_MOST_EXPANSION = 8  # a byte of a message may be an int64

Result = TypeVar("Result")


async def off_loop(size: int, function: Callable[..., Result], *arguments: Any) -> Result:
    """In a thread, if it has so many bytes to work on that other requests would notice."""
    return function(*arguments) if size <= _LIGHT_BYTES else await asyncio.to_thread(function, *arguments)


class Server:
    def __init__(self, models: Mapping[str, Any], settings: Settings, load_options: Mapping[str, Any]) -> None:
        if not isinstance(models, Mapping) or not models:
            raise InvalidArgumentError("a server takes a dict of models by name")
        settings.check()
        self.settings, self._metrics = settings, Metrics()
        self.most_decoded_bytes = _MOST_EXPANSION * settings.max_request_bytes
        self.models = {
            check_name(name): ServedModel(name, source, load_options, settings.timeout)
            for name, source in models.items()
        }
        self._scheduler = Scheduler(settings.batching, self._metrics.batches.observe)
        self._open: set[object] = set()
        self._is_closed = threading.Event()
        self._watcher: threading.Thread | None = None
        if settings.poll_seconds and any(model.has_versions for model in self.models.values()):
            self._start_watching()

    def close(self) -> None:
        self._is_closed.set()
        self._scheduler.close()

    def _start_watching(self) -> None:
        self._watcher = threading.Thread(target=self._watch, name="tailrace-versions", daemon=True)
        self._watcher.start()

    def _watch(self) -> None:
        last_errors: dict[str, str] = {}
        while not self._is_closed.wait(self.settings.poll_seconds):
            for name, model in self.models.items():
                try:
                    if model.has_versions:
                        model.refresh()
                    last_errors.pop(name, None)
                except OSError as error:
                    if last_errors.get(name) != str(error):
                        LOG.error("the versions of %r cannot be listed: %s", name, printable(str(error)))
                    last_errors[name] = str(error)

    def find(self, name: str, version: int | None, label: str | None) -> Servable:
        if not name:
            raise InvalidArgumentError("Missing model name in request.")
        if name not in self.models:
            raise not_found(name, version)
        return self.models[name].find(version, label)

    def status(self, name: str, version: int | None, label: str | None) -> list[VersionStatus]:
        if not name:
            raise InvalidArgumentError("Missing model name in request.")
        states = self.models[name].status(version, label) if name in self.models else None
        if not states:
            raise RefusalError(Code.NOT_FOUND, f"Could not find any versions of model {name}")
        return states

    def metrics_page(self) -> bytes:
        versions = {
            name: max((each.version for each in model.status() if each.state == "AVAILABLE"), default=-1)
            for name, model in self.models.items()
        }
        return self._metrics.page(len(self._open), versions)

    @contextmanager
    def request(self, api: str, method: str, is_limited: bool) -> Iterator[list[str]]:
        """Admits, counts and logs it, and turns any error into a RefusalError. The list gets the model's name."""
        if self._watcher is not None and not self._watcher.is_alive() and not self._is_closed.is_set():
            self._start_watching()  # in the child of a fork
        start, code, names, ticket = time.perf_counter(), Code.CANCELLED, [""], object()
        try:
            if is_limited and len(self._open) >= self.settings.max_requests:
                raise RefusalError(Code.UNAVAILABLE, f"the queue is full: {len(self._open)} requests are open")
            self._open.add(ticket)
            yield names
            code = Code.OK
        except Exception as error:
            code = as_refusal(error).code
            if isinstance(error, TailraceError | MemoryError):
                LOG.info(
                    "%s %s of %.100r: %s: %s", api, method, names[-1], code.name, printable(str(as_refusal(error)))
                )
            else:
                LOG.exception("%s %s of %.100r failed", api, method, names[-1])
            raise as_refusal(error) from None
        finally:
            self._open.discard(ticket)
            known = names[-1] if names[-1] in self.models else ""  # or a client could add labels without end
            self._metrics.count(known, api, method, code, time.perf_counter() - start)

    async def run(self, work: Work, request_bytes: int, encode: Callable[[Any], Result]) -> Result:
        """Cancelling this stops the call."""
        future = await off_loop(request_bytes, self._scheduler.submit, work.signature, work.feeds)
        try:
            results = await asyncio.wrap_future(future)
        finally:
            del future  # its error would hold this frame, and so the model, in a cycle
        size = sum(result.nbytes for result in results.values())
        return await off_loop(size, lambda: encode(work.finish(results)))


def deadline_error(seconds: float) -> RefusalError:
    return RefusalError(Code.DEADLINE_EXCEEDED, f"Timed out: the request took over {seconds:g} seconds")
