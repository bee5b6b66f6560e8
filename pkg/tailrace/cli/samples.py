"""Made-up inputs, for a model whose owner has none at hand."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from tailrace.cli.call import Call
from tailrace.dtypes import Array, DType, TensorSpec, dtype_name
from tailrace.errors import InvalidArgumentError, LimitError, TailraceError

_TEXT = "the quick brown fox jumps over the lazy dog"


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
    guesses = [1 if axis == 0 else min(side, 3) if axis == 3 == len(known) - 1 else side for axis in range(len(known))]
    shape = tuple(guess if size is None else size for size, guess in zip(known, guesses))
    if spec.dtype.hasobject:
        return Sample(spec.dtype, shape, "" if plain else _TEXT)
    return Sample(
        spec.dtype, shape, 0 if plain or spec.dtype.kind == "b" else None if shape and spec.dtype.kind == "f" else 1
    )


def guesses(inputs: Mapping[str, TensorSpec]) -> Iterator[dict[str, Sample]]:
    """The likeliest first. Where an image comes with other tensors of unknown size, those may be empty state."""
    seen = []
    for plain in (False, True):
        for rank in (0, 1, 2, 4, 3):
            for side, later_side in ((224, 224), (224, 1), (32, 32), (1, 1)):
                is_image = {name: (spec.shape or [0])[-1] in (1, 3) for name, spec in inputs.items()}
                guess = {
                    name: _sample(spec, side if is_image[name] else later_side, rank, plain)
                    for name, spec in inputs.items()
                }
                if guess not in seen:
                    seen.append(guess)
                    yield guess


def find_samples(call: Call, given: Mapping[str, Any]) -> dict[str, Sample]:
    """Values for the inputs that are not given, on which the model runs."""
    missing, first_error = {name: spec for name, spec in call.inputs.items() if name not in given}, None
    if not missing:
        return {}
    for samples in guesses(missing):
        with suppress(MemoryError):
            try:
                call({**given, **arrays_of(samples)})
                return samples
            except (InvalidArgumentError, LimitError) as error:
                first_error = first_error or error
    raise TailraceError(f"the model does not run on made-up inputs, so give real ones with --input ({first_error})")


def arrays_of(samples: Mapping[str, Sample]) -> dict[str, Array]:
    return {name: sample.array() for name, sample in samples.items()}
