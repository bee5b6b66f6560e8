"""Run a model on files, values or a table of rows, and print or save its results."""

import argparse
import io
import json
import os
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any

from tailrace.cli.arrays import write_npz
from tailrace.cli.call import Call
from tailrace.cli.inputs import read_feeds, unnamed_sources
from tailrace.cli.labels import describe_classes, read_labels, top_classes
from tailrace.cli.options import add_input_options, add_model_options, load_model, positive
from tailrace.cli.saving import saving
from tailrace.cli.tables.blocks import Job
from tailrace.cli.tables.choosing import FORMATS, format_of, open_rows
from tailrace.cli.tables.source import Source
from tailrace.cli.text import describe_tensor
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.feeds.rows import check_rows
from tailrace.model import Model
from tailrace.serving.codec import answer, feeds_of_request, parse_json

EXAMPLES = """examples:
  tailrace run examples/digits/model --input image=examples/digits/images.npy
  tailrace run examples/sentiment/model --input "What a wonderful film"
  tailrace run mobilenet --input cat.jpg --scale -1,1 --labels imagenet.txt --top 3
  tailrace run converted_keras.zip --input cat.jpg --scale=-1,1 --labels labels.txt
  tailrace run frozen.pb --input x=x.npy --input keep_prob=1 --output logits -o results.npz
  echo '{"instances": ["dull", "superb"]}' | tailrace run examples/sentiment/model --input -
  tailrace run exported --input rows.csv --keep id -o scores.parquet
"""
_TABLES = ("csv", "tsv", "parquet")

Results = dict[str, Array]
Finish = Callable[[Results], Results]


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is no encoding of text") from None
    return name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    add_model_options(parser)
    parser.add_argument(
        "-o", dest="destination", metavar="FILE", help="save the results as .npz, .json, .jsonl, .csv, .tsv or .parquet"
    )
    parser.add_argument("--labels", metavar="FILE", help="show the best classes by these names, one on each line")
    parser.add_argument("--top", type=positive, metavar="K", help="how many classes to show (default: 5)")
    group = parser.add_argument_group("files of rows")
    group.add_argument(
        "--keep", action="append", default=[], metavar="COLUMN", help="copy this column to the output; may repeat"
    )
    group.add_argument(
        "--batch-size",
        type=positive,
        metavar="N",
        help="default: 64 for JSON Lines, or else 256, and more for a light model",
    )
    group.add_argument("--format", choices=sorted({*FORMATS.values()}), help="of the input, if its name does not say")
    group.add_argument("--encoding", type=_encoding, metavar="NAME", help="of the input's text (default: UTF-8)")
    group.add_argument(
        "--allow-formulas", action="store_true", help="write text such as =1+1 to CSV without an apostrophe before it"
    )


def main(arguments: argparse.Namespace) -> None:
    destination = arguments.destination
    classifies = bool(arguments.labels is not None or arguments.top)

    def finish(results: Results) -> Results:
        return top_classes(results, labels, arguments.top or 5) if classifies else results

    for path in filter(format_of, unnamed_sources(arguments)):
        if os.path.exists(path) and os.path.exists(destination or "") and os.path.samefile(path, destination):
            raise InvalidArgumentError(f"-o would overwrite the input {path}")
    if format_of(destination or "") == "tfrecord":
        raise InvalidArgumentError("results cannot be saved as TFRecord: use -o FILE.parquet")
    with load_model(arguments) as model:
        labels = None if arguments.labels is None else read_labels(arguments.labels, model)
        source, format = open_rows(lambda: Call(model, arguments.output), arguments) or (None, None)
        if source is not None and format is not None and format != "json":
            return _score(Call(model, arguments.output), source, format, finish, arguments)
        if arguments.keep:
            raise InvalidArgumentError("--keep needs a file of rows as the --input")
        if source is None:
            call, count = Call(model, arguments.output), None
            feeds = read_feeds(call, arguments)
        else:
            call, feeds, count = _read_request(model, source, arguments)
        results = finish(call(feeds))
    if destination is not None or source is not None:
        _save(results, count, arguments)
    if source is None:
        shown = describe_classes(results) if classifies else (describe_tensor(*item) for item in results.items())
        for line in shown:
            print(line)


def _read_request(model: Model, source: Source, arguments: argparse.Namespace) -> tuple[Call, Any, int | None]:
    with closing(source), source.reading():
        request = parse_json(source.text().read().removeprefix("\ufeff"), source.origin)
    named = request.get("signature_name") if isinstance(request, dict) else None
    call = Call(model, arguments.output, named and str(named))
    return call, *feeds_of_request(call.layout, request, source.origin, call.takes)


def _save(results: Results, count: int | None, arguments: argparse.Namespace) -> None:
    format = format_of(arguments.destination or "standard output.json")
    if format in _TABLES:
        from tailrace.cli.tables.scoring import Scored

        columns = {name: array.reshape(1) if array.ndim == 0 else array for name, array in results.items()}
        for name, column in columns.items():
            check_rows(name, column, count or len(next(iter(columns.values()))))
        return _write_rows([Scored({}, columns)], format, False, arguments)
    with saving(arguments.destination) as file:
        if format is None:
            write_npz(file, results)
        else:
            file.write(f"{json.dumps(answer(results, count))}\n".encode())


def _score(call: Call, source: Source, format: str, finish: Finish, arguments: argparse.Namespace) -> None:
    from tailrace.cli.tables.scoring import score

    fixed = {spec.shape[0] for spec in call.inputs.values() if spec.shape} - {None, 0}
    size = arguments.batch_size or (fixed.pop() if len(fixed) == 1 else None)
    if format == "jsonl":
        size = size or 64
    job = Job(call, arguments.keep, size or 256, batches_may_grow=size is None)
    if arguments.destination is None:
        written: str | None = "csv" if format == "csv" else "jsonl"
    else:
        written = format_of(arguments.destination)
    with closing(score(job, source, format, finish)) as parts:  # type: ignore[type-var]
        _write_rows(parts, written, format == "jsonl" and not arguments.keep, arguments)


def _write_rows(parts: Iterable[Any], format: str | None, as_predictions: bool, arguments: argparse.Namespace) -> None:
    from tailrace.cli.tables import writers

    with saving(arguments.destination) as file:
        if format == "parquet":
            writers.write_parquet(parts, file)
        elif format in _TABLES:
            writers.write_csv(parts, file, "," if format == "csv" else "\t", arguments.allow_formulas)
        elif format == "jsonl":
            writers.write_json_lines(parts, file, as_predictions)
        elif format == "json":
            writers.write_json(parts, file, as_predictions)
        else:
            writers.write_arrays(parts, file)
