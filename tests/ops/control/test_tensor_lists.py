import numpy as np
import pytest

from graphs import Graph
from tailrace import InvalidArgumentError


def concatenated(rows_by_index, leading_dims, element_shape):
    """Of a list of three elements, some of which are set to rows of ones."""
    g = Graph()
    items = g.TensorListReserve(element_shape, 3, element_dtype="float32")
    for index, rows in rows_by_index.items():
        items = g.TensorListSetItem(items, index, np.ones((rows, 2), np.float32))
    joined = g.TensorListConcatV2(items, element_shape, np.int64(leading_dims), element_dtype="float32")
    return g.load().execute({}, [f"{joined}:0", f"{joined}:1"])


@pytest.mark.parametrize(
    ("rows_by_index", "leading_dims", "element_shape", "expected"),
    [
        ({1: 2}, [1, 2, 3], [-1, 2], [1, 2, 3]),
        ({1: 2}, [1, 5, 3], -1, [1, 2, 3]),
        ({1: 2}, [1, 2, 3], [2, 2], [1, 2, 3]),
        ({1: 2}, [1], [-1, 2], [1, 2, 2]),
        ({1: 2}, [], [-1, 2], [2, 2, 2]),
        ({}, [1], [2, 2], [1, 2, 2]),
        ({0: 2, 1: 3}, [1, 2, 3], [-1, 2], [2, 3, 3]),
    ],
)
def test_an_unset_element_is_as_long_as_leading_dims_say(rows_by_index, leading_dims, element_shape, expected):
    tensor, lengths = concatenated(rows_by_index, leading_dims, element_shape)
    assert lengths.tolist() == expected
    assert tensor[:, 0].tolist() == np.repeat([index in rows_by_index for index in range(3)], expected).tolist()


@pytest.mark.parametrize("rows_by_index", [{}, {0: 2, 1: 3}])
def test_an_unset_element_of_unknown_length_is_refused(rows_by_index):
    with pytest.raises(InvalidArgumentError, match="nothing says how long"):
        concatenated(rows_by_index, [1], [-1, 2])
