import pickle

import numpy as np
import pytest

import tailrace
from keras_files import KerasModel

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2, 4, 3)).astype(np.float32)
KERNEL, SHIFT = RNG.normal(size=(3, 3)).astype(np.float32), np.float32([1, 2, 3])
pytestmark = pytest.mark.parametrize("version", ["2.15.0", "3.16.0"])


def start(version, shape=(None, 4, 3), dtype="float32"):
    model = KerasModel(version)
    return model, model.input("x", shape, dtype)


def only(results):
    (result,) = results.values()
    return result


def doubled(node):
    return node.inputs[0] * 2


def test_a_custom_layer_gets_its_config_and_weights(version):
    model, x = start(version)
    y = model.add("Pack>Affine", x, name="affine", gain=2, weights=[KERNEL, SHIFT])
    y = model.add("Dense", y, units=3, use_bias=False, weights=[KERNEL])

    def affine(node):
        name, op, (x,), attrs, _ = node
        assert (name, op, attrs["name"]) == ("affine", "Affine", "affine")
        kernel, shift = node.weights
        assert not kernel.flags.writeable
        return np.float64(attrs["gain"] * x @ kernel + shift)

    with pytest.raises(tailrace.UnsupportedOpError, match=r"'Affine' \(Keras layer 'affine'\)"):
        model.load(y).predict(X)
    loaded = model.load(y, ops={"Affine": affine})
    np.testing.assert_allclose(only(loaded.predict(X)), (2 * X @ KERNEL + SHIFT) @ KERNEL, rtol=1e-4)
    assert loaded.execute({"x": X}, "affine").dtype == np.float32


def test_a_class_with_the_name_of_an_op_leaves_that_op_alone(version):
    model, x = start(version)
    y = model.add("Activation", model.add("Relu", x), activation="relu")
    with pytest.raises(tailrace.UnsupportedOpError, match="'Relu'"):
        model.load(y).predict(X)
    np.testing.assert_array_equal(only(model.load(y, ops={"Relu": doubled}).predict(X)), np.maximum(2 * X, 0))


def test_a_namesake_of_a_built_in_layer_is_custom_once_defined(version):
    model, x = start(version)
    y = model.add("Attention", x, step_dim=4)
    with pytest.raises(tailrace.ModelFormatError, match=r"step_dim.*a class of your own"):
        model.load(y)
    loaded = pickle.loads(pickle.dumps(model.load(y, ops={"Attention": doubled})))
    np.testing.assert_array_equal(only(loaded.predict(X)), 2 * X)


def test_an_overridden_op_does_not_make_its_layer_custom(version):
    model, x = start(version)
    y = model.add("Reshape", x, target_shape=[12])
    loaded = model.load(y, ops={"Reshape": lambda node: node.inputs[0].reshape(node.inputs[1])})
    assert only(loaded.predict(X)).shape == (2, 12)


def test_several_inputs_and_outputs(version):
    model, x = start(version)
    both = model.add("Butterfly", [x, model.add("ReLU", x)])
    y = model.add("Multiply", [both[0], both[1]])
    loaded = model.load(y, ops={"Butterfly": lambda node: [np.add(*node.inputs), np.subtract(*node.inputs)]})
    np.testing.assert_allclose(only(loaded.predict(X)), X**2 - np.maximum(X, 0) ** 2, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Flatten", {}),
        ("GlobalAveragePooling1D", {}),
        ("Permute", {"dims": [2, 1]}),
        ("Softmax", {"axis": 1}),
        ("Reshape", {"target_shape": [-1, 2]}),
        ("Conv1D", {"filters": 3, "kernel_size": [1], "weights": [KERNEL[None], SHIFT]}),
        ("SimpleRNN", {"units": 3, "weights": [KERNEL, KERNEL, SHIFT]}),
        ("BatchNormalization", {"axis": [2], "weights": [SHIFT] * 4}),
        ("LayerNormalization", {"axis": [-1], "weights": [SHIFT] * 2}),
    ],
)
def test_built_in_layers_follow_a_lambda(version, kind, options):
    model, x = start(version)
    after, plain = model.add(kind, model.add("Lambda", x, function=["code"]), **options), model.add(kind, x, **options)
    loaded = model.load(after, plain, ops={"Lambda": lambda node: node.inputs[0]})
    np.testing.assert_allclose(*loaded.predict(X).values(), atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Flatten", {}),
        ("Reshape", {"target_shape": [3, 1]}),
        ("RepeatVector", {"n": 2}),
        ("Softmax", {"axis": -1}),
        ("Activation", {"activation": "softmax"}),
        ("Dense", {"units": 3, "activation": "softmax", "weights": [KERNEL, SHIFT]}),
        ("BatchNormalization", {"axis": [1], "weights": [SHIFT] * 4}),
        ("BatchNormalization", {"axis": -1, "weights": [SHIFT] * 4}),
        ("LayerNormalization", {"axis": [-1], "weights": [SHIFT] * 2}),
    ],
)
def test_built_in_layers_follow_a_lambda_that_changes_the_rank(version, kind, options):
    model, x = start(version)
    after = model.add(kind, model.add("Lambda", x), **options)
    plain = model.add(kind, model.add("GlobalMaxPooling1D", x), **options)
    loaded = model.load(after, plain, ops={"Lambda": lambda node: node.inputs[0].max(1)})
    np.testing.assert_allclose(*loaded.predict(X).values(), atol=1e-5)


def test_an_output_that_a_layer_lacks_is_refused(version):
    model, x = start(version)
    with pytest.raises(tailrace.ModelFormatError, match="output 2 of the layer 'relu'"):
        model.load(model.add("ReLU", x, name="relu")[2])


def test_a_custom_layer_within_time_distributed(version):
    model, x = start(version)
    inner = {"class_name": "Shift", "config": {"name": "shift", "trainable": True, "dtype": "float32"}}
    y = model.add("TimeDistributed", x, layer=inner, weights=[SHIFT])
    loaded = model.load(y, ops={"Shift": lambda node: (node.inputs[0] + node.weights[0])[:, :2]})
    np.testing.assert_array_equal(only(loaded.predict(X)), (X + SHIFT)[..., :2])


def test_a_custom_cell_makes_its_whole_layer_missing(version):
    model, x = start(version)
    cell = {"class_name": "MinimalCell", "config": {"name": "cell", "trainable": True, "units": 3}}
    y = model.add("RNN", x, cell=cell, weights=[KERNEL])
    loaded = model.load(y, ops={"RNN": lambda node: node.inputs[0].sum(1) @ node.weights[0]})
    np.testing.assert_allclose(only(loaded.predict(X)), X.sum(1) @ KERNEL, rtol=1e-6)


def test_a_custom_activation(version):
    model, x = start(version)
    y = model.add("Dense", x, units=3, use_bias=False, activation="twice", weights=[KERNEL])
    np.testing.assert_allclose(only(model.load(y, ops={"twice": doubled}).predict(X)), 2 * X @ KERNEL, rtol=1e-5)


def test_a_custom_layer_sees_masks(version):
    model, ids = start(version, (None, 3), "int32")
    y = model.add("Count", model.add("Embedding", ids, input_dim=3, output_dim=3, mask_zero=True, weights=[KERNEL]))
    loaded = model.load(y, ops={"Count": lambda node: node.masks[0].sum(1)})
    assert only(loaded.predict([[1, 2, 0], [0, 0, 1]])).tolist() == [2, 1]
