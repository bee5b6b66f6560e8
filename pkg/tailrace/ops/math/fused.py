"""The op that runs several elementwise ops in one pass, and the program that it is given."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tailrace._core.kernels.math.fused import Fused
from tailrace.dtypes import CODES
from tailrace.ops.definition import native_op


class Cut(NamedTuple):
    """A range of one axis: a slice from `begin` to `end`, or else number `begin` of some equal `parts`."""

    axis: int
    least_rank: int
    begin: int
    end: int = 0
    parts: int = 0
    length: int = -1  # that the axis must have, if any


class Source(NamedTuple):
    input: int
    dtype: str
    cut: Cut | None = None
    picks_rows: bool = False  # if it is a vector, as the condition of the first Select does


class Instruction(NamedTuple):
    """Its arguments count the sources, and then the instructions."""

    loop: str
    arguments: tuple[int, ...]
    dtype: str
    rule: Literal["broadcasts", "bias", "same", "rows"] = "broadcasts"


@native_op("_Fused", inputs=(1, None), outputs="dtypes")
def fused(*, sources: Sequence[Source], instructions: Sequence[Instruction], results: Sequence[int]) -> Fused:
    """Gives each value that is no result a register, and finds the inputs that a result may be written over."""
    first = len(sources)
    dtypes = [source.dtype for source in sources] + [instruction.dtype for instruction in instructions]
    last_reads = {value: at for at, item in enumerate(instructions, first) for value in item.arguments}
    input_ends = [0] * (1 + max(source.input for source in sources))
    for value, source in enumerate(sources):
        end = len(dtypes) if source.cut else last_reads[value]  # another block may still need what is cut
        input_ends[source.input] = max(input_ends[source.input], end)
    holders: list[int] = []  # the value that each register got last
    encoded = []
    for at, (loop, arguments, dtype, rule) in enumerate(instructions, first):
        output, register, donors = -1, 0, 0
        if at in results:
            output = results.index(at)
            donors = sum({1 << each.input for each in sources if each.dtype == dtype and input_ends[each.input] <= at})
        else:
            # A loop may write over its argument, if their elements are of one size.
            free = (i for i, held in enumerate(holders) if last_reads.get(held, 0) < at + (dtypes[held] == dtype))
            register = next(free, len(holders))
            holders[register : register + 1] = [at]
        encoded.append((loop, CODES[dtypes[arguments[-1]]], CODES[dtype], rule, arguments, output, register, donors))
    described = [(source.input, CODES[source.dtype], source.picks_rows, source.cut) for source in sources]
    return Fused(described, encoded, len(holders))
