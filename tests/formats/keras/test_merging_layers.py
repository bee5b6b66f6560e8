import numpy as np
import pytest

from keras_files import KerasModel, run_layer

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 2, 4, 3)).astype(np.float32)


@pytest.mark.parametrize(
    ("kind", "function"),
    [
        ("Add", np.add),
        ("Subtract", np.subtract),
        ("Multiply", np.multiply),
        ("Maximum", np.maximum),
        ("Minimum", np.minimum),
        ("Average", lambda a, b: (a + b) / 2),
    ],
)
def test_a_lower_rank_gets_axes_after_the_batch(kind, function):
    np.testing.assert_allclose(run_layer(kind, A, B[:, 0]), function(A, B[:, :1]), rtol=1e-6)


def test_dot():
    np.testing.assert_allclose(run_layer("Dot", A, B, axes=1), A.transpose(0, 2, 1) @ B, atol=1e-5)
    np.testing.assert_allclose(run_layer("Dot", A[:, 0], 3 * A[:, 0], axes=-1, normalize=True), [[1], [1]], rtol=1e-5)


@pytest.mark.parametrize(("version", "expected"), [("2.15.0", 15), ("3.16.0", (15 + 2 + 7) / 3)])
def test_each_major_joins_masks_its_own_way(version, expected):
    model = KerasModel(version)
    masked = [model.add("Masking", model.input(name, (None, 4, 1))) for name in "ab"]
    y = model.add("GlobalAveragePooling1D", model.add("Multiply", masked))
    feeds = {"a": np.float32([3, 2, 0, 0]).reshape(1, 4, 1), "b": np.float32([5, 0, 7, 0]).reshape(1, 4, 1)}
    (result,) = model.load(y).predict(feeds).values()
    np.testing.assert_allclose(result, [[expected]], rtol=1e-6)


def test_dropout_is_random_only_where_the_call_states_training():
    ones = np.ones((100, 100), np.float32)
    np.testing.assert_array_equal(run_layer("Dropout", ones, rate=0.75), ones)
    dropped = run_layer("Dropout", ones, rate=0.75, kwargs={"training": True})
    assert set(dropped.flat) == {0, 4}
    assert 0.85 < dropped.mean() < 1.15


def test_a_first_argument_that_is_given_by_keyword_brings_its_mask():
    model = KerasModel()
    masked = model.add("Masking", model.input("x", (None, 3, 1)))
    y = model.add("GlobalAveragePooling1D", kwargs={"inputs": masked})
    (result,) = model.load(y).predict(np.float32([[[2], [4], [0]]])).values()
    assert result.tolist() == [[3]]
