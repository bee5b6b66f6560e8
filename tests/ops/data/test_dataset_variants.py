"""The early, parallel and experimental forms of dataset ops, and those that only tune a pipeline."""

import numpy as np
import pytest

from graphs import Graph, strings
from tailrace import InvalidArgumentError

LONG = {"output_types": ["int64"]}
NO_NAMES = strings([])
n = np.int64


def function(g, op, *constants, parameters="x", **attrs):
    body = Graph()
    result = body.node(op, *parameters, *constants, T="int64", **attrs)
    return g.function(f"f{len(g.functions)}", parameters, body, [result])


def count(g, stop):
    return g.RangeDataset(n(0), n(stop), n(1), **LONG)


def listed(g, dataset):
    y = g.DatasetToSingleElement(g.BatchDatasetV2(dataset, n(99), False, **LONG), **LONG)
    return g.load().execute({}, y).tolist()


@pytest.mark.parametrize(
    ("op", "settings"),
    [
        ("AssertNextDataset", [NO_NAMES]),
        ("AssertPrevDataset", [NO_NAMES]),
        ("CacheDataset", [b""]),
        ("ExperimentalMaxIntraOpParallelismDataset", [n(1)]),
        ("ExperimentalPrivateThreadPoolDataset", [n(1)]),
        ("FinalizeDataset", []),
        ("MaxIntraOpParallelismDataset", [n(1)]),
        ("ModelDataset", []),
        ("NonSerializableDataset", []),
        ("OptimizeDataset", [NO_NAMES]),
        ("OptimizeDatasetV2", [NO_NAMES] * 3),
        ("OptionsDataset", []),
        ("PrivateThreadPoolDataset", [n(1)]),
        ("RewriteDataset", [b"noop_elimination"]),
    ],
)
def test_tuning_leaves_the_elements(op, settings):
    g = Graph()
    assert listed(g, g.node(op, count(g, 3), *settings, serialized_options="", **LONG)) == [0, 1, 2]


def test_a_cache_in_memory_repeats():
    g = Graph()
    assert listed(g, g.RepeatDataset(g.CacheDatasetV2(count(g, 2), b"", g.DummyMemoryCache()), n(2))) == [0, 1, 0, 1]


def test_assert_cardinality_makes_the_count_known():
    g = Graph()
    kept = g.FilterDataset(count(g, 5), predicate=function(g, "Greater", n(2)), **LONG)
    asserted = g.AssertCardinalityDataset(kept, n(2))
    sizes = [g.ExperimentalDatasetCardinality(each) for each in (kept, asserted)]
    assert g.load().execute({}, sizes) == [-2, 2]
    assert listed(g, asserted) == [3, 4]
    with pytest.raises(InvalidArgumentError, match="cardinality"):
        listed(g, g.AssertCardinalityDataset(kept, n(3)))


@pytest.mark.parametrize(("op", "calls"), [("ParallelMapDataset", 2), ("ParallelMapDatasetV2", n(-1))])
def test_parallel_map_with_a_captured_value(op, calls):
    g = Graph()
    assert listed(g, g.node(op, count(g, 3), n(7), calls, f=function(g, "Sub", parameters="xy"))) == [-7, -6, -5]


def test_batches_that_drop_the_remainder():
    g = Graph()
    assert listed(g, g.ParallelBatchDataset(count(g, 5), n(2), n(3), True, **LONG)) == [[0, 1], [2, 3]]
    f = function(g, "Mul", parameters="xy")
    mapped = g.ExperimentalMapAndBatchDataset(count(g, 5), n(3), n(2), n(1), True, f=f, **LONG)
    assert listed(g, mapped) == [[0, 3], [6, 9]]
    with pytest.raises(InvalidArgumentError, match="positive"):
        listed(g, g.ParallelBatchDataset(count(g, 5), n(0), n(3), True, **LONG))


def test_padded_batch_and_unbatch():
    def padded(length):
        pairs = g.BatchDataset(count(g, 5), n(2), **LONG)
        batches = g.PaddedBatchDataset(pairs, n(2), n([length]), n(9), Toutput_types=["int64"])
        return listed(g, g.ExperimentalUnbatchDataset(batches, **LONG))

    g = Graph()
    assert padded(3) == [[0, 1, 9], [2, 3, 9], [4, 9, 9]]
    with pytest.raises(InvalidArgumentError):
        padded(1)


def test_experimental_scan_take_while_and_unique():
    g, body = Graph(), Graph()
    source = g.TensorSliceDataset(n([3, 1, 3, 5, 1]))
    f = g.function("sums", "sx", body, [body.AddV2("s", "x", T="int64"), "s"])
    assert listed(g, g.ExperimentalScanDataset(source, n(0), f=f, Tstate=["int64"], **LONG)) == [0, 3, 4, 7, 12]
    assert listed(g, g.ExperimentalTakeWhileDataset(source, predicate=function(g, "Less", n(5)), **LONG)) == [3, 1, 3]
    assert listed(g, g.ExperimentalUniqueDataset(source, **LONG)) == [3, 1, 5]


def test_full_windows_come_before_the_rest():
    g = Graph()
    windows = g.ExperimentalGroupByWindowDataset(
        count(g, 7),
        key_func=function(g, "FloorMod", n(2)),
        reduce_func=g.function("window", ["key", "items"], Graph(), ["items"]),
        window_size_func=function(g, "AddV2", n(3)),
        Tkey_func_other_arguments=[],
        Treduce_func_other_arguments=[],
        **LONG,
    )
    assert listed(g, windows) == [0, 2, 4, 6, 1, 3, 5]


@pytest.mark.parametrize(("version", "settings"), [(2, [n(2)]), (3, [n(2)]), (4, [n(-1), n(-1), n(2)])])
def test_parallel_interleave(version, settings):
    g, body = Graph(), Graph()
    f = g.function("upto", ["x", "stop"], body, [body.RangeDataset("x", "stop", n(1), **LONG)])
    mixed = g.node(f"ParallelInterleaveDatasetV{version}", count(g, 3), n(4), n(2), n(3), *settings, f=f, **LONG)
    assert listed(g, mixed) == [0, 1, 2, 1, 2, 3, 3, 2, 3]


def test_a_seeded_shuffle_repeats():
    g = Graph()
    shuffled = g.ShuffleDataset(count(g, 20), n(20), n(1), n(2))
    assert listed(g, shuffled) == listed(g, shuffled) != sorted(listed(g, shuffled)) == list(range(20))
    with pytest.raises(InvalidArgumentError, match="positive"):
        listed(g, g.ShuffleDataset(count(g, 20), n(0), n(1), n(2)))


@pytest.mark.parametrize("op", ["AnonymousIterator", "AnonymousIteratorV2"])
def test_early_iterators(op):
    g = Graph()
    iterator = g.node(op)
    first = g.IteratorGetNextSync(iterator, "^" + g.MakeIterator(count(g, 2), iterator), **LONG)
    second = g.IteratorGetNextSync(iterator, "^" + first, **LONG)
    third = g.IteratorGetNextSync(iterator, "^" + second, **LONG)
    if op.endswith("V2"):
        second = g.Identity(second, "^" + g.DeleteIterator(iterator, f"{iterator}:1", "^" + second))
    assert g.load().execute({}, [first, second]) == [0, 1]
    with pytest.raises(InvalidArgumentError, match="end of sequence"):
        g.load().execute({}, third)
