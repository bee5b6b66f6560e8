"""The fused cells of recurrent networks, and the greedy decoder of CTC."""

from collections.abc import Sequence

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, op
from tailrace.ops.numeric import FLOAT, require_rank, scalar_integer, widened

_LSTM_OUTPUTS = "i:T cs:T f:T o:T ci:T co:T h:T"


def _gates(build: Builder, x: Value, h: Value, weights: Value, bias: Value, count: int) -> Sequence[Value]:
    axis = build.constant(np.array(1, np.int32))
    summed = build("BiasAdd", build("MatMul", build("ConcatV2", x, h, axis), weights), bias)
    return build.add("Split", axis, summed, num_split=count, T=x.dtype)


@composite_op("GRUBlockCell", inputs=6, outputs="r:T u:T c:T h:T")
def gru_cell(build: Builder, x: Value, h: Value, *parameters: Value) -> Sequence[Value]:
    gate_weights, weights, gate_bias, bias = parameters
    reset, update = (build("Sigmoid", gate) for gate in _gates(build, x, h, gate_weights, gate_bias, 2))
    candidate = build("Tanh", *_gates(build, x, build("Mul", build("_SameShape", h, reset), reset), weights, bias, 1))
    return reset, update, candidate, build("AddV2", build("Mul", update, build("Sub", h, candidate)), candidate)


@composite_op("LSTMBlockCell", inputs=8, outputs=_LSTM_OUTPUTS)
def lstm_cell(
    build: Builder,
    x: Value,
    cell: Value,
    h: Value,
    *parameters: Value,
    T: str,
    forget_bias: float = 1.0,
    cell_clip: float = 3.0,
    use_peephole: bool = False,
) -> Sequence[Value]:
    def number(value: float) -> Value:
        return build.constant(np.array(value, T))

    def gate(summed: Value, state: Value, peephole: Value) -> Value:
        return build("Sigmoid", build("AddV2", summed, build("Mul", state, peephole)) if use_peephole else summed)

    weights, peep_in, peep_forget, peep_out, bias = parameters
    i, candidate, f, o = _gates(build, x, h, weights, bias, 4)
    i, candidate = gate(build("_SameShape", i, cell), cell, peep_in), build("Tanh", candidate)
    f = gate(build("AddV2", f, number(forget_bias)), cell, peep_forget)
    cell = build("AddV2", build("Mul", i, candidate), build("Mul", f, cell))
    if cell_clip > 0:
        cell = build("Maximum", build("Minimum", cell, number(cell_clip)), number(-cell_clip))
    o, squashed = gate(o, cell, peep_out), build("Tanh", cell)
    return i, cell, f, o, candidate, squashed, build("Mul", o, squashed)


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _unroll(inputs: Sequence[Array], order: str, forget_bias: float, clip: float, peeks: bool) -> list[Array]:
    """`order` is that of the gates in the weights: input, candidate, forget and output."""
    length, sequence, *others = inputs
    x, cell, h, weights, *peepholes, bias = (widened(item, FLOAT) for item in (sequence, *others))
    (steps, batch, features), size = require_rank(x, 3, "x").shape, require_rank(cell, 2, "cs_prev").shape[1]
    count = scalar_integer(length, "seq_len_max")
    shapes = [item.shape for item in (cell, h, weights, bias)]
    if shapes != [(batch, size), (batch, size), (features + size, 4 * size), (4 * size,)] or not 0 <= count <= steps:
        raise InvalidArgumentError("the shapes of the states, the weights and the bias, or seq_len_max, do not suit x")
    peep_in, peep_forget, peep_out = peepholes if peeks else (0, 0, 0)
    results = np.zeros((7, steps, batch, size), sequence.dtype)
    for step, projected in enumerate(x[:count] @ weights[:features] + bias):
        gates = dict(zip(order, np.split(projected + h @ weights[features:], 4, 1)))
        i, f = _sigmoid(gates["i"] + cell * peep_in), _sigmoid(gates["f"] + forget_bias + cell * peep_forget)
        candidate = np.tanh(gates["c"])
        cell = i * candidate + f * cell
        cell = cell.clip(-clip, clip) if clip > 0 else cell
        o, squashed = _sigmoid(gates["o"] + cell * peep_out), np.tanh(cell)
        h = o * squashed
        results[:, step] = i, cell, f, o, candidate, squashed, h
    return list(results)


@op("BlockLSTM", outputs=_LSTM_OUTPUTS)
def block_lstm(
    *inputs: Array, forget_bias: float = 1.0, cell_clip: float = 3.0, use_peephole: bool = False
) -> list[Array]:
    return _unroll(inputs, "icfo", forget_bias, cell_clip, use_peephole)


@op("BlockLSTMV2", outputs=_LSTM_OUTPUTS)
def block_lstm_v2(*inputs: Array, cell_clip: float = 0.0, use_peephole: bool = False) -> list[Array]:
    return _unroll(inputs, "ifco", 0, cell_clip, use_peephole)


@op("CTCGreedyDecoder", outputs="decoded_indices:int64 decoded_values:int64 decoded_shape:int64 log_probability:T")
def ctc_greedy(
    logits: Array, lengths: Array, *, merge_repeated: bool = False, blank_index: int = -1, T: str = "float32"
) -> list[Array]:
    steps, batch, classes = require_rank(logits, 3, "the logits").shape
    if not steps or lengths.shape != (batch,) or (lengths > steps).any() or not -classes <= blank_index < classes:
        raise InvalidArgumentError(
            f"it needs a length of at most {steps} for each sequence, and a blank among the classes"
        )
    best, inside = logits.argmax(2).T, np.arange(steps) < lengths[:, None]
    kept = inside & (best != blank_index % classes)
    if merge_repeated:
        kept[:, 1:] &= best[:, 1:] != best[:, :-1]
    indices = np.stack([np.nonzero(kept)[0], (kept.cumsum(1) - 1)[kept]], 1)
    scores = -logits.max(2).T.sum(1, where=inside, keepdims=True)
    return [*(np.array(part, np.int64) for part in (indices, best[kept], [batch, kept.sum(1).max(initial=0)])), scores]
