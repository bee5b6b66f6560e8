"""The wheels that are configured are those that the manual lists, and that the dependencies have."""

import re
from pathlib import Path

import pytest

tomllib = pytest.importorskip("tomllib")

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
WHEELS = SETTINGS["tool"]["cibuildwheel"]
MANUAL = (ROOT / "docs" / "embedding.md").read_text("utf-8")


def test_there_is_a_wheel_for_each_python_that_the_manual_names():
    oldest, newest = map(int, re.search(r"Python 3\.(\d+) to 3\.(\d+)", MANUAL).groups())
    assert newest >= 14
    assert SETTINGS["project"]["requires-python"] == f">=3.{oldest}"
    assert WHEELS["build"].split() == [f"cp3{minor}-*" for minor in range(oldest, newest + 1)]


def test_there_is_none_where_a_dependency_has_none():
    assert {"*-musllinux_*", "*-win_arm64"} <= set(WHEELS["skip"])
    macos = int(float(WHEELS["macos"]["environment"]["MACOSX_DEPLOYMENT_TARGET"]))
    assert macos >= 13
    assert f"macOS {macos} or later" in MANUAL


def test_the_manual_names_each_extra():
    listed = set(re.findall(r"^\| `(\w+)` \|", MANUAL.partition("| Extra |")[2], re.MULTILINE))
    assert listed == SETTINGS["project"]["optional-dependencies"].keys() - {"test", "lint"}
