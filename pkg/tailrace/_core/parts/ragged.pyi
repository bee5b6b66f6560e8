from collections.abc import Iterable
from typing import NamedTuple

from numpy.typing import ArrayLike

from tailrace.dtypes import Array

class RaggedGatherResult(NamedTuple):
    output_nested_splits: list[Array]
    output_dense_values: Array

def checked_splits(nested_splits: list[Array], count: int) -> list[Array]: ...
def ragged_gather(
    params_nested_splits: Iterable[ArrayLike],
    params_dense_values: ArrayLike,
    indices: ArrayLike,
    output_ragged_rank: int | None = None,
) -> RaggedGatherResult: ...
