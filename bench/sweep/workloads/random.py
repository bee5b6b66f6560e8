"""Random numbers."""

import numpy as np
from bench.sweep.data import fed, floats, positive
from bench.sweep.nodes import op
from bench.sweep.workloads.state import variable

MANY, FEW, SEED = fed([256, 512]), fed([16, 1024]), [1, 2]
KEY = (fed([1], "uint64"), fed([2, 3], "uint64"), 1)


def stateful():
    for name in ("RandomUniform", "RandomStandardNormal", "TruncatedNormal"):
        yield op[name](MANY, dtype="float32").within(None)
    yield op.RandomUniformInt(MANY, 0, 100).within(None)
    yield op.NonDeterministicInts(MANY).within(None)
    yield op.RandomShuffle(floats(50000)).within(None)
    yield op.Multinomial(floats(8, 32000), 1).within(None)
    yield op.RandomGamma(FEW, 2.5).within(None)
    yield op.RandomPoissonV2(FEW, 4.0).within(None)


def stateless():
    for name in ("RandomUniform", "RandomNormal", "TruncatedNormal", "RandomUniformFullInt"):
        yield op[f"Stateless{name}"](MANY, SEED)
        yield op[f"Stateless{name}V2"](MANY, *KEY)
    yield op.StatelessRandomUniformInt(MANY, SEED, 0, 100)
    yield op.StatelessRandomUniformIntV2(MANY, *KEY, 0, 100)
    yield op.StatelessShuffle(floats(50000), *KEY)
    yield op.StatelessMultinomial(floats(8, 32000), 1, SEED)
    yield op.StatelessRandomBinomial(FEW, SEED, 20.0, 0.3).within(None)
    yield op.StatelessRandomGammaV2(FEW, SEED, positive(16, 1024)).within(None)
    yield op.StatelessRandomGammaV3(FEW, *KEY, positive(16, 1024)).within(None)
    yield op.StatelessRandomPoisson(FEW, SEED, positive(16, 1024), dtype="int32").within(None)
    yield op.RandomIndexShuffle(np.arange(20000), fed([1, 2, 3], "int64"), 19999)


def generators():
    state = variable(fed([1, 2, 3], "int64"))
    for name in ("StandardNormalV2", "TruncatedNormal", "Uniform", "UniformFullInt"):
        yield op[f"Stateful{name}"](state, 1, MANY)
    yield op.StatefulUniformInt(state, 1, MANY, 0, 100)
    yield op.StatefulRandomBinomial(state, 1, FEW, 20.0, 0.3).within(None)
