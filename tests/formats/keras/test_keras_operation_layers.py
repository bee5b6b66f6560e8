import numpy as np
import pytest

import tailrace
from keras_files import KerasModel

random = np.random.default_rng(0)
X, Y = random.normal(size=(2, 2, 3, 4)).astype(np.float32)
I = random.integers(-3, 4, (2, 3, 4), np.int32)  # noqa: E741
BYTES = random.integers(0, 256, (2, 4, 6, 3), np.uint8)
ALL = {"class_name": "__slice__", "config": {"start": None, "stop": None, "step": None}}


class Fed:
    """Makes an input of the model for each array among the arguments."""

    def __init__(self, version):
        self.model, self.feeds = KerasModel(version), {}

    def __call__(self, value):
        if isinstance(value, list):
            return [self(item) for item in value]
        if not isinstance(value, np.ndarray):
            return value
        name = f"x{len(self.feeds)}"
        self.feeds[name] = value
        return self.model.input(name, (None, *value.shape[1:]), value.dtype.name)

    def run(self, output):
        (result,) = self.model.load(output).predict(self.feeds).values()
        return result


def keras_op(kind, *args, **config):
    fed = Fed("3.16.0")
    output = fed.model.add(kind, *fed(list(args)))
    fed.model.layers[-1] |= {"module": "keras.src.ops.numpy", "config": {"name": "op", **config}}
    return fed.run(output)


def tf_function(function, first, **kwargs):
    fed = Fed("2.15.0")
    kwargs = {key: fed(value) for key, value in kwargs.items()}
    return fed.run(fed.model.add("TFOpLambda", fed(first), kwargs=kwargs, function=function))


def check(result, expected):
    np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("kind", "args", "config", "expected"),
    [
        ("Subtract", [2, X], {}, 2 - X),
        ("Mod", [I, 2], {}, I % 2),
        ("NotEqual", [I, 0], {}, I != 0),
        ("Logaddexp", [X, Y], {}, np.logaddexp(X, Y)),
        ("Clip", [X], {"x_min": -1, "x_max": 0.5}, X.clip(-1, 0.5)),
        ("Where", [I, X, 0.5], {}, np.where(I, X, np.float32(0.5))),
        ("Any", [I], {"axis": -1}, I.any(-1)),
        ("Std", [X], {"axis": [1, 2], "keepdims": True}, X.std((1, 2), keepdims=True)),
        ("Argmax", [X], {"axis": None}, np.int32(X.argmax())),
        ("Cumsum", [X], {"axis": None}, X.cumsum()),
        ("Norm", [X], {"ord": 1, "axis": [1, 2]}, np.linalg.norm(X, 1, (1, 2))),
        ("Median", [X], {"axis": -1}, np.median(X, -1)),
        ("Sort", [I], {"axis": 1}, np.sort(I, 1)),
        ("GetItem", [X, [ALL, None, -1]], {}, X[:, None, -1]),
        ("Take", [X, [0, -1]], {"axis": 2}, X[..., [0, -1]]),
        ("TakeAlongAxis", [X, I], {"axis": 2}, np.take_along_axis(X, I, 2)),
        ("Moveaxis", [X], {"source": 0, "destination": -1}, np.moveaxis(X, 0, -1)),
        ("Repeat", [X], {"repeats": [1, 0, 2], "axis": 1}, X.repeat([1, 0, 2], 1)),
        ("Repeat", [X], {"repeats": 2, "axis": 0}, X.repeat(2, 0)),
        ("Tile", [X], {"repeats": [2, 1, 1, 2]}, np.tile(X, (2, 1, 1, 2))),
        ("Rot90", [X], {"k": 3, "axes": [1, 2]}, np.rot90(X, 3, (1, 2))),
        ("Triu", [X], {"k": 1}, np.triu(X, 1)),
        ("Tensordot", [X, Y], {"axes": [[0, 2], [0, 2]]}, np.tensordot(X, Y, ([0, 2], [0, 2]))),
        ("Einsum", [X, Y, X], {"subscripts": "bij,bkj,bkl->bil"}, X @ Y.transpose(0, 2, 1) @ X),
        ("Softmax", [X], {"axis": 1}, np.exp(X) / np.exp(X).sum(1, keepdims=True)),
        ("MaxPool", [X], {"pool_size": 3}, X.max(1, keepdims=True)),
        ("CropImages", [BYTES], {"top_cropping": 1, "right_cropping": 2, "target_height": 2, "target_width": 3},
         BYTES[:, 1:3, 1:4]),
    ],
)  # fmt: skip
def test_an_op_of_keras_3_agrees_with_numpy(kind, args, config, expected):
    check(keras_op(kind, *args, **config), expected)


