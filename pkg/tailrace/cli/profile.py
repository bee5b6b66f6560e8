"""Show where a call's time goes, by op and by step."""

import argparse
import json

import numpy as np

from tailrace.cli.call import Call
from tailrace.cli.inputs import read_feeds
from tailrace.cli.options import add_input_options, add_model_options, load_again, load_model, positive
from tailrace.cli.samples import arrays_of, find_samples
from tailrace.cli.saving import saving
from tailrace.dtypes import Array, TensorSpec
from tailrace.errors import printable
from tailrace.profiling import profile

EXAMPLES = """examples:
  tailrace profile examples/digits/model
  tailrace profile mobilenet --input cat.jpg --threads 1 --top 40 --trace trace.json
  tailrace profile bert --input tokens.npz --precision int8
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    add_model_options(parser)
    parser.add_argument("--runs", type=positive, default=5, metavar="N", help="to take the median of (default: 5)")
    parser.add_argument("--top", type=positive, default=15, metavar="K", help="rows in each table (default: 15)")
    parser.add_argument("--trace", metavar="FILE.json", help="also write a trace for chrome://tracing or Perfetto")


def _difference(result: Array, expected: Array) -> str:
    if result.shape != expected.shape:
        return f"has the shape {list(result.shape)}, not {list(expected.shape)}"
    if "float" not in expected.dtype.name and expected.dtype.kind != "c":
        return f"{np.count_nonzero(result != expected):,} of {expected.size:,} differ"
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    result, expected = result.astype(wide), expected.astype(wide)
    differs = (result != expected) & ~(np.isnan(result) & np.isnan(expected))
    if not differs.any():
        return "0"
    with np.errstate(all="ignore"):
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        return f"{np.abs(result[differs] - expected[differs]).max() / largest:.2g}"


def _print_errors(results: dict[str, Array], feeds: dict[str, Array], arguments: argparse.Namespace) -> None:
    with load_again(arguments, precision=None, seed=0) as model:
        expected = Call(model, arguments.output)(feeds)
    print(f"\nerror of {arguments.precision} against float32 (the largest difference, as a share of the largest value)")
    for name, result in results.items():
        print(printable(f"  {name}: {_difference(result, expected[name])}"))


def main(arguments: argparse.Namespace) -> None:
    with load_model(arguments, seed=0) as model:
        call = Call(model, arguments.output)
        feeds = read_feeds(call, arguments)
        samples = find_samples(call, feeds)
        feeds |= arrays_of(samples)
        key, values = call.request(feeds)
        timed = profile(lambda recorder: call.runner.run(key, values, None, recorder), arguments.runs)
        if arguments.precision:
            model.reset()  # the model that it is compared with starts afresh too
            results = call(feeds)
    for name, sample in samples.items():
        print(printable(f"made-up input {name}: {TensorSpec(sample.dtype, sample.shape)}"))
    print(timed.table(arguments.top))
    if arguments.precision:
        _print_errors(results, feeds, arguments)
    if arguments.trace:
        with saving(arguments.trace) as file:
            file.write(json.dumps(timed.trace()).encode())
