"""A product whose weights come through other ops is a layer, and shares them with an embedding."""

import numpy as np
import pytest

from graphs import Graph
from tailrace import InvalidArgumentError

WORDS, DEPTH = 8219, 131
TABLE = np.random.default_rng(0).standard_normal((WORDS, DEPTH), np.float32)
PRODUCTS = {
    "flag": lambda g, x, w: g.BatchMatMulV2(x, w, adj_y=True),
    "transpose": lambda g, x, w: g.BatchMatMulV2(x, g.Transpose(w, [1, 0])),
    "pack": lambda g, x, w: g.BatchMatMulV2(x, g.Pack(w, axis=0), adj_y=True),
    "expand": lambda g, x, w: g.BatchMatMulV2(x, g.ExpandDims(g.Transpose(w, [1, 0]), 0)),
    "reshape": lambda g, x, w: g.BatchMatMulV2(x, g.Transpose(g.Reshape(w, [1, WORDS, DEPTH]), [0, 2, 1])),
}


def language_model(product):
    g = Graph()
    variable = g.VarHandleOp(dtype="float32", shape=TABLE.shape, shared_name="table")
    g.NoOp("^" + g.AssignVariableOp(variable, g.placeholder("start"), dtype="float32"), name="assign")
    g.Identity(0, "^assign", name="assigned")
    table = g.ReadVariableOp(variable, dtype="float32")
    x = g.GatherV2(table, g.placeholder("ids", "int32", (None, None)), 0, Tparams="float32", name="rows")
    g.Identity(product(g, x, table), name="logits")
    model = g.load()
    model.execute({"start": TABLE}, "assigned")
    return model


@pytest.mark.parametrize("name", PRODUCTS)
def test_both_read_one_packed_form(name, isa):
    model = language_model(PRODUCTS[name])
    ids = np.array([[0, 15, 16, 63], [64, 4000, WORDS - 20, WORDS - 1]], np.int32)
    rows, logits = model.execute({"ids": ids}, ["rows", "logits"])
    np.testing.assert_array_equal(rows, TABLE[ids])
    np.testing.assert_allclose(logits, TABLE[ids] @ TABLE.T, rtol=1e-4, atol=1e-4)
    steps = model.profile({"ids": ids}, ["rows", "logits"], runs=1).steps
    assert [step.kernel for step in steps] == ["PackedRows", "PackedLayer"]
    assert model._runner.environment.store.nbytes < 1.1 * TABLE.nbytes


def test_an_id_that_is_out_of_range_is_refused():
    with pytest.raises(InvalidArgumentError, match=str(WORDS)):
        language_model(PRODUCTS["flag"]).execute({"ids": [[WORDS]]}, "logits")


def test_weights_with_more_axes_than_the_input_broadcast_it():
    g = Graph()
    y = g.BatchMatMulV2(g.placeholder("x", shape=(None, 3)), np.ones((1, 3, 2), np.float32))
    assert g.load().execute({"x": [[1, 2, 3]]}, y).tolist() == [[[6, 6]]]
