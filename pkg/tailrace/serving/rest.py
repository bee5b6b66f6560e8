"""TensorFlow Serving's REST API, as an ASGI application."""

import asyncio
import json
import re
import weakref
import zlib
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from tailrace.errors import InvalidArgumentError
from tailrace.serving import json_methods
from tailrace.serving.server import Server, deadline_error, off_loop
from tailrace.serving.status import Code, RefusalError

Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Any], Awaitable[None]]

_MODEL = r"/v1/models(?:/([^/:]+))?(?:/versions/([0-9]{1,18})|/labels/([^/:]+))?"
_ROUTES = {
    "GET": re.compile(_MODEL + "(?:/(metadata))?", re.IGNORECASE | re.ASCII),
    "POST": re.compile(_MODEL + ":(predict|classify|regress)", re.IGNORECASE | re.ASCII),
}
_METRICS_PATHS = ("/metrics", "/monitoring/prometheus/metrics")
_JSON, _METRICS = b"application/json", b"text/plain; version=0.0.4; charset=utf-8"
_UNWATCHED_SECONDS = 0.05  # most requests end sooner, and save the task that waits for their client to leave


def _encode(document: Any) -> bytes:
    return json.dumps(document).encode()


class Application:
    """`close` stops its threads, as dropping it does."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self.close = weakref.finalize(self, server.close)

    async def __call__(self, scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            for event in ("startup", "shutdown"):
                await receive()
                await send({"type": f"lifespan.{event}.complete"})
            return
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        path, root = scope["path"], scope.get("root_path", "")
        path = path.removeprefix(root) if path.startswith(f"{root}/") else path
        status, kind = 200, _JSON
        try:
            if path in _METRICS_PATHS and scope["method"] == "GET":
                kind, body = _METRICS, self._server.metrics_page()
            else:
                body = await self._answer(scope, path, receive)
        except RefusalError as refusal:
            status, body = refusal.http_status, _encode({"error": str(refusal)})
        headers = [(b"content-type", kind), (b"content-length", b"%d" % len(body))]
        headers.append((b"x-content-type-options", b"nosniff"))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _answer(self, scope: Mapping[str, Any], path: str, receive: Receive) -> bytes:
        verb, server = scope["method"], self._server
        route = _ROUTES[verb].fullmatch(path) if verb in _ROUTES else None
        if route is None:
            code = Code.INVALID_ARGUMENT if path.lower().startswith("/v1/") else Code.NOT_FOUND
            raise RefusalError(code, f"Malformed request: {verb} {path}")
        name, digits, label, method = route.groups()
        wanted, method = (name or "", None if digits is None else int(digits), label), (method or "status").lower()
        with server.request("REST", method, is_limited=verb == "POST") as names:
            names.append(wanted[0])
            if method == "status":
                return _encode(json_methods.status(server.status(*wanted)))
            if method == "metadata":
                return _encode(json_methods.metadata(server.find(*wanted)))
            return await self._supervise(dict(scope["headers"]), receive, method, wanted)

    async def _supervise(self, headers: dict[bytes, bytes], receive: Receive, method: str, wanted: Any) -> bytes:
        """Ends the request when its time is up or its client leaves."""
        timeout, has_body = self._server.settings.timeout, asyncio.Event()
        tasks: list[Any] = [asyncio.create_task(self._call(headers, receive, has_body, method, wanted))]
        try:
            await asyncio.wait(tasks, timeout=min(timeout, _UNWATCHED_SECONDS))
            if not tasks[0].done() and timeout > _UNWATCHED_SECONDS:
                tasks.append(asyncio.create_task(_until_client_leaves(receive, has_body)))
                await asyncio.wait(tasks, timeout=timeout - _UNWATCHED_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if tasks[0].done():
                return bytes(tasks[0].result())
            raise _client_left() if tasks[-1].done() else deadline_error(timeout)
        finally:
            while tasks:
                tasks.pop().cancel()

    async def _call(
        self, headers: dict[bytes, bytes], receive: Receive, has_body: asyncio.Event, method: str, wanted: Any
    ) -> bytes:
        server, most = self._server, self._server.settings.max_request_bytes
        body = await _read_body(headers, receive, most)
        has_body.set()
        if headers.get(b"content-encoding", b"").lower() == b"gzip":
            body = await asyncio.to_thread(_unpacked, body, most)
        servable = server.find(*wanted)
        work = await off_loop(len(body), json_methods.decode, servable, method, body, server.most_decoded_bytes)
        return await server.run(work, len(body), _encode)


def _client_left() -> RefusalError:
    return RefusalError(Code.CANCELLED, "the client has left")


def _too_large(most: int) -> RefusalError:
    return RefusalError(Code.RESOURCE_EXHAUSTED, f"the request has more than {most:,} bytes", http_status=413)


async def _until_client_leaves(receive: Receive, has_body: asyncio.Event) -> None:
    await has_body.wait()
    while (await receive())["type"] != "http.disconnect":
        await asyncio.sleep(_UNWATCHED_SECONDS)


async def _read_body(headers: dict[bytes, bytes], receive: Receive, most: int) -> bytes:
    stated = headers.get(b"content-length", b"")
    if stated.isdigit() and float(stated) > most:
        raise _too_large(most)
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise _client_left()
        body += message.get("body", b"")
        if len(body) > most:
            raise _too_large(most)
        if not message.get("more_body"):
            return bytes(body)


def _unpacked(body: bytes, most: int) -> bytes:
    try:
        unpacked = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(body, most + 1)
    except zlib.error as error:
        raise InvalidArgumentError(f"the request is not gzipped as it says: {error}") from None
    if len(unpacked) > most:
        raise _too_large(most)
    return unpacked
