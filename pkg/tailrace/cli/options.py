"""The options that several commands share, and the model that they name."""

import argparse
import os
import runpy
import sys
from importlib import import_module
from typing import Any

import tailrace
from tailrace.errors import InvalidArgumentError
from tailrace.formats.nodes import DEFAULT_SIGNATURE
from tailrace.runtime.environment import PRECISIONS


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, not {text!r}")
    return int(text)


def _tags(text: str) -> list[str]:
    return [tag for tag in text.split(",") if tag]


def _pixel_map(text: str) -> tuple[float, float]:
    """What 0 and 255 become."""
    try:
        if "," in text:
            low, high = map(float, text.split(","))
            return low, high
        numerator, _, denominator = text.partition("/")
        return 0, 255 * float(numerator) / float(denominator or 1)
    except (ValueError, ZeroDivisionError):
        raise argparse.ArgumentTypeError(
            f"expected a range such as -1,1 or a factor such as 1/255, not {text!r}"
        ) from None


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model's file, or the folder that holds it")
    add_loading_options(parser)


def add_loading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("loading")
    group.add_argument(
        "--signature",
        "--function",
        default=DEFAULT_SIGNATURE,
        metavar="NAME",
        help="a signature, or a saved function as `inspect` lists it (default: %(default)s)",
    )
    group.add_argument(
        "--tags", type=_tags, metavar="A,B", help="of a SavedModel's graph (default: its only one, or serve)"
    )
    group.add_argument(
        "--checkpoint", metavar="PREFIX", help="restore this one in place of the model's own, or Keras weights"
    )
    group.add_argument("--threads", type=int, metavar="N", help="default: as many as the process may use")
    group.add_argument(
        "--precision", choices=PRECISIONS, help="run large products in 8 bits (default: the model's own precision)"
    )
    group.add_argument(
        "--plugin", action="append", default=[], metavar="MODULE", help="a module or a .py file that registers ops"
    )


def add_input_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("inputs and outputs")
    group.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]SOURCE",
        help="a .npy, image or text file, or a value; or without a name a .npz, a JSON request, a file of rows, or - "
        "for standard input. May repeat.",
    )
    group.add_argument(
        "--scale",
        type=_pixel_map,
        default=(0, 255),
        metavar="LOW,HIGH",
        help="the range that pixels are mapped to, or a factor such as 1/255 (default: 0,255)",
    )
    group.add_argument("--lines", action="store_true", help="take each line of a text file as a string of its own")
    group.add_argument(
        "--output",
        action="append",
        default=[],
        metavar="NAME",
        help="an output of the signature, a Keras layer or any tensor; may repeat (default: the signature's outputs)",
    )


def _import_plugin(name: str) -> None:
    sys.path.append(os.getcwd())
    try:
        runpy.run_path(name) if name.lower().endswith(".py") else import_module(name)
    except Exception as error:
        raise InvalidArgumentError(f"the plugin {name!r} failed: {type(error).__name__}: {error}") from error


def import_plugins(arguments: argparse.Namespace) -> None:
    for name in arguments.plugin:
        _import_plugin(name)


def load_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("signature", "tags", "checkpoint", "threads", "precision")}


def load_model(arguments: argparse.Namespace, **changes: Any) -> tailrace.Model:
    import_plugins(arguments)
    return load_again(arguments, **changes)


def load_again(arguments: argparse.Namespace, **changes: Any) -> tailrace.Model:
    """Once the plugins are imported. `changes` are options of `load`."""
    return tailrace.load(arguments.model, **load_options(arguments) | changes)
