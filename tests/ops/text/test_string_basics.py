"""Measuring, cutting, formatting, parsing and transcoding strings."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from graphs import run_op, strings
from tailrace import InvalidArgumentError

UTF8 = {"input_encoding": "UTF-8"}


@pytest.mark.parametrize(("unit", "expected"), [("BYTE", [0, 2, 10]), ("UTF8_CHAR", [0, 2, 4])])
def test_length(unit, expected):
    assert_array_equal(run_op("StringLength", ["", "ab", "aé€😀"], unit=unit), np.int32(expected), strict=True)


def test_strip_takes_only_ascii_spaces():
    result = run_op("StringStrip", [" \t\r\n\v\fa b ", "  ", "\xa0a\x1f"])
    assert result.tolist() == [b"a b", b"", "\xa0a\x1f".encode()]


@pytest.mark.parametrize(
    ("start", "length", "unit", "expected"),
    [
        (1, 2, "BYTE", ["el", "é"]),
        (1, 2, "UTF8_CHAR", ["el", "é€"]),
        (-2, 9, "UTF8_CHAR", ["lo", "é€"]),
        (3, -1, "BYTE", ["lo", "€"]),
        ([5, 0], [1, 1], "BYTE", ["", "a"]),
        ([[0], [1]], [[1], [1]], "UTF8_CHAR", [["h", "a"], ["e", "é"]]),
    ],
)
def test_substr(start, length, unit, expected):
    assert run_op("Substr", ["hello", "aé€"], start, length, unit=unit).tolist() == strings(expected).tolist()


def test_the_early_hash_gives_tensorflows_buckets():
    result = run_op("StringToHashBucket", ["", "a", "tailrace", "a longer string than 8"], num_buckets=1000003)
    assert result.tolist() == [598820, 789371, 3525, 358923]


def test_a_static_pattern_must_match_all():
    result = run_op("StaticRegexFullMatch", [["ab", "abé"], ["abc!", "xab"]], pattern="ab.?")
    assert result.tolist() == [[True, True], [False, False]]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (
            [" 1.5 ", "-2e3", ".5", "0x10", "-inf", "NaN", "1e99"],
            np.float32([1.5, -2e3, 0.5, 16, -np.inf, np.nan, np.inf]),
        ),
        (["0.1", "1e99"], np.float64([0.1, 1e99])),
        (["-2147483648", " 007 "], np.int32([-(2**31), 7])),
        (["9223372036854775807"], np.int64([2**63 - 1])),
    ],
)
def test_to_number(texts, expected):
    assert_array_equal(run_op("StringToNumber", texts, out_type=expected.dtype.name), expected, strict=True)


@pytest.mark.parametrize(
    ("x", "summarize", "expected"),
    [
        (np.float32([1.5, 1 / 3, 1e10, np.nan]), -1, b"[1.5 0.333333343 1e+10 nan]"),
        (np.float64([0.1, 1 / 3]), -1, b"[0.1 0.33333333333333331]"),
        (np.float16([0.1]), -1, b"[0.0999755859]"),
        (np.array([True, False]), -1, b"[1 0]"),
        (np.arange(9).reshape(3, 3), 1, b"[[0 ... 2]\n ...\n [6 ... 8]]"),
        (np.arange(4).reshape(2, 1, 2), 3, b"[[[0 1]]\n\n [[2 3]]]"),
        (np.arange(4), 0, b"[ ...]"),
        (np.zeros((2, 0)), 3, b"[\n ...]"),
        (strings(['a"\n\\é', b"\xff\x01'"]), 3, b'["a\\"\\n\\\\\xc3\xa9" "\xff\\001\\\'"]'),
        (strings("word"), 3, b'"word"'),
    ],
)
def test_format(x, summarize, expected):
    assert run_op("StringFormat", x, summarize=summarize).item() == expected


def test_format_fills_placeholders_in_order():
    assert run_op("StringFormat", 1, [2, 3], template="{} of {}%s", placeholder="{}").item() == b"1 of [2 3]%s"


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ("replace", [[0, 3, 3, 6], [97, 0x20AC, 98, 99, 0xFFFD, 100], [0, 1, 4, 0, 1, 2]]),
        ("ignore", [[0, 3, 3, 5], [97, 0x20AC, 98, 99, 100], [0, 1, 4, 0, 2]]),
    ],
)
def test_decode_with_offsets(errors, expected):
    results = run_op("UnicodeDecodeWithOffsets", strings(["a€b", "", b"c\xffd"]), errors=errors, outputs=3, **UTF8)
    assert [each.tolist() for each in results] == expected


@pytest.mark.parametrize("source", ["UTF-8", "UTF-16-BE", "UTF-32-BE"])
@pytest.mark.parametrize("target", ["UTF-8", "UTF-16-BE", "UTF-32-BE"])
def test_transcode(source, target):
    text = "aé€😀"
    result = run_op("UnicodeTranscode", strings([text.encode(source)]), input_encoding=source, output_encoding=target)
    assert result.tolist() == [text.encode(target)]


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [({}, b"a?\x01"), ({"errors": "ignore"}, b"a\x01"), ({"replace_control_characters": True}, b"a??")],
)
def test_transcode_damaged_text(attrs, expected):
    attrs = {"output_encoding": "UTF-8", "replacement_char": ord("?"), **UTF8, **attrs}
    assert run_op("UnicodeTranscode", strings([b"a\xff\x01"]), **attrs).tolist() == [expected]


@pytest.mark.parametrize(
    ("op", "operands", "attrs"),
    [
        ("Substr", [["ab"], 3, 1], {}),
        ("Substr", [["é"], -2, 1], {"unit": "UTF8_CHAR"}),
        ("StaticRegexFullMatch", [["a"]], {"pattern": "("}),
        ("StringFormat", [1], {"template": "%s %s"}),
        ("StringToNumber", [["1x"]], {}),
        ("StringToNumber", [[""]], {}),
        ("StringToNumber", [["1.0"]], {"out_type": "int32"}),
        ("StringToNumber", [["2147483648"]], {"out_type": "int32"}),
        ("UnicodeTranscode", [strings([b"\xff"])], {"errors": "strict", "output_encoding": "UTF-8", **UTF8}),
    ],
)
def test_refusals(op, operands, attrs):
    with pytest.raises(InvalidArgumentError):
        run_op(op, *operands, **attrs)
