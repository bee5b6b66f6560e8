"""The ops of tf.random.Generator. Its state is a variable: a counter of two int64, then a key."""

from math import prod

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, op
from tailrace.ops.numeric import scalar_integer
from tailrace.ops.random.distributions import binomial
from tailrace.ops.random.philox import RESERVED, Stream
from tailrace.ops.random.streams import PHILOX, keyed, sample_count
from tailrace.ops.state.variables import assign_resource, read
from tailrace.runtime.environment import Environment


def _stream(state: Array, algorithm: Array) -> Stream:
    if state.dtype != np.int64 or state.ndim != 1:
        raise InvalidArgumentError("a generator's state must be a vector of int64")
    return keyed(state[2:3].view(np.uint64), state[:2].view(np.uint64), algorithm)


def _moved_on(state: Array, stream: Stream, samples: int) -> Array:
    counter = (stream.counter + samples * RESERVED % (1 << 64)) % (1 << 128)
    moved = state.copy()
    moved.view(np.uint64)[:2] = counter % (1 << 64), counter >> 64
    return moved


@op("_SkipSamples", outputs="state:int64 before:int64 key:uint64 counter:uint64")
def skip_samples(state: Array, algorithm: Array, samples: Array) -> tuple[Array, ...]:
    moved = _moved_on(state, _stream(state, algorithm), scalar_integer(samples, "delta"))
    return moved, state[:3], state[2:3].view(np.uint64), state[:2].view(np.uint64)


def _skip(build: Builder, variable: Value, algorithm: Value, samples: Value) -> list[Value]:
    moved, *before = build.add("_SkipSamples", read(build, variable, dtype="int64"), algorithm, samples)
    assign_resource(build, variable, moved)
    return before


@composite_op("RngReadAndSkip", inputs=3, outputs="int64")
def read_and_skip(build: Builder, variable: Value, algorithm: Value, samples: Value) -> Value:
    return _skip(build, variable, algorithm, samples)[0]


@composite_op("RngSkip", inputs=3, outputs="")
def skip(build: Builder, variable: Value, algorithm: Value, samples: Value) -> tuple[()]:
    _skip(build, variable, algorithm, samples)
    return ()


def _define(name: str, stateless: str, default: str, inputs: int = 3) -> None:
    @composite_op(name, inputs=inputs, outputs="dtype")
    def draw(
        build: Builder, variable: Value, algorithm: Value, shape: Value, *bounds: Value, dtype: str = default
    ) -> Value:
        samples = build("Prod", shape, build.constant(np.array(0, np.int32)))
        _, key, counter = _skip(build, variable, algorithm, samples)
        return build(stateless, shape, key, counter, algorithm, *bounds, dtype=dtype)


_define("StatefulUniform", "StatelessRandomUniformV2", "float32")
_define("StatefulStandardNormalV2", "StatelessRandomNormalV2", "float32")
_define("StatefulTruncatedNormal", "StatelessTruncatedNormalV2", "float32")
_define("StatefulUniformFullInt", "StatelessRandomUniformFullIntV2", "uint64")
_define("StatefulUniformInt", "StatelessRandomUniformIntV2", "int64", inputs=5)


@composite_op("StatefulStandardNormal", inputs=2, outputs="dtype")
def normal(build: Builder, variable: Value, shape: Value, *, dtype: str = "float32") -> Value:
    return build("StatefulStandardNormalV2", variable, build.constant(np.array(PHILOX, np.int64)), shape, dtype=dtype)


@op("_DrawBinomial", outputs="state:int64 samples:dtype")
def draw_binomial(
    state: Array, algorithm: Array, shape: Array, counts: Array, probs: Array, *, dtype: str, environment: Environment
) -> tuple[Array, Array]:
    stream, parameters = _stream(state, algorithm), prod(np.broadcast_shapes(counts.shape, probs.shape))
    reserved = 50 * (sample_count(shape, environment) + 3 * parameters)  # as TensorFlow does
    return _moved_on(state, stream, reserved), binomial(stream, shape, counts, probs, dtype, environment)


@composite_op("StatefulRandomBinomial", inputs=5, outputs="dtype")
def generated_binomial(build: Builder, variable: Value, *operands: Value, dtype: str = "int64") -> Value:
    moved, samples = build.add("_DrawBinomial", read(build, variable, dtype="int64"), *operands, dtype=dtype)
    assign_resource(build, variable, moved)
    return samples
