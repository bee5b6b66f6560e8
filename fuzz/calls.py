"""Trials of the server: damaged REST and gRPC requests, handed to it in this process."""

import asyncio
import functools
import json

from files import damaged, damaged_json
from nodes import LIMITS
from rows import ROWS, example, read_seeds  # noqa: F401

import tailrace.serving
from tailrace.formats.proto.messages import serving_message_class
from tailrace.serving import rpc
from tailrace.serving.proto_methods import REQUESTS

FEATURES = [{key: row[key] for key in ("age", "city", "tags", "ids")} for row in ROWS]
BODIES = [
    ("predict", {"instances": [{"age": [1.5], "code": {"b64": "YQ"}, "count": 2}] * 2}),
    ("predict", {"inputs": {"age": [[1.5], [2]], "code": ["a", "b"], "count": [[1], [2]]}}),
    ("predict", {"signature_name": "ragged", "instances": [["a", "b"], []]}),
    ("predict", {"signature_name": "ragged", "inputs": {"tags": ["a", "b"], "tags_1": [0, 1, 2]}}),
    ("predict", {"signature_name": "sparse", "inputs": {"bag": [[0, 1]], "bag_1": [2.0], "bag_2": [1, 2]}}),
    ("predict", {"signature_name": "parse", "instances": FEATURES}),
    ("classify", {"signature_name": "classify", "examples": FEATURES, "context": {"seen": [1]}}),
    ("regress", {"signature_name": "regress", "examples": FEATURES}),
]


def tensor(key, dtype, sizes, **values):
    return {"key": key, "value": {"dtype": dtype, "tensor_shape": {"dim": [{"size": n} for n in sizes]}, **values}}


def spec(signature=""):
    return {"name": "m", "signature_name": signature}


EXAMPLES = [example(**row) for row in FEATURES]
LISTED = {"example_list": {"examples": EXAMPLES}}
COLUMNS = [
    tensor("age", 1, [2, 1], tensor_content=bytes(8)),
    tensor("code", 7, [2], string_val=[b"a", b"b"]),
    tensor("count", 3, [2, 1], int_val=[1]),
]
TASKS = [{"model_spec": spec(name), "method_name": f"tensorflow/serving/{name}"} for name in ("classify", "regress")]
MESSAGES = [
    ("Predict", {"model_spec": spec(), "inputs": COLUMNS, "output_filter": ["score"]}),
    ("Predict", {"model_spec": spec("parse"), "inputs": [tensor("examples", 7, [2], string_val=EXAMPLES)]}),
    ("Classify", {"model_spec": spec("classify"), "input": LISTED}),
    ("Regress", {"model_spec": spec("regress"), "input": LISTED}),
    ("MultiInference", {"tasks": TASKS, "input": LISTED}),
    ("GetModelMetadata", {"model_spec": spec(), "metadata_field": ["signature_def"]}),
    ("GetModelStatus", {"model_spec": {"name": "m", "version": {"value": 1}}}),
]


@functools.cache
def started(folder, batching):
    return tailrace.serving.app({"m": folder / "model"}, batching=batching, limits=LIMITS), asyncio.new_event_loop()


def trial(chance, folder, show=lambda *_: None):
    from asgi import request

    app, loop = started(folder, chance.random() < 0.5)
    if chance.random() < 0.5:
        method, fields = chance.choice(MESSAGES)
        data = damaged(chance, method, serving_message_class(REQUESTS[method])(**fields).SerializeToString())
        show(method, data)
        loop.run_until_complete(rpc.answer(app._server, method, data, []))
        return
    method, body = chance.choice(BODIES)
    data = json.dumps(body).encode()
    data = damaged_json(chance, data) if chance.random() < 0.7 else damaged(chance, method, data)
    show(method, data)
    status, answer = loop.run_until_complete(request(app, f"/v1/models/m:{method}", data))
    assert status < 500, answer
    if status != 200:
        raise tailrace.InvalidArgumentError(answer["error"])
