"""A fused graph gives what its nodes give one at a time."""

import math
from itertools import product

import numpy as np
import pytest

from graphs import Graph, run_op
from tailrace import InvalidArgumentError
from tailrace.graph import compiler
from unrewritten import node_by_node

CHANNELS = 19
SHAPE = (2, 6, 7, CHANNELS)
SAME = {"strides": [1, 1, 1, 1], "padding": "SAME"}


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def statistics(rng):
    return [*normal(rng, 3, CHANNELS), np.abs(normal(rng, CHANNELS)) + 0.5]


def spelled_prelu(g, y, rng):
    return g.AddV2(g.Relu(y), g.Mul(normal(rng, 1, 1, CHANNELS), g.Relu(g.Neg(y))))


def tanh_gate(g, y, cubic=0.044715):
    return g.AddV2(1.0, g.Tanh(g.Mul(0.7978845608, g.AddV2(y, g.Mul(cubic, g.Pow(y, 3.0))))))


LAYERS = {
    "pointwise": lambda g, x, rng: g.Conv2D(x, normal(rng, 1, 1, CHANNELS, CHANNELS), **SAME),
    "general": lambda g, x, rng: g.Conv2D(x, normal(rng, 3, 2, CHANNELS, CHANNELS) / 3, **SAME),
    "depthwise": lambda g, x, rng: g.DepthwiseConv2dNative(x, normal(rng, 3, 3, CHANNELS, 1), **SAME),
    "product": lambda g, x, rng: g.BatchMatMulV2(x, normal(rng, CHANNELS, CHANNELS)),
    "einsum": lambda g, x, rng: g.Einsum(x, normal(rng, CHANNELS, 7, 7, CHANNELS) / 3, equation="abcd,dcef->abef"),
}
# One of these after a convolution leaves a single node.
FUSIBLE = {
    "bias": lambda g, y, rng: g.BiasAdd(y, normal(rng, CHANNELS)),
    "scale": lambda g, y, rng: g.Mul(normal(rng, CHANNELS), y),
    "subtract": lambda g, y, rng: g.Sub(y, 1.5),
    "divide": lambda g, y, rng: g.RealDiv(y, -3.0),
    "batch norm": lambda g, y, rng: g.FusedBatchNormV3(y, *statistics(rng), is_training=False, epsilon=0.01),
    "relu": lambda g, y, rng: g.Relu(y),
    "relu6": lambda g, y, rng: g.Relu6(y),
    "minimum": lambda g, y, rng: g.Minimum(-1.0, y),
    "clip": lambda g, y, rng: g.ClipByValue(y, -2.0, 1.0),
    "prelu": lambda g, y, rng: g.Prelu(y, normal(rng, CHANNELS)),
    "spelled prelu": spelled_prelu,
    "leaky relu": lambda g, y, rng: g.Maximum(g.Mul(y, 0.1), y),
    "sigmoid": lambda g, y, rng: g.Sigmoid(y),
    "tanh": lambda g, y, rng: g.Tanh(y),
    "elu": lambda g, y, rng: g.Elu(y),
    "swish": lambda g, y, rng: g.Mul(g.Sigmoid(y), y),
    "hard swish": lambda g, y, rng: g.Mul(g.Mul(y, g.Relu6(g.AddV2(y, 3.0))), 0.16662598),
    "hard swish, gate scaled": lambda g, y, rng: g.Mul(y, g.Mul(g.Relu6(g.AddV2(y, 3.0)), 0.16662598)),
    "hard swish, input scaled": lambda g, y, rng: g.Mul(g.RealDiv(y, 6.0), g.Relu6(g.AddV2(3.0, y))),
    "hard sigmoid gate": lambda g, y, rng: g.Mul(y, g.ClipByValue(g.AddV2(g.Mul(y, 0.2), 0.5), 0.0, 1.0)),
    "gelu": lambda g, y, rng: g.Mul(g.Mul(0.5, y), g.Erfc(g.Mul(g.Neg(y), 0.5**0.5))),
    "gelu by erf": lambda g, y, rng: g.Mul(y, g.Mul(0.5, g.AddV2(1.0, g.Erf(g.RealDiv(y, 2**0.5))))),
    "gelu, halved last": lambda g, y, rng: g.Mul(g.Mul(y, g.AddV2(g.Erf(g.Mul(y, 0.5**0.5)), 1.0)), 0.5),
    "gelu by tanh": lambda g, y, rng: g.Mul(g.Mul(0.5, y), tanh_gate(g, y)),
    "residual": lambda g, y, rng: g.AddV2("x", y),
}
FOLLOWERS = FUSIBLE | {
    "subtract from": lambda g, y, rng: g.Sub(normal(rng, CHANNELS), y),
    "scale by row": lambda g, y, rng: g.Mul(y, normal(rng, 6, 1, 1)),
    "prelu by pixel": lambda g, y, rng: g.Prelu(y, normal(rng, 6, 7, 1)),
    "steep maximum": lambda g, y, rng: g.Maximum(g.Mul(y, 2.0), y),
    "gate of another": lambda g, y, rng: g.Mul(y, g.Sigmoid("x")),
    "mirrored gelu": lambda g, y, rng: g.Mul(y, g.Erfc(g.Mul(y, 0.5**0.5))),
    "another cubic": lambda g, y, rng: g.Mul(y, tanh_gate(g, y, 0.05)),
    "doubled": lambda g, y, rng: g.AddV2(y, y),
    "used twice": lambda g, y, rng: g.AddV2(g.Relu(y), y),
    "constant residual": lambda g, y, rng: g.AddV2(y, normal(rng, 7, CHANNELS)),
}


