"""Runs the nodes whose inputs are all constant, while the plan is made."""

from collections.abc import Sequence
from math import prod

from tailrace.dtypes import HALVES, Array, numpy_dtype
from tailrace.errors import TailraceError
from tailrace.formats.definitions import StoredTensor
from tailrace.graph.facts import known_shape
from tailrace.graph.ir import Block, Node, Value, constant
from tailrace.graph.lowering import GUARDED
from tailrace.graph.order import PLACEHOLDERS
from tailrace.graph.passes.rewriting import ANY_OP, Rewrite, Rules
from tailrace.graph.plan import plan
from tailrace.runtime.environment import Environment
from tailrace.runtime.store import MINOR, Store, Tensor

RULES = Rules()
_MOST_GROWTH = 4 << 20  # bytes that folding may add to a constant
_MOST_AXES = 8  # of a view
_ADDING_AXES = ("ExpandDims", "Squeeze", "Pack")  # of length 1, or dropping them. So does a Pack of one tensor.
_UNFOLDED = (GUARDED.name, "Switch", "Merge", *PLACEHOLDERS)


def is_pure(node: Node) -> bool:
    """Whether its outputs depend on its inputs alone, and running it has no other effect."""
    return node.definition is not None and not (node.definition.state or node.pinned or node.op in _UNFOLDED)


@RULES.on(ANY_OP)
def fold(node: Node, build: Rewrite) -> Sequence[Value] | None:
    if not is_pure(node):
        return None
    if not all(value.is_constant for value in node.inputs) or any(out.dtype == "variant" for out in node.outputs):
        return None
    store = build.environment.store
    recipe = (node.op, node.attrs, [value.tensor for value in node.inputs])
    if any(value.size > MINOR for value in node.inputs):
        if (view := _as_view(node, store)) is not None:
            return [constant(view)]
        if found := store.find_folded(recipe, len(node.outputs)):
            return [constant(tensor) for tensor in found]
    results = _run(node, build.environment)
    if results is None:
        return None
    return [constant(tensor) for tensor in store.add_folded(recipe, results)]


def _as_view(node: Node, store: Store) -> Tensor | None:
    """A weight that is only transposed, reshaped or cast is not copied. What is wrong with a node is left to `_run`."""
    weight = node.inputs[0]
    if not isinstance(weight.tensor, StoredTensor) or weight.dtype not in ("float32", *HALVES):
        return None
    if node.op == "Cast":
        target = node.outputs[0].dtype
        if target == weight.dtype:
            return weight.tensor
        if node.attrs["Truncate"] or target not in (HALVES if weight.dtype == "float32" else ("float32",)):
            return None
        return store.converted(weight.tensor, numpy_dtype(target))
    in_order = list(range(len(weight.shape)))
    if node.op in _ADDING_AXES:
        shape = known_shape(node.outputs[0])
        if shape is None or None in shape or len(shape) > _MOST_AXES or _longer(shape) != _longer(weight.shape):
            return None
        return store.view(weight.tensor, in_order, shape)  # type: ignore[arg-type]
    if node.op not in ("Transpose", "Reshape"):
        return None
    argument = node.inputs[1]
    if len(argument.shape) != 1 or argument.size > _MOST_AXES or argument.dtype not in ("int32", "int64"):
        return None
    numbers = argument.array.tolist()
    if node.op == "Transpose":
        if sorted(numbers) != in_order:
            return None
        return store.view(weight.tensor, numbers, tuple(weight.shape[axis] for axis in numbers))
    if numbers.count(-1) == 1 and 0 not in numbers:
        numbers[numbers.index(-1)] = weight.size // -prod(numbers)
    if prod(numbers) != weight.size or min(numbers) < 1:
        return None
    return store.view(weight.tensor, in_order, tuple(numbers))


def _longer(shape: Sequence[int | None]) -> list[int | None]:
    return [size for size in shape if size != 1]


def _run(node: Node, environment: Environment) -> list[Array] | None:
    inputs = [constant(value.array) for value in node.inputs]
    allowed = sum(value.array.nbytes for value in inputs) + _MOST_GROWTH
    limits = environment.limits._replace(max_bytes=min(2 * allowed, environment.limits.max_bytes))
    dtypes = [output.dtype for output in node.outputs]
    block = Block()
    block.results = block.append(Node(node.name, node.op, inputs, node.attrs, dtypes, node.definition)).outputs
    try:
        results = plan(block, [], [node.name] * len(dtypes), environment, 1, limits).run((), [], None)
    except TailraceError:
        return None  # the node may never run; if it does, the call raises this
    return results if sum(result.nbytes for result in results) <= allowed else None
