import numpy as np
import pytest
from support.graphs import Graph

import tailrace

LONG = {"output_types": ["int64"]}
n = np.int64


def function(g, op, *constants, parameters="x"):
    body = Graph()
    return g.function(f"f{len(g.functions)}", parameters, body, [body.node(op, *parameters, *constants, T="int64")])


def count(g, stop):
    return g.RangeDataset(n(0), n(stop), n(1), **LONG)


def listed(g, dataset):
    y = g.DatasetToSingleElement(g.BatchDatasetV2(dataset, n(99), False, **LONG), **LONG)
    return g.load().execute({}, y).tolist()


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda g: g.RangeDataset(n(5), n(0), n(-2), **LONG), [5, 3, 1]),
        (lambda g: g.TakeDataset(g.SkipDataset(g.RepeatDataset(count(g, 3), n(-1)), n(2)), n(4)), [2, 0, 1, 2]),
        (lambda g: g.ShardDataset(g.PrefetchDataset(count(g, 6), n(1)), n(4), n(1)), [1, 5]),
        (lambda g: g.ConcatenateDataset(count(g, 2), g.TensorDataset(n(7))), [0, 1, 7]),
        (lambda g: g.FilterDataset(count(g, 5), predicate=function(g, "Greater", n(2)), **LONG), [3, 4]),
        (lambda g: g.TakeWhileDataset(count(g, 2**63 - 1), predicate=function(g, "Less", n(2)), **LONG), [0, 1]),
        (
            lambda g: g.MapDataset(g.ZipDataset(count(g, 3), count(g, 9)), f=function(g, "Mul", parameters="xy")),
            [0, 1, 4],
        ),
        (lambda g: g.UnbatchDataset(g.TensorSliceDataset(n([[1, 2], [3, 4]])), **LONG), [1, 2, 3, 4]),
        (
            lambda g: g.FlatMapDataset(
                g.WindowDataset(count(g, 5), n(2), n(2), n(2), False, **LONG), f=function(g, "Identity"), **LONG
            ),
            [0, 2, 2, 4, 4],
        ),
        (
            lambda g: g.PaddedBatchDatasetV2(
                g.BatchDataset(count(g, 3), n(2), **LONG), n(2), n([-1]), n(9), True, Toutput_types=["int64"]
            ),
            [[[0, 1], [2, 9]]],
        ),
    ],
)
def test_elements(make, expected):
    g = Graph()
    assert listed(g, make(g)) == expected


def test_scan():
    g, body = Graph(), Graph()
    f = g.function("sums", "sx", body, [body.AddV2("s", "x", T="int64"), "s"])
    assert listed(g, g.ScanDataset(count(g, 4), n(1), f=f, Tstate=["int64"], **LONG)) == [1, 1, 2, 4]


def test_an_iterator_starts_anew_in_each_call():
    g = Graph()
    iterator = g.AnonymousIteratorV3()
    first = g.IteratorGetNext(iterator, "^" + g.MakeIterator(count(g, 2), iterator), **LONG)
    second = g.IteratorGetNext(iterator, "^" + first, **LONG)
    third = g.IteratorGetNext(iterator, "^" + second, **LONG)
    has_third = g.OptionalHasValue(g.IteratorGetNextAsOptional(iterator, "^" + second))
    model = g.load()
    for _ in range(2):
        assert model.execute({}, [first, second, has_third]) == [0, 1, False]
    with pytest.raises(tailrace.InvalidArgumentError, match="end of sequence"):
        model.execute({}, third)


def total(g, dataset):
    return g.ReduceDataset(dataset, n(0), f=function(g, "AddV2", parameters="xy"), Tstate=["int64"], **LONG)


def test_long_and_endless_datasets():
    g = Graph()
    endless = g.RepeatDataset(count(g, 2), n(-1))
    size, never, slow = g.DatasetCardinality(endless), total(g, endless), total(g, count(g, 1 << 50))
    assert g.load().execute({}, size) == -1
    with pytest.raises(tailrace.InvalidArgumentError, match="no end"):
        g.load().execute({}, never)
    with pytest.raises(tailrace.TailraceError, match=r"second|deadline|time"):
        g.load(limits=tailrace.Limits(max_seconds=0.05)).execute({}, slow)


