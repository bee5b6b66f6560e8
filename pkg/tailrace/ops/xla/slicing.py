"""Slices whose starts are moved until they fit. Text generators keep their caches with them."""

from tailrace._core.kernels.array import slicing as kernels
from tailrace.ops.definition import native_op
from tailrace.ops.facts import Facts, like_first, shaped


def _slice_facts(x: Facts, starts: Facts, sizes: Facts) -> Facts:
    return shaped(*sizes.elements)


native_op("XlaDynamicSlice", inputs=3, facts=_slice_facts)(kernels.DynamicSlice)
native_op("XlaDynamicUpdateSlice", inputs=3, facts=like_first)(kernels.DynamicUpdate)
