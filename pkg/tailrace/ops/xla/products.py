"""Convolutions and products, as TensorFlow's own, which passes then pack and fuse."""

from string import ascii_letters

import numpy as np

from tailrace.dtypes import Array, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, Value, integers
from tailrace.ops.definition import composite_op, op
from tailrace.ops.facts import Facts, shaped
from tailrace.ops.xla.numbers import constant_list, only, other_axes, read_axes

DOT = "_XlaDot"


def _as_type(build: Builder, x: Value, dtype: str | None) -> Value:
    return x if dtype in (None, x.dtype) else build("Cast", x, SrcT=x.dtype, DstT=dtype)


def _transposed(build: Builder, x: Value, order: list[int]) -> Value:
    other_axes(len(order), order)
    return x if order == sorted(order) else build("Transpose", x, integers(build, order))


@composite_op("XlaConv", inputs=7)
@composite_op("XlaConvV2", inputs=7, outputs="preferred_element_type")
def convolution(
    build: Builder,
    x: Value,
    weights: Value,
    strides: Value,
    padding: Value,
    x_dilations: Value,
    dilations: Value,
    groups: Value,  # which follow from the shapes
    *,
    dimension_numbers: str,
    preferred_element_type: str | None = None,
    batch_group_count: int = 1,
) -> Value:
    fields = read_axes(dimension_numbers, 12)
    inputs, outputs, _, taps, x_batch, x_feature, y_batch, y_feature, x_space, y_space = fields[2:]
    rank = len(taps)
    if not 1 <= rank <= 3 or batch_group_count != 1:
        raise InvalidArgumentError("only 1 to 3 spatial axes and one group of the batch are supported")
    x, weights = (_as_type(build, each, preferred_element_type) for each in (x, weights))
    x = _transposed(build, x, [only(x_batch), *x_space, only(x_feature)])
    weights = _transposed(build, weights, [*taps, only(inputs), only(outputs)])

    gaps = [0, *(size - 1 for size in constant_list(x_dilations, "lhs_dilation") or [1] * rank), 0]
    pads = build("Pad", padding, integers(build, [[1, 1], [0, 0]]))
    if padding.is_constant and not any(gaps) and padding.array.min() >= 0:
        x = build("Pad", x, pads)
    else:
        low, high = build.add("Unpack", pads, num=2, axis=1)
        x = build("XlaPad", x, integers(build, 0, x.dtype), low, high, integers(build, gaps))

    before = [1, 1] if rank == 1 else [1]
    attrs = {
        "strides": [*before, *constant_list(strides, "window_strides"), 1],
        "dilations": [*before, *(constant_list(dilations, "rhs_dilation") or [1] * rank), 1],
    }
    if rank == 1:
        x, weights = build("ExpandDims", x, integers(build, 1)), build("ExpandDims", weights, integers(build, 0))
    y = build("Conv3D" if rank == 3 else "Conv2D", x, weights, padding="VALID", **attrs)
    if rank == 1:
        y = build("Squeeze", y, squeeze_dims=[1])
    places = [only(y_batch), *y_space, only(y_feature)]
    other_axes(rank + 2, places)
    return _transposed(build, y, np.argsort(places).tolist())


def dot_labels(left_rank: int, right_rank: int, dimension_numbers: str) -> tuple[str, str, str]:
    """The terms and the result of an Einsum."""
    left_summed, right_summed, left_batch, right_batch = read_axes(dimension_numbers, 4)
    if len(left_summed) != len(right_summed) or len(left_batch) != len(right_batch):
        raise InvalidArgumentError("its dimension_numbers name more axes of one input than of the other")
    left_free = other_axes(left_rank, left_summed, left_batch)
    right_free = other_axes(right_rank, right_summed, right_batch)
    left, right = ascii_letters[:left_rank], list(ascii_letters[left_rank : left_rank + right_rank])
    for source, axis in zip(left_summed + left_batch, right_summed + right_batch):
        right[axis] = left[source]
    result = [left[axis] for axis in left_batch + left_free] + [right[axis] for axis in right_free]
    return left, "".join(right), "".join(result)


def _dot_facts(a: Facts, b: Facts, *, dimension_numbers: str) -> Facts:
    left, right, result = dot_labels(a.rank, b.rank, dimension_numbers)
    sizes = dict(zip(right + left, b.dims + a.dims))
    return shaped(*(sizes[label] for label in result))


@op(DOT, facts=_dot_facts)
def dot_of_any_rank(a: Array, b: Array, *, dimension_numbers: str, T: str) -> Array:
    """A pass makes an Einsum of it where the ranks are known."""
    left, right, result = dot_labels(a.ndim, b.ndim, dimension_numbers)
    sizes = dict(zip(left, a.shape))
    if any(sizes.get(label, size) != size for label, size in zip(right, b.shape)):
        raise InvalidArgumentError("the axes that it pairs differ in size")
    return np.asarray(np.einsum(f"{left},{right}->{result}", a, b, optimize=True), numpy_dtype(T))


@composite_op("XlaDot", inputs=2)
@composite_op("XlaDotV2", inputs=2, outputs="preferred_element_type")
def dot(build: Builder, *operands: Value, dimension_numbers: str, preferred_element_type: str | None = None) -> Value:
    typed = (_as_type(build, each, preferred_element_type) for each in operands)
    return build(DOT, *typed, dimension_numbers=dimension_numbers)


@composite_op("XlaEinsum", inputs=2)
def einsum(build: Builder, a: Value, b: Value, *, equation: str) -> Value:
    return build("Einsum", a, b, equation=equation)
