"""TensorFlow Text's splitters, WordPiece, n-grams, trimmer and sentence breaker."""

import numpy as np
import pytest

import tailrace
from graphs import Graph, run_op


def lists(op, *inputs, outputs, **attrs):
    return [result.tolist() for result in run_op(op, *inputs, outputs=outputs, **attrs)]


def wordpiece(words, **attrs):
    graph, pieces = Graph(), np.array([b"un", b"una", b"##b", b"##ble", b"##a"], object)
    table = graph.node("MutableHashTableV2", key_dtype="string", value_dtype="int64")
    fill = graph.node("LookupTableInsertV2", table, graph.const(pieces), graph.const(np.arange(5)))
    defaults = {"suffix_indicator": "##", "max_bytes_per_word": 8, "use_unknown_token": True, "unknown_token": "?"}
    node = graph.node(
        "WordpieceTokenizeWithOffsets", graph.placeholder("x", "string"), table, f"^{fill}", **defaults | attrs
    )
    return [result.tolist() for result in graph.load().execute({"x": words}, [f"{node}:{i}" for i in range(4)])]


def test_wordpiece_takes_the_longest_piece():
    assert wordpiece(["unable", "", "unx", "unaaaaaaa"]) == [
        [b"una", b"##ble", b"?", b"?"],
        [2, 0, 1, 1],
        [0, 3, 0, 0],
        [3, 6, 3, 1],
    ]


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        ({"use_unknown_token": False}, ["unaé"]),
        ({"split_unknown_characters": True}, ["una", "##?"]),
        (
            {"split_unknown_characters": True, "use_unknown_token": False, "max_chars_per_token": 2},
            ["un", "##a", "##é"],
        ),
    ],
)
def test_wordpiece_options(attrs, expected):
    pieces, splits, _, _ = wordpiece(["unaé"], output_row_partition_type="row_splits", **attrs)
    assert (pieces, splits) == ([piece.encode() for piece in expected], [0, len(expected)])


def test_a_token_keeps_the_start_of_a_long_space():
    config = np.array(bytes(20) + b"\x01", object)  # U+00A0
    assert lists("TFText>WhitespaceTokenizeWithOffsetsV2", ["a\xa0b"], config, outputs=4)[0] == [b"a\xc2", b"b"]


def test_whitespace_is_what_the_config_lists():
    config = np.array(bytes([0, 0, 0, 0, 1]), object)
    found = lists("TFText>WhitespaceTokenizeWithOffsetsV2", [" a\tb  c", ""], config, outputs=4)
    assert found == [[b"a\tb", b"c"], [0, 2, 2], [1, 6], [4, 7]]


@pytest.mark.parametrize(
    ("op", "attrs", "begins", "ends"),
    [
        ("WhitespaceTokenizeWithOffsets", {}, [0, 4], [3, 6]),
        ("UnicodeScriptTokenizeWithOffsets", {}, [0, 1, 2, 5], [1, 2, 5, 6]),
        ("UnicodeScriptTokenizeWithOffsets", {"keep_whitespace": True}, [0, 1, 2, 3, 4, 5], [1, 2, 3, 4, 5, 6]),
    ],
)
def test_runs_of_code_points(op, attrs, begins, ends):
    points = np.array(list(map(ord, "aя! ?b")), np.int32)
    assert lists(op, points, np.array([0, 0, 6]), outputs=5, **attrs)[2:] == [begins, ends, [0, 0, len(ends)]]


def test_bytes():
    assert lists("TFText>ByteSplitWithOffsets", ["é", ""], outputs=4) == [[0xC3, 0xA9], [0, 2, 2], [0, 1], [1, 2]]
    begins, ends, splits = np.int32([0, 1]), np.int32([2, 3]), np.array([0, 2])
    assert lists("TFText>ByteSplitByOffsets", ["abc"], begins, ends, splits, outputs=2) == [[b"ab", b"bc"], [0, 2]]
    with pytest.raises(tailrace.InvalidArgumentError, match="offsets"):
        run_op("TFText>ByteSplitByOffsets", ["ab"], begins, ends, splits, outputs=2)


def test_binarize():
    text = np.array([b"\x01\x06\x07", b"\xff"], object)
    bits = run_op("TFText>Utf8Binarize", text, word_length=2, bits_per_char=2, replacement_char=3)
    assert bits.tolist() == [[1, 0, 0, 1], [1, 1, 0, 0]]


def test_ngrams():
    op, attrs = "TFText>NgramsStringJoin", {"width": 2, "axis": -1, "string_separator": "|"}
    assert run_op(op, [["a", "b", "c"]], RAGGED_RANK=0, **attrs).tolist() == [[b"a|b", b"b|c"]]
    assert lists(op, list("abc"), np.array([0, 1, 1, 3]), outputs=2, RAGGED_RANK=1, **attrs) == [[b"b|c"], [0, 0, 0, 1]]


@pytest.mark.parametrize("budget", [0, 1, 4, 7, 100])
def test_segments_take_turns(rng, budget):
    lengths = rng.integers(0, 6, (3, 20))
    expected = np.zeros_like(lengths)
    for row in range(20):
        turns = sorted((turn, segment) for segment in range(3) for turn in range(lengths[segment, row]))
        for _, segment in turns[:budget]:
            expected[segment, row] += 1
    values = [np.concatenate([np.arange(length) for length in part]) for part in lengths]
    inputs = [np.int32(budget), *values, *(np.cumsum([0, *part]) for part in lengths)]
    attrs = {"N": 3, "T": "int64", "Tsplits": "int64"}
    trimmed = lists("TFText>RoundRobinTrim", *inputs, outputs=6, **attrs)
    masks = run_op("TFText>RoundRobinGenerateMasks", *inputs, outputs=3, **attrs)
    assert np.diff(trimmed[3:]).tolist() == expected.tolist()
    assert trimmed[:3] == [[i for length in part for i in range(length)] for part in expected]
    assert trimmed[:3] == [part[mask].tolist() for part, mask in zip(values, masks)]


def test_sentences():
    found = lists("SentenceFragmentsV2", ["Hi!? (Yes.) so", ""], outputs=5)
    assert found == [[0, 5, 12], [4, 11, 14], [3, 5, 0], [2, 9, -1], [3, 0]]
