"""Applies an op's rule for facts."""

from collections.abc import Mapping, Sequence
from typing import Any

from tailrace.dtypes import Array, dtype_name
from tailrace.errors import TailraceError
from tailrace.formats.definitions import StoredTensor, read_tensor
from tailrace.ops import sizes
from tailrace.ops.definition import OpDef
from tailrace.ops.facts import MOST_ITEMS, UNKNOWN, Facts, NotKnownError
from tailrace.ops.sizes import Size

_INTEGER_LIMITS = {"int32": 1 << 31, "int64": 1 << 63}
_LONGEST_AXIS = 1 << 56  # no tensor that exists has one
# What a rule raises for a node that its kernel will refuse. The kernel says why, if the node ever runs.
_MALFORMED = (ArithmeticError, LookupError, TypeError, ValueError, TailraceError)


def shape_facts(shape: Sequence[Size] | None) -> Facts:
    return UNKNOWN if shape is None else _settled(Facts(tuple(shape)), None)


def constant_facts(tensor: Array | StoredTensor) -> Facts:
    dtype, shape = tensor.spec if isinstance(tensor, StoredTensor) else (tensor.dtype, tensor.shape)
    count = sizes.product(shape or ())
    if dtype_name(dtype) in _INTEGER_LIMITS and isinstance(count, int) and count <= MOST_ITEMS:
        return Facts(shape, tuple(read_tensor(tensor).ravel().tolist()))
    return Facts(shape)


def infer(
    definition: OpDef, inputs: Sequence[Facts], attrs: Mapping[str, Any], dtypes: Sequence[str | None]
) -> list[Facts]:
    """The facts of each output, given its dtype."""
    found: list[Facts] = []
    if definition.facts is not None:
        try:
            made = definition.facts(*inputs, **definition.facts_arguments(attrs))
            found = [made] if isinstance(made, Facts) else made
        except (NotKnownError, *_MALFORMED):
            found = []
    settled = [_settled(facts, dtype) for facts, dtype in zip(found, dtypes)]
    return settled + [UNKNOWN] * (len(dtypes) - len(settled))


def _settled(facts: Facts, dtype: str | None) -> Facts:
    """With a new symbol for each size that is not known, and only the items that the dtype can hold."""
    if facts.shape is None:
        return UNKNOWN
    shape = tuple(size if _is_length(size) else sizes.new_symbol() for size in facts.shape)
    if facts.items is None or dtype not in _INTEGER_LIMITS or len(facts.items) > MOST_ITEMS:
        return Facts(shape)
    limit = _INTEGER_LIMITS[dtype]
    items = (None if isinstance(item, int) and not -limit <= item < limit else item for item in facts.items)
    return Facts(shape, tuple(items))


def _is_length(size: Size) -> bool:
    return isinstance(size, sizes.Symbolic) or (type(size) is int and 0 <= size < _LONGEST_AXIS)
