"""A plan that reads a variable, while other calls write it."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tailrace
from graphs import Graph
from tailrace.ops.nn import layers
from tailrace.runtime import runner

TYPED = {"T": "float32"}


def counted(monkeypatch, module, name):
    calls, function = [], getattr(module, name)

    def count(*arguments):
        calls.append(None)
        return function(*arguments)

    monkeypatch.setattr(module, name, count)
    return calls


@pytest.fixture
def plans(monkeypatch):
    return counted(monkeypatch, runner, "compile_request")


@pytest.fixture
def model():
    g = Graph()
    handle, x = g.VarHandleOp(shared_name="w", dtype="float32"), g.placeholder("x")
    g.const(0, "^" + g.AssignVariableOp(handle, x), name="set")
    g.const(0, "^" + g.AssignVariableOp(handle, x, validate_shape=True), name="set_alike")
    g.const(0, "^" + g.AssignAddVariableOp(handle, x), name="add")
    g.const(0, "^" + g.DestroyResourceOp(handle), name="destroy")
    g.VarIsInitializedOp(handle, name="is_set")
    for name in ("y", "z"):
        g.Relu(g.MatMul(x, g.ReadVariableOp(handle, dtype="float32"), **TYPED), name=name, **TYPED)
    return g.load()


def write(model, value, name="set", side=32):
    model.execute({"x": np.full((side, side), value / side, np.float32)}, name)


def read(model, name="y", side=32):
    return model.execute({"x": np.ones((1, side), np.float32)}, name)[0, 0]


def kernels(model, side=32):
    return [step.kernel for step in model.profile({"x": np.ones((1, side), np.float32)}, "y", runs=1).steps]


@pytest.mark.parametrize(("side", "reads"), [(32, 70), (1024, 2)])
def test_a_reader_stays_fused_and_packs_each_version_once(model, monkeypatch, side, reads):
    packed = counted(monkeypatch, layers, "move_arranged")
    for version in range(1, 13):
        write(model, version, side=side)
        assert kernels(model, side) == ["PackedLayer"]
        assert {read(model, name, side) for name in "yz" * reads} == {version}
        assert len(packed) == version
        assert model._runner.environment.store.nbytes == side * side * 4


def test_a_reader_takes_no_lock(model):
    for version in range(5):
        write(model, version)
        read(model)
    with ThreadPoolExecutor(1) as pool, model._runner.environment.state.lock:
        assert pool.submit(read, model).result(10) == 4


@pytest.mark.parametrize("reads", [1, 3, 10])
def test_calls_in_turns_stop_planning_and_a_rest_brings_fusion_back(model, plans, reads):
    for version in range(100):
        write(model, version)
        assert {read(model) for _ in range(reads)} == {version}
    assert len(plans) < 15
    assert {read(model) for _ in range(reads + 10)} == {99}
    assert kernels(model) == ["PackedLayer"]


def test_a_reader_that_came_too_early_is_planned_again(model):
    with pytest.raises(tailrace.InvalidArgumentError, match="not initialised"):
        read(model)
    write(model, 1)
    assert kernels(model) == ["PackedLayer"]


def test_a_packed_variable_is_still_a_variable(model):
    write(model, 1)
    assert read(model) == 1
    assert model.execute({}, "is_set")
    with pytest.raises(tailrace.InvalidArgumentError, match="another shape"):
        write(model, 2, "set_alike", side=33)
    write(model, 2, "add")
    assert read(model) == 3
    assert pickle.loads(pickle.dumps(model._runner.snapshot()))["variables"]["", "w"].sum() == 3 * 32
    model.execute({}, "destroy")
    assert not model.execute({}, "is_set")
    assert "w" not in model.weights


def test_reset_brings_back_a_version_that_was_packed(model):
    write(model, 1)
    model._runner.environment.state.remember()
    for _ in range(2):
        assert read(model) == 1
        write(model, 2)
        assert read(model) == 2
        model.reset()
    assert read(model) == model.weights["w"][0].sum() == 1


def test_a_weight_is_found_without_a_look_at_the_others():
    g = Graph()
    writes = [g.AssignVariableOp(g.VarHandleOp(shared_name=f"v{i}", dtype="int32"), i) for i in range(3)]
    start = g.const(0, *(f"^{write}" for write in writes))
    model = g.load()
    model.execute({}, start)
    assert dict(model.weights) == {"v0": 0, "v1": 1, "v2": 2}
    model._runner.environment.state.variables = None
    assert model.weights["v1"] == 1