@pytest.mark.parametrize(
    ("left", "right", "dtype"),
    [
        ("uint8", 2, "uint8"),
        ("uint8", 0.5, "float32"),
        ("float16", 0.5, "float16"),
        ("bool", 2, "int32"),
        ("uint8", "int8", "int16"),
        ("int32", "float16", "float16"),
        ("uint32", "int32", "int32"),
        ("int64", "int32", "int64"),
    ],
)
def test_keras_3_promotes_dtypes(left, right, dtype):
    left = np.array([0, 1, 3]).astype(left)
    right = np.array([1, 2, 3]).astype(right) if isinstance(right, str) else right
    check(keras_op("Multiply", left, right), (left.astype(float) * right).astype(dtype))


@pytest.mark.parametrize(
    ("function", "first", "kwargs", "expected"),
    [
        ("__operators__.add", X, {"y": [1, 2, 3, 4], "name": None}, X + np.float32([1, 2, 3, 4])),
        ("math.truediv", I, {"y": 2}, I / 2),
        ("compat.v1.math.reduce_sum", X, {"reduction_indices": 1, "keep_dims": True}, X.sum(1, keepdims=True)),
        ("math.argmax", X, {}, X.argmax(0)),
        ("compat.v1.transpose", X, {"perm": [0, 2, 1], "conjugate": False}, X.transpose(0, 2, 1)),
        ("concat", [X, Y], {"axis": 1}, np.concatenate([X, Y], 1)),
        ("__operators__.getitem", X, {"slice_spec": {"start": 1, "stop": None, "step": None}}, X[1:]),
        ("compat.v1.gather", X, {"indices": abs(I), "batch_dims": 2}, np.take_along_axis(X, abs(I), 2)),
        ("linalg.matmul", X, {"b": Y, "transpose_b": True}, X @ Y.transpose(0, 2, 1)),
        ("image.resize", BYTES, {"size": [8, 6], "method": "nearest"}, BYTES.repeat(2, 1)),
        ("signal.rfft", X, {"fft_length": [8]}, np.fft.rfft(X, 8).astype(np.complex64)),
        ("signal.frame", X, {"frame_length": 2, "frame_step": 2}, X.reshape(2, 3, 2, 2)),
    ],
)
def test_a_function_of_tensorflow_agrees_with_numpy(function, first, kwargs, expected):
    check(tf_function(function, first, **kwargs), expected)


def test_a_single_node_takes_its_constants_in_its_own_dtype():
    fed = Fed("2.3.0")
    node = {"op": "Sub", "attr": {"T": {"type": "DT_DOUBLE"}}}
    output = fed.model.add("TensorFlowOpLayer", fed(X.astype(float)), node_def=node, constants={"0": 0.1})
    check(fed.run(output), 0.1 - X.astype(float))


def test_an_unknown_function_is_named():
    with pytest.raises(tailrace.TailraceError, match=r"tf\.linalg\.tridiagonal_solve"):
        tf_function("linalg.tridiagonal_solve", X)


def test_what_comes_from_singular_values():
    np.testing.assert_allclose(keras_op("Pinv", X), np.linalg.pinv(X), atol=1e-5)
    np.testing.assert_allclose(keras_op("Norm", X, ord="nuc", axis=[1, 2]), np.linalg.norm(X, "nuc", (1, 2)), 1e-5)
    assert keras_op("MatrixRank", X[:, [0, 1, 1]]).tolist() == [2, 2]


def test_a_special_function():
    np.testing.assert_allclose(keras_op("I0", X), np.i0(X), 1e-5)


def test_the_ctc_loss_of_one_step_is_the_cross_entropy():
    ones = np.ones(2, np.int32)
    losses = keras_op("CTCLoss", np.full((2, 1), 3, np.int32), X, ones, ones)
    np.testing.assert_allclose(losses, np.log(np.exp(X[:, 0]).sum(1)) - X[:, 0, 3], 1e-5)


def test_an_unknown_argument_is_refused():
    with pytest.raises(tailrace.ModelFormatError, match="the argument 'sideways'"):
        keras_op("Sum", X, sideways=True)


@pytest.mark.parametrize("function", ["einsum", "__operators__.eq"])
def test_a_call_that_keras_2_saved_without_its_operands_is_explained(function):
    with pytest.raises(tailrace.ModelFormatError, match="without all the operands"):
        tf_function(function, X)


def test_bad_indices_are_ignored_on_request():
    x, options = np.float32([1, 2]), {"indices": np.int32([[1], [5]]), "bad_indices_policy": "IGNORE"}
    assert tf_function("gather_nd", x, **options).tolist() == [2, 0]
    assert tf_function("tensor_scatter_nd_add", x, updates=x, **options).tolist() == [1, 3]
    assert tf_function("tensor_scatter_nd_update", x, updates=x, **options).tolist() == [1, 1]
    indices = options.pop("indices")
    assert tf_function("scatter_nd", indices, updates=x, shape=[3], **options).tolist() == [0, 1, 0]
