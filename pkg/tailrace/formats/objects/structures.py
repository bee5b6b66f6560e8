"""Convert a StructuredValue message into a nest."""

from collections import namedtuple
from functools import lru_cache
from typing import Any

from tailrace.dtypes import CODES, TensorSpec, numpy_dtype
from tailrace.feeds.composites import RaggedSpec, SparseSpec
from tailrace.feeds.nests import Unsupported
from tailrace.formats.definitions import read_tensor
from tailrace.formats.nodes import type_name
from tailrace.formats.proto.graph import convert_shape, convert_tensor
from tailrace.formats.proto.messages import as_dict

_SPARSE, _RAGGED = 1, 3  # of TypeSpecClass
_MOST_RAGGED_RANK = 64
_HANDLES = ("resource", "variant")


def convert_structure(message: Any) -> Any:
    field = message.WhichOneof("kind")
    if field is None:
        return Unsupported("a value of an unknown kind")
    value = getattr(message, field)
    match field:
        case "none_value":
            return None
        case "list_value":
            return [convert_structure(item) for item in value.values]
        case "tuple_value":
            return tuple(convert_structure(item) for item in value.values)
        case "dict_value":
            return {key: convert_structure(item) for key, item in as_dict(value.fields).items()}
        case "named_tuple_value":
            kind = _named_tuple(value.name, tuple(pair.key for pair in value.values))
            return kind(*(convert_structure(pair.value) for pair in value.values))
        case "tensor_shape_value":
            return convert_shape(value)
        case "tensor_dtype_value":
            return type_name(value)
        case "tensor_spec_value" | "bounded_tensor_spec_value":
            dtype = type_name(value.dtype)
            return _refusal(dtype) or TensorSpec(numpy_dtype(dtype), convert_shape(value.shape))
        case "type_spec_value":
            return convert_composite(value)
        case "tensor_value" | "numpy_value":
            return read_tensor(convert_tensor(value, "a function's default"))
    return value


@lru_cache(maxsize=1024)
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    return namedtuple(name, fields, rename=True)  # it refuses a name that is no identifier


def _refusal(dtype: str) -> Unsupported | None:
    return Unsupported(f"a tensor of {dtype}") if dtype not in CODES or dtype in _HANDLES else None


def convert_composite(spec: Any) -> Any:
    if spec.type_spec_class not in (_SPARSE, _RAGGED):
        return Unsupported(spec.type_spec_class_name or "a composite tensor")
    shape, dtype, *rest = convert_structure(spec.type_state)
    if shape is not None and not all(size is None or type(size) is int for size in shape):
        raise ValueError(f"{shape!r} is not a shape")
    if refusal := _refusal(dtype):
        return refusal
    if spec.type_spec_class == _SPARSE:
        return SparseSpec(numpy_dtype(dtype), shape)
    rank, splits_dtype = rest[:2]
    if type(rank) is not int or not 0 <= rank <= _MOST_RAGGED_RANK or splits_dtype not in ("int32", "int64"):
        raise ValueError(f"a ragged tensor has {rank!r} row splits of {splits_dtype!r}")
    if rank == 0:
        return TensorSpec(numpy_dtype(dtype), shape)
    return RaggedSpec(numpy_dtype(dtype), shape, rank, numpy_dtype(splits_dtype))
