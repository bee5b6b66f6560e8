import asyncio
import gzip
import json
import logging
import threading
from pathlib import Path

import numpy as np
import pytest

import tailrace
from asgi import ask, request
from checkpoint_files import node
from keras_files import KerasModel
from table_models import write_table_model
from tailrace.serving import Batching, app

MODEL = "/v1/models/m"
PREDICT = f"{MODEL}:predict"
ROW = {"age": [1.5], "code": "a", "count": [1]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_table_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module", params=[False, True], ids=["alone", "batching"])
def served(folder, request):
    return app({"m": folder}, batching=request.param)


@pytest.mark.parametrize(
    ("method", "body", "answer"),
    [
        ("predict", {"instances": [ROW]}, {"predictions": [{"echo": "a", "pair": [1.5, 1], "score": [4]}]}),
        ("predict", {"signature_name": "number", "instances": [0.1, 2]}, {"predictions": [[0.2], [4]]}),
        ("predict", {"signature_name": "number", "inputs": {"age": [[1]], "extra": 3}}, {"outputs": [[2]]}),
        ("predict", {"signature_name": "total", "inputs": [[1], [2]]}, {"outputs": [3]}),
        (
            "predict",
            {"signature_name": "text", "inputs": [{"b64": "YQ"}, {"b64": "/w=="}]},
            {"outputs": ["a", {"b64": "/w=="}]},
        ),
        ("predict", {"signature_name": "ragged", "instances": [["a", "b"], []]}, {"predictions": ["ab", ""]}),
        ("predict", {"signature_name": "regress", "instances": [{"age": 2}]}, {"predictions": [[4]]}),
        (
            "regress",
            {"signature_name": "regress", "context": {"age": 1}, "examples": [{}, {"age": [2.5]}]},
            {"results": [2, 5]},
        ),
        ("classify", {"signature_name": "classify", "examples": [{"age": 1.0}]}, {"results": [[["2", 2], ["-2", -2]]]}),
    ],
)
def test_answers(served, method, body, answer):
    assert ask(served, f"{MODEL}:{method}", body) == (200, answer)
    assert ask(served, f"{MODEL}/versions/1:{method}", body) == (200, answer)


def test_status_and_metadata(served):
    fine = {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    assert ask(served, MODEL) == (200, {"model_version_status": [fine]})
    _, metadata = ask(served, f"{MODEL}/metadata")
    assert metadata["model_spec"] == {"name": "m", "signature_name": "", "version": "1"}
    signature = metadata["metadata"]["signature_def"]["signature_def"]["regress"]
    shape = {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False}
    assert signature["inputs"] == {"examples": {"dtype": "DT_STRING", "tensor_shape": shape, "name": "examples:0"}}
    assert signature["method_name"] == "tensorflow/serving/regress"


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/v1/models/x:predict", {}, 404, "Servable not found for request: Latest(x)"),
        (f"{MODEL}/versions/7:predict", {}, 404, "Servable not found for request: Specific(m, 7)"),
        (f"{MODEL}/labels/x:predict", {}, 400, "Unrecognized servable version label: x"),
        ("/v1/models/x", None, 404, "Could not find any versions of model x"),
        (f"{MODEL}/versions/7", None, 404, "Could not find version 7 of model m"),
        ("/v1/models", None, 400, "Missing model name"),
        (PREDICT, None, 400, f"Malformed request: GET {PREDICT}"),
        ("/other", None, 404, "Malformed"),
        (PREDICT, b"{", 400, "not valid JSON"),
        (PREDICT, b"\xff", 400, "not JSON"),
        (PREDICT, b"[" * 100_000, 400, "not JSON"),
        (PREDICT, {"instances": [ROW], "inputs": ROW}, 400, "either"),
        (PREDICT, {"instances": []}, 400, "not empty"),
        (PREDICT, {"instances": [{**ROW, "age": ["x"]}]}, 400, "'age'"),
        (PREDICT, {"instances": [{**ROW, "code": 1}]}, 400, "'code'"),
        (PREDICT, {"instances": [{**ROW, "code": "\ud800"}]}, 400, "'code'"),
        (PREDICT, {"instances": [{**ROW, "scaled": 1}]}, 400, "no input 'scaled'"),
        (PREDICT, {"inputs": {"age": [[1]]}}, 400, "need a value"),
        (PREDICT, {"signature_name": "x", "inputs": 1}, 400, '"x" not found in signature def'),
        (f"{MODEL}:classify", {"examples": [{}]}, 400, "serialised examples"),
        (f"{MODEL}:classify", {"signature_name": "regress", "examples": [{"age": 1}]}, 400, "classes or scores"),
        (f"{MODEL}:regress", {"signature_name": "regress", "examples": [{"age": [1, "a"]}]}, 400, "'age'"),
        (f"{MODEL}:regress", {"signature_name": "regress", "examples": []}, 400, "Input is empty"),
    ],
    ids=lambda _: "",
)
def test_refusals(served, path, body, status, message):
    code, answer = ask(served, path, body)
    assert (code, list(answer)) == (status, ["error"]) and message in answer["error"]


def test_the_size_of_a_body_is_limited(folder):
    served, body = app({"m": folder}, max_request_bytes=300), json.dumps({"instances": [ROW]}).encode()
    packed = [(b"content-encoding", b"gzip")]
    assert ask(served, PREDICT, gzip.compress(body), headers=packed)[0] == 200
    assert ask(served, PREDICT, body + b" " * 300)[0] == 413
    assert ask(served, PREDICT, gzip.compress(body + b" " * 9999), headers=packed)[0] == 413
    assert ask(served, PREDICT, body, headers=[(b"content-length", b"301")])[0] == 413


