"""Message classes for tensorflow.proto and serving.proto.

They live in a pool of their own, so they neither clash with TensorFlow's nor tie us to a version of protobuf.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from tailrace.formats.files import ModelFiles
from tailrace.formats.foreign import TEXT_ENDINGS, refuse_unparsed
from tailrace.formats.proto.contents import Contents

DESCRIPTOR_SET = os.path.join(os.path.dirname(__file__), "tensorflow.binpb")
_LARGE_FILE = 4 << 20  # in a smaller one, the tensors are not worth the time to look for them


def _add_files(pool: Any, path: str) -> Any:
    with open(path, "rb") as file:
        for described in descriptor_pb2.FileDescriptorSet.FromString(file.read()).file:
            pool.AddSerializedFile(described.SerializeToString())
    return pool


@cache
def _pool() -> Any:
    return _add_files(descriptor_pool.DescriptorPool(), DESCRIPTOR_SET)


@cache
def _serving_pool() -> Any:
    return _add_files(_pool(), os.path.join(os.path.dirname(__file__), "serving.binpb"))


@cache
def message_class(name: str) -> Any:
    return class_of(_pool().FindMessageTypeByName(f"tensorflow.{name}"))


@cache
def serving_message_class(name: str) -> Any:
    return class_of(_serving_pool().FindMessageTypeByName(f"tensorflow.serving.{name}"))


def data_type_name(code: int) -> str:
    """Such as DT_FLOAT."""
    return str(_pool().FindEnumTypeByName("tensorflow.DataType").values_by_number[code].name)


def class_of(descriptor: Any) -> Any:
    factory: Any = message_factory
    if hasattr(factory, "GetMessageClass"):
        return factory.GetMessageClass(descriptor)
    return factory.MessageFactory(descriptor.file.pool).GetPrototype(descriptor)  # protobuf 4.21


def as_dict(entries: Iterable[Any]) -> dict[str, Any]:
    """A field that TensorFlow declares as a map. Of entries with one key, the last counts."""
    return {entry.key: entry.value for entry in entries}


def read_message(kind: str, files: ModelFiles, name: str, is_text: bool = False) -> Any:
    """Parse a file, as text also if its name says so. Fields that tensorflow.proto leaves out are skipped."""
    data = files.read(name)
    is_text = is_text or name.lower().endswith(TEXT_ENDINGS)
    try:
        return _parse_text(kind, data) if is_text else message_class(kind).FromString(data)
    except (DecodeError, ValueError, RecursionError) as error:
        problem = f"is not a {'text' if is_text else 'binary'} {kind}, or is damaged or cut short ({error!s:.200})"
    if not is_text and data.lstrip().startswith((b"node {", b"node{", b"#")):
        problem = f"is text, not a binary {kind}: give it a name that ends in .pbtxt"
    refuse_unparsed(files, name, problem)


def read_graph_message(kind: str, files: ModelFiles, name: str) -> tuple[Any, Contents]:
    """As `read_message`, but the large tensors of a large file are kept apart from the message."""
    size = files.size(name)
    if size >= _LARGE_FILE and not name.lower().endswith(TEXT_ENDINGS):
        contents, message = Contents(), message_class(kind)
        # `read_message` then says what is wrong with the file.
        with files.open(name) as file, suppress(DecodeError, ValueError, RecursionError):
            return message.FromString(contents.strip(file, size, message.DESCRIPTOR)), contents
    return read_message(kind, files, name), Contents()


def _parse_text(kind: str, data: bytes) -> Any:
    from google.protobuf import text_format

    text = data.decode("utf-8-sig")
    try:
        return text_format.Parse(text, message_class(kind)(), allow_unknown_field=True, descriptor_pool=_pool())
    except (text_format.Error, DeprecationWarning) as error:  # a bad escape, in a host where warnings are errors
        raise ValueError(error) from error
