"""Time every op at the size of real work beside TensorFlow, and print the rows from the worst down.

Both run the same graph on one thread. A time is the least CPU time of a whole call, feeds and results included.
TensorFlow's graphs, times and answers are saved, so it is needed only for a workload that is new or has changed.
"""

import argparse
import re
import sys
from pathlib import Path
from statistics import geometric_mean

from bench.sweep.excuses import EXCUSED
from bench.sweep.measure import FAMILY_OF, Row, measure
from bench.sweep.workloads import all_workloads


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a regular expression, sought in 'family workload'")
    parser.add_argument("--saved", type=Path, default=Path.home() / ".cache" / "tailrace-sweep", metavar="DIR")
    parser.add_argument("--fresh", action="store_true", help="time TensorFlow again")
    parser.add_argument("--output", type=Path, metavar="FILE", help="write the table here instead")
    return parser.parse_args()


def table(rows: list[Row]) -> list[str]:
    timed = sorted((row for row in rows if row.ratio), key=lambda row: -row.ratio)
    lines = [f"{'ratio':>7} {'ms':>8} {'TF ms':>8}  {'family':24}  {'served by':24}  workload"]
    for row in timed:
        times = f"{row.ratio:7.2f} {row.seconds * 1e3:8.3f} {row.peer_seconds * 1e3:8.3f}"
        lines.append(f"{times}  {row.family:24}  {row.kernels:24}  {row.name}")
    if timed:
        mean, slower = geometric_mean(row.ratio for row in timed), sum(row.ratio > 1 for row in timed)
        lines += ["", f"{len(timed)} workloads: geometric mean {mean:.2f}, {slower} slower than TensorFlow"]
    return lines + [f"FAILED {row.name}: {row.problem}" for row in rows if row.problem]


def main() -> int:
    arguments = parse_arguments()
    workloads = list(all_workloads())
    chosen = [each for each in workloads if re.search(arguments.filter, f"{FAMILY_OF[each.op]} {each}")]
    rows = [measure(each, arguments.saved, arguments.fresh) for each in chosen]
    lines = table(rows)
    covered = {node.op for each in workloads for node in each.walk()}
    if lacking := sorted(name for name in FAMILY_OF.keys() - covered - EXCUSED.keys()):
        lines.append(f"no workload: {' '.join(lacking)}")
    if arguments.output:
        arguments.output.write_text("\n".join(lines) + "\n", "utf-8")
    else:
        print("\n".join(lines))
    return int(any(row.problem for row in rows))


if __name__ == "__main__":
    sys.exit(main())
