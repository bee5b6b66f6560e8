"""Sparse tensors as three serialised tensors: the indices, the values and the shape.

Nothing but these ops can look into the variant form. So each element just holds the string, in a ragged variant.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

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


def _serialized_parts(array: Array, bounds: list[int]) -> Iterator[bytes]:
    """Numbers are serialised as a header and then their bytes, and parts of one length have the same header."""
    headers: dict[int, bytes] = {}
    for start, end in pairwise(bounds):
        part = array[start:end]
        if len(part) in headers:
            yield headers[len(part)] + part.tobytes()
            continue
        whole = tensor_bytes(part, packed_strings=True)
        if not array.dtype.hasobject:
            headers[len(part)] = whole[: len(whole) - part.nbytes]
        yield whole


@op("_SerializeManySparse", outputs="string")
def serialize_rows(indices: Array, values: Array, shape: Array) -> Array:
    if len(checked_sparse(indices, values, shape)) < 2:
        raise InvalidArgumentError("the tensor must have at least two axes")
    if (np.diff(indices[:, 0]) < 0).any():
        raise InvalidArgumentError("the indices are out of order")
    bounds = np.searchsorted(indices[:, 0], np.arange(shape[0] + 1)).tolist()
    rows = np.empty((shape[0], 3), object)
    rows[:, 0] = list(_serialized_parts(np.ascontiguousarray(indices[:, 1:]), bounds))
    rows[:, 1] = list(_serialized_parts(values, bounds))
    rows[:, 2] = np.array(tensor_bytes(shape[1:], packed_strings=True), object)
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


def _parsed(strings: Array, dtype: str) -> Iterator[Array]:
    """A string with the length and the header of an earlier one differs from it only in its numbers."""
    known: dict[int, tuple[bytes, Array]] = {}
    for text in strings.tolist():
        header, like = known.get(len(text), (b"", None))
        if like is not None and text.startswith(header):
            yield np.ndarray(like.shape, like.dtype, text, len(header))
            continue
        array = parse_tensor(np.array(text, object), out_type=dtype)
        if array.dtype.kind in "fiuc" and tensor_bytes(array, packed_strings=True) == text:
            known[len(text)] = text[: len(text) - array.nbytes], array
        yield array


@op("_DeserializeSparse", "DeserializeManySparse", outputs=_SPARSE)
def deserialize(strings: Array, *, dtype: str) -> Sparse:
    """Stacks the tensors, in a shape that holds the largest."""
    if strings.shape[-1:] != (3,) or strings.size == 0:
        raise InvalidArgumentError("the input must hold at least one sparse tensor, along a last axis of 3")
    columns = zip(strings.reshape(-1, 3).T, ("int64", dtype, "int64"))
    indices, values, shapes = (list(_parsed(*column)) for column in columns)
    for sparse in {(i.shape, v.shape, s.shape): (i, v, s) for i, v, s in zip(indices, values, shapes)}.values():
        checked_sparse(*sparse, 0)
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
