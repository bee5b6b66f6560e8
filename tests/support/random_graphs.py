"""Seeded random graphs in the style of exporters. Each works for any batch and length of its input, or nearly."""

import numpy as np

from graphs import Graph
from unrewritten import node_by_node

FLOAT, INT = {"T": "float32"}, {"T": "int32"}


class RandomGraph:
    """A step takes an earlier tensor, and gives a new one or None. Each tensor's last axis has a fixed size."""

    def __init__(self, seed, steps=9):
        self.rng = np.random.default_rng(seed)
        self.g = Graph()
        self.fixed = [self.pick([1, 5]), self.pick([3, 16, 20])][self.pick([0, 1]) :]
        declared = self.pick([(None, None, *self.fixed)] * 3 + [(None,) * (2 + len(self.fixed)), None])
        self.tensors = [self.g.placeholder("x", shape=declared)]
        self.values = {"x": self.input(2, 6)}
        makers = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        while len(self.tensors) <= steps:
            x = self.pick(self.tensors[-2:] + self.tensors[-1:])
            made = self.pick(makers)(x, self.values[x].shape)
            if made is not None:
                self.values = node_by_node(self.g, self.values)
                self.tensors.append(made)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def normal(self, *shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def input(self, batch, length):
        return self.normal(batch, length, *self.fixed)

    def size(self, x, axis):
        return self.g.StridedSlice(self.g.Shape(x), [axis], [axis + 1], [1], shrink_axis_mask=1, **INT)

    def activate(self, x, channels):
        g = self.g
        return self.pick(
            [
                lambda: x,
                lambda: g.BiasAdd(x, self.normal(channels), **FLOAT),
                lambda: g.Relu(g.AddV2(x, self.normal(channels), **FLOAT), **FLOAT),
                lambda: g.Minimum(g.Relu6(x, **FLOAT), 1.5, **FLOAT),
                lambda: g.Mul(x, g.Sigmoid(x, **FLOAT), **FLOAT),
                lambda: g.Mul(g.RealDiv(x, 6.0, **FLOAT), g.Relu6(g.AddV2(x, 3.0, **FLOAT), **FLOAT), **FLOAT),
                lambda: g.Sub(g.Mul(g.Tanh(x, **FLOAT), self.normal(channels), **FLOAT), 0.5, **FLOAT),
                lambda: g.Maximum(g.Mul(x, 0.2, **FLOAT), x, **FLOAT),
            ]
        )()

    def add_activation(self, x, shape):
        return self.activate(x, shape[-1])

    def add_tensordot(self, x, shape):
        g, rank, outputs = self.g, len(shape), self.pick([1, 4, shape[-1]])
        x = g.Transpose(x, list(range(rank)), **FLOAT)
        free = g.GatherV2(g.Shape(x), list(range(rank - 1)), 0, Tparams="int32")
        summed = g.GatherV2(g.Shape(x), [rank - 1], 0, Tparams="int32")
        flat = g.Reshape(x, g.Pack(g.Prod(free, [0], **INT), g.Prod(summed, [0], **INT), **INT), **FLOAT)
        y = g.MatMul(flat, self.normal(shape[-1], outputs) / np.float32(shape[-1] ** 0.5), **FLOAT)
        y = g.Reshape(self.activate(y, outputs), g.ConcatV2(free, [outputs], 0, **INT), **FLOAT)
        return self.activate(y, outputs)

    def add_convolution(self, x, shape):
        if len(shape) != 4:
            return None
        g, size, stride = self.g, self.pick([1, 3]), self.pick([1, 1, 2])
        op, outputs = self.pick([("Conv2D", 16), ("Conv2D", shape[-1]), ("DepthwiseConv2dNative", 1)])
        weights = self.normal(size, size, shape[-1], outputs) / np.float32(size * shape[-1] ** 0.5)
        padding = self.pick(["SAME", "VALID"])
        if padding == "VALID":
            x = g.Pad(x, [[0, 0], [1, 1], [2, 0], [0, 0]], **FLOAT)
        if self.pick([True, False, False]):
            x = g.Transpose(x, [0, 3, 1, 2], **FLOAT)
            y = g.node(op, x, weights, strides=[1, 1, stride, stride], padding=padding, data_format="NCHW", **FLOAT)
            y = g.Transpose(g.Relu(y, **FLOAT), [0, 2, 3, 1], **FLOAT)
        else:
            y = g.node(op, x, weights, strides=[1, stride, stride, 1], padding=padding, **FLOAT)
        return self.activate(y, outputs if op == "Conv2D" else shape[-1])

    def add_pooling(self, x, shape):
        if len(shape) != 4:
            return None
        strides = [1, self.pick([1, 2]), 1, 1]
        return self.g.node(
            self.pick(["MaxPool", "AvgPool"]), x, ksize=[1, 2, 2, 1], strides=strides, padding="SAME", **FLOAT
        )

    def add_residual(self, x, shape):
        other = self.pick([name for name in self.tensors if self.values[name].shape == shape])
        return self.g.node(self.pick(["AddV2", "Sub", "Maximum"]), x, other, **FLOAT)

    def add_centring(self, x, shape):
        axis = int(self.rng.integers(-len(shape), len(shape)))
        return self.g.Sub(x, self.g.Mean(x, [axis], keep_dims=True, **FLOAT), **FLOAT)

    def add_reshape(self, x, shape):
        g = self.g
        dims = [self.size(x, axis) for axis in range(len(shape) - 1)]
        merged = g.Mul(dims[0], dims[1], **INT) if len(dims) > 1 else dims[0]
        choices = [[*dims], [dims[0], -1], [-1], [merged, *dims[2:]], [*dims[::-1]]]
        if len(shape) < 4:
            choices += [[*dims, 1], [1, *dims]]
        return g.Reshape(x, g.Pack(*self.pick(choices), shape[-1], **INT), **FLOAT)

    def add_transpose(self, x, shape):
        return self.g.Transpose(x, [*self.rng.permutation(len(shape) - 1).tolist(), len(shape) - 1], **FLOAT)

    def add_slice(self, x, shape):
        begin, end, step = self.pick([(0, 0, 1), (1, 0, 1), (0, 0, -1), (0, 2, 1), (0, 0, 2)])
        masks = {"begin_mask": int(not begin), "end_mask": int(not end)}
        if self.pick([True, False]):
            return self.g.StridedSlice(x, [begin], [end], [step], **masks, **FLOAT) if shape[0] > 1 else None
        masks = {name: 2 * mask for name, mask in masks.items()}
        if shape[-1] == 1:
            return None
        return self.g.StridedSlice(x, [0, begin], [0, end], [1, step], ellipsis_mask=1, **masks, **FLOAT)

    def add_split_and_concat(self, x, shape):
        g = self.g
        if shape[-1] % 2:
            return g.ConcatV2(x, x, self.pick([0, -1]), **FLOAT)
        halves = g.Split(-1, x, num_split=2, **FLOAT)
        return g.ConcatV2(f"{halves}:1", halves, self.pick([0, -1]), **FLOAT)

    def add_repetition(self, x, shape):
        g = self.g
        return self.pick(
            [
                lambda: g.BroadcastTo(x, g.Shape(x), **FLOAT),
                lambda: g.BroadcastTo(g.Max(x, [0], keep_dims=True, **FLOAT), g.Shape(x), **FLOAT),
                lambda: g.Tile(x, [self.pick([1, 2])] + [1] * (len(shape) - 1), **FLOAT),
                lambda: g.Squeeze(g.ExpandDims(x, 1, **FLOAT), squeeze_dims=[1], **FLOAT),
                lambda: g.Pad(x, [[0, self.pick([0, 1])]] + [[0, 0]] * (len(shape) - 1), **FLOAT),
                lambda: g.AddV2(g.Fill(g.Shape(x), 0.5, **FLOAT), x, **FLOAT),
            ]
        )()

    def add_scaling_by_size(self, x, shape):
        g = self.g
        size = self.pick([lambda: g.Size(x), lambda: g.Rank(x), lambda: self.size(x, len(shape) - 1)])()
        count = g.AddV2(g.FloorDiv(g.Mul(size, 4, **INT), 2, **INT), 1, **INT)
        return g.AddV2(x, g.RealDiv(8.0, g.Cast(count, DstT="float32"), **FLOAT), **FLOAT)
