import multiprocessing
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tailrace
from checkpoint_files import node, write_saved_model, write_v1
from tailrace.runtime import pickling
from tfjs_files import scaling_model

STORED = Path(__file__).parents[1] / "stored"


def negate(node):
    return -node.inputs[0]


def test_a_pickle_has_the_files_the_options_and_the_state(tmp_path):
    folder = write_saved_model(tmp_path / "model", node("negated", "Negate", "score"))
    write_v1(tmp_path / "other", {"w": np.float32([7, 8, 9]), "t": np.array(1, np.float32)})
    limits = tailrace.Limits(max_depth=3)
    model = tailrace.load(
        folder, checkpoint=tmp_path / "other", signature="count", ops={"Negate": negate}, limits=limits
    )
    model.predict(5)
    data = pickle.dumps(model)
    shutil.rmtree(tmp_path)
    copy = pickle.loads(pickle.dumps(pickle.loads(data)))
    assert copy.execute({"words": ["dog"]}, "negated") == -8
    assert (copy.predict(1)["total"], model.predict(0)["total"]) == (7, 6)
    copy.reset()
    assert copy.predict(0)["total"] == 1


def test_a_table_that_a_call_made_is_kept():
    table = node("table", "MutableHashTableV2", key_dtype="type: DT_INT32", value_dtype="type: DT_INT32")
    uses = [node("x", "Placeholder", dtype="type: DT_INT32"), node("insert", "LookupTableInsertV2", "table", "x", "x")]
    sizes = [node("size", "LookupTableSizeV2", "table"), node("grown", "LookupTableSizeV2", "table", "^insert")]
    model = tailrace.load({"graph.pbtxt": "".join([table, *uses, *sizes]).encode()})
    model.execute({"x": [4, 5]}, "grown")
    assert pickle.loads(pickle.dumps(model)).execute({}, "size") == 2


def test_a_tfjs_model_pickles():
    copy = pickle.loads(pickle.dumps(tailrace.load(scaling_model())))
    assert copy.predict(np.ones(6))["y"].tolist() == [0, 1, 2, 3, 4, 5]


def test_a_changed_file_is_not_pickled_in_silence(tmp_path):
    model = tailrace.load(write_saved_model(tmp_path))
    (tmp_path / "assets" / "words.txt").write_text("other")
    with pytest.raises(tailrace.ModelFormatError, match=r"words\.txt has changed"):
        pickle.dumps(model)


@pytest.mark.parametrize("version", range(1, pickling.VERSION + 1))
def test_every_stored_version_opens(version):
    """Each holds the model of write_saved_model, after its counter went from 10 to 15."""
    model = pickle.loads((STORED / f"model-v{version}.pickle").read_bytes())
    assert (model.predict(["eel"])["score"], model.signatures["count"](1)["total"]) == (3, 16)


def test_a_later_version_says_what_to_do():
    with pytest.raises(tailrace.ModelFormatError, match="upgrade"):
        pickling.from_form({"version": pickling.VERSION + 1})


def test_a_signature_works_in_a_process_pool(tmp_path):
    score = tailrace.load(write_saved_model(tmp_path)).signatures["serving_default"]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert [result["score"] for result in pool.map(score, [["cat"], ["eel"]])] == [1, 3]


def test_what_is_pickled_together_shares_one_model(tmp_path):
    model = tailrace.load(write_saved_model(tmp_path))
    model.signatures["count"](1)
    count, copy = pickle.loads(pickle.dumps((model.signatures["count"], model)))
    assert count is copy.signatures["count"] and count(1)["total"] == 12
    signatures = model.signatures
    del model
    copies = pickle.loads(pickle.dumps(signatures))
    assert copies["count"]._runner is copies["serving_default"]._runner and copies["count"](1)["total"] == 12
