"""Connectionist temporal classification: the loss, and the search for the likeliest labels."""

from collections.abc import Callable

import numpy as np

from tailrace._core.kernels.nn.beam_search import BeamSearch
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import native_op, op
from tailrace.ops.numeric import require_float, require_rank


@native_op(
    "CTCBeamSearchDecoder",
    inputs=2,
    outputs="decoded_indices:int64*top_paths decoded_values:int64*top_paths decoded_shape:int64*top_paths "
    "log_probability:T",
)
def beam_search(*, beam_width: int, top_paths: int, merge_repeated: bool = True, T: str = "float32") -> BeamSearch:
    if not 1 <= top_paths <= beam_width < 2**31:
        raise InvalidArgumentError(f"top_paths is {top_paths}, but must be between 1 and the beam_width {beam_width}")
    return BeamSearch(beam_width, top_paths, merge_repeated)


def _arrivals(emitted: Array, states: Array, blank: int, merge: bool) -> Array:
    """For each time and state, the log probability of getting there, before that time's own emission."""
    stays = np.where((states == blank) | merge, 0, -np.inf)
    skips = np.where((states[2:] != blank) & ~(merge & (states[2:] == states[:-2])), 0, -np.inf)
    arrivals = np.full(emitted.shape, -np.inf)
    arrivals[0, :2] = 0
    for time in range(1, len(emitted)):
        before, now = arrivals[time - 1] + emitted[time - 1], arrivals[time]
        now[:] = before + stays
        now[1:] = np.logaddexp(now[1:], before[:-1])
        now[2:] = np.logaddexp(now[2:], before[:-2] + skips)
    return arrivals


def _sequence_loss(logits: Array, labels: Array, blank: int, merge: bool) -> tuple[float, Array]:
    """The forward-backward algorithm, over the labels with a blank around each. Gives the gradient too."""
    logs = logits - np.logaddexp.reduce(logits, 1, keepdims=True)
    states = np.full(2 * len(labels) + 1, blank)
    states[1::2] = labels
    emitted = logs[:, states]
    forward = _arrivals(emitted, states, blank, merge) + emitted
    backward = _arrivals(emitted[::-1, ::-1], states[::-1], blank, merge)[::-1, ::-1]
    total = np.logaddexp.reduce(forward[-1, -2:])
    gradient = np.exp(logs)
    if total > -np.inf:
        np.subtract.at(gradient.T, states, np.exp(forward + backward - total).T)
    return -total, gradient


def _loss(blank_is_last: bool) -> Callable[..., list[Array]]:
    def run(
        logits: Array,
        indices: Array,
        values: Array,
        lengths: Array,
        *,
        preprocess_collapse_repeated: bool = False,
        ctc_merge_repeated: bool = True,
        ignore_longer_outputs_than_inputs: bool = False,
        T: str = "float32",
    ) -> list[Array]:
        steps, batch, classes = require_rank(require_float(logits, "the logits"), 3, "the logits").shape
        if not steps or not classes or lengths.shape != (batch,) or ((lengths < 0) | (lengths > steps)).any():
            raise InvalidArgumentError(f"it needs classes, and a length of at most {steps} for each sequence")
        if indices.shape != (len(require_rank(values, 1, "the labels")), 2):
            raise InvalidArgumentError("each label needs a pair of indices")
        owners = indices[:, 0]
        if (np.diff(owners, prepend=0, append=batch - 1) < 0).any():
            raise InvalidArgumentError("the labels' indices must be in order, and within the batch")
        blank = classes - 1 if blank_is_last else 0
        losses, gradient = np.zeros(batch, logits.dtype), np.zeros_like(logits)
        for at, labels in enumerate(np.split(values, np.searchsorted(owners, np.arange(1, batch)))):
            length, stated = lengths[at], len(labels)
            if preprocess_collapse_repeated:
                labels = labels[np.diff(labels, prepend=-1) != 0]
            ended = labels >= classes - blank_is_last  # such labels may pad the end
            if (labels < 0).any() or (ended[:-1] & ~ended[1:]).any():
                raise InvalidArgumentError(f"the labels of sequence {at} are not all among the classes")
            labels = labels[~ended]
            if not length or (stated > length and ignore_longer_outputs_than_inputs):
                continue
            if len(labels) > length:
                raise InvalidArgumentError(f"sequence {at} has {len(labels)} labels, but only {length} steps")
            sequence = logits[:length, at].astype(np.float64)
            losses[at], gradient[:length, at] = _sequence_loss(sequence, labels, blank, ctc_merge_repeated)
        return [losses, gradient]

    return run


op("CTCLoss", outputs="loss:T gradient:T")(_loss(blank_is_last=True))
op("CTCLossV2", outputs="loss:float32 gradient:float32")(_loss(blank_is_last=False))
