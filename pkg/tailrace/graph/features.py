"""Finds the features that a graph parses from tf.Examples, and lets a plan take their values as feeds."""

from collections.abc import Sequence
from math import prod

import numpy as np

from tailrace.dtypes import numpy_dtype
from tailrace.feeds.features import DENSE, RAGGED, SPARSE, Feature, Parsing
from tailrace.graph.ir import Block, Node, Value
from tailrace.graph.plan import reads_of

_PARSERS = ("ParseExample", "ParseExampleV2")
_NEED_ONLY_SIZE = ("Shape", "Size")


def find_parsing(block: Block, keys: Sequence[str]) -> Parsing | None:
    """`keys` are those of the block's parameters."""
    nodes = list(block.walk())
    parsers = [node for node in nodes if node.op in _PARSERS]
    features = [_features(node) for node in parsers]
    if not any(features) or None in features or any(node.op == "_ParseFeatureLists" for node in nodes):
        return None
    texts = [value for value in block.parameters if value.dtype == "string"]
    sources = [value for value in texts if any(_comes_from(node, value) for node in parsers)] or texts
    if len(sources) != 1:
        return None
    names = tuple(node.name for node in parsers)
    is_direct = len(set(names)) == len(names) and _only_parsers_read(block, sources[0], parsers)
    key = keys[block.parameters.index(sources[0])]
    return Parsing(key, [each or () for each in features], names if is_direct else ())


def _comes_from(parser: Node, parameter: Value) -> bool:
    value = parser.inputs[0]
    while value.node is not None and value.node.inputs:
        value = value.node.inputs[0]
    return value is parameter


def _only_parsers_read(block: Block, parameter: Value, parsers: list[Node]) -> bool:
    """And they take it as a vector, outside any loop or branch."""
    shape = None if parameter.facts is None else parameter.facts.shape
    if shape is not None and len(shape) != 1:
        return False
    examples = {parameter}
    for node in block.nodes:
        if examples.isdisjoint(reads_of(node)) or node.op in _NEED_ONLY_SIZE:
            continue
        if node.op == "Identity" or (node.op == "Reshape" and _is_minus_one(node.inputs[1])):
            examples.add(node.outputs[0])
        elif node not in parsers or node.guards:
            return False
    is_outermost = set(block.nodes).issuperset(parsers)
    return is_outermost and examples.isdisjoint(block.results) and all(node.inputs[0] in examples for node in parsers)


def _is_minus_one(shape: Value) -> bool:
    return shape.is_constant and shape.array.tolist() == [-1]


def _features(node: Node) -> list[Feature] | None:
    """None unless its keys and defaults are constants that fit its attrs. A call then says what is wrong."""
    attrs = node.attrs
    sparse, dense, ragged = attrs["sparse_types"], attrs["Tdense"], attrs.get("ragged_value_types", ())
    shapes, splits = attrs["dense_shapes"], attrs.get("ragged_split_types", ())
    if not all(value.is_constant for value in node.inputs[2:]) or len(node.inputs) < 2 + len(dense):
        return None
    arrays = [value.array for value in node.inputs[2:]]
    defaults = arrays[len(arrays) - len(dense) :]
    keys = [key for array in arrays[: len(arrays) - len(dense)] for key in array.ravel().tolist()]
    if len(keys) != len(sparse) + len(dense) + len(ragged) or not all(isinstance(key, bytes) for key in keys):
        return None
    if len(shapes) != len(dense) or len(splits) != len(ragged):
        return None
    if not {*sparse, *dense, *ragged} <= {"float32", "int64", "string"} or not all(map(_fits, shapes, dense, defaults)):
        return None
    names = (key.decode("utf-8", "surrogateescape") for key in keys)
    features = [Feature(next(names), SPARSE, numpy_dtype(dtype)) for dtype in sparse]
    for dtype, shape, default in zip(dense, shapes, defaults):
        features.append(
            Feature(next(names), DENSE, numpy_dtype(dtype), tuple(shape), default if default.size else None)
        )
    for dtype, split in zip(ragged, splits):
        features.append(Feature(next(names), RAGGED, numpy_dtype(dtype), splits_dtype=numpy_dtype(split)))
    return features


def _fits(shape: Sequence[int | None] | None, dtype: str, default: np.ndarray) -> bool:
    if shape is None or not all(shape[1:]) or default.dtype != numpy_dtype(dtype):
        return False
    return default.size == 1 if shape and shape[0] is None else default.size in (0, prod(size or 0 for size in shape))


def cut_out(block: Block, names: Sequence[str]) -> list[Value]:
    """Remove these parsers. Their outputs become parameters, which are returned."""
    parsers = {node.name: node for node in block.nodes if node.op in _PARSERS}
    outputs = [value for name in names for value in parsers[name].outputs]
    block.nodes = [node for node in block.nodes if node.op not in _PARSERS or node.name not in names]
    for value in outputs:
        value.detach()
    block.parameters += outputs
    return outputs
