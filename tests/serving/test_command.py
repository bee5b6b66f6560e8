"""`tailrace serve` as a process, with plain grpcio and HTTP."""

import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

from servers import serving
from table_models import example, write_table_model
from tailrace.cli import main
from tailrace.formats.proto.messages import as_dict
from tailrace.formats.proto.messages import serving_message_class as message
from tailrace.serving.proto_methods import REQUESTS

RESPONSES = {"Classify": "ClassificationResponse", "Regress": "RegressionResponse"}
NUMBER = {"signature_name": "number", "instances": [1]}


def call(channel, method, timeout=60, **fields):
    service = "ModelService" if method == "GetModelStatus" else "PredictionService"
    data = channel.unary_unary(f"/tensorflow.serving.{service}/{method}")(
        message(REQUESTS[method])(**fields).SerializeToString(), timeout=timeout
    )
    return message(RESPONSES.get(method, f"{method}Response")).FromString(data)


def connect(server):
    return grpc.insecure_channel(server.target, [("grpc.enable_http_proxy", 0)])


def spec(signature="", **fields):
    return {"name": "m", "signature_name": signature, **fields}


def tensor(key, *sizes, **fields):
    return {"key": key, "value": {"tensor_shape": {"dim": [{"size": size} for size in sizes]}, **fields}}


AGE = tensor("age", 2, 1, dtype=1, tensor_content=np.float32([1, 2]).tobytes())
EXAMPLES = {"example_list_with_context": {"examples": [b"", example(age=3.0)], "context": example(age=1.0)}}


@pytest.fixture(scope="module")
def channel(tmp_path_factory):
    folder = write_table_model(tmp_path_factory.mktemp("model") / "5").parent
    with serving(f"--model_base_path={folder}", "--model_name=m", "--max_request_bytes=100000") as server:
        assert "127.0.0.1" in server.log
        with connect(server) as channel:
            yield channel


def test_predict(channel):
    inputs = [AGE, tensor("code", 2, dtype=7, string_val=[b"a", b"\xff"]), tensor("count", 2, 1, dtype=3, int_val=[7])]
    response = call(channel, "Predict", model_spec=spec(), inputs=inputs)
    outputs = as_dict(response.outputs)
    assert (outputs["score"].float_val, outputs["echo"].string_val) == ([9, 11], [b"a", b"\xff"])
    assert [dim.size for dim in outputs["pair"].tensor_shape.dim] == [2, 2]
    assert (response.model_spec.version.value, response.model_spec.signature_name) == (5, "serving_default")
    filtered = call(
        channel, "Predict", model_spec=spec(version={"value": 5}), inputs=inputs[1:2], output_filter=["echo"]
    )
    assert list(as_dict(filtered.outputs)) == ["echo"]


def test_classify_regress_and_both(channel):
    classified = call(channel, "Classify", model_spec=spec("classify"), input=EXAMPLES).result
    assert [(each.label, each.score) for each in classified.classifications[1].classes] == [("6", 6), ("-6", -6)]
    regressed = call(channel, "Regress", model_spec=spec("regress"), input=EXAMPLES).result
    assert [each.value for each in regressed.regressions] == [2, 6]
    tasks = [
        {"model_spec": spec(name), "method_name": f"tensorflow/serving/{name}"} for name in ("classify", "regress")
    ]
    first, second = call(channel, "MultiInference", tasks=tasks, input=EXAMPLES).results
    assert (first.classification_result, second.regression_result) == (classified, regressed)


def test_metadata_and_status(channel):
    packed = call(channel, "GetModelMetadata", model_spec=spec(), metadata_field=["signature_def"]).metadata[0].value
    age = as_dict(as_dict(message("SignatureDefMap").FromString(packed.value).signature_def)["number"].inputs)["age"]
    assert (age.name, age.dtype, [dim.size for dim in age.tensor_shape.dim]) == ("age:0", 1, [-1, 1])
    (status,) = call(channel, "GetModelStatus", model_spec=spec()).model_version_status
    assert (status.version, status.state, status.status.error_code) == (5, 30, 0)


