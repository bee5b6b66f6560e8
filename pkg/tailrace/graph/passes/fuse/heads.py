"""Sees the operands of attention's two products as batches of matrices, where they lie before any transposing."""

from string import ascii_letters
from typing import NamedTuple

from tailrace.graph.facts import facts_of, known_shape
from tailrace.graph.ir import Node, Value
from tailrace.graph.passes.fuse.scalars import scaled
from tailrace.graph.passes.patterns import anything, floats, integers, op, permutation
from tailrace.ops import sizes
from tailrace.ops.math.matmul import parse_equation
from tailrace.ops.nn.attention import Order, View

_MOST_AXES = 8
_X = floats("x")
_TRANSPOSED = op("Transpose", _X, permutation("order"), shared=True)
_SCALED = scaled(_X, "factor")
_GATHERED = op("GatherV2", _X, anything("indices"), integers("axis"), name="node", shared=True)
_TILED = op("Reshape", op("Tile BroadcastTo", op("ExpandDims Reshape", _X, name="expand"), name="tile"))


class Operand(NamedTuple):
    value: Value
    view: View = View()
    factor: float = 1.0


class Scoring(NamedTuple):
    query: Operand
    key: Operand
    layout: Order = None  # of the scores, to see them as [..., queries, keys]


class _Repetition(NamedTuple):
    source: Value
    axis: int
    times: int


def _order(term: str, wanted: list[str]) -> tuple[int | None, ...]:
    return tuple(term.index(label) if label and label in term else None for label in wanted)


def _terms(node: Node) -> tuple[str, str, str, bool] | None:
    """The labels of an Einsum, with letters for an ellipsis, and whether it has one, which would broadcast."""
    inputs, out = parse_equation(node.attrs["equation"])
    if len(inputs) != 2:
        return None
    terms = [*inputs, out]
    has_ellipsis = "." in "".join(terms)
    if has_ellipsis:
        shapes = [known_shape(value) for value in node.inputs]
        counts = {None if shape is None else len(shape) - len(term) + 1 for shape, term in zip(shapes, inputs)}
        count = counts.pop()
        if counts or count is None or count < 0 or not all("." in term for term in terms):
            return None
        spare = "".join(letter for letter in ascii_letters if letter not in "".join(terms))
        terms = [term.replace(".", spare[:count]) for term in terms]
    if any(len(set(term)) < len(term) or not 0 < len(term) <= _MOST_AXES for term in terms):
        return None
    return terms[0], terms[1], terms[2], has_ellipsis


def _matrices(node: Node, position: int, is_swapped: bool) -> Operand | None:
    """An input of a MatMul or a BatchMatMul."""
    value = node.inputs[position]
    view = View((0, 1) if node.op == "MatMul" else None, broadcasts=node.op not in ("MatMul", "BatchMatMul"))
    if not is_swapped:
        return Operand(value, view)
    rank = 2 if node.op == "MatMul" else len(known_shape(value) or ())
    if not 2 <= rank <= _MOST_AXES:
        return None
    return Operand(value, view._replace(order=(*range(rank - 2), rank - 1, rank - 2)))


def _adjoints(node: Node) -> list[bool]:
    return [
        node.attrs[name] for name in (("transpose_a", "transpose_b") if node.op == "MatMul" else ("adj_x", "adj_y"))
    ]


def read_scoring(node: Node) -> Scoring | None:
    """The first product. The softmax is over its last axis, so the operand that has that axis is the key."""
    if node.op != "Einsum":
        left, right = _adjoints(node)
        query, key = _matrices(node, 0, left), _matrices(node, 1, not right)
        return Scoring(query, key) if query and key else None
    if (terms := _terms(node)) is None:
        return None
    out, broadcasts = terms[2:]
    position = int(out[-1] in terms[1])
    queries, keys = (terms[1], terms[0]) if position == 0 else (terms[0], terms[1])
    summed = {*queries, *keys} - set(out)
    if len(summed) != 1 or not summed <= set(queries) & set(keys) or set(out) - {*queries, *keys} or out[-1] in queries:
        return None
    row = next((label for label in reversed(out) if label not in keys), "")  # none, for a single query
    batch = [label for label in out[:-1] if label != row]
    query = Operand(node.inputs[1 - position], View(_order(queries, [*batch, row, *summed])))
    key = Operand(node.inputs[position], View(_order(keys, [*batch, out[-1], *summed]), broadcasts=broadcasts))
    layout = _order(out, [*batch, row, out[-1]])
    return Scoring(query, key, None if layout == tuple(range(len(out))) else layout)


