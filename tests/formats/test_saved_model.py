import numpy as np
import pytest

import tailrace
from checkpoint_files import node, write_saved_model, write_v2


@pytest.fixture
def folder(tmp_path):
    return write_saved_model(tmp_path / "model")


def test_signatures_share_state_and_reset_brings_it_back(folder):
    model = tailrace.load(folder)
    assert list(model.signatures) == ["count", "serving_default"]
    assert model.predict(["eel", "cat"])["score"].tolist() == [3, 1]
    assert [model.execute({}, "total"), model.signatures["count"](5)["total"], model.execute({}, "total")] == [
        10,
        15,
        15,
    ]
    assert {name: value.tolist() for name, value in model.weights.items()} == {"weights": [1, 2, 3], "total": 15}
    model.reset()
    assert model.execute({}, "total") == 10


def test_it_loads_from_memory(folder):
    files = {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert tailrace.load(files).predict(["dog"])["score"] == 2


@pytest.mark.parametrize("text", [b"cat\r\ndog\r\neel\r\n", b"\xef\xbb\xbfcat\ndog\neel"])
def test_a_vocabulary_may_be_saved_by_any_editor(folder, text):
    (folder / "assets" / "words.txt").write_bytes(text)
    assert tailrace.load(folder).predict(["cat", "eel"])["score"].tolist() == [1, 3]


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("assets/words.txt", None, r"words\.txt is missing"),
        ("assets/words.txt", b"cat\n\ndog", r"words\.txt.*line 2 is empty"),
        ("variables/variables.index", None, r"variables\.index is missing"),
        ("variables/variables.data-00000-of-00001", bytes(16), "'w'.*00001 is damaged"),
        ("saved_model.pb", b"", "empty"),
    ],
)
def test_damage_is_named(folder, name, contents, cause):
    (folder / name).unlink()
    if contents is not None:
        (folder / name).write_bytes(contents)
    with pytest.raises(tailrace.ModelFormatError, match=cause):
        tailrace.load(folder)


def test_other_tags_are_offered(folder):
    with pytest.raises(tailrace.InvalidArgumentError, match=r"tags=\['serve'\]"):
        tailrace.load(folder, tags=["train"])


def test_another_checkpoint_can_be_named(folder, tmp_path):
    write_v2(tmp_path / "later", {"w": np.float32([7, 8, 9]), "t": np.array(0, np.float32)})
    assert tailrace.load(folder, checkpoint=tmp_path / "later").predict(["dog"])["score"] == 8
    write_v2(tmp_path / "wrong", {"w": np.int32([7, 8, 9])})
    with pytest.raises(tailrace.ModelFormatError, match=r"'w' is int32\[3\] in the checkpoint"):
        tailrace.load(folder, checkpoint=tmp_path / "wrong")


def test_a_graph_reads_only_inside_its_folder_and_writes_nothing(tmp_path):
    writer = node("write", "WriteFile", "path", "path") + node("written", "Identity", "path", "^write")
    folder, secret = write_saved_model(tmp_path / "model", writer), tmp_path / "model-secret"
    secret.write_text("no")
    (folder / "link").symlink_to(secret)
    model = tailrace.load(folder)
    for inside in ("assets/words.txt", str(folder / "assets" / "words.txt")):
        assert model.execute({"path": inside}, "contents") == b"cat\ndog\neel\n"
    for outside in (str(secret), "../model-secret", f"{folder}/../model-secret", "link"):
        with pytest.raises(tailrace.ModelFormatError, match="outside the model's folder"):
            model.execute({"path": outside}, "contents")
    with pytest.raises(tailrace.InvalidArgumentError, match="may not write"):
        model.execute({"path": str(folder / "new")}, "written")
    assert not (folder / "new").exists()


def test_loading_needs_no_op_that_the_call_does_not(tmp_path):
    nodes = [
        node("opaque", "VarHandleOp", dtype="type: DT_FLOAT"),
        node("converted", "ConvertOnAccelerator", "stored"),
        node("set_opaque", "AssignVariableOp", "opaque", "converted"),
        node("read_opaque", "ReadVariableOp", "opaque"),
    ]
    model = tailrace.load(write_saved_model(tmp_path, "".join(nodes), ["set_opaque"]))
    assert model.predict(["dog"])["score"] == 2
    with pytest.raises(tailrace.UnsupportedOpError, match=r"ConvertOnAccelerator.*before loading"):
        model.execute({}, "read_opaque")
