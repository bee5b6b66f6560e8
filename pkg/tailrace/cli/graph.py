"""Draw a model's graph, as one web page that needs nothing else."""

import argparse
import html
import json
import sys
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from tailrace._core.runtime.recorder import Recorder
from tailrace.cli.call import Call
from tailrace.cli.inputs import read_feeds
from tailrace.cli.options import add_input_options, add_model_options, load_model
from tailrace.cli.outline import outline
from tailrace.cli.samples import arrays_of, find_samples
from tailrace.cli.saving import saving
from tailrace.dtypes import TensorSpec
from tailrace.errors import TailraceError, printable
from tailrace.profiling import profile

EXAMPLES = """examples:
  tailrace graph examples/digits/model -o graph.html
  tailrace graph mobilenet --input cat.jpg --time -o graph.html
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    add_model_options(parser)
    parser.add_argument("-o", dest="destination", default="graph.html", metavar="FILE", help="default: %(default)s")
    parser.add_argument("--time", action="store_true", help="also time a call, and colour the nodes by it")


def _draw(call: Call, feeds: dict[str, Any], timed: bool) -> list[dict[str, Any]]:
    try:
        feeds = feeds | arrays_of(find_samples(call, feeds))
        key, values = call.request(feeds)
        results = call.runner.run_unfused(key, values, seen := Recorder())
        outputs = {name: str(TensorSpec(result.dtype, result.shape)) for name, result in zip(call.outputs, results)}
        shapes = {(step.name, step.op): made for step, _, made, *_ in seen.samples() if made}
        times = profile(lambda recorder: call.runner.run(key, values, None, recorder), 5).steps if timed else ()
    except TailraceError as error:
        if timed or feeds:
            raise
        print(printable(f"tailrace: the page has no shapes, since a call fails: {error}"), file=sys.stderr)
        feeds, outputs, shapes, times = dict.fromkeys(call.inputs), dict.fromkeys(call.outputs, ""), {}, ()
        key = call.key(call.inputs)
    inputs = {name: str(call.spec(name)) for name in feeds}
    return outline(call.runner.lower(key), inputs, outputs, shapes, times)


def main(arguments: argparse.Namespace) -> None:
    with load_model(arguments) as model:
        call = Call(model, arguments.output)
        nodes = _draw(call, read_feeds(call, arguments), arguments.time)
    page = files("tailrace.cli") / "page"
    parts = {
        name: (page / f"{name}.{kind}").read_text("utf-8")
        for name, kind in (("style", "css"), ("graph", "js"), ("dagre", "js"))
    }
    # With its angle brackets escaped, no name in the data can end the script that holds it.
    data = json.dumps(nodes, separators=(",", ":")).replace("<", "\\u003c")
    text = Template((page / "page.html").read_text("utf-8")).substitute(
        parts,
        data=data,
        title=html.escape(printable("/".join(Path(arguments.model).absolute().parts[1:][-2:]))),
        licence=(page / "dagre.LICENSE").read_text("utf-8"),
    )
    with saving(arguments.destination) as file:
        file.write(text.encode())
    print(printable(f"wrote {arguments.destination}: {len(nodes):,} nodes"))
