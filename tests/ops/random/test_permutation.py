import numpy as np
import pytest
from support.graphs import run_op

from tailrace import InvalidArgumentError

SEED = np.int64([1, 2, 3])


@pytest.mark.parametrize(
    ("last", "rounds", "expected"),
    [
        (9, 4, [2, 0, 6, 4, 8, 1]),
        (100, 8, [21, 60, 28, 67, 93, 2]),
        (70000, 4, [13622, 45065, 36391, 50692, 5714, 36952]),
        (1 << 40, 8, [124730561169, 982143953259, 624461369234]),
    ],
)
def test_indices_go_where_tensorflow_puts_them(last, rounds, expected):
    indices = np.arange(len(expected), dtype=np.int64)
    assert run_op("RandomIndexShuffle", indices, SEED, np.int64(last), rounds=rounds).tolist() == expected


def test_each_index_may_have_its_own_seed_and_range():
    assert run_op("RandomIndexShuffle", [0, 1, 0], np.tile(SEED, (3, 1)), [100, 9, 0]).tolist() == [63, 0, 0]
    assert run_op("RandomIndexShuffle", 2, SEED, 9).tolist() == 6
    assert run_op("RandomIndexShuffle", np.int32([]), SEED, 9).tolist() == []
    with pytest.raises(InvalidArgumentError, match="max_index"):
        run_op("RandomIndexShuffle", 10, SEED, 9)
