"""The stacks in which TensorFlow 1's gradients of loops keep values.

A stack is a tensor array, so that loops can share it. Its last entry is a list of the values.
Each change moves that list to a new entry.
"""

from collections.abc import Sequence

from tailrace.ops.builder import FlowBuilder, Value, integers
from tailrace.ops.definition import composite_op


def _flow(build: FlowBuilder) -> Value:
    return integers(build, 0, "float32")


def _take(build: FlowBuilder, handle: Value) -> tuple[Value, Value]:
    """The list, and the index of the next entry."""
    size = build("TensorArraySizeV3", handle, _flow(build))
    last = build("Sub", size, integers(build, 1))
    return build("TensorArrayReadV3", handle, last, _flow(build), dtype="variant"), size


@composite_op("StackV2", inputs=1, outputs="resource")
def new_stack(build: FlowBuilder, max_size: Value, *, elem_type: str) -> Value:
    zero = integers(build, 0)
    handle = build("TensorArrayV3", zero, dtype="variant", dynamic_size=True)
    empty = build("EmptyTensorList", integers(build, -1), max_size, element_dtype=elem_type)
    build("TensorArrayWriteV3", handle, zero, empty, _flow(build))
    return handle


@composite_op("StackPushV2", inputs=2, outputs="T")
def push(build: FlowBuilder, handle: Value, item: Value) -> Value:
    items, index = _take(build, handle)
    build("TensorArrayWriteV3", handle, index, build("TensorListPushBack", items, item), _flow(build))
    return item


@composite_op("StackPopV2", inputs=1, outputs="elem_type")
def pop(build: FlowBuilder, handle: Value, *, elem_type: str) -> Value:
    items, index = _take(build, handle)
    rest, item = build.add("TensorListPopBack", items, integers(build, -1), element_dtype=elem_type)
    build("TensorArrayWriteV3", handle, index, rest, _flow(build))
    return item


@composite_op("StackCloseV2", inputs=1, outputs="")
def close(build: FlowBuilder, handle: Value) -> Sequence[Value]:
    return build.add("TensorArrayCloseV3", handle)
