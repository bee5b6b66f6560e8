import ctypes
import pickle
import threading
from pathlib import Path

import numpy as np
import pytest

import tailrace
from compilers import compiled
from graphs import Graph, strings
from keras_files import KerasModel
from loops import v1_loop
from tailrace import InvalidArgumentError, LimitError, NativeOp

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return ctypes.CDLL(compiled(ROOT / "tests" / "stored" / "ops-v1.c", tmp_path_factory.mktemp("ops")))


def run(op, x, outputs=(0,), **attrs):
    g = Graph()
    node = g.Mine(x, name="mine", **attrs)
    return g.load(ops={"Mine": op}).execute({}, [f"{node}:{index}" for index in outputs])


def test_strings_attrs_data_and_several_outputs(stored):
    op = NativeOp(stored.append, np.array([100], np.int64))
    joined, lengths = run(op, strings(["a", ""]), (0, 1), suffix="é")
    assert (joined.tolist(), lengths.tolist()) == (["aé".encode(), "é".encode()], [103, 102])
    assert run(NativeOp(stored.append), strings(["a"]), (1,), suffix="b")[0].tolist() == [2]
    with pytest.raises(InvalidArgumentError, match=r"node 'mine' \(Mine\): there is no suffix\\n"):
        run(op, strings(["a"]))


@pytest.mark.parametrize(
    ("value", "expected"),
    [(3, 3), (0.1, 0.1), (True, True), ("float32", b"float32"), ((None, 2), [-1, 2]), (np.float32([1, 2]), [1, 2])],
)
def test_an_attr_is_a_tensor(stored, value, expected):
    result = run(NativeOp(stored.echo), 0, wanted=value)[0].tolist()
    assert (result, type(result)) == (expected, type(expected))


def test_it_is_registered_like_any_op_and_knows_its_iteration(stored):
    g = Graph()
    _, total = v1_loop(g, [0, 0], lambda g, v, _: g.Less(v[0], 5), lambda g, v, _: [g.Add(v[0], 1), g.Neg(v[1])])
    model, op = g.load(), NativeOp(stored.add_iteration)
    tailrace.register_op("Neg", op)
    try:
        assert tailrace.get_registered_op("Neg") is op
        assert model.execute({}, total) == 10
        assert "NativeOp" in {step.kernel for step in model.profile({}, total).steps}
    finally:
        tailrace.deregister_op("Neg")
    assert model.execute({}, total) == 0


def test_a_keras_layer_with_weights_and_a_mask(stored):
    model = KerasModel("3.16.0")
    table, gains = np.float32([[1, 1], [2, 3]]), np.float32([10, 100])
    x = model.add(
        "Embedding", model.input("x", (None, 2), "int32"), input_dim=2, output_dim=2, mask_zero=True, weights=[table]
    )
    loaded = model.load(model.add("Scale", x, weights=[gains]), ops={"Scale": NativeOp(stored.scale)})
    assert [each.tolist() for each in loaded.predict([[1, 0]]).values()] == [[[[20, 300], [0, 0]]]]
    with pytest.raises(tailrace.TailraceError, match="NativeOp cannot be pickled"):
        pickle.dumps(loaded)


def test_it_runs_without_the_gil_and_can_be_stopped(stored):
    g, stop = Graph(), tailrace.Cancellation()
    node = g.Spin(0)
    threading.Timer(0.05, stop.cancel).start()
    with pytest.raises(tailrace.CancelledError):
        g.load(ops={"Spin": NativeOp(stored.spin)}).execute({}, node, cancel=stop, timeout=60)


FAULTS = [
    "did not make output 0", "returned 7", "the dtype 20", "the rank 99", "negative", "bytes|memory|large",
    "output 0 twice", "an output -1", "no bytes", "asks for -5", "first",
]  # fmt: skip


@pytest.mark.parametrize(("way", "message"), list(enumerate(FAULTS)))
def test_what_it_returns_is_checked(stored, way, message):
    with pytest.raises((InvalidArgumentError, LimitError), match=f"node 'mine'.*({message})"):
        run(NativeOp(stored.misbehave), way)


def test_an_override_must_keep_the_dtype(stored):
    g = Graph()
    node = g.Neg(1, T="float32")
    with pytest.raises(InvalidArgumentError, match="output 0 must be float32, but is int32"):
        g.load(ops={"Neg": NativeOp(stored.add_iteration)}).execute({}, node)


def test_outputs_that_a_function_uses_by_name(stored):
    body, g = Graph(), Graph()
    body.Mine("x", name="mine", suffix="b")
    call = g.PartitionedCall(strings(["a"]), f=g.function("f", ["x"], body, ["mine:lengths:0"]), Tout=["int64"])
    with pytest.raises(InvalidArgumentError, match="give NativeOp outputs="):
        g.load(ops={"Mine": NativeOp(stored.append)}).execute({}, call)
    named = NativeOp(stored.append, outputs=["joined", "lengths"])
    assert g.load(ops={"Mine": named}).execute({}, call).tolist() == [2]


def test_the_example_by_ctypes_and_cffi(tmp_path):
    library = compiled(ROOT / "examples" / "native_ops" / "ops.c", tmp_path, "-std=c99", f"-I{tailrace.get_include()}")
    assert run(NativeOp(ctypes.CDLL(library).cube), [1.0, 2.0], gain=2)[0].tolist() == [2, 16]
    interface = pytest.importorskip("cffi").FFI()
    interface.cdef("int cube(void *);")
    opened = interface.dlopen(str(library))
    assert run(NativeOp(opened.cube), [3.0])[0].tolist() == [27]


@pytest.mark.parametrize("function", [None, 5, print, np.zeros(1), ctypes.CFUNCTYPE(ctypes.c_int)()])
def test_it_needs_a_function_pointer(function):
    with pytest.raises(InvalidArgumentError, match="a NativeOp needs"):
        NativeOp(function)
