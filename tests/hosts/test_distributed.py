import os
import shutil

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import tailrace
import tailrace.distributed
from checkpoint_files import node, write_saved_model
from table_models import write_table_model

GRAPH = node("x", "Placeholder", dtype="type: DT_FLOAT") + node("y", "Double", "x")


def test_a_cluster_loads_once_for_each_worker_and_survives_the_loss_of_one(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "graph.pbtxt").write_text(GRAPH)
    client_process, loads, marker = os.getpid(), tmp_path / "loads", tmp_path / "died"

    class Double:
        def __setstate__(self, _):
            with loads.open("a") as log:
                print(os.getpid(), file=log)

        def __getstate__(self):
            return True

        def __call__(self, node):
            if node.inputs[0][0, 0] == 200 and os.getpid() != client_process and not marker.exists():
                marker.touch()
                os._exit(1)
            return 2 * node.inputs[0]

    data = np.arange(400, dtype=np.float32).reshape(200, 2)
    model = tailrace.load(tmp_path / "model", ops={"Double": Double()})
    lazy = tailrace.distributed.predict(model, da.from_array(data, chunks=(10, 1)))["y"]
    shutil.rmtree(tmp_path / "model")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50, "threads_per_worker": 2}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster):
        assert np.array_equal(lazy.compute(), 2 * data)
    processes = loads.read_text().split()
    assert marker.exists() and 2 <= len(processes) == len(set(processes)) <= 3


def test_a_data_frame_keeps_its_order(tmp_path):
    model, words = tailrace.load(write_saved_model(tmp_path)), ["eel", "cat", "dog", "gone", "gone", "cat", "eel"]
    frame = dd.from_pandas(pd.DataFrame({"text": words, "other": range(7)}), chunksize=1)
    scores = tailrace.distributed.predict(model, frame[frame.text != "gone"])["score"]
    assert scores.compute().tolist() == [3, 1, 2, 1, 3]


def test_an_output_without_rows_is_refused():
    model = tailrace.load({"graph.pbtxt": GRAPH.encode()}, ops={"Double": lambda node: node.inputs[0].sum()})
    with pytest.raises(tailrace.InvalidArgumentError, match="one row"):
        tailrace.distributed.predict(model, {"x": da.ones(4, chunks=2)})


@pytest.mark.parametrize("form", ["frame", "series"])
def test_the_columns_that_predict_takes(tmp_path, form):
    model = tailrace.load(write_table_model(tmp_path))
    rows = pd.DataFrame(
        {"age": [1.0, 2.0, 3.0], "code": list("abc"), "count": [1, 2, 3], "tags": [["a", "b"], [], ["c"]]}
    )
    with dask.config.set({"dataframe.convert-string": False, "scheduler": "threads"}):
        frame = dd.from_pandas(rows, npartitions=2)
        data = frame if form == "frame" else {name: frame[name] for name in rows}
        assert tailrace.distributed.predict(model, data)["score"].compute().tolist() == [[3], [6], [9]]
        for name, output, expected in (("ragged", "joined", [b"ab", b"", b"c"]), ("parse", "city", [b"Rome"] * 3)):
            results = tailrace.distributed.predict(tailrace.load(tmp_path, signature=name), data)
            assert results[output].compute().tolist() == expected
