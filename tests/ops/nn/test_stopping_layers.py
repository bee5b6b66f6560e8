"""A layer ends between two tiles when its call must."""

from time import process_time

import numpy as np
import pytest

import tailrace
from graphs import Graph


def ones(*shape):
    return np.ones(shape, np.float32)


def conv(g, x, weights, op="Conv2D"):
    return g.node(op, x, weights, strides=[1, 1, 1, 1], padding="SAME", T="float32")


def depthwise(g, x, size):
    return conv(g, x, ones(size, size, 16, 1), "DepthwiseConv2dNative")


LAYERS = {
    "product": (lambda g: g.MatMul("x", ones(2048, 2048), T="float32"), (4096, 2048)),
    "convolution": (lambda g: conv(g, "x", ones(21, 21, 16, 16)), (1, 2048, 128, 16)),
    "depthwise": (lambda g: depthwise(g, "x", 101), (1, 2048, 128, 16)),
    "Winograd": (lambda g: conv(g, "x", ones(3, 3, 512, 512)), (1, 128, 128, 512)),
    "chain": (lambda g: conv(g, depthwise(g, "x", 101), ones(1, 1, 16, 16)), (1, 2048, 128, 16)),
}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", LAYERS)
def test_a_long_generic_layer_stops(monkeypatch, name, threads):
    monkeypatch.setenv("TAILRACE_ISA", "generic")  # with which each of these takes many seconds
    build, shape = LAYERS[name]
    g = Graph()
    g.placeholder("x")
    output = build(g)
    model, x = g.load(threads=threads), ones(*shape)
    model.execute({"x": x[:0]}, output)
    start = process_time()
    with pytest.raises(tailrace.LimitError):
        model.execute({"x": x}, output, timeout=0.02)
    assert process_time() - start < 1
