"""The ops that change or ask about a variable, in their reference and their resource form."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from graphs import Graph, as_tensor
from tailrace import InvalidArgumentError

START = np.float32([[8, -6], [4, 2], [-12, 24]])
COMBINE = {
    "Update": lambda old, new: new,
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Min": np.minimum,
    "Max": np.maximum,
}
FORMS = pytest.mark.parametrize("form", ["", "Resource"])


def variable(g, form, start):
    """A variable, and the control input that waits for its first value."""
    start = as_tensor(start)
    attrs = {"dtype": start.dtype.name, "shape": start.shape}
    if form == "Resource":
        handle = g.VarHandleOp(shared_name="v", **attrs)
        return handle, "^" + g.AssignVariableOp(handle, start)
    handle = g.Variable(**attrs)
    return handle, "^" + g.Assign(handle, start)


def updated(op, start, *operands):
    g, form = Graph(), "Resource" if op.startswith("Resource") or op.endswith("Op") else ""
    handle, ready = variable(g, form, start)
    result = g.node(op, handle, *operands, ready)
    if form:
        result = g.ReadVariableOp(handle, "^" + result, dtype=as_tensor(start).dtype.name)
    return g.load().execute({}, result)


@FORMS
@pytest.mark.parametrize("mode", COMBINE)
@pytest.mark.parametrize("updates", [np.float32([[2, -4], [16, 1], [-1, 32]]), np.float32(4)], ids=["rows", "scalar"])
def test_scatter_applies_repeated_rows_in_turn(form, mode, updates):
    expected, rows = START.copy(), [2, 0, 2]
    for row, update in zip(rows, np.broadcast_to(updates, (3, 2))):
        expected[row] = COMBINE[mode](expected[row], update)
    assert_array_equal(updated(f"{form}Scatter{mode}", START, rows, updates), expected, strict=True)


@FORMS
@pytest.mark.parametrize("mode", COMBINE)
@pytest.mark.parametrize(("rows", "shape"), [([3], (1, 2)), ([-1], (1, 2)), ([0], (1, 3))])
def test_scatter_refuses_rows_that_do_not_fit(form, mode, rows, shape):
    with pytest.raises(InvalidArgumentError):
        updated(f"{form}Scatter{mode}", START, rows, np.ones(shape, "f"))


@FORMS
def test_scatter_divides_integers_towards_zero(form):
    start = [7, -7, 7, -(2**31)]
    assert updated(f"{form}ScatterDiv", start, [0, 1, 2, 3], [2, 2, -2, 3]).tolist() == [3, -3, -3, -715827882]


@FORMS
def test_scatter_refuses_a_divisor_of_zero(form):
    with pytest.raises(InvalidArgumentError, match="zero"):
        updated(f"{form}ScatterDiv", [7], [0], [0])


@FORMS
@pytest.mark.parametrize("mode", ["Update", "Add", "Sub", "Min", "Max"])
def test_scatter_nd(form, mode):
    expected, cells, updates = START.copy(), [(2, 1), (0, 0), (1, 1)], np.float32([5, 9, -3])
    for cell, update in zip(cells, updates):
        expected[cell] = COMBINE[mode](expected[cell], update)
    assert_array_equal(updated(f"{form}ScatterNd{mode}", START, cells, updates), expected, strict=True)
    with pytest.raises(InvalidArgumentError):
        updated(f"{form}ScatterNd{mode}", START, [[0, 2]], [1.0])


def test_assign_sub_does_not_broadcast():
    assert_array_equal(updated("AssignSubVariableOp", START, START[::-1]), START - START[::-1])
    with pytest.raises(InvalidArgumentError, match="shape"):
        updated("AssignSubVariableOp", START, START[0])


def test_shape_and_gather_nd():
    g = Graph()
    handle, ready = variable(g, "Resource", START)
    shape = g.VariableShape(handle, ready, out_type="int64")
    cells, outside = (g.ResourceGatherNd(handle, at, ready, dtype="float32") for at in ([[2, 1], [0, 0]], [[3, 0]]))
    assert_array_equal(g.load().execute({}, shape), np.int64([3, 2]), strict=True)
    assert g.load().execute({}, cells).tolist() == [24, 8]
    with pytest.raises(InvalidArgumentError):
        g.load().execute({}, outside)


@FORMS
def test_a_counter_stays_at_its_limit(form):
    g = Graph()
    handle, ready = variable(g, form, 3)
    count = g.node(f"{form}CountUpTo", handle, limit=5, T="int32")
    value = g.ReadVariableOp(handle, dtype="int32") if form else handle
    start = g.const(0, ready)
    model = g.load()
    model.execute({}, start)
    assert [model.execute({}, count) for _ in range(2)] == [3, 4]
    with pytest.raises(InvalidArgumentError, match="limit"):
        model.execute({}, count)
    assert model.execute({}, value) == 5


def test_is_initialized():
    g = Graph()
    handle, ready = variable(g, "", START)
    before, after = g.IsVariableInitialized(handle), g.IsVariableInitialized(handle, ready)
    model = g.load()
    assert [model.execute({}, fetch) for fetch in (before, after, before)] == [False, True, True]


def test_a_temporary_variable_starts_anew_in_each_call():
    g = Graph()
    handle = g.TemporaryVariable(dtype="float32", shape=(2,), var_name="sum")
    total = g.AssignAdd(g.Assign(handle, [1.0, 2.0]), g.placeholder("x"))
    result = g.DestroyTemporaryVariable(total, var_name="sum")
    model = g.load()
    for x in (10, 20):
        assert model.execute({"x": np.float32([x, x])}, result).tolist() == [x + 1, x + 2]
