"""TensorFlow Text's normal forms, and the way back from a normalised string's offsets to its source's."""

from functools import cache
from itertools import pairwise

import numpy as np

from tailrace._core.kernels.text.characters import Normalize
from tailrace._core.parts.ragged import checked_splits
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import native_op, op
from tailrace.ops.facts import like_first
from tailrace.ops.text import tables
from tailrace.ops.text.items import items_of, require_choice

_HANGUL_VOWELS, _HANGUL_TAILS = slice(0x1161, 0x1176), slice(0x11A8, 0x11C3)
_HANGUL_LEADS, _HANGUL_WITHOUT_TAIL = slice(0x1100, 0x1113), slice(0xAC00, 0xD7A4, 28)


@cache
def _normalizer(mapping: str, composes: bool) -> Kernel:
    """The segments are ICU's, since a map of offsets shows them."""
    classes, (pairs,) = tables.values("combining"), tables.stored("compositions")
    joins_last, takes_next = classes != 0, classes != 0
    if composes:
        joins_last[pairs[:, 1]] = joins_last[_HANGUL_VOWELS] = joins_last[_HANGUL_TAILS] = True
        takes_next |= joins_last
        takes_next[pairs[:, 0]] = takes_next[_HANGUL_LEADS] = takes_next[_HANGUL_WITHOUT_TAIL] = True
    changed, starts, lengths, points = tables.changes(mapping)
    joins_last[changed] = (lengths == 0) | joins_last[points.take(starts, mode="clip")]
    takes_next[changed] = (lengths == 0) | takes_next[points[starts + lengths - 1]]
    links = joins_last.view(np.uint8) | takes_next.view(np.uint8) << 1
    return Normalize(tables.mapping(mapping), classes, links, pairs if composes else pairs[:0])


@native_op("NormalizeUTF8", inputs=1, outputs="string", facts=like_first)
def normalize(*, normalization_form: str) -> Kernel:
    form = require_choice(normalization_form.upper(), "the form", "NFC", "NFD", "NFKC", "NFKD")
    return _normalizer("compatible" if "K" in form else "canonical", form.endswith("C"))


# TensorFlow's map is a variant. Ours is a string of int64s, which every op that moves variants moves too.
native_op("NormalizeUTF8WithOffsetsMap", inputs=1, outputs="output:string offsets_map:string")(normalize)


@native_op("CaseFoldUTF8", inputs=1, outputs="string", facts=like_first)
def case_fold() -> Kernel:
    return _normalizer("folded", True)


@op("FindSourceOffsets", outputs="int64")
def source_offsets(maps: Array, offsets: Array, splits: Array) -> Array:
    items, offsets = items_of(maps), offsets.ravel()
    checked_splits([splits], len(offsets))
    if len(splits) - 1 > len(items) or any(not item or len(item) % 8 for item in items):
        raise InvalidArgumentError("each row of offsets needs a map from NormalizeUTF8WithOffsetsMap")
    found = np.empty(len(offsets), np.int64)
    for item, (begin, end) in zip(items, pairwise(splits.tolist())):
        found[begin:end] = np.frombuffer(item, np.int64).take(offsets[begin:end], mode="clip")
    return found
