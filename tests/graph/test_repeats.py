"""A computation that the graph states twice runs once, and only then."""

import numpy as np
import pytest

from graphs import Graph

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def run(first, second):
    g = Graph()
    x = g.placeholder("x", shape=(None, 3))
    fetches = [first(g, x), second(g, x)]
    model = g.load()
    steps = model.profile({"x": X}, fetches, runs=1).steps
    return model.execute({"x": X}, fetches), [step.op for step in steps]


def test_a_chain_of_repeats_runs_once():
    def chain(g, x):
        return g.Sum(g.Cumsum(x, 1), [0])

    (first, second), ops = run(chain, chain)
    assert ops == ["Cumsum", "Sum"]
    assert first.tolist() == second.tolist() == [3, 8, 15]
    assert not np.shares_memory(first, second)


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (lambda g, x: g.Cumsum(x, 0), [[0, 1, 2], [3, 5, 7]]),
        (lambda g, x: g.Cumsum(x, 1, reverse=True), [[3, 3, 2], [12, 9, 5]]),
    ],
)
def test_another_constant_or_attr_is_no_repeat(second, expected):
    (_, result), ops = run(lambda g, x: g.Cumsum(x, 1), second)
    assert ops == ["Cumsum", "Cumsum"]
    assert result.tolist() == expected


def test_random_ops_each_draw_their_own():
    def draw(g, x):
        return g.RandomShuffle(x)

    assert run(draw, draw)[1] == ["RandomShuffle", "RandomShuffle"]
