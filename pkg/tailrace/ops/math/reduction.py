"""Ops that work along axes: reductions, scans, softmax and the losses built on it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._core.kernels.math import reduction as native
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.facts import like_first
from tailrace.ops.math import facts
from tailrace.ops.numeric import FLOAT, INTEGER, NUMBER, REAL, axis_index, compute, scalar_integer, widened


def _reduction(name: str, kinds: str, function: Callable[..., Any]) -> None:
    def kernel(*, keep_dims: bool = False) -> Kernel:
        return native.Reduce(name, keep_dims)

    rule = facts.multiplied_out if name == "Prod" else facts.reduced

    @op(name, outputs="bool" if kinds == "b" else "T", kernel=kernel, facts=rule)
    def run(x: Array, axes: Array, *, keep_dims: bool = False, Tidx: str = "int32") -> Array:
        chosen = tuple(axis_index(axis, x.ndim) for axis in widened(axes, INTEGER).ravel().tolist())
        if len(set(chosen)) < len(chosen):
            raise InvalidArgumentError(f"the axes {list(chosen)} hold one twice")
        return compute(lambda x: function(x, axis=chosen, keepdims=keep_dims), kinds, x)


def _limits(x: Array) -> tuple[Any, Any]:
    return (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if x.dtype.kind in INTEGER else (-np.inf, np.inf)


def _mean(x: Array, **options: Any) -> Any:
    """The mean of integers rounds toward zero."""
    total = np.sum(x, **options)
    count = x.size // max(total.size, 1)
    if x.dtype.kind not in INTEGER:
        return total / count
    divisor = total.dtype.type(max(count, 1))
    return (total - np.fmod(total, divisor)) // divisor


_reduction("Sum", NUMBER, lambda x, **options: np.sum(x, dtype=x.dtype, **options))
_reduction("Mean", NUMBER, _mean)
_reduction("Prod", NUMBER, np.prod)
_reduction("Max", REAL, lambda x, **options: np.max(x, initial=_limits(x)[0], **options))
_reduction("Min", REAL, lambda x, **options: np.min(x, initial=_limits(x)[1], **options))
_reduction("All", "b", np.all)
_reduction("Any", "b", np.any)
_reduction("EuclideanNorm", NUMBER, lambda x, **options: np.sqrt(np.sum(x * np.conj(x), **options)))


@op("L2Loss", kernel=lambda: native.Reduce("L2Loss", False))
def l2_loss(x: Array) -> Array:
    return compute(lambda x: np.sum(x * x) / 2, FLOAT, x)


def _position(name: str, function: Callable[..., Any], worst: float) -> None:
    def kernel(*, output_type: str = "int64") -> Kernel | None:
        return native.ArgExtreme(name, output_type == "int64") if output_type in ("int32", "int64") else None

    @op(f"Arg{name}", outputs="output_type", kernel=kernel, facts=facts.position)
    def run(x: Array, axis: Array, *, output_type: str = "int64", Tidx: str = "int32") -> Array:
        x = widened(x, REAL + "b")
        along = axis_index(scalar_integer(axis, "the axis"), x.ndim)
        if x.shape[along] == 0:
            raise InvalidArgumentError(f"the axis {along} is empty")
        positions = function(x, axis=along, keepdims=True)
        if x.dtype.kind == "f" and np.isnan(np.take_along_axis(x, positions, along)).any():  # NumPy lets NaN win
            positions = function(np.where(np.isnan(x), worst, x), axis=along, keepdims=True)
        return positions.squeeze(along).astype(numpy_dtype(output_type))


_position("Max", np.argmax, -np.inf)
_position("Min", np.argmin, np.inf)


def _scan(name: str, kinds: str, combine: np.ufunc, combiner: str | None) -> None:
    def kernel(*, exclusive: bool = False, reverse: bool = False) -> Kernel | None:
        return native.Scan(combiner, exclusive, reverse) if combiner else None

    @op(name, kernel=kernel, facts=like_first)
    def run(x: Array, axis: Array, *, exclusive: bool = False, reverse: bool = False, Tidx: str = "int32") -> Array:
        along = axis_index(scalar_integer(axis, "the axis"), x.ndim)
        order = slice(None, None, -1 if reverse else 1)
        totals = combine.accumulate(np.moveaxis(widened(x, kinds), along, 0)[order])
        if exclusive:
            totals = np.concatenate([np.full_like(totals[:1], combine.identity), totals[:-1]])
        return np.moveaxis(totals[order], 0, along).astype(x.dtype)


_scan("Cumsum", NUMBER, np.add, "Sum")
_scan("Cumprod", NUMBER, np.multiply, "Prod")
_scan("CumulativeLogsumexp", FLOAT, np.logaddexp, None)


def _both_softmaxes(logits: Array) -> tuple[Array, Array]:
    """The shares and their logarithms."""
    logs = logits - logits.max(axis=-1, keepdims=True, initial=-np.inf)
    shares = np.exp(logs)
    totals = shares.sum(axis=-1, keepdims=True)
    shares *= 1 / totals
    logs -= np.log(totals)
    return shares, logs


@op("Softmax", kernel=lambda: native.Softmax(False), facts=like_first)
def softmax(logits: Array) -> Array:
    return compute(lambda x: _both_softmaxes(x)[0], FLOAT, logits)


@op("LogSoftmax", kernel=lambda: native.Softmax(True), facts=like_first)
def log_softmax(logits: Array) -> Array:
    return compute(lambda x: _both_softmaxes(x)[1], FLOAT, logits)


@op("SoftmaxCrossEntropyWithLogits", outputs="loss:T backprop:T")
def softmax_cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    scores, wanted = np.broadcast_arrays(widened(logits, FLOAT), widened(labels, FLOAT))
    if scores.ndim != 2:
        raise InvalidArgumentError("the logits and labels must broadcast to a matrix")
    gradient, logs = _both_softmaxes(scores)
    gradient -= wanted
    logs *= wanted
    return (0 - logs.sum(axis=1)).astype(logits.dtype), gradient.astype(logits.dtype, copy=False)


@op("SparseSoftmaxCrossEntropyWithLogits", outputs="loss:T backprop:T")
def sparse_softmax_cross_entropy(logits: Array, labels: Array, *, Tlabels: str = "int64") -> tuple[Array, Array]:
    if logits.ndim != 2 or widened(labels, INTEGER).shape != logits.shape[:1]:
        raise InvalidArgumentError("the logits must be a matrix, and the labels a vector with one for each row")
    rows, classes = logits.shape
    if classes == 0:
        raise InvalidArgumentError("there must be at least one class")
    outside = labels[(labels < 0) | (labels >= classes)]
    if outside.size:
        raise InvalidArgumentError(f"the label {outside[0]} is outside [0, {classes})")
    gradient, logs = _both_softmaxes(widened(logits, FLOAT))
    gradient[np.arange(rows), labels] -= 1
    return (-logs[np.arange(rows), labels]).astype(logits.dtype), gradient.astype(logits.dtype, copy=False)