@pytest.mark.parametrize(
    ("method", "fields", "code"),
    [
        ("Predict", {"model_spec": {"name": "x"}}, "NOT_FOUND"),
        ("Predict", {"model_spec": spec(version={"value": 0})}, "NOT_FOUND"),
        ("Predict", {}, "INVALID_ARGUMENT"),
        ("Predict", {"model_spec": spec("x")}, "FAILED_PRECONDITION"),
        ("Predict", {"model_spec": spec("number"), "inputs": [AGE], "output_filter": ["x"]}, "INVALID_ARGUMENT"),
        ("Predict", {"model_spec": spec("number"), "inputs": [tensor("age", -1, 1, dtype=1)]}, "INVALID_ARGUMENT"),
        ("Predict", {"model_spec": spec("number"), "inputs": [tensor("age", 1, 1, dtype=20)]}, "INVALID_ARGUMENT"),
        (
            "Predict",
            {"model_spec": spec(), "inputs": [tensor("age", 1, dtype=1, tensor_content=b"a")]},
            "INVALID_ARGUMENT",
        ),
        ("Predict", {"model_spec": spec("number"), "inputs": [tensor("age", 2**40, 1, dtype=1)]}, "RESOURCE_EXHAUSTED"),
        ("Predict", {"model_spec": spec("x" * 100_000)}, "RESOURCE_EXHAUSTED"),
        ("Regress", {"model_spec": spec("regress")}, "INVALID_ARGUMENT"),
        ("MultiInference", {}, "INVALID_ARGUMENT"),
        ("GetModelMetadata", {"model_spec": spec()}, "INVALID_ARGUMENT"),
        ("GetModelStatus", {"model_spec": spec(version={"value": 4})}, "NOT_FOUND"),
    ],
)
def test_status_codes(channel, method, fields, code):
    with pytest.raises(grpc.RpcError) as raised:
        call(channel, method, **fields)
    assert raised.value.code().name == code


def test_no_request_fails_while_the_version_changes(tmp_path):
    def by_rest():
        status, answer = server.ask("/v1/models/m:predict", NUMBER)
        assert status == 200
        return answer["predictions"][0][0]

    def by_grpc():
        return call(channel, "Predict", model_spec=spec("number"), inputs=[AGE]).outputs[0].value.float_val[0]

    def until_changed(ask):
        seen, end = [ask()], time.monotonic() + 60
        started.wait()
        while seen[-1] != 2 and time.monotonic() < end:
            seen.append(ask())
        return set(seen)

    write_table_model(tmp_path / "1", 1)
    (tmp_path / "batching").write_text("max_batch_size { value: 8 } batch_timeout_micros { value: 500 }")
    words = ["--enable_batching=true", f"--batching_parameters_file={tmp_path / 'batching'}", "--model_name=m"]
    started = threading.Barrier(5, timeout=60)
    with serving(*words, "--file_system_poll_wait_seconds=0.05", tmp_path) as server, connect(server) as channel:
        with ThreadPoolExecutor(4) as clients:
            seen = clients.map(until_changed, [by_rest, by_grpc] * 2)
            started.wait()
            write_table_model(tmp_path / "2", 2)
        assert list(seen) == [{1, 2}] * 4


SLOW = """
import time, tailrace
def slow(node):
    print("in", flush=True)
    time.sleep(1)
    return node.inputs[0]
tailrace.register_op("Mul", slow)
"""


def slow_server(folder, *words):
    (folder / "slow.py").write_text(SLOW)
    return serving(write_table_model(folder / "model"), "--model_name=m", "--plugin", folder / "slow.py", *words)


def test_sigterm_finishes_the_requests_in_flight(tmp_path):
    with slow_server(tmp_path) as server, connect(server) as channel, ThreadPoolExecutor(2) as clients:
        rest = clients.submit(server.ask, "/v1/models/m:predict", NUMBER)
        rpc = clients.submit(call, channel, "Predict", model_spec=spec("number"), inputs=[AGE])
        entered = ""
        while entered.count("in") < 2:
            entered += server.process.stdout.readline()
        server.process.send_signal(signal.SIGTERM)
        assert rest.result() == (200, {"predictions": [[1]]})
        assert rpc.result().outputs[0].value.float_val == [1, 2]
        assert server.process.wait(60) == 0


def test_each_api_has_the_deadline(tmp_path):
    with slow_server(tmp_path, "--rest_api_timeout_in_ms=100") as server, connect(server) as channel:
        assert server.ask("/v1/models/m:predict", NUMBER)[0] == 504
        with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
            call(channel, "Predict", None, model_spec=spec("number"), inputs=[AGE])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "give MODEL"),
        ("--model_base_path=missing", "missing"),
        ("--model_config_file=bad", "bad cannot be read as a ModelServerConfig: 1:"),
        ("model --batching_parameters_file=bad", "needs --enable_batching"),
    ],
)
def test_a_bad_start(tmp_path, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    (tmp_path / "bad").write_text("model_config_list { confg {} }")
    assert main(["serve", *words.split()]) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("option", ["--port", "--rest_api_port"])
def test_a_port_that_is_taken(tmp_path, option):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(AssertionError, match="cannot listen on"):
        serving(write_table_model(tmp_path), f"{option}={taken.getsockname()[1]}").__enter__()
