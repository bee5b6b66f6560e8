"""What one call of a NativeOp costs in a chain of them, on one number, beside an op in Python."""

import ctypes
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np

import tailrace

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests" / "support"))
from graphs import Graph  # noqa: E402

LENGTH = 2000


def nanoseconds(op):
    g = Graph()
    y = g.placeholder("x")
    for _ in range(LENGTH):
        y = g.Cube(y, gain=1.0)
    model, feeds = g.load(ops={"Cube": op}, threads=1), {"x": np.ones(1, np.float32)}
    assert model.execute(feeds, y) == 1
    return min(timeit.repeat(lambda: model.execute(feeds, y), number=10, repeat=20)) / 10 / LENGTH * 1e9


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        source, library = ROOT / "examples" / "native_ops" / "ops.c", Path(folder, "ops.so")
        subprocess.run(
            ["cc", "-O2", "-shared", "-fPIC", "-I", tailrace.get_include(), source, "-o", library], check=True
        )
        print(f"in C: {nanoseconds(tailrace.NativeOp(ctypes.CDLL(library).cube)):.0f} ns")
        print(f"in Python: {nanoseconds(lambda node: node.inputs[0] ** 3):.0f} ns")
