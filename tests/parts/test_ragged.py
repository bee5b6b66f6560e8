import random
from itertools import accumulate, pairwise

import numpy as np
import pytest

import tailrace
from graphs import Graph, run_op, strings


def nest(splits, values):
    rows = values.tolist()
    for level in reversed(splits):
        rows = [rows[begin:end] for begin, end in pairwise(level)]
    return rows


def random_ragged(chance, levels, dtype, splits_dtype, start=0):
    splits, count = [], chance.randint(1, 6)
    for _ in range(levels):
        splits.append(
            np.array(list(accumulate((chance.randrange(4) for _ in range(count)), initial=start)), splits_dtype)
        )
        count = splits[-1][-1]
    shape = (count, *chance.choice([(), (), (2,), (3, 0), (1, 2)]))
    values = np.arange(np.prod(shape)).reshape(shape)
    return splits, strings(values.astype(str)).reshape(shape) if dtype == "string" else values.astype(dtype)


@pytest.mark.parametrize("seed", range(200))
def test_gather_matches_nested_lists(seed):
    chance = random.Random(seed)
    dtype = chance.choice(["float32", "uint8", "complex128", "string", "bool"])
    splits, values = random_ragged(
        chance, chance.randint(1, 3), dtype, chance.choice(["i4", "i8"]), chance.randrange(2)
    )
    rows, shape = nest(splits, values), chance.choice([(), (0,), (7,), (2, 3), (2, 0, 2), (3, 1, 2)])
    indices = np.random.default_rng(seed).integers(len(rows), size=shape).astype(chance.choice(["i4", "i8"]))

    def pick(index):
        return [pick(item) for item in index] if isinstance(index, list) else rows[index]

    made, gathered = tailrace.ragged_gather(splits, values, indices)
    assert nest(made, gathered) == pick(indices.tolist())
    assert all(level.dtype == splits[0].dtype and level[0] == 0 for level in made)
    assert gathered.dtype == values.dtype
    by_op = run_op("RaggedGather", *splits, values, indices, outputs=len(made) + 1, OUTPUT_RAGGED_RANK=len(made))
    by_op = by_op if made else [by_op]
    assert [part.tolist() for part in by_op] == [part.tolist() for part in (*made, gathered)]


def test_gather_takes_lists_and_any_dtype():
    result = tailrace.ragged_gather([[0, 1, 3]], np.array(["a", "bc", "é"]), [1])
    assert (result.output_nested_splits[0].tolist(), result.output_dense_values.tolist()) == ([0, 2], ["bc", "é"])


@pytest.mark.parametrize(
    ("splits", "indices", "rank"),
    [
        ([[0, 2, 1]], [0], None),
        ([[0, 4]], [0], None),
        ([[-1, 2]], [0], None),
        ([[]], [], None),
        ([], [0], None),
        ([[0, 3], [0, 1, 3]], [0], None),
        ([[0, 3]], [1], None),
        ([[0, 3]], [-1], None),
        ([[0, 3]], [0.5], None),
        ([[0, 3]], [0], 2),
    ],
)
def test_gather_refuses(splits, indices, rank):
    with pytest.raises(tailrace.InvalidArgumentError):
        tailrace.ragged_gather(splits, [1, 2, 3], indices, rank)


@pytest.mark.parametrize("seed", range(30))
def test_variants_round_trip_and_padding_keeps_the_values(seed):
    chance, g = random.Random(seed), Graph()
    levels = chance.randint(1, 3)
    splits, values = random_ragged(chance, levels, "string", "i8")
    encoded = g.RaggedTensorToVariant(*splits, values, batched_input=True)
    decoded = g.RaggedTensorFromVariant(
        encoded, input_ragged_rank=levels - 1, output_ragged_rank=levels, Tvalues="string"
    )
    padded = g.RaggedTensorToTensor(-1, values, strings("-"), *splits, row_partition_types=["ROW_SPLITS"] * levels)
    dense, *made, kept = g.load().execute({}, [padded, *(f"{decoded}:{i}" for i in range(levels + 1))])
    assert nest(made, kept) == nest(splits, values)
    assert dense[dense != b"-"].tolist() == values.ravel().tolist()
    assert dense.shape[1 : levels + 1] == tuple(np.diff(level).max(initial=0) for level in splits)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.float64])
def test_each_ragged_row_has_its_own_bins(dtype):
    splits, values, weights = np.int64([0, 3, 3, 5]), [1, 1, 7, 0, 2], np.arange(1, 6).astype(dtype)
    assert run_op("RaggedBincount", splits, values, 3, weights).tolist() == [[0, 3, 0], [0, 0, 0], [4, 0, 5]]
    binary = run_op("RaggedBincount", splits, values, 3, weights[:0], binary_output=True)
    assert (binary.dtype, binary.tolist()) == (dtype, [[0, 1, 0], [0, 0, 0], [1, 0, 1]])
    with pytest.raises(tailrace.InvalidArgumentError, match="splits"):
        run_op("RaggedBincount", splits, values[1:], 3, weights[1:])
