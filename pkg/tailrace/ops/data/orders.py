"""Ops that put a dataset's elements in another order. Each gives the elements keys, and sorts by them."""

import os
from collections.abc import Sequence

from tailrace.ops.builder import FlowBuilder, Value, integers, require
from tailrace.ops.data.dataset import (
    ENDLESS,
    Dataset,
    Element,
    appended,
    cast,
    dataset_of,
    empty_lists,
    fold,
    long,
    stored,
)
from tailrace.ops.definition import composite_op


def _indices(build: FlowBuilder, count: Value) -> Value:
    return build("Range", long(build, 0), count, long(build, 1), Tidx="int64")


def item_at(build: FlowBuilder, vector: Value, index: Value) -> Value:
    return build("GatherV2", vector, index, long(build, 0))


def vector_of(build: FlowBuilder, scalars: Value, dtype: str) -> Value:
    no_axes = build("Shape", long(build, 0), out_type="int32")
    return build("TensorListStack", scalars, no_axes, element_dtype=dtype)


def sorting_order(build: FlowBuilder, keys: Value) -> Value:
    """Equal keys keep their order."""
    descending = build("Invert" if keys.dtype == "int64" else "Neg", keys)  # the least integer has no negative
    _, order = build.add("TopKV2", descending, build("Size", keys, out_type="int32"))
    return cast(build, order, "int64")


def reordered(source: Dataset, order: Value) -> Dataset:
    return source._replace(element=lambda build, index: source.element(build, item_at(build, order, index)))


def _sorted(build: FlowBuilder, source: Dataset, keys: Value) -> Value:
    return build.stand_in(reordered(source, sorting_order(build, keys)))


@composite_op("InterleaveDataset", inputs=(3, None), outputs="variant")
def interleave(build: FlowBuilder, handle: Value, *others: Value, f: str, output_types: Sequence[str]) -> Value:
    """The slots of the cycle take turns. An element's key is the number of the turn that gives it."""

    def step(states: Element, element: Element) -> Element:
        def turn_of(position: Value) -> Value:
            return build("AddV2", first_turn, build("Mul", build("FloorDiv", position, block), cycle))

        free_turns, keys, *lists = states
        inner = dataset_of(build, *build.call(f, *element, *captured))
        first_turn = build("Min", free_turns, integers(build, 0))
        lists = list(appended(build, lists, inner))
        turns = Dataset(inner.count, lambda build, index: [turn_of(index)])
        # A slot uses up a turn to find that its dataset has ended.
        next_turn = build("AddV2", turn_of(inner.count), cycle)
        free_turns = build("SelectV2", build("Equal", free_turns, first_turn), next_turn, free_turns, T="int64")
        return [free_turns, *appended(build, [keys], turns), *lists]

    *captured, cycle, block = others
    source = dataset_of(build, handle)
    cycle = build(
        "SelectV2", build("Equal", cycle, long(build, -1)), long(build, os.cpu_count() or 1), cycle, T="int64"
    )
    require(build, build("Greater", build("Minimum", cycle, block), long(build, 0)), "its lengths must be positive")
    require(build, build("Less", source.count, long(build, ENDLESS)), "it needs all of a dataset that has no end")
    cycle = build("Minimum", cycle, source.count)
    starts = [_indices(build, cycle), *empty_lists(build, ["int64", *output_types])]
    _, keys, *lists = fold(build, source, step, starts)
    return _sorted(build, stored(build, lists, output_types), vector_of(build, keys, "int64"))


@composite_op("ParallelInterleaveDatasetV2", "ParallelInterleaveDatasetV3", inputs=(4, None), outputs="variant")
def parallel_interleave(build: FlowBuilder, *inputs: Value, f: str, output_types: Sequence[str]) -> Value:
    return interleave(build, *inputs[:-1], f=f, output_types=output_types)


@composite_op("ParallelInterleaveDatasetV4", inputs=(6, None), outputs="variant")
def buffered_interleave(build: FlowBuilder, *inputs: Value, f: str, output_types: Sequence[str]) -> Value:
    return interleave(build, *inputs[:-3], f=f, output_types=output_types)


@composite_op("DummySeedGenerator", inputs=0, outputs="resource")
def seed_generator(build: FlowBuilder) -> Value:
    return build.stand_in(None)


@composite_op("ShuffleDataset", "ShuffleDatasetV3", inputs=(4, 5), outputs="variant")
def shuffle(build: FlowBuilder, handle: Value, size: Value, seed: Value, seed2: Value, *generator: Value) -> Value:
    """Mixes each run of `size` elements, which is an order that a buffer of that size can give."""
    source, zero = dataset_of(build, handle), long(build, 0)
    require(build, build("Less", source.count, long(build, ENDLESS)), "it needs all of a dataset that has no end")
    size = build("SelectV2", build("Equal", size, long(build, -2)), long(build, ENDLESS), size, T="int64")
    require(build, build("Greater", size, zero), "its buffer size must be positive")
    shape = build("Pack", source.count)
    seeded = build("StatelessRandomUniform", shape, build("Pack", seed, seed2), dtype="float32")
    has_seed = build("LogicalOr", build("NotEqual", seed, zero), build("NotEqual", seed2, zero))
    noise = build("SelectV2", has_seed, seeded, build("RandomUniform", shape, dtype="float32"), T="float32")
    runs = build("FloorDiv", _indices(build, source.count), size)
    return _sorted(build, source, build("AddV2", cast(build, runs, "float64"), cast(build, noise, "float64")))


@composite_op("UniqueDataset", "ExperimentalUniqueDataset", inputs=1, outputs="variant")
def unique(build: FlowBuilder, handle: Value, *, output_types: Sequence[str]) -> Value:
    items, *_ = appended(build, empty_lists(build, output_types), dataset_of(build, handle))
    values = build("Unique", vector_of(build, items, output_types[0]))
    count = build("Size", values, out_type="int64")
    return build.stand_in(Dataset(count, lambda build, i: [item_at(build, values, i)], False))
