"""The attrs of a sliding window, checked once for convolution and pooling, and the window's taps in NumPy."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from tailrace._core.kernels.nn.window import fit
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.facts import Facts, NotKnownError, shaped
from tailrace.ops.sizes import Size

_LARGEST = 2**31 - 1
_ANY_LENGTH = 1 << 40  # stands in for one that is not known


class Window(NamedTuple):
    """Each tuple has one item a spatial axis."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[tuple[int, int], ...]
    same: bool


def is_channels_first(data_format: str) -> bool:
    if data_format not in ("NWC", "NHWC", "NDHWC", "NCW", "NCHW", "NCDHW"):
        raise InvalidArgumentError(f"the data_format {data_format!r} is not supported")
    return data_format[1] == "C"


def spatial(name: str, values: Sequence[Any], rank: int, channels_first: bool, neutral: Any = 1) -> tuple[Any, ...]:
    """The spatial items of an attr that has one for each axis. Those of the batch and channels must be `neutral`."""
    if len(values) != rank + 2:
        raise InvalidArgumentError(f"{name} must cover {rank + 2} axes, but is {list(values)}")
    if values[0] != neutral or values[1 if channels_first else -1] != neutral:
        raise InvalidArgumentError(f"{name} may not apply to the batch or the channels, but is {list(values)}")
    return tuple(values[2:] if channels_first else values[1:-1])


def window(
    rank: int,
    strides: Sequence[int],
    padding: str,
    *,
    sizes: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    explicit_paddings: Sequence[int] = (),
    channels_first: bool = False,
) -> Window:
    """Check a node's attrs, given for all `rank + 2` axes. A convolution takes its `sizes` from the filter later."""

    def positive(name: str, values: Sequence[int] | None) -> tuple[int, ...]:
        picked = (1,) * rank if values is None else spatial(name, values, rank, channels_first)
        if not all(isinstance(value, int) and 0 < value <= _LARGEST for value in picked):
            raise InvalidArgumentError(f"{name} must be positive, but is {values}")
        return picked

    if padding not in ("SAME", "VALID", "EXPLICIT"):
        raise InvalidArgumentError(f"padding must be SAME, VALID or EXPLICIT, but is {padding!r}")
    pads = ((0, 0),) * rank
    if padding == "EXPLICIT":
        if len(explicit_paddings) % 2 or not all(0 <= pad <= _LARGEST for pad in explicit_paddings):
            raise InvalidArgumentError(f"explicit_paddings must be pairs of sizes, but is {list(explicit_paddings)}")
        pairs = list(zip(explicit_paddings[::2], explicit_paddings[1::2]))
        pads = spatial("explicit_paddings", pairs, rank, channels_first, (0, 0))
    elif len(explicit_paddings):
        raise InvalidArgumentError(f"explicit_paddings is given, but padding is {padding}")
    return Window(
        positive("ksize", sizes),
        positive("strides", strides),
        positive("dilations", dilations),
        pads,
        padding == "SAME",
    )


def output_sizes(window: Window, dims: Sequence[int]) -> tuple[int, ...]:
    return tuple(output for _, _, output in fit(window, dims))


def output_facts(window: Window, x: Facts, channels_first: bool, channels: Size = None) -> Facts:
    """Without `channels`, the output has those of the input."""
    rank = len(window.strides)
    dims = [None] * (rank + 2) if x.shape is None else x.dims
    lengths = dims[2:] if channels_first else dims[1:-1]
    if channels is None:
        channels = dims[1 if channels_first else -1]
    if len(lengths) != rank:
        raise NotKnownError
    fitted = output_sizes(window, [length if isinstance(length, int) else _ANY_LENGTH for length in lengths])
    outputs: list[Size] = []
    for length, stride, output in zip(lengths, window.strides, fitted):
        if isinstance(length, int):
            outputs.append(output)
        else:
            outputs.append(length if stride == 1 and output == _ANY_LENGTH else None)
    return shaped(dims[0], channels, *outputs) if channels_first else shaped(dims[0], *outputs, channels)


def tap_slices(window: Window, dims: Sequence[int]) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...]]]:
    """Each position in the window, with the slices that pick its input for every output from the padded axes."""
    outputs = output_sizes(window, dims)
    for tap in product(*map(range, window.sizes)):
        axes = zip(tap, window.dilations, window.strides, outputs)
        yield tap, tuple(slice(at * gap, at * gap + count * stride, stride) for at, gap, stride, count in axes)


def taps(x: Array, window: Window, fill: Any = 0) -> Iterator[tuple[tuple[int, ...], Array]]:
    """Each position in the window, with what it sees of channels-last `x`, as [batch, *outputs, channels]."""
    pads = [(before, after) for before, after, _ in fit(window, x.shape[1:-1])]
    padded = np.pad(x, [(0, 0), *pads, (0, 0)], constant_values=fill)
    for tap, slices in tap_slices(window, x.shape[1:-1]):
        yield tap, padded[(slice(None), *slices)]
