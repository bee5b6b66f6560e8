import numpy as np
import pytest

import tailrace
from keras_files import KerasModel, run_layer
from keras_recurrent import (
    GATES,
    assert_all_close,
    cell_step,
    cell_weights,
    inner,
    lstm_gates,
    padded,
    random_arrays,
    run_cell,
)

SIGMOID = {"recurrent_activation": "sigmoid"}
CELLS = [("SimpleRNN", {}), ("LSTM", SIGMOID), ("GRU", SIGMOID), ("GRU", {**SIGMOID, "reset_after": True})]
EVERYTHING = {"return_sequences": True, "return_state": True}


@pytest.mark.parametrize(("kind", "config"), CELLS)
@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("zeroes", [False, True])
@pytest.mark.parametrize("sequences", [False, True])
def test_masked_steps_keep_the_states(rng, kind, config, backwards, zeroes, sequences):
    x, mask = padded(rng)
    weights = cell_weights(rng, kind, 4, 3, "reset_after" in config)
    model = KerasModel()
    masked = model.add("Masking", model.input("x", (None, None, 4)), mask_value=0.0)
    options = {"go_backwards": backwards, "zero_output_for_mask": zeroes, "return_sequences": sequences, **config}
    y = model.add(kind, masked, units=3, weights=weights, return_state=True, **options)
    order = slice(None, None, -1 if backwards else 1)
    outputs, *states = run_cell(kind, weights, x[:, order], mask=mask[:, order], zeroes=zeroes)
    results = model.load(*(y[position] for position in range(1 + len(states)))).predict({"x": x})
    assert_all_close(results, [outputs if sequences else outputs[:, -1], *states])


@pytest.mark.parametrize(
    ("version", "stated", "heeded"), [("2.15.0", False, True), ("3.16.0", False, False), ("3.16.0", True, True)]
)
def test_with_initial_states_keras_3_heeds_only_a_stated_mask(rng, version, stated, heeded):
    x, mask = padded(rng)
    weights, (h,) = cell_weights(rng, "SimpleRNN", 4, 3), random_arrays(rng, (3, 3))
    model = KerasModel(version)
    masked = model.add("Masking", model.input("x", (None, 5, 4)), mask_value=0.0)
    state, given = model.input("h", (None, 3)), model.input("mask", (None, 5), "bool")
    kwargs = {"initial_state": [state], "mask": given if stated else None} if version > "3" else {}
    first = masked if kwargs else [masked, state]
    y = model.add("SimpleRNN", first, kwargs=kwargs, units=3, weights=weights, return_sequences=True)
    results = model.load(y).predict({"x": x, "h": h, "mask": mask})
    assert_all_close(results, run_cell("SimpleRNN", weights, x, [h], mask if heeded else None)[:1])


def test_time_major(rng):
    (x,), weights = random_arrays(rng, (5, 2, 4)), cell_weights(rng, "SimpleRNN", 4, 3)
    y = run_layer("SimpleRNN", x, version="2.15.0", units=3, weights=weights, time_major=True, return_sequences=True)
    assert_all_close([y.swapaxes(0, 1)], run_cell("SimpleRNN", weights, x.swapaxes(0, 1))[:1])


@pytest.mark.parametrize("shape", [(2, 0, 4), (0, 5, 4)])
def test_empty_input(rng, shape):
    weights = cell_weights(rng, "LSTM", 4, 3)
    y = run_layer("LSTM", np.zeros(shape, np.float32), units=3, weights=weights, return_sequences=True)
    assert y.shape == (*shape[:2], 3)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("mixed_float16", 5e-3)])
def test_other_dtypes(rng, dtype, tolerance):
    x, weights = padded(rng)[0], cell_weights(rng, "LSTM", 4, 3)
    y = run_layer("LSTM", x, units=3, weights=weights, dtype=dtype, **SIGMOID)
    assert y.dtype == dtype.removeprefix("mixed_")
    np.testing.assert_allclose(y, run_cell("LSTM", weights, x.astype(np.float64))[1], atol=tolerance)


def test_a_stateful_layer_carries_on_until_reset(rng):
    (x,), weights = random_arrays(rng, (2, 6, 4)), cell_weights(rng, "LSTM", 4, 3)
    written = KerasModel()
    y = written.add("LSTM", written.input("x", (None, None, 4)), units=3, weights=weights, stateful=True, **SIGMOID)
    model = written.load(y)
    outputs = run_cell("LSTM", weights, x)[0]
    assert_all_close(model.predict({"x": x[:1, :3]}), [outputs[:1, 2]])
    with pytest.raises(tailrace.TailraceError, match="same batch size"):
        model.predict({"x": x})
    assert_all_close(model.predict({"x": x[:1, 3:]}), [outputs[:1, 5]])
    model.reset()
    assert_all_close(model.predict({"x": x}), [outputs[:, 5]])


