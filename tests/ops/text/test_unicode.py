import numpy as np
import pytest

from graphs import run_op, strings
from tailrace import InvalidArgumentError

TEXTS = ["", "aé日🙂", "\0", "añ🙂" * 700]
OUTPUTS = ["UTF-8", "UTF-16-BE", "UTF-32-BE"]


def decode(texts, encoding, **attrs):
    parts = run_op("UnicodeDecodeWithOffsets", strings(texts), outputs=3, input_encoding=encoding, **attrs)
    return [part.tolist() for part in parts]


@pytest.mark.parametrize("encoding", [*OUTPUTS, "UTF-16LE", "UTF-32LE", "KOI8-R", "Shift_JIS"])
def test_valid_text_is_decoded_and_transcoded(encoding):
    texts = [text.encode(encoding, "ignore").decode(encoding) for text in [*TEXTS, "да"]]
    encoded = [text.encode(encoding) for text in texts]
    splits, points, offsets = decode(encoded, encoding)
    assert splits == np.cumsum([0, *map(len, texts)]).tolist()
    assert points == [*map(ord, "".join(texts))]
    assert offsets == [len(text[:i].encode(encoding)) for text in texts for i in range(len(text))]
    for output in OUTPUTS:
        got = run_op("UnicodeTranscode", strings(encoded), input_encoding=encoding, output_encoding=output)
        assert got.tolist() == [text.encode(output) for text in texts]


def test_a_mark_gives_the_order_of_bytes():
    assert decode([b"\xff\xfea\0b\0", b"\xfe\xff\0a", b"\0a"], "UTF-16")[1:] == [[97, 98, 97, 97], [0, 4, 0, 0]]
    assert decode([b"\xff\xfe\0\0a\0\0\0"], "UTF-32")[1] == [97]
    assert decode([b"\xfe\xff\0a"], "UTF-16-BE")[1] == [0xFEFF, 97]


@pytest.mark.parametrize(
    ("encoding", "text", "points", "offsets"),
    [
        ("UTF-8", b"a\xff\xe2\x82b", [97, 63, 63, 98], [0, 1, 2, 4]),
        ("UTF-16-BE", b"\xd8\0\0a\xdc\0\xd8\0\xdc\0\xd8\0\0", [63, 97, 63, 0x10000, 63], [0, 2, 4, 6, 10]),
        ("UTF-32-BE", b"\0\0\xd8\0\0\x11\0\0\0\0\0a\0\0", [63, 63, 97, 63], [0, 4, 8, 12]),
        ("US-ASCII", b"a\xff", [97, 63], [0, 1]),
    ],
)
def test_broken_text_is_replaced_dropped_or_refused(encoding, text, points, offsets):
    assert decode([text], encoding, replacement_char=63)[1:] == [points, offsets]
    assert decode([text], encoding, errors="ignore")[1] == [point for point in points if point != 63]
    with pytest.raises(InvalidArgumentError, match="not valid"):
        decode([text], encoding, errors="strict")


@pytest.mark.parametrize("encoding", ["UTF-8", "Shift_JIS"])
def test_strictness_refuses_controls_only_in_transcoding(encoding):
    attrs = {"errors": "strict", "replace_control_characters": True}
    assert decode(["a\1"], encoding, **attrs)[1] == [97, 0xFFFD]
    with pytest.raises(InvalidArgumentError, match="at byte 1"):
        run_op("UnicodeTranscode", ["a\1"], input_encoding=encoding, output_encoding="UTF-8", **attrs)


@pytest.mark.parametrize("encoding", OUTPUTS)
def test_code_points_are_encoded(encoding):
    def encode(points, splits, **attrs):
        return run_op("UnicodeEncode", points, np.int64(splits), output_encoding=encoding, **attrs).tolist()

    points, splits = [*map(ord, "".join(TEXTS))], np.cumsum([0, *map(len, TEXTS)])
    assert encode(points, splits) == [text.encode(encoding) for text in TEXTS]
    broken = [-1, 97, 0xD800, 0x110000]
    assert encode(broken, [0, 4], replacement_char=63) == ["?a??".encode(encoding)]
    assert encode(broken, [0, 4], errors="ignore") == ["a".encode(encoding)]
    with pytest.raises(InvalidArgumentError, match="-1 is not"):
        encode(broken, [0, 4], errors="strict")
    with pytest.raises(InvalidArgumentError, match="splits"):
        encode(broken, [0, 5])
