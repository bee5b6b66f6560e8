"""`model.root`, on models that scripts/make_saved_objects.py saved with TensorFlow."""

import gc
import json
import pickle
import shutil
import weakref
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format
from support.checkpoint_files import write_v2

import tailrace
from tailrace import InvalidArgumentError, ModelFormatError, Ragged, Sparse
from tailrace.cli import main
from tailrace.formats.proto.messages import message_class

X = np.float32([1, 2])


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "stored" / "objects.zip", tmp_path)
    return tmp_path


@pytest.fixture
def root(folder):
    return tailrace.load(folder / "kit").root


def edit(folder, change):
    """Let `change` edit the model's MetaGraph and its object graph."""
    file = folder / "saved_model.pb"
    saved = message_class("SavedModel").FromString(file.read_bytes())
    objects = message_class("SavedObjectGraph").FromString(saved.meta_graphs[0].packed_object_graph)
    packed = change(saved.meta_graphs[0], objects)
    saved.meta_graphs[0].packed_object_graph = packed if isinstance(packed, bytes) else objects.SerializeToString()
    file.write_bytes(saved.SerializeToString())
    return folder


def test_children_are_attributes_and_items(root):
    assert [block and block(X).tolist() for block in root.blocks] == [[2, 4], None, [3, 6]]
    assert root.blocks[-1].by == 3 and root.blocks[0].owner.blocks[0].by == 2
    assert root.heads["a.b"]([1, 2]).tolist() == [5, 10] and sorted(root.heads) == ["a.b", "keys"]
    assert not root.heads["keys"].flags.writeable
    assert callable(root) and not callable(root.table) and "nested" in dir(root)
    with pytest.raises(AttributeError, match="did you mean 'blocks'"):
        root.block  # noqa: B018


def test_a_trace_is_picked_by_dtype_shape_and_python_values(root):
    assert root(X).tolist() == [2, 4]
    assert root(training=True, x=X[None]).tolist() == [[-1, -2]]
    assert root(np.int32([1]), True).dtype == np.int32
    assert root([1.5]).dtype == np.float32


@pytest.mark.parametrize(
    "args", [(), (np.zeros((1, 3), "f"),), (np.zeros(2),), (X, "yes"), (X, True, 1), (None,), (["a"],)]
)
def test_a_call_that_fits_no_trace_lists_them(root, args):
    with pytest.raises(InvalidArgumentError, match=r"\(x=float32\[\?, 2\], training=True\) -> float32\[\?, 2\]"):
        root(*args)


def test_an_input_signature_casts_arrays(root):
    assert root.shift(np.float64([1, 2])).tolist() == [11, 22]


def test_captured_tables_and_assets_are_the_right_ones(root):
    assert [each.tolist() for each in root.ids(["a", "b"])] == [[0, 1], [1, 0], [2, 0]]
    assert root.text() == b"a\nb\n"
    assert root.words.asset_path.item().endswith(b"words.txt")


def test_nesting_goes_both_ways(root):
    result = root.nested({"b": [100], "a": ([1], [10])})
    assert result["nothing"] is None and result["pair"]._asdict() == {"low": 1, "high": 110}


def test_ragged_and_sparse_values(root):
    for given in (Ragged([1, 2, 3], [0, 2, 2, 3]), [[1, 2], [], [3]]):
        assert [part.tolist() for part in root.double(given)] == [[2, 4, 6], [0, 2, 2, 3]]
    with pytest.raises(InvalidArgumentError):
        root.double(Ragged([1, 2, 3], [0, 2, 1, 3]))
    turned = root.turn(Sparse([[0, 2]], [7], [1, 3]))
    assert type(turned) is Sparse and [part.tolist() for part in turned] == [[[2, 0]], [7], [3, 1]]


def test_state_is_shared_pickled_and_reset(folder):
    model = tailrace.load(folder / "kit")
    before = model.root.count
    assert model.root.step() is None
    copy, step = pickle.loads(pickle.dumps((model, model.root.step)))
    step()
    assert (before, model.root.count, copy.root.count) == (0, 1, 2)
    model.reset()
    assert model.root.count == 0


def test_signatures_and_functions_share_variables(folder):
    model = tailrace.load(folder / "served")
    assert model.root.add([[1], [2]]) == {"count": 3}
    values, splits = model.inputs
    assert model.predict({values: [4], splits: [0, 1]}) == {"count": 7}
    assert model.root.signatures["serving_default"](**{values: [1], splits: [0, 1]}) == {"count": 8}


def test_predict_calls_the_root_or_a_named_function(folder):
    model = tailrace.load(folder / "kit")
    assert list(model.inputs) == ["x"] and not model.signatures
    assert model.predict(X)["output_0"].tolist() == [2, 4]
    assert model.predict({"x": X[None]})["output_0"].tolist() == [[2, 4]]
    named = tailrace.load(folder / "kit", signature="heads.a.b")
    assert pickle.loads(pickle.dumps(named)).predict(X)["output_0"].tolist() == [5, 10]
    with pytest.raises(InvalidArgumentError, match="did you mean 'shift'"):
        tailrace.load(folder / "kit", signature="shifts")


def test_closing_frees_the_state_without_the_collector(folder):
    model = tailrace.load(folder / "kit")
    block, state = model.root.blocks[0], weakref.ref(model._runner.environment.state)
    block(X)
    gc.disable()
    try:
        model.close()
        assert state() is None
    finally:
        gc.enable()
    with pytest.raises(tailrace.TailraceError, match="closed"):
        block(X)


