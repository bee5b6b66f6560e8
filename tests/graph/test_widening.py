"""float16 and bfloat16 graphs run on the float32 kernels, and keep the roundings that mean something."""

import numpy as np
import pytest

from graphs import Graph, run_op
from loops import counting, functional_branch, functional_loop, v1_branch, v1_loop
from tailrace import InvalidArgumentError
from tailrace.dtypes import numpy_dtype
from tailrace.formats.definitions import StoredTensor
from unrewritten import node_by_node

pytestmark = pytest.mark.parametrize("half", ["float16", "bfloat16"])


def halves(values, half):
    with np.errstate(all="ignore"):
        return np.asarray(values, np.float32).astype(numpy_dtype(half))


def steps(model, feeds, fetch):
    return model.profile(feeds, fetch, runs=1).steps


def kernels(model, feeds, fetch):
    return [step.kernel for step in steps(model, feeds, fetch)]


def assert_near(result, expected):
    assert result.dtype == expected.dtype
    result, expected = result.astype(float), expected.astype(float)
    np.testing.assert_allclose(result, expected, atol=3e-2 * np.abs(expected).max())


def assert_same(result, expected):
    assert result.dtype == expected.dtype
    np.testing.assert_array_equal(result.astype(float), expected.astype(float))


def stored(g, array):
    tensor = StoredTensor.of(array)
    return g.Const(value=tensor, dtype=array.dtype.name), tensor


def test_casts_of_every_value(isa, rng, half):
    every = np.arange(1 << 16, dtype=np.uint16).view(numpy_dtype(half))
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        ties = (wide[:-1].astype(float) + wide[1:]) / 2
        for x in (wide, ties.astype(np.float32), rng.integers(0, 1 << 32, 5003, np.uint32).view(np.float32)):
            np.testing.assert_array_equal(run_op("Cast", x, DstT=half).astype(np.float32), halves(x, half).astype("f"))
    np.testing.assert_array_equal(run_op("Cast", every[3:], DstT="float32"), wide[3:])
    for other in ("float16", "bfloat16", "float64", "int32"):
        numbers = np.arange(-90, 90).astype(numpy_dtype(other))
        assert_same(run_op("Cast", numbers, DstT=half), halves(numbers, half))
        assert_same(run_op("Cast", halves(numbers, half), DstT=other), numbers)


def test_a_mixed_block_is_one_layer(rng, half):
    g = Graph()
    x = g.Cast(g.placeholder("x"), DstT=half)
    weights = g.Cast(rng.standard_normal((3, 3, 4, 8), np.float32), DstT=half)
    y = g.Cast(g.Conv2D(x, weights, strides=[1] * 4, padding="SAME", T=half), DstT="float32")
    y = g.AddV2(g.Mul(y, rng.random(8, np.float32), T="float32"), rng.random(8, np.float32), T="float32")
    y = g.Relu6(g.Cast(y, DstT=half), T=half)
    feeds, model = {"x": rng.standard_normal((1, 5, 5, 4), np.float32)}, g.load()
    assert kernels(model, feeds, y) == ["Cast", "Cast", "PackedLayer", "Cast"]
    assert_near(model.execute(feeds, y), node_by_node(g, feeds)[y])


def test_gelu_is_known_by_its_rounded_constant(rng, half):
    g = Graph()
    x = g.placeholder("x", half)
    curve = g.Erfc(g.Mul(g.Neg(x, T=half), halves(0.5**0.5, half), T=half), T=half)
    y = g.Mul(g.Mul(halves(0.5, half), x, T=half), curve, T=half)
    feeds, model = {"x": halves(rng.standard_normal(40), half)}, g.load()
    assert kernels(model, feeds, y) == ["Cast", "Activate", "Cast"]
    assert_near(model.execute(feeds, y), node_by_node(g, feeds)[y])


