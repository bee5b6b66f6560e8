"""Runs the manual's examples: its Python, and its commands that call tailrace."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def shell(command):
    script = f'tailrace() {{ {shlex.quote(sys.executable)} -m tailrace "$@"; }}; {command}'
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, ""), command
    return done.stdout


@each_page
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(code, names)
        elif language == "console":
            command, _, printed = code.removeprefix("$ ").partition("\n")
            assert shell(command) == printed
        elif language == "sh":
            for command in re.findall(r"^(?:echo .*\| )?tailrace .*", code, re.MULTILINE):
                assert shell(command)


@each_page
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]+`", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
