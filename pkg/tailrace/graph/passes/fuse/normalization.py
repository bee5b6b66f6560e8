"""Makes one step of layer, RMS, group and instance normalisation, however an exporter spells them.

The first rules find the normalisation itself, and leave its gain and offset as plain nodes. Later ones take those in.
"""

from collections.abc import Sequence
from math import nan
from typing import Any

import numpy as np

from tailrace.dtypes import Array, PartialShape
from tailrace.graph.facts import facts_of, known_shape
from tailrace.graph.ir import DEAD, Node, Value
from tailrace.graph.passes.patterns import (
    Found,
    Pattern,
    anything,
    exactly,
    floats,
    integers_of,
    is_close,
    op,
    scalar,
    scalar_of,
    weight,
)
from tailrace.graph.passes.rewriting import Rewrite, Rules
from tailrace.ops import sizes
from tailrace.ops.nn.normalization import NORMALIZATION, Normalization

RULES = Rules()
_MOST_AXES = 8
_X = floats("x")


def _mean(inner: Pattern, name: str) -> Pattern:
    total = op("Sum", inner, shared=True)
    return op("Mean", inner, name=name, shared=True) | op("RealDiv Mul", total, name=name, shared=True)


def _centred(name: str) -> Pattern:
    return op("Sub", _X, _mean(_X, name), shared=True)


def _squared(inner: Pattern) -> Pattern:
    return op("Square", inner) | op("Pow", inner, exactly(2)) | inner * inner


_SQUARES = op("SquaredDifference", _X, _mean(_X, "centre")) | _squared(_centred("centre")) | _squared(_X)
_SPREAD = _mean(_SQUARES, "variance") + scalar("epsilon")
_DEVIATION = op("Sqrt", _SPREAD) | op("Pow", _SPREAD, exactly(0.5))
_INVERSE = (
    op("Rsqrt", _SPREAD, shared=True)
    | op("Pow", _SPREAD, exactly(-0.5))
    | op("Reciprocal Inv", _DEVIATION)
    | exactly(1) / _DEVIATION
)
_GAIN = floats("gain")
_FACTOR = _INVERSE | op("Mul", _INVERSE, _GAIN, shared=True) | op("RealDiv", _GAIN, _DEVIATION, shared=True)
_NUMERATOR = _centred("mean") | _X
_SHIFT = (floats("offset") - _mean(_X, "mean") * anything("factor")) | -_mean(_X, "mean") * anything("factor")
_NORMALIZED = op(NORMALIZATION, name="source")
_RESHAPED = _NORMALIZED | op("Reshape", _NORMALIZED, name="reshape")


def _read_mean(mean: Node) -> tuple[Node, float | None]:
    """Its reduction, and for a Sum the number that divides it, or NaN if there is none."""
    if mean.op == "Mean":
        return mean, None
    total, other = mean.inputs[::-1] if mean.inputs[0].is_constant else mean.inputs
    number = scalar_of(other)
    if total.node is None or total.node.op != "Sum" or not number:
        return mean, nan
    return total.node, number if mean.op == "RealDiv" else 1 / number


def _averaged_axes(mean: Node, shape: PartialShape) -> tuple[int, ...] | None:
    """Of a mean that keeps the rank. They are sorted, and negative if the rank is known."""
    reduction, divisor = _read_mean(mean)
    listed = integers_of(reduction.inputs[1])
    if listed is None or np.ndim(listed) > 1 or not reduction.attrs.get("keep_dims"):
        return None
    axes = np.ravel(listed).tolist()
    if shape is None:
        return tuple(axes) if len(axes) == 1 and divisor is None else None
    if not all(-len(shape) <= axis < len(shape) for axis in axes):
        return None
    axes = sorted(axis % len(shape) - len(shape) for axis in axes)
    count = sizes.product(shape[axis] for axis in axes)
    if divisor is not None and not (isinstance(count, int) and is_close(count, divisor)):
        return None
    return tuple(axes) if len(set(axes)) == len(axes) else None


def _pixel_axes(axes: Sequence[int]) -> list[int]:
    """Those of these negative axes that do not end the tensor."""
    return [axis for place, axis in enumerate(axes) if axis != place - len(axes)]


def _suits_kernel(axes: Sequence[int], rank: int) -> bool:
    """The axes end the tensor, or lie in one run before that, or both. The batch makes too short a run for both."""
    pixels = _pixel_axes(axes)
    if not pixels:
        return 0 < len(axes) <= _MOST_AXES
    is_one_run = pixels[-1] - pixels[0] == len(pixels) - 1
    return is_one_run and len(axes) <= _MOST_AXES and (len(pixels) == len(axes) or pixels != [-rank])


def _normalize(
    build: Rewrite,
    x: Value,
    variance: Node,
    epsilon: float,
    centre: Node | None = None,
    mean: Node | None = None,
    gain: Value | None = None,
    offset: Value | None = None,
) -> Value | None:
    shape = known_shape(x)
    axes, *others = {_averaged_axes(each, shape) for each in (variance, centre, mean) if each is not None}
    if others or axes is None or (mean is not None and centre is None):
        return None
    if shape is not None and not _suits_kernel(axes, len(shape)):
        return None
    y = build(NORMALIZATION, x, normalization=Normalization(axes, epsilon, centre is not None, mean is not None))
    y = y if gain is None else build("Mul", y, gain)
    return y if offset is None else build("AddV2", y, offset)


