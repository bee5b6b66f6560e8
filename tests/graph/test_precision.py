"""Which products run in 8 bits, and the option that asks for it."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tailrace
from graphs import Graph
from keras_files import KerasModel
from tailrace.cli import main
from tfjs_files import const, model_files, node, weight, write_files
from unrewritten import node_by_node

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.standard_normal((128, 160), np.float32)
X = RANDOM.standard_normal((3, 128), np.float32)
BYTES = RANDOM.integers(-128, 128, (6, 5, 4), np.int8)


def kernels(model, *request):
    return [step.kernel.partition(":")[0] for step in model.profile(*request, runs=1).steps]


def files():
    float32 = {"type": "DT_FLOAT"}
    nodes = [node("x", "Placeholder", dtype=float32), const("w"), node("y", "MatMul", "x", "w", T=float32)]
    return model_files(nodes, [weight("w", WEIGHTS)])


@pytest.mark.parametrize("precision", ["INT8", "float32", "", 8, np.int8, ["int8"]])
def test_another_precision_is_refused(precision):
    with pytest.raises(tailrace.InvalidArgumentError, match="precision must be 'int8' or None"):
        tailrace.load(files(), precision=precision)


def test_it_is_never_the_default():
    model = tailrace.load(files())
    assert kernels(model, X) == ["PackedLayer"]
    assert "precision" not in model.__getstate__()["options"]


def test_a_pickle_keeps_it():
    model = tailrace.load(files(), precision="int8")
    copy = pickle.loads(pickle.dumps(model))
    assert kernels(copy, X) == ["Int8Layer"]
    assert_array_equal(copy(X)["y"], model(X)["y"])


def test_plans_share_one_form_and_the_weights_stay_as_they_were():
    model = tailrace.load(files(), precision="int8")
    model(X)
    model.execute({"x": X}, ["y", "x"])
    assert model._runner.environment.store.nbytes < 1.1 * WEIGHTS.size
    assert_array_equal(model.weights["w"], WEIGHTS)


def test_a_keras_file_takes_it():
    network = KerasModel()
    y = network.add("Dense", network.input("x", (None, 128)), units=160, use_bias=False, weights=[WEIGHTS])
    model = network.load(y, precision="int8")
    assert kernels(model, X) == ["Int8Layer"]
    assert_allclose(*model(X).values(), X @ WEIGHTS, atol=0.5)


def test_profile_reports_the_error(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(write_files(tmp_path, files()))
    np.save("x.npy", X)
    assert main(["profile", ".", "--input", "x.npy", "--precision", "int8"]) == 0
    out = capsys.readouterr().out
    error = np.abs(tailrace.load(".", precision="int8")(X)["y"] - X @ WEIGHTS).max() / np.abs(X @ WEIGHTS).max()
    assert "Int8Layer" in out
    assert out.endswith(f"  y: {error:.2g}\n")


@pytest.mark.parametrize(
    "weights",
    [WEIGHTS[:, :100], np.ones((63, 512)), np.ones((1024, 31)), WEIGHTS * np.float32([1000] * 4 + [1] * 124)[:, None]],
    ids=["small", "shallow", "narrow", "sensitive"],
)
def test_some_products_stay_in_float32(weights):
    g = Graph()
    g.MatMul(g.placeholder("x"), np.float32(weights), name="y")
    assert kernels(g.load(precision="int8"), {"x": np.ones((1, len(weights)))}, "y") == ["PackedLayer"]


def test_a_convolution_stays_in_float32():
    g = Graph()
    g.Conv2D(g.placeholder("x"), WEIGHTS[None, None], strides=[1] * 4, padding="VALID", name="y")
    assert kernels(g.load(precision="int8"), {"x": X[None, None]}, "y") == ["PackedLayer"]


def test_an_einsum_whose_weights_are_in_another_order():
    g = Graph()
    y = g.Einsum(g.placeholder("x"), WEIGHTS.reshape(8, 10, 16, 16), equation="abc,cdbe->ade")
    model, feeds = g.load(precision="int8"), {"x": X.reshape(3, 16, 8)}
    assert kernels(model, feeds, y) == ["Int8Layer"]
    assert_allclose(model.execute(feeds, y), node_by_node(g, feeds)[y], atol=0.5)


def test_a_tied_embedding_gives_its_rows_unrounded(rng):
    table = rng.standard_normal((8200, 128), np.float32)
    g = Graph()
    shared = g.const(table)
    rows = g.GatherV2(shared, g.placeholder("ids", "int32"), 0, Tparams="float32")
    logits = g.MatMul(rows, shared, transpose_b=True)
    model, feeds = g.load(precision="int8"), {"ids": [0, 8199]}
    assert kernels(model, feeds, [rows, logits]) == ["Gather", "Int8Layer"]
    results = model.execute(feeds, [rows, logits])
    assert_array_equal(results[0], table[[0, 8199]])
    assert_allclose(results[1], table[[0, 8199]] @ table.T, atol=1)


def wide(g, x):
    return g.Cast(x, DstT="int32")


INTEGER_PRODUCTS = {
    "casts": lambda g, x: g.MatMul(wide(g, g.Reshape(x, [-1, 4], T="int8")), wide(g, BYTES[0]), transpose_b=True),
    "batch": lambda g, x: g.BatchMatMulV2(wide(g, x), BYTES[0].astype(np.int32), adj_y=True),
    "v3": lambda g, x: g.BatchMatMulV3(x, BYTES[0].T, Tout="int32"),
    "einsum": lambda g, x: g.Einsum(wide(g, x), wide(g, BYTES), equation="abc,dbc->ad"),
}


@pytest.mark.parametrize("name", INTEGER_PRODUCTS)
def test_products_of_bytes_need_no_option(name):
    g = Graph()
    y = INTEGER_PRODUCTS[name](g, g.placeholder("x", "int8"))
    model, feeds = g.load(), {"x": BYTES}
    assert kernels(model, feeds, y)[-1] == "Int8Product"
    assert_array_equal(model.execute(feeds, y), node_by_node(g, feeds)[y], strict=True)


def test_weights_beyond_int8_are_left_alone():
    g = Graph()
    y = g.MatMul(wide(g, g.placeholder("x", "int8")), np.int32([[128], [1]]))
    assert g.load().execute({"x": np.int8([[2, 3]])}, y) == 259
