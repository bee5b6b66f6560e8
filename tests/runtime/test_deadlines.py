"""A call ends when it is cancelled or out of time, wherever it is."""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tailrace
from checkpoint_files import write_saved_model
from graphs import Graph, run_op, strings
from loops import counting, functional_loop
from tailrace import Cancellation, CancelledError, LimitError, Limits
from tailrace._core.runtime.watch import Canceller, poll_call

ENDLESS = {"n": 2**31 - 1}


def counter(**options):
    """`total` loops n times and touches a variable, so its calls take turns. `free` only loops."""
    g = Graph()
    variable = g.VarHandleOp(dtype="int32", shape=(), shared_name="v")
    n = g.placeholder("n", "int32")
    (free,) = counting(functional_loop, g, n, [0], lambda g, i, v: [g.BitwiseXor(v[0], i)])
    g.Identity(free, name="free")
    written = g.AssignVariableOp(variable, free, dtype="int32")
    g.ReadVariableOp(variable, f"^{written}", dtype="int32", name="total")
    return g.load(**options)


def seconds_to_raise(kind, call, *arguments, **options):
    started = time.perf_counter()
    with pytest.raises(kind):
        call(*arguments, **options)
    return time.perf_counter() - started


@pytest.mark.parametrize(
    ("limit", "timeout"), [(None, 0.05), (0.05, None), (0.05, float("inf")), (1000, np.float32(0.05))]
)
def test_the_earlier_of_timeout_and_max_seconds_counts(limit, timeout):
    model = counter(limits=Limits(max_seconds=limit))
    assert 0.05 <= seconds_to_raise(LimitError, model.execute, ENDLESS, "free", timeout=timeout) < 5


def test_each_way_to_call_takes_both_arguments(tmp_path):
    model, stop = tailrace.load(write_saved_model(tmp_path)), Cancellation()
    calls = [model, model.predict, model.signatures["serving_default"]]
    assert [call(["dog"], timeout=60, cancel=stop)["score"] for call in calls] == [2, 2, 2]
    stop.cancel()
    assert stop.cancelled
    for call in [*calls, lambda x, **options: model.execute({"words": x}, "score", **options)]:
        with pytest.raises(CancelledError):
            call(["dog"], cancel=stop)
        with pytest.raises(LimitError, match="seconds"):
            call(["dog"], timeout=0)
    assert model(["dog"])["score"] == 2


@pytest.mark.parametrize(
    "options", [*({"timeout": bad} for bad in (-1, float("nan"), "1", True, 1j, [1])), {"cancel": threading.Event()}]
)
def test_both_arguments_are_checked(options):
    with pytest.raises(tailrace.InvalidArgumentError, match=next(iter(options))):
        counter().execute({"n": 1}, "free", **options)


def test_cancel_reaches_the_calls_that_wait_for_the_lock():
    model, begun = counter(), threading.Semaphore(0)

    class Feeds(dict):
        def values(self):  # by now the call has its deadline
            begun.release()
            return super().values()

    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(model.execute, Feeds(ENDLESS), "total", timeout=20) for _ in range(4)]
        assert all(begun.acquire(timeout=20) for _ in calls)
        model.cancel()
    assert [type(call.exception()) for call in calls] == [CancelledError] * 4
    assert model.execute({"n": 3}, "total") == 3


def test_a_waiting_call_ends_and_leaves_the_running_one_alone():
    entered, stop, other = threading.Event(), Cancellation(), Cancellation()
    model = counter(ops={"BitwiseXor": lambda node: entered.set() or node.inputs[0]})
    with ThreadPoolExecutor(2) as pool:
        running = pool.submit(model.execute, ENDLESS, "total", cancel=stop, timeout=30)
        assert entered.wait(20)
        waiting = pool.submit(model.execute, {"n": 1}, "total", cancel=other)
        seconds_to_raise(LimitError, model.execute, {"n": 1}, "total", timeout=0.05)
        other.cancel()
        assert isinstance(waiting.exception(20), CancelledError) and not running.done()
        stop.cancel()
    assert isinstance(running.exception(), CancelledError)


def test_max_seconds_counts_the_wait():
    model = counter(limits=Limits(max_seconds=0.25))
    with ThreadPoolExecutor(8) as pool:
        times = pool.map(lambda _: seconds_to_raise(LimitError, model.execute, ENDLESS, "total"), range(8))
    assert max(times) < 1.25  # in turn, the last would take 2


def test_a_cancel_during_planning_is_not_lost():
    class Interrupting(dict):
        def items(self):
            model.cancel()
            return super().items()

    g = Graph()
    g.Twice(g.placeholder("x"), name="y")
    g.nodes["y"] = g.nodes["y"]._replace(attrs=Interrupting())
    model = g.load(ops={"Twice": lambda node: 2 * node.inputs[0]})
    with pytest.raises(CancelledError):
        model.execute({"x": 1.0}, "y")


def test_poll_call_asks_only_the_call_that_it_is_in():
    canceller = Canceller()
    with canceller.start_call():
        poll_call()
        canceller.cancel()
        with canceller.start_call():
            poll_call()
        with pytest.raises(CancelledError):
            poll_call()
    poll_call()


def test_no_step_runs_after_a_python_op_in_which_the_call_was_stopped():
    stop, ran, g = Cancellation(), [], Graph()
    g.Second(g.First(g.placeholder("x")), name="y")
    model = g.load(ops={"First": lambda node: stop.cancel() or node.inputs[0], "Second": ran.append})
    with pytest.raises(CancelledError):
        model.execute({"x": 1.0}, "y", cancel=stop)
    assert not ran


