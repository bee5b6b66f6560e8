import farmhash
import numpy as np
import pytest

import tailrace
from graphs import Graph, run_op, strings


def test_fingerprints_match_farmhash(rng):
    texts = [rng.bytes(length) for length in [*range(300), 1000, 4097]]
    buckets = run_op("StringToHashBucketFast", strings(texts), num_buckets=2**63 - 1)
    assert buckets.tolist() == [farmhash.fingerprint64(text) % (2**63 - 1) for text in texts]


def test_the_strong_hash_is_siphash():
    """The test vector of the SipHash paper."""
    key = np.frombuffer(bytes(range(16)), "<i8").tolist()
    got = run_op("StringToHashBucketStrong", strings([bytes(range(15))]), num_buckets=2**63 - 1, key=key)
    assert got.tolist() == [0xA129CA6149BE45E5 % (2**63 - 1)]


@pytest.mark.parametrize("separator", [b"", b",", b"ab"])
def test_split_matches_python(rng, separator):
    texts = [bytes(rng.choice(list(b"ab, \t"), size).tolist()) for size in range(40)]
    indices, tokens, shape = run_op("StringSplitV2", strings(texts), strings(separator), outputs=3)
    rows = [text.split(separator or None) for text in texts]
    assert tokens.tolist() == [token for row in rows for token in row]
    assert indices.tolist() == [[i, j] for i, row in enumerate(rows) for j in range(len(row))]
    assert shape.tolist() == [40, max(map(len, rows))]


def test_ngrams_pad_and_keep_short_rows():
    attrs = {"separator": " ", "left_pad": "<", "right_pad": ">", "preserve_short_sequences": True}
    grams, splits = run_op(
        "StringNGrams", ["a", "b", "c"], [0, 2, 3], outputs=2, ngram_widths=[4], pad_width=1, **attrs
    )
    assert (grams.tolist(), splits.tolist()) == ([b"< a b >", b"< c >"], [0, 1, 2])


@pytest.mark.parametrize(
    ("pattern", "rewrite", "expected"),
    [
        ("[,!]", "", ["a b", "é  c"]),
        (r"\s+", "_", ["a,_b!", "é_c"]),
        ("[^a-z]", "", ["ab", "c"]),
        ("b*", "-", ["-a-,- -!-", "-é- - -c-"]),
        ("([a-z])", r"\1\0", ["aa, bb!", "é  cc"]),
    ],
)
def test_regex_replace(pattern, rewrite, expected):
    for text, want in zip(["a, b!", "é  c"], expected):
        assert run_op("StaticRegexReplace", [text], pattern=pattern, rewrite=rewrite).tolist() == [want.encode()]


def test_utf8_is_decoded_as_python_does(rng):
    pieces = [
        *(character.encode() for character in "aé日🙂"),
        b"\xc0\x80",
        b"\xed\xa0\x80",
        b"\xe0\x9f\xbf",
        b"\xf0\x9f",
        b"\x80",
    ]
    for _ in range(200):
        text = b"".join(pieces[i] for i in rng.integers(len(pieces), size=2))
        _, points = run_op("UnicodeDecode", strings([text]), outputs=2, input_encoding="UTF-8")
        assert points.tolist() == [ord(character) for character in text.decode(errors="replace")]


def test_cross_takes_every_combination():
    sparse = np.array([[0, 0], [0, 1]]), strings(["a", "b"]), np.array([2, 2])
    attrs = {
        "sparse_types": ["string"],
        "dense_types": ["int64"],
        "hashed_output": False,
        "num_buckets": 0,
        "hash_key": 0,
    }
    _, values, shape = run_op("SparseCross", *sparse, np.array([[1, -2], [3, 4]]), outputs=3, **attrs)
    assert (values.tolist(), shape.tolist()) == ([b"a_X_1", b"a_X_-2", b"b_X_1", b"b_X_-2"], [2, 4])


def test_a_bad_pattern_is_an_error_and_prints_nothing(capfd):
    g = Graph()
    node = g.StaticRegexReplace(g.placeholder("x", "string"), pattern="(a", rewrite="")
    with pytest.raises(tailrace.InvalidArgumentError, match="pattern"):
        g.load().execute({"x": ["a"]}, node)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("unit", ["BYTE", "UTF8_CHAR"])
def test_substrings_broadcast(unit):
    texts, positions, lengths = ["aé日🙂b", "plain"], [0, 1, 5, -1, -5, 2], [2, 0, 1, 9, 3, 2**31 - 1]
    got = run_op("Substr", [[text] for text in texts], positions, lengths, unit=unit)
    rows = strings(texts) if unit == "BYTE" else texts
    assert got.tolist() == strings([[row[p:][:n] for p, n in zip(positions, lengths)] for row in rows]).tolist()
    for position in (6, -6):
        with pytest.raises(tailrace.InvalidArgumentError, match=f"position {position} is outside"):
            run_op("Substr", texts[1], position, 1, unit=unit)


def test_a_negative_length_takes_the_rest_only_in_bytes():
    assert run_op("Substr", "abc", 1, -1).item() == b"bc"
    assert run_op("Substr", "abc", 1, -1, unit="UTF8_CHAR").item() == b""


@pytest.mark.parametrize("axes", [[], [0], [-1], [0, 2], [2, 0], [1, 2, 0]])
def test_the_first_axis_that_is_joined_changes_fastest(rng, axes):
    text = strings([rng.bytes(size) for size in range(24)]).reshape(2, 3, 4)
    moved = np.moveaxis(text, axes[::-1], range(3 - len(axes), 3))
    rows = moved.reshape(np.prod(moved.shape[: 3 - len(axes)], dtype=int), -1)
    got = run_op("ReduceJoin", text, np.int32(axes), separator="--", keep_dims=True)
    assert got.shape == np.zeros(text.shape).sum(tuple(axes), keepdims=True).shape
    assert got.ravel().tolist() == [b"--".join(row) for row in rows]


def test_joins_of_nothing_and_of_bad_axes():
    assert run_op("ReduceJoin", np.empty((2, 0), object), 1, separator=",").tolist() == [b"", b""]
    with pytest.raises(tailrace.InvalidArgumentError, match="twice"):
        run_op("ReduceJoin", [["a"]], [1, -1])


def test_segments_are_joined():
    text = [["", "p"], ["a", "q"], ["x", "y"], ["b", ""]]
    got = run_op("UnsortedSegmentJoin", text, [2, 2, 0, 2], 3, separator=",")
    assert got.tolist() == [[b"x", b"y"], [b"", b""], [b"a,b", b"p,q,"]]
    for ids in ([0, 0, 0, 3], [0, -1, 0, 0], [0]):
        with pytest.raises(tailrace.InvalidArgumentError, match="id"):
            run_op("UnsortedSegmentJoin", text, ids, 3)
