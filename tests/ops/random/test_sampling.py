import numpy as np
import pytest

from graphs import Graph, run_op
from tailrace.ops.random.philox import Stream


def test_philox_gives_its_published_test_vector():
    assert Stream(0, 0).words(4).tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


@pytest.mark.parametrize(
    ("op", "mean", "deviation", "bound"),
    [("RandomUniform", 0.5, 0.2887, 1), ("RandomStandardNormal", 0, 1, 7), ("TruncatedNormal", 0, 0.8796, 2)],
)
def test_distributions(op, mean, deviation, bound):
    samples = run_op(op, [100, 201], dtype="float32", seed=1)
    assert (samples.shape, samples.dtype) == ((100, 201), np.float32)
    assert (samples.mean(), samples.std()) == pytest.approx((mean, deviation), abs=0.02)
    assert np.abs(samples).max() < bound


def test_integers_and_categories():
    assert set(run_op("RandomUniformInt", [500], -2, 3, seed=1).tolist()) == {-2, -1, 0, 1, 2}
    picks = run_op("Multinomial", [[0.0, -np.inf, np.log(3)]], 8000, seed=1)
    assert np.bincount(picks[0]) / 8000 == pytest.approx([0.25, 0, 0.75], abs=0.02)


def test_a_seed_makes_a_model_repeatable():
    g = Graph()
    nodes = [g.RandomUniform([4], dtype="float32") for _ in range(2)]
    model = g.load(seed=5)
    first, second = (np.array(model.execute({}, nodes)) for _ in range(2))
    assert len({*first.ravel(), *second.ravel()}) == 16
    model.reset()
    assert np.array_equal(model.execute({}, nodes), first)
    assert np.array_equal(g.load(seed=5).execute({}, nodes), first)
    assert not np.array_equal(g.load().execute({}, nodes), g.load().execute({}, nodes))
