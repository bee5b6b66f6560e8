"""The kernel of a node whose op is a NativeOp."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tailrace._core.runtime.native_ops import NativeKernel
from tailrace.dtypes import CODES, Array, dtype_code
from tailrace.errors import InvalidArgumentError
from tailrace.formats.definitions import StoredTensor, attr_bytes, read_tensor
from tailrace.graph.ir import Node
from tailrace.runtime.native import NativeOp

_ANY_NUMBER = 2**31 - 1


def native_kernel(node: Node) -> NativeKernel:
    op: NativeOp = node.attrs["function"]
    layer, ports = node.attrs.get("layer"), node.attrs.get("ports")
    if ports is None:
        indices, most, surplus = list(range(len(node.outputs))), 0, f"the op has {len(node.outputs)}"
    else:
        indices, most, surplus = _undeclared_outputs(op, ports)
    dtypes = [dtype_code(str(value.dtype)) if value.dtype in CODES else 0 for value in node.outputs]
    weights = [] if layer is None else [read_tensor(weight) for weight in layer.weights.values()]
    masked = () if layer is None else tuple(layer.masked)
    return NativeKernel(op, _attrs(node.attrs["attrs"]), weights, [*zip(indices, dtypes)], most, surplus, masked)


def _undeclared_outputs(op: NativeOp, ports: list[tuple[str | None, int]]) -> tuple[list[int], int, str]:
    """A function's body names outputs, and nothing in the file says in which order this op has them."""
    names = sorted({name for name, _ in ports if name is not None})
    if not names:
        return [position for _, position in ports], _ANY_NUMBER, "indices start at 0"
    advice = f"the graph uses its outputs by name: give NativeOp outputs=[...], with {names} among them"
    if op.outputs is None and len(names) == 1:
        return [position for _, position in ports], 0, advice
    if op.outputs is None or not set(names) <= set(op.outputs):
        raise InvalidArgumentError(advice)
    return [op.outputs.index(str(name)) + position for name, position in ports], _ANY_NUMBER, "indices start at 0"


def _attrs(attrs: Mapping[str, Any]) -> dict[bytes, Array]:
    tensors = {attr_bytes(name): _as_tensor(value) for name, value in attrs.items() if name[:1] != "_"}
    return {name: tensor for name, tensor in tensors.items() if tensor is not None}


def _as_tensor(value: Any) -> Array | None:
    """None for what has no such form, such as a dict of a Keras config."""
    if isinstance(value, StoredTensor | np.ndarray):
        return read_tensor(value)
    is_list = isinstance(value, list | tuple)
    items: list[Any] = [-1 if item is None else item for item in value] if is_list else [value]
    shape = (len(items),) if is_list else ()
    if items and all(isinstance(item, str) for item in items):
        return np.array([*map(attr_bytes, items)], object).reshape(shape)
    if not all(isinstance(item, float) or (isinstance(item, int) and -(2**63) <= item < 2**63) for item in items):
        return None
    if items and all(isinstance(item, bool) for item in items):
        return np.array(items).reshape(shape)
    return np.array(items, np.float64 if any(isinstance(item, float) for item in items) else np.int64).reshape(shape)
