"""Sorts the rows of a matrix of indices into groups of equal ones."""

from typing import NamedTuple

import numpy as np

from tailrace._core.kernels.sparse.layout import sorted_rows
from tailrace.dtypes import Array


class Groups(NamedTuple):
    order: Array  # of the rows; equal ones keep theirs
    starts: Array  # of the groups, in that order

    @property
    def firsts(self) -> Array:
        """The earliest row of each group."""
        return self.order.take(self.starts)

    @property
    def sizes(self) -> Array:
        return np.diff(self.starts, append=len(self.order))

    def labels(self) -> Array:
        """The group of each row."""
        steps = np.zeros(len(self.order), np.int64)
        steps[self.starts[1:]] = 1
        labels = np.empty_like(steps)
        labels[self.order] = steps.cumsum()
        return labels

    def reduce(self, combine: np.ufunc, values: Array) -> Array:
        return combine.reduceat(values.take(self.order), self.starts, dtype=values.dtype)


def grouped(indices: Array) -> Groups:
    order, is_first = sorted_rows(indices)
    return Groups(order, np.flatnonzero(is_first))
