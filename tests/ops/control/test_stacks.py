import numpy as np
import pytest
from support.graphs import Graph

import tailrace


def test_last_in_first_out():
    g = Graph()
    stack = g.StackV2(np.int32(-1), elem_type="float32")
    one = g.StackPushV2(stack, np.float32(1), T="float32")
    two = g.StackPushV2(stack, np.float32([2, 3]), "^" + one, T="float32")
    first = g.StackPopV2(stack, "^" + two, elem_type="float32")
    second = g.StackPopV2(stack, "^" + first, elem_type="float32")
    third = g.StackPopV2(stack, "^" + second, elem_type="float32")
    model = g.load()
    assert [y.tolist() for y in model.execute({}, [first, second])] == [[2, 3], 1]
    with pytest.raises(tailrace.InvalidArgumentError):
        model.execute({}, third)
