"""Random ops. Those that have seeds of their own give TensorFlow's numbers.

Each finds a key and a counter, from its seeds or its state, and then is the op that takes those.
"""

from collections.abc import Callable, Sequence

import numpy as np

from tailrace._core.kernels.random.philox import DISTRIBUTIONS, Categories, Sampler, Seeding
from tailrace.dtypes import Array, dtype_code, numpy_dtype
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, native_op, op
from tailrace.ops.facts import Facts, shaped
from tailrace.ops.numeric import require_rank, scalar_integer
from tailrace.ops.random import philox
from tailrace.ops.random.philox import RESERVED, Stream
from tailrace.ops.random.streams import PHILOX, keyed, next_stream, sample_count
from tailrace.runtime.environment import Environment

_KEYS = "key:uint64 counter:uint64"
_WIDE_INTEGERS = ("int32", "int64", "uint32", "uint64")


def _keys_of(stream: Stream) -> tuple[Array, Array]:
    high, low = divmod(stream.counter % (1 << 128), 1 << 64)
    return np.array([stream.key], np.uint64), np.array([low, high], np.uint64)


@op("_NextKeys", outputs=_KEYS, state="reads")
def next_keys(
    shape: Array, samples: Array | None = None, *, seed: int, seed2: int, node_name: str, environment: Environment
) -> tuple[Array, Array]:
    """Reserves as much of a node's stream as TensorFlow does: for a shape, or for `samples` of logits of that shape."""
    if samples is not None:
        shape = np.array([*shape[:1], -(-scalar_integer(samples, "num_samples") // 4) * 4, 2])
    count = sample_count(shape, environment, working_bytes=1)
    return _keys_of(next_stream(RESERVED * count, seed, seed2, node_name, environment))


@native_op("StatelessRandomGetKeyCounter", inputs=1, outputs=_KEYS)
def key_and_counter() -> Seeding:
    return Seeding()


@composite_op("StatelessRandomGetAlg", inputs=0, outputs="int32")
def philox_algorithm(build: Builder) -> Value:
    return build.constant(np.array(PHILOX, np.int32))


@composite_op("StatelessRandomGetKeyCounterAlg", inputs=1, outputs=f"{_KEYS} alg:int32")
def from_seeds(build: Builder, seeds: Value) -> Sequence[Value]:
    return [*build.add("StatelessRandomGetKeyCounter", seeds), philox_algorithm(build)]


def _from_state(build: Builder, *sizes: Value, seed: int, seed2: int) -> Sequence[Value]:
    return [*build.add("_NextKeys", *sizes, seed=seed, seed2=seed2), philox_algorithm(build)]


def _stated(shape: Facts, *others: Facts) -> Facts:
    return shaped(*shape.elements)


def _sampler(distribution: str, *dtypes: str) -> Callable[[str], Sampler | None]:
    return lambda dtype: Sampler(DISTRIBUTIONS[distribution], dtype_code(dtype)) if dtype in dtypes else None


def _define(
    stateful: str, stateless: str, sample: Callable[[Stream, int, str], Array], kernel: Callable[[str], Sampler | None]
) -> None:
    @composite_op(stateful, inputs=1, outputs="dtype")
    def with_state(build: Builder, shape: Value, *, dtype: str, seed: int = 0, seed2: int = 0) -> Value:
        return build(f"{stateless}V2", shape, *_from_state(build, shape, seed=seed, seed2=seed2), dtype=dtype)

    @composite_op(stateless, inputs=2, outputs="dtype")
    def with_seed(build: Builder, shape: Value, seeds: Value, *, dtype: str = "float32") -> Value:
        return build(f"{stateless}V2", shape, *from_seeds(build, seeds), dtype=dtype)

    @op(f"{stateless}V2", outputs="dtype", kernel=kernel, facts=_stated)
    def with_key(
        shape: Array, key: Array, counter: Array, algorithm: Array, *, dtype: str = "float32", environment: Environment
    ) -> Array:
        return sample(keyed(key, counter, algorithm), sample_count(shape, environment), dtype).reshape(shape)


_define("RandomUniform", "StatelessRandomUniform", philox.uniform, _sampler("uniform", "float32", "float64"))
_define("RandomStandardNormal", "StatelessRandomNormal", philox.normal, _sampler("normal", "float32"))
_define("TruncatedNormal", "StatelessTruncatedNormal", philox.truncated_normal, _sampler("truncated", "float32"))


@composite_op("RandomUniformInt", inputs=3, outputs="Tout")
def integers(build: Builder, shape: Value, low: Value, high: Value, *, seed: int = 0, seed2: int = 0) -> Value:
    keys = _from_state(build, shape, seed=seed, seed2=seed2)
    return build("StatelessRandomUniformIntV2", shape, *keys, low, high, dtype=low.dtype)


@composite_op("StatelessRandomUniformInt", inputs=4, outputs="dtype")
def seeded_integers(build: Builder, shape: Value, seeds: Value, low: Value, high: Value) -> Value:
    return build("StatelessRandomUniformIntV2", shape, *from_seeds(build, seeds), low, high, dtype=low.dtype)


@op("StatelessRandomUniformIntV2", outputs="dtype", kernel=lambda: Sampler(DISTRIBUTIONS["integers"]), facts=_stated)
def keyed_integers(
    shape: Array, key: Array, counter: Array, algorithm: Array, low: Array, high: Array, *, environment: Environment
) -> Array:
    return philox.integers(keyed(key, counter, algorithm), sample_count(shape, environment), low, high).reshape(shape)


@composite_op("NonDeterministicInts", inputs=1, outputs="dtype")
def fresh_bits(build: Builder, shape: Value, *, dtype: str = "int64") -> Value:
    return build("StatelessRandomUniformFullIntV2", shape, *_from_state(build, shape, seed=0, seed2=0), dtype=dtype)


@composite_op("StatelessRandomUniformFullInt", inputs=2, outputs="dtype")
def seeded_bits(build: Builder, shape: Value, seeds: Value, *, dtype: str = "uint64") -> Value:
    return build("StatelessRandomUniformFullIntV2", shape, *from_seeds(build, seeds), dtype=dtype)


@op("StatelessRandomUniformFullIntV2", outputs="dtype", kernel=_sampler("bits", *_WIDE_INTEGERS), facts=_stated)
def keyed_bits(
    shape: Array, key: Array, counter: Array, algorithm: Array, *, dtype: str = "uint64", environment: Environment
) -> Array:
    drawn = philox.bits(keyed(key, counter, algorithm), sample_count(shape, environment), numpy_dtype(dtype).itemsize)
    return drawn.view(numpy_dtype(dtype)).reshape(shape)


def _categories_kernel(dtype: str) -> Categories | None:
    return Categories(dtype_code(dtype)) if dtype in ("int32", "int64") else None


@op("_Categories", outputs="dtype", kernel=_categories_kernel)
def keyed_multinomial(
    logits: Array,
    num_samples: Array,
    key: Array,
    counter: Array,
    algorithm: Array,
    *,
    dtype: str,
    environment: Environment,
) -> Array:
    samples = scalar_integer(num_samples, "num_samples")
    sample_count(np.array([len(require_rank(logits, 2, "the logits")), samples]), environment)
    return philox.categories(keyed(key, counter, algorithm), logits, samples, dtype)


@composite_op("Multinomial", inputs=2, outputs="output_dtype")
def multinomial(
    build: Builder, logits: Value, samples: Value, *, seed: int = 0, seed2: int = 0, output_dtype: str = "int64"
) -> Value:
    keys = _from_state(build, build("Shape", logits), samples, seed=seed, seed2=seed2)
    return build("_Categories", logits, samples, *keys, dtype=output_dtype)


@composite_op("StatelessMultinomial", inputs=3, outputs="output_dtype")
def seeded_multinomial(
    build: Builder, logits: Value, samples: Value, seeds: Value, *, output_dtype: str = "int64"
) -> Value:
    return build("_Categories", logits, samples, *from_seeds(build, seeds), dtype=output_dtype)


def _shuffled(stream: Stream, x: Array) -> Array:
    return x if x.size <= 1 else x.take(philox.shuffled_order(stream, len(x)), 0)


@op("RandomShuffle", state="reads")
def shuffle(x: Array, *, seed: int = 0, seed2: int = 0, node_name: str, environment: Environment) -> Array:
    blocks = (len(x) + 2) // 4 if x.ndim else 0
    return _shuffled(next_stream(blocks, seed, seed2, node_name, environment), x)


@op("StatelessShuffle")
def keyed_shuffle(x: Array, key: Array, counter: Array, algorithm: Array) -> Array:
    return _shuffled(keyed(key, counter, algorithm), x)
