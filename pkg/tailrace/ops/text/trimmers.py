"""TensorFlow Text's round-robin trimmer: segments take turns to keep an item, until a row's budget is spent."""

from collections.abc import Sequence

import numpy as np

from tailrace._core.parts.ragged import checked_splits
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.numeric import require_rank


def _shares(lengths: Array, budget: int) -> Array:
    """How many items each segment keeps. `lengths` has a row for each segment, and a column for each example."""
    # Whole rounds: the most that the longer segments can each have, if the shortest few are kept whole.
    ordered = np.sort(lengths, axis=0)
    shorter = np.cumsum(ordered, axis=0) - ordered
    rounds = ((budget - shorter) // np.arange(len(lengths), 0, -1)[:, None]).max(axis=0)
    shares, wants_more = np.minimum(lengths, rounds), lengths > rounds
    kept: Array = shares + (wants_more & (np.cumsum(wants_more, axis=0) <= budget - shares.sum(axis=0)))
    return kept


def _trim(budget: Array, segments: Sequence[Array]) -> tuple[list[Array], Array]:
    """Each segment's mask, and its rows' new lengths. `segments` has the values of all, then their splits."""
    count = len(segments) // 2
    values, splits = segments[:count], segments[count:]
    if budget.size != 1 or len(values) != len(splits) or len({part.shape for part in splits}) != 1:
        raise InvalidArgumentError("there must be one maximum length, and equally many rows in all segments")
    for items, part in zip(values, splits):
        checked_splits([part], len(require_rank(items, 1, "the values")))
    lengths = np.diff(np.array(splits, np.int64))
    shares = _shares(lengths, max(int(budget.item()), 0))
    limits = [np.repeat(part[:-1] + share, length) for part, share, length in zip(splits, shares, lengths)]
    return [np.arange(len(limit)) < limit for limit in limits], shares


@op("TFText>RoundRobinGenerateMasks", outputs="masks:bool*N")
def masks(budget: Array, *segments: Array) -> list[Array]:
    return _trim(budget, segments)[0]


@op("TFText>RoundRobinTrim", outputs="values:T*N row_splits:Tsplits*N")
def trim(budget: Array, *segments: Array) -> list[Array]:
    kept, shares = _trim(budget, segments)
    splits = np.zeros((len(shares), shares.shape[1] + 1), segments[-1].dtype)
    splits[:, 1:] = np.cumsum(shares, axis=1)
    return [*(values[mask] for values, mask in zip(segments, kept)), *splits]
