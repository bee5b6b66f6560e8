"""Makes tensors of an op's operands, in the dtypes that each Keras computes in."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from tailrace.dtypes import numpy_dtype
from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import Length, cast, is_float, listed, reshape, size_of
from tailrace.formats.keras.architecture import leaves
from tailrace.formats.keras.table import Call

_KINDS = ("bool", "int", "float", "complex")


def operand(call: Call, value: Any, dtype: str | None = None) -> Tensor:
    """A Tensor, a constant, or nested lists of both, in `dtype` if one is given."""
    if isinstance(value, list) and any(isinstance(leaf, Tensor) for leaf in leaves(value)):
        dtype = dtype or next(leaf.dtype for leaf in leaves(value) if isinstance(leaf, Tensor))
        return call.op("Pack", *(operand(call, item, dtype) for item in value))
    if isinstance(value, Tensor):
        return value if dtype is None else cast(value, dtype)
    if dtype is not None and "int" in dtype:
        value = np.asarray(value).astype(numpy_dtype(dtype))  # wraps around, as a cast does
    return call.graph.tensor(value, dtype)


def floating(call: Call, value: Any) -> Tensor:
    x = operand(call, value)
    if is_float(x) or _kind(x.dtype or "float32") == _KINDS.index("complex"):
        return x
    is_wide = x.dtype in ("int64", "uint64") or (call.is_keras_2 and x.dtype in ("int32", "uint32"))
    return cast(x, "float64" if is_wide else "float32")


def promoted(call: Call, *values: Any, weak: bool = True) -> list[Tensor]:
    """All in one dtype. With `weak`, a Python number counts only by its kind.

    TensorFlow gives constants the dtype of the tensor beside them. Keras 3 promotes as JAX does.
    """
    if call.is_keras_2:
        dtype = next((leaf.dtype for leaf in leaves(values) if isinstance(leaf, Tensor)), None)
        return [operand(call, value, dtype) for value in values]
    values = tuple(value if weak and isinstance(value, int | float) else operand(call, value) for value in values)
    strong = [value.dtype or "float32" for value in values if isinstance(value, Tensor)]
    dtype = reduce(_wider, strong, "bool")
    if not any(each.endswith(("t64", "128")) for each in strong):
        dtype = dtype.replace("t64", "t32")
    for value in values:
        if not isinstance(value, Tensor) and _kind(type(value).__name__) > _kind(dtype):
            dtype = f"{type(value).__name__}32"
    return [operand(call, value, dtype) for value in values]


def _kind(dtype: str) -> int:
    return next((position for position, kind in enumerate(_KINDS) if kind in dtype), len(_KINDS))


def _wider(a: str, b: str) -> str:
    if a == b or _kind(a) != _kind(b):
        return max(a, b, key=_kind)
    if "bfloat16" in (a, b):
        return "float64" if "float64" in (a, b) else "float32"
    return np.promote_types(a, b).name


def along(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """Without an axis, NumPy works on the flattened tensor."""
    return (reshape(x, [-1]), 0) if axis is None else (x, axis)


def sizes_of(x: Tensor) -> list[Length]:
    return [size_of(x, axis) for axis in range(x.rank)]


def product(sizes: Sequence[Length]) -> Length:
    return reduce(lambda a, b: a * b, sizes) if sizes else 1


def dtype_named(stated: Any) -> str:
    """Files have a name, an object with a name, or a Python type's name."""
    if isinstance(stated, dict):
        stated = stated["config"]
        stated = stated["name"] if isinstance(stated, dict) else stated
    return {"float": "float32", "int": "int32", "half": "float16", "double": "float64"}.get(stated, str(stated))


def vector(call: Call, value: Any) -> Tensor:
    """A shape or the like, which a file may give as a tensor, one number, or a list of numbers and scalars."""
    if isinstance(value, Tensor):
        return reshape(value, [1]) if value.shape == () else value
    return operand(call, listed(value), "int32")
