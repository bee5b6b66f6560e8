"""A program as a table of states, which decides a full match at one look-up a character."""

import numpy as np

from tailrace._core.kernels.text.patterns import Program
from tailrace.dtypes import Array
from tailrace.ops.text.programs import Code

_MOST_STATES = 128
_MOST_STEPS = 256


def _reach(steps: list[list[int]], starts: frozenset[int], anchors: tuple[Code, ...]) -> frozenset[int]:
    """The steps that follow without a character, where these anchors hold."""
    found, pending = set(), list(starts)
    while pending:
        index = pending.pop()
        if index in found:
            continue
        found.add(index)
        code, first, second, _ = steps[index]
        if code in (Code.CHOICE, Code.JUMP):
            pending += [first, second]
        elif code in anchors:
            pending.append(index + 1)
    return frozenset(found)


def automaton_of(program: Program) -> tuple[Array, Array] | None:
    """A table, and the kinds of character beyond ASCII that it knows: those in the same sets as an ASCII one.

    A state's row has the next state for each ASCII character and for each kind, and then whether it accepts.
    """
    rows, bits = program.ascii_form()
    steps = rows.tolist()
    if len(steps) > _MOST_STEPS or np.isin(rows[:, 0], [Code.LINE_START, Code.LINE_END, Code.WORD_EDGE]).any():
        return None
    has_other_literals = any(code == Code.CHARACTER and first > 127 for code, first, _, _ in steps)
    kinds = bits[:0] if has_other_literals else np.unique(bits)
    columns = [*enumerate(bits.tolist()), *((-1, sets) for sets in kinds.tolist())]
    takers = [
        frozenset(
            index
            for index, (code, first, _, _) in enumerate(steps)
            if (code == Code.CHARACTER and first == byte) or (code == Code.SET and sets >> first & 1)
        )
        for byte, sets in columns
    ]
    states, table = [_reach(steps, frozenset([0]), (Code.TEXT_START,))], list[list[int]]()
    numbers: dict[frozenset[int], int] = {}
    while len(table) < len(states) <= _MOST_STATES:
        state, following = states[len(table)], {}
        for kind in dict.fromkeys(takers):
            taken = state & kind
            if taken not in numbers:
                numbers[taken] = len(states)
                states.append(_reach(steps, frozenset(index + 1 for index in taken), ()))
            following[kind] = numbers[taken]
        anchors = (Code.TEXT_END,) if table else (Code.TEXT_START, Code.TEXT_END)
        table.append([*(following[kind] for kind in takers), len(steps) - 1 in _reach(steps, state, anchors)])
    return (np.array(table, np.uint8), kinds) if len(table) == len(states) else None
