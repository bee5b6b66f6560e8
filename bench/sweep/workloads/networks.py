"""Convolutions, pools, normalisation and recurrent cells, with their gradients."""

import numpy as np
from bench.sweep.data import floats, ints, positive
from bench.sweep.nodes import Const, op

IMAGE, OTHER, VOLUME = floats(1, 56, 56, 32), floats(1, 56, 56, 32, seed=1), floats(1, 12, 24, 24, 8)
FILTER, DEPTHWISE, CUBE = floats(3, 3, 32, 32), floats(3, 3, 32, 1), floats(3, 3, 3, 8, 8)
FLAT, SOLID = {"strides": [1] * 4, "padding": "SAME"}, {"strides": [1] * 5, "padding": "SAME"}
POOL = {"ksize": [1, 3, 3, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
POOL_3D = {"ksize": [1, 2, 2, 2, 1], "strides": [1, 2, 2, 2, 1], "padding": "VALID"}


def convolutions():
    for dtype in ("float32", "float64", "float16"):
        image = floats(1, 28, 28, 32, dtype=dtype)
        yield op.Conv2D(image, Const(FILTER.astype(dtype)), **FLAT).within(1e-3)
        yield op.DepthwiseConv2dNative(IMAGE.astype(dtype), Const(DEPTHWISE.astype(dtype)), **FLAT)
    yield op.Conv2D(IMAGE, FILTER, **FLAT).within(1e-3)
    yield op.Conv(IMAGE, Const(FILTER), **FLAT).within(1e-3)
    yield op.Conv3D(VOLUME, Const(CUBE), **SOLID)
    pads = [[0, 0], [1, 1], [1, 1], [0, 0]]
    yield op.FusedPadConv2D(IMAGE, pads, Const(FILTER), mode="REFLECT", **FLAT).within(1e-3)
    yield op.FusedResizeAndPadConv2D(IMAGE, [64, 64], pads, Const(FILTER), mode="REFLECT", **FLAT).within(1e-3)
    yield op.Conv2DBackpropInput(list(IMAGE.shape), Const(FILTER), IMAGE, **FLAT).within(1e-3)
    yield op.Conv3DBackpropInputV2(list(VOLUME.shape), Const(CUBE), VOLUME, **SOLID)
    yield op.DepthwiseConv2dNativeBackpropInput(list(IMAGE.shape), Const(DEPTHWISE), IMAGE, **FLAT)
    yield op.Conv2DBackpropFilter(IMAGE, list(FILTER.shape), OTHER, **FLAT)
    yield op.Conv3DBackpropFilterV2(VOLUME, list(CUBE.shape), VOLUME, **SOLID)
    yield op.DepthwiseConv2dNativeBackpropFilter(IMAGE, list(DEPTHWISE.shape), OTHER, **FLAT)


def pools():
    image, pooled, shrunk = floats(2, 56, 56, 64), floats(2, 28, 28, 64), floats(1, 6, 12, 12, 8)
    for name in ("AvgPool", "MaxPool"):
        for dtype in ("float32", "float64", "float16"):
            yield op[name](image.astype(dtype), **POOL)
        yield op[f"{name}3D"](floats(2, 16, 32, 32, 16), **POOL_3D)
    largest, located = op.MaxPool(image, **POOL), op.MaxPoolWithArgmax(image, **POOL)
    yield located
    yield op.MaxPoolV2(image, POOL["ksize"], POOL["strides"], padding="SAME")
    yield op.AvgPoolGrad(list(image.shape), pooled, **POOL)
    yield op.MaxPoolGrad(image, largest, pooled, **POOL)
    yield op.MaxPoolGradV2(image, largest, pooled, POOL["ksize"], POOL["strides"], padding="SAME")
    yield op.MaxPoolGradGrad(image, largest, image, **POOL)
    yield op.MaxPoolGradWithArgmax(image, pooled, located[1], **POOL)
    yield op.AvgPool3DGrad(list(VOLUME.shape), shrunk, **POOL_3D)
    yield op.MaxPool3DGrad(VOLUME, op.MaxPool3D(VOLUME, **POOL_3D), shrunk, **POOL_3D)
    fractions = {"pooling_ratio": [1.0, 1.5, 1.5, 1.0], "deterministic": True, "seed": 1, "seed2": 2}
    mean, most = op.FractionalAvgPool(image, **fractions), op.FractionalMaxPool(image, **fractions)
    yield from (mean, most)
    yield op.FractionalAvgPoolGrad(list(image.shape), mean, mean[1], mean[2])
    yield op.FractionalMaxPoolGrad(image, most, most, most[1], most[2])


def windows():
    element, rates = floats(3, 3, 32), [1] * 4
    yield op.Dilation2D(IMAGE, element, rates=rates, **FLAT)
    yield op.Dilation2DBackpropFilter(IMAGE, element, OTHER, rates=rates, **FLAT)
    yield op.Dilation2DBackpropInput(IMAGE, element, OTHER, rates=rates, **FLAT)
    yield op.ExtractImagePatches(IMAGE, ksizes=[1, 3, 3, 1], rates=rates, **FLAT)
    patch = [1, 16, 16, 1]
    yield op.ExtractImagePatches(floats(2, 224, 224, 3), ksizes=patch, strides=patch, rates=rates, padding="VALID")
    yield op.ExtractVolumePatches(VOLUME, ksizes=[1, 2, 2, 2, 1], **SOLID)


def normalization():
    image, vector = floats(2, 56, 56, 64), positive(64)
    for version in ("", "V2", "V3"):
        for is_training in (False, True):
            yield op[f"FusedBatchNorm{version}"](image, *[vector] * 4, is_training=is_training).first()
        reserved = [vector] * (3 if version == "V3" else 2)
        yield op[f"FusedBatchNormGrad{version}"](floats(2, 56, 56, 64, seed=1), image, vector, *reserved).first(3)
    yield op.LRN(image)
    yield op.LRNGrad(OTHER, IMAGE, op.LRN(IMAGE))


def cells():
    x, state = floats(32, 128), floats(32, 128, seed=1)
    weights = [Const(floats(256, 512) / 8), *[Const(floats(128))] * 3, Const(floats(512))]
    yield op.LSTMBlockCell(x, state, state, *weights)
    for name in ("BlockLSTM", "BlockLSTMV2"):
        yield op[name](16, floats(16, 32, 128), state, state, *weights)
    yield op.GRUBlockCell(x, state, *map(Const, (floats(256, 256) / 8, floats(256, 128) / 8, floats(256), floats(128))))


def ctc():
    logits, lengths = floats(50, 8, 30, low=-4, high=4), np.full(8, 50, np.int32)
    yield op.CTCGreedyDecoder(floats(200, 32, 80), np.full(32, 200, np.int32), merge_repeated=True)
    yield op.CTCBeamSearchDecoder(logits, lengths, beam_width=10, top_paths=1)
    yield op.CTCLoss(logits, np.argwhere(np.ones((8, 10))), ints(80, below=29), lengths).within(1e-3)
