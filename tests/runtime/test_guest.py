"""How tailrace behaves inside a host: its threads, its forks, its signals and its memory."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

import tailrace
from checkpoint_files import write_saved_model
from graphs import Graph
from loops import counting, v1_loop

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs fork and /proc")
forks_with_threads = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
measures_memory = pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="ASan holds freed memory back")


def convolution(**options):
    g, weights = Graph(), np.float32(np.random.default_rng(0).normal(size=(3, 3, 16, 32)))
    g.Relu(g.Conv2D(g.placeholder("x"), weights, strides=[1] * 4, padding="SAME", T="float32"), name="y")
    return g.load(**options)


def long_loop(**options):
    g = Graph()
    (total,) = counting(v1_loop, g, g.placeholder("n", "int32"), [0], lambda g, i, v: [g.BitwiseXor(v[0], i)])
    g.Identity(total, name="total")
    return g.load(**options)


@contextmanager
def meanwhile(*actions):
    """Repeats each action on a thread of its own."""
    stop = threading.Event()

    def repeat(action):
        while not stop.is_set():
            action()

    with ThreadPoolExecutor(len(actions)) as pool:
        running = [pool.submit(repeat, action) for action in actions]
        try:
            yield
        finally:
            stop.set()
    for future in running:
        future.result()


def test_threads_get_the_results_that_they_would_alone(rng):
    model, images = convolution(threads=2), [np.float32(rng.normal(size=(1, side, side, 16))) for side in range(4, 36)]
    alone = [convolution(threads=1).execute({"x": image}, "y") for image in images]

    def toggle():
        tailrace.register_op("Unused", print)
        tailrace.deregister_op("Unused")
        time.sleep(0.002)

    with meanwhile(toggle), ThreadPoolExecutor(16) as pool:
        together = list(pool.map(lambda image: model.execute({"x": image}, "y"), images * 30))
    assert all(map(np.array_equal, together, alone * 30))


def test_no_update_of_a_variable_is_lost(tmp_path):
    model = tailrace.load(write_saved_model(tmp_path))
    with meanwhile(lambda: model.execute({}, "total")), ThreadPoolExecutor(8) as pool:
        totals = sorted(pool.map(lambda _: float(model.signatures["count"](1)["total"]), range(2000)))
    assert totals == list(range(11, 2011)) and model.execute({}, "total") == 2010


def test_a_call_outlives_close(tmp_path):
    entered, closed = threading.Event(), threading.Event()

    def add(node):
        entered.set()
        assert closed.wait(30)
        return node.inputs[0] + node.inputs[1]

    model = tailrace.load(write_saved_model(tmp_path), ops={"AddV2": add})
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(model.signatures["count"], 1)
        assert entered.wait(30)
        model.close()
        closed.set()
    assert call.result()["total"] == 11
    with pytest.raises(tailrace.TailraceError, match="closed"):
        model.signatures["count"](1)


def test_a_registered_op_may_call_its_own_model():
    def factorial(node):
        (n,) = node.inputs
        return n * model.execute({"n": n - 1}, "result") if n else 1

    g = Graph()
    g.Factorial(g.placeholder("n", "int32"), name="result")
    model = g.load(ops={"Factorial": factorial})
    assert model.execute({"n": 10}, "result") == 3628800
    with pytest.raises(tailrace.LimitError):
        model.execute({"n": -1}, "result")


def in_child(check):
    child = os.fork()
    if child == 0:
        status = 1
        try:
            signal.alarm(30)
            status = 0 if check() else 1
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1] == 0


@on_linux
@forks_with_threads
def test_a_child_works_while_the_parent_is_busy(tmp_path):
    model, feeds = convolution(threads=2), {"x": np.ones((1, 60, 60, 16), np.float32)}
    counter, table = (
        tailrace.load(write_saved_model(tmp_path)).signatures["count"],
        tailrace.HashTable("int64", "int64"),
    )
    expected, keys = model.execute(feeds, "y"), np.arange(5000)
    table.insert(keys, keys)

    def works():
        counts = counter(1)["total"] + 1 == counter(1)["total"]
        return (
            counts
            and np.array_equal(model.execute(feeds, "y"), expected)
            and np.array_equal(table.find(keys, -1), keys)
        )

    with meanwhile(lambda: model.execute(feeds, "y"), lambda: counter(1), lambda: table.replace(keys, keys)):
        assert all(in_child(works) for _ in range(10))


@on_linux
@forks_with_threads
def test_a_child_works_though_a_call_in_the_parent_never_lets_go(tmp_path):
    parent, entered, forked = os.getpid(), threading.Event(), threading.Event()

    def add(node):
        entered.set()
        assert os.getpid() != parent or forked.wait(30)
        return node.inputs[0] + node.inputs[1]

    counter = tailrace.load(write_saved_model(tmp_path), ops={"AddV2": add}).signatures["count"]
    with ThreadPoolExecutor(1) as pool:
        pool.submit(counter, 1)
        assert entered.wait(30)
        works = in_child(lambda: [counter(5)["total"], counter(5)["total"]] == [15, 20])
        forked.set()
    assert works


@pytest.mark.parametrize("stopped_by", [tailrace.CancelledError, KeyboardInterrupt])
def test_a_long_loop_can_be_stopped(stopped_by):
    """Left alone, it would take many minutes."""
    model = long_loop()
    assert model.execute({"n": 3}, "total") == 3
    stop = model.cancel if stopped_by is tailrace.CancelledError else lambda: signal.raise_signal(signal.SIGINT)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(stopped_by):
        threading.Timer(0.2, stop).start()
        model.execute({"n": 2**31 - 1}, "total")
    signal.signal(signal.SIGINT, previous)
    assert model.execute({"n": 3}, "total") == 3


def growth_in_megabytes(action, warm_up, count):
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20

    for turn in range(warm_up):
        action(turn)
    before = resident()
    for turn in range(count):
        action(turn)
    return resident() - before


def many_calls(folder):
    def call(turn):
        with suppress(tailrace.InvalidArgumentError):  # one in five has a word that is not known
            model.predict(["cat"] * (turn % 97) + ["x" * (turn % 1000)] * (turn % 5 == 0))

    model = tailrace.load(folder)
    return growth_in_megabytes(call, 5000, 100_000)


def many_loads(folder):
    def load(_):
        with tailrace.load(folder) as model, convolution() as other:
            model.predict(["cat"])
            other.execute({"x": np.ones((1, 30, 30, 16), np.float32)}, "y")

    return growth_in_megabytes(load, 100, 300)


@on_linux
@measures_memory
@pytest.mark.parametrize(("work", "slack"), [(many_calls, 1), (many_loads, 3)])
def test_memory_is_flat(tmp_path, work, slack):
    """In a new process, whose size does not depend on what other tests left behind."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        assert process.submit(work, write_saved_model(tmp_path)).result() < slack


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_host_keeps_its_denormals(dtype):
    code = f"""
import numpy as np
from graphs import run_op
run_op("QuantizeAndDequantizeV2", np.ones(2, "{dtype}"), np.{dtype}(0), np.{dtype}(1))
limits = np.finfo("{dtype}")
assert limits.smallest_subnormal > 0 and limits.tiny / 2 > 0
"""
    command = [sys.executable, "-W", "error", "-c", code]
    done = subprocess.run(command, cwd=Path(__file__).parents[1] / "support", capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, b"")


@on_linux
def test_importing_starts_no_thread_and_prints_nothing():
    count = "len(os.listdir('/proc/self/task'))"
    code = f"import os, numpy; before = {count}; from tailrace import *; assert {count} == before"
    done = subprocess.run([sys.executable, "-W", "error", "-c", code], capture_output=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
