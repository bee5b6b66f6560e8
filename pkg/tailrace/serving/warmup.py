"""Runs the requests that a version brings with it, before it takes any from a client."""

import os
from itertools import islice

from tailrace.errors import InvalidArgumentError, TailraceError
from tailrace.formats.records import LARGEST_RECORD, read_records
from tailrace.serving.proto_methods import PREPARE, REQUESTS, parse
from tailrace.serving.servable import Servable

_MOST_REQUESTS = 1000  # as in TensorFlow Serving
_METHODS = {
    "predict_log": "Predict",
    "classify_log": "Classify",
    "regress_log": "Regress",
    "multi_inference_log": "MultiInference",
}


def warm_up(servable: Servable, folder: str, timeout: float) -> None:
    path = os.path.join(folder, "assets.extra", "tf_serving_warmup_requests")
    if not os.path.isfile(path):
        return
    with open(path, "rb") as file:
        for number, record in enumerate(islice(read_records(file, path), _MOST_REQUESTS), 1):
            try:
                _run(servable, record, timeout)
            except TailraceError as error:
                raise InvalidArgumentError(f"{path}, record {number}: {error}") from None


def _run(servable: Servable, record: bytes, timeout: float) -> None:
    log = parse("PredictionLog", record)
    kind = log.WhichOneof("log_type")
    if kind is None:
        raise InvalidArgumentError(f"it is none of {list(_METHODS)}")
    request = parse(REQUESTS[_METHODS[kind]], getattr(log, kind).request)
    for work in PREPARE[_METHODS[kind]](servable, request, LARGEST_RECORD)[0]:
        work.finish(work.signature(work.feeds, timeout=timeout))
