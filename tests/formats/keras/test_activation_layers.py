import math

import numpy as np
import pytest

import tailrace
from keras_files import KerasModel, run_layer

X = np.linspace(-7, 7, 60, dtype=np.float32).reshape(2, 5, 6)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


FORMULAS = {
    "celu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "exponential": np.exp,
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2,
    "gelu_new": lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "glu": lambda x: x[..., :3] * sigmoid(x[..., 3:]),
    "hard_shrink": lambda x: x * (abs(x) > 0.5),
    "hard_sigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "hard_silu": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "hard_tanh": lambda x: np.clip(x, -1, 1),
    "leaky_relu": lambda x: np.maximum(x, 0.2 * x),
    "log_sigmoid": lambda x: np.log(sigmoid(x)),
    "log_softmax": lambda x: np.log(softmax(x)),
    "mish": lambda x: x * np.tanh(np.log1p(np.exp(x))),
    "relu6": lambda x: np.clip(x, 0, 6),
    "soft_shrink": lambda x: np.sign(x) * np.maximum(abs(x) - 0.5, 0),
    "sparse_plus": lambda x: np.select([x <= -1, x < 1], [0, (x + 1) ** 2 / 4], x),
    "sparse_sigmoid": lambda x: np.clip((x + 1) / 2, 0, 1),
    "squareplus": lambda x: (x + np.hypot(x, 2)) / 2,
    "swish": lambda x: x * sigmoid(x),
    "tanh_shrink": lambda x: x - np.tanh(x),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_named_activation(name):
    np.testing.assert_allclose(run_layer("Activation", X, activation=name), FORMULAS[name](X), rtol=1e-5, atol=2e-6)


def test_hard_sigmoid_is_steeper_in_keras_2():
    y = run_layer("Activation", X, version="2.15.0", activation="hard_sigmoid")
    np.testing.assert_allclose(y, np.clip(0.2 * X + 0.5, 0, 1), atol=1e-6)


def test_sparsemax():
    y = run_layer("Activation", np.float32([[1, 0.5, -1], [0, 3, 0]]), activation="sparsemax")
    np.testing.assert_allclose(y, [[0.75, 0.25, 0], [0, 1, 0]])


def test_an_activation_saved_as_a_function_or_a_layer():
    function = {"module": "builtins", "class_name": "function", "config": "relu6"}
    np.testing.assert_array_equal(run_layer("Activation", X, activation=function), np.clip(X, 0, 6))
    inner = {"class_name": "ReLU", "config": {"name": "inner", "trainable": True, "max_value": 2}}
    np.testing.assert_array_equal(run_layer("Activation", X, activation=inner), np.clip(X, 0, 2))


def test_an_unknown_activation_is_named():
    with pytest.raises(tailrace.TailraceError, match="wiggle"):
        run_layer("Activation", X, activation="wiggle")


@pytest.mark.parametrize("top", [None, 0.0, 2.5, 6.0])
@pytest.mark.parametrize(("slope", "threshold"), [(0, 0), (0.25, 0), (0, 1), (0.25, 1)])
def test_relu(top, slope, threshold):
    y = run_layer("ReLU", X, max_value=top, negative_slope=slope, threshold=threshold)
    np.testing.assert_allclose(y, np.where(threshold < X, np.clip(X, 0, top), slope * (X - threshold)), atol=1e-6)


def test_relu_of_keras_2_2():
    y = run_layer("ReLU", X, version="2.2.2", max_value={"type": "ndarray", "value": 6.0})
    np.testing.assert_array_equal(y, np.clip(X, 0, 6))


def test_layers_with_a_parameter(rng):
    slopes = rng.standard_normal((1, 6), np.float32)
    np.testing.assert_allclose(run_layer("PReLU", X, shared_axes=[1], weights=[slopes]), np.where(X > 0, X, slopes * X))
    np.testing.assert_allclose(run_layer("ELU", X, alpha=0.5), np.where(X > 0, X, np.expm1(X) / 2), atol=1e-6)
    np.testing.assert_allclose(run_layer("LeakyReLU", X, version="2.15.0", alpha=0.5), np.maximum(X, X / 2))
    np.testing.assert_array_equal(run_layer("ThresholdedReLU", X, theta=2.0), X * (X > 2))


@pytest.mark.parametrize("axis", [(1,), (-1,), (1, 2)])
def test_softmax(axis):
    np.testing.assert_allclose(run_layer("Softmax", X, axis=list(axis)), softmax(X, axis), atol=1e-6)


@pytest.mark.parametrize(("version", "hidden_row"), [("2.15.0", 0.5), ("3.16.0", 0)])
def test_masked_softmax(version, hidden_row):
    model = KerasModel(version)
    y = model.add("Softmax", model.input("x", (None, 2)), kwargs={"mask": model.input("mask", (None, 2), "bool")})
    feeds = {"x": np.float32([[1, 2], [1, 2]]), "mask": np.array([[True, False], [False, False]])}
    (result,) = model.load(y).predict(feeds).values()
    np.testing.assert_allclose(result, [[1, 0], [hidden_row, hidden_row]])
