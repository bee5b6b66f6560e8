import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tailrace
from checkpoint_files import node
from graphs import Graph, run_op
from loops import counting, functional_loop, v1_loop
from tailrace import Limits

HUGE = 1 << 20


def calls(depth, fan_out):
    g, inner = Graph(), Graph()
    inner.Neg("x", name="y")
    g.function("level0", ["x"], inner, ["y"])
    for level in range(depth):
        inner, value = Graph(), "x"
        for _ in range(fan_out):
            value = inner.PartitionedCall(value, f=f"level{level}")
        g.function(f"level{level + 1}", ["x"], inner, [value])
    return g, g.PartitionedCall(1.0, f=f"level{depth}")


@pytest.mark.parametrize(
    "build",
    [
        lambda g: g.Fill([HUGE, 2], 1.0),
        lambda g: g.Tile(np.ones(1, np.float32), [2 * HUGE]),
        lambda g: g.Diag(np.ones(2048, np.complex64)),
        lambda g: g.RandomUniform([HUGE], dtype="float32"),
        lambda g: g.TensorListLength(g.TensorListReserve(-1, HUGE, element_dtype="int32")),
    ],
)
def test_memory_is_bounded(build):
    g = Graph()
    output = build(g)
    with pytest.raises(tailrace.LimitError):
        g.load(limits=Limits(max_bytes=4 * HUGE)).execute({}, output)
    assert g.load().execute({}, output).size


def test_a_small_file_cannot_state_a_huge_constant():
    value = f"tensor {{ dtype: DT_FLOAT float_val: 1 tensor_shape {{ dim {{ size: {1 << 40} }} }} }}"
    with pytest.raises(tailrace.LimitError, match="'big'"):
        tailrace.load({"graph.pbtxt": node("big", "Const", value=value).encode()}).predict()


@pytest.mark.parametrize("shape", [[1 << 62, 4], [1 << 31] * 3, [0, 1 << 62, 1 << 62]])
def test_sizes_that_overflow(shape):
    with pytest.raises(tailrace.LimitError):
        run_op("Fill", np.array(shape), 0)


@pytest.mark.parametrize(("depth", "fan_out", "cause"), [(40, 2, "nodes"), (100, 1, "deep")])
def test_calls_that_multiply_or_nest(depth, fan_out, cause):
    g, output = calls(depth, fan_out)
    with pytest.raises(tailrace.LimitError, match=cause):
        g.load().execute({}, output)


def test_nesting_past_what_python_can_do():
    g, output = calls(2000, 1)
    with pytest.raises(tailrace.LimitError):
        g.load(limits=Limits(max_depth=10_000)).execute({}, output)


@pytest.mark.parametrize("loop", [v1_loop, functional_loop])
def test_loops_are_bounded_in_time_and_depth(loop):
    def nested(g, i, values):
        return counting(loop, g, 2**31 - 1, values, lambda g, j, inner: [g.BitwiseXor(inner[0], j)])

    g = Graph()
    (output,) = counting(loop, g, 2, [0], nested)
    for limits, cause in [
        (Limits(max_seconds=0.05), "seconds"),
        (Limits(max_depth=1), "deep"),
        (Limits(max_nodes=3), "nodes"),
    ]:
        with pytest.raises(tailrace.LimitError, match=cause):
            g.load(limits=limits).execute({}, output)


def test_cycles_and_recursion():
    g, body = Graph(), Graph()
    g.Neg("b", name="a")
    g.Neg("a", name="b")
    g.function("forever", ["x"], body, [body.PartitionedCall("x", f="forever")])
    for output, cause in [("a", "cycle"), (g.PartitionedCall(1, f="forever"), "calls itself")]:
        with pytest.raises(tailrace.ModelFormatError, match=cause):
            g.load().execute({}, output)


@pytest.mark.parametrize(
    "limits", [Limits(max_bytes=0), Limits(max_seconds=-1), Limits(max_nodes="9"), {"max_bytes": 1}]
)
def test_limits_are_checked(limits):
    with pytest.raises(tailrace.InvalidArgumentError):
        Graph().load(limits=limits)


VAST = np.broadcast_to(np.float32(1), [1 << 25] * 2)  # more than any address space holds


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_feed_that_cannot_be_copied_or_converted(dtype):
    g = Graph()
    g.Neg(g.placeholder("x", dtype), name="y")
    with pytest.raises(tailrace.LimitError, match=r"memory .* the input 'x'"):
        g.load().execute({"x": VAST}, "y")


CAPPED = """
import resource, numpy as np, tailrace
from graphs import run_op
run_op("Diag", np.ones(1, np.complex64))
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (256 << 20),) * 2)
result_too_large = ("Fill", [40 << 20], 1.0)
for op, *inputs in [("Fill", [1 << 29], 1.0), ("Diag", np.ones(1 << 14, np.complex64)), result_too_large]:
    try:
        run_op(op, *inputs)
    except tailrace.LimitError:
        print(run_op("Fill", [1 << 20], 1).sum())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
def test_running_out_of_memory_is_a_limit_error():
    done = subprocess.run(
        [sys.executable, "-c", CAPPED], cwd=Path(__file__).with_name("support"), capture_output=True, check=False
    )
    assert done.stdout.split() == [b"1048576"] * 3, done.stderr
