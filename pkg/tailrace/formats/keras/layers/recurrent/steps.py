"""Runs a cell over a sequence. Here time is the first axis, and channels are the last."""

from collections.abc import Sequence

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import expand, index, shape_of, size_of, where
from tailrace.formats.keras.layers.recurrent.cells import Cell
from tailrace.formats.keras.table import Call

_ANY_SHAPE = -1


def zeros_of_step(call: Call, projected: Tensor, width: int) -> Tensor:
    """An output or a state of zeros."""
    axes = range(1, projected.rank - 1)
    zeros = call.op(
        "Fill", [*(size_of(projected, axis) for axis in axes), width], call.graph.tensor(0, call.dtype), T=call.dtype
    )
    return zeros.known_as([*(projected.length(axis) for axis in axes), width])


class _Steps:
    """A sequence that a loop reads from, without a copy for each step."""

    def __init__(self, sequence: Tensor) -> None:
        self._dtype = sequence.dtype
        self._shape = [sequence.length(axis) for axis in range(1, sequence.rank)]
        self._stated = [-1 if size is None else size for size in self._shape]
        self._list = sequence.graph.op("TensorListFromTensor", sequence, self._stated, element_dtype=self._dtype)

    def at(self, time: Tensor) -> Tensor:
        item = time.graph.op("TensorListGetItem", self._list, time, self._stated, element_dtype=self._dtype)
        return item.known_as(self._shape)


def run_steps(
    call: Call,
    cell: Cell,
    projected: Tensor,
    states: Sequence[Tensor],
    mask: Tensor | None,
    *,
    keeps_all: bool,
    zeroes_masked: bool,
) -> list[Tensor]:
    """The outputs of all steps or of the last, and then the states.

    A masked step keeps the states, and repeats the output before it unless it `zeroes_masked`.
    """
    count = size_of(projected, 0)
    blank = zeros_of_step(call, projected, cell.width)
    inputs = _Steps(projected)
    while mask is not None and mask.rank < projected.rank:
        mask = expand(mask, -1)
    masks = None if mask is None else _Steps(mask)
    repeats_output = mask is not None and not zeroes_masked

    # What the loop carries besides the states.
    starts = {}
    if repeats_output or not keeps_all:
        starts["last"] = blank
    if keeps_all:
        starts["all"] = call.op("TensorListReserve", _ANY_SHAPE, count, element_dtype=call.dtype)

    def step(time: Tensor, carried: list[Tensor]) -> list[Tensor]:
        outputs, old_states = dict(zip(starts, carried)), carried[len(starts) :]
        output, new_states = cell.step(inputs.at(time), old_states)
        if masks is not None:
            counts = masks.at(time)
            output = where(counts, output, outputs["last"] if repeats_output else 0)
            new_states = [where(counts, new, old) for new, old in zip(new_states, old_states)]
        if "last" in outputs:
            outputs["last"] = output
        if "all" in outputs:
            outputs["all"] = call.op("TensorListSetItem", outputs["all"], time, output, element_dtype=call.dtype)
        return [*outputs.values(), *new_states]

    ends = call.graph.repeat(count, [*starts.values(), *states], step)
    output = ends[len(starts) - 1]
    if keeps_all:
        output = call.op("TensorListStack", output, shape_of(blank), element_dtype=call.dtype)
        output = output.known_as([projected.length(0), *(blank.shape or ())])
    return [output, *ends[len(starts) :]]


class KeptStates:
    """The variables in which a stateful layer keeps its states from call to call.

    Each starts as a scalar zero, since not every file states the batch size.
    """

    def __init__(self, call: Call, count: int) -> None:
        self._call = call
        self._handles = [
            call.op("VarHandleOp", dtype=call.dtype, shared_name=f"{call.title}/state_{position}")
            for position in range(count)
        ]
        call.graph.startup += self._assign([call.graph.tensor(0, call.dtype)] * count)

    def _assign(self, values: Sequence[Tensor]) -> list[str]:
        return [
            self._call.graph.effect("AssignVariableOp", handle, value, dtype=self._call.dtype)
            for handle, value in zip(self._handles, values)
        ]

    def read(self, zeros: Sequence[Tensor]) -> list[Tensor]:
        op, graph = self._call.op, self._call.graph
        stored = [op("ReadVariableOp", handle, dtype=self._call.dtype) for handle in self._handles]
        is_fresh = op("Equal", op("Rank", stored[0]), 0)
        fits = op("LogicalOr", is_fresh, op("Equal", op("Size", stored[0]), op("Size", zeros[0])))
        message = "a stateful layer needs the same batch size in each call until model.reset(), but got"
        check = graph.effect("Assert", fits, message, index(shape_of(zeros[0]), 0), T=["string", "int32"])
        checked = graph.alias(stored, after=[check])
        return [(state + zero).known_as(zero.shape) for state, zero in zip(checked, zeros)]

    def write(self, results: Sequence[Tensor]) -> list[Tensor]:
        """Keep the states that follow the output. Whoever uses what this returns makes that happen."""
        return self._call.graph.alias(results, after=self._assign(results[1:]))
