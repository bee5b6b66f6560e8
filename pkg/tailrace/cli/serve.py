"""Serve models to TensorFlow Serving's clients, by REST and gRPC.

The options with underscores are TensorFlow Serving's. It needs the extra `serve`.
"""

import argparse
from typing import Any

from tailrace.cli.options import add_loading_options, import_plugins, load_options, positive
from tailrace.errors import InvalidArgumentError

EXAMPLES = """examples:
  tailrace serve examples/sentiment/model --model_name sentiment
  tailrace serve --model_name=ranker --model_base_path=models/ranker --enable_batching
  tailrace serve --model_config_file=models.config --host 0.0.0.0
"""


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"expected a port from 0 to 65535, not {text!r}")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", nargs="?", metavar="MODEL", help="a model, or a folder of numbered versions")
    add("--model_base_path", metavar="FOLDER", help="the same as MODEL")
    add("--model_name", default="default", metavar="NAME", help="in requests (default: %(default)s)")
    add("--model_config_file", metavar="FILE", help="several models, with their version policies and labels")
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add("--port", type=_port, default=8500, help="of gRPC, or 0 for none (default: %(default)s)")
    add("--rest_api_port", type=_port, default=8501, metavar="PORT", help="or 0 for none (default: %(default)s)")
    add("--rest_api_timeout_in_ms", type=positive, default=30_000, metavar="MS", help="default: %(default)s")
    add("--enable_batching", action="store_true", help="join concurrent requests into one call")
    for spellings, value in ((("true", "True", "1"), "store_true"), (("false", "False", "0"), "store_false")):
        names = [f"--enable_batching={spelling}" for spelling in spellings]
        add(*names, dest="enable_batching", action=value, default=False, help=argparse.SUPPRESS)
    add("--batching_parameters_file", metavar="FILE")
    add(
        "--file_system_poll_wait_seconds", type=float, default=1, metavar="SECONDS",
        help="between looks for new versions, or 0 for none (default: %(default)s)",
    )  # fmt: skip
    add("--max_request_bytes", type=positive, default=64 << 20, metavar="N", help="default: %(default)s")
    add("--max_requests", type=positive, default=1024, metavar="N", help="open at once (default: %(default)s)")
    add_loading_options(parser)


def _models(arguments: argparse.Namespace) -> dict[str, Any]:
    from tailrace.serving.config import read_models

    if arguments.model and (arguments.model_base_path or arguments.model_config_file):
        raise InvalidArgumentError("give either MODEL, or --model_base_path or --model_config_file")
    if arguments.model_config_file:  # it overrides the base path, which TensorFlow Serving's image always passes
        return read_models(arguments.model_config_file)
    if not (arguments.model or arguments.model_base_path):
        raise InvalidArgumentError("give MODEL, --model_base_path or --model_config_file")
    return {arguments.model_name: arguments.model or arguments.model_base_path}


def main(arguments: argparse.Namespace) -> None:
    import logging

    from tailrace.serving import app, process
    from tailrace.serving.config import read_batching

    if not arguments.port and not arguments.rest_api_port:
        raise InvalidArgumentError("--port and --rest_api_port are both 0")
    if arguments.batching_parameters_file and not arguments.enable_batching:
        raise InvalidArgumentError("--batching_parameters_file needs --enable_batching")
    batching = arguments.batching_parameters_file and read_batching(arguments.batching_parameters_file)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("tailrace").setLevel(logging.INFO)
    import_plugins(arguments)
    application = app(
        _models(arguments),
        batching=batching or arguments.enable_batching,
        timeout=arguments.rest_api_timeout_in_ms / 1000,
        poll_seconds=max(arguments.file_system_poll_wait_seconds, 0),
        max_request_bytes=arguments.max_request_bytes,
        max_requests=arguments.max_requests,
        **load_options(arguments),
    )
    process.serve(application, arguments.host, arguments.rest_api_port, arguments.port)
