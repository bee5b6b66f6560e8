"""Ops that place values in an order."""

from collections.abc import Sequence

import numpy as np

from tailrace._core.kernels.math import ranking as native
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array, dtype_code
from tailrace.errors import InvalidArgumentError
from tailrace.ops.array.indexing import is_wide
from tailrace.ops.builder import Builder, Value, integers
from tailrace.ops.definition import composite_op, native_op, op
from tailrace.ops.facts import like_first
from tailrace.ops.math import facts
from tailrace.ops.numeric import REAL, axis_index, compute, scalar_integer


def _row_length(x: Array) -> int:
    if x.ndim == 0:
        raise InvalidArgumentError("the input must have at least 1 dimension")
    return x.shape[-1]


@native_op("TopK", inputs=1, outputs="values:T indices:int32")
def top_k(*, k: int, sorted: bool = True) -> Kernel:
    """The result is always sorted: TensorFlow promises no order otherwise."""
    return native.TopK(k, dtype_code("int32"))


@native_op("TopKV2", inputs=2, outputs="values:T indices:index_type", facts=facts.top_k)
def top_k_v2(*, sorted: bool = True, Tk: str = "int32", index_type: str = "int32") -> Kernel:
    return native.TopK(0, dtype_code(index_type))


@native_op("InTopK", inputs=2, outputs="bool")
def in_top_k(*, k: int, T: str = "int32") -> Kernel:
    return native.InTopK(k)


@native_op("InTopKV2", inputs=3, outputs="bool")
def in_top_k_v2(*, T: str = "int32") -> Kernel:
    return native.InTopK(0)


@op("NthElement")
def nth_element(x: Array, n: Array, *, reverse: bool = False) -> Array:
    length, place = _row_length(x), scalar_integer(n, "n")
    if not 0 <= place < length:
        raise InvalidArgumentError(f"n is {place}, but a row has {length} values")
    place = length - 1 - place if reverse else place
    return compute(lambda x: np.partition(x, place)[..., place], REAL, x)


def _define_search(name: str, after_equals: bool) -> None:
    def kernel(*, out_type: str = "int32") -> Kernel:
        return native.Search(after_equals, is_wide(out_type))

    @op(name, outputs="out_type", kernel=kernel)
    def search(rows: Array, values: Array, *, out_type: str = "int32") -> Array:
        """For the rare dtypes. It bisects all rows at once, since np.searchsorted orders NaN in its own way."""
        low, high = np.zeros(values.shape, np.int64), np.full(values.shape, rows.shape[1])
        for _ in range(rows.shape[1].bit_length()):
            middle = (low + high) // 2
            probe = np.take_along_axis(rows, np.minimum(middle, rows.shape[1] - 1), 1)
            right = (low < high) & (~(values < probe) if after_equals else probe < values)
            low, high = np.where(right, middle + 1, low), np.where(right, high, middle)
        return low.astype(out_type)


_define_search("LowerBound", after_equals=False)
_define_search("UpperBound", after_equals=True)


@native_op("Bucketize", inputs=1, outputs="int32", facts=like_first)
def bucketize(*, boundaries: Sequence[float]) -> Kernel:
    edges = np.array(boundaries, np.float32).ravel()
    if (edges[1:] < edges[:-1]).any():
        raise InvalidArgumentError("the boundaries must be sorted")
    return native.Bucketize(edges.tobytes())


@op("_SwapWithLast")
def swap_with_last(x: Array, *, axis: int) -> Array:
    return x.swapaxes(axis_index(axis, x.ndim), -1)


@composite_op("ApproxTopK", inputs=1, outputs="values:T indices:int32")
def approximate_top_k(
    build: Builder, x: Value, *, k: int, reduction_dimension: int = -1, is_max_k: bool = True
) -> list[Value]:
    """Exact, as it is in TensorFlow on a CPU."""

    def swapped(value: Value) -> Value:
        return value if reduction_dimension == -1 else build("_SwapWithLast", value, axis=reduction_dimension)

    def signed(value: Value) -> Value:
        return value if is_max_k else build("Neg", value)

    values, positions = build.add("TopKV2", signed(swapped(x)), integers(build, k, "int64"))
    return [swapped(signed(values)), swapped(positions)]


native_op("_Isotonic", inputs=1, outputs="output:float64 segments:int32")(native.Isotonic)


@composite_op("IsotonicRegression", inputs=1, outputs="output:output_dtype segments:int32")
def isotonic_regression(build: Builder, x: Value, *, output_dtype: str = "float32") -> list[Value]:
    fitted, segments = build.add("_Isotonic", build("Cast", x, DstT="float64"))
    return [build("Cast", fitted, DstT=output_dtype), segments]
