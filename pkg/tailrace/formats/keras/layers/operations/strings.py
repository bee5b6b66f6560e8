"""The functions of `tf.strings` that give dense tensors."""

from collections.abc import Callable
from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import axes_of, listed
from tailrace.formats.keras.layers.operations.names import operation
from tailrace.formats.keras.layers.operations.operands import dtype_named, operand
from tailrace.formats.keras.table import Call

# Functions whose options are the attrs of one op.
_OPS = {
    "as_string": "AsString",
    "length": "StringLength",
    "lower": "StringLower",
    "regex_full_match": "StaticRegexFullMatch",
    "regex_replace": "StaticRegexReplace",
    "strip": "StringStrip",
    "to_hash_bucket": "StringToHashBucket",
    "to_hash_bucket_fast": "StringToHashBucketFast",
    "to_hash_bucket_strong": "StringToHashBucketStrong",
    "upper": "StringUpper",
}


def _one_node(op: str) -> Callable[..., Tensor]:
    return lambda call, x, **attrs: call.op(op, x, **attrs)


for _function, _op in _OPS.items():
    operation(tf=f"strings.{_function}")(_one_node(_op))


@operation(tf="strings.to_number")
def to_number(call: Call, x: Tensor, out_type: Any = "float32") -> Tensor:
    return call.op("StringToNumber", x, out_type=dtype_named(out_type))


@operation(tf="strings.join")
def join(call: Call, inputs: Any, separator: str = "") -> Tensor:
    parts = [operand(call, each) for each in listed(inputs)]
    return call.op("StringJoin", *parts, separator=separator, N=len(parts))


@operation(tf="strings.reduce_join")
def join_along(call: Call, x: Tensor, axis: Any = None, keepdims: bool = False, separator: str = "") -> Tensor:
    return call.op("ReduceJoin", x, axes_of(x, axis), keep_dims=bool(keepdims), separator=separator)


@operation(tf="strings.substr", renames="len=length")
def substring(call: Call, x: Tensor, pos: Any, length: Any, unit: str = "BYTE") -> Tensor:
    return call.op("Substr", x, pos, length, unit=unit, T="int32")
