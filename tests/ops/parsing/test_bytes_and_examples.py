"""Raw and Base64 bytes, and the forms of parsing Examples other than ParseExampleV2."""

import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from checkpoint_files import encoded
from graphs import run_op, strings
from tailrace import InvalidArgumentError

NONE = strings([])


def listed(results):
    return [each.tolist() for each in results]


def test_base64_is_web_safe():
    plain, padded = [b"", b"a", b"ab", b"\xfb\xff\xfe"], [b"", b"YQ==", b"YWI=", b"-__-"]
    bare = [text.rstrip(b"=") for text in padded]
    assert run_op("EncodeBase64", strings(plain), pad=True).tolist() == padded
    assert run_op("EncodeBase64", strings(plain)).tolist() == bare
    assert run_op("DecodeBase64", strings([padded, bare])).tolist() == [plain, plain]


@pytest.mark.parametrize("text", ["+//+", "Y", "YQ=", "Y=Q=", "YQ==YQ=="])
def test_other_base64_is_refused(text):
    with pytest.raises(InvalidArgumentError):
        run_op("DecodeBase64", [text])


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", "bhiqefd")
def test_raw_numbers(order, code):
    expected = np.array([[1, -2], [3, 100]], code)
    items = strings([struct.pack(f"{order}2{code}", *row) for row in expected.tolist()])
    result = run_op("DecodeRaw", items, out_type=expected.dtype.name, little_endian=order == "<")
    assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("items", [["abc"], ["ab", "abcd"]])
def test_raw_bytes_of_a_wrong_length_are_refused(items):
    with pytest.raises(InvalidArgumentError):
        run_op("DecodeRaw", items, out_type="int16")


def ids(*values):
    return {"int64_list": {"value": values}}


def feature_map(**features):
    return [{"key": key, "value": value} for key, value in features.items()]


def example(**features):
    """On the wire, it is a SequenceExample that has only a context."""
    return encoded("SequenceExample", context={"feature": feature_map(**features)})


TYPES = {"sparse_types": ["int64"], "Tdense": ["int64"], "dense_shapes": [(2,)]}


def test_a_batch_with_a_key_for_each_input():
    batch, attrs = strings([example(tags=ids(4, 5)), example(tags=ids(6), size=ids(1, 2))]), {"Nsparse": 1, **TYPES}
    results = run_op("ParseExample", batch, NONE, b"tags", b"size", np.int64([8, 9]), outputs=4, **attrs)
    assert listed(results) == [[[0, 0], [0, 1], [1, 0]], [4, 5, 6], [2, 2], [[8, 9], [1, 2]]]
    with pytest.raises(InvalidArgumentError, match="size"):
        run_op("ParseExample", batch, NONE, b"tags", b"size", np.int64([]), outputs=4, **attrs)


def test_a_single_example():
    def parsed(**features):
        attrs = {"sparse_keys": ["tags"], "dense_keys": ["size"], "num_sparse": 1, **TYPES}
        return listed(run_op("ParseSingleExample", strings(example(**features)), np.int64([8, 9]), outputs=4, **attrs))

    assert parsed(tags=ids(4, 5)) == [[[0], [1]], [4, 5], [2], [8, 9]]
    assert parsed(size=ids(1, 2)) == [[], [], [0], [1, 2]]
    with pytest.raises(InvalidArgumentError, match="size"):
        parsed(size=ids(1, 2, 3))


def sequence(age, **lists):
    steps = {key: {"feature": [ids(*step) for step in rows]} for key, rows in lists.items()}
    context = {"feature": feature_map(age=ids(age))}
    return encoded("SequenceExample", context=context, feature_lists={"feature_list": feature_map(**steps)})


def parsed_sequences(batch, may_be_missing):
    keys = [NONE, ["age"], NONE, ["sparse"], ["dense"], ["ragged"]]
    kinds = ("sparse", "dense", "ragged_value", "ragged_split")
    attrs = {
        **{f"feature_list_{kind}_types": ["int64"] for kind in kinds},
        **{f"context_{kind}_types": [] for kind in kinds if kind != "dense"},
        **{"Ncontext_sparse": 0, "Tcontext_dense": ["int64"], "context_dense_shapes": [()]},
        **{"Nfeature_list_sparse": 1, "Nfeature_list_dense": 1, "feature_list_dense_shapes": [(2,)]},
    }
    inputs = [strings(batch), NONE, *keys, [may_be_missing], np.int64([])]
    return listed(run_op("ParseSequenceExampleV2", *inputs, outputs=9, **attrs))


def test_sequences_as_sparse_dense_and_ragged():
    batch = [sequence(30, sparse=[[], [1, 2]], dense=[[3, 4], [5, 6]], ragged=[[7], []]), sequence(40, ragged=[[8, 9]])]
    results = parsed_sequences(batch, True)
    assert results[:4] == [[30, 40], [[0, 1, 0], [0, 1, 1]], [1, 2], [2, 2, 2]]
    assert results[4:6] == [[[[3, 4], [5, 6]], [[0, 0], [0, 0]]], [2, 0]]
    assert results[6:] == [[7, 8, 9], [0, 2, 3], [0, 1, 1, 3]]


@pytest.mark.parametrize("lists", [{}, {"dense": [[1, 2], [3]]}])
def test_a_missing_or_uneven_dense_list_is_refused(lists):
    with pytest.raises(InvalidArgumentError, match="dense"):
        parsed_sequences([sequence(30, **lists)], False)
