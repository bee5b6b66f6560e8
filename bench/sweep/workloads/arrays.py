"""Ops that move, pick and scatter elements."""

import numpy as np
from bench.sweep.data import fed, flags, floats, ints, numbers, shuffled, sparse, words
from bench.sweep.nodes import op

MATRIX, IMAGE, TABLE = floats(512, 1024), floats(4, 64, 64, 32), floats(10000, 64)


def movement():
    for dtype in ("float32", "float64", "float16", "uint8"):
        yield op.Transpose(numbers(512, 1024, dtype=dtype), [1, 0])
        yield op.Transpose(numbers(2, 224, 224, 3, dtype=dtype), [0, 3, 1, 2])
        yield op.ReverseV2(numbers(2, 224, 224, 3, dtype=dtype), [3])
    yield op.Transpose(IMAGE, [0, 2, 1, 3])
    yield op.ConjugateTranspose(floats(512, 512, dtype="complex64"), [1, 0])
    yield op.Reverse(MATRIX, [False, True])
    yield op.ReverseSequence(floats(32, 128, 128), ints(32, below=128), seq_dim=1)
    yield op.Roll(IMAGE, [3, 3], [1, 2])
    yield op.Tile(floats(128, 256), [4, 4])
    yield op.Tile(floats(65536, 1), [1, 4])
    yield op.BroadcastTo(floats(512, 1), [512, 1024])
    yield op.InvertPermutation(shuffled(200000))
    pads = [[0, 0], [2, 2], [2, 2], [0, 0]]
    yield op.Pad(IMAGE, pads)
    yield op.PadV2(IMAGE, pads, 1.0)
    yield op.MirrorPad(IMAGE, pads, mode="REFLECT")
    yield op.MirrorPadGrad(IMAGE, pads, mode="REFLECT")
    for name in ("SpaceToBatch", "BatchToSpace"):
        yield op[name](IMAGE, pads[1:3], block_size=2)
        yield op[f"{name}ND"](IMAGE, [2, 2], pads[1:3])
    yield op.SpaceToDepth(IMAGE, block_size=2)
    yield op.DepthToSpace(IMAGE, block_size=2)


def slicing():
    parts = [floats(512, 256, seed=seed) for seed in range(4)]
    yield op.Concat(0, parts)
    yield op.ConcatV2(parts, 1)
    yield op.ConcatV2([words(100, 50), words(100, 30)], 1)
    yield op.ParallelConcat([part[None] for part in parts], shape=[4, 512, 256])
    for axis in (0, 2):
        yield op.Pack(parts, axis=axis)
    yield op.Unpack(floats(512, 256, 4), num=4, axis=2)
    yield op.Split(1, MATRIX, num_split=4)
    yield op.SplitV(MATRIX, [24, 1000], 1, num_split=2)
    yield op.Slice(MATRIX, [8, 8], [500, 1000])
    yield op.StridedSlice(MATRIX, [0, 0], [512, 1024], [1, 2])
    yield op.StridedSliceGrad([512, 1024], [0, 0], [512, 1024], [1, 2], floats(512, 512))
    yield op.TensorStridedSliceUpdate(MATRIX, [0, 0], [512, 256], [1, 1], parts[0])


def filling():
    yield op.Fill(fed([512, 1024]), 1.0)
    yield op.Empty(fed([512, 1024]), dtype="float32", init=True)
    yield op.ZerosLike(op.Fill(fed([512, 1024]), 1.0))
    yield op.OnesLike(op.Fill(fed([512, 1024]), 2.0))
    yield op.LinSpace(0.0, 1.0, fed(300000))
    for dtype in ("int32", "int64", "float32", "float64"):
        yield op.Range(fed(0, dtype), fed(300000, dtype), fed(1, dtype))
    yield op.OneHot(ints(512, below=1000), 1000, 1.0, 0.0)


def picking():
    yield op.Gather(TABLE, ints(8000, below=10000))
    yield op.GatherV2(MATRIX, ints(512, below=1024), 1)
    yield op.GatherV2(MATRIX, ints(512, 256, below=1024), 1, batch_dims=1)
    yield op.GatherV2(floats(100000), ints(200000, below=100000), 0)
    yield op.GatherNd(MATRIX, ints(100000, 2, below=512))
    yield op.DynamicPartition(TABLE, ints(10000, below=4), num_partitions=4)
    yield op.DynamicPartition(floats(100000), ints(100000, below=2), num_partitions=2)
    for name in ("DynamicStitch", "ParallelDynamicStitch"):
        yield op[name](np.split(shuffled(10000), 2), np.split(TABLE, 2))
    for share in (0.01, 0.5):
        yield op.Where(flags(256, 1024 + int(share * 2), share=share))
    yield op.Where(floats(256, 512))
    yield op.UnravelIndex(ints(50000, below=60000), [30, 40, 50])


def distinct():
    for x in (ints(100000, below=20000, dtype="int64"), ints(100000, below=5000, dtype="float32"), words(20000)):
        yield op.Unique(x)
        yield op.UniqueWithCounts(x)
        yield op.ListDiff(x, x[:2000])
    yield op.UniqueV2(ints(20000, 4, below=8), [0])
    yield op.UniqueWithCountsV2(ints(20000, 4, below=8, dtype="float32"), [0])


def scattering():
    rows, cells = shuffled(10000)[:4000, None], sparse(512, 1024, count=50000)[0]
    for name in ("Add", "Sub", "Min", "Max", "Update"):
        yield op[f"TensorScatter{name}"](TABLE, rows, floats(4000, 64))
    for dtype in ("float32", "float64", "float16", "int64"):
        yield op.TensorScatterAdd(numbers(512, 1024, dtype=dtype), cells, numbers(50000, dtype=dtype))
        yield op.ScatterNd(rows, numbers(4000, 64, dtype=dtype), [10000, 64])
    yield op.ScatterNd(cells, flags(50000), [512, 1024])
    yield op.ScatterNdNonAliasingAdd(TABLE, rows, floats(4000, 64))
    yield op.SparseToDense(cells, [512, 1024], floats(50000), 0.0)
    for name in ("Add", "Sub", "Update"):
        yield op[f"Inplace{name}"](op.Neg(TABLE), rows[:, 0], floats(4000, 64))


def counting():
    for dtype in ("float32", "float64", "int32"):
        yield op.Bincount(ints(300000, below=1000), 1000, numbers(300000, dtype=dtype))
    for binary in (False, True):
        yield op.DenseBincount(ints(512, 200, below=1000), 1000, floats(0), binary_output=binary)
    yield op.HistogramFixedWidth(MATRIX, [-1.0, 1.0], 100)


def diagonals():
    matrices, lines = floats(32, 128, 128), floats(32, 128)
    yield op.Diag(floats(700))
    yield op.DiagPart(floats(700, 700))
    yield op.MatrixBandPart(matrices, -1, 0)
    yield op.MatrixBandPart(floats(700, 700), -1, 0)
    yield op.MatrixDiag(lines)
    yield op.MatrixDiagPart(floats(4096, 12, 12))
    yield op.MatrixSetDiag(matrices, lines)
    for version in ("V2", "V3"):
        yield op[f"MatrixDiag{version}"](lines, 0, -1, -1, 0.0)
        yield op[f"MatrixDiagPart{version}"](matrices, [-8, 8], 0.0)
        yield op[f"MatrixSetDiag{version}"](matrices, lines, 0)
