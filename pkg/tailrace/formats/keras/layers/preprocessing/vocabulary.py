"""Finds a lookup layer's tokens: in its config, or among the archive's assets."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from tailrace.formats.keras.table import Call


def find_tokens(call: Call, stated: Any, special: Sequence[Any], size: int | None, dtype: str) -> list[bytes | int]:
    """Those after the `special` ones, which stand for the mask and for unknown values. `size` counts both."""
    if stated is not None and not isinstance(stated, str):
        tokens = [_token(each, dtype) for each in stated]
    elif (data := call.asset("vocabulary.txt")) is not None:
        tokens = [_token(line, dtype) for line in _lines(data, size)]
    elif stated is not None:
        raise ValueError(
            f"its vocabulary is the file {stated!r}, which is not part of the model: give the layer a list of the "
            "tokens in Keras, and save it again"
        )
    else:
        raise ValueError("the file does not hold its vocabulary: Keras saves an adapted one only in a .keras file")
    if tokens[: len(special)] == [each if each is None else _token(each, dtype) for each in special]:
        tokens = tokens[len(special) :]
    if size and stated is None and size != len(special) + len(tokens):
        raise ValueError(
            f"its vocabulary has {size} tokens, but vocabulary.txt gives {len(special) + len(tokens)}: "
            "a token may hold a line break, which that file cannot store"
        )
    if len(set(tokens)) < len(tokens):
        raise ValueError(f"its vocabulary repeats the token {Counter(tokens).most_common(1)[0][0]!r}")
    return tokens


def _token(value: Any, dtype: str) -> bytes | int:
    if dtype != "string":
        return int(value)
    return bytes(value) if isinstance(value, bytes) else str(value).encode()


def _lines(data: bytes, size: int | None) -> list[str]:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(
            f"its vocabulary.txt is not UTF-8 at byte {error.start}: save the model with PYTHONUTF8=1 set"
        ) from None
    # A token may end in a carriage return. The lines do only if all of them do.
    lines = text.split("\r\n" if text.count("\r\n") == text.count("\n") else "\n")
    # The last token may be the empty one.
    while len(lines) > (size or 0) and not lines[-1]:
        lines.pop()
    return lines
