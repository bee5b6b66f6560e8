"""The ops that parsed a tf.SequenceExample before TensorFlow 2.1."""

from collections.abc import Sequence

import numpy as np

from tailrace.dtypes import Array, PartialShape
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, op
from tailrace.ops.parsing.examples import CONTEXT, FEATURE_LISTS, LENGTHS, Names, constant_keys, parse_sequences


@op("_IsAmong", outputs="bool")
def is_among(keys: Array, others: Array) -> Array:
    return np.isin(keys, others)


@composite_op("ParseSingleSequenceExample", inputs=(3, None), outputs=f"{CONTEXT} {FEATURE_LISTS}")
def parse_single(
    build: Builder,
    example: Value,
    may_be_missing: Value,
    *others: Value,
    context_sparse_types: Names = (),
    Tcontext_dense: Names = (),
    context_dense_shapes: Sequence[PartialShape] = (),
    feature_list_sparse_types: Names = (),
    feature_list_dense_types: Names = (),
    feature_list_dense_shapes: Sequence[PartialShape] = (),
    Ncontext_sparse: int = 0,
    Nfeature_list_sparse: int = 0,
    Nfeature_list_dense: int = 0,
) -> Sequence[Value]:
    """Each key is an input of its own. The defaults follow them, and then a name."""
    none, keys = constant_keys(build), []
    for count in (Ncontext_sparse, len(Tcontext_dense), Nfeature_list_sparse, Nfeature_list_dense):
        keys.append(build("Pack", *others[:count]) if count else none)
        others = others[count:]
    optional = build("_IsAmong", keys[3], may_be_missing)
    outputs = parse_sequences(
        build, example, none, *keys[:2], none, *keys[2:], none, optional, *others[:-1],
        context_sparse_types=context_sparse_types, Tcontext_dense=Tcontext_dense,
        context_dense_shapes=context_dense_shapes, feature_list_sparse_types=feature_list_sparse_types,
        feature_list_dense_types=feature_list_dense_types, feature_list_dense_shapes=feature_list_dense_shapes,
        Ncontext_sparse=Ncontext_sparse, Nfeature_list_sparse=Nfeature_list_sparse,
        Nfeature_list_dense=Nfeature_list_dense,
    )  # fmt: skip
    return outputs[: len(outputs) - Nfeature_list_dense]  # without the lengths


@composite_op("ParseSequenceExample", inputs=(2, None), outputs=f"{CONTEXT} {FEATURE_LISTS}{LENGTHS}")
def parse_batch(
    build: Builder,
    examples: Value,
    names: Value,
    *defaults: Value,
    feature_list_dense_missing_assumed_empty: Names,
    context_sparse_keys: Names,
    context_dense_keys: Names,
    feature_list_sparse_keys: Names,
    feature_list_dense_keys: Names,
    context_sparse_types: Names = (),
    Tcontext_dense: Names = (),
    context_dense_shapes: Sequence[PartialShape] = (),
    feature_list_sparse_types: Names = (),
    feature_list_dense_types: Names = (),
    feature_list_dense_shapes: Sequence[PartialShape] = (),
    Ncontext_sparse: int = 0,
    Nfeature_list_sparse: int = 0,
    Nfeature_list_dense: int = 0,
) -> Sequence[Value]:
    groups = (context_sparse_keys, context_dense_keys, (), feature_list_sparse_keys, feature_list_dense_keys, ())
    optional = np.array([key in feature_list_dense_missing_assumed_empty for key in feature_list_dense_keys], bool)
    return parse_sequences(
        build, examples, names, *(constant_keys(build, *keys) for keys in groups), build.constant(optional), *defaults,
        context_sparse_types=context_sparse_types, Tcontext_dense=Tcontext_dense,
        context_dense_shapes=context_dense_shapes, feature_list_sparse_types=feature_list_sparse_types,
        feature_list_dense_types=feature_list_dense_types, feature_list_dense_shapes=feature_list_dense_shapes,
        Ncontext_sparse=Ncontext_sparse, Nfeature_list_sparse=Nfeature_list_sparse,
        Nfeature_list_dense=Nfeature_list_dense,
    )  # fmt: skip
