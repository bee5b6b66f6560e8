import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tailrace.cli import main
from tfjs_files import const, model_files, node, scaling_model, weight, write_files

DIGITS = Path(__file__).parents[2] / "examples" / "digits"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, scaling_model()))
    np.save("x.npy", np.full(6, 2, np.float32))
    np.save("pickled.npy", np.array([None]))


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True).stdout


def test_run_prints_and_saves(capsys):
    assert main(["run", ".", "--input", "x=x.npy", "--threads", "1", "-o", "out.npz"]) == 0
    assert capsys.readouterr().out == "y: float32[6]\n[ 0.  2.  4.  6.  8. 10.]\n"
    with np.load("out.npz") as saved:
        assert_array_equal(saved["y"], np.float32([0, 2, 4, 6, 8, 10]), strict=True)


def test_any_tensor_can_be_an_output(capsys):
    assert main(["run", "model.json", "--output", "w:0"]) == 0
    assert capsys.readouterr().out == "w:0: float32[6]\n[0. 1. 2. 3. 4. 5.]\n"


def test_a_models_text_is_escaped(tmp_path, capsys):
    nodes = [const("w", "DT_STRING"), node("\x1b[2J", "Identity", "w", T={"type": "DT_STRING"})]
    write_files(tmp_path, model_files(nodes, [weight("w", np.array([b"\x07\xc3\xa9"], object))]))
    assert main(["run", ".", "-o", "out.npz"]) == 0
    assert capsys.readouterr().out == "\\x1b[2J: string[1]\n['\\x07é']\n"
    with np.load("out.npz") as saved:
        assert saved["\x1b[2J"].tolist() == [b"\x07\xc3\xa9"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent", "does not exist"),
        (".", "x"),
        (". --input x=absent.npy", "cannot read absent.npy"),
        (". --input x=model.json", "not numbers"),
        (". --input x=pickled.npy", "not a .npy file"),
        (". --input x=x.npy --input x=x.npy", "given twice"),
        (". --input x=x.npy --output nothing", "nothing"),
        (". --input x=x.npy --signature other", "other"),
        (". --input x=x.npy -o absent/out.npz", "absent/out.npz"),
    ],
)
def test_an_error_is_one_line(capsys, arguments, cause):
    assert main(["run", *arguments.split()]) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert err.startswith("tailrace: error: ") and cause in err


def test_the_example_runs_as_a_module():
    out = python("-m", "tailrace", "run", DIGITS / "model", f"--input=image={DIGITS / 'images.npy'}", "--output=digit")
    assert out == f"digit: int32[10]\n{np.load(DIGITS / 'labels.npy')}\n"


def test_the_demo():
    assert python(DIGITS / "demo.py").endswith("10 of 10 read correctly\n")


def test_the_library_does_not_import_the_command_line():
    assert python("-c", "import sys, tailrace; tailrace.load('.'); print('tailrace.cli' in sys.modules)") == "False\n"
