import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tailrace
from keras_files import KerasModel
from tailrace.cli import main

KERNEL = np.float32([[1, 0], [0, 0], [0, 1]])


@pytest.fixture(autouse=True)
def classifier(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = KerasModel("2.4.0")
    pooled = model.add("GlobalAveragePooling2D", model.input("image", (None, 4, 4, 3)), name="pool")
    scores = model.add("Dense", pooled, name="scores", units=2, use_bias=False, weights=[KERNEL])
    Path("keras_model.h5").write_bytes(model.h5(scores))
    Image.new("RGB", (8, 8), "blue").save("sky.png")


def classes(capsys, model):
    assert main(["run", model, "--input", "sky.png", "--scale=-1,1", "--labels", "labels.txt"]) == 0
    return [line.split(None, 1) for line in capsys.readouterr().out.splitlines()]


def test_labels_come_from_the_archive(capsys):
    with zipfile.ZipFile("converted_keras.zip", "w") as archive:
        archive.write("keras_model.h5")
        archive.writestr("labels.txt", "\ufeff0 Red thing\r\n1 Blue thing\r\n")
    assert classes(capsys, "converted_keras.zip") == [["1.0000", "Blue thing"], ["-1.0000", "Red thing"]]


def test_numbers_that_do_not_count_from_zero_stay_in_labels(capsys):
    Path("labels.txt").write_text("1 euro\n2 euros\n")
    assert [label for _, label in classes(capsys, "keras_model.h5")] == ["2 euros", "1 euro"]


def test_layers_are_fed_fetched_and_profiled_by_name():
    model, image = tailrace.load("keras_model.h5"), np.ones((1, 4, 4, 3), np.float32)
    assert model.execute({"image": image}, "pool").tolist() == [[1, 1, 1]]
    assert model.execute({"pool": [[1, 2, 3]]}, "scores").tolist() == [[1, 3]]
    assert {step.name.split("/")[0] for step in model.profile(image).steps} == {"pool", "scores"}


def test_inspect_lists_the_layers(capsys):
    assert main(["inspect", "keras_model.h5"]) == 0
    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "scores Dense float32[?, 2] 6 pool" in rows
    assert "total 6" in rows


def test_inspect_shows_a_skeleton_for_each_custom_class(capsys):
    model = KerasModel()
    scaled = model.add("Scale", model.input("x", (None, 3)), offset="a\nb", weights=[KERNEL])
    y = model.add("Lambda", model.add("Lambda", scaled, name="first"), name="second")
    Path("custom.h5").write_bytes(model.h5(y))
    assert main(["inspect", "custom.h5", "--json"]) == 0
    skeletons = {op: about["skeleton"] for op, about in json.loads(capsys.readouterr().out)["missing_ops"].items()}
    assert "'offset': 'a\\nb'" in skeletons["Scale"]
    assert "node.weights: float32[3, 2]" in skeletons["Scale"]
    assert "'first'" in skeletons["Lambda"]
    assert "'second'" in skeletons["Lambda"]
    compile("\n".join(skeletons.values()), "skeletons", "exec")
    assert main(["graph", "custom.h5"]) == 0
