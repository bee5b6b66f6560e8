"""A dataset is a count and a way to build the element at an index. So it is lazy, and may be endless.

Where an element's place depends on the data, as after a filter, the elements are first stored in lists.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import FlowBuilder, Value, counted_loop, integers, require

ENDLESS = 1 << 61  # counts are capped at this, so their sums do not overflow
Element = Sequence[Value]


class Dataset(NamedTuple):
    count: Value  # type: ignore[assignment]
    element: Callable[[FlowBuilder, Value], Element]
    is_counted: bool = True  # whether TensorFlow knows its cardinality


def dataset_of(build: FlowBuilder, handle: Value) -> Dataset:
    dataset = build.object_of(handle)
    if not isinstance(dataset, Dataset):
        raise InvalidArgumentError("its input is not a dataset")
    return dataset


def long(build: FlowBuilder, number: int) -> Value:
    return integers(build, number, "int64")


def cast(build: FlowBuilder, x: Value, dtype: str | None) -> Value:
    return build("Cast", x, SrcT=x.dtype, DstT=dtype)


def is_endless(build: FlowBuilder, count: Value) -> Value:
    return build("GreaterEqual", count, long(build, ENDLESS))


def derived_count(build: FlowBuilder, source: Dataset, count: Value) -> Value:
    """Endless if the source is."""
    return build("SelectV2", is_endless(build, source.count), source.count, count, T="int64")


def all_if_negative(build: FlowBuilder, count: Value) -> Value:
    capped = build("Minimum", count, long(build, ENDLESS))
    return build("SelectV2", build("Less", count, long(build, 0)), long(build, ENDLESS), capped, T="int64")


def divide_up(build: FlowBuilder, count: Value, size: Value) -> Value:
    return build("Neg", build("FloorDiv", build("Neg", count), size))


def fold(build: FlowBuilder, dataset: Dataset, step: Callable[[Element, Element], Element], starts: Element) -> Element:
    """`step` gets the states and an element, and gives the next states."""
    require(build, build("Less", dataset.count, long(build, ENDLESS)), "it needs all of a dataset that has no end")
    return counted_loop(build, dataset.count, lambda i, *states: step(states, dataset.element(build, i)), starts)


def empty_lists(build: FlowBuilder, dtypes: Sequence[str]) -> list[Value]:
    unknown = integers(build, -1)
    return [build("EmptyTensorList", unknown, unknown, element_dtype=dtype) for dtype in dtypes]


def pushed(build: FlowBuilder, lists: Element, element: Element) -> list[Value]:
    if len(lists) != len(element):
        raise InvalidArgumentError(f"its elements have {len(element)} components, but its attrs state {len(lists)}")
    return [build("TensorListPushBack", listed, item) for listed, item in zip(lists, element)]


def appended(build: FlowBuilder, lists: Element, dataset: Dataset) -> Element:
    return fold(build, dataset, lambda lists, element: pushed(build, lists, element), lists)


def stored(build: FlowBuilder, lists: Element, dtypes: Sequence[str], is_counted: bool = False) -> Dataset:
    def element(build: FlowBuilder, index: Value) -> Element:
        index, unknown = cast(build, index, "int32"), integers(build, -1)
        return [build("TensorListGetItem", each, index, unknown, element_dtype=t) for each, t in zip(lists, dtypes)]

    return Dataset(cast(build, build("TensorListLength", lists[0]), "int64"), element, is_counted)


def section(source: Dataset, start: Value, stride: Value, count: Value) -> Dataset:
    def element(build: FlowBuilder, index: Value) -> Element:
        return source.element(build, build("AddV2", start, build("Mul", index, stride)))

    return Dataset(count, element, source.is_counted)
