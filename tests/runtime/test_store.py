"""A weight exists once."""

import gc
import pickle
import tracemalloc

import numpy as np
import pytest
from google.protobuf import text_format

import tailrace
import tfjs_files as tfjs
from checkpoint_files import node, text_constant, write_saved_model, write_v2
from graphs import Graph
from tailrace.formats.definitions import StoredTensor
from tailrace.formats.proto.messages import message_class
from tailrace.ops.nn.convolution import convolution_window
from tailrace.ops.nn.layers import Layer, packed_layer

TYPED = {"T": "float32"}
SIDE = 1030  # a matrix of just over 4 MiB
SIZE = SIDE * SIDE * 4


@pytest.fixture
def held():
    """Gives the bytes that Python and NumPy hold, in matrices, with the cycle collector off."""
    gc.disable()
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[0] / SIZE
    tracemalloc.stop()
    gc.enable()


@pytest.fixture(scope="module")
def matrix():
    return np.random.default_rng(0).normal(size=(SIDE, SIDE)).astype(np.float32)


def graph_def(text, matrix):
    graph = text_format.Parse(text, message_class("GraphDef")())
    weight = graph.node.add(name="w", op="Const")
    weight.attr.add(key="dtype").value.type = 1
    tensor = weight.attr.add(key="value").value.tensor
    tensor.dtype, tensor.tensor_content = 1, matrix.tobytes()
    for size in matrix.shape:
        tensor.tensor_shape.dim.add(size=size)
    return graph.SerializeToString()


FLOAT = "type: DT_FLOAT"
PRODUCT = node("x", "Placeholder", dtype=FLOAT) + node("y", "MatMul", "x", "w", T=FLOAT)


def tfjs_model(folder, matrix, **quantization):
    typed = {"type": "DT_FLOAT"}
    nodes = [tfjs.node("x", "Placeholder", dtype=typed), tfjs.const("w"), tfjs.node("y", "MatMul", "x", "w", T=typed)]
    return tfjs.write_files(folder, tfjs.model_files(nodes, [tfjs.weight("w", matrix, **quantization)]))


def frozen_graph(folder, matrix):
    return tfjs.write_files(folder, {"graph.pb": graph_def(PRODUCT, matrix)})


def saved_model(folder, matrix):
    nodes = [
        node("variable", "VarHandleOp", shared_name='s: "w"', dtype=FLOAT),
        text_constant("key", "matrix"),
        text_constant("whole", ""),
        node("saved", "RestoreV2", "prefix", "key", "whole", dtypes="list { type: DT_FLOAT }"),
        node("set_variable", "AssignVariableOp", "variable", "saved"),
        node("w", "ReadVariableOp", "variable", dtype=FLOAT),
    ]
    write_saved_model(folder, "".join(nodes) + PRODUCT, ["set_variable"])
    write_v2(folder / "variables" / "variables", {"w": np.ones(3, "f4"), "t": np.ones((), "f4"), "matrix": matrix})
    return folder


@pytest.fixture(params=[tfjs_model, frozen_graph, saved_model])
def folder(request, tmp_path, matrix):
    folder = request.param(tmp_path / "model", matrix)
    tailrace.load(folder).execute({"x": matrix[:1]}, "y")  # imports what it needs
    return folder


def test_a_packed_weight_is_the_only_copy(folder, matrix, held):
    model = tailrace.load(folder)
    model.execute({"x": matrix[:1]}, "y")
    assert 1 < held() < 1.2
    assert np.array_equal(model.weights["w"], matrix)
    assert held() < 1.2


def test_the_file_is_not_needed_again(folder, matrix):
    model = tailrace.load(folder)
    result = model.execute({"x": matrix[:1]}, "y")
    copy = pickle.loads(pickle.dumps(model))
    folder.rename(folder.with_name("elsewhere"))
    model.reset()
    for each in (model, copy):
        product, weight = each.execute({"x": matrix[:1]}, ["y", "w"])
        assert np.array_equal(product, result)
        assert np.array_equal(weight, matrix)


@pytest.mark.parametrize("closes", [True, False])
def test_a_model_is_freed_without_the_cycle_collector(folder, matrix, held, closes):
    model = tailrace.load(folder)
    model.execute({"x": matrix[:1]}, ["y", "w"])
    with pytest.raises(tailrace.InvalidArgumentError):
        model.execute({"x": matrix[:1, 1:]}, "y")
    if closes:
        model.close()
    else:
        del model
    assert held() < 0.1


def test_a_quantised_weight_is_let_go_too(tmp_path, matrix, held):
    halves = matrix.astype(np.float16)
    folder = tfjs_model(tmp_path, halves, dtype="float32")
    before = held()
    model = tailrace.load(folder)
    model.execute({"x": matrix[:1]}, "y")
    assert held() - before < 1.3
    assert np.array_equal(model.weights["w"], halves)


def test_a_large_graph_that_is_cut_short_is_refused(tmp_path, matrix):
    tfjs.write_files(tmp_path, {"graph.pb": graph_def(PRODUCT, matrix)[:-100]})
    with pytest.raises(tailrace.ModelFormatError, match=r"graph\.pb.*cut short"):
        tailrace.load(tmp_path)


def stored_const(g, array, name="w"):
    return g.Const(value=StoredTensor.of(array.copy()), dtype="float32", name=name)