def test_a_loop_over_one_long_string_counts_its_bytes():
    g = Graph()
    text = g.placeholder("text", "string")
    (lowered,) = counting(functional_loop, g, 2**30, [text], lambda g, i, v: [g.StringLower(v[0])], ["string"])
    feeds = {"text": strings(b"Ab" * 25_000_000)}
    assert seconds_to_raise(LimitError, g.load().execute, feeds, lowered, timeout=0.1) < 0.7


def stopped_share(model, feeds, output):
    """The processor time of a call that gets a tenth of what it needs, as a share of the whole."""

    def clocked(**options):
        started = time.process_time()
        try:
            model.execute(feeds, output, **options)
        except LimitError:
            assert options
        return time.process_time() - started

    clocked()
    gc.collect()
    whole = clocked()
    return clocked(timeout=whole / 10) / whole


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(6000, 1024, 1024), (96, 4096, 8192)])
def test_a_product_stops_between_its_tiles(threads, rows, depth, columns):
    g = Graph()
    product = g.MatMul(g.placeholder("a"), g.placeholder("b"))
    feeds = {"a": np.ones((rows, depth), np.float32), "b": np.ones((depth, columns), np.float32)}
    model = g.load(threads=threads)
    assert stopped_share(model, feeds, product) < 0.6
    assert (model.execute(feeds, product) == depth).all()


@pytest.mark.parametrize("transposed", [False, True])
def test_a_product_in_slabs_is_right(rng, transposed):
    a, b = np.float32(rng.integers(-3, 4, (2, 5, 20_000))), np.float32(rng.integers(-3, 4, (2, 20_000, 131)))
    given = b.swapaxes(1, 2) if transposed else b
    assert np.array_equal(run_op("BatchMatMulV2", a, given, adj_y=transposed, threads=2), a @ b)


@pytest.mark.parametrize(
    "build",
    [
        lambda g, text: g.StringLower(text),
        lambda g, text: g.StringJoin(text, text),
        lambda g, text: g.StaticRegexReplace(text, pattern="[a-z]", rewrite="-"),
        lambda g, text: g.StringSplitV2(text, strings("")) + ":1",
        lambda g, text: g.StringSplit(text, strings(" ")) + ":1",
        lambda g, text: g.UnicodeDecode(text, input_encoding="UTF-8") + ":1",
    ],
)
def test_text_kernels_stop_inside_one_string(build):
    g = Graph()
    text = g.placeholder("text", "string")
    size = g.Size(build(g, text))
    assert stopped_share(g.load(), {"text": strings([(b"Word" * 50 + b" ") * 200_000])}, size) < 0.6


@pytest.mark.parametrize(
    "build",
    [
        lambda g, keys: g.TopKV2(keys, 1_000_000),
        lambda g, keys: g.Unique(keys),
        lambda g, keys: g.UnsortedSegmentSum(keys, keys, 4_000_000),
    ],
)
def test_serial_kernels_stop_inside_one_row(rng, build):
    g = Graph()
    output = build(g, g.placeholder("keys", "int64"))
    assert stopped_share(g.load(), {"keys": rng.permutation(4_000_000)}, output) < 0.6


def test_what_a_stopped_kernel_half_wrote_goes_nowhere():
    g = Graph()
    variable = g.VarHandleOp(dtype="float32", shape=None, shared_name="v")
    x = g.placeholder("x")
    g.Identity(0, f"^{g.AssignVariableOp(variable, g.MatMul(x, x), dtype='float32')}", name="store")
    g.ReadVariableOp(variable, dtype="float32", name="read")
    model, large = g.load(), np.ones((3000, 3000), np.float32)
    model.execute({"x": [[2.0]]}, "store")
    with pytest.raises(LimitError, match="seconds"):
        model.execute({"x": large}, "store", timeout=0.01)
    assert model.execute({}, "read").tolist() == [[4]]


def test_strings_that_a_stopped_kernel_left_unwritten_are_not_followed():
    g = Graph()
    size = g.Size(g.Tile(g.placeholder("words", "string"), g.placeholder("times", "int32")))
    model, words = g.load(), strings([["a", "b"]] * 2)
    model.execute({"words": words, "times": [1, 1]}, size)
    with pytest.raises(LimitError, match="seconds"):
        model.execute({"words": words, "times": [4000, 2000]}, size, timeout=0.005)
    assert model.execute({"words": words, "times": [3, 2]}, size) == 24


def test_text_is_whole_across_the_pieces_in_which_it_is_done():
    long = b"Ab " * 100_000 + b" " * 300_000 + b"c" * 5_000_000
    texts = [long, b"", *(b"N%d" % i for i in range(40_000))]
    assert run_op("StringLower", strings(texts)).tolist() == [text.lower() for text in texts]
    assert run_op("StringJoin", strings(texts), strings("!")).tolist() == [text + b"!" for text in texts]
    for op, separator in [("StringSplit", " "), ("StringSplitV2", "")]:
        assert run_op(op, strings([long]), strings(separator), outputs=3)[1].tolist() == long.split()
    rest = run_op("StringSplitV2", strings([long]), strings(""), outputs=3, maxsplit=100_000)[1]
    assert rest.tolist() == long.split(maxsplit=100_000)
