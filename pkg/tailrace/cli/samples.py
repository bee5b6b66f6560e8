"""Made-up inputs, for a model whose owner has none at hand."""

import re
import threading
import time
from collections.abc import Iterator, Mapping
from itertools import chain, islice, product
from typing import Any, NamedTuple

import numpy as np

from tailrace.cli.call import Call
from tailrace.dtypes import Array, DType, TensorSpec, dtype_name
from tailrace.errors import CancelledError, InvalidArgumentError, LimitError, TailraceError

_TEXT = "the quick brown fox jumps over the lazy dog"
_SIDES = [(224, 224), (224, 1), (32, 32), (1, 1)]  # of an image, and of other tensors
_MOST_MIXTURES = 1000
_SECONDS_FOR_ONE, _SECONDS_FOR_ALL = 10, 30


class Sample(NamedTuple):
    dtype: DType
    shape: tuple[int, ...]
    filler: Any  # None for random numbers in [0, 1)

    def array(self) -> Array:
        if self.filler is None:
            return np.random.default_rng(0).random(self.shape).astype(self.dtype)
        return np.full(self.shape, self.filler, self.dtype)

    def code(self) -> str:
        if self.filler is None:
            return f"np.random.random({self.shape}).astype({dtype_name(self.dtype)!r})"
        return f"np.full({self.shape}, {self.filler!r}, {'object' if self.dtype.hasobject else repr(self.dtype.name)})"


def _sample(spec: TensorSpec, side: int, rank: int, plain: bool) -> Sample:
    """Unknown sizes are a batch of 1, `side`, and an image's 3 channels. Plain values are zeros and empty strings."""
    known = (None,) * rank if spec.shape is None else spec.shape
    is_one_image = len(known) == 3 and known[-1] == 3
    guesses = [side] * len(known)
    if known and not is_one_image:
        guesses[0] = 1
    if len(known) == 4:
        guesses[3] = min(side, 3)
    shape = tuple(guess if size is None else size for size, guess in zip(known, guesses))
    if spec.dtype.hasobject:
        return Sample(spec.dtype, shape, "" if plain else _TEXT)
    if plain or spec.dtype.kind == "b":
        return Sample(spec.dtype, shape, 0)
    if spec.dtype.kind != "f":
        return Sample(spec.dtype, shape, 1)
    return Sample(spec.dtype, shape, None if shape else 0.5)


def _ranks(inputs: Mapping[str, TensorSpec]) -> Iterator[dict[str, int]]:
    """For inputs of unknown rank: the same for all, and then mixtures. A flag is taken to be a scalar."""
    names = [name for name, spec in inputs.items() if spec.shape is None and spec.dtype.kind != "b"]
    alike = ([rank] * len(names) for rank in (0, 1, 2, 4, 3))
    mixed = (ranks for most in (1, 2, 3, 4) for ranks in product(range(most + 1), repeat=len(names)) if most in ranks)
    return (dict(zip(names, ranks)) for ranks in chain(alike, islice(mixed, _MOST_MIXTURES)))


def guesses(inputs: Mapping[str, TensorSpec], small: bool = False) -> Iterator[dict[str, Sample]]:
    """The likeliest first. Where an image comes with other tensors of unknown size, those may be empty state."""
    seen, is_image = set(), {name: (spec.shape or [0])[-1] in (1, 3) for name, spec in inputs.items()}
    sides = [(32, 32), *_SIDES] if small else _SIDES
    for ranks, plain, (side, other_side) in product(_ranks(inputs), (False, True), sides):
        guess = {
            name: _sample(spec, side if is_image[name] else other_side, ranks.get(name, 0), plain)
            for name, spec in inputs.items()
        }
        for variant in (guess | _structure(inputs, guess), guess):
            if tuple(variant.values()) not in seen:
                seen.add(tuple(variant.values()))
                yield variant


def _structure(inputs: Mapping[str, TensorSpec], guess: Mapping[str, Sample]) -> dict[str, Sample]:
    """For the inputs that are named as the row splits of a ragged tensor, or the indices and shape of a sparse one."""
    found = {}
    for name, sample in guess.items():
        match = re.fullmatch(r"(.+)[_/](\d+|dense_shape)", name)
        if match is None or sample.dtype.kind != "i" or len(sample.shape) != 1:
            continue
        base, part = match.groups()
        first = next((key for key in (base, f"{base}/0", f"{base}/indices") if key in guess and key != name), None)
        if first is None or not guess[first].shape:
            continue
        if part in ("2", "dense_shape") and guess[first].shape[1:] == sample.shape == inputs[name].shape:
            found[first] = guess[first]._replace(filler=0)
            found[name] = sample._replace(filler=1)
            found.pop(f"{base}_1", None)
        else:
            rows = sample.shape[0] - 1 if inputs[name].shape == sample.shape else 1
            found[name] = Sample(sample.dtype, (rows + 1,), (0, *[guess[first].shape[0]] * rows))
    return found


def _try(call: Call, feeds: Mapping[str, Any]) -> None:
    """Made-up values may keep a loop from ever ending."""
    watchdog = threading.Timer(_SECONDS_FOR_ONE, call.model.cancel)
    watchdog.start()
    try:
        call(feeds)
    finally:
        watchdog.cancel()


def find_samples(call: Call, given: Mapping[str, Any], small: bool = False) -> dict[str, Sample]:
    """Values for the inputs that are not given, on which the model runs."""
    missing, first_error = {name: spec for name, spec in call.inputs.items() if name not in given}, None
    if not missing:
        return {}
    end = time.monotonic() + _SECONDS_FOR_ALL
    for samples in guesses(missing, small):
        try:
            _try(call, {**given, **arrays_of(samples)})
            return samples
        except CancelledError:
            first_error = first_error or f"a call took over {_SECONDS_FOR_ONE} seconds"
        except (InvalidArgumentError, LimitError, MemoryError) as error:
            first_error = first_error or str(error)
        if time.monotonic() > end:
            break
    raise TailraceError(f"the model does not run on made-up inputs, so give real ones with --input ({first_error})")


def arrays_of(samples: Mapping[str, Sample]) -> dict[str, Array]:
    return {name: sample.array() for name, sample in samples.items()}
