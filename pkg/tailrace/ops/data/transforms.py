"""Ops that make a dataset, from tensors or from other datasets."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from tailrace.ops.builder import FlowBuilder, Value, integers, require, size_along
from tailrace.ops.data.dataset import (
    ENDLESS,
    Dataset,
    Element,
    all_if_negative,
    appended,
    cast,
    dataset_of,
    derived_count,
    divide_up,
    empty_lists,
    fold,
    long,
    pushed,
    section,
    stored,
)
from tailrace.ops.definition import composite_op

Types = Sequence[str]
_PASSING = """
    Prefetch Options Model Optimize Finalize MaxIntraOpParallelism PrivateThreadPool AssertNext AssertPrev
    NonSerializable Rewrite ExperimentalMaxIntraOpParallelism ExperimentalPrivateThreadPool Cache
"""


def _dataset_op(*names: str, inputs: Any) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    return composite_op(*names, inputs=inputs, outputs="variant")


@_dataset_op(*(f"{name}Dataset" for name in _PASSING.split()), "OptimizeDatasetV2", "CacheDatasetV2", inputs=(1, None))
def unchanged(build: FlowBuilder, handle: Value, *settings: Value) -> Value:
    return handle


@_dataset_op("DummyMemoryCache", inputs=0)
def memory_cache(build: FlowBuilder) -> Value:
    return build.stand_in(None)


@_dataset_op("AssertCardinalityDataset", inputs=2)
def assert_cardinality(build: FlowBuilder, handle: Value, count: Value) -> Value:
    source = dataset_of(build, handle)
    require(build, build("Equal", source.count, all_if_negative(build, count)), "the dataset has another cardinality")
    return build.stand_in(source._replace(is_counted=True))


@_dataset_op("TensorDataset", inputs=(1, None))
def from_tensors(build: FlowBuilder, *components: Value) -> Value:
    return build.stand_in(Dataset(long(build, 1), lambda build, index: components))


def _slices(build: FlowBuilder, components: Element) -> Dataset:
    count, *others = (size_along(build, component, 0, "int64") for component in components)
    for other in others:
        require(build, build("Equal", count, other), "the components differ in their first axis")
    return Dataset(count, lambda build, index: [build("GatherV2", x, index, long(build, 0)) for x in components])


@_dataset_op("TensorSliceDataset", inputs=(1, None))
def from_slices(build: FlowBuilder, *components: Value) -> Value:
    return build.stand_in(_slices(build, components))


@_dataset_op("RangeDataset", inputs=3)
def range_(build: FlowBuilder, start: Value, stop: Value, step: Value, *, output_types: Types) -> Value:
    def capped(x: Value, least: int) -> Value:
        return build("Maximum", build("Minimum", x, long(build, ENDLESS)), long(build, least))

    def element(build: FlowBuilder, index: Value) -> Element:
        return [cast(build, build("AddV2", start, build("Mul", index, step)), output_types[0])]

    require(build, build("NotEqual", step, long(build, 0)), "the step must not be zero")
    count = capped(divide_up(build, build("Sub", stop, start), step), 0)
    # Counters and enumerations run up to the largest integer.
    endless = build("Equal", stop, long(build, (1 << 63) - 1))
    endless = build("LogicalAnd", endless, build("Greater", step, long(build, 0)))
    return build.stand_in(Dataset(build("SelectV2", endless, long(build, ENDLESS), count, T="int64"), element))


def _mapped(source: Dataset, function: str, captured: Element) -> Dataset:
    return source._replace(element=lambda build, index: build.call(function, *source.element(build, index), *captured))


@_dataset_op("MapDataset", inputs=(1, None))
def map_(build: FlowBuilder, handle: Value, *captured: Value, f: str) -> Value:
    return build.stand_in(_mapped(dataset_of(build, handle), f, captured))


@_dataset_op("ParallelMapDataset", "ParallelMapDatasetV2", inputs=(2, None))
def parallel_map(build: FlowBuilder, handle: Value, *others: Value, f: str) -> Value:
    return map_(build, handle, *others[:-1], f=f)


@_dataset_op("FilterDataset", inputs=(1, None))
def filter_(build: FlowBuilder, handle: Value, *captured: Value, predicate: str, output_types: Types) -> Value:
    def step(lists: Element, element: Element) -> Element:
        (keeps,) = build.call(predicate, *element, *captured)
        return build.branch(keeps, lambda: pushed(build, lists, element), lambda: lists)

    lists = fold(build, dataset_of(build, handle), step, empty_lists(build, output_types))
    return build.stand_in(stored(build, lists, output_types))


@_dataset_op("TakeWhileDataset", "ExperimentalTakeWhileDataset", inputs=(1, None))
def take_while(build: FlowBuilder, handle: Value, *captured: Value, predicate: str, output_types: Types) -> Value:
    def step(index: Value, end: Value, *lists: Value) -> Element:
        element = source.element(build, index)
        (keeps,) = build.call(predicate, *element, *captured)
        rest = build.branch(keeps, lambda: [end, *pushed(build, lists, element)], lambda: [index, *lists])
        return [build("AddV2", index, long(build, 1)), *rest]

    source = dataset_of(build, handle)
    starts = [long(build, 0), source.count, *empty_lists(build, output_types)]
    lists = build.loop(lambda index, end, *_: build("Less", index, end), step, starts)[2:]
    return build.stand_in(stored(build, lists, output_types))


def _flattened(build: FlowBuilder, handle: Value, inner: Callable[[Element], Dataset], dtypes: Types) -> Value:
    def step(lists: Element, element: Element) -> Element:
        return appended(build, lists, inner(element))

    return build.stand_in(
        stored(build, fold(build, dataset_of(build, handle), step, empty_lists(build, dtypes)), dtypes)
    )


@_dataset_op("FlatMapDataset", inputs=(1, None))
def flat_map(build: FlowBuilder, handle: Value, *captured: Value, f: str, output_types: Types) -> Value:
    return _flattened(build, handle, lambda items: dataset_of(build, *build.call(f, *items, *captured)), output_types)


@_dataset_op("UnbatchDataset", "ExperimentalUnbatchDataset", inputs=1)
def unbatch(build: FlowBuilder, handle: Value, *, output_types: Types) -> Value:
    return _flattened(build, handle, partial(_slices, build), output_types)


@_dataset_op("ScanDataset", "ExperimentalScanDataset", inputs=(2, None))
def scan(build: FlowBuilder, handle: Value, *others: Value, f: str, Tstate: Types, output_types: Types) -> Value:
    def step(variables: Element, element: Element) -> Element:
        results = build.call(f, *variables[:count], *element, *others[count:])
        return [*results[:count], *pushed(build, variables[count:], results[count:])]

    source, count = dataset_of(build, handle), len(Tstate)
    lists = fold(build, source, step, [*others[:count], *empty_lists(build, output_types)])[count:]
    return build.stand_in(stored(build, lists, output_types, source.is_counted))


@_dataset_op("TakeDataset", inputs=2)
def take(build: FlowBuilder, handle: Value, count: Value) -> Value:
    source = dataset_of(build, handle)
    return build.stand_in(source._replace(count=build("Minimum", source.count, all_if_negative(build, count))))


@_dataset_op("SkipDataset", inputs=2)
def skip(build: FlowBuilder, handle: Value, count: Value) -> Value:
    source = dataset_of(build, handle)
    start = build("Minimum", source.count, all_if_negative(build, count))
    rest = derived_count(build, source, build("Sub", source.count, start))
    return build.stand_in(section(source, start, long(build, 1), rest))


@_dataset_op("ShardDataset", inputs=3)
def shard(build: FlowBuilder, handle: Value, shards: Value, index: Value) -> Value:
    source = dataset_of(build, handle)
    is_valid = build("LogicalAnd", build("GreaterEqual", index, long(build, 0)), build("Less", index, shards))
    require(build, is_valid, "the index is not that of a shard")
    count = divide_up(build, build("Sub", source.count, index), shards)
    return build.stand_in(section(source, index, shards, derived_count(build, source, count)))


@_dataset_op("RepeatDataset", inputs=2)
def repeat(build: FlowBuilder, handle: Value, times: Value) -> Value:
    def element(build: FlowBuilder, index: Value) -> Element:
        return source.element(build, build("FloorMod", index, source.count))

    source = dataset_of(build, handle)
    most = divide_up(build, long(build, ENDLESS), build("Maximum", source.count, long(build, 1)))
    count = build("Mul", source.count, build("Minimum", all_if_negative(build, times), most))
    return build.stand_in(Dataset(all_if_negative(build, count), element, source.is_counted))


@_dataset_op("ZipDataset", inputs=(1, None))
def zip_(build: FlowBuilder, *handles: Value) -> Value:
    def element(build: FlowBuilder, index: Value) -> Element:
        return [item for source in sources for item in source.element(build, index)]

    sources = [dataset_of(build, handle) for handle in handles]
    count = reduce(partial(build, "Minimum"), (source.count for source in sources))
    return build.stand_in(Dataset(count, element, all(source.is_counted for source in sources)))


@_dataset_op("ConcatenateDataset", inputs=2)
def concatenate(build: FlowBuilder, *handles: Value) -> Value:
    def element(build: FlowBuilder, index: Value) -> Element:
        later = build("Sub", index, first.count)
        is_first = build("Less", index, first.count)
        return build.branch(is_first, lambda: first.element(build, index), lambda: second.element(build, later))

    first, second = (dataset_of(build, handle) for handle in handles)
    count = all_if_negative(build, build("AddV2", first.count, second.count))
    return build.stand_in(Dataset(count, element, first.is_counted and second.is_counted))


def _windows(build: FlowBuilder, source: Dataset, sizes: Element, drops: Value, use: Callable[..., Element]) -> Value:
    """`sizes` are the size, the shift and the stride. `use` makes an element of each window's dataset."""

    def element(build: FlowBuilder, index: Value) -> Element:
        start = build("Mul", index, shift)
        count = build("Minimum", size, divide_up(build, build("Sub", source.count, start), stride))
        return use(build, section(source, start, stride, count))

    size, shift, stride = sizes
    zero = long(build, 0)
    require(build, build("Greater", reduce(partial(build, "Minimum"), sizes), zero), "its sizes must be positive")
    reach = build("SelectV2", drops, build("Mul", build("Sub", size, long(build, 1)), stride), zero, T="int64")
    count = divide_up(build, build("Maximum", build("Sub", source.count, reach), zero), shift)
    return build.stand_in(Dataset(derived_count(build, source, count), element, source.is_counted))


