"""What one step of a recurrent layer computes. A cell's function gets the width of its input, and its config."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import concat, index, reshape, split, transpose
from tailrace.formats.keras.architecture import LayerSpec, leaves
from tailrace.formats.keras.layers.activations import activate
from tailrace.formats.keras.owners import places_of
from tailrace.formats.keras.table import Call, Function, LayerDef, layer

Step = Callable[[Tensor, Sequence[Tensor]], tuple[Tensor, list[Tensor]]]
Linear = Callable[[Tensor], Tensor]


class Cell(NamedTuple):
    project: Linear  # the part that needs no state, and so is done for all steps at once
    step: Step  # from a projected input and the states, to the output and the new states
    state_widths: Sequence[int]
    width: int  # of the output


_CELLS: dict[str, LayerDef] = {}
_FOR_TRAINING = "dropout recurrent_dropout unit_forget_bias implementation use_cudnn enable_caching_device"


def cell_kind(*kinds: str) -> Callable[[Function], Function]:
    def define(function: Function) -> Function:
        _CELLS.update(dict.fromkeys(kinds, LayerDef(function, False, False, _FOR_TRAINING)))
        return function

    return define


def make_cell(call: Call, width: int | None, training: bool | None) -> Cell:
    """The cell that `call` stands for."""
    spec = call.spec
    if spec.is_custom or spec.kind not in (*_CELLS, "StackedRNNCells"):
        raise ValueError(f"its cell {spec.kind!r} is not built in")
    if training and (spec.config.get("dropout") or spec.config.get("recurrent_dropout")):
        raise ValueError("it is called with training=True, and dropout within a recurrent cell is not supported")
    if spec.kind == "StackedRNNCells":
        return _stack(call, width, training, spec.config["cells"])
    definition = _CELLS[spec.kind]
    made: Cell = definition.function(call, width, **definition.settings(spec.config))
    return made


def _linear(call: Call, kernel: Tensor, bias: Tensor | None = None) -> Linear:
    def apply(x: Tensor) -> Tensor:
        y = call.op("MatMul" if x.rank == 2 else "BatchMatMulV2", x, kernel)
        return y if bias is None else call.op("BiasAdd", y, bias)

    return apply


def _kernels(call: Call, width: int | None, units: int, gates: int) -> tuple[Tensor, Tensor]:
    return call.weight("kernel", (width, gates * units)), call.weight("recurrent_kernel", (units, gates * units))


@cell_kind("SimpleRNNCell")
def simple(call: Call, width: int | None, *, units: int, activation: Any = "tanh", use_bias: bool = True) -> Cell:
    kernel, recurrent_kernel = _kernels(call, width, units, 1)
    bias = call.weight("bias", (units,)) if use_bias else None

    def step(x: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        h = activate(call, _linear(call, recurrent_kernel)(states[0]) + x, activation)
        return h, [h]

    return Cell(_linear(call, kernel, bias), step, [units], units)


def lstm_step(call: Call, recur: Linear, activation: Any, gate_activation: Any) -> Step:
    def step(x: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        h, c = states
        enter, keep, candidate, show = split(recur(h) + x, 4, -1)
        kept = activate(call, keep, gate_activation) * c
        c = kept + activate(call, enter, gate_activation) * activate(call, candidate, activation)
        h = activate(call, show, gate_activation) * activate(call, c, activation)
        return h, [h, c]

    return step


@cell_kind("LSTMCell")
def lstm(
    call: Call,
    width: int | None,
    *,
    units: int,
    activation: Any = "tanh",
    recurrent_activation: Any = "hard_sigmoid",
    use_bias: bool = True,
) -> Cell:
    kernel, recurrent_kernel = _kernels(call, width, units, 4)
    bias = call.weight("bias", (4 * units,)) if use_bias else None
    step = lstm_step(call, _linear(call, recurrent_kernel), activation, recurrent_activation)
    return Cell(_linear(call, kernel, bias), step, [units, units], units)


def _blend(update: Tensor, h: Tensor, candidate: Tensor) -> tuple[Tensor, list[Tensor]]:
    h = update * h + (1 - update) * candidate
    return h, [h]


def _gru_resetting_after(call: Call, recur: Linear, activation: Any, gate_activation: Any) -> Step:
    def step(x: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        x_update, x_reset, x_candidate = split(x, 3, -1)
        h_update, h_reset, h_candidate = split(recur(states[0]), 3, -1)
        update = activate(call, x_update + h_update, gate_activation)
        reset = activate(call, x_reset + h_reset, gate_activation)
        return _blend(update, states[0], activate(call, reset * h_candidate + x_candidate, activation))

    return step


def _gru_resetting_before(call: Call, kernel: Tensor, units: int, activation: Any, gate_activation: Any) -> Step:
    recur_gates = _linear(call, index(kernel, ..., slice(2 * units)))
    recur_candidate = _linear(call, index(kernel, ..., slice(2 * units, None)))

    def step(x: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        x_update, x_reset, x_candidate = split(x, 3, -1)
        h_update, h_reset = split(recur_gates(states[0]), 2, -1)
        update = activate(call, x_update + h_update, gate_activation)
        reset = activate(call, x_reset + h_reset, gate_activation)
        return _blend(update, states[0], activate(call, recur_candidate(reset * states[0]) + x_candidate, activation))

    return step


@cell_kind("GRUCell")
def gru(
    call: Call,
    width: int | None,
    *,
    units: int,
    activation: Any = "tanh",
    recurrent_activation: Any = "hard_sigmoid",
    use_bias: bool = True,
    reset_after: bool = False,
) -> Cell:
    kernel, recurrent_kernel = _kernels(call, width, units, 3)
    bias = recurrent_bias = None
    if use_bias and reset_after:
        both = call.weight("bias", (2, 3 * units))
        bias, recurrent_bias = index(both, 0), index(both, 1)
    elif use_bias:
        bias = call.weight("bias", (3 * units,))
    if reset_after:
        recur = _linear(call, recurrent_kernel, recurrent_bias)
        step = _gru_resetting_after(call, recur, activation, recurrent_activation)
    else:
        step = _gru_resetting_before(call, recurrent_kernel, units, activation, recurrent_activation)
    return Cell(_linear(call, kernel, bias), step, [units], units)


def _cudnn_weights(call: Call, width: int | None, units: int, gates: int) -> tuple[Tensor, Tensor, Tensor]:
    """Both kernels, and two rows of biases. cuDNN reads the memory of each gate's kernel as [units, inputs]."""
    kernel, recurrent_kernel = (
        concat([transpose(reshape(gate, [units, -1]), (1, 0)) for gate in split(stored, gates, 1)], 1)
        for stored in _kernels(call, width, units, gates)
    )
    return kernel, recurrent_kernel, reshape(call.weight("bias", (2 * gates * units,)), [2, gates * units])


