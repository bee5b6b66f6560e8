"""Elementwise nodes that share one pass give, bit for bit, what they give one at a time."""

import numpy as np
import pytest

from graphs import Graph
from loops import functional_loop, v1_branch, v1_loop
from tailrace import InvalidArgumentError
from tailrace.dtypes import dtype_name
from unrewritten import node_by_node

INT = {"T": "int32"}


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


class Typed(Graph):
    """A node is fused only if it states its dtype."""

    def node(self, op, *inputs, **attrs):
        return super().node(op, *inputs, **{"T": "float32", **attrs})


def graph_of(feeds, known=False):
    g = Typed()
    for name, value in feeds.items():
        g.placeholder(name, dtype_name(value.dtype), value.shape if known else None)
    return g


def check(g, feeds, fetches, threads=1):
    """The kernels that ran."""
    model, expected = g.load(threads=threads), node_by_node(g, feeds)
    for name, result in zip(fetches, model.execute(feeds, fetches)):
        np.testing.assert_array_equal(result, expected[name], strict=True, err_msg=name)
    return [step.kernel for step in model.profile(feeds, fetches, runs=1).steps]


SHAPES = [
    [(), (), ()],
    [(1, 1), (1,), ()],
    [(5,), (5,), ()],
    [(3000,), (), (3000,)],
    [(3, 1500), (1500,), (3, 1)],
    [(70, 50), (70, 1), (50,)],
    [(700, 3), (3,), (700, 1)],
    [(9, 1), (1, 130), (1, 1)],
    [(4, 5, 6, 7), (5, 1, 7), (4, 1, 6, 1)],
    [(2, 300, 200), (2, 1, 200), (300, 1)],
]


@pytest.mark.parametrize("shapes", SHAPES, ids=str)
def test_operands_broadcast(isa, rng, shapes):
    feeds = {name: normal(rng, *shape) for name, shape in zip("abc", shapes)}
    feeds["mask"] = np.asarray(feeds["c"] > 0)
    g = graph_of(feeds)
    gate = g.Sigmoid(g.Sub(g.Mul("a", "b"), "c"))
    large = g.Greater(gate, 0.5)
    count = g.FloorMod(g.Cast(g.Mul(gate, 100.0), DstT="int64"), np.int64(7), T="int64")
    picked = g.SelectV2(large, "b", g.LeakyRelu(g.ClipByValue(gate, 0.1, 0.4), alpha=0.3))
    out = g.SelectV2("mask", g.AddN(picked, gate, g.Cast(count, DstT="float32")), -1.0)
    assert check(g, feeds, [out, large, count], threads=3) == ["Fused"]


def lstm_gates(g, parts):
    i, f, new, o = parts
    c = g.AddV2(g.Mul(g.Sigmoid(f), "c"), g.Mul(g.Sigmoid(i), g.Tanh(new)))
    return [g.Mul(g.Sigmoid(o), g.Tanh(c)), c]


def outputs(node, count=4):
    return [node, *(f"{node}:{i}" for i in range(1, count))]


CUTS = {
    "split": lambda g, n: outputs(g.Split(1, "z", num_split=4)),
    "sizes": lambda g, n: outputs(g.SplitV("z", [n] * 4, -1, num_split=4)),
    "slices": lambda g, n: [
        g.StridedSlice("z", [0, i * n], [0, i * n + n], [1, 1], begin_mask=1, end_mask=1) for i in range(4)
    ],
    "from the end": lambda g, n: [
        g.StridedSlice("z", [0, -i * n - n], [0, -i * n or 99999], [1, 1], ellipsis_mask=1) for i in range(4)
    ],
}


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize(("rows", "units"), [(1, 128), (33, 96), (400, 1), (90, 3), (50, 9), (2, 1100)])
def test_a_cell_s_gates_are_one_step(rng, cut, rows, units):
    feeds = {"z": normal(rng, rows, 4 * units), "c": normal(rng, rows, units), "live": rng.random(rows) < 0.5}
    g = graph_of(feeds)
    h, c = lstm_gates(g, CUTS[cut](g, units))
    size = g.Size(h)  # the next node joins the others, though they are needed before it
    assert check(g, feeds, [size, h, g.Select("live", c, "c")]) == ["Fused", "Size"]


def test_a_split_serves_two_groups_along_any_axis(rng):
    feeds = {"x": normal(rng, 3, 8, 5)}
    g = graph_of(feeds)
    first, second = outputs(g.Split(1, "x", num_split=2), 2)
    assert check(g, feeds, [g.Mul(g.Softmax(g.Exp(first)), second)]) == ["Fused", "Softmax", "Fused"]


def test_an_input_is_overwritten_only_after_its_last_read(rng):
    feeds = {"x": normal(rng, 40, 100)}
    g = graph_of(feeds)
    own = g.Softmax("x")
    early = g.Exp(own)
    late = g.Sub(g.Tanh(early), own)
    assert check(g, feeds, [early, late]) == ["Softmax", "Fused"]


@pytest.mark.parametrize("known", [False, True])
def test_a_small_result_is_not_computed_for_each_large_one(rng, known):
    feeds = {"x": normal(rng, 30, 20), "spread": normal(rng, 30, 1)}
    g = graph_of(feeds, known)
    out = g.AddV2(g.Mul("x", g.Exp(g.Neg("spread"))), 1.0)
    assert check(g, feeds, [out]) == (["Fused"] * 2 if known else ["Unary", "Unary", "Binary", "Binary"])


