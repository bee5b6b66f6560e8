import numpy as np
import pytest
from support.graphs import Graph, run_op

from tailrace import InvalidArgumentError

SEED = [1, 2]


@pytest.mark.parametrize(
    ("op", "parameters", "first", "means"),
    [
        ("GammaV2", ([0.3, 1.0, 2.0, 30.0],), [0.005774909, 0.88062376, 0.7064839, 23.647852], [0.3, 1, 2, 30]),
        ("Poisson", ([0.0, 3.0, 11.0, 300.0],), [0, 4, 9, 291], [0, 3, 11, 300]),
        ("Binomial", ([0.0, 5, 100, 100, 40], [0.2, 0.3, 0.4, 0.8, 0.99]), [0, 3, 37, 82, 40], [0, 1.5, 40, 80, 39.6]),
    ],
)
def test_samples_are_tensorflows(op, parameters, first, means):
    samples = run_op(f"StatelessRandom{op}", [200, len(first)], SEED, *parameters, dtype="float32")
    np.testing.assert_allclose(samples[0], first, rtol=1e-6)
    np.testing.assert_allclose(samples.mean(0), means, rtol=0.3)


def test_a_generators_binomials_are_tensorflows():
    g = Graph()
    state = g.VarHandleOp(dtype="int64")
    assigned = f"^{g.AssignVariableOp(state, np.int64([1, 2, 3]))}"
    samples = g.StatefulRandomBinomial(state, np.int64(1), [3, 2], [5.0, 100.0], [0.5, 0.3], assigned)
    moved = g.ReadVariableOp(state, f"^{samples}", dtype="int64")
    results = g.load().execute({}, [f"{samples}:0", f"{moved}:0"])
    assert [result.tolist() for result in results] == [[[5, 34], [2, 25], [3, 25]], [153601, 2, 3]]


def test_parameters_that_no_sample_fits_end_at_once():
    assert np.isnan(run_op("RandomGamma", [2], [np.nan, -5.0])).all()
    assert run_op("RandomPoissonV2", [0], [1.0, 2.0]).shape == (0, 2)
    with pytest.raises(InvalidArgumentError, match="too large"):
        run_op("RandomPoissonV2", [1], 1e12, dtype="int32")
    with pytest.raises(InvalidArgumentError, match="must end with"):
        run_op("StatelessRandomGammaV2", [3], SEED, [1.0, 2.0])


def test_a_stateless_shuffle_moves_whole_rows():
    rows = np.arange(20).reshape(10, 2)
    shuffled = run_op("StatelessShuffle", rows, np.uint64([1]), np.uint64([2, 3]), 1).tolist()
    assert shuffled != rows.tolist()
    assert sorted(shuffled) == rows.tolist()