@cell_kind("CuDNNLSTMCell")
def cudnn_lstm(call: Call, width: int | None, *, units: int) -> Cell:
    kernel, recurrent_kernel, biases = _cudnn_weights(call, width, units, 4)
    step = lstm_step(call, _linear(call, recurrent_kernel), "tanh", "sigmoid")
    return Cell(_linear(call, kernel, index(biases, 0) + index(biases, 1)), step, [units, units], units)


@cell_kind("CuDNNGRUCell")
def cudnn_gru(call: Call, width: int | None, *, units: int) -> Cell:
    kernel, recurrent_kernel, biases = _cudnn_weights(call, width, units, 3)
    step = _gru_resetting_after(call, _linear(call, recurrent_kernel, index(biases, 1)), "tanh", "sigmoid")
    return Cell(_linear(call, kernel, index(biases, 0)), step, [units], units)


def _stack(call: Call, width: int | None, training: bool | None, specs: Sequence[LayerSpec]) -> Cell:
    cells = []
    for spec, place in zip(specs, places_of(specs)):
        cells.append(make_cell(call.part(f"cells/{place}", spec=spec), width, training))
        width = cells[-1].width

    def step(x: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        new_states: list[Tensor] = []
        for cell in cells:
            own = states[len(new_states) :][: len(cell.state_widths)]
            x, own = cell.step(x if cell is cells[0] else cell.project(x), own)
            new_states += own
        return x, new_states

    return Cell(cells[0].project, step, [size for cell in cells for size in cell.state_widths], cells[-1].width)


def check_state_count(cell: Cell, states: Sequence[Tensor]) -> None:
    if len(states) != len(cell.state_widths):
        raise ValueError(f"it has {len(cell.state_widths)} states, but is given {len(states)}")


# The keys that `make_cell` reads and checks, for the layers that hand their config to it.
CELL_KEYS = f"units activation recurrent_activation use_bias reset_after {_FOR_TRAINING}"


@layer("SimpleRNNCell", "LSTMCell", "GRUCell", "StackedRNNCells", ignores=f"{CELL_KEYS} cells")
def one_step(call: Call, inputs: Tensor, states: Any, training: bool | None = None) -> list[Tensor]:
    cell = make_cell(call, inputs.length(-1), training)
    states = list(leaves(states))
    check_state_count(cell, states)
    output, states = cell.step(cell.project(inputs), states)
    return [output, *states]
