"""DecodeProtoV2 and EncodeProto, for messages whose descriptors are in the graph.

The ops see fields as they are on the wire. So protobuf gets a flat stand-in for the message, in which each field is
repeated, an enum is a number, and a string or an inner message is bytes.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tailrace._core.runtime.watch import poll_call
from tailrace.dtypes import Array, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.formats.definitions import attr_bytes
from tailrace.ops.definition import op
from tailrace.ops.text.items import items_of, require_choice, string_array

_BYTES, _INT32 = 12, 5  # FieldDescriptorProto's numbers for types
_STAND_INS = {9: _BYTES, 11: _BYTES, 14: _INT32}  # of a string, a message and an enum
# By FieldDescriptor.cpp_type: a field's own dtype, and then the others that may hold it.
_DTYPES = {
    1: ("int32", "int64"),
    2: ("int64",),
    3: ("uint32", "uint64", "int32", "int64"),
    4: ("uint64", "int64"),
    5: ("float64",),
    6: ("float32", "float64"),
    7: ("bool",),
    8: ("int32",),
    9: ("object",),
    10: ("object",),
}


class _Schema(NamedTuple):
    original: Any  # the two message classes
    flat: Any
    fields: list[Any]  # the original's descriptors


def _is_repeated(field: Any) -> bool:
    return bool(field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED)


def _find_type(source: str, name: str) -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool

    from tailrace.formats.proto.messages import message_class

    if source in ("", "local://"):
        return message_class(name.removeprefix("tensorflow.")).DESCRIPTOR
    if not source.startswith("bytes://"):
        raise InvalidArgumentError("descriptor_source must be 'local://', or 'bytes://' and the descriptors")
    pool: Any = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(attr_bytes(source)[len("bytes://") :]).file:
        pool.AddSerializedFile(file.SerializeToString())
    return pool.FindMessageTypeByName(name)


def _is_packed(field: Any) -> bool:
    if hasattr(field, "is_packed"):
        return bool(field.is_packed)
    options = field.GetOptions()  # of protobuf 4
    if options.HasField("packed"):
        return bool(options.packed)
    is_number = field.type not in (field.TYPE_STRING, field.TYPE_BYTES, field.TYPE_MESSAGE, field.TYPE_GROUP)
    return is_number and field.label == field.LABEL_REPEATED and field.file.syntax == "proto3"


@lru_cache(maxsize=16)
def _schema(source: str, name: str, field_names: tuple[str, ...]) -> _Schema:
    from google.protobuf import descriptor_pb2, descriptor_pool, message

    from tailrace.formats.proto.messages import class_of

    file: Any = descriptor_pb2.FileDescriptorProto(name="flat.proto")
    flat = file.message_type.add(name="Flat")
    pool: Any = descriptor_pool.DescriptorPool()
    try:
        original = _find_type(source, name)
        extension = original.file.pool.FindExtensionByName
        fields = [original.fields_by_name.get(each) or extension(each) for each in field_names]
        for index, field in enumerate(fields):
            kind = _STAND_INS.get(field.type, field.type)
            added = flat.field.add(name=f"f{index}", number=field.number, type=kind, label=field.LABEL_REPEATED)
            added.options.packed = _is_packed(field)
        pool.AddSerializedFile(file.SerializeToString())
    except (KeyError, TypeError, message.DecodeError) as error:
        raise InvalidArgumentError(
            f"the descriptors lack {name!r} or its fields, or are bad ({error!r:.200})"
        ) from None
    return _Schema(class_of(original), class_of(pool.FindMessageTypeByName("Flat")), fields)


def _own_dtype(field: Any, dtype: "np.dtype[Any]") -> str:
    if dtype.name not in _DTYPES[field.cpp_type]:
        raise InvalidArgumentError(f"the field {field.name!r} does not go with the dtype {dtype.name}")
    return _DTYPES[field.cpp_type][0]


def _parse(schema: _Schema, data: bytes, is_text: bool, sanitize: bool) -> Any:
    from google.protobuf import message, text_format

    poll_call()
    try:
        if is_text:
            data = text_format.Parse(data.decode(), schema.original()).SerializePartialToString()
        elif sanitize:
            data = schema.original.FromString(data).SerializePartialToString()
        return schema.flat.FromString(data)
    except (message.DecodeError, text_format.Error, ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"{data[:40]!r} is not a message of this type ({error!r:.200})") from None


def _default(field: Any) -> Any:
    if field.message_type or _is_repeated(field):
        return b"" if _DTYPES[field.cpp_type] == ("object",) else 0
    return field.default_value.encode() if isinstance(field.default_value, str) else field.default_value


@op("DecodeProtoV2", outputs="sizes:int32 values:output_types")
def decode_proto(
    data: Array,
    *,
    message_type: str,
    field_names: Sequence[str],
    output_types: Sequence[str],
    descriptor_source: str = "local://",
    message_format: str = "binary",
    sanitize: bool = False,
) -> list[Array]:
    if len(field_names) != len(output_types):
        raise InvalidArgumentError("each field must have one output type")
    schema = _schema(descriptor_source, message_type, tuple(field_names))
    is_text = require_choice(message_format, "message_format", "binary", "text") == "text"
    messages = [_parse(schema, item, is_text, sanitize) for item in items_of(data)]
    sizes, columns = np.zeros((len(messages), len(field_names)), np.int32), []
    for index, (field, dtype) in enumerate(zip(schema.fields, map(numpy_dtype, output_types))):
        rows = [getattr(each, f"f{index}")[0 if _is_repeated(field) else -1 :] for each in messages]
        sizes[:, index] = list(map(len, rows))
        width = sizes[:, index].max(initial=1)
        column = np.empty((len(rows), width), _own_dtype(field, dtype))
        column.fill(_default(field))
        column[np.arange(width) < sizes[:, index, None]] = np.array([x for row in rows for x in row], column.dtype)
        columns.append(column.astype(dtype).reshape(*data.shape, width))
    return [sizes.reshape(*data.shape, len(field_names)), *columns]


@op("EncodeProto", outputs="string")
def encode_proto(
    sizes: Array, *values: Array, field_names: Sequence[str], message_type: str, descriptor_source: str = "local://"
) -> Array:
    schema, batch = _schema(descriptor_source, message_type, tuple(field_names)), sizes.shape[:-1]
    if len(values) != len(field_names) or sizes.shape[-1:] != (len(values),) or sizes.dtype.kind != "i":
        raise InvalidArgumentError("each field must have one tensor of values, and one column of sizes")
    columns = []
    for index, (field, column) in enumerate(zip(schema.fields, values)):
        if not column.ndim or column.shape[:-1] != batch or (sizes[..., index] > column.shape[-1]).any():
            raise InvalidArgumentError(f"the values of the field {field.name!r} do not fit its sizes")
        columns.append(column.astype(_own_dtype(field, column.dtype)))

    def encode(place: tuple[int, ...]) -> bytes:
        poll_call()
        rows = (column[place][: max(size, 0)].tolist() for column, size in zip(columns, sizes[place]))
        return bytes(schema.flat(**{f"f{index}": row for index, row in enumerate(rows)}).SerializeToString())

    return string_array(map(encode, np.ndindex(batch)), batch)
