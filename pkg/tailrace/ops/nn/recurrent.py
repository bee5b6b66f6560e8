"""The fused cells of recurrent networks, and the greedy decoder of CTC."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tailrace.dtypes import Array, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, FlowBuilder, Value, counted_loop, integers, require, size_along
from tailrace.ops.definition import composite_op, op
from tailrace.ops.numeric import require_rank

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


class _Lstm(NamedTuple):
    order: str  # of the gates in the weights: input, candidate, forget and output
    forget_bias: float
    clip: float
    peepholes: Sequence[Value]  # three or none

    def step(self, build: Builder, gates: Sequence[Value], cell: Value) -> list[Value]:
        def number(value: float) -> Value:
            return build.constant(np.array(value, numpy_dtype(str(cell.dtype))))

        def gate(summed: Value, state: Value, peephole: int) -> Value:
            if self.peepholes:
                summed = build("AddV2", summed, build("Mul", state, self.peepholes[peephole]))
            return build("Sigmoid", summed)

        i, candidate, f, o = (gates[self.order.index(name)] for name in "icfo")
        i, candidate = gate(build("_SameShape", i, cell), cell, 0), build("Tanh", candidate)
        f = gate(build("AddV2", f, number(self.forget_bias)) if self.forget_bias else f, cell, 1)
        cell = build("AddV2", build("Mul", i, candidate), build("Mul", f, cell))
        if self.clip > 0:
            cell = build("Maximum", build("Minimum", cell, number(self.clip)), number(-self.clip))
        o, squashed = gate(o, cell, 2), build("Tanh", cell)
        return [i, cell, f, o, candidate, squashed, build("Mul", o, squashed)]

    def scan(self, build: FlowBuilder, length: Value, x: Value, states: Sequence[Value], *dense: Value) -> list[Value]:
        """The product with x is made for all steps at once. The results of the steps from `length` on are zeros."""
        (weights, bias), typed = dense, {"element_dtype": x.dtype}
        zero, one, any_shape = (integers(build, number) for number in (0, 1, -1))
        x = build("EnsureShape", x, shape=(None, None, None))
        length = build("EnsureShape", length, shape=())
        is_within = build("LessEqual", length, size_along(build, x, 0, str(length.dtype)))
        is_count = build("GreaterEqual", length, integers(build, 0, length.dtype))
        require(build, build("LogicalAnd", is_count, is_within), "seq_len_max must be from 0 to the length of x")
        require(build, build("Equal", size_along(build, x, 1), size_along(build, states[1], 0)), "the batches differ")
        count, units = build("Cast", length, DstT="int32"), build("FloorDiv", build("Size", bias), integers(build, 4))
        sizes = build("Pack", any_shape, units)
        weights, recurrent = build.add("SplitV", weights, sizes, zero, num_split=2, Tlen="int32")
        used = build("Slice", x, integers(build, [0, 0, 0]), build("Pack", count, any_shape, any_shape))
        products = build("BiasAdd", build("BatchMatMulV2", used, weights), bias)
        listed = build("TensorListFromTensor", products, any_shape, **typed)

        def body(time: Value, cell: Value, h: Value, *lists: Value) -> list[Value]:
            item = build("TensorListGetItem", listed, time, any_shape, **typed)
            summed = build("AddV2", build("MatMul", h, recurrent), item)
            results = self.step(build, build.add("Split", one, summed, num_split=4, T=x.dtype), cell)
            written = [build("TensorListSetItem", each, time, result) for each, result in zip(lists, results)]
            return [results[1], results[6], *written]

        shape, steps = build("Shape", build("_SameShape", *states)), size_along(build, x, 0)
        lists = [build("TensorListReserve", shape, steps, **typed) for _ in _LSTM_OUTPUTS.split()]
        ends = counted_loop(build, count, body, [*states, *lists])
        return [build("TensorListStack", each, shape, **typed) for each in ends[2:]]


@composite_op("LSTMBlockCell", inputs=8, outputs=_LSTM_OUTPUTS)
def lstm_cell(
    build: Builder, *inputs: Value, forget_bias: float = 1.0, cell_clip: float = 3.0, use_peephole: bool = False
) -> Sequence[Value]:
    x, cell, h, weights, *peepholes, bias = inputs
    lstm = _Lstm("icfo", forget_bias, cell_clip, peepholes if use_peephole else ())
    return lstm.step(build, _gates(build, x, h, weights, bias, 4), cell)


@composite_op("BlockLSTM", inputs=9, outputs=_LSTM_OUTPUTS)
def block_lstm(
    build: FlowBuilder, *inputs: Value, forget_bias: float = 1.0, cell_clip: float = 3.0, use_peephole: bool = False
) -> Sequence[Value]:
    length, x, cell, h, weights, *peepholes, bias = inputs
    lstm = _Lstm("icfo", forget_bias, cell_clip, peepholes if use_peephole else ())
    return lstm.scan(build, length, x, (cell, h), weights, bias)


@composite_op("BlockLSTMV2", inputs=9, outputs=_LSTM_OUTPUTS)
def block_lstm_v2(
    build: FlowBuilder, *inputs: Value, cell_clip: float = 0.0, use_peephole: bool = False
) -> Sequence[Value]:
    length, x, cell, h, weights, *peepholes, bias = inputs
    lstm = _Lstm("ifco", 0, cell_clip, peepholes if use_peephole else ())
    return lstm.scan(build, length, x, (cell, h), weights, bias)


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