@_dataset_op("WindowDataset", inputs=5)
def window(build: FlowBuilder, handle: Value, *settings: Value, output_types: Types) -> Value:
    def component(whole: Dataset, position: int) -> Dataset:
        return Dataset(whole.count, lambda build, index: [whole.element(build, index)[position]])

    def use(build: FlowBuilder, whole: Dataset) -> Element:
        return [build.stand_in(component(whole, position)) for position in range(len(output_types))]

    return _windows(build, dataset_of(build, handle), settings[:3], settings[3], use)


def _batches(build: FlowBuilder, source: Dataset, size: Value, drops: Value, use: Callable[..., Element]) -> Value:
    return _windows(build, source, [size, size, long(build, 1)], drops, use)


def _stacked(build: FlowBuilder, part: Dataset, dtypes: Types) -> Element:
    lists = appended(build, empty_lists(build, dtypes), part)
    return [build("TensorListStack", each, integers(build, -1), element_dtype=t) for each, t in zip(lists, dtypes)]


@_dataset_op("BatchDataset", inputs=2)
@_dataset_op("BatchDatasetV2", inputs=3)
@_dataset_op("ParallelBatchDataset", inputs=4)
def batch(build: FlowBuilder, handle: Value, size: Value, *settings: Value, output_types: Types) -> Value:
    drops = settings[-1] if settings else integers(build, False, "bool")
    return _batches(build, dataset_of(build, handle), size, drops, partial(_stacked, dtypes=output_types))