def start():
    g = Graph()
    g.placeholder("x")
    return g


def assert_close(result, expected, case=""):
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape), case
    np.testing.assert_allclose(result, expected, rtol=2e-5, atol=3e-5, err_msg=case)


def check(g, feeds, output, case=""):
    assert_close(g.load(threads=1).execute(feeds, output), node_by_node(g, feeds)[output], case)


@pytest.fixture
def planned(monkeypatch):
    """The ops of the graph that was optimised last."""
    ops, fuse = [], compiler.fuse_nodes

    def record(block, *arguments):
        fuse(block, *arguments)
        ops[:] = [node.op for node in block.nodes]

    monkeypatch.setattr(compiler, "fuse_nodes", record)
    return ops


@pytest.mark.parametrize("follower", FUSIBLE)
def test_fusion_happens(rng, planned, follower):
    g = start()
    output = FUSIBLE[follower](g, LAYERS["general"](g, "x", rng), rng)
    g.load().execute({"x": normal(rng, *SHAPE)}, output)
    assert planned == ["_Layer"]


@pytest.mark.parametrize("layer", [*LAYERS, None])
def test_each_follower(isa, rng, layer):
    for name, follow in FOLLOWERS.items():
        g = start()
        check(g, {"x": normal(rng, *SHAPE)}, follow(g, LAYERS[layer](g, "x", rng) if layer else "x", rng), name)


@pytest.mark.parametrize("first", FUSIBLE)
def test_each_pair_of_followers(rng, first):
    for name, follow in FUSIBLE.items():
        g = start()
        y = FUSIBLE[first](g, LAYERS["pointwise"](g, "x", rng), rng)
        check(g, {"x": normal(rng, *SHAPE) / 2}, follow(g, y, rng), name)


