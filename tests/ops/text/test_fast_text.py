import random
import struct

import numpy as np
import pytest
from support.graphs import run_op, strings

from tailrace import InvalidArgumentError

NO_LINK = 2**32 - 1
SPLITS = np.array([0, 3, 3, 5])


def vector(content, count=None):
    return struct.pack("<I", len(content) if count is None else count) + content + bytes(-len(content) % 4)


def words(items, dtype="<u4", width=1):
    return vector(np.array(items, dtype).tobytes(), len(items) // width)


def string_vector(items):
    offsets, body = [], b""
    for index, item in enumerate(items):
        offsets.append(4 * (len(items) - index) + len(body))
        body += vector(item)
    return words(offsets) + body


def table(*fields):
    """An int is stored in place, and bytes behind an offset. The list of places follows the fields."""
    size = 4 + 4 * len(fields)
    places = np.array([4 + 2 * len(fields), size, *range(4, size, 4)], "<u2").tobytes()
    slots, body = [], places + bytes(-len(places) % 4)
    for index, field in enumerate(fields):
        slots.append(field if isinstance(field, int) else 4 * (len(fields) - index) + len(body))
        body += b"" if isinstance(field, int) else field
    return struct.pack(f"<i{len(slots)}I", -size, *slots) + body


def flatbuffer(*fields):
    return np.frombuffer(struct.pack("<I", 4) + table(*fields), np.uint8)


def trie(values):
    """The units, and the node of each prefix. Every node has a block of its own for its children."""
    prefixes = sorted({key[:length] for key in values for length in range(len(key) + 1)})
    bases = {prefix: 256 * (index + 1) for index, prefix in enumerate(prefixes)}
    nodes = {prefix: bases[prefix[:-1]] ^ prefix[-1] if prefix else 0 for prefix in prefixes}
    units = [2**31] * (256 * (len(prefixes) + 1))
    for prefix, node in nodes.items():
        units[node] = (node ^ bases[prefix]) << 10 | (prefix in values) << 8 | (prefix[-1] if prefix else 0)
        units[bases[prefix]] |= values.get(prefix, 0)
    return units, nodes


def wordpiece(splits_words=1, longest=100, detokenizes=1, after_a=b"##"):
    pieces = [b"[UNK]", b"a", b"abc", b"##b", b","]
    bodies = [piece.removeprefix(b"##") for piece in pieces]
    codes = {piece: (piece != bodies[i]) << 30 | i << 8 | len(bodies[i]) - 1 for i, piece in enumerate(pieces) if i}
    units, nodes = trie(codes | {b"\1\1": 0})
    links = {b"a": after_a, b"ab": b"##b", b"abc": b"##", b"##b": b"##", b",": b"\1"}
    failures = [NO_LINK, 0] * len(units)
    for source, target in links.items():
        failures[2 * nodes[source]] = nodes[target]
    return flatbuffer(
        *(words(units), words(failures, width=2), words([codes[b"a"]]), nodes[b"##"], longest),
        *(vector(b"##"), vector(b"[UNK]"), 0, words([0]), nodes[b"\1"], splits_words, detokenizes),
        *(string_vector(bodies), vector(bytes([0, 0, 0, 1, 0]))),
    )


def normalizer():
    changed = 1 << 30
    codes = {b"A": changed | 1, "É".encode(): changed | 1 << 6 | 2, "\u0301".encode(): changed}
    return flatbuffer(1, words(trie(codes)[0]), changed | 3 << 6 | 1, vector(b"aee "))


def encoder():
    pieces, _ = trie({"▁".encode(): 3, "▁a".encode(): 4, b"a": 5, b"b": 6, b"ab": 7})
    scores, (penalty,) = words([0, 0, 0, -1, -1, -1, -5, -2], "<f4"), struct.unpack("<I", struct.pack("<f", -20))
    rules = table(words(trie({b"A": 0, b"AA": 2})[0]))
    return flatbuffer(0, 1, 2, 0, penalty, 0, table(words(pieces)), scores, 1, 1, 1, rules, vector(b"a\0b\0"))


def decoder():
    return flatbuffer(0, 0, string_vector([b"", b" a", b"b", b" c", b"d"]), 0, 0, 1)


def cut_words(model, text):
    return [each.tolist() for each in run_op("FastWordpieceTokenizeWithOffsets", strings(text), model, outputs=5)]


def join_words(model, ids=(3, 1, 3, 2, 4)):
    return run_op("TFText>FastWordpieceDetokenize", ids, SPLITS, model).tolist()


def normalize(model, text, **attrs):
    return [each.tolist() for each in run_op("FastBertNormalize", strings(text), model, outputs=3, **attrs)]


def encode(model, text, flags=(False, False, False)):
    return [
        each.tolist()
        for each in run_op("TFText>FastSentencepieceTokenize", model, strings(text), 0, 0.0, *flags, outputs=2)
    ]


def decode(model, ids=(1, 2, 3, 0, 3)):
    return run_op("TFText>FastSentencepieceDetokenize", model, ids, SPLITS).tolist()


def test_wordpiece_splits_text_and_falls_back_to_shorter_pieces():
    pieces, ids, splits, starts, ends = cut_words(wordpiece(), ["abb,abc\u00a0abx", "", b"a\xff \xe4\xb8\xad"])
    assert pieces == [b"a", b"##b", b"##b", b",", b"abc", b"[UNK]", b"[UNK]", b"[UNK]"]
    assert (ids, splits) == ([1, 3, 3, 4, 2, 0, 0, 0], [0, 6, 6, 8])
    assert (starts, ends) == ([0, 1, 2, 3, 4, 9, 0, 3], [1, 2, 3, 4, 7, 12, 2, 6])


def test_wordpiece_of_single_words():
    pieces, _, splits, _, ends = cut_words(wordpiece(splits_words=0, longest=3), ["ab", "a b", "abbb", "##", "##b"])
    assert pieces == [b"a", b"##b", b"[UNK]", b"[UNK]", b"[UNK]", b"##b"]
    assert (splits, ends) == ([0, 2, 3, 4, 5, 6], [1, 2, 3, 4, 2, 3])


def test_wordpiece_detokenizes():
    assert join_words(wordpiece()) == [b"##b ab", b"", b"abc ,"]
    with pytest.raises(InvalidArgumentError, match="support_detokenization"):
        join_words(wordpiece(detokenizes=0))


@pytest.mark.parametrize("number", [-1, 5])
def test_an_id_outside_the_vocabulary_is_refused(number):
    for function, model in ((join_words, wordpiece()), (decode, decoder())):
        with pytest.raises(InvalidArgumentError, match="not in the vocabulary"):
            function(model, [number] * 5)


def test_links_in_a_circle_are_refused():
    with pytest.raises(InvalidArgumentError, match="damaged"):
        cut_words(wordpiece(after_a=b"a"), ["a"])


def test_normalizer_maps_bytes_back_to_their_source():
    text = ["AÉ\u0301ü\0", "", b"\xe4\xb8A"]
    results = ["aeeü ".encode(), b"", b"\xe4\xb8a"]
    assert normalize(normalizer(), text) == [results, [], [0, 0, 0, 0]]
    offsets = [0, 1, 1, 5, 6, 7, 8, 0, 0, 1, 2, 3]
    assert normalize(normalizer(), text, get_offsets=True) == [results, offsets, [0, 7, 8, 12]]


def test_sentencepiece_finds_the_best_cut():
    assert encode(encoder(), ["ab \t A ", "", "xyAA"]) == [[3, 7, 4, 3, 0, 6], [0, 3, 3, 6]]
    assert encode(encoder(), ["ab", ""], (True, True, True)) == [[2, 7, 3, 1, 2, 1], [0, 4, 6]]
    assert decode(decoder()) == [b"ab c", b"", b" c"]


def test_results_outgrow_their_first_memory():
    assert encode(encoder(), ["A " * 5000])[0] == [4] * 5000
    assert cut_words(wordpiece(), ["," * 5000])[0] == [b","] * 5000
    assert normalize(normalizer(), ["A" * 5000], get_offsets=True)[:2] == [[b"a" * 5000], list(range(5001))]


def test_no_strings():
    assert cut_words(wordpiece(), strings([])) == [[], [], [0], [], []]
    assert normalize(normalizer(), strings([])) == [[], [], [0]]
    assert encode(encoder(), strings([])) == [[], [0]]


@pytest.mark.parametrize(
    ("function", "model"),
    [(cut_words, wordpiece), (join_words, wordpiece), (normalize, normalizer), (encode, encoder), (decode, decoder)],
)
def test_a_damaged_model_gives_a_result_or_an_error(function, model):
    chance, whole, refused = random.Random(0), model().view("<u4"), 0
    text = [] if function in (join_words, decode) else [["abb,abc AÉ ##b", b"AA\0\xff"]]
    used = np.flatnonzero(~np.isin(whole, [0, 2**31, NO_LINK]))
    for _ in range(150):
        damaged = whole.copy()
        for place in chance.choices(used, k=2):
            damaged[place] = chance.choice([0, 2**31 - 1, NO_LINK, damaged[place] ^ 1 << chance.randrange(32)])
        try:
            function(damaged.view(np.uint8)[: chance.choice([None] * 9 + [chance.randrange(99)])], *text)
        except InvalidArgumentError:
            refused += 1
    assert 0 < refused < 150
