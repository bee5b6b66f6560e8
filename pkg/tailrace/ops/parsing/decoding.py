"""Ops that read tensors out of strings: raw bytes, Base64, CSV and TensorProtos."""

import base64
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace.dtypes import Array, dtype_name, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.formats.definitions import attr_bytes, read_tensor
from tailrace.ops.definition import op
from tailrace.ops.numeric import scalar_integer
from tailrace.ops.text.formatting import parse_number
from tailrace.ops.text.items import check_room, each_string, items_of, one_string


def _numbers(items: list[bytes], size: int, shape: tuple[int, ...], out_type: str, little_endian: bool) -> Array:
    dtype = numpy_dtype(out_type)
    if dtype.hasobject or dtype.names or size % dtype.itemsize or any(len(item) != size for item in items):
        raise InvalidArgumentError(f"the strings must have one length, which whole {out_type} values fill")
    flat = np.frombuffer(b"".join(items), np.uint8)
    flat = flat != 0 if dtype.kind == "b" else flat.view(dtype)
    return (flat if little_endian else flat.byteswap()).reshape(*shape, size // dtype.itemsize)


@op("DecodeRaw", outputs="out_type")
def decode_raw(text: Array, *, out_type: str, little_endian: bool = True) -> Array:
    items = items_of(text)
    return _numbers(items, len(items[0]) if items else 0, text.shape, out_type, little_endian)


@op("DecodePaddedRaw", outputs="out_type")
def decode_padded_raw(text: Array, fixed_length: Array, *, out_type: str, little_endian: bool = True) -> Array:
    size = scalar_integer(fixed_length, "fixed_length")
    if size <= 0:
        raise InvalidArgumentError("fixed_length must be positive")
    check_room(size * text.size)
    items = [item[:size].ljust(size, b"\0") for item in items_of(text)]
    return _numbers(items, size, text.shape, out_type, little_endian)


@op("EncodeBase64", outputs="string")
def encode_base64(text: Array, *, pad: bool = False) -> Array:
    return each_string(lambda item: base64.urlsafe_b64encode(item).rstrip(b"" if pad else b"="), text)


def _from_base64(text: bytes) -> bytes:
    bare = text if len(text) % 4 else text.removesuffix(b"=").removesuffix(b"=")
    if len(bare) % 4 == 1 or not re.fullmatch(rb"[-\w]*", bare):
        raise InvalidArgumentError(f"{text[:40]!r} is not web-safe Base64, which has '-' and '_' for '+' and '/'")
    return base64.urlsafe_b64decode(bare + b"==")


@op("DecodeBase64", outputs="string")
def decode_base64(text: Array) -> Array:
    return each_string(_from_base64, text)


def _fields(record: bytes, field: "re.Pattern[bytes]") -> list[bytes]:
    fields, at = [], 0
    while record:
        match = field.match(record, at)
        if match is None:
            raise InvalidArgumentError(f"the field at byte {at} has a stray quote or line end")
        fields.append(match["plain"] if match["quoted"] is None else match["quoted"].replace(b'""', b'"'))
        if not match["next"]:
            break
        at = match.end()
    return fields


@op("DecodeCSV", outputs="OUT_TYPE")
def decode_csv(
    records: Array,
    *defaults: Array,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Sequence[int] = (),
) -> list[Array]:
    if len(attr_bytes(field_delim)) != 1 or any(default.size > 1 for default in defaults):
        raise InvalidArgumentError("field_delim must be one byte, and each default have one value or none")
    mark = re.escape(attr_bytes(field_delim))
    if use_quote_delim:
        quote = b'"'
        plain = rb'[^%s\r\n"]*' % mark
    else:
        quote = b"(?!)"  # matches nothing
        plain = rb"[^%s\r\n]*" % mark
    field = re.compile(
        rb'[\r\n]*(?:%s(?P<quoted>(?:[^"]|"")*)"|(?P<plain>%s))(?:(?P<next>%s)|\Z)' % (quote, plain, mark)
    )
    columns: list[list[Any]] = [[] for _ in defaults]
    for row, record in enumerate(items_of(records)):
        fields = _fields(record, field)
        fields = [fields[i] for i in select_cols if i < len(fields)] if select_cols else fields
        if len(fields) != len(defaults):
            raise InvalidArgumentError(f"record {row} has {len(fields)} fields, and not {len(defaults)}")
        for position, (text, default) in enumerate(zip(fields, defaults)):
            if text not in (b"", attr_bytes(na_value)):
                columns[position].append(
                    text if default.dtype.hasobject else parse_number(text, dtype_name(default.dtype))
                )
            elif default.size:
                columns[position].append(default.item())
            else:
                raise InvalidArgumentError(f"record {row} lacks the field {position}, which has no default")
    return [np.array(column, default.dtype).reshape(records.shape) for column, default in zip(columns, defaults)]


@op("ParseTensor", outputs="out_type")
def parse_tensor(serialized: Array, *, out_type: str) -> Array:
    from tailrace.formats.proto.graph import convert_tensor
    from tailrace.formats.proto.messages import message_class

    message = message_class("TensorProto").FromString(one_string(serialized, "the serialised tensor"))
    tensor = convert_tensor(message, "the tensor")
    dtype = tensor.dtype if isinstance(tensor, np.ndarray) else tensor.spec.dtype
    if dtype != numpy_dtype(out_type):
        raise InvalidArgumentError(f"the tensor is {dtype_name(dtype)}, and not {out_type}")
    return read_tensor(tensor)
