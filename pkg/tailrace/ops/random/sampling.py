"""Random ops. Those that have seeds of their own give TensorFlow's numbers."""

from collections.abc import Callable

import numpy as np

from tailrace.dtypes import Array, numpy_dtype
from tailrace.ops.definition import op
from tailrace.ops.numeric import scalar_integer
from tailrace.ops.random import philox
from tailrace.ops.random.philox import RESERVED, Stream
from tailrace.ops.random.streams import PHILOX, keyed, next_stream, sample_count, seeded
from tailrace.runtime.environment import Environment


def _define(stateful: str, stateless: str, sample: Callable[[Stream, int, str], Array]) -> None:
    @op(stateful, outputs="dtype", state="reads")
    def with_state(
        shape: Array, *, dtype: str, seed: int = 0, seed2: int = 0, node_name: str, environment: Environment
    ) -> Array:
        count = sample_count(shape, environment)
        return sample(next_stream(RESERVED * count, seed, seed2, node_name, environment), count, dtype).reshape(shape)

    @op(stateless, outputs="dtype")
    def with_seed(shape: Array, seeds: Array, *, dtype: str = "float32", environment: Environment) -> Array:
        return sample(seeded(seeds), sample_count(shape, environment), dtype).reshape(shape)

    @op(f"{stateless}V2", outputs="dtype")
    def with_key(
        shape: Array, key: Array, counter: Array, algorithm: Array, *, dtype: str = "float32", environment: Environment
    ) -> Array:
        return sample(keyed(key, counter, algorithm), sample_count(shape, environment), dtype).reshape(shape)


_define("RandomUniform", "StatelessRandomUniform", philox.uniform)
_define("RandomStandardNormal", "StatelessRandomNormal", philox.normal)
_define("TruncatedNormal", "StatelessTruncatedNormal", philox.truncated_normal)


@op("RandomUniformInt", outputs="Tout", state="reads")
def integers(
    shape: Array, low: Array, high: Array, *, seed: int = 0, seed2: int = 0, node_name: str, environment: Environment
) -> Array:
    count = sample_count(shape, environment)
    return philox.integers(
        next_stream(RESERVED * count, seed, seed2, node_name, environment), count, low, high
    ).reshape(shape)


@op("StatelessRandomUniformInt", outputs="dtype")
def seeded_integers(shape: Array, seeds: Array, low: Array, high: Array, *, environment: Environment) -> Array:
    return philox.integers(seeded(seeds), sample_count(shape, environment), low, high).reshape(shape)


@op("StatelessRandomUniformIntV2", outputs="dtype")
def keyed_integers(
    shape: Array, key: Array, counter: Array, algorithm: Array, low: Array, high: Array, *, environment: Environment
) -> Array:
    return philox.integers(keyed(key, counter, algorithm), sample_count(shape, environment), low, high).reshape(shape)


def _bits(stream: Stream, shape: Array, dtype: str, environment: Environment) -> Array:
    drawn = philox.bits(stream, sample_count(shape, environment), numpy_dtype(dtype).itemsize)
    return drawn.view(numpy_dtype(dtype)).reshape(shape)


@op("NonDeterministicInts", outputs="dtype", state="reads")
def fresh_bits(shape: Array, *, dtype: str = "int64", node_name: str, environment: Environment) -> Array:
    return _bits(next_stream(sample_count(shape, environment), 0, 0, node_name, environment), shape, dtype, environment)


@op("StatelessRandomUniformFullInt", outputs="dtype")
def seeded_bits(shape: Array, seeds: Array, *, dtype: str = "uint64", environment: Environment) -> Array:
    return _bits(seeded(seeds), shape, dtype, environment)


@op("StatelessRandomUniformFullIntV2", outputs="dtype")
def keyed_bits(
    shape: Array, key: Array, counter: Array, algorithm: Array, *, dtype: str = "uint64", environment: Environment
) -> Array:
    return _bits(keyed(key, counter, algorithm), shape, dtype, environment)


@op("StatelessRandomGetKeyCounter", outputs="key:uint64 counter:uint64")
def key_and_counter(seeds: Array) -> tuple[Array, Array]:
    stream = seeded(seeds)
    return np.array([stream.key], np.uint64), np.array([0, stream.counter >> 64], np.uint64)


@op("StatelessRandomGetAlg", outputs="int32")
def algorithm() -> Array:
    return np.array(PHILOX, np.int32)


@op("StatelessRandomGetKeyCounterAlg", outputs="key:uint64 counter:uint64 alg:int32")
def key_counter_and_algorithm(seeds: Array) -> tuple[Array, ...]:
    return (*key_and_counter(seeds), algorithm())


@op("Multinomial", outputs="output_dtype", state="reads")
def multinomial(
    logits: Array,
    num_samples: Array,
    *,
    seed: int = 0,
    seed2: int = 0,
    output_dtype: str = "int64",
    node_name: str,
    environment: Environment,
) -> Array:
    samples = scalar_integer(num_samples, "num_samples")
    reserved = sample_count(np.array([len(logits), -(-samples // 4) * 4]), environment) * 2
    return philox.categories(
        next_stream(RESERVED * reserved, seed, seed2, node_name, environment), logits, samples, output_dtype
    )


@op("StatelessMultinomial", outputs="output_dtype")
def seeded_multinomial(
    logits: Array, num_samples: Array, seeds: Array, *, output_dtype: str = "int64", environment: Environment
) -> Array:
    samples = scalar_integer(num_samples, "num_samples")
    sample_count(np.array([len(logits), samples]), environment)
    return philox.categories(seeded(seeds), logits, samples, output_dtype)


def _shuffled(stream: Stream, x: Array) -> Array:
    """Fisher and Yates's, in which each swap depends on those before it."""
    if x.size <= 1:
        return x
    order = list(range(len(x)))
    for i, word in enumerate(stream.words(len(x))[: len(x) - 1].tolist()):
        other = i + word % (len(x) - i)
        order[i], order[other] = order[other], order[i]
    return x[order]


@op("RandomShuffle", state="reads")
def shuffle(x: Array, *, seed: int = 0, seed2: int = 0, node_name: str, environment: Environment) -> Array:
    blocks = (len(x) + 2) // 4 if x.ndim else 0
    return _shuffled(next_stream(blocks, seed, seed2, node_name, environment), x)


@op("StatelessShuffle")
def keyed_shuffle(x: Array, key: Array, counter: Array, algorithm: Array) -> Array:
    return _shuffled(keyed(key, counter, algorithm), x)
