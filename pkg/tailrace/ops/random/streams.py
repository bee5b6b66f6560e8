"""Where an op's stream comes from, and how many samples it may draw."""

import os
from hashlib import blake2b
from math import prod

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError, LimitError
from tailrace.ops.random import philox
from tailrace.ops.random.philox import Stream
from tailrace.runtime.environment import Environment

PHILOX, _THREEFRY, _ANY_ALGORITHM = 1, 2, 3


def sample_count(shape: Array, environment: Environment, working_bytes: int = 32) -> int:
    """A sample takes `working_bytes` while it is being made."""
    if shape.ndim != 1 or shape.dtype.kind != "i" or (shape < 0).any():
        raise InvalidArgumentError("the shape must be a vector of sizes")
    count: int = prod(shape.tolist())
    if count * working_bytes > environment.limits.max_bytes:
        raise LimitError(f"{count:,} samples need more memory than the limit allows")
    return count


def next_stream(blocks: int, seed: int, seed2: int, node_name: str, environment: Environment) -> Stream:
    """A node goes on from where its last run stopped."""
    state = environment.state
    if seed == seed2 == 0:
        named = f"{state.seed} {node_name}".encode(errors="surrogateescape")
        entropy = os.urandom(16) if state.seed is None else blake2b(named, digest_size=16).digest()
        seed, seed2 = np.frombuffer(entropy, np.uint64).tolist()
    return Stream(seed % (1 << 64), (seed2 % (1 << 64) << 64) + state.draw(node_name, blocks))


def seeded(seeds: Array) -> Stream:
    if seeds.shape != (2,) or seeds.dtype.kind != "i":
        raise InvalidArgumentError("the seed must be two integers")
    return philox.scrambled(*seeds.tolist())


def keyed(key: Array, counter: Array, algorithm: Array) -> Stream:
    if algorithm == _THREEFRY:
        raise InvalidArgumentError("the algorithm is ThreeFry, which only XLA has: export the model with Philox")
    if algorithm not in (PHILOX, _ANY_ALGORITHM) or key.shape != (1,) or counter.ndim != 1 or len(counter) < 2:
        raise InvalidArgumentError("the algorithm must be Philox, with a key of one number and a counter of two")
    return Stream(int(key[0]), int(counter[0]) | int(counter[1]) << 64)