def test_a_shared_stateful_layer_carries_on_from_its_first_use(rng):
    (x,), weights = random_arrays(rng, (2, 3, 4)), cell_weights(rng, "SimpleRNN", 4, 3)
    model = KerasModel()
    first = model.add("SimpleRNN", model.input("x", (2, 3, 4)), name="rnn", units=3, weights=weights, stateful=True)
    model.layers[-1]["inbound_nodes"] *= 2
    outputs = run_cell("SimpleRNN", weights, np.tile(x, (1, 2, 1)))[0]
    assert_all_close(model.load(first, type(first)("rnn", 1)).predict({"x": x}), [outputs[:, 2], outputs[:, 5]])


def test_stacked_cells(rng):
    x, lower, upper = padded(rng)[0], cell_weights(rng, "LSTM", 4, 3), cell_weights(rng, "GRU", 3, 2)
    cells = [inner("LSTMCell", units=3, **SIGMOID), inner("GRUCell", units=2, **SIGMOID)]
    results = run_layer(
        "RNN", x, cell=inner("StackedRNNCells", cells=cells), weights=lower + upper, outputs=4, **EVERYTHING
    )
    between, *lower_states = run_cell("LSTM", lower, x)
    outputs, upper_state = run_cell("GRU", upper, between)
    assert_all_close(results, [outputs, *lower_states, upper_state])


def test_a_cell_called_alone(rng):
    (x, h, c), weights = random_arrays(rng, (2, 4), (2, 3), (2, 3)), cell_weights(rng, "LSTM", 4, 3)
    model = KerasModel()
    fed = model.input("x", (None, 4)), [model.input(name, (None, 3)) for name in "hc"]
    y = model.add("LSTMCell", *fed, units=3, weights=weights, **SIGMOID)
    states = cell_step("LSTM", weights, x, [h, c])
    assert_all_close(model.load(y, y[1], y[2]).predict({"x": x, "h": h, "c": c}), [states[0], *states])


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_cudnn_layout(rng, kind):
    x, (kernel, recurrent, biases) = padded(rng)[0], cell_weights(rng, kind, 4, 3, reset_after=True)
    stored = [
        np.hstack([gate.T.reshape(gate.shape) for gate in np.hsplit(w, GATES[kind])]) for w in (kernel, recurrent)
    ]
    y = run_layer(f"CuDNN{kind}", x, version="2.2.4", units=3, weights=[*stored, biases.ravel()])
    assert_all_close([y], run_cell(kind, [kernel, recurrent, biases.sum(0) if kind == "LSTM" else biases], x)[1:2])


def _correlate(x, kernel, stride=1):
    windows = np.lib.stride_tricks.sliding_window_view(x, len(kernel), 1)[:, ::stride]
    return np.einsum("bwck,kcf->bwf", windows, kernel)


@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
def test_convolutional_lstm(rng, data_format):
    x, kernel, recurrent, bias = random_arrays(rng, (2, 3, 7, 4), (3, 4, 8), (3, 2, 8), (8,))
    h = c = np.zeros((2, 3, 2))
    outputs = []
    for time in range(3):
        z = _correlate(x[:, time], kernel, 2) + bias + _correlate(np.pad(h, [(0, 0), (1, 1), (0, 0)]), recurrent)
        h, c = lstm_gates(z, c)
        outputs.append(h)
    arrays = [x, np.stack(outputs, 1), h, c]
    x, *expected = [array.swapaxes(-1, -2) for array in arrays] if data_format == "channels_first" else arrays
    config = {"filters": 2, "kernel_size": [3], "strides": [2], "data_format": data_format, **SIGMOID, **EVERYTHING}
    assert_all_close(run_layer("ConvLSTM1D", x, weights=[kernel, recurrent, bias], outputs=3, **config), expected)


@pytest.mark.parametrize(
    ("kind", "config", "message"),
    [
        ("RNN", {"cell": inner("LSTMCell", units=3, peepholes=True)}, "'peepholes'"),
        ("GRU", {"units": 3, "dropout": 0.5, "kwargs": {"training": True}}, "training=True"),
    ],
)
def test_refusals(kind, config, message):
    with pytest.raises(tailrace.ModelFormatError, match=message):
        run_layer(kind, np.ones((1, 2, 4), np.float32), **config)
