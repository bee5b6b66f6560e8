"""Feeds, results and the life of a model."""

from pathlib import Path

import numpy as np
import pytest

import tailrace
from graphs import Graph, run_op
from tailrace import InvalidArgumentError, TailraceError, UnsupportedOpError

DENSE = b"""
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: -1 } dim { size: 2 } } } } }
node { name: "w" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 2 } dim { size: 2 } }
                                            float_val: [1, 2, 3, -4] } } } }
node { name: "product" op: "MatMul" input: ["x", "w"] attr { key: "T" value { type: DT_FLOAT } } }
node { name: "y" op: "Relu" input: "product" attr { key: "T" value { type: DT_FLOAT } } }
"""
X = np.array([[1, 0], [0, 1], [2, 1]], np.float32)
Y = [[1, 2], [3, 0], [5, 0]]


@pytest.fixture
def model():
    return tailrace.load({"dense.pbtxt": DENSE})


def echo(dtype, value):
    g = Graph()
    output = g.Identity(g.placeholder("x", dtype))
    return g.load().execute({"x": value}, output)


def test_inputs_and_outputs(model):
    assert model.inputs == {"x": tailrace.TensorSpec(np.dtype(np.float32), (None, 2))}
    assert model.outputs == {"y": tailrace.TensorSpec(np.dtype(np.float32), (None, 2))}
    assert model.signatures["serving_default"].inputs == model.inputs


def test_the_ways_to_call(model):
    for call in (model, model.predict, model.signatures["serving_default"]):
        for x in (X, {"x": X}):
            assert {key: value.tolist() for key, value in call(x).items()} == {"y": Y}
    assert model.execute({"x": X}, "y").tolist() == Y
    assert [value.tolist() for value in model.execute({"x:0": X}, ["y:0", "x"])] == [Y, X.tolist()]
    assert model.execute({"product": [[-1, 7]]}, "y").tolist() == [[0, 7]]


@pytest.mark.parametrize(
    "x",
    [
        X.tolist(),
        X.astype(int).tolist(),
        X.astype(np.float64),
        X.astype(">f4"),
        np.asfortranarray(X),
        np.repeat(X, 2, 1)[:, ::2],
        X[::-1].copy()[::-1],
        np.frombuffer(X.tobytes(), np.float32).reshape(3, 2),
        np.frombuffer(b"." + X.tobytes(), np.float32, offset=1).reshape(3, 2),
    ],
    ids=["floats", "ints", "float64", "big-endian", "Fortran", "strided", "reversed", "read-only", "unaligned"],
)
def test_kinds_of_feed(model, x):
    y = model(x)["y"]
    assert (y.dtype, y.tolist()) == (np.float32, Y)


@pytest.mark.parametrize(
    ("x", "got"),
    [
        (np.ones((3, 5), np.float32), "3, 5"),
        (np.ones(7, np.float32), "7"),
        ([["a", "b"]], "string"),
        ([[1], []], "list"),
    ],
)
def test_a_wrong_feed_is_refused_with_its_name_and_both_sides(model, x, got):
    with pytest.raises(InvalidArgumentError) as caught:
        model(x)
    assert all(part in str(caught.value) for part in ("'x'", str(model.inputs["x"]), got))
    assert model(X)["y"].tolist() == Y


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("int32", 2.5), ("int32", 2**31), ("uint8", -1), ("int64", np.nan), ("bool", 2), ("int32", None), ("string", 1)],
)
def test_a_cast_that_changes_the_value_is_refused(dtype, value):
    with pytest.raises(InvalidArgumentError, match="'x'"):
        echo(dtype, [value])


def test_results_follow_the_graph():
    scalar = echo("int64", 2**53 + 1)
    assert (type(scalar), scalar.dtype, scalar.shape, scalar.item()) == (np.ndarray, np.int64, (), 2**53 + 1)
    texts = echo("string", ["é", b"a\0"])
    assert (texts.dtype, texts.tolist()) == (object, ["é".encode(), b"a\0"])


@pytest.mark.parametrize(
    ("feeds", "output", "named"),
    [({}, "y", "'x'"), ({"x": X, "z": X}, "y", "'z'"), ({"x": X}, "z", "'z'"), ({"x": X}, "y:1", "'y")],
)
def test_missing_and_unknown_names(model, feeds, output, named):
    with pytest.raises(InvalidArgumentError, match=named):
        model.execute(feeds, output)


