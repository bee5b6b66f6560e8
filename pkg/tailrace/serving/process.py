"""Runs a server as a process of its own: REST on uvicorn and gRPC beside it, until a signal comes."""

import asyncio
import signal
import socket
from contextlib import AsyncExitStack, nullcontext, suppress
from typing import Any

from tailrace.errors import InvalidArgumentError
from tailrace.extras import require
from tailrace.serving import rpc
from tailrace.serving.rest import Application
from tailrace.serving.versions import LOG

uvicorn = require("uvicorn", "serve", "tailrace serve")


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def serve(application: Application, host: str, rest_port: int, grpc_port: int) -> None:
    """A port of 0 turns its API off."""
    run: Any = asyncio.run
    with suppress(ImportError):  # Windows has none
        from uvloop import run
    try:
        run(_serve(application, host, rest_port, grpc_port))
    finally:
        application.close()


async def _serve(application: Application, host: str, rest_port: int, grpc_port: int) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopping.set))
    async with AsyncExitStack() as stack:
        apis = []
        if rest_port:
            listener = stack.enter_context(_listen(host, rest_port))
        if grpc_port:
            server = rpc.make_server(application._server)
            try:
                server.add_insecure_port(_address(host, grpc_port))
            except RuntimeError:
                raise InvalidArgumentError(f"cannot listen on {_address(host, grpc_port)} for gRPC") from None
            await server.start()
            LOG.info("gRPC is at %s", _address(host, grpc_port))
            apis.append(_stop_grpc(server, stopping, application._server.settings.timeout))
        if rest_port:
            LOG.info("REST is at http://%s/v1/models/", _address(host, rest_port))
            apis.append(_serve_rest(application, listener, stopping))
        await asyncio.gather(*apis)
    LOG.info("stopped")


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InvalidArgumentError(f"cannot listen on {_address(host, port)} for REST: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _stop_grpc(server: Any, stopping: asyncio.Event, grace: float) -> None:
    await stopping.wait()
    await server.stop(grace)


async def _serve_rest(application: Application, listener: socket.socket, stopping: asyncio.Event) -> None:
    grace = int(application._server.settings.timeout) + 1
    options = {"log_config": None, "access_log": False, "lifespan": "off", "ws": "none", "proxy_headers": False}
    server = uvicorn.Server(
        uvicorn.Config(application, timeout_graceful_shutdown=grace, timeout_keep_alive=75, **options)
    )
    server.capture_signals = nullcontext  # they stop both APIs

    async def stop() -> None:
        await stopping.wait()
        server.should_exit = True

    await asyncio.gather(server.serve([listener]), stop())
