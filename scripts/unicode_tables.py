"""Write ops/text/unicode.npz: Unicode's data as TensorFlow Text 2.21 has it (ICU 77, Unicode 16).

TensorFlow's own ops, for case and for `UnicodeScript`, have an older ICU. So whatever an op shows is asked of that op.
It needs tensorflow-text==2.21.*, unicodedata2==16.0.0 and regex==2024.11.6.
"""

from pathlib import Path
from typing import Any

import numpy as np
import regex
import tensorflow as tf
import tensorflow_text as text
import unicodedata2
from tensorflow_text.python.ops.unicode_script_tokenizer import gen_unicode_script_tokenizer

TARGET = Path(__file__).parents[1] / "pkg/tailrace/ops/text/unicode.npz"
POINTS = 0x110000
CHARACTERS = [chr(point) for point in range(1, POINTS) if not 0xD800 <= point <= 0xDFFF]
SETS = {
    "space": r"\p{White_Space}",
    "terminal": r"[\p{SB=ATerm}\p{SB=STerm}\u055c\u055e\u17d4\u037e\u2026]",
    "closing": r"[\p{LB=CL}\p{LB=CP}\p{LB=QU}>\]`\ufd3f\uff02\uff07]",
    "closing_bracket": r"[\p{LB=CL}\p{LB=CP}>\ufd3f]",
    "plain_punctuation": r"\p{P}",
    "punctuation": r"[\p{P}\p{Dash}\p{Hyphen}`<>~\u166d]",
}


def mapping(name: str, results: Any) -> dict[str, Any]:
    """The characters that change, and what they become. Hangul syllables follow a formula instead."""
    pairs = zip(CHARACTERS, (result.decode() for result in results.numpy()))
    changed = {old: new for old, new in pairs if old != new and not "\uac00" <= old <= "\ud7a3"}
    return {
        f"{name}_steps": np.diff([0, *map(ord, changed)]).astype(np.int32),
        f"{name}_lengths": np.array([len(new) for new in changed.values()], np.uint8),
        f"{name}_points": np.array([ord(character) for character in "".join(changed.values())], np.int32),
    }


def runs(name: str, values: Any) -> dict[str, Any]:
    starts = np.flatnonzero(np.diff(values, prepend=-1))
    return {f"{name}_values": values[starts].astype(np.uint8), f"{name}_runs": np.diff(starts, append=POINTS)}


def compositions() -> Any:
    """Sorted rows of two characters and the one that they make."""
    rows = []
    for character in CHARACTERS:
        parts = unicodedata2.decomposition(character).split()
        is_pair = len(parts) == 2 and not parts[0].startswith("<") and not "\uac00" <= character <= "\ud7a3"
        if is_pair and unicodedata2.normalize("NFC", character) == character:
            rows.append((int(parts[0], 16), int(parts[1], 16), ord(character)))
    return np.array(sorted(rows), np.int32)


def makes_sigma_final(prefix: str) -> Any:
    """For each code point, whether a sigma after the prefix and that character ends a word."""
    lowered = tf.strings.lower([f"{prefix}{character}Σ" for character in CHARACTERS], "utf-8").numpy()
    found = np.zeros(POINTS, np.int64)
    found[list(map(ord, CHARACTERS))] = [word.endswith("ς".encode()) for word in lowered]
    return found


def tokenizer_scripts() -> Any:
    """Two characters have one number if the tokenizer keeps them together."""
    numbers, left = np.zeros(POINTS, np.int64), np.arange(POINTS, dtype=np.int32)
    while len(left):
        numbers[left] += 1
        sample = np.full_like(left, left[-1])
        rows = np.stack([sample, left, sample], axis=1).ravel()
        tokens = gen_unicode_script_tokenizer.unicode_script_tokenize_with_offsets(rows, np.arange(len(left) + 1) * 3)
        left = left[np.diff(tokens.output_outer_splits) > 1]
    return numbers


def main() -> None:
    assert unicodedata2.unidata_version == "16.0.0"
    characters, everything = tf.constant(CHARACTERS), "".join(CHARACTERS)
    tables = {
        **mapping("canonical", text.normalize_utf8(characters, "NFD")),
        **mapping("compatible", text.normalize_utf8(characters, "NFKD")),
        **mapping("folded", text.normalize_utf8(text.case_fold_utf8(characters), "NFD")),
        **mapping("lower", tf.strings.lower(characters, "utf-8")),
        **mapping("upper", tf.strings.upper(characters, "utf-8")),
        **runs("script", tf.strings.unicode_script(tf.range(POINTS)).numpy()),
        **runs("combining", np.array([unicodedata2.combining(chr(point)) for point in range(POINTS)])),
        **runs("tokenizer_script", tokenizer_scripts()),
        **runs("cased", makes_sigma_final("")),
        **runs("case_ignorable", makes_sigma_final("A") - makes_sigma_final("")),
        "compositions": compositions(),
    }
    for name, pattern in SETS.items():
        members = np.zeros(POINTS, np.int64)
        members[[ord(character) for character in regex.findall(pattern, everything)]] = 1
        tables.update(runs(name, members))
    np.savez_compressed(TARGET, **tables)


if __name__ == "__main__":
    main()
