"""The `tailrace` command. The library never imports this package.

A command is one module, listed in COMMANDS. Its docstring's first line is its summary, `EXAMPLES` ends its help,
`add_arguments(parser)` declares its options, and `main(arguments)` runs it or raises a TailraceError.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence

import tailrace
from tailrace.cli import graph, inspect, profile, run, serve
from tailrace.errors import TailraceError, printable

COMMANDS = {"inspect": inspect, "run": run, "profile": profile, "graph": graph, "serve": serve}
_INTERRUPTED = 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tailrace", description="Run TensorFlow graph models without TensorFlow.")
    parser.add_argument("--version", action="version", version=f"tailrace {tailrace.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=(module.__doc__ or "").partition("\n")[0],
            description=module.__doc__,
            epilog=module.EXAMPLES,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if "--scale" in words[:-1]:  # argparse would take -1,1 for an option
        at = words.index("--scale")
        words[at : at + 2] = [f"--scale={words[at + 1]}"]
    arguments = _parser().parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        COMMANDS[arguments.command].main(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has left, as `head` does. Without this, Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (TailraceError, OSError, MemoryError) as error:
        message = " ".join(line.strip() for line in str(error).split("\n")) or "out of memory"
        print(f"tailrace: error: {printable(message)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0
