import numpy as np
import pytest

import tailrace
from graphs import Graph
from loops import counting, functional_loop


@pytest.fixture
def model():
    g, typed = Graph(), {"dtype": "float32"}
    handle, x = g.VarHandleOp(shared_name="w", **typed), g.placeholder("x")
    g.const(0, "^" + g.AssignVariableOp(handle, x, **typed), name="set")
    before = g.ReadVariableOp(handle, name="read", **typed)
    g.ReadVariableOp(handle, "^" + g.AssignAddVariableOp(handle, x, f"^{before}", **typed), name="add", **typed)
    g.ReadVariableOp(handle, "^" + g.ResourceScatterAdd(handle, [1, 1], x, **typed), name="scatter", **typed)
    g.Mul(before, 2.0, name="double")
    return g.load()


def test_a_read_before_any_write_names_the_variable(model):
    with pytest.raises(tailrace.InvalidArgumentError, match="'w' is not initialised"):
        model.execute({}, "read")


def test_plans_follow_every_write(model):
    model.execute({"x": [0, 1]}, "set")
    for turn in range(8):
        assert model.execute({}, "double").tolist() == [2 * turn, 2 * turn + 2]
        before, after = model.execute({"x": [1, 1]}, ["read", "add"])
        assert (before.tolist(), after.tolist()) == ([turn, turn + 1], [turn + 1, turn + 2])
    assert model.execute({"x": 5}, "scatter").tolist() == [8, 19]


def test_a_variable_keeps_no_hold_on_a_feed(model):
    x = np.ones(100_000, np.float32)
    model.execute({"x": x}, "set")
    x[:] = 7
    assert model.execute({}, "read").max() == 1


def test_an_update_of_another_shape_changes_nothing(model):
    model.execute({"x": [1, 2]}, "set")
    with pytest.raises(tailrace.InvalidArgumentError, match="shape"):
        model.execute({"x": [1]}, "add")
    assert model.execute({}, "read").tolist() == [1, 2]


def test_a_v1_variable_is_read_where_it_is_used():
    g = Graph()
    variable = g.VariableV2(dtype="int32", shape=())
    step = g.AssignAdd(variable, 2, T="int32")
    start, doubled = g.Assign(variable, 5, T="int32"), g.Mul(variable, 2, f"^{step}")
    model = g.load()
    assert [model.execute({}, name) for name in (start, doubled, doubled, variable)] == [5, 14, 18, 9]


def test_a_loop_reads_what_it_wrote():
    g = Graph()
    handle = g.VarHandleOp(dtype="int32")
    start = g.const(0, "^" + g.AssignVariableOp(handle, 0))

    def step(g, i, v):
        return [v[0], g.ReadVariableOp(v[0], "^" + g.AssignAddVariableOp(v[0], i), dtype="int32")]

    _, total = counting(functional_loop, g, 5, [handle, start], step)
    assert g.load().execute({}, total) == 10
