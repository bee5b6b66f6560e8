import numpy as np
import pytest

import tailrace
from keras_files import KerasModel, run_layer
from keras_recurrent import assert_all_close, cell_weights, inner, padded, random_arrays, run_cell

MERGES = {
    "concat": lambda a, b: [np.concatenate([a, b], -1)],
    "sum": lambda a, b: [a + b],
    "mul": lambda a, b: [a * b],
    "ave": lambda a, b: [(a + b) / 2],
    None: lambda a, b: [a, b],
}


def _masked_input(model):
    return model.add("Masking", model.input("x", (None, None, 4)), mask_value=0.0)


@pytest.mark.parametrize("mode", MERGES)
def test_bidirectional_gives_zeros_for_masked_steps(rng, mode):
    x, mask = padded(rng)
    ahead, back = (cell_weights(rng, "SimpleRNN", 4, 3) for _ in range(2))
    model = KerasModel("2.15.0")
    layer = inner("SimpleRNN", units=3, return_sequences=True, return_state=True)
    y = model.add("Bidirectional", _masked_input(model), layer=layer, merge_mode=mode, weights=ahead + back)
    forward, forward_state = run_cell("SimpleRNN", ahead, x, mask=mask, zeroes=True)
    backward, backward_state = run_cell("SimpleRNN", back, x[:, ::-1], mask=mask[:, ::-1], zeroes=True)
    expected = [*MERGES[mode](forward, backward[:, ::-1]), forward_state, backward_state]
    assert_all_close(model.load(*(y[position] for position in range(len(expected)))).predict({"x": x}), expected)


def test_bidirectional_with_its_own_backward_layer_and_initial_states(rng):
    x, h, g = random_arrays(rng, (2, 5, 4), (2, 3), (2, 2))
    ahead, back = cell_weights(rng, "SimpleRNN", 4, 3), cell_weights(rng, "GRU", 4, 2)
    backward = inner("GRU", units=2, go_backwards=True, recurrent_activation="sigmoid")
    layers = {"layer": inner("SimpleRNN", units=3), "backward_layer": backward}
    y = run_layer("Bidirectional", x, h, g, version="2.15.0", weights=ahead + back, **layers)
    halves = run_cell("SimpleRNN", ahead, x, [h])[1], run_cell("GRU", back, x[:, ::-1], [g])[1]
    assert_all_close([y], MERGES["concat"](*halves))


@pytest.mark.parametrize(("version", "passes"), [("2.15.0", True), ("3.15.0", True), ("3.16.0", False)])
@pytest.mark.parametrize("kind", ["Bidirectional", "TimeDistributed", "SimpleRNN"])
def test_which_keras_hands_a_mask_on(rng, version, passes, kind):
    x, mask = padded(rng)
    model = KerasModel(version)
    if kind == "Bidirectional":
        config = {"layer": inner("SimpleRNN", units=2, return_sequences=True)}
        weights = cell_weights(rng, "SimpleRNN", 4, 2) * 2
    elif kind == "TimeDistributed":
        config, weights = {"layer": inner("Dense", units=4)}, random_arrays(rng, (4, 4), (4,))
    else:
        config, weights = {"units": 4, "return_sequences": True}, cell_weights(rng, kind, 4, 4)
    wrapped = model.add(kind, _masked_input(model), weights=weights, **config)
    last = cell_weights(rng, "SimpleRNN", 4, 3)
    between, y = model.load(wrapped, model.add("SimpleRNN", wrapped, units=3, weights=last)).predict({"x": x}).values()
    assert_all_close([y], run_cell("SimpleRNN", last, between, mask=mask if passes else None)[1:])


def test_time_distributed_gives_each_step_its_own_mask(rng):
    x, mask = padded(rng)
    weights = cell_weights(rng, "SimpleRNN", 4, 2)
    model = KerasModel()
    masked = model.add("Masking", model.input("x", (None, None, None, 4)), mask_value=0.0)
    y = model.add("TimeDistributed", masked, layer=inner("SimpleRNN", units=2), weights=weights)
    expected = run_cell("SimpleRNN", weights, x, mask=mask)[1]
    assert_all_close(model.load(y).predict({"x": np.stack([x, x[::-1]])}), [np.stack([expected, expected[::-1]])])


def test_time_distributed_model(rng):
    x, kernel, bias = random_arrays(rng, (2, 5, 4), (4, 3), (3,))
    nested = KerasModel()
    config = nested.config(nested.add("Dense", nested.input("step", (None, 4)), units=3))
    assert_all_close([run_layer("TimeDistributed", x, layer=config, weights=[kernel, bias])], [x @ kernel + bias])


def test_time_distributed_refuses_a_stateful_layer():
    with pytest.raises(tailrace.ModelFormatError, match="stateful"):
        run_layer("TimeDistributed", np.ones((1, 2, 3, 4), np.float32), layer=inner("GRU", units=2, stateful=True))
