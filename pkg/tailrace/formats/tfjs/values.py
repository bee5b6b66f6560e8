"""Protobuf's values as TF.js files spell them in JSON, in the present dialect and in the early one."""

import binascii
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from tailrace.dtypes import CODES, Array, PartialShape
from tailrace.formats.definitions import FunctionName, StoredTensor
from tailrace.formats.nodes import partial_shape, type_name
from tailrace.formats.tensors import decode_tensor, value_field

Kind = TypeVar("Kind")

_JSON_NAMES = {dict: "an object", list: "an array", str: "a string", bool: "true or false", int: "an integer"}
_TYPE_ALIASES = {"float": "float32", "double": "float64", "half": "float16"}
_FLOAT32 = struct.Struct("<f")


def expect(value: Any, kind: type[Kind], what: str) -> Kind:
    if type(value) is not kind:
        raise TypeError(f"{what} must be {_JSON_NAMES[kind]}, not {value!r:.60}")
    return value


def field(parent: dict[str, Any], key: str, kind: type[Kind]) -> Kind:
    """A field that is absent or null has its type's default, as in protobuf."""
    value = parent.get(key)
    return value if type(value) is kind else kind() if value is None else expect(value, kind, key)


def items(parent: dict[str, Any], key: str, kind: type[Kind]) -> list[Kind]:
    return [
        item if type(item) is kind else expect(item, kind, f"each item of {key}") for item in field(parent, key, list)
    ]


def name_of(parent: dict[str, Any], key: str = "name") -> str:
    name = parent[key]
    return name if type(name) is str else expect(name, str, key)


def as_int(value: Any) -> int:
    is_spelled_otherwise = type(value) is str or (type(value) is float and value.is_integer())
    number = int(value) if is_spelled_otherwise else expect(value, int, "a size or an integer attr")
    if not -(1 << 63) <= number < 1 << 63:
        raise ValueError(f"{value!r:.60} does not fit in 64 bits")
    return number


def as_bytes(value: Any) -> bytes:
    if type(value) is list:
        return bytes(value)
    text = expect(value, str, "base64 text")
    return binascii.a2b_base64(text.replace("-", "+").replace("_", "/") + "==")


def as_type(value: Any) -> str:
    if type(value) is int:
        return type_name(value)
    return _named_type(expect(value, str, "a type"))


@lru_cache(maxsize=64)
def _named_type(text: str) -> str:
    name = text.removeprefix("DT_").removesuffix("_REF").lower()
    return _TYPE_ALIASES.get(name, name)


def as_shape(value: Any) -> PartialShape:
    shape = expect(value, dict, "a shape")
    sizes = [as_int(dim.get("size", 0)) for dim in items(shape, "dim", dict)]
    return partial_shape(sizes, field(shape, "unknownRank", bool))


def as_tensor(value: Any, place: str) -> Array | StoredTensor:
    """A tensor whose values are in the JSON itself."""
    tensor = expect(value, dict, "a tensor")
    dtype, shape = as_type(tensor["dtype"]), as_shape(field(tensor, "tensorShape", dict))
    content = as_bytes(tensor.get("tensorContent", ""))
    values = field(tensor, value_field(dtype).replace("_val", "Val"), list)
    if not content and not values and dtype in CODES and 0 not in (shape or ()):
        # The converter strips the values that it moves into shards, so none here does not mean zeros.
        raise ValueError("its value is neither in the graph nor in weightsManifest")
    parse = _value_parser(dtype)
    return decode_tensor(place, dtype, shape, lambda: content, [parse(item) for item in values])


def _value_parser(dtype: str) -> Callable[[Any], Any]:
    if dtype.startswith(("float64", "complex")):
        return float
    return {"string": as_bytes, "float32": _as_float32, "bool": _as_bool}.get(dtype, int)


def _as_float32(value: Any) -> float:
    return _FLOAT32.unpack(_FLOAT32.pack(float(value)))[0]


def _as_bool(value: Any) -> bool:
    return expect(value, bool, "b")


def as_attr(attr: Any, place: str) -> Any:
    for kind, value in expect(attr, dict, "an attr").items():
        if kind == "list":
            lists = expect(value, dict, "list")
            return [_attr_item(each, item, place) for each in lists for item in field(lists, each, list)]
        return _attr_item(kind, value, place)
    raise ValueError("an attr has no value")


def _attr_item(kind: str, value: Any, place: str) -> Any:
    match kind:
        case "type":
            return as_type(value)
        case "i":
            return as_int(value)
        case "s":
            return as_bytes(value).decode("utf-8", "surrogateescape")
        case "b":
            return _as_bool(value)
        case "f":
            return _as_float32(value)
        case "shape":
            return as_shape(value)
        case "func":
            return FunctionName(name_of(expect(value, dict, "func")))
        case "tensor":
            return as_tensor(value, place)
    raise ValueError(f"an attr of the kind {kind!r} is not supported")
