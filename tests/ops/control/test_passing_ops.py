"""Ops that hold a value or pass one on."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from graphs import Graph, run_op, strings
from tailrace import TailraceError


@pytest.mark.parametrize("op", ["DebugGradientIdentity", "DeepCopy", "GuaranteeConst", "PreventGradient"])
@pytest.mark.parametrize("x", [np.float32([[1, np.nan]]), strings(["a", ""])], ids=["float32", "string"])
def test_the_value_is_unchanged(op, x):
    assert_array_equal(run_op(op, x), x, strict=True)


def test_a_write_through_ref_identity_reaches_the_variable():
    g = Graph()
    variable = g.VariableV2(dtype="int32", shape=(2,))
    written = g.Assign(g.RefIdentity(variable), [3, 4])
    model = g.load()
    model.execute({}, written)
    assert model.execute({}, variable).tolist() == [3, 4]


def test_host_const_and_placeholder_v2():
    g = Graph()
    x = g.PlaceholderV2(dtype="int32", shape=(2,))
    y = g.Mul(x, g.HostConst(value=np.int32([2, 3]), dtype="int32"))
    assert g.load().execute({x: np.int32([5, 7])}, y).tolist() == [10, 21]
    with pytest.raises(TailraceError, match=x):
        g.load().execute({}, y)


def test_print_v2_escapes_what_a_terminal_acts_on(capfd):
    g = Graph()
    done = g.const(0, "^" + g.PrintV2(strings("one\ntwo\x1b[0m"), end="!\n"))
    g.load().execute({}, done)
    assert capfd.readouterr() == ("", "one\ntwo\\x1b[0m!\n")
