"""Mutates files, graphs and requests, and reports whatever is not a result or a TailraceError.

    make fuzz SECONDS=600                      # on the sanitized build
    python fuzz/fuzz.py graphs --only 12345    # one trial again

A trial depends on its number alone. It runs in a worker process, so that a crash or a hang is a finding too.
"""

import argparse
import multiprocessing
import random
import sys
import time
import traceback
import warnings
from pathlib import Path

import calls
import containers
import files
import nodes
import rows
import tokenizers

import tailrace

TARGETS = {
    "files": files,
    "graphs": nodes,
    "keras": containers,
    "tokenizers": tokenizers,
    "rows": rows,
    "requests": calls,
}
PATIENCE = 60  # seconds for one trial


def work(trial, seeds, progress, end):
    warnings.simplefilter("error")  # as some hosts have it
    while time.monotonic() < end:
        progress[0] += 1
        try:
            trial(random.Random(progress[0]), seeds)
            progress[1] += 1
        except tailrace.TailraceError:
            pass
        except Exception:
            progress[2] += 1
            print(f"FINDING in trial {progress[0]}:", traceback.format_exc(limit=-3), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--cases", type=Path, default=Path("../shared/conformance"), help="the conformance cases")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--start", type=int, default=0, help="the number before the first trial's")
    parser.add_argument("--only", type=int, help="run this trial in this process, and show what it does")
    arguments = parser.parse_args()
    target = TARGETS[arguments.target]
    seeds = target.read_seeds(arguments.cases)
    if arguments.only is not None:
        return target.trial(random.Random(arguments.only), seeds, print)
    context, end = multiprocessing.get_context("fork"), time.monotonic() + arguments.seconds
    progress = context.RawArray("q", [arguments.start, 0, 0])  # the trial, those with a result, the findings
    while time.monotonic() < end:
        worker, seen = context.Process(target=work, args=(target.trial, seeds, progress, end)), None
        worker.start()
        while worker.is_alive() and seen != progress[0]:
            seen = progress[0]
            worker.join(PATIENCE)
        if worker.exitcode != 0:
            progress[2] += 1
            print(f"FINDING in trial {progress[0]}:", worker.exitcode or "it hangs", flush=True)
            worker.kill()
    print(f"{progress[0] - arguments.start} trials, {progress[1]} with a result, {progress[2]} findings")
    return 1 if progress[2] else 0


if __name__ == "__main__":
    sys.exit(main())
