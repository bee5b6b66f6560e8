"""Time the core parts beside pandas, pyarrow and NumPy. Needs `pip install pandas pyarrow`."""

import timeit
from statistics import median

import numpy as np
import pandas as pd
import pyarrow as pa

import tailrace

rng = np.random.default_rng(0)


def race(title, ours, theirs, rounds=15):
    times = [[timeit.timeit(call, number=1) for call in (ours, theirs)] for _ in range(rounds)]
    mine, peer = (median(column) for column in zip(*times))
    print(f"{title:44} {mine * 1e3:8.2f} ms {peer * 1e3:8.2f} ms {mine / peer:6.2f}")


def lookup(title, dtype, keys, queries):
    table, index = tailrace.HashTable(dtype, "int64"), pd.Index(keys, dtype=keys.dtype)
    table.insert(keys, np.arange(len(keys)))
    assert np.array_equal(table.find(queries, -1), index.get_indexer(queries))
    race(title, lambda: table.find(queries, -1), lambda: index.get_indexer(queries))


def tables():
    """A tenth of the queries is absent."""
    numbers = np.unique(rng.integers(1 << 62, size=1_100_000))
    rng.shuffle(numbers)
    lookup("HashTable.find, 1M of 1M int64 keys", "int64", numbers[:1_000_000], rng.choice(numbers, 1_000_000))
    words = np.array([b"word-%x" % number for number in numbers[:110_000] >> rng.integers(30, size=110_000)], object)
    lookup("HashTable.find, 1M of 100k bytes keys", "string", words[:100_000], rng.choice(words, 1_000_000))


def ragged():
    splits = np.cumsum([0, *rng.integers(32, size=100_000)])
    values, rows = rng.random(splits[-1], np.float32), rng.integers(100_000, size=100_000)
    lists = pa.LargeListArray.from_arrays(splits, values)
    assert np.array_equal(tailrace.ragged_gather([splits], values, rows)[1], lists.take(rows).values)
    race("ragged_gather, 100k rows", lambda: tailrace.ragged_gather([splits], values, rows), lambda: lists.take(rows))


def slices():
    parts, out = [rng.random((1024, 1024), np.float32) for _ in range(16)], np.ones((16384, 1024), np.float32)
    whole = tailrace.TensorSliceSet(out.shape)
    for number, part in enumerate(parts):
        whole.register(f"{1024 * number},1024:-", number, part)
    assert np.array_equal(whole.query("-:-"), np.concatenate(parts))
    race("TensorSliceSet.query, 64 MB", lambda: whole.query("-:-", out), lambda: np.concatenate(parts, out=out))


if __name__ == "__main__":
    print(f"{'':44} {'tailrace':>11} {'peer':>11}  ratio")
    tables()
    ragged()
    slices()
