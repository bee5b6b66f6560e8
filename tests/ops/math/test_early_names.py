"""Ops that early releases of TensorFlow wrote."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.graphs import run_op

A = np.float64([[[4, 1], [1, 3]], [[2, -1], [-1, 5]]])
B = np.float64([[[1], [2]], [[3], [4]]])


@pytest.mark.parametrize(
    ("op", "inputs", "expected"),
    [
        ("BatchCholesky", [A], np.linalg.cholesky(A)),
        ("BatchMatrixDeterminant", [A], [11, 9]),
        ("BatchMatrixInverse", [A], np.linalg.inv(A)),
        ("BatchMatrixSolve", [A, B], np.linalg.solve(A, B)),
        ("BatchMatrixSolveLs", [A, B, np.float64(0)], np.linalg.solve(A, B)),
        ("BatchMatrixTriangularSolve", [A, B], np.linalg.solve(np.tril(A), B)),
        ("BatchSelfAdjointEigV2", [A], np.linalg.eigvalsh(A)),
        ("BatchSvd", [A], np.linalg.svd(A)[1]),
        ("BatchMatrixDiag", [B[..., 0]], B * np.eye(2)),
        ("BatchMatrixDiagPart", [A], [[4, 3], [2, 5]]),
        ("BatchMatrixSetDiag", [A, np.zeros((2, 2))], A * (1 - np.eye(2))),
        ("BatchMatrixBandPart", [A, np.int64(0), np.int64(-1)], np.triu(A)),
    ],
)
def test_batches_of_matrices(op, inputs, expected):
    assert_allclose(run_op(op, *inputs), expected)


@pytest.mark.parametrize("op", ["SelfAdjointEig", "BatchSelfAdjointEig"])
def test_eigenvalues_come_above_their_vectors(op):
    values, vectors = np.split(run_op(op, A[0]), [1])
    assert_allclose(values * vectors @ vectors.T, A[0])


def test_a_single_number_is_its_own_eigenvalue():
    values, vectors = run_op("SelfAdjointEigV2", np.float32([[[np.nan]], [[-2]]]), outputs=2)
    assert_allclose(values, [[np.nan], [-2]])
    assert vectors.tolist() == [[[1]], [[1]]]


def test_contrast_is_adjusted_within_bounds():
    result = run_op("AdjustContrast", np.uint8([[[0], [10], [20]]]), 2.0, 0.0, 25.0)
    assert (result.dtype, result.ravel().tolist()) == (np.float32, [0, 10, 25])
