"""Calls, branches and loops under their rarer names."""

import numpy as np
import pytest

from graphs import Graph
from loops import v1_branch, v1_loop

INT = {"Tout": ["int32"]}


def function(g, op, constant):
    body = Graph()
    return g.function(f"f{len(g.functions)}", ["x"], body, [body.node(op, "x", constant, T="int32")])


def results(g, y, xs):
    model = g.load()
    return [model.execute({"x": np.asarray(x, "i")}, y).tolist() for x in xs]


@pytest.mark.parametrize("op", ["Case", "StatelessCase"])
def test_an_index_out_of_range_takes_the_last_branch(op):
    g = Graph()
    y = g.node(op, g.placeholder("x", "int32"), 10, branches=[function(g, "Mul", k) for k in (2, 3, 4)], **INT)
    assert results(g, y, [0, 1, 2, 3, -1]) == [20, 30, 40, 40, 40]


def test_partitioned_call():
    g = Graph()
    y = g.PartitionedCall(g.placeholder("x", "int32"), f=function(g, "Sub", 3), **INT)
    assert results(g, y, [[5, 1]]) == [[2, -2]]


def test_xla_if():
    g = Graph()
    x = g.placeholder("x", "int32")
    y = g.XlaIf(g.Less(x, 0), x, then_branch=function(g, "Mul", -1), else_branch=function(g, "AddV2", 100), **INT)
    assert results(g, y, [-4, 4]) == [4, 104]


def test_xla_while():
    g = Graph()
    y = g.XlaWhile(g.placeholder("x", "int32"), cond=function(g, "Less", 20), body=function(g, "Mul", 3))
    assert results(g, y, [1, 25]) == [27, 25]


def as_references(g):
    for name, node in g.nodes.items():
        if node.op in ("Enter", "Exit", "Merge", "NextIteration", "Switch"):
            g.nodes[name] = node._replace(op=f"Ref{node.op}")
    return g


def test_a_loop_of_ref_ops():
    g = Graph()
    start = g.placeholder("x", "int32")
    (y,) = v1_loop(g, [start], lambda g, v, _: g.Less(v[0], 20), lambda g, v, _: [g.Mul(v[0], 3, T="int32")])
    assert results(as_references(g), y, [1, 25]) == [27, 25]


def test_a_branch_of_ref_ops():
    g = Graph()
    x = g.placeholder("x", "int32")
    y = v1_branch(g, g.Less(x, 0), [x], lambda g, v: g.Neg(*v), lambda g, v: g.AddV2(*v, 100))
    assert results(as_references(g), y, [-4, 4]) == [4, 104]


def test_ref_switch_guards_an_assignment():
    g = Graph()
    variable = g.VariableV2(dtype="int32", shape=())
    switch = g.RefSwitch(variable, g.Greater(g.placeholder("x", "int32"), 0))
    y = g.Merge(g.Identity(switch), g.Identity(g.Assign(f"{switch}:1", "x")), T="int32")
    assert results(g, y, [5, -1, 7, -2]) == [5, 5, 7, 7]


def test_control_trigger_runs_after_a_dead_input():
    g = Graph()
    x = g.placeholder("x", "int32")
    only_if_positive = g.Identity(g.Switch(x, g.Greater(x, 0)) + ":1")
    y = g.Neg(x, "^" + g.ControlTrigger("^" + only_if_positive))
    assert results(g, y, [3, -3]) == [-3, 3]
