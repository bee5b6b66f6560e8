"""The Builder that a composite op gets. ops/builder.py describes its methods."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tailrace._core.runtime.watch import poll_call
from tailrace.dtypes import Array, PartialShape
from tailrace.errors import ModelFormatError
from tailrace.formats.definitions import StoredTensor
from tailrace.graph.facts import provisional_shape
from tailrace.graph.ir import IF, LOOP, MISSING, Block, Node, Value, constant

if TYPE_CHECKING:
    from tailrace.graph.lowering import Guards, Scope

Part = Callable[..., Sequence[Value]]


class OpaqueValueError(Exception):
    """A value that should stand for an object comes from an op that is not built in, or from a loop or a branch."""

    def __init__(self, value: Value) -> None:
        self.value = value


class Expansion:
    def __init__(self, scope: "Scope", name: str, op: str, guards: "Guards") -> None:
        self._scope, self._name, self._op, self._guards = scope, name, op, guards

    def __call__(self, op: str, *inputs: Value, **attrs: Any) -> Value:
        return self.add(op, *inputs, **attrs)[0]

    def add(self, op: str, *inputs: Value, **attrs: Any) -> Sequence[Value]:
        poll_call()
        self._scope.lowering.count_added(1)
        attrs.setdefault("T", inputs[0].dtype if inputs else None)
        values = self._scope.apply_to_values(self._name, op, list(inputs), attrs, self._guards)
        if op.startswith("_") and values and values[0].node is not None and values[0].node.op == op:
            values[0].node.label = self._op  # messages name an op of the file
        return values

    def constant(self, tensor: Array | StoredTensor) -> Value:
        return constant(tensor)

    def known_shape(self, value: Value) -> PartialShape:
        return provisional_shape(value)

    def call(self, function: str, *arguments: Value) -> Sequence[Value]:
        lowering = self._scope.lowering
        lowering.count_added(lowering.count_nodes(lowering.function(function)[1]))
        return self._scope.apply_to_values(self._name, function, list(arguments), {}, self._guards)

    def binary_op(self, function: str, dtype: str | None) -> str | None:
        operands = [Value(dtype), Value(dtype)]
        scratch = self._fill(Block(), lambda: self.call(function, *operands))
        if scratch.results == operands[1:]:
            return "second"
        node = scratch.results[0].node if len(scratch.results) == 1 else None
        return node.op if node is not None and set(node.inputs) == set(operands) else None

    def loop(self, condition: Callable[..., Value], body: Part, starts: Sequence[Value]) -> Sequence[Value]:
        variables = [Value(start.dtype) for start in starts]
        header = self._fill(Block(variables), lambda: [condition(*variables), *variables])
        step = self._fill(Block(), lambda: body(*variables))
        if len(step.results) != len(variables):
            raise ModelFormatError(f"its function gives {len(step.results)} results for {len(variables)} states")
        return self._nest(LOOP, starts, [header, step], variables)

    def branch(self, condition: Value, then: Part, otherwise: Part) -> Sequence[Value]:
        blocks = [self._fill(Block(), otherwise), self._fill(Block(), then)]
        if len(blocks[0].results) != len(blocks[1].results):
            raise ModelFormatError("it needs branches with the same number of results")
        return self._nest(IF, [condition], blocks, blocks[0].results)

    def stand_in(self, thing: object) -> Value:
        """Its node is pruned, unless an op takes it for a tensor."""
        node = Node(self._scope.prefix + self._name, MISSING, [], {}, ["variant"])
        node.label = f"{self._op} as a tensor"
        (value,) = self._scope.block.append(node).outputs
        self._scope.lowering.objects[value] = thing
        return value

    def object_of(self, value: Value) -> object:
        if value not in self._scope.lowering.objects:
            raise OpaqueValueError(value)
        return self._scope.lowering.objects[value]

    def _fill(self, block: Block, make: Part) -> Block:
        guards, self._guards = self._guards, frozenset()
        with self._scope.inside(block):
            block.results = list(make())
        self._guards = guards
        return block

    def _nest(self, op: str, inputs: Sequence[Value], blocks: list[Block], like: Sequence[Value]) -> Sequence[Value]:
        name, dtypes = self._scope.prefix + self._name, [value.dtype for value in like]
        node = Node(name, op, inputs, {"frame_name": self._name}, dtypes, None, [*self._guards])
        node.blocks, node.label = blocks, self._op
        return self._scope.block.append(node).outputs