@pytest.mark.parametrize("is_mixed", [False, True])
def test_a_weight_exists_once(rng, half, is_mixed):
    g = Graph()
    array = rng.standard_normal((70, 200), np.float32)
    array = array if is_mixed else halves(array, half)
    weights, tensor = stored(g, array)
    weights = g.Transpose(g.Cast(weights, DstT=half), [1, 0], T=half)
    y = g.MatMul(g.placeholder("x", half), weights, T=half)
    model, x = g.load(), halves(rng.standard_normal((3, 200)), half)
    assert_near(model.execute({"x": x}, y), halves(x.astype("f") @ array.astype("f").T, half))
    assert tensor.is_packed
    assert model._runner.environment.store.nbytes < 5 * array.size
    assert tensor.read().tobytes() == array.tobytes()


def test_a_cast_table_gives_rounded_rows_without_a_copy(rng, half):
    g = Graph()
    table = rng.standard_normal((500, 20), np.float32)
    rows = g.GatherV2(g.Cast(stored(g, table)[0], DstT=half), g.placeholder("ids", "int32"), 0, Tparams=half)
    y, model = g.Cast(rows, DstT="float32"), g.load()
    assert_same(model.execute({"ids": [7, 3]}, y), halves(table[[7, 3]], half).astype("f"))
    assert steps(model, {"ids": [7, 3]}, y)[0].inputs[0].dtype == np.float32


def test_a_weight_that_is_cast_down_and_up_is_rounded(rng, half):
    g = Graph()
    array = rng.standard_normal((70, 70), np.float32)
    y = g.MatMul(g.placeholder("x"), g.Cast(g.Cast(stored(g, array)[0], DstT=half), DstT="float32"), T="float32")
    assert_same(g.load().execute({"x": np.eye(70, dtype="f")}, y), halves(array, half).astype("f"))


def test_each_cast_down_and_up_rounds(rng, half):
    g = Graph()
    y = g.placeholder("x")
    for _ in range(3):
        y = g.Reshape(g.Cast(g.Mul(y, 3.3, T="float32"), DstT=half), [-1], T=half)
        y = g.Cast(y, DstT="float32")
    feeds = {"x": np.float32([*rng.standard_normal(50), 1e4, 1e-9])}
    assert_same(g.load().execute(feeds, y), node_by_node(g, feeds)[y])


OBSERVERS = {
    "fetch": lambda g, y, half: y,
    "cast up": lambda g, y, half: g.Cast(y, DstT="float32"),
    "cast to integers": lambda g, y, half: g.Cast(g.Minimum(y, halves(100, half), T=half), DstT="int32"),
    "bits": lambda g, y, half: g.Bitcast(y, type="uint16"),
    "comparison": lambda g, y, half: g.Equal(y, halves(2, half)),
    "overflow": lambda g, y, half: g.IsInf(y),
    "floor": lambda g, y, half: g.Floor(y, T=half),
    "first of ties": lambda g, y, half: g.ArgMax(g.Slice(y, [0], [2], T=half), 0, output_type="int64"),
}


@pytest.mark.parametrize("name", OBSERVERS)
def test_what_looks_at_a_result_sees_it_rounded(half, name):
    g = Graph()
    y = OBSERVERS[name](g, g.AddV2(g.placeholder("a", half), g.placeholder("b", half), T=half), half)
    feeds = {"a": halves([2, 2, 6e4], half), "b": halves([-1e-4, 1e-4, 6e4], half)}
    with np.errstate(all="ignore"):
        assert_same(g.load().execute(feeds, y), node_by_node(g, feeds)[y])


def test_fetching_a_value_changes_no_other(half):
    g = Graph()
    x = g.placeholder("x", half)
    total = g.AddV2(x, halves(4096, half), T=half)
    y, model, feeds = g.Sub(total, halves(4096, half), T=half), g.load(), {"x": halves([1], half)}
    assert [float(result[0]) for result in model.execute(feeds, [total, y])] == [4096, 1]
    assert model.execute(feeds, y) == 1
    assert model.execute({total: halves([4096], half)}, y) == 0


def test_a_mask_wipes_out_the_scores_of_a_whole_row(rng, half):
    g = Graph()
    y = g.Softmax(g.AddV2(g.placeholder("scores", half), g.placeholder("mask", half), T=half), T=half)
    feeds = {"scores": halves(rng.uniform(-3, 3, (1, 4)), half), "mask": halves([-65504], half)}
    assert g.load().execute(feeds, y).tolist() == [[0.25] * 4]


