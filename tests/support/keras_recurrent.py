"""Keras's recurrent cells in plain NumPy, and configs of inner layers."""

import numpy as np

GATES = {"SimpleRNN": 1, "GRU": 3, "LSTM": 4}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def inner(kind, **config):
    return {"class_name": kind, "config": {"name": kind.lower(), "trainable": True, "dtype": "float32", **config}}


def random_arrays(rng, *shapes):
    return [rng.uniform(-0.7, 0.7, shape).astype(np.float32) for shape in shapes]


def cell_weights(rng, kind, width, units, reset_after=False):
    size = GATES[kind] * units
    return random_arrays(rng, (width, size), (units, size), (2, size) if reset_after else (size,))


def lstm_gates(z, c):
    enter, keep, candidate, show = np.split(z, 4, -1)
    c = sigmoid(keep) * c + sigmoid(enter) * np.tanh(candidate)
    return [sigmoid(show) * np.tanh(c), c]


def cell_step(kind, weights, x, states):
    """The new states. The first is the output."""
    kernel, recurrent, bias = weights
    h = states[0]
    if kind == "SimpleRNN":
        return [np.tanh(x @ kernel + bias + h @ recurrent)]
    if kind == "LSTM":
        return lstm_gates(x @ kernel + bias + h @ recurrent, states[1])
    resets_after = bias.ndim == 2
    xz, xr, xh = np.split(x @ kernel + (bias[0] if resets_after else bias), 3, -1)
    hz, hr, hh = np.split(h @ recurrent + (bias[1] if resets_after else 0), 3, -1)
    update, reset = sigmoid(xz + hz), sigmoid(xr + hr)
    hh = reset * hh if resets_after else (reset * h) @ np.split(recurrent, 3, -1)[2]
    return [update * h + (1 - update) * np.tanh(xh + hh)]


def run_cell(kind, weights, x, states=None, mask=None, zeroes=False):
    """All outputs, and then the last states."""
    output = np.zeros((len(x), len(weights[1])))
    states = states or [output] * (2 if kind == "LSTM" else 1)
    outputs = []
    for time in range(x.shape[1]):
        counts = True if mask is None else mask[:, time, None]
        new = cell_step(kind, weights, x[:, time], states)
        output = np.where(counts, new[0], 0 if zeroes else output)
        states = [np.where(counts, *pair) for pair in zip(new, states)]
        outputs.append(output)
    return [np.stack(outputs, 1), *states]


def padded(rng, width=4):
    """Sequences with steps of zeros at the start, within, at the end and throughout, and their mask."""
    mask = np.array([[0, 0, 1, 1, 1], [1, 1, 0, 1, 0], [0, 0, 0, 0, 0]], bool)
    return rng.standard_normal((3, 5, width), np.float32) * mask[..., None], mask


def assert_all_close(results, expected):
    for got, wanted in zip(results.values() if isinstance(results, dict) else results, expected, strict=True):
        assert got.shape == wanted.shape
        np.testing.assert_allclose(got, wanted, atol=2e-6)
