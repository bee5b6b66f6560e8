"""What ten times the work costs in time and memory, loading and planning included. Each run is a process of its own."""

import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import tailrace

sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "support"))
from graphs import Graph
from loops import counting, v1_branch, v1_loop


def batch(size):
    g = Graph()
    y = g.Conv2D(g.placeholder("x"), np.ones((3, 3, 8, 32), np.float32), strides=[1] * 4, padding="SAME", T="float32")
    g.load(threads=1).execute({"x": np.ones((size, 32, 32, 8), np.float32)}, g.Relu(y))


def nodes(size):
    g, tips = Graph(), ["x"]
    g.placeholder("x")
    for _ in range(size // 3):
        tips.append(g.Tanh(g.AddV2(tips[-1], 1.0, T="float32"), T="float32"))
    g.load().execute({"x": [1.0]}, g.ConcatV2(*tips, 0))


def branches(size):
    g = Graph()
    y = g.placeholder("x", "int32")
    for _ in range(size):
        y = v1_branch(g, g.Less(y, 9), [y], lambda g, v: g.AddV2(v[0], 2), lambda g, v: g.Sub(v[0], 3))
    g.load().execute({"x": 1}, y)


def iterations(size):
    g = Graph()
    empty = g.EmptyTensorList(-1, -1, element_dtype="int32")
    (items,) = counting(v1_loop, g, size, [empty], lambda g, i, v: [g.TensorListPushBack(v[0], i)], ["variant"])
    g.load().execute({}, g.TensorListStack(items, -1, element_dtype="int32"))


def keys(size):
    """They differ only in their high bits."""
    table, numbers = tailrace.HashTable("int64", "int64"), np.arange(size) << 40
    table.insert(numbers, numbers)
    table.find(numbers, -1)


SIZES = {batch: 200, nodes: 10_000, branches: 500, iterations: 100_000, keys: 400_000}


def measure(name, size):
    globals()[name](3)
    before, start = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter()
    globals()[name](int(size))
    after, seconds = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter() - start
    print(seconds, after.ru_utime - before.ru_utime, after.ru_maxrss - before.ru_maxrss)


if __name__ == "__main__" and sys.argv[1:]:
    measure(*sys.argv[1:])
elif __name__ == "__main__":
    for work, size in SIZES.items():
        commands = ([sys.executable, __file__, work.__name__, str(size * factor)] for factor in (1, 10))
        small, large = (np.array(subprocess.check_output(command).split(), float) for command in commands)
        wall, user, memory = large / small
        print(f"{work.__name__:12} {size:8,}: time x{wall:.1f}, user time x{user:.1f}, memory x{memory:.1f}")
