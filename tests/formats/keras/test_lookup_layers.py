"""The expected values are those of Keras 3.16 and tf_keras 2.21."""

import io
import json

import h5py
import numpy as np
import pytest

import tailrace
from keras_files import KerasModel, run_layer

WORDS = np.array([["a", "", "zz"], ["é", "b", "b"], ["q", "[UNK]", "c"]], object)
NUMBERS = np.array([[3, 0, -7], [5, 5, -1], [99, 12, 3]])
TEXTS = np.array([["The cat, the  DOG! é\\x"], [""], ["É dog\tcat a"]], object)
STRINGS = {"vocabulary": ["b", "a", "é"], "oov_token": "[UNK]"}
INTEGERS = {"vocabulary": [5, 3, 12], "oov_token": -1}
BUCKETS = {"mask_token": "", "num_oov_indices": 3}


@pytest.mark.parametrize("version", ["2.15.0", "3.16.0"])
@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, [[2, 0, 0], [3, 1, 1], [0, 0, 0]]),
        (BUCKETS, [[5, 0, 2], [6, 4, 4], [3, 1, 2]]),
        ({"num_oov_indices": 4, "salt": 3}, [[5, 0, 0], [6, 4, 4], [1, 2, 2]]),
        ({"output_mode": "binary"}, [[1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 0, 0]]),
        (
            {**BUCKETS, "output_mode": "count", "max_tokens": 7, "pad_to_max_tokens": True},
            [[0, 1, 0, 0, 1, 0, 0], [0, 0, 0, 2, 0, 1, 0], [1, 1, 1, 0, 0, 0, 0]],
        ),
    ],
)
def test_string_lookup(version, config, expected):
    assert run_layer("StringLookup", WORDS, version=version, **STRINGS, **config).tolist() == expected


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"mask_token": 0, "num_oov_indices": 3}, [[5, 0, 3], [4, 4, 3], [1, 6, 5]]),
        ({"num_oov_indices": 4, "salt": 3, "oov_method": "farmhash"}, [[5, 2, 1], [4, 4, 0], [1, 6, 5]]),
        ({"invert": True, "mask_token": 0}, [[3, 0, -1], [-1, -1, -1], [-1, -1, 3]]),
    ],
)
def test_integer_lookup(config, expected):
    assert run_layer("IntegerLookup", NUMBERS, **INTEGERS, **config).tolist() == expected


def test_the_earliest_names_of_integer_lookup():
    config = {"vocabulary": [5, 3, 12], "max_values": None, "mask_value": 0, "oov_value": -1}
    assert run_layer("IntegerLookup", NUMBERS[:1], version="2.4.0", **config).tolist() == [[3, 0, 1]]


def test_one_hot_drops_the_mask_token():
    y = run_layer("StringLookup", WORDS[:2, 1:2], **STRINGS, mask_token="", output_mode="one_hot")
    assert y.tolist() == [[0, 0, 0, 0], [0, 1, 0, 0]]


@pytest.mark.parametrize(("version", "stored"), [("2.15.0", [np.float32([1.5, 0.5, 1, 3])]), ("3.16.0", [])])
def test_tf_idf(version, stored):
    config = {"output_mode": "tf_idf", "idf_weights": [0.5, 1, 3], "weights": stored}
    y = run_layer("StringLookup", WORDS, version=version, **STRINGS, **config)
    assert y.tolist() == [[3, 0, 1, 0], [0, 1, 0, 3], [4.5, 0, 0, 0]]


def test_an_unknown_value_without_a_bucket_is_an_error():
    assert run_layer("StringLookup", WORDS[1:2], **STRINGS, num_oov_indices=0).tolist() == [[2, 0, 0]]
    with pytest.raises(tailrace.TailraceError, match="not in the vocabulary"):
        run_layer("StringLookup", WORDS, **STRINGS, num_oov_indices=0)


def look_up_in_asset(data, size):
    model = KerasModel()
    words = model.input("x", (None,), "string")
    output = model.add("StringLookup", words, vocabulary=None, vocabulary_size=size, oov_token="[UNK]")
    weights = io.BytesIO()
    with h5py.File(weights, "w") as root:
        root.create_group("vars")
        root.create_group("layers/string_lookup/vars")
    files = {
        "config.json": json.dumps(model.config(output)).encode(),
        "metadata.json": b'{"keras_version": "3.16.0"}',
        "model.weights.h5": weights.getvalue(),
        "assets/layers/string_lookup/vocabulary.txt": data,
    }
    (ids,) = tailrace.load(files).predict({"x": np.array(["é", "a", "", "z"], object)}).values()
    return ids.tolist()


