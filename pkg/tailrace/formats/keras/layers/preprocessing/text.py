"""TextVectorization. Between its steps, the tokens of all rows are one vector, which `splits` divides."""

import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, concat, index, reshape, size_of, squeeze
from tailrace.formats.keras.layers.preprocessing.encoding import count, encode, mode_of
from tailrace.formats.keras.layers.preprocessing.lookups import IGNORED, Indexing, Vocabulary, lookup_dtype
from tailrace.formats.keras.table import Call, layer

_PUNCTUATION = f"[{re.escape(string.punctuation)}]"
_STANDARDS = (None, "lower", "strip_punctuation", "lower_and_strip_punctuation")


class Rows(NamedTuple):
    tokens: Tensor
    splits: Tensor


@layer("TextVectorization", casts=False, ignores=IGNORED)
def text_vectorization(
    call: Call,
    x: Tensor,
    *,
    standardize: Any = "lower_and_strip_punctuation",
    split: Any = "whitespace",
    ngrams: int | Sequence[int] | None = None,
    output_mode: str = "int",
    output_sequence_length: int | None = None,
    vocabulary: Any = None,
    vocabulary_size: int | None = None,
    idf_weights: Any = None,
    max_tokens: int | None = None,
    pad_to_max_tokens: bool = False,
    ragged: bool = False,
) -> Tensor:
    if ragged:
        raise ValueError("it gives a ragged tensor, which is not supported")
    if x.dtype != "string":
        raise ValueError(f"it takes strings, but its input is of {x.dtype}")
    _require_built_in("standardize", standardize, _STANDARDS)
    _require_built_in("split", split, (None, "whitespace", "character"))
    mode = mode_of(output_mode)
    dtype = lookup_dtype(call, mode)
    indexing = Indexing(mode, "string", "", "[UNK]")
    padded_to = max_tokens if pad_to_max_tokens else None
    known = Vocabulary(call, indexing, vocabulary, vocabulary_size, padded_to, idf_weights)
    x = _standardized(call, x, standardize or "")
    if split is None and ngrams is None and output_sequence_length is None:
        return known.weighted(encode(known.indices_of(x), mode, known.depth, dtype))
    if split is not None and x.rank > 1:
        x = squeeze(x, -1)
    rows = _split(call, x, split)
    if ngrams is not None:
        rows = _ngrams(call, rows, range(1, ngrams + 1) if isinstance(ngrams, int) else ngrams)
    ids = known.indices_of(rows.tokens)
    if mode == "int":
        y = _padded(call, ids, rows.splits, output_sequence_length)
    elif mode == "one_hot":
        raise ValueError("with the output_mode 'one_hot' it gives a ragged tensor, which is not supported")
    else:
        y = known.weighted(count(ids, mode, known.depth, dtype, splits=rows.splits))
    outer = range(x.rank - 1 if split is None else x.rank)
    shape = [*(x.length(axis) for axis in outer), y.length(1)]
    if len(outer) != 1:
        y = reshape(y, [*(size_of(x, axis) for axis in outer), size_of(y, 1)])
    return y.known_as(shape)


def _require_built_in(key: str, value: Any, choices: Sequence[str | None]) -> None:
    if value not in choices:
        name = value.get("config") if isinstance(value, dict) else value
        raise ValueError(
            f"its {key} is the Python function {name!r}, which the file does not hold: "
            "call model.export(folder) in Keras, and open that SavedModel"
        )


def _standardized(call: Call, x: Tensor, standard: str) -> Tensor:
    shape = x.facts.shape
    if "lower" in standard:
        x = call.op("StringLower", x)
    if "strip_punctuation" in standard:
        x = call.op("StaticRegexReplace", x, pattern=_PUNCTUATION, rewrite="")
    return x.known_as(shape)


def _split(call: Call, x: Tensor, split: str | None) -> Rows:
    texts = reshape(x, [-1])
    if split == "character":
        splits, points = call.graph.outputs("UnicodeDecode", texts, input_encoding="UTF-8", Tsplits="int64")
        each = cast(call.op("Range", 0, size_of(points, 0) + 1, 1, Tidx="int32"), "int64")
        return Rows(call.op("UnicodeEncode", points, each, output_encoding="UTF-8"), splits)
    if split is None:
        splits = call.op("Range", 0, size_of(texts, 0) + 1, size_of(x, -1), Tidx="int32")
        return Rows(texts, cast(splits, "int64"))
    places, words, _ = call.graph.outputs("StringSplitV2", texts, "")
    row_ids = cast(index(places, slice(None), 0), "int32")
    lengths = call.op("Bincount", row_ids, size_of(texts, 0), np.empty(0, np.int64), T="int64")
    return Rows(words, concat([call.graph.tensor([0], "int64"), call.op("Cumsum", lengths, 0)], 0))


def _ngrams(call: Call, rows: Rows, widths: Sequence[int]) -> Rows:
    unpadded: dict[str, Any] = {"left_pad": "", "right_pad": "", "pad_width": 0, "preserve_short_sequences": False}
    made = call.graph.outputs(
        "StringNGrams", *rows, separator=" ", ngram_widths=list(widths), Tsplits="int64", **unpadded
    )
    return Rows(*made)


def _padded(call: Call, ids: Tensor, splits: Tensor, length: int | None) -> Tensor:
    shape = np.array([-1, -1 if length is None else length], np.int64)
    padded = call.op(
        "RaggedTensorToTensor", shape, ids, np.int64(0), splits, T="int64", row_partition_types=["ROW_SPLITS"]
    )
    return padded.known_as([None, length])
