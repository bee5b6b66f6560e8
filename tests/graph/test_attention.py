"""Each spelling of attention becomes one step, which gives what its nodes give."""

import numpy as np
import pytest

from spellings import ATTENTIONS, Floats, bert, check_planned, keras_3_einsum, run_planned
from tailrace import InvalidArgumentError
from unrewritten import node_by_node

ONE_STEP = ["_Attention"]
BATCH, HEADS = 2, 3


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def operands(g, rng, queries=9, keys=40, depth=8, width=5, declared="free", key_heads=HEADS):
    shapes = {"q": (queries, HEADS, depth), "k": (keys, key_heads, depth), "v": (keys, key_heads, width)}
    return [g.feed(name, normal(rng, BATCH, *shape), declared) for name, shape in shapes.items()]


def unmasked(scores):
    return scores


def lowering(allowed, low):
    return np.where(allowed, 0, low).astype(np.float32)


def fed(g, value):
    return g.feed(f"mask{len(g.feeds)}", np.asarray(value), None)


# From bools that broadcast against the scores.
MASKINGS = {
    "added": lambda g, x, allowed: g.AddV2(fed(g, lowering(allowed, -1e4)), x),
    "infinite": lambda g, x, allowed: g.AddV2(x, fed(g, lowering(allowed, -np.inf))),
    "subtracted": lambda g, x, allowed: g.Sub(x, fed(g, lowering(allowed, 1e30))),
    "multiplied": lambda g, x, allowed: g.Sub(g.Mul(x, np.float32(allowed)), lowering(allowed, 1e30)),
    "kept": lambda g, x, allowed: g.SelectV2(fed(g, allowed), x, -1e9),
    "dropped": lambda g, x, allowed: g.SelectV2(~allowed, -np.inf, x),
    "weak": lambda g, x, allowed: g.AddV2(x, fed(g, lowering(allowed, -3))),
    "capped": lambda g, x, allowed: g.SelectV2(allowed, g.Mul(g.Tanh(g.RealDiv(x, fed(g, np.float32(2)))), 5.0), -1e9),
}


