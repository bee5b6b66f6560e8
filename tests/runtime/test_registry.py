"""Ops that the host registers."""

import numpy as np
import pytest

import tailrace
from graphs import Graph
from tailrace import InvalidArgumentError, TailraceError, UnsupportedOpError
from tailrace.runtime.registry import REGISTRY


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(REGISTRY, "ops", {})


def load(op, *others, ops=None, **attrs):
    g = Graph()
    g.node(op, g.placeholder("x"), *others, name="the_node", **attrs)
    return g.load(ops=ops)


def call(model, x=(1, 2)):
    return model.execute({"x": x}, "the_node").tolist()


def triple(node):
    return node.inputs[0] * 3


def test_a_new_op_in_a_loaded_model():
    model = load("Triple")
    with pytest.raises(UnsupportedOpError, match="Triple"):
        call(model)
    tailrace.register_op("Triple", triple)
    assert tailrace.get_registered_op("Triple") is triple
    assert call(model) == [3, 6]
    tailrace.deregister_op("Triple")
    assert tailrace.get_registered_op("Triple") is None
    with pytest.raises(UnsupportedOpError, match="Triple"):
        call(model)


def test_an_override_holds_from_the_next_call_until_it_is_removed():
    model = load("Neg")
    assert (call(model), tailrace.get_registered_op("Neg")) == ([-1, -2], None)
    tailrace.register_op("Neg", triple)
    assert call(model) == [3, 6]
    tailrace.register_op("Neg", lambda node: node.inputs[0])
    assert call(model) == [1, 2]
    tailrace.deregister_op("Neg")
    assert call(model) == [-1, -2]


def test_decorator():
    @tailrace.register_op("Halve")
    def halve(node):
        return node.inputs[0] / 2

    assert tailrace.get_registered_op("Halve") is halve
    assert call(load("Halve")) == [0.5, 1]


def test_a_models_own_ops_come_first_and_stay_its_own():
    own, other = load("Neg", ops={"Neg": triple}), load("Neg")
    assert (call(own), call(other), tailrace.get_registered_op("Neg")) == ([3, 6], [-1, -2], None)
    tailrace.register_op("Neg", lambda node: node.inputs[0])
    assert (call(own), call(other)) == ([3, 6], [1, 2])


def test_the_node_has_its_name_inputs_and_default_attrs():
    seen = []
    model = load("MatMul", [[3.0, 4.0]], transpose_b=True)
    assert call(model, [[1, 2]]) == [[11]]
    tailrace.register_op("MatMul", lambda node: seen.append(node) or node.inputs[0])
    call(model, [[1, 2]])
    call(model, [[5, 6]])
    assert seen[0].name == "the_node"
    assert seen[0].attrs["transpose_a"] is False and seen[0].attrs["transpose_b"] is True
    assert [value.tolist() for value in seen[0].inputs] == [[[1, 2]], [[3, 4]]]


def test_several_outputs():
    model = load("Both", ops={"Both": lambda node: [node.inputs[0] + 1, node.inputs[0].astype(np.int64)]})
    second, first = model.execute({"x": [1]}, ["the_node:1", "the_node"])
    assert (first.tolist(), second.tolist(), second.dtype) == ([2], [1], np.int64)
    with pytest.raises(TailraceError, match="the_node"):
        model.execute({"x": [1]}, "the_node:2")


@pytest.mark.parametrize("op", ["Neg", "Identity"])
def test_an_override_is_not_folded(op):
    g, counter = Graph(), iter(range(9))
    output = g.AddV2(g.node(op, 1.0), 10.0)
    model = g.load(ops={op: lambda node: np.float32(next(counter))})
    assert [model.execute({}, output) for _ in range(3)] == [10, 11, 12]


def test_an_exception_carries_the_nodes_name():
    model, error = load("Neg"), KeyError("no such thing")

    @tailrace.register_op("Neg")
    def fail(node):
        raise error

    with pytest.raises(TailraceError, match=r"the_node.*no such thing") as caught:
        call(model)
    assert caught.value.__cause__ is error
    tailrace.deregister_op("Neg")
    assert call(model) == [-1, -2]


@pytest.mark.parametrize("result", [None, [], {"a": 1}])
def test_a_result_that_is_no_tensor_is_refused(result):
    with pytest.raises(TailraceError, match="the_node"):
        call(load("Custom", ops={"Custom": lambda node: result}))


def test_an_op_cannot_write_to_the_callers_input():
    x = np.ones(2, np.float32)
    with pytest.raises(TailraceError, match="read-only"):
        call(load("Custom", ops={"Custom": lambda node: node.inputs[0].fill(0)}), x)
    assert x.tolist() == [1, 1]


def test_a_result_is_not_the_array_that_the_op_keeps():
    kept = np.ones(2, np.float32)
    load("Custom", ops={"Custom": lambda node: kept}).execute({"x": 0}, "the_node")[:] = 5
    assert kept.tolist() == [1, 1]


def test_an_op_may_call_its_own_model():
    def count_down(node):
        return node.inputs[0] + (model.execute({"x": node.inputs[0] - 1}, "the_node") if node.inputs[0] else 0)

    model = load("Sum", 0, ops={"Sum": count_down})
    assert call(model, 4) == 10


@pytest.mark.parametrize(("name", "function"), [("", triple), (3, triple), ("Neg", "triple"), ("Switch", triple)])
def test_bad_registrations_are_refused(name, function):
    with pytest.raises(InvalidArgumentError):
        tailrace.register_op(name, function)
    with pytest.raises(InvalidArgumentError):
        load("Neg", ops={name: function})


def test_a_plan_stays_unless_its_own_ops_change(monkeypatch):
    model, own = load("Neg", T="float32"), load("Neg", ops={"Neg": triple}, T="float32")
    assert [call(model), call(own)] == [[-1, -2], [3, 6]]
    with monkeypatch.context() as patch:
        patch.delattr("tailrace.runtime.runner.compile_request")
        tailrace.register_op("Abs", triple)
        assert call(model) == [-1, -2]
        tailrace.deregister_op("Abs")
        assert call(model) == [-1, -2]
        tailrace.register_op("Neg", lambda node: node.inputs[0])
        assert call(own) == [3, 6]
    assert call(model) == [1, 2]
    tailrace.deregister_op("Neg")
    assert call(model) == [-1, -2]
