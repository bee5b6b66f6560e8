import numpy as np
import pytest

import tailrace
from checkpoint_files import node, text_constant, write_v1
from graphs import Graph, strings

WEIGHTS = np.arange(6, dtype="f").reshape(3, 2)


def loaded(folder, *nodes):
    (folder / "graph.pbtxt").write_text("\n".join(nodes))
    return tailrace.load(folder / "graph.pbtxt")


def scalars(**texts):
    return [text_constant(name, text, vector=False) for name, text in texts.items()]


def test_restore_whole_and_in_part(tmp_path):
    write_v1(tmp_path / "saved", {"w": WEIGHTS})
    model = loaded(
        tmp_path,
        *scalars(prefix="saved", key="w", rows="3 2 1,2:-"),
        node("whole", "Restore", "prefix", "key", dt="type: DT_FLOAT"),
        node("part", "RestoreSlice", "prefix", "key", "rows", dt="type: DT_FLOAT"),
        node("mistyped", "Restore", "prefix", "key", dt="type: DT_INT32"),
    )
    np.testing.assert_array_equal(model.execute({}, "whole"), WEIGHTS, strict=True)
    np.testing.assert_array_equal(model.execute({}, "part"), WEIGHTS[1:], strict=True)
    with pytest.raises(tailrace.TailraceError, match="int32 in the graph"):
        model.execute({}, "mistyped")


def test_a_table_from_the_columns_of_a_file(tmp_path):
    (tmp_path / "words.txt").write_text("5,cat\n8,dog\n9,emu\n")
    columns = {"key_index": "i: 1", "value_index": "i: 0", "delimiter": 's: ","', "vocab_size": "i: 2"}
    model = loaded(
        tmp_path,
        *scalars(path="words.txt"),
        text_constant("words", "dog", "emu", "cat"),
        node("default", "Const", dtype="type: DT_INT64", value="tensor { dtype: DT_INT64 int64_val: -1 }"),
        node("table", "HashTable", key_dtype="type: DT_STRING", value_dtype="type: DT_INT64"),
        node("fill", "InitializeTableFromTextFile", "table", "path", **columns),
        node("ids", "LookupTableFind", "table", "words", "default", "^fill", Tout="type: DT_INT64"),
    )
    assert model.execute({}, "ids").tolist() == [8, -1, 5]


@pytest.mark.parametrize(
    ("op", "operands"),
    [
        ("Save", [["w"], WEIGHTS]),
        ("SaveSlices", [["w"], [""], WEIGHTS]),
        ("SaveV2", [["w"], [""], WEIGHTS]),
        ("MergeV2Checkpoints", [b"merged"]),
    ],
)
def test_a_model_writes_no_checkpoint(tmp_path, op, operands):
    g = Graph()
    done = g.const(0, "^" + g.node(op, strings(str(tmp_path / "saved")), *operands))
    with pytest.raises(tailrace.InvalidArgumentError, match="may not write"):
        g.load().execute({}, done)
    assert not list(tmp_path.iterdir())