@pytest.mark.parametrize("text", ["[UNK]\na\né", "[UNK]\na\né\n", "[UNK]\r\na\r\né\r\n", "\ufeff[UNK]\na\né"])
def test_a_vocabulary_file_as_any_system_writes_it(text):
    assert look_up_in_asset(text.encode(), 3) == [2, 1, 0, 0]


def test_a_vocabulary_file_with_the_empty_token():
    assert look_up_in_asset("[UNK]\na\n\né".encode(), 4) == [3, 1, 2, 0]
    assert look_up_in_asset("[UNK]\na\né\n".encode(), 4) == [2, 1, 3, 0]


@pytest.mark.parametrize(
    ("data", "cause"),
    [("[UNK]\na\né".encode("cp1252"), "not UTF-8"), (b"[UNK]\na\nb\nc", "line break"), (b"[UNK]\na\na", "repeats")],
)
def test_a_damaged_vocabulary_file_is_refused(data, cause):
    with pytest.raises(tailrace.ModelFormatError, match=cause):
        look_up_in_asset(data, 3)


def test_a_vocabulary_outside_the_model_is_not_read(tmp_path):
    (tmp_path / "words.txt").write_text("a\n")
    with pytest.raises(tailrace.ModelFormatError, match="not part of the model"):
        run_layer("StringLookup", WORDS, vocabulary=str(tmp_path / "words.txt"), oov_token="[UNK]")


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, [[3, 2, 3, 1, 1], [0, 0, 0, 0, 0], [1, 1, 2, 1, 0]]),
        ({"standardize": "strip_punctuation", "output_sequence_length": 2}, [[1, 2], [0, 0], [1, 1]]),
        ({"ngrams": [2], "output_mode": "count"}, [[3, 0, 0, 1], [0, 0, 0, 0], [3, 0, 0, 0]]),
        ({"split": None}, [[1], [0], [1]]),
    ],
)
def test_text_vectorization(config, expected):
    assert run_layer("TextVectorization", TEXTS, vocabulary=["cat", "the", "the cat"], **config).tolist() == expected


def test_text_split_into_characters():
    y = run_layer("TextVectorization", np.array(["Aé z", "é"], object), vocabulary=["é", "a"], split="character")
    assert y.tolist() == [[3, 2, 1, 1], [2, 0, 0, 0]]


def test_a_python_function_for_text_is_refused():
    with pytest.raises(tailrace.ModelFormatError, match="Python function 'clean'"):
        run_layer("TextVectorization", TEXTS, standardize={"class_name": "function", "config": "clean"})


def test_hashing():
    assert run_layer("Hashing", WORDS, num_bins=5, mask_value="").tolist() == [[4, 0, 3], [2, 3, 3], [2, 1, 1]]
    assert run_layer("Hashing", NUMBERS, num_bins=5, mask_value=0, salt=7).tolist() == [[2, 0, 1], [2, 2, 2], [1, 4, 2]]


def test_crossing():
    assert run_layer("HashedCrossing", WORDS[:, 0], NUMBERS[:, 0], num_bins=9).tolist() == [2, 0, 2]
    crossed = run_layer("CategoryCrossing", WORDS[:1, :1], NUMBERS[:1, :2], version="2.4.0")
    assert crossed.tolist() == [[b"a_X_3", b"a_X_0"]]


def test_category_encoding():
    ids = np.array([[0, 2, 2], [1, 3, 1]])
    assert run_layer("CategoryEncoding", ids, num_tokens=3, output_mode="count").tolist() == [[1, 0, 2], [0, 2, 0]]
    with pytest.raises(tailrace.TailraceError, match="less than num_tokens"):
        run_layer("CategoryEncoding", ids, version="2.15.0", num_tokens=3)


@pytest.mark.parametrize(
    "config",
    [
        {"bin_boundaries": [1, 2]},
        {"num_bins": 3, "weights": [np.float32([[0.5, 1, 1.5, 2, 2.5, 3], [1] * 6])]},
        {"num_bins": 9, "weights": [np.float32([[1, 2, 3], [1] * 3])]},
    ],
)
def test_discretization(config):
    x = np.float32([[0.9, 1, 1.9, 2, 7]])
    assert run_layer("Discretization", x, version="2.15.0", **config).tolist() == [[0, 1, 1, 2, 2]]
