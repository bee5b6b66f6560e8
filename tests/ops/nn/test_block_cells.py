"""Fused recurrent cells and layers, cuDNN's parameters, and greedy decoding."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphs import run_op
from tailrace import InvalidArgumentError


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def random(rng, *shapes):
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def test_gru_cell(rng):
    x, h, *parameters = random(rng, (2, 5), (2, 3), (8, 6), (8, 3), 6, 3)
    gate_weights, weights, gate_bias, bias = parameters
    reset, update = np.hsplit(sigmoid(np.hstack([x, h]) @ gate_weights + gate_bias), 2)
    new = np.tanh(np.hstack([x, h * reset]) @ weights + bias)
    expected = [reset, update, new, update * h + (1 - update) * new]
    assert_allclose(run_op("GRUBlockCell", x, h, *parameters, outputs=4), expected, atol=1e-5)
    with pytest.raises(InvalidArgumentError):
        run_op("GRUBlockCell", x, h[:1], *parameters, outputs=4)


@pytest.mark.parametrize(("peeks", "clip"), [(False, 0.0), (True, 0.5)])
def test_block_lstm_stops_at_its_length(rng, peeks, clip):
    inputs = random(rng, (4, 2, 5), (2, 3), (2, 3), (8, 12), 3, 3, 3, 12)
    x, cell, h, weights, *peepholes, bias = inputs
    results = np.stack(run_op("BlockLSTMV2", np.int64(3), *inputs, use_peephole=peeks, cell_clip=clip, outputs=7), 1)
    peep_in, peep_forget, peep_out = np.multiply(peepholes, peeks)
    for step in range(3):
        enter, keep, new, show = np.hsplit(np.hstack([x[step], h]) @ weights + bias, 4)
        enter, keep, new = sigmoid(enter + cell * peep_in), sigmoid(keep + cell * peep_forget), np.tanh(new)
        cell = np.clip(keep * cell + enter * new, -(clip or np.inf), clip or np.inf)
        show = sigmoid(show + cell * peep_out)
        h = show * np.tanh(cell)
        assert_allclose(results[step], [enter, cell, keep, show, new, np.tanh(cell), h], atol=1e-5)
    assert not results[3, [1, 6]].any()
    with pytest.raises(InvalidArgumentError):
        run_op("BlockLSTMV2", np.int64(3), *inputs[:-1], bias[1:], outputs=7)


@pytest.mark.parametrize(("mode", "gates"), [("lstm", 4), ("gru", 3), ("rnn_tanh", 1)])
@pytest.mark.parametrize(("direction", "sides"), [("unidirectional", 1), ("bidirectional", 2)])
def test_cudnn_keeps_all_matrices_before_all_biases(rng, mode, gates, direction, sides):
    widths = [width for inputs in [5] * sides + [3 * sides] * sides for width in [inputs] * gates + [3] * gates]
    parts = random(rng, *((3, width) for width in widths), *[3] * len(widths))
    flat = np.concatenate([part.ravel() for part in parts])
    attrs = {"rnn_mode": mode, "direction": direction, "num_params": len(widths), "T": "float32"}
    assert_array_equal(run_op("CudnnRNNCanonicalToParams", 2, 3, 5, *parts, **attrs), flat, strict=True)
    for result, part in zip(run_op("CudnnRNNParamsToCanonical", 2, 3, 5, flat, outputs=len(parts), **attrs), parts):
        assert_array_equal(result, part, strict=True)
    with pytest.raises(InvalidArgumentError, match="parameters"):
        run_op("CudnnRNNParamsToCanonical", 2, 3, 5, flat[1:], **attrs)


@pytest.mark.parametrize(
    ("attrs", "rows"),
    [
        ({}, [[0, 0, 0, 1], [1]]),
        ({"merge_repeated": True}, [[0, 0, 1], [1]]),
        ({"merge_repeated": True, "blank_index": 0}, [[2, 1], [2, 1]]),
    ],
)
def test_greedy_decoding(attrs, rows):
    logits = np.eye(3, dtype="f")[[[0, 2], [0, 1], [2, 0], [0, 0], [1, 0]]] * 2
    indices, labels, shape, scores = run_op("CTCGreedyDecoder", logits, [5, 2], outputs=4, **attrs)
    assert indices.tolist() == [[i, j] for i, row in enumerate(rows) for j in range(len(row))]
    assert (labels.tolist(), shape.tolist(), scores.tolist()) == (rows[0] + rows[1], [2, len(rows[0])], [[-10], [-4]])
    with pytest.raises(InvalidArgumentError):
        run_op("CTCGreedyDecoder", logits, [6, 2], outputs=4, **attrs)


@pytest.mark.parametrize("constant", [(), (1, 2)])
def test_grapplers_fused_depthwise_convolution(rng, constant):
    x, weights, bias = random(rng, (1, 3, 4, 2), (2, 2, 2, 3), 6)
    taps = [x[:, i : i + 2, j : j + 3, :, None] * weights[i, j] for i, j in np.ndindex(2, 2)]
    attrs = {"strides": [1] * 4, "padding": "VALID", "fused_ops": ["BiasAdd", "Relu"], "constant": constant}
    result = run_op("_FusedDepthwiseConv2dNative", x, weights, bias, **attrs)
    assert_allclose(result, np.maximum(sum(taps).reshape(1, 2, 3, 6) + bias, 0), atol=1e-5)
    with pytest.raises(InvalidArgumentError, match="arguments"):
        run_op("_FusedDepthwiseConv2dNative", x, weights, **attrs)
