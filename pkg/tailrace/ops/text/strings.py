"""Ops that hash, split, join and cut strings."""

from collections.abc import Sequence

import numpy as np

from tailrace._core.kernels.text import characters, tokens
from tailrace._core.kernels.text import strings as kernels
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.formats.definitions import attr_bytes
from tailrace.ops.definition import native_op, op
from tailrace.ops.facts import like_first
from tailrace.ops.numeric import axis_index, scalar_integer
from tailrace.ops.text import tables
from tailrace.ops.text.items import check_room, items_of, join_bytes, require_choice, string_array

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


@op("ReduceJoin", outputs="string")
def reduce_join(text: Array, axes: Array, *, keep_dims: bool = False, separator: str = "") -> Array:
    joined = [axis_index(axis, text.ndim) for axis in axes.ravel().tolist()]
    if len(set(joined)) < len(joined):
        raise InvalidArgumentError(f"an axis comes twice in {joined}")
    kept = [axis for axis in range(text.ndim) if axis not in joined]
    shape = tuple(size if axis in kept else 1 for axis, size in enumerate(text.shape) if keep_dims or axis in kept)
    items, count = items_of(text.transpose(kept + joined[::-1])), int(np.prod(shape))
    width, between = len(items) // max(count, 1), attr_bytes(separator)
    return string_array((join_bytes(items[row * width : (row + 1) * width], between) for row in range(count)), shape)


@op("UnsortedSegmentJoin", outputs="string")
def segment_join(text: Array, ids: Array, num_segments: Array, *, separator: str = "") -> Array:
    count = scalar_integer(num_segments, "num_segments")
    if text.shape[: ids.ndim] != ids.shape or ((ids < 0) | (ids >= count)).any():
        raise InvalidArgumentError(f"the strings' shape must start with the ids', which must be in [0, {count})")
    joined, between = np.full((count, *text.shape[ids.ndim :]), b"", object), attr_bytes(separator)
    check_room(text.size * len(between))
    for index, item in zip(np.ndindex(text.shape), items_of(text)):
        place = (ids[index[: ids.ndim]], *index[ids.ndim :])
        joined[place] = joined[place] + between + item if joined[place] else item
    return joined


def _substring(text: bytes, position: int, count: int, in_characters: bool) -> bytes:
    starts: Sequence[int] = range(len(text) + 1)
    if in_characters:
        starts = [i for i in starts if i in (0, len(text)) or text[i] & 0xC0 != 0x80]
    size = len(starts) - 1
    if not -size <= position <= size:
        raise InvalidArgumentError(f"the position {position} is outside a string of {size}")
    if position < 0:
        position += size
    if count < 0:  # TensorFlow takes that for "all the rest" only in bytes
        count = 0 if in_characters else size
    return text[starts[position] : starts[min(position + count, size)]]


@op("Substr", outputs="string")
def substring(text: Array, positions: Array, lengths: Array, *, unit: str = "BYTE") -> Array:
    if positions.shape != lengths.shape:
        raise InvalidArgumentError("the positions and the lengths must have one shape")
    in_characters, (text, positions, lengths) = _in_characters(unit), np.broadcast_arrays(text, positions, lengths)
    triples = zip(items_of(text), positions.ravel().tolist(), lengths.ravel().tolist())
    return string_array((_substring(*triple, in_characters) for triple in triples), text.shape)
