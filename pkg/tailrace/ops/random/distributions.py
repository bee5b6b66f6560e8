"""The ops that draw from gamma, Poisson and binomial distributions."""

import numpy as np

from tailrace.dtypes import Array, dtype_name, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.numeric import require_float, require_real
from tailrace.ops.random import rejection
from tailrace.ops.random.philox import RESERVED, Stream
from tailrace.ops.random.streams import keyed, next_stream, sample_count, seeded
from tailrace.runtime.environment import Environment

_WORKING_BYTES = 256


def _for_each_sample(parameter: Array, shape: Array, environment: Environment) -> Array:
    """The stream serves all the samples of one parameter before those of the next."""
    count = sample_count(shape, environment, _WORKING_BYTES)
    if tuple(shape.tolist()[len(shape) - parameter.ndim :]) != parameter.shape:
        raise InvalidArgumentError(f"the shape {shape.tolist()} must end with the parameters', {list(parameter.shape)}")
    return parameter.ravel().repeat(count // max(parameter.size, 1))


def _arranged(samples: Array, parameter: Array, shape: Array, dtype: str) -> Array:
    by_parameter = samples.reshape(max(parameter.size, 1), -1)
    return by_parameter.T.astype(numpy_dtype(dtype), order="C").reshape(shape)


def _whole_shape(shape: Array, parameter: Array, environment: Environment) -> Array:
    sample_count(shape, environment)
    return np.array([*shape.tolist(), *parameter.shape], np.int64)


def _gamma(stream: Stream, shape: Array, alpha: Array, environment: Environment) -> Array:
    alphas = _for_each_sample(require_float(alpha, "alpha"), shape, environment)
    return _arranged(rejection.gamma(stream, alphas), alpha, shape, dtype_name(alpha.dtype))


@op("StatelessRandomGammaV2", outputs="dtype")
def seeded_gamma(shape: Array, seeds: Array, alpha: Array, *, environment: Environment) -> Array:
    return _gamma(seeded(seeds), shape, alpha, environment)


@op("StatelessRandomGammaV3", outputs="dtype")
def keyed_gamma(
    shape: Array, key: Array, counter: Array, algorithm: Array, alpha: Array, *, environment: Environment
) -> Array:
    return _gamma(keyed(key, counter, algorithm), shape, alpha, environment)


@op("RandomGamma", state="reads")
def gamma(
    shape: Array, alpha: Array, *, seed: int = 0, seed2: int = 0, node_name: str, environment: Environment
) -> Array:
    shape = _whole_shape(shape, alpha, environment)
    stream = next_stream(RESERVED * sample_count(shape, environment), seed, seed2, node_name, environment)
    return _gamma(stream, shape, alpha, environment)


def _poisson(stream: Stream, shape: Array, rate: Array, dtype: str, environment: Environment) -> Array:
    rates = _for_each_sample(require_real(rate, "the rate"), shape, environment).astype(np.float64)
    if dtype not in ("float16", "float32", "float64", "int32", "int64"):
        raise InvalidArgumentError(f"the op is not defined for {dtype}")
    highest = float(np.iinfo(dtype).max if dtype.startswith("int") else np.finfo(dtype).max)
    if (np.isfinite(rates) & (rates > highest)).any():
        raise InvalidArgumentError(f"a rate is too large for samples of {dtype}")
    return _arranged(rejection.poisson(stream, rates, highest), rate, shape, dtype)


@op("StatelessRandomPoisson", outputs="dtype")
def seeded_poisson(shape: Array, seeds: Array, rate: Array, *, dtype: str, environment: Environment) -> Array:
    return _poisson(seeded(seeds), shape, rate, dtype, environment)


@op("RandomPoisson", "RandomPoissonV2", outputs="dtype", state="reads")
def poisson(
    shape: Array,
    rate: Array,
    *,
    seed: int = 0,
    seed2: int = 0,
    dtype: str = "int64",
    node_name: str,
    environment: Environment,
) -> Array:
    shape = _whole_shape(shape, rate, environment)
    stream = next_stream(RESERVED * sample_count(shape, environment), seed, seed2, node_name, environment)
    return _poisson(stream, shape, rate, dtype, environment)


def binomial(stream: Stream, shape: Array, counts: Array, probs: Array, dtype: str, environment: Environment) -> Array:
    counts, probs = np.broadcast_arrays(require_float(counts, "the counts"), require_float(probs, "the probabilities"))
    if not np.isfinite(counts).all():
        raise InvalidArgumentError("the counts must be finite")
    spread = [_for_each_sample(parameter, shape, environment) for parameter in (counts, probs)]
    return _arranged(rejection.binomial(stream, *spread), counts, shape, dtype)


@op("StatelessRandomBinomial", outputs="dtype")
def seeded_binomial(
    shape: Array, seeds: Array, counts: Array, probs: Array, *, dtype: str = "int64", environment: Environment
) -> Array:
    return binomial(seeded(seeds), shape, counts, probs, dtype, environment)
