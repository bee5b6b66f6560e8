"""Ops that tell sequences apart: their edit distance, and their fingerprints."""

import math

import numpy as np

from tailrace._core.runtime.fingerprint import fingerprint_each
from tailrace._core.runtime.watch import poll_call
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.text.items import items_of, one_string


def _sequence_numbers(indices: Array, values: Array, shape: tuple[int, ...]) -> Array:
    """For each value, the flat place in the result of the sequence that it is in."""
    if indices.dtype.kind != "i" or values.ndim != 1 or indices.shape != (values.size, len(shape) + 1):
        raise InvalidArgumentError("each value must have one row of indices, as long as the shape")
    if ((indices[:, :-1] < 0) | (indices[:, :-1] >= shape)).any():
        raise InvalidArgumentError("an index is outside the shape")
    numbers = np.asarray(np.ravel_multi_index(tuple(indices[:, :-1].T), shape))
    if (np.diff(numbers) < 0).any():
        raise InvalidArgumentError("the indices are not in order")
    return numbers


def _levenshtein(guess: Array, guess_lengths: Array, truth: Array, truth_lengths: Array) -> Array:
    """Fills one row of all the tables at a time. Insertions run along a row, and so are a running minimum."""
    guess_starts, truth_starts = np.cumsum(guess_lengths) - guess_lengths, np.cumsum(truth_lengths) - truth_lengths
    distances = np.maximum(guess_lengths, truth_lengths)  # right where one of the two is empty
    classes = np.frexp(truth_lengths)[1] * (guess_lengths > 0)  # so that padding at most doubles a table
    for size_class in np.unique(classes[classes > 0]):
        pairs = np.flatnonzero(classes == size_class)
        columns = np.arange(truth_lengths[pairs].max() + 1)
        wanted = truth.take(truth_starts[pairs, None] + columns[:-1], mode="clip")
        costs = np.tile(columns, (len(pairs), 1))
        for step in range(guess_lengths[pairs].max()):
            poll_call()
            differs = wanted != guess[guess_starts[pairs] + step, None]
            costs[:, 1:] = np.minimum(costs[:, 1:] + 1, costs[:, :-1] + differs)
            costs[:, 0] = step + 1
            costs = np.minimum.accumulate(costs - columns, axis=1) + columns
            done = guess_lengths[pairs] == step + 1
            distances[pairs[done]] = costs[done, truth_lengths[pairs[done]]]
            pairs, wanted, costs = pairs[~done], wanted[~done], costs[~done]
    return np.asarray(distances)


@op("EditDistance", outputs="float32")
def edit_distance(
    guess_indices: Array,
    guess: Array,
    guess_shape: Array,
    truth_indices: Array,
    truth: Array,
    truth_shape: Array,
    *,
    normalize: bool = True,
) -> Array:
    if guess_shape.ndim != 1 or guess_shape.size < 2 or guess_shape.shape != truth_shape.shape:
        raise InvalidArgumentError("the hypothesis and the truth must have the same rank, of at least 2")
    shape = tuple(np.maximum(guess_shape, truth_shape)[:-1].tolist())
    guess_lengths = np.bincount(_sequence_numbers(guess_indices, guess, shape), minlength=math.prod(shape))
    truth_lengths = np.bincount(_sequence_numbers(truth_indices, truth, shape), minlength=math.prod(shape))
    distances = _levenshtein(guess, guess_lengths, truth, truth_lengths).astype(np.float32)
    if normalize:
        with np.errstate(divide="ignore"):
            np.divide(distances, truth_lengths.astype(np.float32), out=distances, where=distances > 0)
    return distances.reshape(shape)


def _fingerprints(items: list[bytes]) -> Array:
    return np.array(fingerprint_each(items), "<u8")


@op("Fingerprint", outputs="uint8")
def fingerprint(data: Array, method: Array) -> Array:
    if one_string(method, "the method") != b"farmhash64" or not data.ndim:
        raise InvalidArgumentError("the method must be 'farmhash64', and the data have at least one axis")
    rows = data.reshape(len(data), math.prod(data.shape[1:]))
    if data.dtype.hasobject:
        rows = _fingerprints(items_of(data)).reshape(rows.shape)
        if rows.shape[1] == 1:
            return rows.view(np.uint8)
    if not rows.size:
        return np.tile(_fingerprints([b""]).view(np.uint8), (len(rows), 1))
    whole_rows = np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}")
    return _fingerprints(whole_rows.ravel().tolist()).view(np.uint8).reshape(-1, 8)
