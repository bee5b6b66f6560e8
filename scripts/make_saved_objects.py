"""Remake tests/stored/objects.zip, the SavedModels that tests/test_objects.py loads. Needs TensorFlow."""

import collections
import shutil
import tempfile
from pathlib import Path

import tensorflow as tf

Pair = collections.namedtuple("Pair", "low high")
VECTOR, WORDS = tf.TensorSpec([None]), tf.TensorSpec([None], tf.string)
RAGGED = tf.RaggedTensorSpec([None, None], tf.float32)


class Scale(tf.Module):
    def __init__(self, by):
        self.by = tf.Variable(by)  # all have the name "Variable"

    @tf.function(input_signature=[VECTOR])
    def __call__(self, x):
        return x * self.by


class Kit(tf.Module):
    def __init__(self, words):
        self.blocks = [Scale(2.0), "not saved", Scale(3.0)]
        self.heads = {"a.b": Scale(5.0), "keys": tf.Variable([1, 2])}
        self.blocks[0].owner = self
        self.count = tf.Variable(0)
        self.words = tf.saved_model.Asset(words)
        lines = tf.lookup.TextFileInitializer(self.words, tf.string, -2, tf.int64, -1)
        self.table = tf.lookup.StaticHashTable(lines, -1)
        self.first, self.second = (
            tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0, experimental_is_anonymous=True)
            for _ in range(2)
        )
        self.first.insert(["a"], [1])
        self.second.insert(["a"], [2])
        offsets = tf.constant([10.0, 20.0])
        self.shift = tf.function(lambda x: x + offsets, input_signature=[VECTOR])
        self.ids = tf.function(
            lambda x: [self.table[x], self.first[x], self.second[x]], input_signature=[WORDS], autograph=False
        )
        self.text = tf.function(lambda: tf.io.read_file(self.words), input_signature=[])
        self.double = tf.function(lambda x: x * 2.0, input_signature=[RAGGED])
        self.turn = tf.function(tf.sparse.transpose).get_concrete_function(tf.SparseTensorSpec([None, 3], tf.int32))
        self.narrow = tf.function(lambda x: tf.cast(x, tf.dtypes.experimental.float8_e5m2), input_signature=[VECTOR])
        for spec in (VECTOR, tf.TensorSpec([None, 2]), tf.TensorSpec([None], tf.int32)):
            for training in (True, False):
                self.__call__.get_concrete_function(spec, training)

    @tf.function
    def __call__(self, x, training=False):
        return -x if training else x + x

    @tf.function(input_signature=[])
    def step(self):
        self.count.assign_add(1)

    @tf.function(input_signature=[{"b": VECTOR, "a": (VECTOR, VECTOR)}])
    def nested(self, parts):
        return {"pair": Pair(parts["a"][0], parts["a"][1] + parts["b"]), "nothing": None}


class Served(tf.Module):
    def __init__(self):
        self.count = tf.Variable(0.0)

    @tf.function(input_signature=[RAGGED])
    def add(self, rows):
        return {"count": self.count.assign_add(tf.reduce_sum(tf.reduce_sum(rows, axis=1)))}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        words, folder = Path(scratch, "words.txt"), Path(scratch, "models")
        words.write_text("a\nb\n")
        tf.saved_model.save(Kit(str(words)), str(folder / "kit"), signatures={})
        served = Served()
        tf.saved_model.save(served, str(folder / "served"), signatures=served.add)
        shutil.make_archive(str(Path(__file__).parents[1] / "tests" / "stored" / "objects"), "zip", folder)
