"""Parsing of tf.Example and tf.SequenceExample."""

from collections.abc import Sequence
from typing import Any

from tailrace._core.kernels.parsing.examples import ParseExamples, ParseFeatureLists
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import PartialShape, dtype_code
from tailrace.formats.definitions import attr_bytes
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, native_op
from tailrace.ops.text.items import string_array

Names = Sequence[str]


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


def _features(
    sparse: Names, dense: Names, shapes: Sequence[PartialShape], ragged: Names, splits: Names
) -> tuple[list[Any], list[Any], list[Any]]:
    return (
        [*map(dtype_code, sparse)],
        [*zip(map(dtype_code, dense), shapes, strict=True)],
        [*zip(map(dtype_code, ragged), map(dtype_code, splits), strict=True)],
    )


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
    return ParseExamples(*_features(sparse_types, Tdense, dense_shapes, ragged_value_types, ragged_split_types))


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


@native_op(
    "_ParseFeatureLists",
    inputs=5,
    outputs=f"{_outputs('', 'num_sparse', 'dense_types')} lengths:int64*num_dense"
    + _ragged_outputs("", "outer", "inner"),
)
def parse_feature_lists(
    *,
    sparse_types: Names,
    dense_types: Names,
    dense_shapes: Sequence[PartialShape],
    ragged_value_types: Names,
    ragged_split_types: Names,
) -> Kernel:
    features = _features(sparse_types, dense_types, dense_shapes, ragged_value_types, ragged_split_types)
    return ParseFeatureLists(*features)
