"""Sparse and ragged tensors, and sets."""

import numpy as np
from bench.sweep.data import floats, ints, numbers, shuffled, sparse, splits, words
from bench.sweep.nodes import op

A, B = sparse(512, 1000, count=20000), sparse(512, 1000, count=20000, seed=1)
IDS = sparse(512, 1000, count=20000, dtype="int64")
ROWS = splits(2000, 40000)


def layout():
    order = shuffled(20000)
    yield op.SparseReorder(A[0][order], A[1], A[2])
    yield op.SparseReorder(*sparse(512, 1000, count=100000))
    yield op.SparseReshape(A[0], A[2], [512, 10, 100])
    for axis in (0, 1):
        yield op.SparseConcat(*map(list, zip(A, B)), concat_dim=axis)
        yield op.SparseSplit(axis, *A, num_split=4)
    sliced = op.SparseSlice(*A, [0, 100], [400, 800])
    yield sliced
    yield op.SparseSliceGrad(sliced[1], A[0], [0, 100], sliced[0])
    yield op.SparseFillEmptyRows(*sparse(20000, 50, count=30000), 0.0)
    for name in ("SparseFillEmptyRowsGrad", "RaggedFillEmptyRowsGrad"):
        yield op[name](np.sort(shuffled(100000, "int64")[:80000]), floats(100000))


def arithmetic():
    added = op.SparseAdd(*A, *B, 0.0)
    yield added
    yield op.SparseAddGrad(added[1], A[0], B[0], added[0])
    yield op.SparseSparseMaximum(*A, *B)
    yield op.SparseSparseMinimum(*A, *B)
    yield op.SparseSoftmax(*A)
    yield op.SparseTensorDenseAdd(*A, floats(512, 1000))
    for name in ("Add", "Mul", "Div"):
        yield op[f"SparseDenseCwise{name}"](*A, numbers(1000, dtype="float32"))
    for name in ("Sum", "Max"):
        yield op[f"SparseReduce{name}"](*A, [1])
        yield op[f"SparseReduce{name}Sparse"](*A, [0])
    for width in (1, 16, 128):
        yield op.SparseTensorDenseMatMul(*A, floats(1000, width))
    yield op.SparseTensorDenseMatMul(*A, floats(64, 512), adjoint_a=True, adjoint_b=True)
    yield op.SparseTensorDenseMatMul(
        *sparse(512, 1000, count=20000, dtype="float64"), floats(1000, 64, dtype="float64")
    )


def counting():
    yield op.SparseBincount(*IDS, 100, floats(0))
    yield op.RaggedBincount(ROWS, ints(40000), 100, floats(0))
    yield op.DenseCountSparseOutput(ints(512, 40), floats(0), binary_output=False)
    yield op.SparseCountSparseOutput(*IDS, floats(20000), binary_output=False)
    yield op.RaggedCountSparseOutput(ROWS, ints(40000), floats(0), binary_output=True)


def sets():
    for dtype in ("int64", "string"):
        first, second = (sparse(256, 100, count=5000, dtype=dtype, seed=seed) for seed in (0, 1))
        dense = numbers(256, 20, dtype=dtype, seed=2)
        yield op.DenseToDenseSetOperation(dense, numbers(256, 20, dtype=dtype), set_operation="intersection")
        yield op.DenseToSparseSetOperation(dense, *first, set_operation="a-b")
        yield op.SparseToSparseSetOperation(*first, *second, set_operation="union")
        yield op.SetSize(*first)


def crosses():
    columns = [*map(list, zip(*(sparse(512, 8, count=1500, dtype="string", seed=seed) for seed in (0, 1))))]
    hashing = {"hashed_output": True, "num_buckets": 1000, "hash_key": 7}
    yield op.SparseCross(*columns, [words(512, 2)], **hashing, out_type="int64", internal_type="string")
    yield op.SparseCrossHashed(*columns, [words(512, 2)], 1000, False, [1, 2])
    yield op.SparseCrossV2(*columns, [words(512, 2)], "_X_")
    types = {"out_values_type": "int64", "out_row_splits_type": "int64"}
    yield op.RaggedCross(
        [words(3000)], [splits(512, 3000)], [], [], [], [words(512, 2)], input_order="RD", **hashing, **types
    )


def serialized():
    yield op.SerializeSparse(*A)
    rows = op.SerializeManySparse(*A)
    yield rows
    yield op.DeserializeManySparse(rows, dtype="float32")
    yield op.DeserializeSparse(rows, dtype="float32")


def ragged():
    yield op.RaggedGather([ROWS], floats(40000, 8), ints(2000, below=2000), OUTPUT_RAGGED_RANK=1)
    yield op.RaggedRange(0, ints(4000), 1)
    yield op.RaggedTensorToSparse([ROWS], floats(40000))
    yield op.RaggedTensorToTensor([-1, -1], floats(40000), 0.0, [ROWS], row_partition_types=["ROW_SPLITS"])
    yield op.RaggedFillEmptyRows(np.sort(ints(30000, below=20000, dtype="int64")), floats(30000), 20000, 0.0)
    encoded = op.RaggedTensorToVariant([ROWS], floats(40000), batched_input=True)
    yield op.RaggedTensorFromVariant(encoded, input_ragged_rank=0, output_ragged_rank=1, Tvalues="float32")
