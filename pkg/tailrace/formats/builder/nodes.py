"""Adds nodes to a graph, and keeps track of each tensor's dtype and shape by the ops' own rules.

    graph = NodeBuilder()
    x = graph.placeholder("x", "float32", (None, 3))
    y = graph.op("Relu", x * 2 + 1)

The attr `T`, and any other that names an output's dtype, is that of the first input unless it is given.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tailrace.dtypes import CODES, Array, PartialShape, dtype_name, numpy_dtype
from tailrace.errors import LimitError
from tailrace.formats.definitions import FunctionDef, FunctionName, GraphDef, NodeDef, Ref, StoredTensor
from tailrace.ops.definition import find_op, list_outputs
from tailrace.ops.facts import UNKNOWN, Facts
from tailrace.ops.inference import constant_facts, infer, shape_facts
from tailrace.ops.sizes import Size


class UnknownRankError(ValueError):
    pass


class _Scope:
    """The top-level graph, or the body of a loop with the outer tensors that it uses."""

    def __init__(self, outer: "_Scope | None") -> None:
        self.outer = outer
        self.nodes: dict[str, NodeDef] = {}
        self.captured: dict[Tensor, Ref] = {}


class Tensor:
    """An output of a node. `+`, `-`, `*` and `/` add nodes, and give a Python number the tensor's dtype."""

    __slots__ = ("dtype", "facts", "graph", "ref", "scope")
    __array_ufunc__ = None  # so that `array * tensor` comes here

    def __init__(self, graph: "NodeBuilder", ref: Ref, dtype: str | None, facts: Facts, scope: _Scope) -> None:
        self.graph = graph
        self.ref = ref
        self.dtype = dtype  # None only for the output of an op that nothing describes
        self.facts = facts
        self.scope = scope

    @property
    def shape(self) -> PartialShape:
        return self.facts.known_shape

    @property
    def rank(self) -> int:
        if self.facts.shape is None:
            raise UnknownRankError("the rank of its input is not known")
        return len(self.facts.shape)

    def length(self, axis: int) -> int | None:
        """Of an axis, if it is known."""
        return None if self.shape is None else self.shape[axis]

    def known_as(self, shape: Sequence[Size] | None) -> "Tensor":
        """The same tensor, whose shape the caller knows better than the op's rule does."""
        return Tensor(self.graph, self.ref, self.dtype, shape_facts(shape), self.scope)

    def _combine(self, op: str, left: Any, right: Any) -> "Tensor":
        return self.graph.op(op, *(self.graph.tensor(operand, self.dtype) for operand in (left, right)))

    def __add__(self, other: Any) -> "Tensor":
        return self._combine("AddV2", self, other)

    def __sub__(self, other: Any) -> "Tensor":
        return self._combine("Sub", self, other)

    def __rsub__(self, other: Any) -> "Tensor":
        return self._combine("Sub", other, self)

    def __mul__(self, other: Any) -> "Tensor":
        return self._combine("Mul", self, other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self._combine("RealDiv", self, other)

    def __rtruediv__(self, other: Any) -> "Tensor":
        return self._combine("RealDiv", other, self)

    def __neg__(self) -> "Tensor":
        return self.graph.op("Neg", self)

    __radd__ = __add__
    __rmul__ = __mul__


def _as_array(value: Any, dtype: str | None) -> Array:
    array = np.asarray(value)
    if dtype == "string" or array.dtype.kind in "SUO":
        encode = np.frompyfunc(lambda text: text.encode() if isinstance(text, str) else text, 1, 1)
        return np.asarray(encode(np.array(value, object)), object)
    if dtype is None and not isinstance(value, np.ndarray | np.generic):
        dtype = {"f": "float32", "i": "int32"}.get(array.dtype.kind) if array.size else "int32"
    return array if dtype is None else np.asarray(value, numpy_dtype(dtype))


class NodeBuilder:
    def __init__(self, max_nodes: int) -> None:
        self.startup: list[str] = []  # nodes that run once, at load
        self.custom_classes: set[str] = set()
        self._root = self._scope = _Scope(None)
        self._functions: dict[str, FunctionDef] = {}
        self._prefix = ""
        self._taken: dict[str, int] = {}  # how often each name was asked for
        self._max_nodes = max_nodes

    def finish(self) -> GraphDef:
        return GraphDef(self._root.nodes, self._functions, {}, frozenset(self.custom_classes))

    @contextmanager
    def under(self, prefix: str) -> Iterator[None]:
        """New nodes are named `prefix/Op`."""
        outer, self._prefix = self._prefix, f"{prefix}/"
        try:
            yield
        finally:
            self._prefix = outer

    def new_name(self, wanted: str) -> str:
        """A name that no other node will get."""
        if len(self._taken) >= self._max_nodes:
            raise LimitError(f"the model needs more than {self._max_nodes:,} nodes")
        name = wanted
        while name in self._taken:
            self._taken[wanted] += 1
            name = f"{wanted}_{self._taken[wanted]}"
        self._taken[name] = 0
        return name

    def placeholder(self, name: str, dtype: str, shape: PartialShape) -> Tensor:
        """`name` comes from `new_name`."""
        self._root.nodes[name] = NodeDef(name, "Placeholder", (), (), {"dtype": dtype, "shape": shape})
        return Tensor(self, Ref(name), dtype, shape_facts(shape), self._root)

    def awaited_constant(self, name: str, dtype: str, shape: PartialShape) -> Tensor:
        """One whose value `supply` gives later."""
        return Tensor(self, Ref(self.new_name(name)), dtype, shape_facts(shape), self._root)

    def supply(self, constant: Tensor, value: Array | StoredTensor) -> None:
        name = constant.ref.node
        self._root.nodes[name] = NodeDef(name, "Const", (), (), {"dtype": constant.dtype, "value": value})

    def tensor(self, value: Any, dtype: str | None = None) -> Tensor:
        """A Tensor as it is, and anything else as a constant: by default of float32, int32, bool or string."""
        if isinstance(value, Tensor):
            return value
        if isinstance(value, list | tuple) and any(isinstance(item, Tensor) for item in value):
            like = next(item.dtype for item in value if isinstance(item, Tensor))
            return self.op("Pack", *(self.tensor(item, like) for item in value))
        array = _as_array(value, dtype).view()
        array.flags.writeable = False
        constant = self.awaited_constant(f"{self._prefix}Const", dtype_name(array.dtype), array.shape)
        constant.facts = constant_facts(array)
        self.supply(constant, array)
        return constant

    def op(self, op: str, *inputs: Any, **attrs: Any) -> Tensor:
        """The first output of a new node."""
        return self.outputs(op, *inputs, **attrs)[0]

    def outputs(
        self, op: str, *inputs: Any, node_name: str | None = None, after: Sequence[str] = (), **attrs: Any
    ) -> list[Tensor]:
        """All the outputs of a new node. It runs `after` those effects, and `node_name` comes from `new_name`."""
        definition = find_op(op)
        if definition is None:
            raise ValueError(f"it needs the op {op!r}, which is not built in")
        tensors = [self.tensor(value) for value in inputs]
        if tensors:
            kinds = [kind for kind in definition.output_types if kind not in CODES and kind not in definition.defaults]
            attrs = {**dict.fromkeys(["T", *kinds], tensors[0].dtype), **attrs}
        attrs = {**definition.defaults, **attrs}
        name = self.node(op, tensors, attrs, node_name, after)
        dtypes = [output.dtype for output in list_outputs(definition.outputs, attrs)]
        facts = infer(definition, [tensor.facts for tensor in tensors], attrs, dtypes)
        return [self.output_of(name, position, *known) for position, known in enumerate(zip(dtypes, facts))]

    def effect(self, op: str, *inputs: Any, after: Sequence[str] = (), **attrs: Any) -> str:
        """The name of a new node without outputs, for `after` or `startup`."""
        return self.node(op, [self.tensor(value) for value in inputs], attrs, None, after)

    def node(
        self,
        op: str,
        inputs: Sequence[Tensor],
        attrs: dict[str, Any],
        name: str | None = None,
        after: Sequence[str] = (),
    ) -> str:
        """Add a node of any op, built in or not, and give its name."""
        name = name or self.new_name(self._prefix + op)
        refs = tuple(self._reach(tensor) for tensor in inputs)
        self._scope.nodes[name] = NodeDef(name, op, refs, tuple(after), attrs)
        return name

    def output_of(self, node: str, position: int, dtype: str | None = None, facts: Facts = UNKNOWN) -> Tensor:
        return Tensor(self, Ref(node, position), dtype, facts, self._scope)

    def alias(self, tensors: Sequence[Tensor], name: str | None = None, after: Sequence[str] = ()) -> list[Tensor]:
        """The same values, as the outputs of one node."""
        name = self.node("IdentityN", tensors, {"T": [tensor.dtype for tensor in tensors]}, name, after)
        return [self.output_of(name, position, each.dtype, each.facts) for position, each in enumerate(tensors)]

    def repeat(
        self, count: Tensor | int, state: Sequence[Tensor], step: Callable[[Tensor, list[Tensor]], Sequence[Tensor]]
    ) -> list[Tensor]:
        """The state after `state = step(index, state)` for each index below `count`. Its shapes must not change.

        `step` is called once, to build the loop's body, and may use any tensor from outside.
        """
        starts = [self.tensor(0), self.tensor(count), *state]
        name = self.new_name(f"{self._prefix}while")
        body = self._scope = _Scope(self._scope)
        index, limit, *carried = (
            Tensor(self, Ref(f"{name}/{position}"), start.dtype, Facts(start.facts.shape), body)
            for position, start in enumerate(starts)
        )
        with self.under("step"):
            results = [self._reach(tensor) for tensor in (index + 1, limit, *step(index, carried))]
        self._scope = body.outer or self._root
        parameters = (index.ref, limit.ref, *(each.ref for each in carried), *body.captured.values())
        test = NodeDef("test", "Less", (index.ref, limit.ref), (), {"T": "int32"})
        inputs = [*starts, *body.captured]
        attrs = {
            "T": [tensor.dtype for tensor in inputs],
            "cond": self._function(f"{name}/cond", parameters, {"test": test}, [Ref("test")]),
            "body": self._function(f"{name}/body", parameters, body.nodes, [*results, *body.captured.values()]),
        }
        self.node("While", inputs, attrs, name)
        return [self.output_of(name, 2 + i, each.dtype, Facts(each.facts.shape)) for i, each in enumerate(state)]

    def _function(
        self, name: str, parameters: Sequence[Ref], nodes: dict[str, NodeDef], results: Sequence[Ref]
    ) -> FunctionName:
        ports = tuple(f"result_{position}" for position in range(len(results)))
        self._functions[name] = FunctionDef(
            name, tuple(ref.node for ref in parameters), nodes, tuple(results), ports, ()
        )
        return FunctionName(name)

    def _reach(self, tensor: Tensor) -> Ref:
        """In a loop's body, an outer tensor is one more variable of the loop."""
        scope = self._scope
        if tensor.scope is scope:
            return tensor.ref
        if tensor not in scope.captured:
            scope.captured[tensor] = Ref(self.new_name("captured"))
        return scope.captured[tensor]
