"""Ops that read or change a tensor's shape, and those that make a tensor from one."""

from collections.abc import Sequence

import numpy as np

from tailrace._core.kernels.array import shape as kernels
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array, PartialShape, dtype_code
from tailrace.errors import InvalidArgumentError
from tailrace.ops.array import facts
from tailrace.ops.definition import native_op, op
from tailrace.ops.facts import like_first

native_op("Rank", inputs=1, outputs="int32", facts=facts.rank)(kernels.Rank)


@native_op("Shape", inputs=1, outputs="out_type", facts=facts.shapes)
@native_op("ShapeN", inputs=(1, None), outputs="out_type*N", facts=facts.shapes)
def shapes(*, out_type: str = "int32") -> Kernel:
    return kernels.Shapes(dtype_code(out_type))


@native_op("Size", inputs=1, outputs="out_type", facts=facts.size)
def size(*, out_type: str = "int32") -> Kernel:
    return kernels.Size(dtype_code(out_type))


@native_op("BroadcastArgs", inputs=2)
def broadcast_args(*, T: str = "int32") -> Kernel:
    return kernels.BroadcastArgs()


@native_op("Reshape", inputs=2, facts=facts.reshape)
def reshape(*, Tshape: str = "int32") -> Kernel:
    return kernels.Reshape()


@native_op("Squeeze", inputs=1, facts=facts.squeeze)
def squeeze(*, squeeze_dims: Sequence[int] = ()) -> Kernel:
    return kernels.Squeeze(squeeze_dims)


@native_op("ExpandDims", inputs=2, facts=facts.expand_dims)
def expand_dims(*, Tdim: str = "int32") -> Kernel:
    return kernels.ExpandDims()


@native_op("EnsureShape", inputs=1, facts=facts.ensure_shape)
def ensure_shape(*, shape: PartialShape) -> Kernel:
    return kernels.EnsureShape(shape)


@native_op("Bitcast", inputs=1, outputs="type")
def bitcast(*, type: str) -> Kernel:
    return kernels.Bitcast(dtype_code(type))


@native_op("Fill", inputs=2, facts=facts.of_given_shape)
def fill(*, index_type: str = "int32") -> Kernel:
    return kernels.Fill()


@native_op("ZerosLike", inputs=1, facts=like_first)
def zeros_like() -> Kernel:
    return kernels.Uniform(ones=False)


@native_op("OnesLike", inputs=1, facts=like_first)
def ones_like() -> Kernel:
    return kernels.Uniform(ones=True)


@native_op("Zeros", inputs=1, facts=facts.of_given_shape)
def zeros(*, T: str = "float32") -> Kernel:
    return kernels.Uniform(ones=False, dtype=dtype_code(T))


@native_op("Ones", inputs=1, facts=facts.of_given_shape)
def ones(*, T: str = "float32") -> Kernel:
    return kernels.Uniform(ones=True, dtype=dtype_code(T))


@native_op("Empty", inputs=1, outputs="dtype", facts=facts.of_given_shape)
def empty(*, dtype: str, init: bool = False) -> Kernel:
    """Zeros even without `init`, so that no earlier call's data shows."""
    return zeros(T=dtype)


@op("Range", outputs="Tidx", kernel=kernels.Range, facts=facts.range_)
def range_(start: Array, limit: Array, delta: Array, *, Tidx: str = "int32") -> Array:
    first, last, step = start.item(), limit.item(), delta.item()
    if not ((step > 0 and first <= last) or (step < 0 and first >= last)):
        raise InvalidArgumentError(f"a step of {step} does not lead from {first} to {last}")
    if start.dtype.kind in "iu":
        return np.arange(first, last, step).astype(start.dtype)
    count = np.ceil(np.abs((limit - start) / delta)).item()
    points = np.arange(count).astype(start.dtype, copy=False)
    points *= delta
    points += start
    return points


@op("LinSpace")
def lin_space(start: Array, stop: Array, num: Array, *, Tidx: str = "int32") -> Array:
    if start.ndim or stop.ndim or num.ndim:
        raise InvalidArgumentError("start, stop and num must be scalars")
    if num <= 0:
        raise InvalidArgumentError(f"num must be positive, but is {num}")
    points = np.arange(num.item(), dtype=num.dtype).astype(start.dtype)
    points *= (stop - start) / (num - 1).astype(start.dtype)
    points += start
    points[-1] = stop
    points[0] = start
    return points


@op("ToBool", outputs="bool")
def to_bool(x: Array) -> Array:
    """As a condition: a scalar is true unless it is zero or empty, and any other tensor if it has elements."""
    return np.array(bool(x.size if x.ndim else x.item()))