def patterns(rng, queries, keys):
    distances = np.arange(queries)[:, None] - np.arange(keys) + keys - queries
    lengths = np.array([keys, keys // 3 + 1]).reshape(BATCH, 1, 1, 1)
    yield distances >= 0
    yield (distances >= 0) & (distances < 20)
    yield np.arange(keys) < lengths
    yield np.arange(keys) >= keys - lengths
    yield rng.random((BATCH, HEADS, queries, keys)) < 0.5


@pytest.mark.parametrize("spelling", ATTENTIONS)
@pytest.mark.parametrize("declared", ["free", None])
def test_spellings(rng, monkeypatch, spelling, declared):
    g = Floats()
    y = spelling(g, *operands(g, rng, declared=declared), lambda x: g.AddV2(x, fed(g, normal(rng, HEADS, 9, 40))))
    assert check_planned(g, y, monkeypatch) == ONE_STEP


# Queries, keys, depth and width.
SIZES = [
    *[(1, 1, 1, 1), (1, 39, 64, 64), (2, 100, 19, 115), (4, 17, 32, 32), (5, 3, 2, 17), (7, 16, 16, 48)],
    *[(48, 97, 33, 65), (49, 200, 8, 3), (103, 65, 70, 130), (0, 5, 3, 3), (5, 0, 3, 3), (7, 5, 0, 3), (5, 5, 3, 0)],
]


def test_sizes_against_numpy(isa, rng, monkeypatch):
    for sizes in SIZES:
        g = Floats()
        result, ops = run_planned(g, keras_3_einsum(g, *operands(g, rng, *sizes), unmasked), monkeypatch)
        q, k, v = (value.astype(np.float64) for value in g.feeds.values())
        weights = np.exp(np.einsum("btnh,bsnh->bnts", q, k) * 0.3)
        expected = np.einsum("bnts,bsnh->btnh", weights / weights.sum(-1, keepdims=True), v)
        assert ops == ONE_STEP
        np.testing.assert_allclose(result, np.float32(expected), atol=1e-5, rtol=1e-5, strict=True, err_msg=str(sizes))


@pytest.mark.parametrize("masking", MASKINGS)
@pytest.mark.parametrize(("queries", "keys"), [(1, 37), (55, 133)])
def test_masks(isa, rng, monkeypatch, masking, queries, keys):
    for allowed in patterns(rng, queries, keys):
        g = Floats()
        y = bert(g, *operands(g, rng, queries, keys), lambda x: MASKINGS[masking](g, x, allowed))  # noqa: B023
        assert check_planned(g, y, monkeypatch) == ONE_STEP


@pytest.mark.parametrize("masking", sorted({*MASKINGS} - {"added"}))
def test_a_row_without_keys(isa, rng, monkeypatch, masking):
    for allowed in (np.tri(20, 70, -8, dtype=bool), np.arange(20)[:, None] > 8):
        g = Floats()
        y = bert(g, *operands(g, rng, 20, 70), lambda x: MASKINGS[masking](g, x, allowed))  # noqa: B023
        assert check_planned(g, y, monkeypatch) == ONE_STEP


@pytest.mark.parametrize("masking", ["added", "kept"])
@pytest.mark.parametrize("number", [np.nan, np.inf, -np.inf, 1e6])
def test_wild_numbers_count_even_behind_a_mask(isa, rng, monkeypatch, masking, number):
    for name in "qkv":
        g = Floats()
        y = bert(g, *operands(g, rng, 70, 70), lambda x: MASKINGS[masking](g, x, np.tri(70, dtype=bool)))  # noqa: B023
        g.feeds[name][0, -1, 1, 2] = number
        result, _ = run_planned(g, y, monkeypatch)
        np.testing.assert_allclose(result, node_by_node(g.graph, g.feeds)[y], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("late", ["zeroed", "filled", "multiplied"])
def test_stages_after_the_softmax(isa, rng, monkeypatch, late):
    g, allowed = Floats(), np.tri(20, 70, -3, dtype=bool)
    q, k, v = operands(g, rng, 20, 70)
    weights = g.Softmax(g.SelectV2(allowed, g.Einsum(q, k, equation="btnh,bsnh->bnts"), -np.inf))
    if late == "multiplied":
        weights = g.Mul(weights, fed(g, normal(rng, HEADS, 1, 1)))
    else:
        weights = g.SelectV2(allowed, weights, 0.0 if late == "zeroed" else 0.01)
    assert check_planned(g, g.Einsum(weights, v, equation="bnts,bsnh->btnh"), monkeypatch) == ONE_STEP


@pytest.mark.parametrize(
    ("first", "second", "shapes"),
    [
        ("bqhd,bkhd->bqhk", "bqhk,bkhw->bwqh", [(2, 7, 3, 4), (2, 9, 3, 4), (2, 9, 3, 5), (7, 1, 9)]),
        ("btkgh,bskh->bkgts", "bkgts,bskh->btkgh", [(2, 7, 2, 3, 4), (2, 9, 2, 4), (2, 9, 2, 4), (7, 9)]),
        ("bhd,bshd->bhs", "bhs,bshd->bhd", [(2, 3, 4), (2, 9, 3, 4), (2, 9, 3, 4), (2, 1, 9)]),
        ("...qd,...kd->...qk", "...qk,...kd->...qd", [(2, 1, 7, 4), (1, 3, 9, 4), (2, 3, 9, 4), (9,)]),
        ("bdq,bdk->bqk", "bqk,bwk->bwq", [(2, 20, 7), (2, 20, 19), (2, 21, 19), ()]),
        ("bdq,bdk->bqk", "bqk,bwk->bwq", [(2, 20, 1), (2, 20, 19), (2, 21, 19), ()]),
    ],
)
def test_equations(isa, rng, monkeypatch, first, second, shapes):
    g = Floats()
    q, k, v, mask = (g.feed(name, normal(rng, *shape), shape) for name, shape in zip("qkvm", shapes))
    y = g.Einsum(g.Softmax(g.AddV2(g.Einsum(q, k, equation=first), mask)), v, equation=second)
    assert check_planned(g, y, monkeypatch) == ONE_STEP


def plain(g, rng, shapes, op="BatchMatMulV2"):
    q, k, v, early, late = (g.feed(name, normal(rng, *shape), None) for name, shape in zip("qkvel", shapes))
    scores = g.MatMul(q, k, transpose_b=True) if op == "MatMul" else getattr(g, op)(q, k, adj_y=True)
    return getattr(g, op)(g.Mul(g.Softmax(g.AddV2(scores, early)), late), v)


@pytest.mark.parametrize(
    ("op", "shapes"),
    [
        ("MatMul", [(7, 4), (9, 4), (9, 5), (9,), ()]),
        ("BatchMatMul", [(2, 7, 4), (2, 9, 4), (2, 9, 5), (9,), ()]),
        ("BatchMatMulV2", [(7, 4), (3, 9, 4), (2, 1, 9, 5), (4, 1, 1, 1, 9), ()]),
        ("BatchMatMulV2", [(2, 1, 4), (2, 1, 4), (2, 9, 5), (7, 9), ()]),
        ("BatchMatMulV2", [(2, 7, 4), (2, 1, 4), (2, 9, 5), (), (9,)]),
    ],
)
def test_broadcasting(rng, monkeypatch, op, shapes):
    g = Floats()
    assert check_planned(g, plain(g, rng, shapes, op), monkeypatch) == ONE_STEP


@pytest.mark.parametrize(
    ("op", "shapes", "message"),
    [
        ("MatMul", [(1, 7, 4), (9, 4), (9, 5), (), ()], "rank 2"),
        ("BatchMatMul", [(2, 7, 4), (1, 9, 4), (2, 9, 5), (), ()], "batches"),
        ("BatchMatMulV2", [(4,), (9, 4), (9, 5), (), ()], "2 dimensions"),
        ("BatchMatMulV2", [(7, 4), (9, 3), (9, 5), (), ()], "do not fit"),
        ("BatchMatMulV2", [(7, 4), (9, 4), (8, 5), (), ()], "9 weights for 8 values"),
        ("BatchMatMulV2", [(7, 4), (9, 4), (9, 5), (8,), ()], "broadcast"),
        ("BatchMatMulV2", [(2, 7, 4), (9, 4), (3, 9, 5), (), ()], "broadcast"),
    ],
)
def test_refusals(rng, op, shapes, message):
    g = Floats()
    y = plain(g, rng, shapes, op)
    with pytest.raises(InvalidArgumentError, match=message):
        g.graph.load().execute(g.feeds, y)


@pytest.mark.parametrize("spelling", [bert, keras_3_einsum])
@pytest.mark.parametrize("how", ["tiled", "gathered"])
def test_grouped_queries(rng, monkeypatch, spelling, how):
    g = Floats()
    q, k, v = (g.feed(name, normal(rng, 2, 9, heads, 4)) for name, heads in zip("qkv", (6, 2, 2)))

    def repeat(x):
        if how == "gathered":
            return g.GatherV2(x, [0, 0, 0, 1, 1, 1], 2, Tparams="float32")
        return g.reshape(g.Tile(g.ExpandDims(x, 3), [1, 1, 1, 3, 1]), g.size(x, 0), 9, 6, 4)

    assert check_planned(g, spelling(g, q, repeat(k), repeat(v), unmasked), monkeypatch) == ONE_STEP


@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize("parts_heads", [False, True])
def test_heads_that_join_the_batch(rng, monkeypatch, has_mask, parts_heads):
    g = Floats()
    x = g.feed("x", normal(rng, BATCH, 9, HEADS, 4), (None, None, HEADS, 4))
    batch, length = g.size(x, 0), g.size(x, 1)
    joined = g.Mul(batch, HEADS, T="int32")
    q, k, v = (g.reshape(g.Transpose(each, [0, 2, 1, 3]), joined, -1, 4) for each in (x, g.Sin(x), g.Cos(x)))
    scores = g.BatchMatMulV2(q, k, adj_y=True)
    if has_mask:
        scores = g.AddV2(g.reshape(scores, batch, HEADS, length, length), fed(g, normal(rng, BATCH, 1, 9, 9)))
        scores = g.reshape(scores, joined, length, length)
    y = g.BatchMatMulV2(g.Softmax(scores), v)
    if parts_heads:
        y = g.Transpose(g.reshape(y, batch, HEADS, length, 4), [0, 2, 1, 3])
    ops = check_planned(g, y, monkeypatch)
    assert ops[-1] == "_Attention"
    assert "Transpose" not in ops


def test_a_mask_that_is_made_from_the_scores_shape(rng, monkeypatch):
    def causal(scores):
        ones = g.Fill(g.Shape(scores), True, T="bool")
        rows, columns = (g.Range(0, g.size(scores, axis), 1, Tidx="int32") for axis in (2, 3))
        is_earlier = g.GreaterEqual(g.ExpandDims(rows, 1, T="int32"), columns, T="int32")
        return g.SelectV2(g.LogicalAnd(g.LogicalAnd(ones, fed(g, np.arange(40) != 2)), is_earlier), scores, -1e9)

    g = Floats()
    ops = check_planned(
        g, keras_3_einsum(g, *operands(g, rng, declared=(None, None, HEADS, None)), causal), monkeypatch
    )
    assert ops[-1] == "_Attention"
    assert "Fill" not in ops


@pytest.mark.parametrize("op", ["Softmax", "RealDiv"])
def test_fetched_scores_stay(rng, monkeypatch, op):
    g = Floats()
    y = bert(g, *operands(g, rng), unmasked)
    fetches = [y, next(name for name, node in g.graph.nodes.items() if node.op == op)]
    results, ops = run_planned(g, fetches, monkeypatch)
    expected = node_by_node(g.graph, g.feeds)
    assert "_Attention" not in ops
    for name, result in zip(fetches, results):
        np.testing.assert_allclose(result, expected[name], atol=1e-5)


def test_threads_change_nothing(rng, monkeypatch):
    g = Floats()
    y = bert(g, *operands(g, rng, 200, 200, 32, 32), lambda x: g.SelectV2(np.tri(200, dtype=bool), x, -1e9))
    np.testing.assert_array_equal(*(run_planned(g, y, monkeypatch, threads)[0] for threads in (1, 3)))
