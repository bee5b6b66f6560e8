"""TensorFlow Serving's gRPC API."""

import asyncio
from functools import partial
from typing import Any

from tailrace.extras import require
from tailrace.formats.proto.messages import serving_message_class
from tailrace.serving.proto_methods import PREPARE, REQUESTS, model_spec_of, parse
from tailrace.serving.server import Server, deadline_error, off_loop
from tailrace.serving.status import RefusalError

grpc = require("grpc", "serve", "tailrace serve")

_SERVICES = {"tensorflow.serving.PredictionService": [*PREPARE], "tensorflow.serving.ModelService": ["GetModelStatus"]}


def make_server(server: Server) -> Any:
    """A grpc.aio server, which has no port yet."""
    handlers = [
        grpc.method_handlers_generic_handler(
            service,
            {method: grpc.unary_unary_rpc_method_handler(partial(_handle, server, method)) for method in methods},
        )
        for service, methods in _SERVICES.items()
    ]
    options = [
        ("grpc.max_receive_message_length", min(server.settings.max_request_bytes, 2**31 - 1)),
        ("grpc.so_reuseport", 0),  # or a second server would share the port in silence
    ]
    return grpc.aio.server(handlers=handlers, options=options)


async def _handle(server: Server, method: str, data: bytes, context: Any) -> bytes:
    """gRPC cancels this when the client leaves or its own deadline passes."""
    timeout = server.settings.timeout if context.time_remaining() is None else None
    try:
        with server.request("gRPC", method, is_limited=not method.startswith("Get")) as names:
            try:
                return await asyncio.wait_for(answer(server, method, data, names), timeout)
            except asyncio.TimeoutError:
                raise deadline_error(server.settings.timeout) from None
    except RefusalError as refusal:
        context.set_code(grpc.StatusCode[refusal.code.name])
        context.set_details(str(refusal))
        return b""


async def answer(server: Server, method: str, data: bytes, names: list[str]) -> bytes:
    request = await off_loop(len(data), parse, REQUESTS[method], data)
    spec = model_spec_of(request)
    names.append(spec.name)
    wanted = (spec.name, spec.version.value if spec.HasField("version") else None, spec.version_label or None)
    if method == "GetModelStatus":
        return _status(server.status(*wanted))
    works, response = await off_loop(
        len(data), PREPARE[method], server.find(*wanted), request, server.most_decoded_bytes
    )
    for work in works:
        await server.run(work, len(data), lambda _: None)
    return bytes(response.SerializeToString())


def _status(versions: list[Any]) -> bytes:
    response = serving_message_class("GetModelStatusResponse")()
    for version, state, code, message in versions:
        response.model_version_status.add(
            version=version, state=state, status={"error_code": int(code), "error_message": message}
        )
    return bytes(response.SerializeToString())
