"""Ops that hash, split, join and cut strings."""

from collections.abc import Sequence

import numpy as np

from tailrace._core.kernels.text import characters, tokens
from tailrace._core.kernels.text import strings as kernels
from tailrace._core.runtime.kernel import Kernel
from tailrace.errors import InvalidArgumentError
from tailrace.formats.definitions import attr_bytes
from tailrace.ops.definition import native_op
from tailrace.ops.facts import broadcasts, like_first
from tailrace.ops.text import tables
from tailrace.ops.text.items import require_choice

_TOKENS = "indices:int64 values:string shape:int64"

native_op("StringStrip", inputs=1, outputs="string")(kernels.Strip)
native_op("StringToHashBucket", inputs=1, outputs="int64")(
    lambda num_buckets: kernels.HashBucket("murmur", num_buckets)
)
native_op("StringToHashBucketFast", inputs=1, outputs="int64")(
    lambda num_buckets: kernels.HashBucket("farm", num_buckets)
)


@native_op("StringToHashBucketStrong", inputs=1, outputs="int64", facts=like_first)
def strong_hash(*, num_buckets: int, key: Sequence[int]) -> Kernel:
    if len(key) != 2:
        raise InvalidArgumentError("the key must be two numbers")
    return kernels.HashBucket("sip", num_buckets, key[0] % (1 << 64), key[1] % (1 << 64))


def _in_characters(unit: str) -> bool:
    return require_choice(unit, "the unit", "BYTE", "UTF8_CHAR") != "BYTE"


@native_op("StringLength", inputs=1, outputs="int32", facts=like_first)
def length(*, unit: str = "BYTE") -> Kernel:
    return kernels.Length(_in_characters(unit))


def _define_case(name: str, upper: bool) -> None:
    @native_op(name, inputs=1, outputs="string", facts=like_first)
    def change_case(*, encoding: str = "") -> Kernel:
        if not require_choice(encoding, "the encoding", "", "utf-8"):
            return kernels.ChangeAsciiCase(upper)
        mapping = tables.mapping("upper" if upper else "lower")
        return characters.ChangeCase(mapping, not upper, tables.values("cased"), tables.values("case_ignorable"))


_define_case("StringLower", upper=False)
_define_case("StringUpper", upper=True)


@native_op("StringSplit", inputs=2, outputs=_TOKENS)
def split(*, skip_empty: bool = True) -> Kernel:
    return tokens.SplitAtBytes(skip_empty)


@native_op("StringSplitV2", inputs=2, outputs=_TOKENS)
def split_v2(*, maxsplit: int = -1) -> Kernel:
    return tokens.SplitAtSeparator(maxsplit)


@native_op("StringNGrams", inputs=2, outputs="ngrams:string ngrams_splits:Tsplits")
def ngrams(
    *,
    separator: str,
    ngram_widths: Sequence[int],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
    Tsplits: str = "int64",
) -> Kernel:
    between, left, right = map(attr_bytes, (separator, left_pad, right_pad))
    return tokens.NGrams(between, np.array(ngram_widths, np.int64), left, right, pad_width, preserve_short_sequences)


@native_op("StringJoin", inputs=(1, None), outputs="string")
def join(*, separator: str = "") -> Kernel:
    return kernels.Join(attr_bytes(separator))


@native_op("ReduceJoin", inputs=2, outputs="string")
def reduce_join(*, keep_dims: bool = False, separator: str = "") -> Kernel:
    return tokens.ReduceJoin(attr_bytes(separator), keep_dims)


@native_op("UnsortedSegmentJoin", inputs=3, outputs="string")
def segment_join(*, separator: str = "") -> Kernel:
    return tokens.SegmentJoin(attr_bytes(separator))


@native_op("Substr", inputs=3, outputs="string", facts=broadcasts)
def substring(*, unit: str = "BYTE") -> Kernel:
    return kernels.Substring(_in_characters(unit))
