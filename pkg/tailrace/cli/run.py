"""Run a model on files or values, and print its results."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext

import numpy as np

from tailrace.cli.arrays import write_npz
from tailrace.cli.call import Call
from tailrace.cli.inputs import JSON_ENDINGS, JSON_LINES_ENDINGS, ending, read_feeds, request_source
from tailrace.cli.labels import describe_classes, read_labels, top_classes
from tailrace.cli.options import add_input_options, add_model_options, load_model, positive
from tailrace.cli.serving import answer, feeds_of_request, predictions
from tailrace.cli.text import describe_tensor, read_json
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError

EXAMPLES = """examples:
  tailrace run examples/digits/model --input image=examples/digits/images.npy
  tailrace run examples/sentiment/model --input "What a wonderful film"
  tailrace run mobilenet --input cat.jpg --scale -1,1 --labels imagenet.txt --top 3
  tailrace run converted_keras.zip --input cat.jpg --scale=-1,1 --labels labels.txt
  tailrace run frozen.pb --input x=x.npy --input keep_prob=1 --output logits -o results.npz
  echo '{"instances": ["dull", "superb"]}' | tailrace run examples/sentiment/model --input -
  tailrace run exported --input rows.jsonl -o predictions.jsonl
"""
Results = dict[str, Array]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    add_model_options(parser)
    parser.add_argument("-o", dest="destination", metavar="FILE", help="save the results in full, as .npz or as JSON")
    parser.add_argument("--labels", metavar="FILE", help="show the best classes by these names, one on each line")
    parser.add_argument("--top", type=positive, metavar="K", help="how many classes to show (default: 5)")
    parser.add_argument("--batch-size", type=positive, default=64, metavar="N", help="of JSON Lines (default: 64)")


def main(arguments: argparse.Namespace) -> None:
    source, destination = request_source(arguments), arguments.destination
    classifies = bool(arguments.labels is not None or arguments.top)

    def finish(results: Results) -> Results:
        return top_classes(results, labels, arguments.top or 5) if classifies else results

    if source not in (None, "-") and os.path.exists(destination or "") and os.path.samefile(source, destination):
        raise InvalidArgumentError(f"-o would overwrite the input {source}")
    with load_model(arguments) as model:
        labels = None if arguments.labels is None else read_labels(arguments.labels, model)
        if source is not None and ending(source) in JSON_LINES_ENDINGS:
            return _stream(Call(model, arguments.output), source, finish, arguments)
        if source is None:
            call, count = Call(model, arguments.output), None
            feeds = read_feeds(call, arguments)
        else:
            request = read_json(source)
            named = request.get("signature_name") if isinstance(request, dict) else None
            call = Call(model, arguments.output, named and str(named))
            feeds, count = feeds_of_request(call, request, source)
        results = finish(call(feeds))
    if destination is not None and ending(destination) not in JSON_ENDINGS:
        write_npz(destination, results)
    elif destination is not None or source is not None:
        _write_lines([json.dumps(answer(results, count))], destination)
    if source is None:
        shown = describe_classes(results) if classifies else (describe_tensor(*item) for item in results.items())
        _write_lines(shown, None)


def _write_lines(lines: Iterable[str], destination: str | None) -> None:
    with open(destination, "w", encoding="utf-8") if destination else nullcontext(sys.stdout) as file:
        for line in lines:
            print(line, file=file)


def _stream(call: Call, source: str, finish: Callable[[Results], Results], arguments: argparse.Namespace) -> None:
    from tailrace.cli.stream import run_lines

    destination, size = arguments.destination, arguments.batch_size
    if destination is None or ending(destination) in JSON_ENDINGS:
        batches = run_lines(call, source, size, lambda results, count: predictions(finish(results), count))
        rows = (row for batch in batches for row in batch)
        is_document = ending(destination or "") == ".json"
        return _write_lines(
            [json.dumps({"predictions": [*rows]})] if is_document else map(json.dumps, rows), destination
        )
    parts = list(run_lines(call, source, size, lambda results, _: finish(results)))
    try:
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    except ValueError:
        raise InvalidArgumentError("the lines' results differ in shape: save them with -o FILE.jsonl") from None
    write_npz(destination, joined)