def test_a_pipeline_that_multiplies_is_refused():
    g = Graph()
    dataset = count(g, 1)
    for _ in range(40):
        dataset = g.ZipDataset(dataset, dataset)
    y = g.DatasetToSingleElement(dataset, **LONG)
    with pytest.raises(tailrace.LimitError, match="nodes"):
        g.load(limits=tailrace.Limits(max_nodes=1000)).execute({}, y)


def test_a_missing_source_is_named():
    g = Graph()
    y = total(g, g.TakeDataset(g.TFRecordDataset(), n(1)))
    with pytest.raises(tailrace.UnsupportedOpError, match="TFRecordDataset"):
        g.load().execute({}, y)


def test_batch_function():
    g = Graph()
    y = g.BatchFunction(n([1, 2]), n(3), f=function(g, "Mul", parameters="xy"), Tout=["int64"])
    assert g.load().execute({}, y).tolist() == [3, 6]


def test_maps_that_stack():
    g = Graph()
    f = function(g, "Mul", parameters="xy")
    assert listed(g, g.MapAndBatchDataset(count(g, 5), n(3), n(2), n(1), True, f=f, **LONG)) == [[0, 3], [6, 9]]
    y = g.MapDefun(n([1, 2]), n([3, 4]), f=f, Targuments=["int64"], **LONG)
    assert g.load().execute({}, y).tolist() == [[3, 4], [6, 8]]


@pytest.mark.parametrize(
    ("stop", "cycle", "block", "expected"),
    [(5, 2, 1, [0, 0, 1, 0, 1, 0, 2, 1, 2, 3]), (4, 9, 2, [0, 0, 1, 0, 1, 2]), (0, 2, 1, [])],
)
def test_interleave(stop, cycle, block, expected):
    g, body = Graph(), Graph()
    f = g.function("upto", "x", body, [body.RangeDataset(n(0), "x", n(1), **LONG)])
    mixed = g.InterleaveDataset(count(g, stop), n(cycle), n(block), f=f, **LONG)
    assert listed(g, g.ConcatenateDataset(mixed, count(g, 1))) == [*expected, 0]


@pytest.mark.parametrize("seed", [0, 3])
def test_shuffle_stays_within_its_buffer(seed):
    g = Graph()
    order = listed(g, g.ShuffleDatasetV3(count(g, 60), n(30), n(seed), n(0), g.DummySeedGenerator()))
    assert order != sorted(order) == list(range(60))
    assert max(order[:30]) == 29


def test_unique():
    g = Graph()
    assert listed(g, g.UniqueDataset(g.TensorSliceDataset(n([3, 1, 3, 2, 1])), **LONG)) == [3, 1, 2]


@pytest.mark.parametrize(("bounds", "expected"), [((1, 6, 2), 9), ((4, 1, -1), 9), ((2, 2, 0), 0)])
def test_for(bounds, expected):
    g, body = Graph(), Graph()
    f = g.function("sum", "is", body, [body.AddV2("i", "s", T="int32")])
    y = g.For(*map(np.int32, bounds), np.int32(0), body=f, T=["int32"])
    assert g.load().execute({}, y) == expected


def test_full_windows_come_before_the_rest():
    g, body = Graph(), Graph()
    functions = {
        "key_func": function(g, "FloorMod", n(3)),
        "window_size_func": function(g, "Maximum", n(2)),
        "reduce_func": g.function("whole", "kw", body, [body.Identity("w")]),
    }
    source = g.TensorSliceDataset(n([2, 0, 1, 4, 3, 5, 8, 6]))
    captures = {"Tkey_func_other_arguments": [], "Treduce_func_other_arguments": []}
    assert listed(g, g.GroupByWindowDataset(source, **functions, **captures, **LONG)) == [1, 4, 0, 3, 2, 5, 6, 8]


def test_a_batch_of_ragged_rows():
    g, variants = Graph(), {"output_types": ["variant"]}
    rows = g.RaggedTensorToVariant(n([0, 2, 2, 3]), n([7, 8, 9]), RAGGED_RANK=1, batched_input=True)
    batch = g.DatasetToSingleElement(g.BatchDataset(g.TensorSliceDataset(rows), n(5), **variants), **variants)
    y = g.RaggedTensorFromVariant(batch, input_ragged_rank=0, output_ragged_rank=1, Tvalues="int64", Tsplits="int64")
    assert [part.tolist() for part in g.load().execute({}, [y, y + ":1"])] == [[0, 2, 2, 3], [7, 8, 9]]