def test_a_long_chain_is_cut(rng):
    feeds = {"x": normal(rng, 77)}
    g, y = graph_of(feeds), "x"
    for i in range(100):
        y = g.Sub(float(i), y)
    assert check(g, feeds, [y]) == ["Fused"] * 4


def test_empty_operands(rng):
    feeds = {"a": normal(rng, 0, 4), "b": normal(rng, 4)}
    g = graph_of(feeds)
    check(g, feeds, [g.Tanh(g.Mul("a", "b"))])


REFUSED = {
    "broadcast": (lambda g: g.Mul("a", "b", name="culprit"), (2, 3), (2,)),
    "bias": (lambda g: g.BiasAdd("a", "b", name="culprit"), (2, 3), (1,)),
    "bias of a vector": (lambda g: g.BiasAdd("a", "b", name="culprit"), (3,), (3,)),
    "terms": (lambda g: g.AddN("a", "b", name="culprit"), (2, 3), (1, 3)),
    "branches": (lambda g: g.Select([True, False], "a", "b", name="culprit"), (2, 2), (2,)),
    "rows": (lambda g: g.Select([True], "a", "b", name="culprit"), (2, 2), (2, 2)),
    "condition": (lambda g: g.Select([[True], [False]], "a", "b", name="culprit"), (2, 2), (2, 2)),
    "parts": (lambda g: g.Split(1, "a", num_split=2, name="culprit"), (2, 3), ()),
    "axis": (lambda g: g.Split(2, "a", num_split=2, name="culprit"), (2, 4), ()),
    "sizes": (lambda g: g.SplitV("a", [1, 2], 1, num_split=2, name="culprit"), (2, 4), ()),
    "slice": (lambda g: g.StridedSlice("a", [1, 0], [2, 0], [1, 1], end_mask=2, name="culprit"), (4,), ()),
}


@pytest.mark.parametrize("case", REFUSED)
def test_an_error_names_its_node(rng, case):
    make, *shapes = REFUSED[case]
    feeds = {name: normal(rng, *shape) for name, shape in zip("ab", shapes)}
    g = graph_of(feeds)
    out = g.Tanh(g.Neg(make(g)))
    with pytest.raises(InvalidArgumentError, match="culprit"):
        g.load().execute(feeds, [out])


def test_a_division_by_zero_is_still_found():
    feeds = {"n": np.array([1, 2], np.int32)}
    g = graph_of(feeds)
    out = g.Neg(g.FloorDiv("n", g.Sub("n", 1, **INT), **INT), **INT)
    with pytest.raises(InvalidArgumentError, match="division by zero"):
        g.load().execute(feeds, [out])


@pytest.mark.parametrize("loop", [v1_loop, functional_loop])
def test_in_a_loop_whose_shapes_change(loop):
    g = Graph()
    g.placeholder("x", "int32")

    def body(g, values, captured):
        return [g.AddV2(values[0], 1), g.Sub(g.Mul(g.Square(values[1], **INT), captured[0], **INT), 1, **INT)]

    _, out = loop(g, [0, 1], lambda g, values, _: g.Less(values[0], 3), body, ["x"])
    x = np.arange(3, dtype=np.int32)
    assert "Fused" in [step.kernel for step in g.load().profile({"x": x}, [out], runs=1).steps]
    np.testing.assert_array_equal(g.load().execute({"x": x}, [out])[0], (((x - 1) ** 2 * x - 1) ** 2) * x - 1)


@pytest.mark.parametrize("taken", [False, True])
def test_in_a_branch_that_may_be_dead(taken):
    feeds = {"x": np.arange(4, dtype=np.int32), "test": np.array(taken)}
    g = graph_of(feeds)
    sides = [lambda g, v: g.Neg(g.Square(v[0], **INT), **INT), lambda g, v: g.Mul(g.Sub(v[0], 1, **INT), 3, **INT)]
    out = v1_branch(g, "test", ["x"], *sides)
    assert "Fused" in [step.kernel for step in g.load().profile(feeds, [out], runs=1).steps]
    np.testing.assert_array_equal(g.load().execute(feeds, [out])[0], [0, -1, -4, -9] if taken else [-3, 0, 3, 6])


@pytest.mark.parametrize("seed", range(40))
def test_random_trees(seed):
    rng = np.random.default_rng(seed)
    full = rng.choice([1, 2, 5, 60], 3)
    shapes = [np.where(rng.random(3) < 0.75, full, 1)[rng.choice([0, 0, 0, 1, 3]) :] for _ in range(3)]
    feeds = {name: normal(rng, *shape) for name, shape in zip("abcz", [*shapes, full * [1, 1, 2]])}
    g = graph_of(feeds, known=seed % 2)
    values = [*"abc", *outputs(g.Split(-1, g.Neg("z"), num_split=2), 2)]
    for _ in range(30):
        x, y, z = (str(name) for name in rng.choice(values[-8:], 3))
        choices = [("Sub", x, y), ("Minimum", x, y), ("Abs", x), ("Sin", x), ("ZerosLike", x), ("Snapshot", x)]
        op, *inputs = choices[rng.integers(len(choices))]
        picks = rng.random() < 0.15
        values.append(g.SelectV2(g.Less(x, y), y, z) if picks else g.node(op, *inputs))
    check(g, feeds, [values[-1], *map(str, rng.choice(values[3:], 3))], threads=2)
