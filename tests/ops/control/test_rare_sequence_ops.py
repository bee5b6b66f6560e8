"""The second version of tensor arrays, and the rarer ops of lists, optionals and stacks."""

import numpy as np
import pytest

from graphs import Graph
from tailrace import InvalidArgumentError

FLOATS, ITEMS = {"dtype": "float32"}, {"element_dtype": "float32"}
ROWS = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]


def values(g, *fetches):
    return [each.tolist() for each in g.load().execute({}, list(fetches))]


def test_an_array_grows_and_is_read_once():
    g = Graph()
    array = g.TensorArrayV2(1, dynamic_size=True, **FLOATS)
    flow = g.TensorArrayWriteV2(array, 2, ROWS[0], 0.0)
    item = g.TensorArrayReadV2(array, 2, flow, **FLOATS)
    again = g.TensorArrayReadV2(array, 2, flow, "^" + item, **FLOATS)
    assert values(g, item, g.TensorArraySizeV2(array, flow)) == [ROWS[0], 3]
    with pytest.raises(InvalidArgumentError):
        values(g, again)


def test_array_scatter_and_gather():
    g = Graph()
    array = g.TensorArrayV2(3, **FLOATS)
    flow = g.TensorArrayScatterV2(array, [2, 0, 1], ROWS, 0.0)
    assert values(g, g.TensorArrayGatherV2(array, [1, 2], flow, **FLOATS)) == [[ROWS[2], ROWS[0]]]
    with pytest.raises(InvalidArgumentError):
        values(g, g.TensorArrayScatterV2(array, [3, 0, 1], ROWS, 0.0))


def test_array_split_and_concat():
    g = Graph()
    array = g.TensorArrayV2(3, **FLOATS)
    joined = g.TensorArrayConcatV2(array, g.TensorArraySplitV2(array, ROWS, np.int64([2, 0, 1]), 0.0), **FLOATS)
    assert values(g, joined, f"{joined}:1") == [ROWS, [2, 0, 1]]
    with pytest.raises(InvalidArgumentError):
        values(g, g.TensorArraySplitV2(array, ROWS, np.int64([2, 1, 1]), 0.0))


def test_a_closed_array_is_refused():
    g = Graph()
    array = g.TensorArrayV2(1, **FLOATS)
    with pytest.raises(InvalidArgumentError, match="closed"):
        values(g, g.TensorArrayWriteV2(array, 0, 1.0, 0.0, "^" + g.TensorArrayCloseV2(array)))


def test_a_closed_stack_is_refused():
    g = Graph()
    stack = g.StackV2(-1, elem_type="float32")
    closed = g.StackCloseV2(stack, "^" + g.StackPushV2(stack, 1.0))
    with pytest.raises(InvalidArgumentError, match="closed"):
        values(g, g.StackPopV2(stack, "^" + closed, elem_type="float32"))


def test_concat_lists():
    g = Graph()
    first, second = (g.TensorListFromTensor(rows, [2], **ITEMS) for rows in (ROWS[:2], ROWS[2:]))
    joined = g.TensorListConcatLists(second, first, **ITEMS)
    assert values(g, g.TensorListStack(joined, [2], **ITEMS)) == [[ROWS[2], *ROWS[:2]]]
    wider = g.TensorListFromTensor([[1.0, 2.0, 3.0]], [3], **ITEMS)
    with pytest.raises(InvalidArgumentError, match="size 3"):
        values(g, g.TensorListLength(g.TensorListConcatLists(first, wider, **ITEMS)))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("shape", [-1, [-1, 3], [2]])
def test_element_shape(dtype, shape):
    g = Graph()
    y = g.TensorListElementShape(g.TensorListReserve(shape, 2, **ITEMS), shape_type=dtype)
    np.testing.assert_array_equal(g.load().execute({}, y), np.array(shape, dtype), strict=True)


def test_scatter_into_a_list_grows_a_copy():
    g = Graph()
    old = g.TensorListFromTensor(ROWS[:2], [2], **ITEMS)
    new = g.TensorListScatterIntoExistingList(old, ROWS[1:], [2, 0], **ITEMS)
    stacks = [g.TensorListStack(each, [2], **ITEMS) for each in (old, new)]
    assert values(g, *stacks) == [ROWS[:2], [ROWS[2], ROWS[1], ROWS[1]]]
    with pytest.raises(InvalidArgumentError):
        values(g, g.TensorListLength(g.TensorListScatterIntoExistingList(old, ROWS, [0], **ITEMS)))


def test_optional_get_value():
    g, types = Graph(), ["int32", "float32"]
    pair = g.OptionalGetValue(g.OptionalFromValue(7, ROWS), output_types=types)
    assert values(g, pair, f"{pair}:1") == [7, ROWS]
    for optional in (g.OptionalNone(), g.OptionalFromValue(7), g.OptionalFromValue(7, 8)):
        with pytest.raises(InvalidArgumentError):
            values(g, g.OptionalGetValue(optional, output_types=types))
