"""TensorFlow Text's Fast ops, which take their model as a flatbuffer."""

import string
from functools import cache

from tailrace._core.kernels.text import fast_bert, fast_sentencepiece
from tailrace.dtypes import dtype_code
from tailrace.ops.definition import native_op
from tailrace.ops.text import tables
from tailrace.ops.text.items import require_choice

_SPACE, _ALONE = 1, 2  # as in fast_bert.pyx
_CHINESE = (
    (0x3400, 0x4DBF),
    (0x4E00, 0x9FFF),
    (0xF900, 0xFAFF),
    (0x20000, 0x2A6DF),
    (0x2A700, 0x2CEAF),
    (0x2F800, 0x2FA1F),
)


@cache
def _character_kinds() -> bytes:
    kinds = _SPACE * tables.values("space") + _ALONE * tables.values("plain_punctuation")
    kinds[list(string.punctuation.encode())] = _ALONE
    for first, last in _CHINESE:
        kinds[first : last + 1] = _ALONE
    return kinds.tobytes().rstrip(b"\0")


@native_op(
    "FastWordpieceTokenizeWithOffsets",
    inputs=2,
    outputs="output_subwords:string output_ids:int64 output_row_splits:int64 start_values:int64 end_values:int64",
)
def wordpiece_tokenize() -> fast_bert.WordpieceTokenize:
    return fast_bert.WordpieceTokenize(_character_kinds())


@native_op("FastBertNormalize", inputs=2, outputs="output_values:string output_offsets:int64 output_row_splits:int64")
def normalize(get_offsets: bool = False) -> fast_bert.Normalize:
    return fast_bert.Normalize(get_offsets)


@native_op("TFText>FastSentencepieceTokenize", inputs=7, outputs="output_values:out_type output_splits:Tsplits")
def sentencepiece_tokenize(out_type: str = "int32", Tsplits: str = "int32") -> fast_sentencepiece.Tokenize:
    require_choice(out_type, "out_type", "int32")
    return fast_sentencepiece.Tokenize(dtype_code(require_choice(Tsplits, "Tsplits", "int32", "int64")))


native_op("TFText>FastWordpieceDetokenize", inputs=3, outputs="string")(fast_bert.WordpieceDetokenize)
native_op("TFText>FastSentencepieceDetokenize", inputs=3, outputs="string")(fast_sentencepiece.Detokenize)
