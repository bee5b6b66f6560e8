"""Counts categories straight into their bins, where a graph makes one-hot vectors only to reduce them."""

import numpy as np

from tailrace.graph.facts import facts_of
from tailrace.graph.ir import Node, Value
from tailrace.graph.passes.patterns import integers, op
from tailrace.graph.passes.rewriting import Rewrite, Rules

RULES = Rules()


def _is_scalar(value: Value, number: int) -> bool:
    return value.is_constant and not value.shape and value.array.tobytes() == np.array(number, value.dtype).tobytes()


@RULES.match(op("Sum Max", op("OneHot", name="source"), integers("axes")))
def multi_hot(build: Rewrite, source: Node, axes: int | list[int]) -> Value | None:
    indices, depth, on, off = source.inputs
    if on.dtype not in ("float32", "float64", "int32", "int64") or not (_is_scalar(on, 1) and _is_scalar(off, 0)):
        return None
    shape = facts_of(indices).shape
    if not shape or source.attrs["axis"] not in (-1, len(shape)) or build.node.attrs["keep_dims"]:
        return None
    if np.ravel(axes).tolist() not in ([-2], [len(shape) - 1]):
        return None
    no_weights = build.constant(np.empty(0, on.dtype))
    return build("_MultiHot", indices, depth, no_weights, binary=build.node.op == "Max", T=on.dtype)
