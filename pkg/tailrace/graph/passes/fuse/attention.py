"""Makes one step of attention: a product, stages that scale and mask its scores, a softmax, and a second product.

The stages are too varied for one pattern, so a walk goes back from the second product until it meets the first.
Every value on its way has no other use. heads.py reads the products.
"""

from collections.abc import Iterator
from math import isfinite
from typing import NamedTuple

import numpy as np

from tailrace._core.kernels.nn.attention import STAGE_LIMIT, StageKind
from tailrace.graph.facts import facts_of, known_shape
from tailrace.graph.ir import Node, Value, constant
from tailrace.graph.passes.fuse.heads import Operand, Scoring, read_scoring, read_summing, where_it_lies
from tailrace.graph.passes.patterns import PRODUCTS, is_product, op, permutation, producer, scalar_of
from tailrace.graph.passes.rewriting import Rewrite, Rules
from tailrace.ops import sizes
from tailrace.ops.nn.attention import ATTENTION, Attention, Order, Stage, View
from tailrace.ops.sizes import Size

RULES = Rules()
_KINDS = {
    "Add": StageKind.ADD,
    "AddV2": StageKind.ADD,
    "Sub": StageKind.SUBTRACT,
    "Mul": StageKind.MULTIPLY,
    "RealDiv": StageKind.DIVIDE,
}
_ON_THE_WAY = PRODUCTS | {*_KINDS, "Reshape", "SelectV2", "Softmax", "Tanh"}
_LONGEST_WAY = STAGE_LIMIT + 4
_NEGLIGIBLE = 1e-8  # a term that changes no weight by more than a fraction of its last bit
_ATTENDED = op(ATTENTION, name="source")


class _Link(NamedTuple):
    """A node between the products, and which of its inputs has the scores."""

    node: Node
    position: int


class _Masked(NamedTuple):
    kind: StageKind
    mask: Value
    fill: float = 0.0


def _score_positions(node: Node) -> list[int]:
    if node.op == "SelectV2":
        return [position for position in (1, 2) if scalar_of(node.inputs[3 - position]) is not None]
    return [0, 1] if node.op in ("Add", "AddV2", "Mul") else [0]


def _ways_back(value: Value, root: Node, later: tuple[_Link, ...] = ()) -> Iterator[tuple[Node, tuple[_Link, ...]]]:
    """Each product from which the value comes through exactly one softmax, with the nodes in between."""
    node = producer(value, _ON_THE_WAY, root, shared=False)
    if node is None or value.dtype != "float32" or len(later) > _LONGEST_WAY:
        return
    has_softmax = any(link.node.op == "Softmax" for link in later)
    if node.op in PRODUCTS:
        if has_softmax and is_product(node):
            yield node, later
    elif not (has_softmax and node.op == "Softmax"):
        for position in _score_positions(node):
            yield from _ways_back(node.inputs[position], root, (_Link(node, position), *later))


def _without_repeats(mask: Value, scores: Value) -> Value:
    """A constant mask, cut to length 1 along the axes where it repeats what the scores' own length lets broadcast."""
    shape = known_shape(scores)
    if not mask.is_constant or shape is None or len(mask.shape) > len(shape):
        return mask
    array = mask.array
    for axis in range(-array.ndim, -1):
        if array.shape[axis] == shape[axis] and array.shape[axis] > 1 and (array == array.take([0], axis)).all():
            array = array.take([0], axis)
    return mask if array.shape == mask.shape else constant(array)


def _read_stage(link: _Link) -> _Masked:
    node, position = link
    if node.op == "Tanh":
        return _Masked(StageKind.TANH, constant(np.ones((), np.float32)))
    if node.op == "SelectV2":
        kind = StageKind.KEEP if position == 1 else StageKind.DROP
        return _Masked(
            kind, _without_repeats(node.inputs[0], node.inputs[position]), float(node.inputs[3 - position].array)
        )
    return _Masked(_KINDS[node.op], _without_repeats(node.inputs[1 - position], node.inputs[position]))


def _factor_of(stage: _Masked) -> float | None:
    number = scalar_of(stage.mask)
    if number is None or not isfinite(number) or not 1e-6 < abs(number) < 1e6:
        return None
    return {StageKind.MULTIPLY: number, StageKind.DIVIDE: 1 / number}.get(stage.kind)


def _is_negligible(stage: _Masked) -> bool:
    number = scalar_of(stage.mask)
    return stage.kind == StageKind.ADD and number is not None and abs(number) <= _NEGLIGIBLE


def _read_stages(links: tuple[_Link, ...]) -> tuple[float, list[_Masked], list[_Masked]]:
    """The scores' factor, and the stages before and after the softmax."""
    links = tuple(link for link in links if link.node.op != "Reshape")
    middle = [link.node.op for link in links].index("Softmax")
    early, late = (list(map(_read_stage, part)) for part in (links[:middle], links[middle + 1 :]))
    factor = 1.0
    while early and (first := _factor_of(early[0])) is not None and 1e-6 < abs(factor * first) < 1e6:
        factor *= first
        del early[0]
    if early and _is_negligible(early[-1]):
        del early[-1]
    return factor, early, late


