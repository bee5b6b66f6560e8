import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.graphs import Graph, run_op

import tailrace


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step(mode, x, r, h, c):
    if mode == "lstm":
        enter, keep, new, show = np.split(x + r, 4)
        c = sigmoid(keep) * c + sigmoid(enter) * np.tanh(new)
        return sigmoid(show) * np.tanh(c), c
    if mode == "gru":
        reset, update, _ = np.split(sigmoid(x + r), 3)
        return (1 - update) * np.tanh(np.split(x, 3)[2] + reset * np.split(r, 3)[2]) + update * h, c
    return np.tanh(x + r) if mode == "rnn_tanh" else np.maximum(x + r, 0), c


@pytest.mark.parametrize(
    ("mode", "gates", "projected"),
    [("lstm", 4, 0), ("lstm", 4, 2), ("gru", 3, 0), ("rnn_tanh", 1, 0), ("rnn_relu", 1, 0)],
)
@pytest.mark.parametrize(
    ("directions", "time_major", "constant"), [(1, True, ()), (2, False, (1, 2, 3)), (2, True, ())]
)
def test_two_layers(rng, mode, gates, projected, directions, time_major, constant):
    def random(*shape):
        return rng.standard_normal(shape, np.float32) / 2

    width, cells, lengths = projected or 3, 2 * directions, [4, 2]
    x, h, c = random(4, 2, 5), random(cells, 2, width), random(cells, 2, 3)
    matrices = [
        [
            random(3 * gates, 5 if cell < directions else width * directions),
            random(3 * gates, width),
            random(projected, 3),
        ]
        for cell in range(cells)
    ]
    biases = random(cells, 2, 3 * gates)
    parameters = np.concatenate([*(each.ravel() for cell in matrices for each in cell), biases.ravel()])
    y, last_h, last_c = x, h.copy(), c.copy()
    for layer in range(2):
        source, y = y, np.zeros((4, 2, directions, width))
        for side, row in np.ndindex(directions, 2):
            cell = layer * directions + side
            (w, r, p), at = matrices[cell], (cell, row)
            for time in range(lengths[row])[:: -1 if side else 1]:
                sums = w @ source[time, row].ravel() + biases[cell, 0], r @ last_h[at] + biases[cell, 1]
                new, last_c[at] = step(mode, *sums, last_h[at], last_c[at])
                y[time, row, side] = last_h[at] = p @ new if projected else new

    def ordered(*arrays):
        return [each if time_major else each.swapaxes(0, 1) for each in arrays]

    attrs = {"rnn_mode": mode, "direction": ["unidirectional", "bidirectional"][directions - 1], "num_proj": projected}
    inputs = [*ordered(x, h, c), parameters, lengths]
    results = run_op("CudnnRNNV3", *inputs, outputs=3, constant=constant, time_major=time_major, **attrs)
    for result, expected in zip(results[: 2 + (mode == "lstm")], ordered(y.reshape(4, 2, -1), last_h, last_c)):
        assert_allclose(result, expected, atol=1e-5)

    assert run_op("CudnnRNNParamsSize", 2, 3, 5, S="int32", **attrs) == parameters.size
    counts = {"num_params_weights": cells * (2 * gates + bool(projected)), "num_params_biases": cells * 2 * gates}
    parts = run_op("CudnnRNNParamsToCanonicalV2", 2, 3, 5, parameters, outputs=sum(counts.values()), **counts, **attrs)
    assert_array_equal(parts[0], matrices[0][0][:3])
    assert_array_equal(run_op("CudnnRNNCanonicalToParamsV2", 2, 3, 5, *parts), parameters)


@pytest.mark.parametrize("op", ["CudnnRNN", "CudnnRNNV2"])
def test_without_lengths(op):
    x, h = np.ones((3, 1, 1), np.float32), np.zeros((2, 1, 1), np.float32)
    attrs = {"rnn_mode": "rnn_relu", "direction": "bidirectional"}
    assert run_op(op, x, h, 0.0, [1.0] * 4 + [0] * 4, **attrs)[:, 0].tolist() == [[1, 3], [2, 2], [3, 1]]
    with pytest.raises(tailrace.InvalidArgumentError):
        run_op(op, x, h, 0.0, [1.0] * 10, **attrs)


def test_constant_parameters_are_packed():
    g, zeros = Graph(), np.zeros((2, 1, 4), np.float32)
    y = g.CudnnRNN(g.placeholder("x"), zeros, zeros, np.ones(320, np.float32), T="float32")
    profile = g.load().profile({"x": np.ones((3, 1, 4), np.float32)}, y, runs=1)
    assert {step.kernel for step in profile.steps if step.op == "MatMul"} == {"PackedLayer"}
