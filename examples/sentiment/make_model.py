"""Train a toy text classifier on made-up reviews, and export it with its preprocessing. Needs TensorFlow."""

from itertools import product
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

WORDS = (
    ["awful", "dull", "boring", "terrible", "bad", "tedious", "clumsy"],
    ["wonderful", "superb", "great", "moving", "good", "funny", "lovely"],
)
FORMS = ["{} {}", "what a {} {}", "a truly {} {}!", "such a {} {}, I think"]
THINGS = ["film", "story", "cast", "ending"]

keras.utils.set_random_seed(0)
reviews = [
    (form.format(word, thing), label) for label in (0, 1) for form, word, thing in product(FORMS, WORDS[label], THINGS)
]
texts, labels = tf.constant([text for text, _ in reviews]), np.array([label for _, label in reviews])
vectorize = keras.layers.TextVectorization(output_mode="multi_hot")
vectorize.adapt(texts)
classify = keras.Sequential([keras.layers.Dense(2, "softmax")])
classify.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy")
classify.fit(vectorize(texts), labels, epochs=20, verbose=0)

module = tf.Module()
module.table = vectorize._lookup_layer.lookup_table
module.kernel, module.bias = (tf.Variable(weight.numpy(), name=weight.name) for weight in classify.weights)


@tf.function(input_signature=[tf.TensorSpec([None], tf.string, "review")])
def serve(review):
    return {"scores": tf.nn.softmax(tf.cast(vectorize(review), tf.float32) @ module.kernel + module.bias)}


tf.saved_model.save(module, Path(__file__).parent / "model", serve)