def read_summing(node: Node, position: int, layout: Order) -> tuple[Operand, View] | None:
    """The values and the output of the second product, which has the weights at this position and in this layout."""
    if node.op != "Einsum":
        left, right = _adjoints(node)
        value = None if position or left or layout else _matrices(node, 1, right)
        return value and (value, View((0, 1) if node.op == "MatMul" else None))
    if (terms := _terms(node)) is None:
        return None
    weights, values = (terms[0], terms[1]) if position == 0 else (terms[1], terms[0])
    out, broadcasts = terms[2:]
    if len(weights) != (max(len(weights), 2) if layout is None else len(layout) - layout.count(None)):
        return None
    *batch, row, key = ["" if axis is None else weights[axis] for axis in layout or range(len(weights))]
    width = set(values) - set(weights)
    if len(width) != 1 or key not in values or (row and row in values) or set(out) != {*weights, *width} - {key}:
        return None
    view = View(_order(values, [*batch, key, *width]), broadcasts=broadcasts)
    return Operand(node.inputs[1 - position], view), View(_order(out, [*batch, row, *width]))


def _before_transpose(operand: Operand, root: Node) -> Operand | None:
    for found in _TRANSPOSED.match(operand.value, {}, root):
        moved, order = found["order"], operand.view.order or range(len(found["order"]))
        if len(moved) == sum(axis is not None for axis in order) and 2 <= len(order) <= _MOST_AXES:
            view = operand.view._replace(order=tuple(None if axis is None else moved[axis] for axis in order))
            return Operand(found["x"], view, operand.factor)
    return None


def _before_factor(operand: Operand, root: Node) -> Operand | None:
    found = _SCALED.match(operand.value, {}, root)[-1]
    factor = operand.factor * found["factor"]
    if found["x"] is operand.value or not 1e-6 < abs(factor) < 1e6:
        return None
    return Operand(found["x"], operand.view, factor)


def _gathered_repetition(value: Value, root: Node) -> _Repetition | None:
    for found in _GATHERED.match(value, {}, root):
        given, axis, indices = known_shape(found["x"]) or (), found["axis"], found["indices"]
        if axis not in range(-len(given), len(given)) or found["node"].attrs["batch_dims"] or not indices.is_constant:
            continue
        length = given[axis]
        count = indices.size // length if length else 0
        if count and indices.array.tolist() == [index // count for index in range(count * (length or 0))]:
            return _Repetition(found["x"], axis % len(given), count)
    return None


def _tiled_repetition(value: Value, root: Node) -> _Repetition | None:
    """As `tf.repeat` does it: a new axis is tiled, and joins the one before it."""
    for found in _TILED.match(value, {}, root):
        steps = (found["x"], found["expand"].outputs[0], found["tile"].outputs[0], value)
        given, expanded, tiled, joined = (facts_of(each).shape or () for each in steps)
        for axis, (length, count) in enumerate(zip(given, tiled[1:])):
            before, after = given[:axis], given[axis + 1 :]
            if expanded != (*before, length, 1, *after) or tiled != (*before, length, count, *after):
                continue
            if isinstance(count, int) and count and joined == (*before, sizes.product((length, count)), *after):
                return _Repetition(found["x"], axis, count)
    return None


def _before_repetition(operand: Operand, root: Node) -> Operand | None:
    """Grouped-query attention repeats each head of the keys and the values."""
    found = _gathered_repetition(operand.value, root) or _tiled_repetition(operand.value, root)
    if found is None or operand.view.repeats > 1:
        return None
    rank = facts_of(found.source).rank
    order = operand.view.order or tuple(range(rank))
    if found.axis not in order[:-2] or rank > _MOST_AXES:
        return None
    view = operand.view._replace(repeated_axis=order.index(found.axis) - len(order), repeats=found.times)
    return Operand(found.source, view, operand.factor)


def where_it_lies(operand: Operand, root: Node, takes_factor: bool) -> Operand:
    """The operand before the transposes, repetitions and perhaps factors that the kernel can do as it reads."""
    while True:
        earlier = _before_transpose(operand, root) or _before_repetition(operand, root)
        if earlier is None and takes_factor:
            earlier = _before_factor(operand, root)
        if earlier is None:
            return operand
        operand = earlier