def _with_factor(build: Rewrite, factor: Value, found: Found) -> Value | None:
    """The factor is matched apart from the rest, since a pattern that occurs twice cannot name a number."""
    pattern = _INVERSE if "gain" in found else _FACTOR
    for more in pattern.match(factor, found, build.node):
        if (y := _normalize(build, **more)) is not None:
            return y
    return None


@RULES.match((_NUMERATOR | _centred("mean") * _GAIN) * anything("factor"))
def multiplied(build: Rewrite, factor: Value, **found: Any) -> Value | None:
    return _with_factor(build, factor, found) if factor.uses == 1 else None


@RULES.match((_NUMERATOR | _NUMERATOR * _GAIN) / _DEVIATION)
def divided(build: Rewrite, **found: Any) -> Value | None:
    return _normalize(build, **found)


@RULES.match(_X * anything("factor") + _SHIFT)
def multiplied_out(build: Rewrite, factor: Value, **found: Any) -> Value | None:
    """As `tf.nn.batch_normalization` writes it."""
    return _with_factor(build, factor, found)


def _is_filled(value: Value, number: float, length: sizes.Size) -> bool:
    if facts_of(value).shape != (length,):
        return False
    if value.is_constant:
        return bool((value.array == number).all())
    return value.node is not None and value.node.op == "Fill" and scalar_of(value.node.inputs[1]) == number


@RULES.match(op("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", _X, floats("scale"), floats("offset")))
def normalized_as_batch(build: Rewrite, x: Value, scale: Value, offset: Value) -> Sequence[Value] | None:
    """Keras 2 makes each row a channel of a single image, and takes the statistics of that batch."""
    attrs, others, shape = build.node.attrs, build.node.outputs[1:], facts_of(x).shape
    if not attrs["is_training"] or attrs["data_format"] != "NCHW" or any(output.uses for output in others):
        return None
    if shape is None or len(shape) != 4 or shape[0] != 1:
        return None
    if not _is_filled(scale, 1, shape[1]) or not _is_filled(offset, 0, shape[1]):
        return None
    y = build(NORMALIZATION, x, normalization=Normalization((-2, -1), attrs["epsilon"]))
    return [y, *[DEAD] * len(others)]


@RULES.match(op("Reshape", op(NORMALIZATION, op("Reshape", _X, name="reshape", shared=True), name="source")))
def normalize_unflattened(build: Rewrite, x: Value, reshape: Node, source: Node) -> Value | None:
    normalization: Normalization = source.attrs["normalization"]
    given, flat = facts_of(x).shape, facts_of(reshape.outputs[0]).shape
    if given is None or flat is None or given != facts_of(build.node.outputs[0]).shape:
        return None
    if _pixel_axes(normalization.axes):
        return None
    length = sizes.product(flat[axis] for axis in normalization.axes)
    for count in range(1, min(len(given), _MOST_AXES) + 1):
        if sizes.equal(sizes.product(given[-count:]), length):
            return build.again(source, x, normalization=normalization._replace(axes=tuple(range(-count, 0))))
    return None


def _repeating(value: Value, shape: PartialShape) -> tuple[Array, int] | None:
    """A constant that leaves that shape as it is, as a vector that repeats and the run of each element."""
    if shape is None or len(value.shape) > len(shape):
        return None
    varying = [axis for axis in range(-len(value.shape), 0) if value.shape[axis] != 1]
    if not varying:
        return value.array.ravel(), 1
    if any(value.shape[axis] != shape[axis] for axis in range(varying[0], varying[-1] + 1)):
        return None
    run = sizes.product(shape[axis] for axis in range(varying[-1] + 1, 0))
    return (value.array.ravel(), run) if isinstance(run, int) and run else None


def _is_same_for_pixels(source: Node, period: int) -> bool:
    """Whether a vector with this period is the same in each pixel, which the kernel needs if there are any."""
    pixels = _pixel_axes(source.attrs["normalization"].axes)
    shape = known_shape(source.inputs[0])
    if not pixels or period == 1:
        return True
    channels = None if shape is None else sizes.product(shape[axis] for axis in range(pixels[-1] + 1, 0))
    return isinstance(channels, int) and channels % period == 0


def _take_in(build: Rewrite, source: Node, reshape: Node | None, value: Value, role: str) -> Value | None:
    normalization: Normalization = source.attrs["normalization"]
    found = _repeating(value, known_shape((reshape or source).outputs[0]))
    if found is None or normalization.offsets is not None or getattr(normalization, role) is not None:
        return None
    vector, run = found
    if normalization.gains is not None and normalization.gains.size > 1:
        if vector.size > 1 and (vector.size, run) != (normalization.gains.size, normalization.run):
            return None
        run = normalization.run
    if not _is_same_for_pixels(source, vector.size * run):
        return None
    changes: dict[str, Any] = {role: vector, "run": run}
    y = build.again(source, *source.inputs, normalization=normalization._replace(**changes))
    return y if reshape is None else build.again(reshape, y, reshape.inputs[1])


@RULES.match(_RESHAPED * weight("gain"))
def take_gain(build: Rewrite, source: Node, gain: Value, reshape: Node | None = None) -> Value | None:
    return _take_in(build, source, reshape, gain, "gains")


@RULES.match(_RESHAPED + weight("offset"))
def take_offset(build: Rewrite, source: Node, offset: Value, reshape: Node | None = None) -> Value | None:
    return _take_in(build, source, reshape, offset, "offsets")
