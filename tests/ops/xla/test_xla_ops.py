import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.graphs import Graph, run_op

import tailrace


def numbers(**fields):
    """Dimension numbers, from `f1=[axes]` and `f4=axis`."""
    data = b""
    for name, value in fields.items():
        tag = int(name[1:]) << 3
        data += bytes([tag, value] if isinstance(value, int) else [tag | 2, len(value), *value])
    return data.decode()


def binary(g, op):
    body = Graph()
    return g.function(op + "_of", ["a", "b"], body, [body.node(op, "a", "b", T="float32")])


def test_slices_move_until_they_fit():
    x = np.arange(12).reshape(3, 4)
    assert_array_equal(run_op("XlaDynamicSlice", x, [9, -1], [2, 3]), x[1:, :3])
    assert run_op("XlaDynamicSlice", x, [0, 0], [0, 3]).shape == (0, 3)
    expected = x.copy()
    expected[1:, 2:] = 0
    assert_array_equal(run_op("XlaDynamicUpdateSlice", x, np.zeros((2, 2), x.dtype), [1, 7]), expected)
    for starts, sizes in (([0], [1, 1]), ([0, 0], [4, 1]), ([0, 0], [-1, 1])):
        with pytest.raises(tailrace.InvalidArgumentError):
            run_op("XlaDynamicSlice", x, starts, sizes)


def test_a_loop_updates_its_cache_in_place():
    """The limit on memory has no room for a second cache."""
    g, test, body, size = Graph(), Graph(), Graph(), 1 << 20
    g.function("test", ["i", "cache"], test, [test.Less("i", 5, T="int32")])
    updated = body.XlaDynamicUpdateSlice("cache", [2.0], body.Pack("i", T="int32"), T="float32")
    g.function("body", ["i", "cache"], body, [body.AddV2("i", 1, T="int32"), updated])
    cache = g.Fill(g.placeholder("size", "int32"), 0.0, T="float32")
    loop = g.While(0, cache, cond="test", body="body", T=["int32", "float32"])
    total = g.Sum(f"{loop}:1", 0, T="float32")
    assert g.load(limits=tailrace.Limits(max_bytes=6 * size)).execute({"size": [size]}, total) == 10


@pytest.mark.parametrize(("spread", "pads"), [(1, [1, 2]), (2, [-1, 2])])
def test_convolution(rng, spread, pads):
    x, w = rng.standard_normal((2, 3, 9), np.float32), rng.standard_normal((4, 3, 2), np.float32)
    layout = numbers(f3=1, f6=[2], f8=1, f10=1, f11=[2], f12=[2])
    y = run_op("XlaConv", x, w, [2], [pads], [spread], [3], 1, constant=range(1, 7), dimension_numbers=layout)
    wide = np.zeros((2, 3, 8 * spread + 1), np.float32)
    wide[..., ::spread] = x
    wide = np.pad(wide, [(0, 0), (0, 0), (max(pads[0], 0), pads[1])])[..., max(-pads[0], 0) :]
    expected = np.einsum("nit,oi->not", wide[..., :-3], w[..., 0]) + np.einsum("nit,oi->not", wide[..., 3:], w[..., 1])
    assert_allclose(y, expected[..., ::2], atol=1e-5)


@pytest.mark.parametrize("shape", [None, (2, 3, 4)])
def test_dot(rng, shape):
    g, a, b = Graph(), rng.standard_normal((2, 3, 4), np.float32), rng.standard_normal((3, 5, 2), np.float32)
    layout = numbers(f1=[1], f2=[0], f3=[0], f4=[2])
    y = g.XlaDotV2(g.placeholder("a", shape=shape), b, dimension_numbers=layout, preferred_element_type="float32")
    assert_allclose(g.load().execute({"a": a}, y), np.einsum("bki,kjb->bij", a, b), atol=1e-5)


def test_pad():
    assert run_op("XlaPad", [1, 2, 3], 9, [-1], [1], [1]).tolist() == [9, 2, 9, 3, 9]
    assert run_op("XlaPad", [1, 2], 9, [1], [0], [0], constant=range(1, 5)).tolist() == [9, 1, 2]
    with pytest.raises(tailrace.InvalidArgumentError, match="more than all"):
        run_op("XlaPad", [1], 0, [-2], [0], [0])


def test_gather_and_scatter():
    x, layout = np.arange(6, dtype=np.float32).reshape(3, 2), numbers(f1=[1], f2=[0], f3=[0], f4=1)
    assert_array_equal(run_op("XlaGather", x, [[7], [0]], [1, 2], dimension_numbers=layout), x[[2, 0]])
    g = Graph()
    y = g.XlaScatter(x, [[1], [7], [1]], x, dimension_numbers=layout, update_computation=binary(g, "AddV2"))
    assert g.load().execute({}, y).tolist() == [[0, 1], [6, 9], [4, 5]]


