"""Layers that map tokens to indices, and back, through a hash table that is filled at load."""

from typing import Any, NamedTuple

import numpy as np

from tailrace.dtypes import numpy_dtype
from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, where
from tailrace.formats.keras.layers.preprocessing.categories import Salt, hash_bucket
from tailrace.formats.keras.layers.preprocessing.encoding import checked, encode, mode_of, output_dtype
from tailrace.formats.keras.layers.preprocessing.vocabulary import find_tokens
from tailrace.formats.keras.table import Call, layer

IGNORED = "sparse encoding has_input_vocabulary has_static_table"
_NOWHERE = np.iinfo(np.int64).max  # the index of the mask token in a mode that drops it


class Indexing(NamedTuple):
    """The indices are: the mask token's in the mode "int", then the buckets for unknown values, then the tokens'."""

    mode: str
    dtype: str  # of the tokens
    mask_token: Any
    oov_token: Any
    buckets: int = 1
    hashes: bool = True  # whether an unknown value's bucket is its hash, and not its remainder
    salt: Salt = None

    @property
    def special(self) -> list[Any]:
        has_mask = self.mask_token is not None and self.mode == "int"
        return [self.mask_token] * has_mask + [self.oov_token] * self.buckets


class Vocabulary:
    def __init__(
        self, call: Call, indexing: Indexing, stated: Any, size: int | None, padded_to: int | None, idf: Any
    ) -> None:
        self._call = call
        self._indexing = indexing
        tokens = find_tokens(call, stated, indexing.special, size, indexing.dtype)
        end = len(indexing.special) + len(tokens)
        indices = list(range(len(indexing.special), end))
        if indexing.mask_token is not None:
            tokens.append(indexing.mask_token)
            indices.append(0 if indexing.mode == "int" else _NOWHERE)
        self.depth = padded_to or end
        self._tokens = call.graph.tensor(np.array(tokens, numpy_dtype(indexing.dtype)), indexing.dtype)
        self._indices = call.graph.tensor(indices, "int64")
        self._idf = _idf_weights(call, idf, end, self.depth) if indexing.mode == "tf_idf" else None

    def indices_of(self, x: Tensor) -> Tensor:
        call, indexing = self._call, self._indexing
        if (x.dtype == "string") != (indexing.dtype == "string"):
            raise ValueError(f"its tokens are of {indexing.dtype}, but its input is of {x.dtype}")
        x = cast(x, indexing.dtype)
        first_bucket = len(indexing.special) - indexing.buckets
        if indexing.buckets == 1:
            return self._find(x, self._tokens, self._indices, first_bucket)
        ids = self._find(x, self._tokens, self._indices, -1)
        known = call.op("NotEqual", ids, np.int64(-1))
        if indexing.buckets == 0:
            return checked(ids, known, "a value is not in the vocabulary, and num_oov_indices is 0")
        if indexing.hashes:
            bucket = hash_bucket(x, indexing.buckets, indexing.salt)
        else:
            bucket = call.op("FloorMod", x, np.int64(indexing.buckets))
        return where(known, ids, bucket + first_bucket)

    def tokens_of(self, ids: Tensor) -> Tensor:
        return self._find(cast(ids, "int64"), self._indices, self._tokens, self._indexing.oov_token)

    def weighted(self, counts: Tensor) -> Tensor:
        if self._idf is None:
            return counts
        return (counts * cast(self._idf, counts.dtype or "")).known_as(counts.facts.shape)

    def _find(self, x: Tensor, keys: Tensor, values: Tensor, default: Any) -> Tensor:
        graph = x.graph
        types: dict[str, Any] = {"Tin": keys.dtype, "Tout": values.dtype}
        table = graph.op("HashTableV2", key_dtype=keys.dtype, value_dtype=values.dtype, use_node_name_sharing=True)
        graph.startup.append(graph.effect("LookupTableImportV2", table, keys, values, **types))
        found = graph.op("LookupTableFindV2", table, x, graph.tensor(default, values.dtype), **types)
        return found.known_as(x.facts.shape)


def _idf_weights(call: Call, stated: Any, size: int, depth: int) -> Tensor:
    """An .h5 file of Keras 3 has them only in the config. There, the special tokens may lack theirs: the mean."""
    if stated is None or call.is_keras_2:
        return call.weight("idf_weights", (depth,), trainable=False, dtype="float32")
    call.ignore_weights()
    missing = size - len(stated)
    if missing < 0:
        raise ValueError(f"it has {len(stated)} idf_weights for {size} tokens")
    return call.graph.tensor([*[np.mean(stated)] * missing, *stated, *[0] * (depth - size)], "float32")


def lookup_dtype(call: Call, mode: str) -> str:
    if call.is_keras_2:
        return output_dtype(call, mode)
    return "float32" if mode == "tf_idf" else "int64"


@layer("StringLookup", "IntegerLookup", casts=False, ignores=f"{IGNORED} vocabulary_dtype")
def lookup(
    call: Call,
    x: Tensor,
    *,
    oov_token: Any,
    mask_token: Any = None,
    vocabulary: Any = None,
    vocabulary_size: int | None = None,
    idf_weights: Any = None,
    max_tokens: int | None = None,
    pad_to_max_tokens: bool = False,
    num_oov_indices: int = 1,
    oov_method: str = "floormod",
    salt: Salt = None,
    invert: bool = False,
    output_mode: str = "int",
) -> Tensor:
    mode = mode_of(output_mode)
    dtype = "string" if call.spec.kind == "StringLookup" else "int64"
    hashes = dtype == "string" or oov_method == "farmhash"
    indexing = Indexing(mode, dtype, mask_token, oov_token, num_oov_indices, hashes, salt)
    padded_to = max_tokens if pad_to_max_tokens else None
    known = Vocabulary(call, indexing, vocabulary, vocabulary_size, padded_to, idf_weights)
    if invert:
        return known.tokens_of(x)
    return known.weighted(encode(known.indices_of(x), mode, known.depth, lookup_dtype(call, mode)))
