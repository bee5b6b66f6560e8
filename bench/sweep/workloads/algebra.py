"""Products, solvers and decompositions."""

import numpy as np
from bench.sweep.data import floats, numbers
from bench.sweep.nodes import Const, op


def definite(batch, size, dtype="float32"):
    x = floats(batch, size, size, dtype=dtype)
    return x @ x.conj().swapaxes(1, 2) / size + np.eye(size, dtype=dtype)


def products():
    for dtype in ("float32", "float64", "float16", "bfloat16", "int32", "int64", "complex64"):
        yield op.MatMul(numbers(128, 256, dtype=dtype), numbers(256, 256, dtype=dtype))
    for rows in (1, 64):
        yield op.MatMul(floats(rows, 768), Const(floats(768, 768)))
    yield op.MatMul(floats(256, 256), floats(256, 256, seed=1), transpose_a=True, transpose_b=True)
    yield op.SparseMatMul(floats(128, 256), floats(256, 256))
    yield op.BatchMatMul(floats(12, 128, 64), floats(12, 128, 64, seed=1), adj_y=True)
    yield op.BatchMatMulV2(floats(4096, 4, 4), floats(4096, 4, 4, seed=1))
    yield op.BatchMatMulV3(floats(12, 128, 128), floats(128, 64), Tout="float32")
    yield op.Einsum([floats(2, 128, 6, 64), floats(2, 128, 6, 64, seed=1)], equation="aecd,abcd->acbe")
    yield op.Einsum([floats(2048, 128), floats(2048, 128, seed=1)], equation="ij,ij->i")
    yield op.Cross(floats(100000, 3), floats(100000, 3, seed=1))


def solvers():
    for batch, size, dtype in ((512, 4, "float32"), (16, 32, "float32"), (1, 128, "float64")):
        matrices, sides = definite(batch, size, dtype), floats(batch, size, 4, dtype=dtype, seed=1)
        for name in ("Cholesky", "LogMatrixDeterminant", "Lu", "MatrixDeterminant", "MatrixInverse", "Qr"):
            yield op[name](matrices)
        yield op.MatrixSolve(matrices, sides)
        yield op.MatrixSolveLs(matrices, sides, 0.0).within(1e-3)
        yield op.MatrixTriangularSolve(matrices, sides)
    bands = floats(64, 3, 256) + np.float32([[0], [4], [0]])
    yield op.TridiagonalSolve(bands, floats(64, 256, 4))
    yield op.TridiagonalMatMul(*(bands[:, [row]] for row in range(3)), floats(64, 256, 16))
    yield op.BandedTriangularSolve(bands[:, 1:], floats(64, 256, 4))


def decompositions():
    for batch, size in ((256, 3), (2, 48)):
        matrices = definite(batch, size)
        yield op.SelfAdjointEigV2(matrices).first()
        yield op.Svd(matrices).first()
        yield op.Eig(matrices, Tout="complex64").within(None)
        yield op.MatrixSquareRoot(matrices)
        yield op.MatrixLogarithm(definite(batch, size, "complex64")).within(1e-3)
