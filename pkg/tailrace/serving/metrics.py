"""What a server counts, for Prometheus."""

from functools import cache
from typing import Any

from tailrace.extras import require
from tailrace.serving.status import Code

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    """They have a registry of their own, so that they leave the host's alone."""

    def __init__(self) -> None:
        self._library = library = require("prometheus_client", "serve", "tailrace.serving")
        self._registry = registry = library.CollectorRegistry()
        labels = ["model", "api", "method"]
        requests = library.Counter("tailrace_requests", "Requests that ended", [*labels, "status"], registry=registry)
        seconds = library.Histogram(
            "tailrace_request_seconds",
            "From a request's start to its answer",
            labels,
            registry=registry,
            buckets=_SECONDS,
        )
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)
        sizes = [2**power for power in range(11)]
        self.batches: Any = library.Histogram(
            "tailrace_batch_requests", "Requests that ran as one call", registry=registry, buckets=sizes
        )
        self._open = library.Gauge("tailrace_open_requests", "Requests that have not ended", registry=registry)
        self._versions = library.Gauge("tailrace_model_version", "The newest one served", ["model"], registry=registry)

    def count(self, model: str, api: str, method: str, code: Code, seconds: float) -> None:
        self._requests(model, api, method, code.name).inc()
        self._seconds(model, api, method).observe(seconds)

    def page(self, open_requests: int, versions: dict[str, int]) -> bytes:
        self._open.set(open_requests)
        for model, version in versions.items():
            self._versions.labels(model).set(version)
        return bytes(self._library.generate_latest(self._registry))
