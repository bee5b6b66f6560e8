import gc
import shutil
import weakref

import pytest

import tailrace
from asgi import ask
from checkpoint_files import write_saved_model
from table_models import tfrecord, write_table_model
from tailrace.formats.proto.messages import serving_message_class
from tailrace.serving import Versions, app
from tailrace.serving.config import read_models


def serve(source):
    return app({"m": source}, poll_seconds=0)


def look(served, times=2):
    for _ in range(times):
        served._server.models["m"].refresh()


def weight(served, which=""):
    status, answer = ask(served, f"/v1/models/m{which}:predict", {"signature_name": "number", "instances": [1]})
    return answer["predictions"][0][0] if status == 200 else status


def states(served):
    listed = ask(served, "/v1/models/m")[1]["model_version_status"]
    return {int(each["version"]): (each["state"], each["status"]["error_code"]) for each in listed}


def test_a_new_version_takes_over_once_it_is_still_and_the_old_one_is_freed(tmp_path):
    served = serve(write_table_model(tmp_path / "1", 1).parent)
    gc.disable()
    try:
        old = weakref.ref(served._server.find("m", None, None).model._runner)
        assert weight(served) == 1
        assert ask(served, "/v1/models/m:predict", {"instances": [{"age": "bad"}]})[0] == 400
        write_table_model(tmp_path / "0010", 10)
        look(served, 1)
        assert weight(served) == 1
        look(served, 1)
        assert (weight(served), weight(served, "/versions/1"), old()) == (10, 404, None)
    finally:
        gc.enable()
    assert states(served) == {10: ("AVAILABLE", "OK"), 1: ("END", "OK")}
    shutil.rmtree(tmp_path / "0010")
    look(served)
    assert weight(served) == 1


@pytest.mark.parametrize("name", ["saved_model.pb", "variables/variables.data-00000-of-00001", "assets/words.txt"])
def test_a_half_copied_version_leaves_the_old_one_serving(tmp_path, name):
    served, path = serve(write_table_model(tmp_path / "1", 1).parent), write_saved_model(tmp_path / "2") / name
    whole = path.read_bytes()
    path.unlink() if name.startswith("assets") else path.write_bytes(whole[: len(whole) // 2])
    look(served)
    assert weight(served) == 1 and states(served)[2][0] == "END" and states(served)[2][1] != "OK"
    assert weight(serve(tmp_path)) == 1
    path.write_bytes(whole)
    look(served)
    assert ask(served, "/v1/models/m:predict", {"instances": ["dog"]}) == (200, {"predictions": [2]})


def test_a_start_needs_a_version_that_works_or_none_at_all(tmp_path):
    served = serve(tmp_path)
    assert weight(served) == 404
    (tmp_path / "3").mkdir()
    with pytest.raises(tailrace.ModelFormatError, match=r"no version of 'm' can be served.*holds no model"):
        serve(tmp_path)
    write_table_model(tmp_path / "3", 3)
    look(served)
    assert weight(served) == 3


@pytest.mark.parametrize(
    ("policy", "weights"),
    [
        ("", [404, 404, 3]),
        ("model_version_policy { latest { num_versions: 2 } }", [404, 2, 3]),
        ("model_version_policy: { all: {} }", [1, 2, 3]),
        ("model_version_policy { specific { versions: 1 versions: 2 } }", [1, 2, 404]),
    ],
)
def test_policies_and_labels(tmp_path, policy, weights):
    for number in (1, 2, 3):
        write_table_model(tmp_path / str(number), number)
    labels = "version_labels { key: 'stable' value: 2 }"
    config = f"model_config_list {{\r\n config {{ name: 'm' base_path: {str(tmp_path)!r} {policy} {labels} }} }}"
    (tmp_path / "models.config").write_text(config, "utf-8-sig")
    served = app(read_models(tmp_path / "models.config"), poll_seconds=0)
    assert [weight(served, f"/versions/{number}") for number in (1, 2, 3)] == weights
    assert (weight(served, "/labels/stable"), weight(served)) == (weights[1], max(set(weights) - {404}))


def write_warmup(folder, step):
    request = serving_message_class("PredictRequest")(model_spec={"signature_name": "count"})
    request.inputs.add(key="step", value=step)
    log = serving_message_class("PredictionLog")(predict_log={"request": request.SerializeToString()})
    (folder / "assets.extra").mkdir()
    (folder / "assets.extra" / "tf_serving_warmup_requests").write_bytes(tfrecord([log.SerializeToString()] * 2))


def test_a_version_is_warmed_up_and_must_survive_that(tmp_path):
    write_warmup(write_saved_model(tmp_path / "1"), {"dtype": 1, "float_val": [3]})
    write_warmup(write_saved_model(tmp_path / "2"), {"dtype": 7, "string_val": [b"x"]})
    served = serve(Versions(tmp_path))
    assert ask(served, "/v1/models/m:predict", {"signature_name": "count", "inputs": 0}) == (200, {"outputs": 16})
    assert states(served) == {2: ("END", "INVALID_ARGUMENT"), 1: ("AVAILABLE", "OK")}
