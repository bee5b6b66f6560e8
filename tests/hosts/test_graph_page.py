"""The page of `tailrace graph`, in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tailrace.cli import main
from tfjs_files import model_files, node, write_files

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed")
FLOAT = {"type": "DT_FLOAT"}
HELPERS = """
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((element) => element.textContent);
const click = (element) => element.dispatchEvent(new MouseEvent("click"));
const find = (words) => {
  all("#search")[0].value = words;
  all("#search")[0].dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
};
"""


@pytest.fixture
def visit(tmp_path):
    def visit(model, script, *options):
        """What the script returns, on the page of a model's folder or of its nodes."""
        page = tmp_path / "graph.html"
        model = model if isinstance(model, Path) else write_files(tmp_path, model_files(model))
        assert main(["graph", str(model), "-o", str(page), *options]) == 0
        with page.open("a") as file:
            file.write(f"<script>{HELPERS} document.title = JSON.stringify((() => {{ {script} }})())</script>")
        flags = ["--headless", f"--user-data-dir={tmp_path / 'profile'}", "--disable-background-networking"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)  # Chromium has no sandbox for root
        done = subprocess.run([BROWSER, *flags, "--dump-dom", page.as_uri()], capture_output=True, timeout=120)
        return json.loads(html.unescape(re.search(r"<title>(.*?)</title>", done.stdout.decode())[1]))

    return visit


def chain(names):
    nodes = [node(name, "Neg", source, T=FLOAT) for name, source in zip(names, ["x", *names])]
    return [node("x", "Placeholder", dtype=FLOAT, shape={"shape": {"dim": [{"size": "3"}]}}), *nodes]


def test_it_shows_shapes_and_colours_by_time(visit):
    script = 'return [texts("svg text"), all("rect").filter((box) => box.style.fill).length]'
    shown, coloured = visit(Path(__file__).parents[2] / "examples" / "digits" / "model", script, "--time")
    assert {"image", "Softmax", "float32[1, 10]", "digit"} <= set(shown) and coloured > 1


@pytest.mark.parametrize("pattern", ["block_{0}/layer_{1}/node_{2}", "node_{2}"], ids=["scopes", "flat"])
def test_five_thousand_nodes_are_folded_and_can_be_searched(visit, pattern):
    names = [pattern.format(i // 100, i // 10, i) for i in range(5000)]
    script = """
        const counts = [all("rect").length];
        click(all("rect.group:not(.open)")[0]);
        counts.push(all("rect").length);
        find("NODE_4321");
        return [[...counts, all("rect").length], texts("h2"), all("rect.selected").length];
    """
    (folded, opened, searched), found, selected = visit(chain(names), script)
    assert 2 < folded < opened < searched < 200
    assert (found, selected) == ([names[4321]], 1)


def test_names_stay_text(visit):
    name = "<!--</script><img src=x onerror=alert(1)>$data"
    assert visit(chain([name, "y"]), 'find("onerror"); return [texts("h2"), all("img").length]') == [[name], 0]


def test_a_missing_op_is_marked(visit):
    nodes = [node("x", "Placeholder", dtype=FLOAT), node("y", "Cube", "x")]
    assert visit(nodes, 'click(all("rect.missing")[0]); return texts("dd")[0]') == "Cube, which is not built in"
