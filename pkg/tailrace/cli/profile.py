"""Show where a call's time goes, by op and by step."""

import argparse
import json
from pathlib import Path

from tailrace.cli.call import Call
from tailrace.cli.inputs import read_feeds
from tailrace.cli.options import add_input_options, add_model_options, load_model, positive
from tailrace.cli.samples import arrays_of, find_samples
from tailrace.dtypes import TensorSpec
from tailrace.errors import printable
from tailrace.profiling import profile

EXAMPLES = """examples:
  tailrace profile examples/digits/model
  tailrace profile mobilenet --input cat.jpg --threads 1 --top 40 --trace trace.json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    add_model_options(parser)
    parser.add_argument("--runs", type=positive, default=5, metavar="N", help="to take the median of (default: 5)")
    parser.add_argument("--top", type=positive, default=15, metavar="K", help="rows in each table (default: 15)")
    parser.add_argument("--trace", metavar="FILE.json", help="also write a trace for chrome://tracing or Perfetto")


def main(arguments: argparse.Namespace) -> None:
    with load_model(arguments) as model:
        call = Call(model, arguments.output)
        feeds = read_feeds(call, arguments)
        samples = find_samples(call, feeds)
        feeds |= arrays_of(samples)
        key, values = call.request(feeds)
        timed = profile(lambda recorder: call.runner.run(key, values, None, recorder), arguments.runs)
    for name, sample in samples.items():
        print(printable(f"made-up input {name}: {TensorSpec(sample.dtype, sample.shape)}"))
    print(timed.table(arguments.top))
    if arguments.trace:
        Path(arguments.trace).write_text(json.dumps(timed.trace()), "utf-8")