@pytest.mark.parametrize("layer", ["pointwise", "depthwise"])
def test_each_order_of_the_stages(rng, layer):
    for names in product(["bias", "scale", "relu6", "residual"], repeat=4):
        g = start()
        y = LAYERS[layer](g, "x", rng)
        for name in names:
            y = FUSIBLE[name](g, y, rng)
        check(g, {"x": normal(rng, *SHAPE) / 2}, y, str(names))


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("before", [True, False], ids=["before the activation", "after it"])
def test_a_residual_broadcasts(isa, rng, layer, before):
    g = start()
    y, other = LAYERS[layer](g, "x", rng), g.placeholder("other")
    output = g.Mul(g.Relu(g.AddV2(y, other)), normal(rng, CHANNELS)) if before else g.AddV2(other, g.Relu(y))
    model, x = g.load(), normal(rng, 1, 1, 7, CHANNELS)
    for shape in [x.shape, (), (CHANNELS,), (7, 1), SHAPE, (3, 1, 1, 1, 1), (0, 1, 1, 1), x.shape]:
        feeds = {"x": x, "other": normal(rng, *shape)}
        assert_close(model.execute(feeds, output), node_by_node(g, feeds)[output], str(shape))
    for misfit in (normal(rng, 7, 2), np.ones(x.shape, np.float32)[..., 1:]):
        with pytest.raises(InvalidArgumentError):
            model.execute({"x": x, "other": misfit}, output)


@pytest.mark.parametrize("layer", ["pointwise", "depthwise"])
@pytest.mark.parametrize("pads", [[0, 8], [0, 18], [3, 5]], ids=str)
@pytest.mark.parametrize("dims", [SHAPE[:3], (1, 1, 7)], ids=str)
def test_a_residual_with_padded_channels(isa, rng, layer, pads, dims):
    g = start()
    output = g.Relu(g.AddV2(LAYERS[layer](g, "x", rng), g.Pad(g.placeholder("other"), [[0, 0]] * 3 + [pads])))
    check(g, {"x": normal(rng, *SHAPE), "other": normal(rng, *dims, CHANNELS - sum(pads))}, output)


@pytest.mark.parametrize("op", ["Conv2D", "DepthwiseConv2dNative"])
@pytest.mark.parametrize("padding", ["SAME", "VALID", "EXPLICIT"])
def test_pad_before_a_convolution(isa, rng, op, padding):
    attrs = {"padding": padding, "explicit_paddings": [0, 0, 1, 0, 2, 1, 0, 0] if padding == "EXPLICIT" else []}
    spatial = [[[0, 0], [0, 1], [0, 1], [0, 0]], [[0, 0], [4, 2], [1, 5], [0, 0]]]
    others = [[[1, 0], [1, 1], [0, 0], [0, 0]], [[0, 0], [1, 1], [0, 0], [0, 2]]]
    for pads, size, stride in product(spatial + others, [1, 3], [1, 2]):
        g, weights = start(), normal(rng, size, size, 5 + pads[3][1], 1)
        y = g.node(op, g.Pad("x", pads), weights, strides=[1, stride, stride, 1], **attrs)
        check(g, {"x": normal(rng, 2, 6, 7, 5)}, g.BiasAdd(y, normal(rng, 1 if op == "Conv2D" else weights.shape[2])))


@pytest.mark.parametrize("op", ["_FusedConv2D", "FusedDepthwiseConv2dNative", "_FusedMatMul"])
@pytest.mark.parametrize("activation", ["Prelu", "Relu", "Relu6", "Elu", "Sigmoid", "LeakyRelu"])
def test_ops_that_come_fused(isa, rng, op, activation):
    plain, shape, weight_shape, attrs = {
        "_FusedConv2D": ("Conv2D", SHAPE, (2, 2, CHANNELS, CHANNELS), SAME),
        "FusedDepthwiseConv2dNative": ("DepthwiseConv2dNative", SHAPE, (3, 3, CHANNELS, 1), SAME),
        "_FusedMatMul": ("MatMul", (5, CHANNELS), (CHANNELS, CHANNELS), {}),
    }[op]
    x, weights, (bias, slopes) = normal(rng, *shape), normal(rng, *weight_shape), normal(rng, 2, CHANNELS)
    y, extra = run_op(plain, x, weights, **attrs) + bias, [slopes] * (activation == "Prelu")
    expected = run_op(activation, y, *extra, **({"alpha": 0.3} if activation == "LeakyRelu" else {}))
    attrs = {**attrs, "fused_ops": ["BiasAdd", activation], "leakyrelu_alpha": 0.3}
    for constant in [(1, 2, 3), (1,), ()]:
        assert_close(run_op(op, x, weights, bias, *extra, constant=constant, **attrs), expected)


