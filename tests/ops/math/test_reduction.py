import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphs import run_op
from tailrace import InvalidArgumentError

CASES = [
    ((), []), ((7,), [0]), ((3, 5000), [1]), ((2, 13, 11, 83), [1, 2]), ((4200, 3), [0]), ((70, 1100), [-2]),
    ((3, 4, 5, 6), [0, 2]), ((3, 1, 5, 1, 67), [0, 3, 4]), ((5, 1), [1]), ((4, 3, 2), [2, 0, 1]), ((0, 3), [1]),
]  # fmt: skip


@pytest.mark.parametrize(("shape", "axes"), CASES, ids=str)
def test_reductions(isa, rng, shape, axes):
    given, axes = np.array(axes, np.int32), tuple(axes)
    for dtype in (np.float32, np.float64, np.int32, np.int64):
        x = np.asarray(rng.integers(-900, 900, shape), dtype)
        for name, reference in (("Sum", np.sum), ("Max", np.max), ("Min", np.min), ("Mean", np.mean)):
            expected = reference(x.astype(np.float64), axes).astype(dtype)
            assert_array_equal(run_op(name, x, given, threads=2), expected, err_msg=name, strict=True)
        signs = np.where(x < 0, -1, 1).astype(dtype)
        assert_array_equal(run_op("Prod", signs, given, keep_dims=True), signs.prod(axes, keepdims=True))
    assert_array_equal(run_op("Any", x > 890, given), np.any(x > 890, axes), strict=True)
    assert_array_equal(run_op("All", x < 890, given), np.all(x < 890, axes), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_empty_axes_and_nan(isa, dtype):
    for name, identity in (("Sum", 0), ("Prod", 1), ("Max", -np.inf), ("Min", np.inf), ("Mean", np.nan)):
        assert_array_equal(run_op(name, np.zeros((0, 2), dtype), 0), [identity] * 2)
        for axis in (0, 1):
            assert np.isnan(run_op(name, np.where(np.eye(83), np.nan, 1).astype(dtype), axis)).all()


@pytest.mark.parametrize("shape", [(2_000_000,), (500_000, 3)])
def test_long_sums_are_accurate_and_the_same_on_any_threads(isa, rng, shape):
    x = rng.random(shape, np.float32)
    total = run_op("Sum", x, 0)
    assert_allclose(total, x.sum(0, dtype=np.float64), rtol=1e-6)
    assert_array_equal(run_op("Sum", x, 0, threads=3), total)


def test_the_mean_of_integers_does_not_overflow():
    assert run_op("Mean", [2**31 - 1, 2**31 - 1, 5], 0) == 1431655766
    assert run_op("Mean", np.int8([-127, -127, 3]), 0) == -83


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int64, np.float16])
def test_positions_and_scans(isa, rng, dtype):
    x = rng.integers(-40, 40, (3, 5, 150)).astype(dtype)
    for axis in range(3):
        assert_array_equal(run_op("ArgMax", x, axis), x.argmax(axis))
        assert_array_equal(run_op("ArgMin", x, axis, output_type="int32"), x.argmin(axis).astype(np.int32), strict=True)
        assert_array_equal(run_op("Cumsum", x, axis), x.cumsum(axis))
        after = x.sum(axis, keepdims=True) - x.cumsum(axis)
        assert_array_equal(run_op("Cumsum", x, axis, exclusive=True, reverse=True), after)
    assert run_op("Cumprod", np.array([2, 3, 4], dtype), 0, exclusive=True).tolist() == [1, 2, 6]


def test_argmax_passes_over_nan(isa):
    for dtype in (np.float32, np.float64):
        assert run_op("ArgMax", np.array([np.nan, 1, 3, np.nan] * 40, dtype), 0) == 2


@pytest.mark.parametrize("length", [1, 2, 3, 7, 8, 17, 100, 2500])
def test_softmax(isa, rng, length):
    x = (rng.normal(size=(131, length)) * 4 + 1000).astype(np.float32)
    x[0, 1:] = -np.inf
    logs = x - np.logaddexp.reduce(x.astype(np.float64), axis=1, keepdims=True)
    assert_allclose(run_op("Softmax", x, threads=2), np.exp(logs), rtol=2e-6)
    assert_allclose(run_op("LogSoftmax", x), logs, rtol=1e-6, atol=1e-6)


def test_cross_entropies_agree(rng):
    logits, labels = rng.normal(size=(3, 4)), np.array([2, 0, 3])
    dense = run_op("SoftmaxCrossEntropyWithLogits", logits, np.eye(4)[labels], outputs=2)
    sparse = run_op("SparseSoftmaxCrossEntropyWithLogits", logits, labels, outputs=2)
    assert_allclose(dense[0], np.log(np.exp(logits).sum(1)) - logits[range(3), labels])
    assert_allclose(sparse[0], dense[0])
    assert_allclose(sparse[1], dense[1])


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int64, np.float64])
@pytest.mark.parametrize("k", [0, 1, 7, 300])
def test_top_k_puts_the_earlier_of_equals_first(rng, dtype, k):
    x = rng.integers(-50, 50, (2, 9, 300)).astype(dtype)
    values, positions = run_op("TopKV2", x, k, outputs=2, threads=2)
    assert_array_equal(positions, np.argsort(-x, kind="stable")[..., :k])
    assert_array_equal(values, -np.sort(-x)[..., :k], strict=True)


def test_in_top_k():
    predictions = [[1, np.nan], [1, 2], [1, 2], [1, 1]]
    assert run_op("InTopKV2", predictions, [0, 5, 0, 1], 1).tolist() == [False, False, False, True]


@pytest.mark.parametrize("count", range(6))
def test_bucketize(count):
    x, boundaries = np.float32([*np.arange(-1, 6, 0.5), np.nan]), [0.0, 1.0, 1.0, 2.5, 4.0][:count]
    assert_array_equal(run_op("Bucketize", x, boundaries=boundaries), np.searchsorted(boundaries, x, "right"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "shape", "second"),
    [("Sum", (2,), 1), ("Sum", (2,), [0, -1]), ("ArgMax", (0,), 0), ("Cumsum", (2,), [0]), ("TopKV2", (2,), 3)],
)
def test_refusals(name, shape, second, dtype):
    with pytest.raises(InvalidArgumentError):
        run_op(name, np.zeros(shape, dtype), second)
