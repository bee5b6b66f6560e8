"""TensorFlow Text's splitters and WordPiece, and what it makes of tokens."""

from typing import Any

import numpy as np

from tailrace._core.kernels.text import words
from tailrace._core.kernels.text.characters import Binarize
from tailrace._core.parts.ragged import checked_splits
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.formats.definitions import attr_bytes
from tailrace.ops.definition import native_op, op
from tailrace.ops.facts import like_first
from tailrace.ops.text import tables
from tailrace.ops.text.items import check_room, items_of, require_choice

_ROWS = "output_row_splits:int64 output_start_offsets:int32 output_end_offsets:int32"
_RUNS = (
    "output_values:int32 output_values_inner_splits:Tsplits output_offset_starts:int64 output_offset_limits:int64 "
    "output_outer_splits:Tsplits"
)

native_op("TFText>WhitespaceTokenizeWithOffsetsV2", inputs=2, outputs=f"output_tokens:string {_ROWS}")(
    words.SplitAtSpaces
)
native_op("TFText>ByteSplitWithOffsets", inputs=1, outputs=f"output_bytes:uint8 {_ROWS}")(words.SplitIntoBytes)
native_op("TFText>ByteSplitByOffsets", inputs=4, outputs="output_values:string output_row_splits:int64")(
    words.SplitAtOffsets
)


@native_op("WhitespaceTokenizeWithOffsets", inputs=2, outputs=_RUNS)
def split_at_spaces(*, Tsplits: str = "int64") -> Kernel:
    return words.SplitCodePoints(tables.values("space"), None, False)


@native_op("UnicodeScriptTokenizeWithOffsets", inputs=2, outputs=_RUNS)
def split_by_script(*, keep_whitespace: bool = False, Tsplits: str = "int64") -> Kernel:
    return words.SplitCodePoints(tables.values("space"), tables.values("tokenizer_script"), keep_whitespace)


@op("UnicodeScript", outputs="int32", facts=like_first)
def script(points: Array) -> Array:
    if points.dtype != np.int32:
        raise InvalidArgumentError("the code points must be int32")
    scripts = tables.values("script").take(points, mode="clip")
    return np.where((points >= 0) & (points < tables.POINTS), scripts.astype(np.int32), np.int32(-1))


@native_op(
    "WordpieceTokenizeWithOffsets",
    inputs=2,
    outputs="output_values:string output_row_lengths:int64 start_values:int64 limit_values:int64",
    state="reads",
)
def wordpiece(
    *,
    environment: Any,
    suffix_indicator: str,
    max_bytes_per_word: int,
    use_unknown_token: bool,
    unknown_token: str,
    max_chars_per_token: int = 0,
    split_unknown_characters: bool = False,
    output_row_partition_type: str = "row_lengths",
) -> Kernel:
    partition = require_choice(output_row_partition_type, "the row partition", "row_lengths", "row_splits")
    return words.Wordpiece(
        environment.state.resources,
        attr_bytes(suffix_indicator),
        attr_bytes(unknown_token) if use_unknown_token else None,
        max_bytes_per_word,
        max_chars_per_token,
        split_unknown_characters,
        partition == "row_splits",
    )


@native_op("TFText>Utf8Binarize", inputs=1, outputs="output_binarizations:float32")
def binarize(*, word_length: int, bits_per_char: int, replacement_char: int) -> Kernel:
    return Binarize(word_length, bits_per_char, replacement_char)


def _join_windows(tokens: Array, splits: Array, width: int, separator: bytes) -> tuple[Array, Array]:
    counts = np.maximum(np.diff(splits).astype(np.int64) - width + 1, 0)
    made = np.concatenate([[0], np.cumsum(counts)])
    starts = np.arange(made[-1]) + np.repeat(splits[:-1] - made[:-1], counts)
    if not len(starts):
        return tokens[:0], made
    ends = np.cumsum([0, *map(len, items_of(tokens))])
    check_room(int((ends[starts + width] - ends[starts]).sum()) + len(starts) * width * len(separator))
    windows = np.lib.stride_tricks.sliding_window_view(tokens, width)[starts]
    return np.array(list(map(separator.join, windows.tolist())), object), made


@op("TFText>NgramsStringJoin", outputs="output_values:string output_row_splits:Tsplits*RAGGED_RANK")
def ngrams(tokens: Array, *splits: Array, width: int, string_separator: str, Tsplits: str = "int64") -> list[Array]:
    """Along the last axis, whatever the attr `axis` says."""
    if width < 1 or tokens.ndim == 0 or (splits and tokens.ndim > 1):
        raise InvalidArgumentError("the width must be positive, and the tokens a vector, or dense with any axes")
    separator = attr_bytes(string_separator)
    if splits:
        checked_splits(list(splits), len(tokens))
        joined, made = _join_windows(tokens, splits[-1], width, separator)
        return [joined, *splits[:-1], made.astype(Tsplits)]
    *outer, length = tokens.shape
    joined, _ = _join_windows(tokens.ravel(), np.arange(np.prod(outer, dtype=int) + 1) * length, width, separator)
    return [joined.reshape(*outer, max(length - width + 1, 0))]
