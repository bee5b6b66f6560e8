"""Trials of the readers: the files of a conformance case, with one of them damaged."""

import json
import re

from nodes import LIMITS, NUMBERS, read_cases

import tailrace
from tailrace.formats.checkpoint import table, v2


def files_around(source):
    root = source if source.is_dir() else source.parent
    return {each.relative_to(root).as_posix(): each.read_bytes() for each in sorted(root.rglob("*")) if each.is_file()}


def read_seeds(folder):
    cases, found = read_cases(folder, "graphs", "checkpoints", "ops/serving")
    seeds = []
    for case, path in found:
        source, run = cases.locate(case.get("model") or case["checkpoint"], path), (case.get("runs") or [{}])[0]
        files = {"graph.pb": source} if isinstance(source, bytes) else files_around(source)
        feeds = {name: cases.decode(tensor) for name, tensor in run.get("feeds", {}).items()}
        seed = (case["id"], files, feeds, None if run.get("call") else [*run.get("expect", ())])
        seeds += [seed] * (1 if case["id"].startswith("ops") else 40 if "reads" in case else 15)
    return seeds


def damaged_json(chance, data):
    root = json.loads(data)
    parent, key = [root], 0
    while isinstance(parent[key], dict | list) and parent[key] and chance.random() < 0.93:
        parent = parent[key]
        key = chance.choice([*parent] if isinstance(parent, dict) else range(len(parent)))
    parent[key] = chance.choice(
        [None, "", [], {}, True, 0.5, "x", [[]], [None], str(chance.choice(NUMBERS)), *NUMBERS[-8:]]
    )
    return json.dumps(root).encode()


def damaged(chance, name, data):
    if name.endswith(".json") and chance.random() < 0.9:
        return damaged_json(chance, data)
    if name.endswith(".pbtxt") and chance.random() < 0.7:
        number = chance.choice([*re.finditer(rb"\d+", data)])
        return data[: number.start()] + b"%d" % chance.choice(NUMBERS) + data[number.end() :]
    for _ in range(chance.choice([1, 1, 2, 6])):
        at = chance.randint(0, len(data))
        byte = bytes([chance.choice([0, 1, 2, 127, 128, 255, chance.randrange(256)])])
        patch, length = chance.choice([*[(byte, 1)] * 12, (b"", len(data)), (b"", 3), (byte * 9, 0), (b"\xff" * 8, 8)])
        data = data[:at] + patch + data[at + length :]
    return data


class AnyChecksum(int):
    """Lets damage get past the checksums, to the code behind them."""

    def __ne__(self, other):
        return False


def trial(chance, seeds, show=lambda *_: None):
    title, files, feeds, outputs = chance.choice(seeds)
    table.masked = v2.masked = AnyChecksum
    name = chance.choice([each for each in files if each != "fingerprint.pb"])
    files = {**files, name: damaged(chance, name, files[name])}
    show(title, name)
    if title.startswith("checkpoints"):
        checkpoint = tailrace.open_checkpoint(files)
        for variable in [*checkpoint.variables][:20]:
            checkpoint.read(variable)
        return
    with tailrace.load(files, limits=LIMITS) as model:
        repr(model)
        dict(model.weights)
        model.execute(feeds, outputs) if outputs else model.predict(feeds)
