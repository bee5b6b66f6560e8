import numpy as np
import pytest

from graphs import Graph, run_op
from tailrace.ops.random import philox
from tailrace.ops.random.philox import Stream


def test_philox_gives_its_published_test_vector(isa):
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


KEY, COUNTER = 0x0123456789ABCDEF, (7 << 64) + 2**64 - 50  # its low half soon carries
KEYS = np.uint64([KEY]), np.uint64([2**64 - 50, 7]), 1


def plain_block(key, counter):
    a, b, c, d = ((counter >> shift) % 2**32 for shift in (0, 32, 64, 96))
    for step in range(10):
        first, second = divmod(a * 0xD2511F53, 2**32), divmod(c * 0xCD9E8D57, 2**32)
        keys = (key + step * 0x9E3779B9) % 2**32, ((key >> 32) + step * 0xBB67AE85) % 2**32
        a, b, c, d = second[0] ^ b ^ keys[0], second[1], first[0] ^ d ^ keys[1], first[1]
    return [a, b, c, d]


def test_the_words_of_a_stream(isa):
    want = [word for offset in range(301) for word in plain_block(KEY, COUNTER + offset)]
    assert Stream(KEY, COUNTER).words(1204).tolist() == want
    assert run_op("StatelessRandomUniformFullIntV2", [1201], *KEYS, dtype="uint32").tolist() == want[:1201]


@pytest.mark.parametrize("count", [0, 1, 7, 513, 40001])
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
def test_kernels_make_the_samples_of_the_plain_formulas(isa, count, dtype):
    stream, rtol = Stream(KEY, COUNTER), 4 * np.finfo(dtype).eps
    got = run_op("StatelessRandomUniformV2", [count], *KEYS, dtype=dtype, threads=3)
    np.testing.assert_array_equal(got, philox.uniform(stream, count, dtype), strict=True)
    for op, plain in (
        ("StatelessRandomNormalV2", philox.normal),
        ("StatelessTruncatedNormalV2", philox.truncated_normal),
    ):
        got = run_op(op, [count], *KEYS, dtype=dtype, threads=3)
        np.testing.assert_allclose(got, plain(stream, count, dtype), rtol=rtol, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers_of_any_range(dtype):
    for low, high in np.array([[-3, 1000], [np.iinfo(dtype).min, np.iinfo(dtype).max]], dtype):
        got = run_op("StatelessRandomUniformIntV2", [777], *KEYS, low, high)
        np.testing.assert_array_equal(got, philox.integers(Stream(KEY, COUNTER), 777, low, high), strict=True)


@pytest.mark.parametrize(("classes", "samples"), [(1, 1), (37, 301), (3000, 3)])
def test_categories_agree_with_double_precision(isa, rng, classes, samples):
    logits = rng.standard_normal((9, classes), np.float32)
    logits[1:, 0] = [np.nan, np.inf, -np.inf, 1e30, -1e30, 800, -800, 0]
    got = run_op("StatelessMultinomial", logits, samples, [1, 2], threads=3)
    np.testing.assert_array_equal(got, run_op("StatelessMultinomial", logits.astype(np.float64), samples, [1, 2]))


def test_seeds_become_a_key_and_a_counter():
    key, counter = run_op("StatelessRandomGetKeyCounter", [5, -6], outputs=2)
    assert philox.scrambled(5, -6) == (int(key[0]), int(counter[0]) + (int(counter[1]) << 64))


def test_a_shuffle_swaps_each_item_with_a_later_one():
    want = list(range(50))
    for i, word in enumerate(Stream(KEY, COUNTER).words(50)[:50].tolist()):
        other = i + word % (50 - i)
        want[i], want[other] = want[other], want[i]
    assert run_op("StatelessShuffle", np.arange(50), *KEYS).tolist() == want
