"""What fuzz/fuzz.py has found, each in its smallest form."""

import numpy as np
import pytest

import tailrace
from checkpoint_files import node
from graphs import Graph, strings
from keras_files import KerasModel
from tailrace.dtypes import TensorSpec
from tailrace.feeds.groups import find_groups


def test_a_placeholder_whose_shape_is_text():
    g = Graph()
    with pytest.raises(tailrace.ModelFormatError, match=r"'x'.*shape"):
        g.Neg(g.placeholder("x", shape="ab"), name="y")
        g.load().execute({"x": 1}, "y")


def test_a_constant_whose_value_is_text():
    model = tailrace.load({"g.pbtxt": node("c", "Const", value='s: "text"').encode()})
    with pytest.raises(tailrace.ModelFormatError, match=r"'c'.*not a tensor"):
        model.weights["c"]


def test_folding_weights_that_overflow_warns_of_nothing():
    g, big, tiny = Graph(), np.float32([3e38]), np.float32([1e-30])
    product = g.Conv2D(g.placeholder("x"), np.ones((1, 1, 1, 1), np.float32), strides=[1] * 4, padding="SAME")
    y = g.FusedBatchNormV3(product, big, tiny, tiny, tiny, epsilon=1e-5, is_training=False)
    assert not np.isfinite(g.load().execute({"x": np.ones((1, 1, 1, 1))}, y))


@pytest.mark.parametrize(
    "build",
    [
        lambda g, texts, long: g.DecodePaddedRaw(texts, 1 << 16, out_type="uint8"),
        lambda g, texts, long: g.ReduceJoin(texts, 0, separator=long),
        lambda g, texts, long: g.UnsortedSegmentJoin(texts, [0] * 100, 1, separator=long),
        lambda g, texts, long: g.StaticRegexReplace(texts, pattern="a|b", rewrite=long),
    ],
)
def test_strings_that_ops_make_count_against_the_limit(build):
    g = Graph()
    output = build(g, strings(["a"] * 100), "-" * (1 << 16))
    with pytest.raises(tailrace.LimitError):
        g.load(limits=tailrace.Limits(max_bytes=1 << 20)).execute({}, output)
    assert g.load().execute({}, output).size


def test_a_bad_escape_where_warnings_are_errors():
    with pytest.raises(tailrace.ModelFormatError, match="escape"):
        tailrace.load({"g.pbtxt": node("a\\-b", "NoOp").encode()})


@pytest.mark.parametrize("key", ["0", "indices"])
def test_an_input_that_is_named_like_a_part_of_a_composite(key):
    assert find_groups({key: TensorSpec(np.dtype("int64"), (None,))}) == {}


def test_an_hdf5_heap_whose_free_space_has_no_size():
    keras = KerasModel()
    data = bytearray(keras.h5(keras.add("ReLU", keras.input("x", [None, 2]))))
    first_item = data.index(b"GCOL") + 16
    data[first_item : first_item + 16] = bytes(16)
    with pytest.raises(tailrace.ModelFormatError, match=r"damaged.*heap"):
        tailrace.load(bytes(data))