def test_other_formats_and_loaded_models():
    keras, digits = KerasModel("3.16.0"), Path(__file__).parents[2] / "examples" / "digits"
    loaded = keras.load(keras.add("Activation", keras.input("x", (None, 2), "float32"), activation="relu"))
    served = tailrace.serving.app({"m": loaded, "digits": digits / "model"})
    assert ask(served, PREDICT, {"instances": [[1, -1]]}) == (200, {"predictions": [[1, 0]]})
    _, answer = ask(served, "/v1/models/digits:predict", {"inputs": np.load(digits / "images.npy").tolist()})
    assert answer["outputs"]["digit"] == np.load(digits / "labels.npy").tolist()


class Gate:
    """A model whose first op waits to be let through, and refuses negative numbers. The second notes that it ran."""

    def __init__(self):
        self.entered, self.opened, self.sizes, self.passed = threading.Semaphore(0), threading.Event(), [], []
        shape = "shape { dim { size: -1 } }"
        text = (
            node("x", "Placeholder", dtype="type: DT_FLOAT", shape=shape)
            + node("w", "Wait", "x")
            + node("y", "Note", "w")
        )
        self.model = tailrace.load({"graph.pbtxt": text.encode()}, ops={"Wait": self.wait, "Note": self.note})

    def wait(self, node):
        self.sizes.append(len(node.inputs[0]))
        self.entered.release()
        assert self.opened.wait(60) and (node.inputs[0] >= 0).all()
        return node.inputs[0]

    def note(self, node):
        self.passed += node.inputs[0].tolist()
        return node.inputs[0]

    async def start(self, served, values, **options):
        """The first request is in the model, and the others have come."""
        tasks = []
        for value in values:
            tasks.append(asyncio.create_task(request(served, PREDICT, {"instances": [value]}, **options)))
            if len(tasks) == 1:
                await asyncio.to_thread(self.entered.acquire)
        for _ in range(10):
            await asyncio.sleep(0)
        return tasks

    async def finish(self, tasks):
        self.opened.set()
        return await asyncio.gather(*tasks)


@pytest.mark.parametrize(("values", "sizes"), [([0, 1, 2, 3, 4], [1, 3, 1]), ([0, 1, -2, 3], [1, 3, 1, 1, 1])])
def test_requests_are_joined_and_a_bad_one_fails_alone(values, sizes):
    async def main():
        return await gate.finish(await gate.start(served, values))

    gate = Gate()
    served = app({"m": gate.model}, batching=Batching(max_rows=3, threads=1))
    for value, (status, answer) in zip(values, asyncio.run(main())):
        assert (status, answer.get("predictions")) == ((200, [value]) if value >= 0 else (400, None))
    assert gate.sizes == sizes


def test_a_batch_waits_until_it_is_full():
    async def main():
        return await asyncio.gather(*(request(served, PREDICT, {"instances": [value]}) for value in range(3)))

    gate = Gate()
    gate.opened.set()
    served = app({"m": gate.model}, batching=Batching(max_rows=3, wait_seconds=60))
    assert [answer["predictions"] for _, answer in asyncio.run(main())] == [[0], [1], [2]]
    assert gate.sizes == [3]


@pytest.mark.parametrize("options", [{"max_requests": 2}, {"batching": Batching(1, max_batches=1, threads=1)}])
def test_a_full_queue_refuses_at_once(options):
    async def main():
        tasks = await gate.start(served, [0, 1])
        assert (await request(served, PREDICT, {"instances": [2]}))[0] == 503
        assert (await request(served, MODEL))[0] == 200
        assert [status for status, _ in await gate.finish(tasks)] == [200, 200]

    gate = Gate()
    served = app({"m": gate.model}, **options)
    asyncio.run(main())


@pytest.mark.parametrize("status", [504, 499])
def test_a_call_is_stopped_by_its_deadline_or_when_its_client_leaves(status):
    async def main():
        leaves = asyncio.Event()
        tasks = await gate.start(served, [0, 1], leaves=leaves)
        if status == 499:
            leaves.set()
        assert [code for code, _ in await asyncio.gather(*tasks)] == [status] * 2
        await asyncio.sleep(0.01)
        gate.opened.set()
        assert await request(served, PREDICT, {"instances": [2]}) == (200, {"predictions": [2]})

    gate = Gate()
    served = app({"m": gate.model}, batching=Batching(threads=1), timeout=1 if status == 504 else 60)
    asyncio.run(main())
    assert (gate.sizes, gate.passed) == ([1, 1], [2])


def test_metrics_and_logs_keep_a_clients_text_as_text(folder, caplog):
    served = app({"m": folder})
    caplog.clear()
    with caplog.at_level(logging.INFO, "tailrace.serving"):
        ask(served, PREDICT, {"instances": [ROW]})
        ask(served, "/v1/models/a\n\x1b[2J:predict", {})
        ask(served, PREDICT, {"signature_name": "a\nERROR", "inputs": 1})
    assert len(caplog.messages) == 2 and all(message.isprintable() for message in caplog.messages)
    lines = ask(served, "/monitoring/prometheus/metrics")[1].splitlines()
    assert 'tailrace_requests_total{api="REST",method="predict",model="m",status="OK"} 1.0' in lines
    assert 'tailrace_requests_total{api="REST",method="predict",model="",status="NOT_FOUND"} 1.0' in lines
    assert 'tailrace_model_version{model="m"} 1.0' in lines


@pytest.mark.parametrize("options", [{"timeout": 0}, {"max_requests": None}, {"batching": Batching(max_rows=-1)}])
def test_bad_settings(folder, options):
    with pytest.raises(tailrace.InvalidArgumentError, match="must be a positive number"):
        app({"m": folder}, **options)
