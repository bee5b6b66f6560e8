"""Normal forms, case and scripts. Python is the oracle for characters that every Unicode since 13 treats alike."""

import random
import unicodedata

import numpy as np
import pytest

import tailrace
from graphs import run_op

POOL = "aAeEΣ\u03c3 .'İßǅ\u0301\u0323\u0308\u0327\u0334각가\u1100\u1161\u11a8éệﬁ㈱ｶﾞ\u0f73\u0344\u09c7\u09be\u212b"
CHOOSE = random.Random(0)
TEXTS = ["".join(CHOOSE.choices(POOL, k=CHOOSE.randrange(9))) for _ in range(2000)]


def decoded(array):
    return [item.decode() for item in array.tolist()]


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "nfkd"])
def test_normal_forms(form):
    expected = [unicodedata.normalize(form.upper(), text) for text in TEXTS]
    assert decoded(run_op("NormalizeUTF8", TEXTS, normalization_form=form)) == expected


@pytest.mark.parametrize(("op", "change"), [("StringLower", str.lower), ("StringUpper", str.upper)])
def test_case(op, change):
    assert decoded(run_op(op, TEXTS, encoding="utf-8")) == list(map(change, TEXTS))


def test_each_op_has_the_unicode_of_its_library():
    """U+A7CB came with Unicode 16, which TensorFlow Text has and TensorFlow has not."""
    assert decoded(run_op("CaseFoldUTF8", ["\ua7cb"])) == ["\u0264"]
    assert decoded(run_op("StringLower", ["\ua7cb"], encoding="utf-8")) == ["\ua7cb"]


def test_folding_drops_ignorables_and_keeps_broken_bytes():
    text = np.array([["Straße \uff21E\u00ad\u0301".encode(), b"A\xe2\x82B\xff", b""]], object)
    assert run_op("CaseFoldUTF8", text).tolist() == [["strasse aé".encode(), b"a\xe2\x82b\xff", b""]]


def test_an_unknown_form_is_refused():
    with pytest.raises(tailrace.InvalidArgumentError, match="form"):
        run_op("NormalizeUTF8", ["a"], normalization_form="NFX")


def test_source_offsets():
    _, maps = run_op("NormalizeUTF8WithOffsetsMap", ["aﬁé", ""], normalization_form="NFKC", outputs=2)
    found = run_op("FindSourceOffsets", maps, np.array([-1, 0, 1, 2, 3, 4, 5, 9, 1]), np.array([0, 8, 9]))
    assert found.tolist() == [0, 0, 1, 4, 4, 5, 6, 6, 0]
    with pytest.raises(tailrace.InvalidArgumentError, match="map"):
        run_op("FindSourceOffsets", maps[:1], np.array([0, 0]), np.array([0, 1, 2]))


def test_scripts():
    points = np.array([[ord("a"), ord("я"), ord("日")], [ord(" "), -1, 0x110000]], np.int32)
    assert run_op("UnicodeScript", points).tolist() == [[25, 8, 17], [0, -1, -1]]
