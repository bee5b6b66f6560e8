import numpy as np
import pytest

from tailrace import Ragged, Sparse
from tailrace.feeds.composites import RaggedSpec, SparseSpec, ragged_from_rows

FLOAT = np.dtype(np.float32)


def test_lists_of_lists_become_a_ragged_and_back():
    ragged = ragged_from_rows([[[1], []], [], [np.array([2, 3])]], 2, FLOAT)
    spec = RaggedSpec(FLOAT, (None, None, None), 2)
    parts = spec.split(ragged)
    assert [part.tolist() for part in parts] == [[1, 2, 3], [0, 2, 2, 3], [0, 1, 1, 3]]
    assert spec.join(iter(parts)).values.row_splits.tolist() == [0, 1, 1, 3]


def test_empty_rows_get_the_shape_of_their_items():
    assert RaggedSpec(FLOAT, (None, None, 2), 1).split([[], []])[0].shape == (0, 2)


@pytest.mark.parametrize(
    "value", [["ab"], [1], Ragged([1], []), Ragged([1], [1, 1]), Ragged([1], [0, 2]), Ragged(1, [0]), [[[1]]]]
)
def test_what_is_no_ragged_matrix_is_refused(value):
    with pytest.raises((TypeError, ValueError)):
        RaggedSpec(FLOAT, (None, None), 1).split(value)


@pytest.mark.parametrize("value", [Sparse([[0]], [1], [1, 3]), Sparse([[0, 0]], [1], [1, 4]), [[1.0]]])
def test_what_is_no_sparse_matrix_is_refused(value):
    with pytest.raises((TypeError, ValueError)):
        SparseSpec(FLOAT, (None, 3)).split(value)
