"""`tailrace serve` on models that TensorFlow exports, called with the real client, tensorflow-serving-api."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import tensorflow as tf
from tensorflow_serving.apis import (
    classification_pb2,
    get_model_metadata_pb2,
    get_model_status_pb2,
    inference_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_log_pb2,
    prediction_service_pb2_grpc,
    regression_pb2,
)
from tensorflow_serving.config import model_server_config_pb2

from servers import serving

v1 = tf.compat.v1
EXAMPLES = {"example_list": {"examples": [{"features": {"feature": {"x": {"float_list": {"value": [3]}}}}}]}}


def spec(signature="", **fields):
    return {"name": "m", "signature_name": signature, **fields}


def predict_request(**fields):
    return predict_pb2.PredictRequest(model_spec=spec(**fields), inputs={"x": tf.make_tensor_proto([3.0])})


def export(base, version):
    """It multiplies by its version's number."""
    with tf.Graph().as_default(), v1.Session() as session:
        x, examples = v1.placeholder(tf.float32, [None]), v1.placeholder(tf.string, [None])
        gain = v1.Variable(float(version))
        value = tf.io.parse_example(examples, {"x": tf.io.FixedLenFeature([1], tf.float32)})["x"] * gain
        classes = tf.tile([["up", "down"]], [tf.shape(value)[0], 1])
        signatures = {
            "serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": x * gain}),
            "classify": v1.saved_model.classification_signature_def(examples, classes, tf.concat([value, -value], 1)),
            "regress": v1.saved_model.regression_signature_def(examples, value),
        }
        session.run(gain.initializer)
        builder = v1.saved_model.Builder(str(base / str(version)))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()
    (base / str(version) / "assets.extra").mkdir()
    with tf.io.TFRecordWriter(str(base / str(version) / "assets.extra" / "tf_serving_warmup_requests")) as writer:
        writer.write(prediction_log_pb2.PredictionLog(predict_log={"request": predict_request()}).SerializeToString())
    return signatures


def ask_everything(channel, signatures):
    """The versions that answered."""
    stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
    predicted = stub.Predict(predict_request(), 30)
    assert tf.make_ndarray(predicted.outputs["y"]).tolist() == [3 * predicted.model_spec.version.value]

    classified = stub.Classify(
        classification_pb2.ClassificationRequest(model_spec=spec("classify"), input=EXAMPLES), 30
    )
    value = 3 * classified.model_spec.version.value
    (row,) = classified.result.classifications
    assert [(each.label, each.score) for each in row.classes] == [("up", value), ("down", -value)]

    regressed = stub.Regress(regression_pb2.RegressionRequest(model_spec=spec("regress"), input=EXAMPLES), 30)
    assert [each.value for each in regressed.result.regressions] == [3 * regressed.model_spec.version.value]

    tasks = [
        {"model_spec": spec(name), "method_name": f"tensorflow/serving/{name}"} for name in ("classify", "regress")
    ]
    one, other = stub.MultiInference(inference_pb2.MultiInferenceRequest(tasks=tasks, input=EXAMPLES), 30).results
    assert one.classification_result.classifications[0].classes[0].score == other.regression_result.regressions[0].value

    request = get_model_metadata_pb2.GetModelMetadataRequest(model_spec=spec(), metadata_field=["signature_def"])
    described = get_model_metadata_pb2.SignatureDefMap()
    assert stub.GetModelMetadata(request, 30).metadata["signature_def"].Unpack(described)
    assert dict(described.signature_def) == signatures

    assert "AVAILABLE" in states(channel).values()
    return {answer.model_spec.version.value for answer in (predicted, classified, regressed)}


def states(channel):
    request = get_model_status_pb2.GetModelStatusRequest(model_spec=spec())
    answer = model_service_pb2_grpc.ModelServiceStub(channel).GetModelStatus(request, 30)
    name = get_model_status_pb2.ModelVersionStatus.State.Name
    return {each.version: name(each.state) for each in answer.model_version_status}


@pytest.mark.parametrize("batching", ["true", "false"])
def test_every_method_through_a_change_of_version(tmp_path, batching):
    signatures, has_ended = export(tmp_path, 1), threading.Event()
    flags = ["--model_name=m", f"--model_base_path={tmp_path}", f"--enable_batching={batching}"]
    with serving(*flags) as server, grpc.insecure_channel(server.target) as channel, ThreadPoolExecutor(8) as pool:

        def client():
            rounds = itertools.takewhile(lambda _: not has_ended.is_set(), range(10_000))
            return set().union(*(ask_everything(channel, signatures) for _ in rounds))

        clients = [pool.submit(client) for _ in range(8)]
        export(tmp_path, 2)
        for _ in range(300):
            if states(channel).get(1) == "END":
                break
            time.sleep(0.1)
        time.sleep(0.5)
        has_ended.set()
        assert [each.result() for each in clients] == [{1, 2}] * 8
        assert states(channel) == {2: "AVAILABLE", 1: "END"}


def test_a_config_file_with_labels_and_the_codes_of_errors(tmp_path):
    for version in (1, 2):
        export(tmp_path / "m", version)
    model = {"name": "m", "base_path": str(tmp_path / "m"), "model_platform": "tensorflow"}
    model |= {"model_version_policy": {"specific": {"versions": [1, 2]}}, "version_labels": {"stable": 1}}
    (tmp_path / "config").write_text(
        str(model_server_config_pb2.ModelServerConfig(model_config_list={"config": [model]}))
    )
    with (
        serving(f"--model_config_file={tmp_path / 'config'}") as server,
        grpc.insecure_channel(server.target) as channel,
    ):
        stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
        assert stub.Predict(predict_request(version_label="stable"), 30).outputs["y"].float_val == [3]
        with pytest.raises(grpc.RpcError) as refusal:
            stub.Predict(predict_request(version={"value": 3}), 30)
        assert refusal.value.code() == grpc.StatusCode.NOT_FOUND