@pytest.mark.parametrize(("op", "reduce"), [("Maximum", np.max), ("AddV2", np.sum), ("Minimum", np.min)])
def test_reduce_window(rng, op, reduce):
    g, x = Graph(), rng.standard_normal((1, 3, 4, 2), np.float32)
    pads, window, ones = [[0, 0], [1, 0], [0, 0], [0, 0]], [1, 2, 2, 1], [1] * 4
    y = g.XlaReduceWindow(x, 0.0, window, window, ones, ones, pads, computation=binary(g, op))
    tiles = np.pad(x, pads).reshape(1, 2, 2, 2, 2, 2)
    assert_allclose(g.load().execute({}, y), reduce(tiles, (2, 4), initial=0), atol=1e-6)


def test_argmax_as_a_reduction(rng):
    g, body, x = Graph(), Graph(), rng.standard_normal((3, 10), np.float32)
    wins = body.GreaterEqual("a", "b")
    results = [body.SelectV2(wins, "a", "b", T="float32"), body.SelectV2(wins, "i", "j", T="int32")]
    reducer, places = g.function("pick", "aibj", body, results), np.indices(x.shape, np.int32)[1]
    y = g.XlaVariadicReduceV2(x, places, -np.inf, 0, dimensions_to_reduce=[1], reducer=reducer, T=["float32", "int32"])
    assert_array_equal(g.load().execute({}, f"{y}:1"), x.argmax(1))


@pytest.mark.parametrize("size", [0, 1, 7, 33])
def test_sorts_are_stable(rng, size):
    g, body, keys = Graph(), Graph(), rng.integers(0, 4, (size, 3), np.int32)
    places, order = np.indices(keys.shape, np.int32)[0], np.argsort(keys, 0, kind="stable")
    y = g.XlaVariadicSort(
        keys, places, 0, comparator=g.function("less", "abij", body, [body.Less("a", "b")]), T=["int32"] * 2
    )
    assert_array_equal(g.load().execute({}, f"{y}:1"), order)
    assert_array_equal(run_op("XlaKeyValueSort", keys.T, places.T, outputs=2)[1], order.T)
    assert_array_equal(run_op("XlaSort", keys), np.sort(keys))


def test_small_ops():
    assert run_op("XlaBroadcastHelper", [1, 2], np.ones((2, 3), np.int32), [0], outputs=2)[0].shape == (2, 1)
    assert run_op("XlaSharding", 3) == run_op("XlaOptimizationBarrier", 3) == 3
    assert run_op("XlaEinsum", [[2.0]], [[3.0]], equation="ab,bc->ac") == 6
    assert run_op("DeviceIndex", device_names=["GPU", "CPU"]) == run_op("DeviceIndex", device_names=["GPU"]) == 1
    assert run_op("FakeParam", dtype="int64").dtype == np.int64


def test_products_with_constant_weights_are_packed_and_fused(rng):
    g, ones = Graph(), [1, 1]
    layout = numbers(f3=2, f4=3, f6=[0, 1], f8=3, f10=3, f11=[1, 2], f12=[1, 2])
    x, kernel = g.placeholder("x", shape=(1, 5, 5, 2)), rng.standard_normal((3, 3, 2, 4), np.float32)
    y = g.XlaConvV2(
        x, kernel, ones, [ones] * 2, ones, ones, 1, dimension_numbers=layout, preferred_element_type="float32"
    )
    y = g.XlaDot(g.Relu(y, T="float32"), kernel[0, 0].T, dimension_numbers=numbers(f1=[3], f2=[0]), T="float32")
    profile = g.load().profile({"x": np.ones((1, 5, 5, 2), np.float32)}, y, runs=1)
    assert [step.kernel for step in profile.steps] == ["PackedLayer"] * 2


def test_control_flow():
    g, test = Graph(), Graph()
    g.function("test", "ab", test, [test.Less("a", 9.0)])
    body = Graph()
    g.function("body", "ab", body, [body.Mul("a", "b", T="float32"), "b"])
    loop = g.XlaWhile(1.0, 2.0, cond="test", body="body", T=["float32"] * 2)
    y = g.XlaIf(False, loop, 3.0, then_branch=binary(g, "Mul"), else_branch=binary(g, "Sub"), Tout=["float32"])
    assert g.load().execute({}, y) == 13
