"""JSON Lines, with one instance on each line, run in batches."""

import os
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from tqdm import tqdm

from tailrace.cli.call import Call
from tailrace.cli.serving import feeds_of_instances
from tailrace.cli.text import open_text, parse_json
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError, TailraceError, UnsupportedOpError

Finish = Callable[[dict[str, Array], int], Any]


def _run(call: Call, lines: list[tuple[int, str]], path: str, finish: Finish) -> Iterator[Any]:
    """A batch that fails is run line by line: that finds a bad one, and serves lines of different shapes."""
    try:
        instances = [parse_json(line, "it", one_line=True) for _, line in lines]
        done = finish(call(feeds_of_instances(call, instances)), len(lines))
    except UnsupportedOpError:
        raise
    except (TailraceError, RecursionError) as error:
        if len(lines) == 1:
            raise InvalidArgumentError(f"{path}, line {lines[0][0]}: {error}") from None
        for line in lines:
            yield from _run(call, [line], path, finish)
    else:
        yield done


def run_lines(call: Call, path: str, batch_size: int, finish: Finish) -> Iterator[Any]:
    """What `finish` makes of each batch's results and size. The bar shows only on a terminal."""
    size = os.path.getsize(path) if os.path.isfile(path) else None
    with open_text(path) as file, tqdm(total=size, unit="B", unit_scale=True, disable=None, leave=False) as bar:
        lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
        if not (batch := list(islice(lines, batch_size))):
            raise InvalidArgumentError(f"{path} is empty")
        while batch:
            yield from _run(call, batch, path, finish)
            bar.update(sum(len(line) for _, line in batch))
            batch = list(islice(lines, batch_size))
