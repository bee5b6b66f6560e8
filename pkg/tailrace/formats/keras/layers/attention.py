"""Attention layers. Each comes down to scores, a mask, a softmax, and a product with the values."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import Length, cast, expand, reshape, size_of, transpose, where, with_sizes
from tailrace.formats.keras.table import Call, Masked, layer

Results = list[Tensor | Masked]


def _sizes(x: Tensor, axes: Sequence[int]) -> list[Length]:
    return [size_of(x, axis) for axis in axes]


def _product(sizes: Sequence[Length]) -> Length:
    return reduce(lambda left, right: left * right, sizes)


def _all_of(masks: Sequence[Tensor | None]) -> Tensor | None:
    present = [cast(mask, "bool") for mask in masks if mask is not None]
    return reduce(lambda left, right: left.graph.op("LogicalAnd", left, right), present) if present else None


def _expanded(mask: Tensor | None, axis: int) -> Tensor | None:
    return None if mask is None else expand(mask, axis)


def _distances(call: Call, queries: Length, keys: Length) -> Tensor:
    """[queries, keys]: how far each key lies before each query."""
    rows, columns = (call.op("Range", 0, count, 1, Tidx="int32") for count in (queries, keys))
    return expand(rows, 1) - expand(columns, 0)


def _softmax(call: Call, scores: Tensor, mask: Tensor | None, *, adds: bool, zeroes: bool) -> Tensor:
    """A masked score is made very low: Keras 2 `adds` to it. A row without any key is uniform, unless it `zeroes`."""
    if mask is None:
        return call.op("Softmax", scores)
    lowest = -65504.0 if scores.dtype == "float16" else -1e9
    if adds:
        return call.op("Softmax", scores + (1 - cast(mask, call.dtype)) * lowest)
    mask = cast(mask, "bool")
    weights = call.op("Softmax", where(mask, scores, lowest))
    return where(mask, weights, 0) if zeroes else weights


def _refuse_dropout(training: bool | None, dropout: float) -> None:
    if training and dropout:
        raise ValueError("it is called with training=True, and dropout of attention scores is not supported")


def _summed_tanh(call: Call, query: Tensor, key: Tensor, inner: Tensor | None, outer: Tensor | None) -> Tensor:
    """Bahdanau's scores, with a scale within the tanh or around it."""
    pairs = expand(query, -2) + expand(key, -3)
    terms = call.op("Tanh", pairs if inner is None else pairs * inner)
    return call.op("Sum", terms if outer is None else terms * outer, -1)


@layer("Attention", "AdditiveAttention")
def attention(
    call: Call,
    inputs: Sequence[Tensor],
    mask: Sequence[Tensor | None] | None = None,
    training: bool | None = None,
    return_attention_scores: bool = False,
    use_causal_mask: bool = False,
    *,
    use_scale: bool = False,
    score_mode: str = "dot",
    causal: bool = False,
    dropout: float = 0.0,
) -> Results:
    _refuse_dropout(training, dropout)
    if len(inputs) not in (2, 3):
        raise ValueError(f"it takes a query, a value and perhaps a key, but is given {len(inputs)} inputs")
    query, value, key = inputs[0], inputs[1], inputs[-1]
    query_mask, value_mask = mask[:2] if mask else (None, None)
    is_additive = call.spec.kind == "AdditiveAttention"
    scale = call.weight("scale", (query.length(-1),) if is_additive else ()) if use_scale else None
    if is_additive:
        scores = _summed_tanh(call, query, key, None, scale)
    elif score_mode == "concat":
        scores = _summed_tanh(call, query, key, scale, None) * call.weight("concat_score_weight", ())
    elif score_mode == "dot":
        scores = call.op("BatchMatMulV2", query, key, adj_y=True)
        scores = scores if scale is None else scores * scale
    else:
        raise ValueError(f"its score_mode {score_mode!r} is not known")

    masks = [_expanded(value_mask, -2)]
    if causal or use_causal_mask:
        masks.append(call.op("GreaterEqual", _distances(call, size_of(query, -2), size_of(key, -2)), 0))
    weights = _softmax(call, scores, _all_of(masks), adds=call.is_keras_2, zeroes=call.version >= (3, 16))
    output = call.op("BatchMatMulV2", weights, value)
    if query_mask is not None:
        output = where(expand(cast(query_mask, "bool"), -1), output, 0)
    return [Masked(output, query_mask), weights] if return_attention_scores else [Masked(output, query_mask)]


def _project(call: Call, name: str, x: Tensor, taken: int, made: Sequence[int], use_bias: bool) -> Tensor:
    """A dense layer from the last `taken` axes to those that are `made`, as one product of matrices."""
    part = call.part(f"{name}_dense", f"_{name}_dense")
    kept = _sizes(x, range(x.rank - taken))
    kernel = part.weight("kernel", (*(x.length(axis) for axis in range(-taken, 0)), *made))
    if taken > 1:
        x = with_sizes(x, [*kept, _product(_sizes(x, range(-taken, 0)))])
    y = call.op("BatchMatMulV2", cast(x, call.dtype), reshape(kernel, [-1, math.prod(made)]))
    if use_bias:
        y = call.op("BiasAdd", y, reshape(part.weight("bias", tuple(made)), [-1]))
    return with_sizes(y, [*kept, *made])


