"""A graph's tables: those that the host replaces, and anonymous ones."""

import gc
import pickle
import weakref

import numpy as np
import pytest

import tailrace
from checkpoint_files import write_saved_model
from graphs import Graph
from loops import counting, functional_loop
from tailrace.formats.definitions import GraphDef, ModelDef, SignatureDef, StartupRun

INTS = {"key_dtype": "int64", "value_dtype": "int64"}
ONE, MISSING = np.int64([1]), np.int64(-1)


def words(**ids):
    table = tailrace.HashTable("string", "int64")
    table.insert(list(ids), list(ids.values()))
    return table


def test_the_host_replaces_a_table_from_the_next_call_on(tmp_path):
    model = tailrace.load(write_saved_model(tmp_path))
    own, table = model.resources.hash_tables["table"], words(cat=2, yak=0)
    assert model(["cat"])["score"] == 1
    model.resources.add_hash_table("table", table)
    assert model(["cat", "yak"])["score"].tolist() == [3, 1]
    assert model.resources.hash_tables["table"] is table
    assert model.resources.get_hash_table_by_id(own.handle) is table
    table.insert(["emu"], [1])
    model.reset()
    assert model(["emu"])["score"] == pickle.loads(pickle.dumps(model))(["emu"])["score"] == 2
    model.resources.add_hash_table("table", own)
    assert model(["cat"])["score"] == pickle.loads(pickle.dumps(model))(["cat"])["score"] == 1


@pytest.mark.parametrize("kind", [("int64", "int64"), ("string", "int32"), ("string", "int64", (2,))])
def test_a_replacement_of_another_kind_is_refused(tmp_path, kind):
    model = tailrace.load(write_saved_model(tmp_path))
    with pytest.raises(tailrace.InvalidArgumentError, match="'table' maps string to int64"):
        model.resources.add_hash_table("table", tailrace.HashTable(*kind))
    assert model(["dog"])["score"] == 2


def test_a_running_call_keeps_its_table_which_is_then_freed():
    def swap(node):
        model.resources.add_hash_table("ids", words(cat=2))
        return node.inputs[0]

    g = Graph()
    table = g.HashTableV2(key_dtype="string", value_dtype="int64", name="ids")
    filled = g.InitializeTableV2(table, ["cat"], np.int64([0]))
    found = g.LookupTableFindV2(table, g.Swap(g.placeholder("x", "string")), MISSING, f"^{filled}")
    model, first = g.load(ops={"Swap": swap}), words(cat=1)
    model.resources.add_hash_table("ids", first)  # before any plan has met the node
    assert [model.execute({"x": "cat"}, found) for _ in range(2)] == [1, 2]
    second = weakref.ref(model.resources.hash_tables["ids"])
    model.execute({"x": "cat"}, found)
    assert second() is None


def anonymous(g, op="AnonymousMutableHashTable"):
    reserved = (np.int64(-8), np.int64(-9)) if "Dense" in op else ()
    return g.node(op, *reserved, **INTS)


def living_tables():
    return sum(isinstance(each, tailrace.HashTable) for each in gc.get_objects())


@pytest.mark.parametrize("kind", ["", "Mutable", "MutableDense", "MutableHashTableOfTensors"])
def test_each_run_of_an_anonymous_node_makes_a_table(kind):
    g = Graph()
    table = anonymous(g, f"Anonymous{kind}" if "Tensors" in kind else f"Anonymous{kind}HashTable")
    keys = g.placeholder("keys", "int64")
    filled = g.node("LookupTableInsertV2" if kind else "InitializeTableV2", table, keys, keys)
    found = g.LookupTableFindV2(table, np.int64([1, 2]), MISSING, f"^{filled}")
    model = g.load()
    assert model.execute({"keys": [1]}, found).tolist() == [1, -1]
    before = living_tables()
    assert model.execute({"keys": [2]}, found).tolist() == [-1, 2]
    assert living_tables() == before and not model.resources.hash_tables


def test_a_loop_frees_the_tables_that_nothing_holds():
    seen, most_alive = [], [0]

    def note(node):
        seen.append(weakref.ref(model.resources.get_hash_table_by_id(node.inputs[0])))
        most_alive[0] = max(most_alive[0], sum(each() is not None for each in seen))
        return np.int64(0)

    def step(g, i, values):
        table = anonymous(g)
        size = g.LookupTableSizeV2(table, f"^{g.LookupTableInsertV2(table, g.Cast(i, DstT='int64'), np.int64(1))}")
        return [g.AddV2(g.AddV2(values[0], size, T="int64"), g.Note(table), T="int64")]

    g = Graph()
    outer = anonymous(g)
    filled = g.LookupTableInsertV2(outer, ONE, ONE)
    empty = g.EmptyTensorList(np.int32([]), -1, element_dtype="resource")
    kept = g.TensorListPushBack(empty, outer, f"^{filled}", element_dtype="resource")
    (total,) = counting(functional_loop, g, 50, [np.int64(0)], step, ["int64"])
    popped = g.TensorListPopBack(kept, np.int32([]), f"^{g.Identity(total)}", element_dtype="resource")
    outer_size = g.LookupTableSizeV2(f"{popped}:1")
    model = g.load(ops={"Note": note})
    assert model.execute({}, [total, outer_size]) == [50, 1]
    assert most_alive[0] < 10 and not any(each() for each in seen)


def storing_graph():
    g = Graph()
    variable, table = g.VarHandleOp(dtype="resource", shape=(), shared_name="v"), anonymous(g)
    filled = g.LookupTableInsertV2(table, ONE, ONE)
    g.Identity(0, f"^{g.AssignVariableOp(variable, table, f'^{filled}', dtype='resource')}", name="store")
    stored, keys = g.ReadVariableOp(variable, dtype="resource"), g.placeholder("keys", "int64")
    g.LookupTableSizeV2(stored, f"^{g.LookupTableInsertV2(stored, keys, keys)}", name="grow")
    g.LookupTableSizeV2(table, name="fresh")
    return g


def started(g, target, **metadata):
    graph, signatures = GraphDef(g.nodes, g.functions, {}), {"serving_default": SignatureDef({}, {})}
    startup = [StartupRun((target,), {})]
    return tailrace.Model(ModelDef("test", graph, signatures, metadata=metadata, weights={}, startup=startup))


def test_a_table_that_loading_has_stored_lasts():
    model = started(storing_graph(), "store")
    assert [model.execute({"keys": [key]}, "grow") for key in (2, 3)] == [2, 3]
    assert model.execute({}, "fresh") == 0
    model.reset()
    assert model.execute({"keys": [4]}, "grow") == 2


def test_a_table_that_a_call_has_stored_lasts_until_it_is_overwritten():
    model = storing_graph().load()
    model.execute({}, "store")
    assert [model.execute({"keys": [key]}, "grow") for key in (2, 3)] == [2, 3]
    before = living_tables()
    model.execute({}, "store")
    assert model.execute({"keys": [4]}, "grow") == 2 and living_tables() == before


def test_the_anonymous_table_of_a_saved_object_is_made_once():
    g, fill, count = Graph(), Graph(), Graph()
    g.function("fill", ["t"], fill, [], [fill.LookupTableInsertV2("t", ONE, ONE)])
    g.function("count", ["t"], count, [count.LookupTableSizeV2("t")])
    table = anonymous(g)
    size = g.StatefulPartitionedCall(table, f="count")
    assert started(g, g.StatefulPartitionedCall(table, f="fill"), format="saved-model").execute({}, size) == 1