def test_unknown_keys(model):
    with pytest.raises(InvalidArgumentError, match="'z'"):
        model({"z": X})
    with pytest.raises(InvalidArgumentError, match="'z'"):
        model(X, out={"z": X.copy()})


def test_out_is_filled(model):
    out = np.full((3, 2), np.nan, np.float32)
    assert model(X, out={"y": out})["y"] is out
    model(X + 1)
    assert out.tolist() == Y


def test_out_may_be_strided_or_the_input(model):
    wide, x = np.full((3, 4), -1, np.float32), X.copy()
    model(X, out={"y": wide[:, ::2]})
    assert wide[:, ::2].tolist() == Y and (wide[:, 1::2] == -1).all()
    assert model(x, out={"y": x})["y"].tolist() == Y


@pytest.mark.parametrize(
    "out", [np.zeros((2, 3), np.float32), np.zeros((3, 2), np.int32), np.broadcast_to(np.float32(0), (3, 2)), Y]
)
def test_an_unfit_out_is_refused(model, out):
    with pytest.raises(InvalidArgumentError, match="'y'"):
        model(X, out={"y": out})


def test_results_belong_to_the_caller(model):
    x, names = X.copy(), ["y", "y", "product", "w", "x"]
    first = model.execute({"x": x}, names)
    expected = [value.tolist() for value in first]
    model.execute({"x": x + 1}, names)
    for value, held in zip(first, expected):
        assert value.tolist() == held
        value[...] = 99
    assert x.tolist() == X.tolist()
    assert [value.tolist() for value in model.execute({"x": x}, names)] == expected


@pytest.mark.parametrize(("op", "others"), [("Neg", []), ("Identity", []), ("Reshape", [[-1]]), ("AddV2", [1.0])])
def test_an_input_is_neither_written_nor_shared(op, others):
    x = X.copy()
    assert not np.shares_memory(run_op(op, x, *others), x)
    assert x.tolist() == X.tolist()


def test_weights_are_read_only(model):
    model(X)
    assert model.weights["w"].tolist() == [[1, 2], [3, -4]]
    with pytest.raises(ValueError, match="read-only"):
        model.weights["w"][0, 0] = 0


def test_sizes_may_change_between_calls(rng):
    g = Graph()
    x = g.placeholder("x", shape=(None, None, None, 2))
    y = g.Conv2D(x, np.ones((3, 3, 2, 5), np.float32), strides=[1, 2, 2, 1], padding="SAME")
    output = g.Mean(g.Relu(y), [1])
    model = g.load()
    for dims in [(1, 4, 4), (3, 40, 31), (0, 4, 4), (1, 1, 1), (3, 31, 40), (1, 4, 4)]:
        feeds = {x: rng.standard_normal((*dims, 2))}
        result = model.execute(feeds, output)
        assert result.shape == (dims[0], (dims[2] + 1) // 2, 5)
        np.testing.assert_array_equal(result, g.load().execute(feeds, output))


def test_close(model):
    signature = model.signatures["serving_default"]
    with model as entered:
        y = entered(X)["y"]
    for call in (lambda: model(X), lambda: signature(X), lambda: model.execute({}, "w")):
        with pytest.raises(TailraceError, match="closed"):
            call()
    model.close()
    assert y.tolist() == Y


@pytest.mark.parametrize("options", [{"threads": 0}, {"threads": 1.5}, {"signature": "other"}])
def test_bad_options(options):
    with pytest.raises(InvalidArgumentError, match=next(iter(options))):
        tailrace.load({"dense.pbtxt": DENSE}, **options)


def test_only_needed_ops_must_exist_and_all_missing_ones_are_listed():
    g = Graph()
    known = g.Neg(g.placeholder("x"))
    output = g.AddV2(g.Second(g.First(known)), g.Third(known))
    g.Unneeded(known)
    model = g.load()
    assert model.execute({"x": 1}, known) == -1
    with pytest.raises(UnsupportedOpError) as caught:
        model.execute({"x": 1}, output)
    assert all(op in str(caught.value) for op in ("First", "Second", "Third"))
    assert "Unneeded" not in str(caught.value)


def test_repr_and_misspelt_names():
    model = tailrace.load(Path(__file__).parents[1] / "examples" / "digits" / "model")
    assert "(tfjs-graph-model): ('image': float32[?, 8, 8]) -> ('digit': int32[?], " in repr(model)
    with pytest.raises(tailrace.InvalidArgumentError, match=r"'imgae'.*'image'"):
        model.predict({"imgae": 0})
    model.close()
    assert repr(model).endswith("closed>")
