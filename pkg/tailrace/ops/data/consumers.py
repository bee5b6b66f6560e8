"""Ops that take tensors out of a dataset, and TensorFlow Serving's batching of calls."""

from collections.abc import Sequence

from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import FlowBuilder, Value, integers, require
from tailrace.ops.data.dataset import Dataset, Element, cast, dataset_of, fold, is_endless, long
from tailrace.ops.definition import composite_op


class _Iterator:
    """Its position is the size of a tensor array, which loops and branches share and which ends with the call."""

    dataset: Dataset | None = None
    marks: Sequence[Value] = ()  # the array's handle and flow


@composite_op("BatchFunction", inputs=(1, None), outputs="Tout")
def batch_function(build: FlowBuilder, *inputs: Value, f: str) -> Element:
    """Each call is a batch of its own."""
    return build.call(f, *inputs)


@composite_op("ReduceDataset", inputs=(2, None), outputs="output_types")
def reduce_dataset(build: FlowBuilder, handle: Value, *others: Value, f: str, Tstate: Sequence[str]) -> Element:
    starts, captured = others[: len(Tstate)], others[len(Tstate) :]
    return fold(
        build, dataset_of(build, handle), lambda states, items: build.call(f, *states, *items, *captured), starts
    )


@composite_op("DatasetToSingleElement", inputs=1, outputs="output_types")
def single_element(build: FlowBuilder, handle: Value) -> Element:
    dataset = dataset_of(build, handle)
    require(build, build("Equal", dataset.count, long(build, 1)), "the dataset must have exactly one element")
    return dataset.element(build, long(build, 0))


@composite_op("DatasetCardinality", "ExperimentalDatasetCardinality", inputs=1, outputs="int64")
def cardinality(build: FlowBuilder, handle: Value) -> Value:
    dataset = dataset_of(build, handle)
    if not dataset.is_counted:
        return long(build, -2)
    return build("SelectV2", is_endless(build, dataset.count), long(build, -1), dataset.count, T="int64")


@composite_op("AnonymousIterator", "AnonymousIteratorV3", inputs=0, outputs="resource")
def new_iterator(build: FlowBuilder) -> Value:
    return build.stand_in(_Iterator())


@composite_op("AnonymousIteratorV2", inputs=0, outputs="handle:resource deleter:variant")
def iterator_and_deleter(build: FlowBuilder) -> Element:
    return [new_iterator(build), build.stand_in(None)]


@composite_op("DeleteIterator", inputs=2, outputs="")
def delete_iterator(build: FlowBuilder, handle: Value, deleter: Value) -> Element:
    return []


@composite_op("MakeIterator", inputs=2, outputs="")
def make_iterator(build: FlowBuilder, dataset: Value, handle: Value) -> Element:
    iterator = build.object_of(handle)
    if not isinstance(iterator, _Iterator) or iterator.dataset is not None:
        raise InvalidArgumentError("it needs an iterator that has not been started")
    iterator.dataset = dataset_of(build, dataset)
    iterator.marks = build.add("TensorArrayV3", integers(build, 0), dtype="int32", dynamic_size=True)
    return []


def _advance(build: FlowBuilder, handle: Value) -> tuple[Dataset, Value]:
    """The iterator's dataset, and the index of its next element."""
    iterator = build.object_of(handle)
    if not isinstance(iterator, _Iterator):
        raise InvalidArgumentError("its input is not an iterator")
    if iterator.dataset is None:  # its dataset is of an op that is missing, which the refusal will name
        return Dataset(handle, lambda build, index: []), handle
    array, flow = iterator.marks
    position = build("TensorArraySizeV3", array, flow)
    build("TensorArrayWriteV3", array, position, position, flow)
    return iterator.dataset, cast(build, position, "int64")


@composite_op("IteratorGetNext", "IteratorGetNextSync", inputs=1, outputs="output_types")
def next_element(build: FlowBuilder, handle: Value, *, output_types: Sequence[str]) -> Element:
    dataset, index = _advance(build, handle)
    require(build, build("Less", index, dataset.count), "end of sequence")
    return dataset.element(build, index) or [handle] * len(output_types)


@composite_op("IteratorGetNextAsOptional", inputs=1, outputs="variant")
def next_optional(build: FlowBuilder, handle: Value) -> Element:
    def present() -> Element:
        return [build("OptionalFromValue", *(dataset.element(build, index) or [handle]))]

    dataset, index = _advance(build, handle)
    return build.branch(build("Less", index, dataset.count), present, lambda: [build("OptionalNone")])
