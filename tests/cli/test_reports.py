"""`tailrace inspect` and `tailrace profile`."""

import json
from pathlib import Path

import numpy as np
import pytest

import tailrace
from checkpoint_files import node, write_saved_model, write_v2
from tailrace.cli import COMMANDS, main, samples

DIGITS = str(Path(__file__).parents[2] / "examples" / "digits" / "model")
FLOAT = "type: DT_FLOAT"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def inspect(capsys, *words):
    assert main(["inspect", *words, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"examples:\n  tailrace {command} " in capsys.readouterr().out


def test_the_facts_of_a_saved_model(capsys):
    facts = inspect(capsys, str(write_saved_model(Path("model"))))
    assert (facts["format"], facts["weights"]) == ("saved-model", {"tensors": 2, "elements": 4})
    assert facts["signatures"]["serving_default"]["inputs"] == {"text": {"dtype": "string", "shape": None}}
    assert [*facts["tables"].values()] == [{"keys": "string", "values": "int64", "size": 3}]
    assert facts["ops"]["LookupTableFindV2"] == 1 and not facts["missing_ops"]


def test_the_snippet_runs(capsys):
    assert main(["inspect", DIGITS]) == 0
    names = {}
    exec(capsys.readouterr().out.partition("To run it from Python:")[2], names)
    assert names["results"]["probabilities"].shape == (1, 10)


def test_a_skeleton_becomes_a_plugin(capsys):
    Path("g.pbtxt").write_text(node("x", "Placeholder", dtype=FLOAT) + node("y", "Cube", "x"))
    skeleton = inspect(capsys, "g.pbtxt")["missing_ops"]["Cube"]["skeleton"]
    Path("cube.py").write_text(
        "import tailrace\n" + skeleton.replace("raise NotImplementedError", "return x0 * x0 * x0")
    )
    assert main(["run", "g.pbtxt", "--input", "2", "--plugin", "cube.py"]) == 0
    tailrace.deregister_op("Cube")
    assert capsys.readouterr().out == "y: float32[]\n8.\n"


def test_a_checkpoint(capsys):
    write_v2(Path("model.ckpt"), {"w": np.zeros((2, 3), np.int64)})
    assert main(["inspect", "model.ckpt"]) == 0
    assert capsys.readouterr().out == "checkpoint-v2, 1 variables\n  w  int64[2, 3]\n"


def test_a_profile_on_made_up_inputs(capsys):
    assert main(["profile", DIGITS, "--trace", "trace.json"]) == 0
    printed, events = capsys.readouterr().out, json.loads(Path("trace.json").read_text())["traceEvents"]
    assert printed.startswith("made-up input image: float32[1, 8, 8]\n") and "GFLOP/s" in printed
    assert "Softmax" in {event["cat"] for event in events} and all(event["name"] in printed for event in events)


def test_unknown_ranks_are_searched_for(capsys):
    inputs = [node(name, "Placeholder", dtype=FLOAT) for name in ("matrix", "bias")]
    nodes = [*inputs, node("square", "MatMul", "matrix", "matrix", transpose_a="b: true")]
    Path("g.pbtxt").write_text("".join([*nodes, node("y", "BiasAdd", "square", "bias")]))
    assert main(["profile", "g.pbtxt"]) == 0
    assert capsys.readouterr().out.startswith("made-up input matrix: float32[1, 1]\nmade-up input bias: float32[1]\n")


def test_made_up_inputs_do_not_hang_in_an_endless_loop(capsys, monkeypatch):
    monkeypatch.setattr(samples, "_SECONDS_FOR_ONE", 0.05)
    nodes = [
        node("x", "Placeholder", dtype=FLOAT, shape="shape {}"),
        node("enter", "Enter", "x", frame_name='s: "f"'),
        node("merge", "Merge", "enter", "next", N="i: 2"),
        node("same", "Equal", "merge", "merge"),
        node("cond", "LoopCond", "same"),
        node("switch", "Switch", "merge", "cond"),
        node("flipped", "Neg", "switch:1"),
        node("next", "NextIteration", "flipped"),
        node("y", "Exit", "switch"),
    ]
    Path("g.pbtxt").write_text("".join(nodes) + "versions { producer: 99 }")
    assert main(["profile", "g.pbtxt"]) == 1
    assert "give real ones with --input (a call took over" in capsys.readouterr().err
