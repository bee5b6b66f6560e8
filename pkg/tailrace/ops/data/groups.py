"""Windows of the elements that share a key, which `bucket_by_sequence_length` also uses."""

from collections.abc import Sequence

from tailrace.ops.builder import FlowBuilder, Value, require
from tailrace.ops.data.dataset import Dataset, Element, appended, dataset_of, empty_lists, fold, long, pushed, stored
from tailrace.ops.data.orders import item_at, reordered, sorting_order, vector_of
from tailrace.ops.definition import composite_op


@composite_op("GroupByWindowDataset", "ExperimentalGroupByWindowDataset", inputs=(1, None), outputs="variant")
def group_by_window(
    build: FlowBuilder,
    handle: Value,
    *captured: Value,
    key_func: str,
    reduce_func: str,
    window_size_func: str,
    Tkey_func_other_arguments: Sequence[str],
    Treduce_func_other_arguments: Sequence[str],
    output_types: Sequence[str],
) -> Value:
    """Sorts by key and cuts windows. A full one is due with its last element; the others follow in order of key."""

    def key_of(build: FlowBuilder, index: Value) -> Element:
        return build.call(key_func, *source.element(build, index), *captured[:first])

    def cut(start: Value, dues: Value, *windows: Value) -> Element:
        def belongs(end: Value) -> Value:
            has_key = build("Equal", key_at(build("Minimum", end, build("Sub", limit, one))), key)
            return build("LogicalAnd", build("Less", end, limit), has_key)

        key = key_at(start)
        (size,) = build.call(window_size_func, key, *captured[second:])
        require(build, build("GreaterEqual", size, one), "its window size must be positive")
        limit = build("AddV2", start, build("Minimum", size, build("Sub", source.count, start)))
        (end,) = build.loop(belongs, lambda end: [build("AddV2", end, one)], [start])
        count = build("Sub", end, start)
        last = item_at(build, order, build("Sub", end, one))
        due = build("SelectV2", build("Equal", count, size), last, source.count, T="int64")
        return [end, *pushed(build, [dues, *windows], [due, key, start, count])]

    def key_at(position: Value) -> Value:
        return item_at(build, keys, item_at(build, order, position))

    def reduce_window(lists: Element, window: Element) -> Element:
        key, start, count = window
        part = Dataset(count, lambda build, index: grouped.element(build, build("AddV2", start, index)))
        (reduced,) = build.call(reduce_func, key, build.stand_in(part), *captured[first:second])
        return appended(build, lists, dataset_of(build, reduced))

    first = len(Tkey_func_other_arguments)
    second = first + len(Treduce_func_other_arguments)
    source, one = dataset_of(build, handle), long(build, 1)
    (key_list,) = appended(build, empty_lists(build, ["int64"]), Dataset(source.count, key_of))
    keys = vector_of(build, key_list, "int64")
    order = sorting_order(build, keys)
    grouped = reordered(source, order)
    starts = [long(build, 0), *empty_lists(build, ["int64"] * 4)]
    _, dues, *windows = build.loop(lambda start, *_: build("Less", start, source.count), cut, starts)
    in_turn = reordered(stored(build, windows, ["int64"] * 3), sorting_order(build, vector_of(build, dues, "int64")))
    lists = fold(build, in_turn, reduce_window, empty_lists(build, output_types))
    return build.stand_in(stored(build, lists, output_types))
