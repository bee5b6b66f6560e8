"""Normalisation and attention, in the ways in which exporters spell them."""

import numpy as np

from graphs import Graph
from tailrace.graph import compiler
from unrewritten import node_by_node


class Floats:
    """Adds nodes to a graph, with float32 as their type."""

    def __init__(self, graph=None):
        self.graph, self.feeds = graph or Graph(), {}

    def __getattr__(self, op):
        return lambda *inputs, **attrs: self.graph.node(op, *inputs, **{"T": "float32", **attrs})

    def feed(self, name, value, shape="free"):
        """By default, the first axis has any length."""
        self.feeds[name] = value
        shape = (None, *value.shape[1:]) if shape == "free" else shape
        return self.graph.placeholder(name, value.dtype.name, shape)

    def size(self, x, axis):
        return self.StridedSlice(self.Shape(x), [axis], [axis + 1], [1], shrink_axis_mask=1, T="int32")

    def reshape(self, x, *dims):
        return self.Reshape(x, self.Pack(*dims, T="int32"))

    def mean(self, x, axes):
        return self.Mean(x, axes, keep_dims=True)


def run_planned(g, fetches, monkeypatch, threads=1):
    """The results, and the ops of the optimised graph."""
    ops, fuse = [], compiler.fuse_nodes

    def record(block, *arguments):
        fuse(block, *arguments)
        ops[:] = [node.op for node in block.nodes]

    with monkeypatch.context() as patch:
        patch.setattr(compiler, "fuse_nodes", record)
        return g.graph.load(threads=threads).execute(g.feeds, fetches), ops


def check_planned(g, output, monkeypatch):
    """The ops of the optimised graph, once it has given what the nodes give one at a time."""
    result, ops = run_planned(g, output, monkeypatch)
    expected = node_by_node(g.graph, g.feeds)[output]
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(result, expected, rtol=2e-5, atol=2e-5)
    return ops


def _affine(g, y, gain, offset):
    y = y if gain is None else g.Mul(y, gain)
    return y if offset is None else g.AddV2(y, offset)


def _moments(g, x, axes, gain):
    mean = g.mean(x, axes)
    inverse = g.Rsqrt(g.AddV2(g.mean(g.SquaredDifference(x, g.StopGradient(mean)), axes), 1e-3))
    return mean, _affine(g, inverse, gain, None)


def keras_2(g, x, axes, gain, offset):
    mean, factor = _moments(g, x, axes, gain)
    shift = g.Mul(g.Neg(mean), factor) if offset is None else g.Sub(offset, g.Mul(mean, factor))
    return g.AddV2(g.Mul(x, factor), shift)


def keras_3(g, x, axes, gain, offset):
    mean, factor = _moments(g, x, axes, gain)
    return _affine(g, g.Mul(g.Sub(x, mean), factor), None, offset)


def uncentred(g, x, axes, gain, offset):
    return _affine(g, g.Mul(x, _moments(g, x, axes, None)[1]), gain, offset)


def onnx(g, x, axes, gain, offset):
    centred = g.Sub(x, g.mean(x, axes))
    return _affine(g, g.RealDiv(centred, g.Sqrt(g.AddV2(g.mean(g.Pow(centred, 2.0), axes), 1e-3))), gain, offset)


def gain_first(g, x, axes, gain, offset):
    centred = g.Sub(x, g.mean(x, axes))
    inverse = g.Reciprocal(g.Sqrt(g.AddV2(1e-3, g.mean(g.Mul(centred, centred), axes))))
    return _affine(g, g.Mul(_affine(g, centred, gain, None), inverse), None, offset)


def root_mean_square(g, x, axes, gain, offset):
    return _affine(g, g.Mul(x, g.Rsqrt(g.AddV2(g.mean(g.Square(x), axes), 1e-3))), gain, offset)


NORMALIZATIONS = [keras_2, keras_3, uncentred, onnx, gain_first, root_mean_square]


# These take a query, a key and a value of [batch, length, heads, width], and a function that masks the scores.


def _heads_first(g, x):
    return g.Transpose(x, [0, 2, 1, 3])


def bert(g, query, key, value, mask):
    scores = g.RealDiv(g.BatchMatMulV2(_heads_first(g, query), _heads_first(g, key), adj_y=True), 3.0)
    weights = g.Softmax(g.AddV2(mask(scores), 1e-9))
    return _heads_first(g, g.BatchMatMulV2(weights, _heads_first(g, value)))


def scaled_operands(g, query, key, value, mask):
    query, key = g.Mul(_heads_first(g, query), 0.5), g.Transpose(g.RealDiv(key, 1.5), [0, 2, 3, 1])
    weights = g.Softmax(mask(g.BatchMatMulV2(query, key)))
    return _heads_first(g, g.BatchMatMulV2(weights, _heads_first(g, value)))


def keras_2_einsum(g, query, key, value, mask):
    scores = g.Einsum(key, g.Mul(query, 0.3), equation="aecd,abcd->acbe")
    return g.Einsum(g.Softmax(mask(scores)), value, equation="acbe,aecd->abcd")


def keras_3_einsum(g, query, key, value, mask):
    scores = g.Mul(g.Einsum(query, key, equation="BTNH,BSNH->BNTS"), 0.3)
    return g.Einsum(g.Softmax(mask(scores)), value, equation="BNTS,BSNH->BTNH")


def t5(g, query, key, value, mask):
    scores = g.Einsum(_heads_first(g, query), _heads_first(g, key), equation="bnqd,bnkd->bnqk")
    return _heads_first(g, g.BatchMatMulV2(g.Softmax(mask(g.Mul(0.3, scores))), _heads_first(g, value)))


ATTENTIONS = [bert, scaled_operands, keras_2_einsum, keras_3_einsum, t5]