def test_a_text_file_has_objects_too(folder):
    file = folder / "served" / "saved_model.pb"
    saved = message_class("SavedModel").FromString(file.read_bytes())
    meta = saved.meta_graphs[0]
    meta.object_graph_def.ParseFromString(meta.packed_object_graph)
    meta.packed_object_graph = b""
    file.with_suffix(".pbtxt").write_text(text_format.MessageToString(saved))
    file.unlink()
    assert tailrace.load(folder / "served").root.add([[1, 2]]) == {"count": 3}


def chain(meta, objects):
    objects.nodes[0].children.add(local_name="next", node_id=len(objects.nodes))
    for _ in range(2000):
        objects.nodes.add().children.add(local_name="next", node_id=len(objects.nodes))
    objects.nodes.add()


def deep_structure(meta, objects):
    value = objects.concrete_functions[0].value.output_signature
    for _ in range(200):
        value = value.list_value.values.add()


def bad_captures(meta, objects):
    for entry in objects.concrete_functions:
        entry.value.bound_inputs[:] = [-5]


@pytest.mark.parametrize(
    "damage",
    [
        lambda meta, objects: b"\xff\xff",
        lambda meta, objects: objects.nodes[0].children.add(local_name="x", node_id=10**6),
        lambda meta, objects: objects.nodes[0].children.add(local_name="x", node_id=-1),
        lambda meta, objects: objects.nodes[0].children.add(local_name="__call__", node_id=0),
        lambda meta, objects: objects.ClearField("concrete_functions"),
        chain,
        deep_structure,
        bad_captures,
    ],
)
def test_a_damaged_object_graph_is_refused_when_it_is_needed(folder, damage):
    model = tailrace.load(edit(folder / "served", damage))
    with pytest.raises(ModelFormatError, match="object graph"):
        model.root.add([[1.0]])


def test_a_hub_module_loads_without_options(tmp_path):
    def graph(tags):
        port = 'key: "{}" value {{ name: "{}:0" dtype: DT_FLOAT }}'.format
        ports = f"inputs {{ {port('x', 'x')} }} inputs {{ {port('alias', 'x')} }} outputs {{ {port('y', 'y')} }}"
        floats = 'attr {{ key: "{}" value {{ type: DT_FLOAT }} }}'.format
        return f"""meta_graphs {{ meta_info_def {{ {tags} }}
            graph_def {{ node {{ name: "x" op: "Placeholder" {floats("dtype")} }}
                node {{ name: "w" op: "VariableV2" {floats("dtype")} }}
                node {{ name: "y" op: "{"Add" if tags else "Mul"}" input: ["x", "w"] {floats("T")} }} }}
            signature_def {{ key: "default" value {{ {ports} }} }} signature_def {{ key: "other" value {{ {ports} }} }}
        }}"""

    (tmp_path / "saved_model.pbtxt").write_text(graph('tags: "train"') + graph(""))
    (tmp_path / "tfhub_module.pb").write_bytes(b"\x08\x03")
    write_v2(tmp_path / "variables" / "variables", {"w": np.float32([3, 5])})
    model = pickle.loads(pickle.dumps(tailrace.load(tmp_path)))
    assert model.predict({"x": X})["y"].tolist() == model.predict({"x": X, "alias": [1, 2]})["y"].tolist() == [3, 10]
    assert model.root.signatures["other"](x=X, alias=X)["y"].tolist() == [3, 10]
    assert model.root.variables[0].tolist() == [3, 5]
    assert tailrace.load(tmp_path, tags=["train"]).predict({"alias": X})["y"].tolist() == [4, 7]
    with pytest.raises(InvalidArgumentError, match="one tensor"):
        model.predict({"x": X, "alias": X + 1})


def inspect(model, capsys):
    assert main(["inspect", str(model), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_inspect_lists_traces_and_what_they_lack(folder, capsys):
    def rename(meta, objects):
        for function in meta.graph_def.library.function:
            for node in function.node_def:
                node.op = node.op.replace("Neg", "Mystery")

    facts = inspect(edit(folder / "kit", rename), capsys)
    lacking = {each["trace"]: each["missing_ops"] for each in facts["functions"]["__call__"]}
    assert lacking["(x=int32[?], training=True) -> int32[?]"] == list(facts["missing_ops"]) == ["Mystery"]
    assert lacking["(x=int32[?], training=False) -> int32[?]"] == []
    assert "float8_e5m2" in facts["functions"]["narrow"][0]["error"]


@pytest.mark.parametrize("name", ["kit", "served"])
def test_the_snippet_runs(folder, capsys, name):
    scope = {}
    exec(inspect(folder / name, capsys)["snippet"], scope)
    assert scope["results"]


def test_commands_name_a_function(folder, capsys):
    kit = str(folder / "kit")
    assert main(["run", kit, "--function", "blocks.2", "--input", "[7]"]) == 0
    assert "21" in capsys.readouterr().out
    assert main(["run", kit, "--function", "nested", "--output", "pair/low", "--input", "a/0=[4.5]"]) == 0
    assert "4.5" in capsys.readouterr().out
    assert main(["profile", kit, "--function", "double"]) == 0
    assert main(["graph", kit, "--function", "__call__:1", "-o", str(folder / "page.html")]) == 0