def _mask_view(mask: Value, layout: Order) -> View | None:
    """A mask broadcasts against the scores, so it is seen in their order."""
    if layout is None:
        return View()
    shape = known_shape(mask)
    lacking = -1 if shape is None else len(layout) - layout.count(None) - len(shape)
    if lacking < 0:
        return None
    return View(tuple(None if axis is None or axis < lacking else axis - lacking for axis in layout))


def _is_merged(wide: tuple[Size, ...] | None, narrow: tuple[Size, ...] | None) -> bool:
    """Whether a reshape between these only joins or parts the batch and the heads. The third size then follows."""
    if wide is None or narrow is None or (len(wide), len(narrow)) != (4, 3):
        return False
    return sizes.equal(sizes.product(wide[:2]), narrow[0]) and sizes.equal(wide[3], narrow[2])


def _with_heads_apart(operands: list[Operand], links: tuple[_Link, ...], root: Node) -> list[Operand] | None:
    """BART and its kin join the batch and the heads in one axis, and part them again to add a mask."""
    sources = []
    for operand in operands:
        node = producer(operand.value, frozenset(("Reshape",)), root, shared=True)
        if node is None or not _is_merged(facts_of(node.inputs[0]).shape, facts_of(operand.value).shape):
            return None
        if operand.view.order is not None:
            return None
        sources.append(node.inputs[0])
    if len({facts_of(source).shape[:2] for source in sources}) > 1:  # type: ignore[index]
        return None
    batch, heads, queries, _ = facts_of(sources[0]).dims
    rows = (queries, facts_of(operands[0].value).dims[1])
    columns = (facts_of(sources[1]).dims[2], facts_of(operands[1].value).dims[1])
    rank = 3
    for node, position in links:
        if node.op == "Reshape":
            shape = facts_of(node.outputs[0]).shape or (None, None)
            rank = len(shape)
            if shape[:-2] not in ((batch, heads), (sizes.product((batch, heads)),)):
                return None
            if shape[-2] not in rows or shape[-1] not in columns:
                return None
        elif rank == 3:  # a mask may not tell the joined matrices apart
            masks = [known_shape(value) for place, value in enumerate(node.inputs) if place != position]
            if any(shape is None or shape[:-2] not in ((), (1,)) for shape in masks):
                return None
    return [operand._replace(value=source) for operand, source in zip(operands, sources)] if rank == 3 else None


def _attend(build: Rewrite, position: int, scoring: Scoring, links: tuple[_Link, ...]) -> Value | None:
    root = build.node
    summing = read_summing(root, position, scoring.layout)
    if summing is None:
        return None
    operands, output = [scoring.query, scoring.key, summing[0]], summing[1]
    if any(operand.value.dtype != "float32" for operand in operands) or operands[2].value.is_constant:
        return None
    apart = _with_heads_apart(operands, links, root) if scoring.layout is output.order is None else None
    if apart is None and any(link.node.op == "Reshape" for link in links):
        return None
    query, key, value = (where_it_lies(operand, root, place < 2) for place, operand in enumerate(apart or operands))

    factor, early, late = _read_stages(links)
    stages: list[Stage] = []
    for kind, mask, fill in early + late:
        view = _mask_view(mask, scoring.layout)
        if view is None or len(stages) == STAGE_LIMIT:
            return None
        stages.append(Stage(kind, view, fill))
    views = (query.view, key.view, value.view, output)
    attention = Attention(*views, query.factor * key.factor, factor, tuple(stages), len(early), apart is not None)
    facts_of(root.outputs[0])  # which the result takes over
    masks = (stage.mask for stage in early + late)
    return build(ATTENTION, query.value, key.value, value.value, *masks, attention=attention)


@RULES.on(*PRODUCTS)
def fuse_attention(node: Node, build: Rewrite) -> Value | None:
    if len(node.inputs) != 2 or node.outputs[0].dtype != "float32":
        return None
    for position, weights in enumerate(node.inputs):
        for product, links in _ways_back(weights, node):
            scoring = read_scoring(product)
            if scoring is not None and (result := _attend(build, position, scoring, links)) is not None:
                return result
    return None


@RULES.match(op("Reshape", _ATTENDED))
def leave_heads_apart(build: Rewrite, source: Node) -> Value | None:
    attention: Attention = source.attrs["attention"]
    wanted = facts_of(build.node.outputs[0]).shape
    if not attention.merges_heads or not _is_merged(wanted, facts_of(source.outputs[0]).shape):
        return None
    assert wanted is not None
    query, order = facts_of(source.inputs[0]).shape, attention.query.order or range(4)
    if query is None or attention.query.repeats > 1 or wanted[:2] != tuple(query[axis or 0] for axis in order[:2]):
        return None
    return build.again(source, *source.inputs, attention=attention._replace(merges_heads=False))


@RULES.match(op("Transpose", _ATTENDED, permutation("order")))
def write_transposed(build: Rewrite, source: Node, order: list[int]) -> Value | None:
    attention: Attention = source.attrs["attention"]
    before = attention.output.order or range(len(order))
    if attention.merges_heads or len(order) != sum(axis is not None for axis in before):
        return None
    output = View(tuple(None if axis is None else order.index(axis) for axis in before))
    facts_of(build.node.outputs[0])
    return build.again(source, *source.inputs, attention=attention._replace(output=output))
