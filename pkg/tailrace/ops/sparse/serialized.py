"""Sparse tensors as three serialised tensors: the indices, the values and the shape.

Nothing but these ops can look into the variant form. So each element just holds the string, in a ragged variant.
"""

from collections.abc import Sequence

import numpy as np

from tailrace._core.kernels.sparse.tensors import checked_sparse
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, op
from tailrace.ops.parsing.decoding import parse_tensor
from tailrace.ops.parsing.serialized import tensor_bytes
from tailrace.ops.sparse.tensors import Sparse

_SPARSE = "sparse_indices:int64 sparse_values:dtype sparse_shape:int64"


@op("_SerializeSparse", outputs="string")
def serialize(indices: Array, values: Array, shape: Array) -> Array:
    checked_sparse(indices, values, shape, 0)
    return np.array([tensor_bytes(part, packed_strings=True) for part in (indices, values, shape)], object)


@op("_SerializeManySparse", outputs="string")
def serialize_rows(indices: Array, values: Array, shape: Array) -> Array:
    if len(checked_sparse(indices, values, shape)) < 2:
        raise InvalidArgumentError("the tensor must have at least two axes")
    if (np.diff(indices[:, 0]) < 0).any():
        raise InvalidArgumentError("the indices are out of order")
    rows = np.empty((shape[0], 3), object)
    rows[:] = serialize(indices[:0, 1:], values[:0], shape[1:])
    filled, starts, counts = np.unique(indices[:, 0], return_index=True, return_counts=True)
    for row, start, end in zip(filled, starts, starts + counts):
        rows[row] = serialize(indices[start:end, 1:], values[start:end], shape[1:])
    return rows


def _reshaped(build: Builder, x: Value, *shape: int) -> Value:
    return build("Reshape", x, build.constant(np.array(shape, np.int32)))


def _define(name: str) -> None:
    @composite_op(name, inputs=3, outputs="out_type")
    def serialize_as(build: Builder, *sparse: Value, out_type: str = "string") -> Value:
        strings = build(f"_{name}", *sparse)
        if out_type == "string":
            return strings
        variants = build("RaggedTensorToVariant", _reshaped(build, strings, -1, 1), RAGGED_RANK=0, batched_input=True)
        return build("Reshape", variants, build("Shape", strings))


_define("SerializeSparse")
_define("SerializeManySparse")


def _parsed(strings: Array, dtype: str) -> Sparse:
    indices = parse_tensor(strings[0, ...], out_type="int64")
    values = parse_tensor(strings[1, ...], out_type=dtype)
    shape = parse_tensor(strings[2, ...], out_type="int64")
    checked_sparse(indices, values, shape, 0)
    return indices, values, shape


@op("_DeserializeSparse", "DeserializeManySparse", outputs=_SPARSE)
def deserialize(strings: Array, *, dtype: str) -> Sparse:
    """Stacks the tensors, in a shape that holds the largest."""
    if strings.shape[-1:] != (3,) or strings.size == 0:
        raise InvalidArgumentError("the input must hold at least one sparse tensor, along a last axis of 3")
    indices, values, shapes = zip(*(_parsed(row, dtype) for row in strings.reshape(-1, 3)))
    if len({len(shape) for shape in shapes}) > 1:
        raise InvalidArgumentError("the sparse tensors' ranks differ")
    batch = strings.shape[:-1]
    places = np.argwhere(np.ones(batch, bool)).repeat([len(part) for part in values], axis=0)
    shape = np.array([*batch, *np.max(shapes, axis=0)], np.int64)
    return np.hstack([places, np.concatenate(indices)]), np.concatenate(values), shape


@composite_op("DeserializeSparse", inputs=1, outputs=_SPARSE)
def deserialize_any(build: Builder, serialized: Value, *, dtype: str, Tserialized: str = "string") -> Sequence[Value]:
    if Tserialized == "variant":
        _, strings = build.add(
            "RaggedTensorFromVariant", _reshaped(build, serialized, -1),
            input_ragged_rank=0, output_ragged_rank=1, Tvalues="string", Tsplits="int64",
        )  # fmt: skip
        serialized = build("Reshape", strings, build("Shape", serialized))
    return build.add("_DeserializeSparse", serialized, dtype=dtype)
