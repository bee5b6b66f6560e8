"""Runs a computation once that the graph states twice, as feature columns and unrolled models often do."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from tailrace.graph.ir import Node, Value
from tailrace.graph.passes.rewriting import ANY_OP, Rewrite, Rules
from tailrace.graph.passes.simplify.fold import is_pure

_MOST_COMPARED = 16  # elements of a constant that counts by its value


def merging_repeats() -> Rules:
    """For one sweep. It comes after fusion, which a value with two uses would hinder."""
    rules = Rules()
    first: dict[Hashable, Node] = {}

    @rules.on(ANY_OP)
    def merge(node: Node, build: Rewrite) -> Sequence[Value] | None:
        # A list with two users would be copied at its first change.
        if not is_pure(node) or any(value.dtype == "variant" for value in node.outputs):
            return None
        key = (node.block, node.op, frozenset(node.guards), *map(_identity, node.inputs))
        twin = first.setdefault(key, node)
        if twin is not node and (attrs := _attrs(node)) != _attrs(twin):  # attrs cost more, and seldom decide
            twin = first.setdefault((key, attrs), node)
        return None if twin is node else twin.outputs

    return rules


def _attrs(node: Node) -> Hashable:
    return tuple((name, _plain(node.attrs[name])) for name in sorted(node.attrs) if not name.startswith("_"))


def _identity(value: Value) -> Hashable:
    tensor = value.tensor
    if tensor is None:
        return value
    if not isinstance(tensor, np.ndarray) or tensor.size > _MOST_COMPARED:
        return id(tensor)
    return value.dtype, tensor.shape, tuple(tensor.flat) if value.dtype == "string" else tensor.tobytes()


def _plain(attr: Any) -> Hashable:
    if isinstance(attr, list | tuple):
        return tuple(map(_plain, attr))
    if attr is None or isinstance(attr, str | bytes | int | float):
        return repr(attr)
    return id(attr)