def test_transposes_around_channels_first_layers_cancel(rng, planned):
    g, feeds = start(), {"x": normal(rng, *SHAPE)}
    y = g.Transpose("x", [0, 3, 1, 2])
    for _ in range(2):
        y = g.Conv2D(y, normal(rng, 3, 2, CHANNELS, CHANNELS) / 9, data_format="NCHW", **SAME)
    output = g.Transpose(y, [0, 2, 3, 1])
    result = g.load().execute(feeds, output)
    assert planned == ["_Layer", "_Layer"]
    assert_close(result, node_by_node(g, feeds)[output])


def test_a_channels_first_bias_is_not_taken_for_the_last_axis(rng):
    g = start()
    output = g.BiasAdd(LAYERS["pointwise"](g, "x", rng), normal(rng, CHANNELS), data_format="NCHW")
    check(g, {"x": normal(rng, 1, CHANNELS, 2, CHANNELS)}, output)


def test_layers_that_share_weights_keep_their_own_scales(rng):
    g = start()
    weights = g.const(normal(rng, 1, 1, CHANNELS, CHANNELS))
    branches = [g.Mul(g.Conv2D("x", weights, **SAME), normal(rng, CHANNELS)) for _ in range(2)]
    check(g, {"x": normal(rng, *SHAPE)}, g.Sub(g.Sub(*branches), g.Conv2D("x", weights, **SAME)))


def residual_block(rng):
    g = start()
    y = g.Pad("x", [[0, 0], [1, 1], [1, 1], [0, 0]])
    y = g.Conv2D(y, normal(rng, 3, 3, CHANNELS, CHANNELS) / 9, strides=[1, 1, 1, 1], padding="VALID")
    for name in ("bias", "batch norm", "hard swish", "residual"):
        y = FUSIBLE[name](g, y, rng)
    return g, y, {"x": normal(rng, *SHAPE)}


def test_any_intermediate_can_be_fetched(rng):
    g, output, feeds = residual_block(rng)
    model, expected = g.load(), node_by_node(g, feeds)
    for name in g.nodes:
        for fetched, result in zip([name, output], model.execute(feeds, [name, output])):
            assert_close(result, expected[fetched], name)


def test_any_intermediate_can_be_fed(rng):
    g, output, feeds = residual_block(rng)
    model = g.load()
    for name, value in node_by_node(g, feeds).items():
        if value.dtype == np.float32:
            changed = {**feeds, name: np.asarray(value / np.float32(2))}
            assert_close(model.execute(changed, output), node_by_node(g, changed)[output], name)


@pytest.mark.parametrize("op", ["Pad", "Conv2D", "BiasAdd", "Relu6", "Mul", "AddV2"])
def test_an_override_is_not_swallowed(rng, op):
    g, output, feeds = residual_block(rng)
    seen, expected = [], node_by_node(g, feeds)

    def override(node):
        seen.append(node.name)
        for value, ref in zip(node.inputs, g.nodes[node.name].inputs, strict=True):
            assert_close(value, expected[ref.node])
        return expected[node.name]

    assert_close(g.load(ops={op: override}).execute(feeds, output), expected[output])
    assert seen == [name for name, node in g.nodes.items() if node.op == op]


@pytest.mark.parametrize("name", ["gelu", "gelu by tanh"])
def test_gelu_over_the_whole_range(isa, name):
    g, x = start(), np.float32([*np.linspace(-15, 15, 3001), 1e-20, -1e30, 1e30, np.inf, np.nan]).astype(float)
    curve = np.vectorize(math.erf)(x / 2**0.5) if name == "gelu" else np.tanh(0.7978845608 * (x + 0.044715 * x**3))
    y = FUSIBLE[name](g, "x", None)
    np.testing.assert_allclose(g.load().execute({"x": x}, y), x * (1 + curve) / 2, rtol=5e-7, atol=1e-7)
