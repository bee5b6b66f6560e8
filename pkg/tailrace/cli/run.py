"""Run a model on arrays, and print its results."""

import argparse

import tailrace
from tailrace.cli.arrays import read_npy, write_npz
from tailrace.cli.text import describe_tensor
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError

EXAMPLES = """examples:
  tailrace run examples/digits/model --input image=examples/digits/images.npy
  tailrace run frozen.pb --input x=x.npy --output logits --output pool/Mean:0 -o results.npz
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model's file, or the folder that holds it")
    parser.add_argument(
        "--input", action="append", default=[], type=_assignment, metavar="NAME=FILE.npy", help="once for each input"
    )
    parser.add_argument(
        "--output",
        action="append",
        default=[],
        metavar="NAME",
        help="an output of the signature, or any tensor of the graph; may repeat (default: the signature's outputs)",
    )
    parser.add_argument("--signature", default="serving_default", metavar="NAME", help="default: %(default)s")
    parser.add_argument("--threads", type=int, metavar="N", help="default: as many as the process may use")
    parser.add_argument("-o", dest="destination", metavar="FILE.npz", help="also save the results in full")


def main(arguments: argparse.Namespace) -> None:
    feeds: dict[str, Array] = {}
    for name, path in arguments.input:
        if name in feeds:
            raise InvalidArgumentError(f"the input {name!r} is given twice")
        feeds[name] = read_npy(path)
    wanted = arguments.output
    with tailrace.load(arguments.model, signature=arguments.signature, threads=arguments.threads) as model:
        if all(name in model.outputs for name in wanted) and (not wanted or feeds.keys() <= model.inputs.keys()):
            results = model.predict(feeds)
            results = {name: results[name] for name in wanted or results}
        else:
            results = dict(zip(wanted, model.execute(feeds, wanted)))
    if arguments.destination is not None:
        write_npz(arguments.destination, results)
    for name, value in results.items():
        print(describe_tensor(name, value))


def _assignment(text: str) -> tuple[str, str]:
    name, _, path = text.partition("=")
    if not name or not path:
        raise argparse.ArgumentTypeError(f"expected NAME=FILE.npy, not {text!r}")
    return name, path
