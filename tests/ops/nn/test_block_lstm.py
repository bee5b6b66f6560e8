import numpy as np
import pytest

from graphs import Graph, run_op
from tailrace import InvalidArgumentError

STEPS, BATCH, FEATURES, UNITS = 5, 3, 2, 4
SHAPES = [(STEPS, BATCH, FEATURES), *[(BATCH, UNITS)] * 2, (FEATURES + UNITS, 4 * UNITS), *[UNITS] * 3, 4 * UNITS]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def unrolled(count, inputs, order, forget_bias):
    x, cell, h, weights, peep_in, peep_forget, peep_out, bias = inputs
    results = np.zeros((7, STEPS, BATCH, UNITS))
    for step in range(count):
        gates = dict(zip(order, np.split(np.hstack([x[step], h]) @ weights + bias, 4, 1)))
        i, f = sigmoid(gates["i"] + cell * peep_in), sigmoid(gates["f"] + forget_bias + cell * peep_forget)
        cell = np.clip(i * np.tanh(gates["c"]) + f * cell, -0.5, 0.5)
        o = sigmoid(gates["o"] + cell * peep_out)
        h = o * np.tanh(cell)
        results[:, step] = i, cell, f, o, np.tanh(gates["c"]), np.tanh(cell), h
    return results


@pytest.mark.parametrize(("op", "order", "forget_bias"), [("BlockLSTM", "icfo", 1), ("BlockLSTMV2", "ifco", 0)])
@pytest.mark.parametrize("count", [0, 3, STEPS])
@pytest.mark.parametrize("constant", [(), range(4, 9)])
def test_all_outputs(rng, op, order, forget_bias, count, constant):
    inputs = [np.float32(rng.normal(size=shape)) for shape in SHAPES]
    attrs = {"T": "float32", "use_peephole": True, "cell_clip": 0.5}
    results = run_op(op, np.int64(count), *inputs, outputs=7, constant=constant, **attrs)
    np.testing.assert_allclose(results, unrolled(count, inputs, order, forget_bias), atol=2e-6)


def test_a_step_is_one_product_and_one_pass(rng):
    x, *others = (np.float32(rng.normal(size=shape)) for shape in SHAPES)
    g = Graph()
    node = g.BlockLSTM(np.int64(STEPS), g.placeholder("x"), *others, T="float32", use_peephole=True)
    steps = g.load().profile({"x": x}, [f"{node}:6"], runs=1).steps
    repeated = [step.kernel.partition(":")[0] for step in steps if step.calls == STEPS]
    assert sorted(repeated) == ["Binary", "Fused", "ListGet", "ListSet", "NextIteration", "PackedLayer"]


@pytest.mark.parametrize(
    ("count", "position", "shape"),
    [
        (-1, 0, SHAPES[0]),
        (6, 0, SHAPES[0]),
        (2, 0, (STEPS, 1, FEATURES)),
        (2, 0, (STEPS, BATCH, 3)),
        (2, 1, (1, UNITS)),
    ],
)
def test_refusals(count, position, shape):
    inputs = [np.zeros(shape if at == position else own, np.float32) for at, own in enumerate(SHAPES)]
    with pytest.raises(InvalidArgumentError):
        run_op("BlockLSTM", np.int64(count), *inputs, outputs=7, T="float32")
