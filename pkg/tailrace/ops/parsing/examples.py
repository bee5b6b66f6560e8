"""Parsing of tf.Example and tf.SequenceExample."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from tailrace._core.kernels.parsing.examples import ParseExamples
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array, PartialShape, dtype_code, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.formats.definitions import attr_bytes
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, native_op, op
from tailrace.ops.sparse.ragged import to_sparse
from tailrace.ops.text.items import items_of, string_array

Names = Sequence[str]
_LISTS = {"string": "bytes_list", "float32": "float_list", "int64": "int64_list"}


def _outputs(prefix: str, count: str, dense_types: str) -> str:
    return (
        f"{prefix}sparse_indices:int64*{count} {prefix}sparse_values:{prefix}sparse_types "
        f"{prefix}sparse_shapes:int64*{count} {prefix}dense_values:{dense_types}"
    )


def _ragged_outputs(prefix: str, *splits: str) -> str:
    others = (f"{prefix}ragged_{name}_splits:{prefix}ragged_split_types" for name in splits)
    return " ".join([f" {prefix}ragged_values:{prefix}ragged_value_types", *others])


CONTEXT = _outputs("context_", "Ncontext_sparse", "Tcontext_dense")
FEATURE_LISTS = _outputs("feature_list_", "Nfeature_list_sparse", "feature_list_dense_types")
LENGTHS = " feature_list_dense_lengths:int64*Nfeature_list_dense"


@native_op("ParseExample", inputs=(2, None), outputs=_outputs("", "Nsparse", "Tdense"))
@native_op(
    "ParseExampleV2", inputs=(2, None), outputs=_outputs("", "num_sparse", "Tdense") + _ragged_outputs("", "row")
)
def parse(
    *,
    sparse_types: Names,
    Tdense: Names,
    dense_shapes: Sequence[PartialShape],
    ragged_value_types: Names = (),
    ragged_split_types: Names = (),
) -> Kernel:
    dense = [*zip(map(dtype_code, Tdense), dense_shapes, strict=True)]
    ragged = [*zip(map(dtype_code, ragged_value_types), map(dtype_code, ragged_split_types), strict=True)]
    return ParseExamples([*map(dtype_code, sparse_types)], dense, ragged)


def constant_keys(build: Builder, *keys: str) -> Value:
    return build.constant(string_array(map(attr_bytes, keys)))


@composite_op("ParseSingleExample", inputs=(1, None), outputs=_outputs("", "num_sparse", "Tdense"))
def parse_single(
    build: Builder,
    example: Value,
    *defaults: Value,
    sparse_keys: Names,
    dense_keys: Names,
    sparse_types: Names,
    Tdense: Names,
    dense_shapes: Sequence[PartialShape],
) -> Sequence[Value]:
    attrs = {
        "num_sparse": len(sparse_types),
        "sparse_types": sparse_types,
        "Tdense": Tdense,
        "dense_shapes": dense_shapes,
    }
    return build.add(
        "ParseExampleV2",
        example,
        constant_keys(build),
        constant_keys(build, *sparse_keys, *dense_keys),
        *defaults,
        **attrs,
    )


@composite_op(
    "ParseSequenceExampleV2",
    inputs=(9, None),
    outputs=f"{CONTEXT}{_ragged_outputs('context_', 'row')} {FEATURE_LISTS}{LENGTHS}"
    + _ragged_outputs("feature_list_", "outer", "inner"),
)
def parse_sequences(
    build: Builder,
    examples: Value,
    names: Value,
    *others: Value,
    context_sparse_types: Names = (),
    Tcontext_dense: Names = (),
    context_dense_shapes: Sequence[PartialShape] = (),
    context_ragged_value_types: Names = (),
    context_ragged_split_types: Names = (),
    feature_list_sparse_types: Names = (),
    feature_list_dense_types: Names = (),
    feature_list_dense_shapes: Sequence[PartialShape] = (),
    feature_list_ragged_value_types: Names = (),
    feature_list_ragged_split_types: Names = (),
    Ncontext_sparse: int = 0,
    Nfeature_list_sparse: int = 0,
    Nfeature_list_dense: int = 0,
) -> Sequence[Value]:
    """On the wire, the context is an Example."""
    context = build.add(
        "ParseExampleV2", examples, names, *others[:3], *others[7:],
        num_sparse=Ncontext_sparse, sparse_types=context_sparse_types, Tdense=Tcontext_dense,
        dense_shapes=context_dense_shapes, ragged_value_types=context_ragged_value_types,
        ragged_split_types=context_ragged_split_types,
    )  # fmt: skip
    lists = build.add(
        "_ParseFeatureLists", examples, *others[3:7],
        num_sparse=Nfeature_list_sparse, sparse_types=feature_list_sparse_types, num_dense=Nfeature_list_dense,
        dense_types=feature_list_dense_types, dense_shapes=feature_list_dense_shapes,
        ragged_value_types=feature_list_ragged_value_types, ragged_split_types=feature_list_ragged_split_types,
    )  # fmt: skip
    return [*context, *lists]


def _feature_list(examples: list[dict[str, Any]], key: bytes, dtype: str) -> tuple[Array, Array, Array]:
    """As a ragged tensor: the splits of steps by example, those of values by step, and the values."""
    name = key.decode(errors="replace")
    lists = [example[name].feature if name in example else () for example in examples]
    steps = [feature for features in lists for feature in features]
    if any(step.WhichOneof("kind") not in (None, _LISTS[dtype]) for step in steps):
        raise InvalidArgumentError(f"the feature list {name!r} has another dtype than {dtype}")
    rows = [getattr(step, _LISTS[dtype]).value for step in steps]
    outer, inner = (np.cumsum([0, *map(len, level)], dtype=np.int64) for level in (lists, rows))
    return outer, inner, np.array([value for row in rows for value in row], numpy_dtype(dtype))


def _dense_list(key: bytes, outer: Array, inner: Array, values: Array, shape: Any) -> tuple[Array, Array]:
    if (np.diff(inner) != prod(shape)).any():
        raise InvalidArgumentError(f"a step of the feature list {key!r} does not have {prod(shape)} values")
    lengths = np.diff(outer)
    padded = np.full((len(lengths), lengths.max(initial=0), *shape), b"" if values.dtype.hasobject else 0, values.dtype)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = values.reshape(outer[-1], *shape)
    return padded, lengths


@op(
    "_ParseFeatureLists",
    outputs=f"{_outputs('', 'num_sparse', 'dense_types')} lengths:int64*num_dense"
    + _ragged_outputs("", "outer", "inner"),
)
def parse_feature_lists(
    serialized: Array,
    sparse_keys: Array,
    dense_keys: Array,
    ragged_keys: Array,
    may_be_missing: Array,
    *,
    sparse_types: Names,
    dense_types: Names,
    dense_shapes: Sequence[PartialShape],
    ragged_value_types: Names,
    ragged_split_types: Names,
) -> list[Array]:
    from tailrace.formats.proto.messages import as_dict, message_class

    parse_one, single = message_class("SequenceExample").FromString, serialized.ndim == 0
    examples = [as_dict(parse_one(item).feature_lists.feature_list) for item in items_of(serialized)]
    sparse, dense, ragged = [], [], []
    for key, dtype in zip(items_of(sparse_keys), sparse_types, strict=True):
        indices, values, shape = to_sparse(*_feature_list(examples, key, dtype))
        sparse.append((indices[:, single:], values, shape[single:]))
    for key, dtype, sizes, optional in zip(
        items_of(dense_keys), dense_types, dense_shapes, may_be_missing, strict=True
    ):
        if not optional and not all(key.decode(errors="replace") in example for example in examples):
            raise InvalidArgumentError(f"the feature list {key!r} is missing, and allow_missing is not set")
        parts = _dense_list(key, *_feature_list(examples, key, dtype), sizes)
        dense.append([part[0, ...] if single else part for part in parts])
    for key, dtype, splits in zip(items_of(ragged_keys), ragged_value_types, ragged_split_types, strict=True):
        outer, inner, values = _feature_list(examples, key, dtype)
        ragged.append((values, outer.astype(splits), inner.astype(splits)))
    return [part for group in (sparse, dense, ragged) for parts in zip(*group) for part in parts]