@_dataset_op("PaddedBatchDataset", "PaddedBatchDatasetV2", inputs=(4, None))
def padded_batch(build: FlowBuilder, handle: Value, size: Value, *others: Value, Toutput_types: Types) -> Value:
    def use(build: FlowBuilder, part: Dataset) -> Element:
        def measure(variables: Element, element: Element) -> Element:
            sizes = [build("Shape", item, out_type="int64") for item in element]
            return [
                *map(partial(build, "Maximum"), variables[:count], sizes),
                *pushed(build, variables[count:], element),
            ]

        def pad(build: FlowBuilder, item: Value, target: Value, filler: Value) -> Value:
            after = build("Sub", target, build("Shape", item, out_type="int64"))
            return build("PadV2", item, build("Pack", build("ZerosLike", after), after, axis=1), filler)

        def element(build: FlowBuilder, index: Value) -> Element:
            return list(map(partial(pad, build), kept.element(build, index), targets, fillers))

        results = fold(build, part, measure, [*shapes, *empty_lists(build, Toutput_types)])
        kept, targets = stored(build, results[count:], Toutput_types), []
        for shape, largest in zip(shapes, results):
            targets.append(build("SelectV2", build("Less", shape, long(build, 0)), largest, shape, T="int64"))
        return _stacked(build, Dataset(part.count, element), Toutput_types)

    count = len(Toutput_types)
    shapes, fillers = others[:count], others[count : 2 * count]
    drops = others[-1] if len(others) > 2 * count else integers(build, False, "bool")
    return _batches(build, dataset_of(build, handle), size, drops, use)


@_dataset_op("MapAndBatchDataset", "ExperimentalMapAndBatchDataset", inputs=(4, None))
def map_and_batch(build: FlowBuilder, handle: Value, *others: Value, f: str, output_types: Types) -> Value:
    *captured, size, _, drops = others
    return batch(build, map_(build, handle, *captured, f=f), size, drops, output_types=output_types)


@composite_op("MapDefun", inputs=(1, None), outputs="output_types")
def map_slices(build: FlowBuilder, *inputs: Value, f: str, Targuments: Types, output_types: Types) -> Element:
    count = len(Targuments)
    return _stacked(build, _mapped(_slices(build, inputs[:count]), f, inputs[count:]), output_types)
