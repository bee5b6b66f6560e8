"""The layers that run a cell over time."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, merge_leading, split_leading, transpose, where
from tailrace.formats.keras.architecture import LayerSpec, leaves
from tailrace.formats.keras.layers.convolution import convolve
from tailrace.formats.keras.layers.recurrent.cells import (
    CELL_KEYS,
    Cell,
    cell_kind,
    check_state_count,
    lstm_step,
    make_cell,
)
from tailrace.formats.keras.layers.recurrent.steps import KeptStates, run_steps, zeros_of_step
from tailrace.formats.keras.layers.windows import from_channels_last, is_channels_first, to_channels_last
from tailrace.formats.keras.table import Call, Masked, layer

_CONVOLUTION_KEYS = "filters kernel_size strides padding dilation_rate"
_CONVOLUTIONAL = ("ConvLSTM1D", "ConvLSTM2D", "ConvLSTM3D")
_OWN_CELL_KEYS = f"{CELL_KEYS} {_CONVOLUTION_KEYS}"


@cell_kind(*(f"{kind}Cell" for kind in _CONVOLUTIONAL))
def convolutional_lstm(
    call: Call,
    width: int | None,
    *,
    filters: int,
    kernel_size: Sequence[int],
    strides: Any = 1,
    padding: str = "valid",
    dilation_rate: Any = 1,
    activation: Any = "tanh",
    recurrent_activation: Any = "hard_sigmoid",
    use_bias: bool = True,
) -> Cell:
    kernel = call.weight("kernel", (*kernel_size, width, 4 * filters))
    recurrent_kernel = call.weight("recurrent_kernel", (*kernel_size, filters, 4 * filters))
    bias = call.weight("bias", (4 * filters,)) if use_bias else None

    def project(x: Tensor) -> Tensor:
        y = convolve(merge_leading(x), kernel, strides, padding, dilation_rate=dilation_rate)
        return split_leading(y if bias is None else call.op("BiasAdd", y, bias), x)

    def recur(h: Tensor) -> Tensor:
        return convolve(h, recurrent_kernel, padding="same")

    return Cell(project, lstm_step(call, recur, activation, recurrent_activation), [filters, filters], filters)


def split_arguments(sequences: Any, initial_state: Any, mask: Any) -> tuple[Tensor, list[Tensor], Tensor | None]:
    """The sequence, its initial states and its mask. Keras 2 writes the states as further inputs."""
    x, *states = leaves(sequences)
    if not states and initial_state is not None:
        states = list(leaves(initial_state))
    return x, states, next(leaves(mask), None)


def passed_mask(call: Call, mask: Tensor | None) -> Tensor | None:
    """Since Keras 3.16, recurrent layers and wrappers heed a mask, but do not hand it on."""
    return mask if call.version < (3, 16) else None


def _move_axis(x: Tensor, source: int, target: int) -> Tensor:
    order = list(range(x.rank))
    order.insert(target % x.rank, order.pop(source))
    return transpose(x, order)


def _in_order_of_steps(x: Tensor, time_major: bool, go_backwards: bool) -> Tensor:
    if not time_major:
        x = _move_axis(x, 1, 0)
    return x.graph.op("ReverseV2", x, [0]) if go_backwards else x


def _implied_cell(spec: LayerSpec) -> LayerSpec:
    config = {key: spec.config[key] for key in _OWN_CELL_KEYS.split() if key in spec.config}
    return spec._replace(kind=f"{spec.kind}Cell", config=config)


def _resumed(call: Call, kept: list[Tensor], given: list[Tensor]) -> list[Tensor]:
    """What a stateful layer starts from. Keras 2 takes the given states only while the kept ones are all zero."""
    if not given:
        return kept
    if not call.is_keras_2:
        return given
    zero = call.graph.tensor(0, call.dtype)
    are_set = [call.op("Any", call.op("NotEqual", state, zero), list(range(state.rank))) for state in kept]
    has_run = reduce(lambda left, right: call.op("LogicalOr", left, right), are_set)
    return [where(has_run, *pair) for pair in zip(kept, given)]


@layer(
    "RNN",
    "SimpleRNN",
    "LSTM",
    "GRU",
    "CuDNNLSTM",
    "CuDNNGRU",
    *_CONVOLUTIONAL,
    ignores=f"{_OWN_CELL_KEYS} unroll input_dim input_length",
)
def recurrent(
    call: Call,
    sequences: Any,
    initial_state: Any = None,
    mask: Any = None,
    training: bool | None = None,
    constants: Any = None,
    *,
    cell: LayerSpec | None = None,
    return_sequences: bool = False,
    return_state: bool = False,
    go_backwards: bool = False,
    stateful: bool = False,
    time_major: bool = False,
    zero_output_for_mask: bool = False,
    data_format: str | None = None,
) -> list[Tensor | Masked]:
    if constants:
        raise ValueError("it is called with constants, which no built-in cell takes")
    x, states, mask = split_arguments(sequences, initial_state, mask)
    counts = None if mask is None else _in_order_of_steps(cast(mask, "bool"), time_major, go_backwards)
    if states and not call.is_keras_2 and mask is call.mask_of(x):
        counts = None  # given initial states, Keras 3 heeds only a mask that the call states
    if is_channels_first(data_format):
        if mask is not None and mask.rank > 2:
            raise ValueError("with channels_first, its mask must have one value for each step")
        x = _move_axis(x, 2, -1)
        states = [to_channels_last(state, data_format) for state in states]
    if call.is_keras_2 and call.spec.kind in _CONVOLUTIONAL:
        zero_output_for_mask = False  # these layers have the option, and do not act on it

    made = make_cell(call.part("cell", spec=cell or _implied_cell(call.spec)), x.length(-1), training)
    projected = made.project(_in_order_of_steps(cast(x, call.dtype), time_major, go_backwards))
    if states:
        check_state_count(made, states)
    zeros = [zeros_of_step(call, projected, width) for width in made.state_widths]
    kept = KeptStates(call, len(zeros)) if stateful else None
    if kept is not None:
        states = _resumed(call, kept.read(zeros), states)
    results = run_steps(
        call, made, projected, states or zeros, counts, keeps_all=return_sequences, zeroes_masked=zero_output_for_mask
    )
    if kept is not None:
        results = kept.write(results)

    output, *states = results if return_state else results[:1]
    if return_sequences and not time_major:
        output = _move_axis(output, 0, 1)
    if is_channels_first(data_format):
        output = _move_axis(output, -1, 2 if return_sequences else 1)
        states = [from_channels_last(state, data_format) for state in states]
    return [Masked(output, passed_mask(call, mask) if return_sequences else None), *states]