def _attend(
    call: Call, heads: Sequence[Tensor], axes: Sequence[int], mask: Tensor | None, *, adds: bool, zeroes: bool
) -> tuple[Tensor, Tensor]:
    """The attended values and the weights, of a query, key and value of [..., heads, width].

    The `axes` that are attended over move to the end and become one. All others are batch axes.
    """
    rank = heads[0].rank
    batch_axes = [axis for axis in range(rank - 1) if axis not in axes]
    order = [*batch_axes, *axes, rank - 1]
    batch, queries, keys = _sizes(heads[0], batch_axes), _sizes(heads[0], axes), _sizes(heads[1], axes)
    query, key, value = (transpose(x, order) for x in heads)
    while mask is not None and mask.rank < len(batch) + 2 * len(axes):
        mask = expand(mask, max(-2 * len(axes) - 1, -mask.rank - 1))
    if len(axes) > 1:
        query = with_sizes(query, [*batch, _product(queries), size_of(query, -1)])
        key, value = (with_sizes(x, [*batch, _product(keys), size_of(x, -1)]) for x in (key, value))
        if mask is not None:
            outer = _sizes(mask, range(len(batch)))
            mask = call.op("BroadcastTo", mask, [*outer, *queries, *keys])
            mask = with_sizes(mask, [*outer, _product(queries), _product(keys)])

    scores = call.op("BatchMatMulV2", query, key, adj_y=True) * (1 / math.sqrt(query.length(-1) or 1))
    weights = _softmax(call, scores, mask, adds=adds, zeroes=zeroes)
    output = call.op("BatchMatMulV2", weights, value)

    if len(axes) > 1:
        output = with_sizes(output, [*batch, *queries, size_of(value, -1)])
        weights = with_sizes(weights, [*batch, *queries, *keys])
    return transpose(output, np.argsort(order).tolist()), weights


def _as_list(value: int | Sequence[int]) -> list[int]:
    return [value] if isinstance(value, int) else list(value)


@layer(
    "MultiHeadAttention",
    "GroupedQueryAttention",
    "GroupQueryAttention",
    ignores="query_shape key_shape value_shape flash_attention",
)
def multi_head(
    call: Call,
    query: Tensor,
    value: Tensor,
    key: Tensor | None = None,
    query_mask: Tensor | None = None,
    value_mask: Tensor | None = None,
    key_mask: Tensor | None = None,
    attention_mask: Any = None,
    return_attention_scores: bool = False,
    training: bool | None = None,
    use_causal_mask: bool = False,
    *,
    num_heads: int = 0,
    key_dim: int = 0,
    value_dim: int | None = None,
    num_query_heads: int = 0,  # this and the next two are the names in grouped-query attention
    num_key_value_heads: int = 0,
    head_dim: int = 0,
    use_bias: bool = True,
    use_gate: bool = False,
    output_shape: int | Sequence[int] | None = None,
    attention_axes: int | Sequence[int] | None = None,
    sliding_window: int | None = None,
    dropout: float = 0.0,
    softmax_robust_masking: bool = False,
) -> Results:
    _refuse_dropout(training, dropout)
    key = key or value
    heads, shared_heads = num_heads or num_query_heads, num_heads or num_key_value_heads
    key_dim = key_dim or head_dim
    value_dim = value_dim or key_dim

    masks = [
        _expanded(query_mask or call.mask_of(query), -1),
        _expanded(value_mask or call.mask_of(value), -2),
        _expanded(key_mask or (None if key is value else call.mask_of(key)), -2),
    ]
    if use_causal_mask or sliding_window is not None:
        distances = _distances(call, size_of(query, 1), size_of(value, 1))
        if use_causal_mask:
            masks.append(call.op("GreaterEqual", distances, 0))
        if sliding_window is not None:
            masks.append(call.op("Less", call.op("Abs", distances), sliding_window))
    mask = None if attention_mask is None else call.graph.tensor(attention_mask)
    if any(masks):
        mask = _all_of([*masks, mask])

    queries = _project(call, "query", query, 1, (heads, key_dim), use_bias)
    keys = _project(call, "key", key, 1, (shared_heads, key_dim), use_bias)
    gate = _project(call, "gate", query, 1, (heads, value_dim), use_bias) if use_gate else None
    values = _project(call, "value", value, 1, (shared_heads, value_dim), use_bias)
    if shared_heads != heads:
        groups = np.arange(heads, dtype=np.int32) // (heads // shared_heads)
        keys, values = (call.op("GatherV2", x, groups, 2, Tparams=call.dtype) for x in (keys, values))

    axes = _as_list(range(1, query.rank - 1) if attention_axes is None else attention_axes)
    # Keras 3 has a shorter way for the plain case, which leaves a row without any key uniform.
    is_plain = not dropout and not return_attention_scores and query.rank == 3
    output, weights = _attend(
        call,
        (queries, keys, values),
        [axis % queries.rank for axis in axes],
        mask,
        adds=call.is_keras_2 and not softmax_robust_masking,
        zeroes=not call.is_keras_2 and not is_plain,
    )
    if gate is not None:
        output = output * call.op("Sigmoid", gate)
    made = _as_list(output_shape or query.length(-1) or ())
    result = Masked(_project(call, "output", output, 2, made, use_bias), call.mask_of(query))
    return [result, weights] if return_attention_scores else [result]
