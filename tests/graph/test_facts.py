"""What the facts let a plan leave out, and what it must keep."""

import gc

import numpy as np
import pytest

import tailrace
from graphs import Graph
from tailrace.formats.definitions import GraphDef, ModelDef, Port, SignatureDef
from tailrace.graph.ir import DEAD, Block, Node, Value

FLOAT, INT = {"T": "float32"}, {"T": "int32"}
X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def start(shape=(None, None, 4)):
    g = Graph()
    g.placeholder("x", shape=shape)
    return g


def steps(g, output, x=X):
    return [step.op for step in g.load().profile({"x": x}, output, runs=1).steps]


def tensordot(g, weights):
    moved = g.Transpose("x", [0, 1, 2], **FLOAT)
    free = g.GatherV2(g.Shape(moved), [0, 1], 0, Tparams="int32")
    flat = g.Reshape(moved, g.Pack(g.Prod(free, [0], **INT), 4, **INT), **FLOAT)
    return g.Reshape(g.MatMul(flat, weights, **FLOAT), g.ConcatV2(free, [5], 0, **INT), **FLOAT)


def test_a_dense_layer_on_sequences_is_one_step(rng):
    g = start()
    weights, bias = rng.standard_normal((4, 5), np.float32), rng.standard_normal(5, np.float32)
    output = g.Relu(g.BiasAdd(tensordot(g, weights), bias, **FLOAT), **FLOAT)
    assert steps(g, output) == ["MatMul"]
    model = g.load()
    for x in (X, X[:1, :2], X[:0]):
        np.testing.assert_allclose(model.execute({"x": x}, output), np.maximum(x @ weights + bias, 0), rtol=1e-5)


NOTHING = {
    "transpose": lambda g: g.Transpose("x", [0, 1, 2], **FLOAT),
    "broadcast": lambda g: g.BroadcastTo("x", g.Shape("x"), **FLOAT),
    "reshape": lambda g: g.Reshape("x", g.Shape(g.Exp("x", **FLOAT)), **FLOAT),
    "tile": lambda g: g.Tile("x", [1, 1, 1], **FLOAT),
    "pad": lambda g: g.Pad("x", [[0, 0]] * 3, **FLOAT),
    "cast": lambda g: g.Cast("x", DstT="float32"),
    "check": lambda g: g.EnsureShape("x", shape=(None, None, 4), **FLOAT),
}


@pytest.mark.parametrize("name", NOTHING)
def test_a_node_that_does_nothing_is_dropped(name):
    g = start()
    assert steps(g, g.Neg(NOTHING[name](g), **FLOAT)) == ["Neg"]


MISFITS = {
    "transpose": lambda g: g.Transpose("x", [0, 1], **FLOAT),
    "reshape": lambda g: g.Reshape("x", [7, 3, 4], **FLOAT),
    "broadcast": lambda g: g.BroadcastTo("x", [7, 3, 4], **FLOAT),
    "pad": lambda g: g.Pad("x", [[0, 0]] * 2, **FLOAT),
    "check": lambda g: g.EnsureShape("x", shape=(7, None, 4), **FLOAT),
    "index": lambda g: g.GatherV2(g.Shape("x"), [2, 3], 0, Tparams="int32"),
    "slice": lambda g: g.StridedSlice(g.Shape("x"), [3], [4], [1], shrink_axis_mask=1, **INT),
}


@pytest.mark.parametrize("shape", [None, (None, None, 4), (2, 3, 4)], ids=str)
@pytest.mark.parametrize("name", MISFITS)
def test_a_node_that_does_not_fit_still_fails(name, shape):
    g = start(shape)
    output = MISFITS[name](g)
    with pytest.raises(tailrace.InvalidArgumentError, match=output):
        g.load().execute({"x": X}, output)


def test_known_sizes_are_folded():
    g = start()
    channels = g.StridedSlice(g.Shape("x"), [-1], [0], [1], shrink_axis_mask=1, **INT)
    output = g.RealDiv("x", g.Cast(g.Mul(channels, g.Rank("x"), **INT), DstT="float32"), **FLOAT)
    assert steps(g, output) == ["RealDiv"]
    np.testing.assert_allclose(g.load().execute({"x": X}, output), X / 12)


def test_a_flatten_needs_no_shape():
    g = start((None, 3, 4))
    batch = g.StridedSlice(g.Shape("x"), [0], [1], [1], shrink_axis_mask=1, **INT)
    output = g.Reshape("x", g.Pack(batch, 12, **INT), **FLOAT)
    assert steps(g, output) == ["Reshape"]
    assert [g.load().execute({"x": x}, output).shape for x in (X, X[:0])] == [(2, 12), (0, 12)]


def test_a_files_noted_shapes_are_not_trusted():
    g = start(None)
    output = g.Shape(g.Relu("x", _output_shapes=[(9, 9)], **FLOAT))
    assert g.load().execute({"x": X}, output).tolist() == [2, 3, 4]


def test_a_fed_tensor_has_no_facts_from_the_node_that_it_replaces():
    g = start((2, 3, 4))
    inner = g.Relu("x", **FLOAT)
    output = g.Shape(inner)
    assert g.load().execute({inner: X[0]}, output).tolist() == [3, 4]


def test_planning_leaves_no_graph_to_the_cycle_collector(rng):
    g = start()
    output = g.Relu(tensordot(g, rng.standard_normal((4, 5), np.float32)), **FLOAT)
    gc.collect()
    gc.disable()
    try:
        model = g.load()
        model.execute({"x": X}, output)
        assert not [item for item in gc.get_objects() if isinstance(item, Node | Block | Value) and item is not DEAD]
    finally:
        gc.enable()


def test_planning_many_inputs_reads_each_port_a_few_times():
    class Counted(Port):
        reads = 0

        @property
        def tensor(self):
            Counted.reads += 1
            return self[0]

    g = Graph()
    ports = {f"x{i}": Counted(g.placeholder(f"x{i}")) for i in range(300)}
    signature = SignatureDef(ports, {"y": Port(g.AddN(*ports, **FLOAT))})
    model = tailrace.Model(ModelDef("test", GraphDef(g.nodes, {}, {}), {"serving_default": signature}, {}, {}))
    assert model.predict(dict.fromkeys(ports, 1.0))["y"] == 300
    assert Counted.reads < 10 * len(ports)
