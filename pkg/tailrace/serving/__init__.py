"""Serve models to TensorFlow Serving's clients."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tailrace.serving.settings import Batching, Settings, Versions

if TYPE_CHECKING:
    from tailrace.serving.rest import Application

__all__ = ["Batching", "Versions", "app"]


def app(
    models: Mapping[str, Any],
    *,
    batching: Batching | bool = False,
    timeout: float = 30.0,
    poll_seconds: float = 1.0,
    max_request_bytes: int = 64 << 20,
    max_requests: int = 1024,
    **load_options: Any,
) -> "Application":
    """An ASGI application with TensorFlow Serving's REST API. It needs the extra `serve`.

    Each of `models` is a Model, a source for `load`, a folder of numbered versions, or a `Versions`. Such folders are
    looked at every `poll_seconds`, unless that is 0. A request has `timeout` seconds. One that is larger than
    `max_request_bytes`, or that comes while `max_requests` are open, is refused. Other keywords are those of `load`.
    """
    from tailrace.serving.rest import Application
    from tailrace.serving.server import Server

    chosen = Batching() if batching is True else batching or None
    return Application(
        Server(models, Settings(chosen, timeout, poll_seconds, max_request_bytes, max_requests), load_options)
    )
