"""JSON Lines, with one instance on each line."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from tailrace.cli.tables.blocks import Block, Job
from tailrace.cli.tables.source import Source
from tailrace.errors import unknown_name
from tailrace.serving.codec import feeds_of_instances, is_named, parse_json, without_extras


def _feeds(job: Job, instances: list[Any], start: int, stop: int) -> dict[str, Any]:
    def takes(name: str) -> bool:
        return job.call.layout.takes(name) or (name not in job.keep and job.call.is_tensor(name))

    rows = [without_extras(each, takes) if is_named(each) else each for each in instances[start:stop]]
    return feeds_of_instances(job.call.layout, rows)


def _place(numbers: list[int], row: int) -> str:
    return f"line {numbers[row]}"


def read_blocks(job: Job, source: Source) -> Iterator[Block]:
    lines = ((number, line.removeprefix("\ufeff")) for number, line in enumerate(source.text(), 1))
    filled = (pair for pair in lines if pair[1].strip())
    for index, batch in enumerate(iter(lambda: list(islice(filled, job.batch_size)), [])):
        instances = [parse_json(line, f"{source.origin}, line {number}: it", one_line=True) for number, line in batch]
        objects = [each if isinstance(each, dict) else {} for each in instances]
        for name in job.keep if index == 0 else ():
            if not any(name in each for each in objects):
                raise unknown_name(f"the start of {source.origin}", "key", name, objects[0])
        kept = {name: [each.get(name) for each in objects] for name in job.keep}
        place = partial(_place, [number for number, _ in batch])
        yield Block(len(batch), partial(_feeds, job, instances), kept, place, source.position())
