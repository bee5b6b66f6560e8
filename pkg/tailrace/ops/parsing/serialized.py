"""Ops that turn one serialised form into another: compressed strings, Examples in JSON, and TensorProtos."""

import json
import zlib
from functools import cache
from typing import Any

from tailrace._core.runtime.watch import poll_call
from tailrace.dtypes import Array, dtype_code, dtype_name
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.text.items import check_room, each_string, items_of, require_choice, string_array

_PIECE = 1 << 12  # compressed bytes, which give at most a thousand times as many
_GZIP = zlib.MAX_WBITS + 16


def _inflate(data: bytes, window_bits: int) -> bytes:
    """As in TensorFlow, a stream that is cut short gives what it has, and gzip's members are joined."""
    stream, parts, size, start = zlib.decompressobj(window_bits), [], 0, 0
    while start < len(data):
        poll_call()
        if stream.eof and window_bits != _GZIP:
            break
        if stream.eof:
            stream = zlib.decompressobj(window_bits)
        piece = data[start : start + _PIECE]
        try:
            parts.append(stream.decompress(piece))
        except zlib.error as error:
            raise InvalidArgumentError(f"the compressed data is damaged ({error})") from None
        start += len(piece) - len(stream.unused_data)
        size += len(parts[-1])
        check_room(size)
    return b"".join(parts)


@op("DecodeCompressed", outputs="string")
def decode_compressed(data: Array, *, compression_type: str = "") -> Array:
    if not require_choice(compression_type, "compression_type", "", "ZLIB", "GZIP"):
        return data
    return each_string(lambda item: _inflate(item, _GZIP if compression_type == "GZIP" else zlib.MAX_WBITS), data)


@cache
def _unpacked_example() -> Any:
    """An Example that writes each number as a field of its own, as TensorFlow's converter does."""
    from google.protobuf import descriptor_pb2, descriptor_pool

    from tailrace.formats.proto.messages import class_of, message_class

    file: Any = descriptor_pb2.FileDescriptorProto(name="example.proto", package="tensorflow", syntax="proto3")
    for name in ("BytesList", "FloatList", "Int64List", "Feature", "FeatureEntry", "Features", "Example"):
        message = file.message_type.add()
        message_class(name).DESCRIPTOR.CopyToProto(message)
        if name in ("FloatList", "Int64List"):
            message.field[0].options.packed = False
    pool: Any = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return class_of(pool.FindMessageTypeByName("tensorflow.Example"))


def _example_from_json(text: bytes) -> bytes:
    from google.protobuf import json_format

    poll_call()
    try:
        example = json.loads(text)
        features = example.get("features")
        if features and features.get("feature"):  # tensorflow.proto declares a map as a list of entries
            features["feature"] = [{"key": key, "value": value} for key, value in features["feature"].items()]
        return bytes(json_format.ParseDict(example, _unpacked_example()()).SerializeToString())
    except (json_format.ParseError, ValueError, AttributeError, TypeError, RecursionError) as error:
        raise InvalidArgumentError(f"{text[:40]!r} is not an Example in JSON ({str(error)[:200]!r})") from None


@op("DecodeJSONExample", outputs="string")
def decode_json_example(text: Array) -> Array:
    return each_string(_example_from_json, text)


def tensor_bytes(tensor: Array, packed_strings: bool = False) -> bytes:
    """A TensorProto. TensorFlow's sparse ops pack strings into its content: all their lengths, then all their bytes."""
    from tailrace.formats.proto.contents import varint
    from tailrace.formats.proto.messages import message_class

    name = dtype_name(tensor.dtype)
    if name in ("resource", "variant"):
        raise InvalidArgumentError(f"a {name} tensor cannot be serialised")
    message = message_class("TensorProto")(dtype=dtype_code(name))
    message.tensor_shape.SetInParent()
    for size in tensor.shape:
        message.tensor_shape.dim.add(size=size)
    if name == "string" and packed_strings:
        items = items_of(tensor)
        message.tensor_content = b"".join([*map(varint, map(len, items)), *items])
    elif name == "string":
        message.string_val.extend(items_of(tensor))
    else:
        message.tensor_content = tensor.tobytes()
    return bytes(message.SerializeToString())


@op("SerializeTensor", outputs="string")
def serialize_tensor(tensor: Array) -> Array:
    return string_array([tensor_bytes(tensor)], ())
