"""The op that the passes make of attention: softmax(query key') value, with stages before and after the softmax."""

from typing import NamedTuple

from tailrace._core.kernels.nn.attention import Attend, StageKind
from tailrace.ops.definition import native_op

ATTENTION = "_Attention"
Order = tuple[int | None, ...] | None


class View(NamedTuple):
    """How a tensor is seen as a batch of matrices."""

    order: Order = (
        None  # the tensor's axis for each of the view's, or None for a new one. Without it, they are the same.
    )
    repeated_axis: int = 0  # of the batch, and negative. Each of its matrices is there `repeats` times in a row.
    repeats: int = 1
    broadcasts: bool = True  # against the other side of its product


class Stage(NamedTuple):
    """An elementwise op of the scores or the weights with a mask. simd/attention.h lists the kinds."""

    kind: StageKind
    mask: View = View()
    fill: float = 0.0


class Attention(NamedTuple):
    query: View  # as [..., queries, depth]
    key: View  # as [..., keys, depth]
    value: View  # as [..., keys, width]
    output: View  # as [..., queries, width]
    query_factor: float
    score_factor: float
    stages: tuple[Stage, ...]
    softmax_at: int  # the number of stages before it
    merges_heads: bool = False  # the output's first two axes become one


@native_op(ATTENTION, inputs=(3, None), outputs="float32")
def attend(*, attention: Attention) -> Attend:
    """The inputs are the query, the key, the value, and each stage's mask."""
    return Attend(attention)
