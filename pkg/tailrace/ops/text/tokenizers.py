"""TensorFlow Text's splitters and WordPiece, and what it makes of tokens."""

from typing import Any

from tailrace._core.kernels.text import words
from tailrace._core.kernels.text.characters import Binarize
from tailrace._core.kernels.text.tokens import JoinWindows
from tailrace._core.runtime.kernel import Kernel
from tailrace.formats.definitions import attr_bytes
from tailrace.ops.definition import native_op
from tailrace.ops.text import tables
from tailrace.ops.text.items import require_choice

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


@native_op(
    "TFText>NgramsStringJoin", inputs=(1, None), outputs="output_values:string output_row_splits:Tsplits*RAGGED_RANK"
)
def ngrams(*, width: int, string_separator: str, Tsplits: str = "int64") -> Kernel:
    """Along the last axis, whatever the attr `axis` says."""
    return JoinWindows(attr_bytes(string_separator), width)
