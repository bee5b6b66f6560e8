"""Ragged, sparse and Example inputs as TensorFlow exports them, fed from columns."""

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

import tailrace

BATCHES = pytest.mark.parametrize("batch_size", [None, 2])


def exported(folder, function, *specs):
    module = tf.Module()
    module.serve = tf.function(function, input_signature=specs)
    tf.saved_model.save(module, str(folder), signatures=module.serve)
    return tailrace.load(folder)


@BATCHES
def test_ragged_inputs(tmp_path, batch_size):
    def serve(tags, nested, weight):
        sums = tf.reduce_sum(nested, [1, 2]) * weight
        return {"joined": tf.strings.reduce_join(tags, axis=1), "sums": sums}

    specs = tf.RaggedTensorSpec([None, None], tf.string), tf.RaggedTensorSpec([None, None, None], tf.float32)
    model = exported(tmp_path, serve, *specs, tf.TensorSpec([None]))
    columns = {"tags": [["a", "b"], [], ["c"]], "nested": [[[1.0], [2.0, 3.0]], [[]], [[4.0]]], "weight": [1, 2, 3]}
    for given in (columns, pa.table(columns), pa.table(columns).to_pandas()):
        results = model.predict(given, batch_size=batch_size)
        assert (results["joined"].tolist(), results["sums"].tolist()) == ([b"ab", b"", b"c"], [6, 0, 12])


@BATCHES
def test_a_sparse_input(tmp_path, batch_size):
    model = exported(tmp_path, lambda bag: {"sums": tf.sparse.reduce_sum(bag, 1)}, tf.SparseTensorSpec([None, None]))
    lists = [[1.0, 2.0], [], [4.0]]
    for given in (lists, pa.table({"bag": lists}), tailrace.Sparse([[0, 0], [0, 5], [2, 1]], [1.0, 2.0, 4.0], [3, 9])):
        assert model.predict(given, batch_size=batch_size)["sums"].tolist() == [3, 0, 4]


@BATCHES
def test_the_features_of_examples(tmp_path, batch_size):
    features = {
        "age": tf.io.FixedLenFeature([], tf.float32, 7),
        "pair": tf.io.FixedLenFeature([2], tf.int64),
        "city": tf.io.FixedLenFeature([1], tf.string, ["Rome"]),
        "seen": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True, default_value=-1),
        "ids": tf.io.VarLenFeature(tf.int64),
        "tags": tf.io.RaggedFeature(tf.string),
    }

    def serve(examples):
        parsed = tf.io.parse_example(examples, features)
        parsed["seen"] = tf.reduce_max(tf.pad(parsed["seen"], [[0, 0], [0, 1]]), 1)
        parsed["ids"] = tf.sparse.reduce_sum(parsed["ids"], 1)
        parsed["tags"] = tf.strings.reduce_join(parsed["tags"], 1)
        return parsed

    rows = [
        {"age": 1.5, "pair": [1, 2], "city": b"Oslo", "seen": [4, 5], "ids": [1, 2], "tags": [b"a", b"b"]},
        {"pair": [3, 4]},
        {"age": 2.0, "pair": [5, 6], "seen": [6], "ids": [], "tags": [b"c"]},
    ]
    kinds = {tf.float32: "float_list", tf.int64: "int64_list", tf.string: "bytes_list"}
    lists = [{key: {kinds[features[key].dtype]: {"value": np.ravel(row[key]).tolist()}} for key in row} for row in rows]
    examples = [tf.train.Example(features={"feature": each}).SerializeToString() for each in lists]
    model, expected = exported(tmp_path, serve, tf.TensorSpec([None], tf.string)), serve(tf.constant(examples))
    for given in (pa.Table.from_pylist(rows), pa.table({"examples": examples})):
        for key, result in model.predict(given, batch_size=batch_size).items():
            np.testing.assert_array_equal(result, expected[key].numpy(), strict=True)