USES = {
    "packed": (lambda g, w: g.MatMul("x", w, **TYPED), 1),
    "scaled": (lambda g, w: g.Mul(g.MatMul("x", w, **TYPED), float(len(g.nodes)), **TYPED), 1),
    "transposed": (lambda g, w: g.MatMul("x", g.Transpose(w, [1, 0], **TYPED), **TYPED), 1),
    "reshaped": (lambda g, w: g.MatMul("x", g.Reshape(w, [SIDE, -1], **TYPED), **TYPED), 1),
    "plain": (lambda g, w: g.Mul("x", w, **TYPED), 1),
    "plain and transposed": (lambda g, w: g.Mul("x", g.Transpose(w, [1, 0], **TYPED), **TYPED), 1),
    "folded": (lambda g, w: g.Mul("x", g.Neg(w, **TYPED), **TYPED), 2),
    "folded twice": (lambda g, w: g.MatMul("x", g.Neg(g.Square(w, **TYPED), **TYPED), **TYPED), 2),
}


@pytest.mark.parametrize("use", USES)
def test_plans_share_a_variable_and_what_is_made_of_it(matrix, held, use):
    g, (build, copies) = Graph(), USES[use]
    handle = g.VarHandleOp(shared_name="w", dtype="float32")
    start = g.const(0, "^" + g.AssignVariableOp(handle, g.placeholder("x")))
    outputs = [build(g, g.ReadVariableOp(handle, dtype="float32")) for _ in range(6)]
    model = g.load()
    model.execute({"x": matrix}, start)
    for output in outputs:
        model.execute({"x": matrix[:1]}, output)
    assert copies < held() < copies + 0.3
    assert np.array_equal(model.weights["w"], matrix)


def test_folds_that_differ_in_an_attr_or_a_sign_are_kept_apart(rng):
    g, array = Graph(), rng.normal(size=(70, 70)).astype(np.float32)
    w = stored_const(g, array)
    sums = [g.Cumsum(w, 0, reverse=reverse, **TYPED) for reverse in (False, True)]
    quotients = [g.RealDiv(w, zero, **TYPED) for zero in (0.0, -0.0)]
    forwards, backwards, above, below = g.load().execute({}, sums + quotients)
    assert np.array_equal([forwards[0], backwards[-1]], [array[0], array[-1]])
    assert np.array_equal(above, -below)


def convolution(op, groups=1):
    def build(g, w, shape):
        output = g.node(op, "x", w, strides=[1] * len(shape), padding="SAME", **TYPED)
        return output, (1, *[12] * (len(shape) - 2), shape[-2] * groups)

    return build


def scaled(build):
    def build_scaled(g, w, shape):
        output, source = build(g, w, shape)
        return g.Mul(output, 0.3, **TYPED), source

    return build_scaled


def through_views(g, w, shape):
    return g.MatMul("x", g.Reshape(g.Transpose(w, [2, 0, 1], **TYPED), [-1, 9], **TYPED), **TYPED), (2, 700)


@pytest.mark.parametrize(
    ("shape", "build"),
    [
        ((70, 133), lambda g, w, shape: (g.MatMul("x", w, **TYPED), (2, 70))),
        ((70, 133), lambda g, w, shape: (g.MatMul("x", w, transpose_b=True, **TYPED), (2, 133))),
        ((300, 2), lambda g, w, shape: (g.MatMul("x", w, **TYPED), (2, 300))),
        ((5, 9, 7), lambda g, w, shape: (g.Einsum("x", w, equation="ad,bcd->abc", **TYPED), (2, 7))),
        ((100, 9, 7), through_views),
        ((3, 2, 5, 21), convolution("Conv2D")),
        ((3, 2, 5, 21), convolution("Conv2D", groups=3)),
        ((3, 2, 5, 21), scaled(convolution("Conv2D"))),
        ((3, 2, 50, 21), scaled(convolution("Conv2D"))),
        ((3, 3, 40, 40), convolution("Conv2D")),
        ((3, 3, 19, 2), convolution("DepthwiseConv2dNative")),
        ((2, 3, 2, 5, 21), convolution("Conv3D")),
    ],
)
@pytest.mark.parametrize("any_bits", [False, True])
def test_a_weight_comes_back_bit_for_bit(isa, rng, shape, build, any_bits):
    bits = rng.integers(0, 1 << 32, shape, np.uint32) if any_bits else np.float32(rng.normal(size=shape)).view("u4")
    g = Graph()
    g.placeholder("x")
    output, source = build(g, stored_const(g, bits.view(np.float32)), shape)
    model = g.load()
    model.execute({"x": np.ones(source)}, output)
    assert np.array_equal(model.execute({}, "w").view(np.uint32), bits)


def test_a_layer_is_packed_when_it_is_created(rng):
    environment = Graph().load()._runner.environment
    window = convolution_window(2, [1] * 4, "SAME", [1] * 4, [])._replace(sizes=(3, 3))
    weights = np.float32(rng.normal(size=(3, 3, 32, 32)))
    kernels = [packed_layer(layer=Layer(weights, None, 2, (288,), (32,)), environment=environment)]
    assert environment.store.nbytes == weights.nbytes
    kernels += [
        packed_layer(layer=Layer(weights, window, 4, (32,), (32,), image=(40, 40, 32)), environment=environment)
    ]
    assert environment.store.nbytes == weights.nbytes * 5  # Winograd's form has 36 places for 9 taps
    kernels.clear()
    assert environment.store.nbytes == 0


@pytest.mark.parametrize("op", ["MatMul", "Mul"])
def test_weights_count_against_the_limit(op):
    g, x = Graph(), np.ones((1, 256), np.float32)
    g.placeholder("x")
    outputs = [g.node(op, "x", stored_const(g, np.ones((256, 256), "f4"), f"w{i}"), **TYPED) for i in range(4)]
    model = g.load(limits=tailrace.Limits(max_bytes=1_000_000))
    for output in outputs[:3] + [g.Neg(output, **TYPED) for output in outputs[:3]]:
        model.execute({"x": x}, output)
    with pytest.raises(tailrace.LimitError, match="weights need"):
        model.execute({"x": x}, outputs[3])