def test_registered_ops_and_variables_keep_their_dtype(half):
    g = Graph()
    variable = g.VarHandleOp(dtype=half, shape=(1,))
    tripled = g.Mul(g.placeholder("x", half), halves(3, half), T=half)
    assigned = g.AssignVariableOp(variable, g.Square(tripled, T=half), dtype=half)
    read = g.ReadVariableOp(variable, f"^{assigned}", dtype=half)
    model = g.load(ops={"Square": lambda node: np.full(1, node.inputs[0].itemsize, node.inputs[0].dtype)})
    assert_same(model.execute({"x": halves([1], half)}, read), halves([2], half))


def test_different_dtypes_are_still_refused(half):
    g = Graph()
    y = g.AddV2(g.Neg(g.placeholder("a", half), T=half), g.placeholder("b"), T=half)
    with pytest.raises(InvalidArgumentError, match=half):
        g.load().execute({"a": halves([1], half), "b": [1.0]}, y)


@pytest.mark.parametrize("loop", [functional_loop, v1_loop])
@pytest.mark.parametrize("escapes", [False, True])
def test_a_recurrence_over_lists(rng, half, loop, escapes):
    g = Graph()
    weights, x = (halves(rng.standard_normal(shape) / 3, half) for shape in [(8, 8), (5, 2, 8)])
    inputs = g.TensorListFromTensor(g.placeholder("x", half), -1, element_dtype=half)

    def step(g, i, values):
        state, inputs, outputs = values
        item = g.TensorListGetItem(inputs, i, -1, element_dtype=half)
        state = g.Tanh(g.AddV2(g.MatMul(item, weights, T=half), state, T=half), T=half)
        return [state, inputs, g.TensorListSetItem(outputs, i, state, element_dtype=half)]

    starts = [g.const(halves(np.zeros((2, 8)), half)), inputs, g.TensorListReserve(-1, 5, element_dtype=half)]
    _, _, outputs = counting(loop, g, 5, starts, step, [half, "variant", "variant"])
    if escapes:
        outputs = g.OptionalGetValue(g.OptionalFromValue(outputs), output_types=["variant"])
    y, model = g.TensorListStack(outputs, -1, element_dtype=half), g.load()
    states = [np.zeros((2, 8))]
    for item in x.astype(float):
        states.append(np.tanh(item @ weights.astype(float) + states[-1]))
    assert_near(model.execute({"x": x}, y), halves(states[1:], half))
    ran = steps(model, {"x": x}, y)
    assert sum(step.calls for step in ran if step.kernel == "PackedLayer") == 1
    assert sum(step.calls for step in ran if step.kernel == "Cast") == (6 if escapes else 2)


def test_a_tensor_array(half):
    g = Graph()
    array = g.TensorArrayV3(1, dtype=half)
    flow = g.TensorArrayWriteV3(array, 0, g.Square(g.placeholder("x", half), T=half), f"{array}:1", T=half)
    y = g.Neg(g.TensorArrayReadV3(array, 0, flow, dtype=half), T=half)
    feeds, model = {"x": halves([3], half)}, g.load()
    assert_same(model.execute(feeds, y), halves([-9], half))
    assert kernels(model, feeds, y).count("Cast") == 2


@pytest.mark.parametrize("branch", [functional_branch, v1_branch])
@pytest.mark.parametrize("other", ["Neg", "Identity", "Lgamma"])
def test_branches(half, branch, other):
    g = Graph()
    sides = [lambda g, values, op=op: g.node(op, values[0], T=half) for op in ("Square", other)]
    y = g.Abs(branch(g, g.placeholder("test", "bool"), [g.placeholder("x", half)], *sides), T=half)
    model, x = g.load(), halves([2], half)
    assert_same(model.execute({"x": x, "test": True}, y), halves([4], half))
    assert_same(model.execute({"x": x, "test": False}, y), halves([0 if other == "Lgamma" else 2], half))
