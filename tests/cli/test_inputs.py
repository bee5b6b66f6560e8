"""The forms in which `tailrace run` takes inputs and gives results."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from checkpoint_files import node, write_saved_model
from tailrace.cli import main

FLOAT = "type: DT_FLOAT"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_saved_model(tmp_path / "words")
    inputs = [node(name, "Placeholder", dtype=FLOAT) for name in "ab"]
    Path("pair.pbtxt").write_text("".join([*inputs, node("sum", "Add", "a", "b"), node("gap", "Sub", "a", "b")]))


@pytest.fixture
def run(capsys):
    def run(*words, status=0):
        assert main(["run", *words]) == status
        return capsys.readouterr()[status]

    return run


def write_identity(*sizes):
    shape = "shape {" + "".join(f"dim {{ size: {size} }}" for size in sizes) + "}"
    Path("same.pbtxt").write_text(node("x", "Placeholder", dtype=FLOAT, shape=shape) + node("y", "Identity", "x"))
    return "same.pbtxt"


def saved(name):
    with np.load("out.npz") as arrays:
        return arrays[name]


def test_values_and_archives(run):
    np.savez("b.npz", b=[1.0, 2.0])
    assert (
        run("pair.pbtxt", "--input", "a=[5, 7]", "--input", "b.npz", "--output", "gap") == "gap: float32[2]\n[4. 5.]\n"
    )


@pytest.mark.parametrize(
    ("sizes", "scale", "shape", "first"),
    [
        ((1, 4, 6, 3), "0,255", (1, 4, 6, 3), [255, 0, 51]),
        ((-1, -1, -1, 3), "-1,1", (1, 10, 20, 3), [1, -1, -0.6]),
        ((4, 6, 3), "1/255", (4, 6, 3), [1, 0, 0.2]),
        ((1, 3, 5, 6), "0,255", (1, 3, 5, 6), [255, 255, 255]),
        ((-1, 8, 8), "0,255", (1, 8, 8), [82, 82, 82]),
    ],
)
def test_an_image_is_fitted_to_the_input(run, sizes, scale, shape, first):
    Image.new("RGB", (20, 10), (255, 0, 51)).save("RED.PNG")
    run(write_identity(*sizes), "--input", "RED.PNG", "--scale", scale, "-o", "out.npz")
    assert saved("y").shape == shape
    assert saved("y").ravel()[:3] == pytest.approx(first)


@pytest.mark.parametrize("text", [b"cat\neel\n", b"cat\neel\n \n\n", b"\xef\xbb\xbfcat\r\neel"])
def test_lines_of_text(run, text):
    Path("words.txt").write_bytes(text)
    assert run("words", "--input", "text=words.txt", "--lines") == "score: float32[2]\n[1. 3.]\n"


@pytest.mark.parametrize(
    ("model", "request_", "answer"),
    [
        ("words", {"instances": ["dog", {"b64": "ZWVs"}]}, {"predictions": [2, 3]}),
        ("words", {"inputs": {"text": ["cat"]}}, {"outputs": [1]}),
        ("words", {"signature_name": "count", "inputs": 0.1}, {"outputs": 10.1}),
        ("pair.pbtxt", {"instances": [{"a": 3, "b": 1}]}, {"predictions": [{"sum": 4, "gap": 2}]}),
        ("pair.pbtxt", {"inputs": {"a": [3], "b": 1}}, {"outputs": {"sum": [4], "gap": [2]}}),
    ],
)
def test_a_serving_request_is_answered_in_its_form(run, model, request_, answer):
    Path("request.json").write_text(json.dumps(request_), "utf-8-sig")
    assert json.loads(run(model, "--input", "request.json")) == answer


def test_json_lines_keep_their_order_over_batches(run):
    Path("rows.jsonl").write_text("\n".join(json.dumps({"a": i, "b": 1}) for i in range(7)) + "\n\n")
    printed = run("pair.pbtxt", "--input", "rows.jsonl", "--batch-size", "3")
    assert [*map(json.loads, printed.splitlines())] == [{"sum": i + 1, "gap": i - 1} for i in range(7)]
    run("pair.pbtxt", "--input", "rows.jsonl", "--batch-size", "3", "-o", "out.npz")
    assert saved("sum").tolist() == [1, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize("bad", ['{"a": 1, "b"', '{"a": 1}', '{"a": "one", "b": 1}', '{"a": 1, "c": 1}', "[1, 2]"])
def test_a_bad_line_is_named(run, bad):
    Path("rows.jsonl").write_text('{"a": 1, "b": 1}\n\n' * 2 + bad)
    assert "rows.jsonl, line 5: " in run("pair.pbtxt", "--input", "rows.jsonl", status=1)


def test_rows_of_numbers(run):
    Path("x.csv").write_text('"1",2\n3,4\n  \n')
    assert run(write_identity(-1, 2), "--input", "x.csv") == "y: float32[2, 2]\n[[1. 2.]\n [3. 4.]]\n"
    Path("x.csv").write_text("#N/A,2\n3,4\n")
    assert "#N/A" in run("same.pbtxt", "--input", "x.csv", status=1)


@pytest.mark.parametrize("words", ["e.jsonl", "e.txt --lines", "cat --labels e.txt"])
def test_an_empty_file_is_named(run, words):
    Path("e.jsonl").touch()
    Path("e.txt").write_text("\n")
    assert "is empty" in run("words", "--input", *words.split(), status=1)


def test_the_input_is_not_overwritten(run):
    Path("rows.jsonl").write_text('"cat"')
    assert "would overwrite" in run("words", "--input", "rows.jsonl", "-o", "./rows.jsonl", status=1)
    assert Path("rows.jsonl").read_text() == '"cat"'


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("l.txt", "\ufeffa\r\nb\r\nc\r\n\r\n"),
        ("l.json", '["a", "b", "c"]'),
        ("l.json", '{"2": "c", "0": "a", "1": "b"}'),
    ],
)
def test_labels_name_the_best_classes(run, name, labels):
    Path(name).write_bytes(labels.encode())
    printed = run(write_identity(1, 3), "--input", "[0.3, 0.2, 0.5]", "--labels", name, "--top", "2")
    assert printed.split() == ["0.5000", "c", "0.3000", "a"]


def test_labels_must_fit_an_output(run):
    Path("l.txt").write_text("a\nb")
    assert "2 labels" in run(write_identity(3), "--input", "[1, 2, 3]", "--labels", "l.txt", status=1)
