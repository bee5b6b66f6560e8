"""Random ops. Those that have seeds of their own give TensorFlow's numbers."""

import os
from collections.abc import Callable
from hashlib import blake2b
from math import prod

import numpy as np

from tailrace.dtypes import Array, numpy_dtype
from tailrace.errors import InvalidArgumentError, LimitError
from tailrace.ops.definition import op
from tailrace.ops.numeric import scalar_integer
from tailrace.ops.random import philox
from tailrace.ops.random.philox import Stream
from tailrace.runtime.environment import Environment

_PHILOX, _ANY_ALGORITHM = 1, 3
_RESERVED = 256  # blocks of the stream for each sample
_BYTES_PER_SAMPLE = 32  # while it is being made


def _count(shape: Array, environment: Environment) -> int:
    if shape.ndim != 1 or shape.dtype.kind != "i" or (shape < 0).any():
        raise InvalidArgumentError("the shape must be a vector of sizes")
    count: int = prod(shape.tolist())
    if count * _BYTES_PER_SAMPLE > environment.limits.max_bytes:
        raise LimitError(f"{count:,} samples need more memory than the limit allows")
    return count


def _next_stream(blocks: int, seed: int, seed2: int, node_name: str, environment: Environment) -> Stream:
    """A node goes on from where its last run stopped."""
    state = environment.state
    if seed == seed2 == 0:
        named = f"{state.seed} {node_name}".encode(errors="surrogateescape")
        entropy = os.urandom(16) if state.seed is None else blake2b(named, digest_size=16).digest()
        seed, seed2 = np.frombuffer(entropy, np.uint64).tolist()
    return Stream(seed % (1 << 64), (seed2 % (1 << 64) << 64) + state.draw(node_name, blocks))


def _seeded(seeds: Array) -> Stream:
    if seeds.shape != (2,) or seeds.dtype.kind != "i":
        raise InvalidArgumentError("the seed must be two integers")
    return philox.scrambled(*seeds.tolist())


def _keyed(key: Array, counter: Array, algorithm: Array) -> Stream:
    if algorithm not in (_PHILOX, _ANY_ALGORITHM) or key.shape != (1,) or counter.ndim != 1 or len(counter) < 2:
        raise InvalidArgumentError("the algorithm must be Philox, with a key of one number and a counter of two")
    return Stream(int(key[0]), int(counter[0]) | int(counter[1]) << 64)


def _define(stateful: str, stateless: str, sample: Callable[[Stream, int, str], Array]) -> None:
    @op(stateful, outputs="dtype", state="reads")
    def with_state(
        shape: Array, *, dtype: str, seed: int = 0, seed2: int = 0, node_name: str, environment: Environment
    ) -> Array:
        count = _count(shape, environment)
        return sample(_next_stream(_RESERVED * count, seed, seed2, node_name, environment), count, dtype).reshape(shape)

    @op(stateless, outputs="dtype")
    def with_seed(shape: Array, seeds: Array, *, dtype: str = "float32", environment: Environment) -> Array:
        return sample(_seeded(seeds), _count(shape, environment), dtype).reshape(shape)

    @op(f"{stateless}V2", outputs="dtype")
    def with_key(
        shape: Array, key: Array, counter: Array, algorithm: Array, *, dtype: str = "float32", environment: Environment
    ) -> Array:
        return sample(_keyed(key, counter, algorithm), _count(shape, environment), dtype).reshape(shape)


_define("RandomUniform", "StatelessRandomUniform", philox.uniform)
_define("RandomStandardNormal", "StatelessRandomNormal", philox.normal)
_define("TruncatedNormal", "StatelessTruncatedNormal", philox.truncated_normal)


@op("RandomUniformInt", outputs="Tout", state="reads")
def integers(
    shape: Array, low: Array, high: Array, *, seed: int = 0, seed2: int = 0, node_name: str, environment: Environment
) -> Array:
    count = _count(shape, environment)
    return philox.integers(
        _next_stream(_RESERVED * count, seed, seed2, node_name, environment), count, low, high
    ).reshape(shape)


@op("StatelessRandomUniformInt", outputs="dtype")
def seeded_integers(shape: Array, seeds: Array, low: Array, high: Array, *, environment: Environment) -> Array:
    return philox.integers(_seeded(seeds), _count(shape, environment), low, high).reshape(shape)


@op("StatelessRandomUniformIntV2", outputs="dtype")
def keyed_integers(
    shape: Array, key: Array, counter: Array, algorithm: Array, low: Array, high: Array, *, environment: Environment
) -> Array:
    return philox.integers(_keyed(key, counter, algorithm), _count(shape, environment), low, high).reshape(shape)


@op("StatelessRandomUniformFullIntV2", outputs="dtype")
def keyed_bits(
    shape: Array, key: Array, counter: Array, algorithm: Array, *, dtype: str = "uint64", environment: Environment
) -> Array:
    drawn = philox.bits(_keyed(key, counter, algorithm), _count(shape, environment), numpy_dtype(dtype).itemsize)
    return drawn.view(numpy_dtype(dtype)).reshape(shape)


@op("StatelessRandomGetKeyCounter", outputs="key:uint64 counter:uint64")
def key_and_counter(seeds: Array) -> tuple[Array, Array]:
    stream = _seeded(seeds)
    return np.array([stream.key], np.uint64), np.array([0, stream.counter >> 64], np.uint64)


@op("StatelessRandomGetAlg", outputs="int32")
def algorithm() -> Array:
    return np.array(_PHILOX, np.int32)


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
    reserved = _count(np.array([len(logits), -(-samples // 4) * 4]), environment) * 2
    return philox.categories(
        _next_stream(_RESERVED * reserved, seed, seed2, node_name, environment), logits, samples, output_dtype
    )


@op("StatelessMultinomial", outputs="output_dtype")
def seeded_multinomial(
    logits: Array, num_samples: Array, seeds: Array, *, output_dtype: str = "int64", environment: Environment
) -> Array:
    samples = scalar_integer(num_samples, "num_samples")
    _count(np.array([len(logits), samples]), environment)
    return philox.categories(_seeded(seeds), logits, samples, output_dtype)


@op("RandomShuffle", state="reads")
def shuffle(x: Array, *, seed: int = 0, seed2: int = 0, node_name: str, environment: Environment) -> Array:
    order = list(range(len(x) if x.ndim else 0))
    words = _next_stream((len(order) + 2) // 4, seed, seed2, node_name, environment).words(len(order)).tolist()
    for i, word in enumerate(words[: len(order) - 1]):
        other = i + word % (len(order) - i)
        order[i], order[other] = order[other], order[i]
    return x[order] if x.ndim else x
