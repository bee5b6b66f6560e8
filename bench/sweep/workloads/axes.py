"""Reductions, scans, sorts, searches and segments."""

import numpy as np
from bench.sweep.data import flags, floats, ints, numbers, positive
from bench.sweep.nodes import op

MATRIX, TABLE = floats(512, 1024), floats(10000, 64)


def reductions():
    for name in ("Sum", "Mean", "Max", "Min", "Prod", "EuclideanNorm"):
        for axis in (0, 1):
            yield op[name](floats(512, 1024, low=0.99, high=1.01), [axis])
    for dtype in ("float64", "float16", "int32", "int64", "uint8"):
        for axis in (0, 1):
            yield op.Max(numbers(512, 1024, dtype=dtype), [axis])
        yield op.Sum(numbers(4096, 128, dtype=dtype), [1])
        yield op.ArgMax(numbers(512, 1024, dtype=dtype), 1)
    for name in ("Sum", "Max"):
        yield op[name](floats(100000, 3), [1])
        yield op[name](floats(100000, 3), [0])
    yield op.Mean(floats(8, 28, 28, 96), [1, 2])
    yield op.Sum(floats(512, 512, dtype="complex64"), [1])
    yield op.All(flags(1024, 1024, share=0.999), [1])
    yield op.Any(flags(1024, 1024, share=0.001), [0])
    yield op.L2Loss(MATRIX)
    yield op.BiasAddGrad(floats(8, 28, 28, 96))
    for name in ("ArgMax", "ArgMin"):
        yield op[name](MATRIX, 0)
        yield op[name](MATRIX, 1)
        yield op[name](floats(25000, 21), 1)


def scans():
    for axis in (0, 1):
        for dtype in ("float32", "float64", "int64"):
            yield op.Cumsum(numbers(256, 1024, dtype=dtype), axis)
        yield op.Cumprod(floats(256, 1024, low=0.99, high=1.01), axis)
        yield op.CumulativeLogsumexp(floats(128, 256), axis)


def softmaxes():
    for name in ("Softmax", "LogSoftmax"):
        for dtype in ("float32", "float64", "float16"):
            yield op[name](floats(256, 1000, dtype=dtype))
        yield op[name](floats(20000, 10))
    yield op.SoftmaxCrossEntropyWithLogits(floats(256, 1000), positive(256, 1000))
    yield op.SparseSoftmaxCrossEntropyWithLogits(floats(256, 1000), ints(256, below=1000))


def ranking():
    for dtype in ("float32", "float64", "float16", "int32"):
        yield op.TopKV2(numbers(8, 32000, dtype=dtype), 40)
        yield op.TopKV2(numbers(4, 8000, dtype=dtype), 8000)
    yield op.TopKV2(floats(256, 1000), 5)
    yield op.TopKV2(floats(256, 1000), 1)
    yield op.TopKV2(floats(100000), 6000)
    yield op.TopKV2(floats(4096, 8), 2)
    yield op.TopKV2(floats(1024, 32), 32)
    yield op.ApproxTopK(floats(8, 32000), k=40)
    yield op.InTopK(floats(256, 1000), ints(256, below=1000), k=5)
    yield op.InTopKV2(floats(256, 1000), ints(256, below=1000), 5)
    yield op.NthElement(floats(128, 1000), 500)
    yield op.IsotonicRegression(floats(64, 1000))


def searches():
    yield op.Bucketize(floats(100000), boundaries=np.linspace(-1, 1, 100).tolist())
    for name in ("LowerBound", "UpperBound"):
        yield op[name](np.sort(floats(1, 10000)), floats(1, 30000))
        yield op[name](np.sort(floats(256, 64, dtype="float64")), floats(256, 128, dtype="float64", seed=1))
        yield op[name](np.sort(ints(1, 10000, below=10**9, dtype="int64")), ints(1, 30000, below=10**9, dtype="int64"))


def segments():
    ids, picks = ints(10000, below=500), ints(10000, below=10000)
    for mode in ("Sum", "Mean", "Max", "Min", "Prod"):
        yield op[f"Segment{mode}"](TABLE, np.sort(ids))
    for mode in ("Sum", "Max", "Min", "Prod"):
        yield op[f"UnsortedSegment{mode}"](TABLE, ids, 500)
    for dtype in ("float32", "float64", "float16", "int32"):
        yield op.SegmentSum(numbers(200000, dtype=dtype), np.sort(ints(200000, below=20000)))
        yield op.UnsortedSegmentSum(numbers(200000, dtype=dtype), ints(200000, below=20000), 20000)
    yield op.UnsortedSegmentMax(floats(200000), ints(200000, below=20000, seed=1), 20000)
    for mode in ("Sum", "Mean", "SqrtN"):
        yield op[f"SparseSegment{mode}"](TABLE, picks, np.sort(ids))
        yield op[f"SparseSegment{mode}WithNumSegments"](TABLE, picks, np.sort(ids), 500)
        for version in ("", "V2"):
            yield op[f"SparseSegment{mode}Grad{version}"](floats(500, 64), picks, np.sort(ids), 10000)
