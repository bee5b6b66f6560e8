"""Optional: holds quantised, merging and custom layers against Keras itself. It needs tensorflow and tf_keras."""

import keras
import numpy as np
import pytest
import tf_keras
from keras import layers, quantizers

import tailrace

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2, 4, 7)).astype(np.float32)
IDS = np.int32([[1, 0, 8, 2], [3, 3, 0, 0]])
MAJORS = pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
PROJECTIONS = {
    "dense": lambda: layers.Dense(5, activation="tanh"),
    "einsum": lambda: layers.EinsumDense("abc,cde->abde", (None, 3, 3), bias_axes="de"),
    "ellipsis": lambda: layers.EinsumDense("...c,cd->...d", 5, bias_axes="d"),
    "two_sums": lambda: layers.EinsumDense("abc,dbc->ad", 5),
}
MODES = {
    "none": None,
    "int8": quantizers.Int8QuantizationConfig,
    "int8_weights": lambda: quantizers.Int8QuantizationConfig(activation_quantizer=None),
    "int4": lambda: quantizers.Int4QuantizationConfig(block_size=-1),
    "int4_blocks": lambda: quantizers.Int4QuantizationConfig(block_size=4),
    "float8": quantizers.Float8QuantizationConfig,
}


def model_of(library, function, *feeds):
    inputs = [library.Input(feed.shape[1:], dtype=feed.dtype.name, name=f"x{i}") for i, feed in enumerate(feeds)]
    model = library.Model(inputs if len(inputs) > 1 else inputs[0], function(*inputs))
    model.set_weights([RNG.uniform(0.1, 1, weight.shape) * RNG.choice([-1, 1]) for weight in model.get_weights()])
    return model


def compare(model, path, *feeds, **options):
    model.save(str(path))
    (result,) = tailrace.load(path, **options).predict({f"x{i}": feed for i, feed in enumerate(feeds)}).values()
    np.testing.assert_allclose(result, model(list(feeds) if len(feeds) > 1 else feeds[0]), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", PROJECTIONS)
def test_projections(kind, mode, tmp_path):
    model = model_of(keras, PROJECTIONS[kind](), X)
    if MODES[mode]:
        model.quantize(config=MODES[mode]())
    compare(model, tmp_path / "model.keras", X)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("threshold", [None, 0.4])
def test_ternary(packed, threshold, tmp_path):
    model = model_of(keras, layers.TernaryDense(6, threshold=threshold), X)
    if packed:
        model.quantize("ternary")
    compare(model, tmp_path / "model.keras", X)


@pytest.mark.parametrize("mode", [mode for mode in MODES if mode != "float8"])
@pytest.mark.parametrize("tied", [True, False])
def test_embeddings(tied, mode, tmp_path):
    table = layers.ReversibleEmbedding(9, 7, tie_weights=tied, logit_soft_cap=3.0)
    model = model_of(keras, lambda ids: table(table(ids) + layers.Embedding(9, 7)(ids), reverse=True), IDS)
    if MODES[mode]:
        model.quantize(config=MODES[mode]())
    compare(model, tmp_path / "model.keras", IDS)


@MAJORS
@pytest.mark.parametrize("both", [True, False])
@pytest.mark.parametrize("kind", ["Add", "Multiply", "Maximum", "Minimum", "Concatenate", "Concatenate(1)"])
def test_merged_masks(library, kind, both, tmp_path):
    made = library.layers
    merge = made.Concatenate(1) if kind == "Concatenate(1)" else getattr(made, kind)()
    if kind == "Concatenate(1)" and library is tf_keras and not both:
        pytest.skip("Keras 2 cannot join these masks")

    def function(a, b):
        merged = merge([made.Embedding(9, 3, mask_zero=True)(a), made.Embedding(9, 3, mask_zero=both)(b)])
        return made.GlobalAveragePooling1D()(merged)

    compare(model_of(library, function, IDS, IDS), tmp_path / "model.keras", IDS, IDS[::-1])


@MAJORS
@pytest.mark.parametrize("nested", [True, False])
@pytest.mark.parametrize("training", [True, None])
def test_dropout_acts_where_it_does_in_predict(library, nested, training, tmp_path):
    dropout = library.layers.Dropout(0.5)
    called = library.Sequential([library.Input(X.shape[1:]), dropout]) if nested else dropout
    model = model_of(library, lambda x: called(x, training=training), X)
    model.save(str(tmp_path / "model.keras"))
    (result,) = tailrace.load(tmp_path / "model.keras").predict(X).values()
    assert result.all() == model.predict(X, verbose=0).all()


@MAJORS
@pytest.mark.parametrize("ending", ["h5", "keras"])
def test_custom_layers_with_inner_ones(library, ending, tmp_path):
    made = library.layers

    class Gated(made.Layer):
        def build(self, shape):
            self.gain = self.add_weight(name="gain", shape=(shape[-1],))
            self.dense = made.Dense(shape[-1])
            self.dense.build(shape)

        def call(self, x):
            return self.dense(x) * self.gain

        def compute_output_shape(self, shape):
            return shape

    def gated(node):
        gain, kernel, bias = node.weights
        return (node.inputs[0] @ kernel + bias) * gain

    def function(x):
        inner = library.Sequential([library.Input((4, 7)), made.Dense(7), Gated(), made.LayerNormalization()])
        x = made.TimeDistributed(Gated())(inner(Gated()(x)))
        x = made.Lambda(lambda x: x[:, 0] * 2)(made.LSTM(3, return_sequences=True)(x))
        return made.Dense(2)(made.Flatten()(made.LayerNormalization()(x)) * 2)

    ops = {"Gated": gated, "Lambda": lambda node: node.inputs[0][:, 0] * 2}
    compare(model_of(library, function, X), tmp_path / f"model.{ending}", X, ops=ops)
