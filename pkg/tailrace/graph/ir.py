"""The graph that passes work on: blocks of nodes in the order in which they run, over values that are set once.

A nested block uses the values of the blocks around it directly. These nodes hold blocks:

- LOOP: its inputs start the parameters of the header, whose results are the condition and then the node's outputs.
  The body, which may use the header's values, gives the next parameters.
- IF and CASE: the one input picks a block, whose results are the node's outputs.

A node runs only if none of its `guards` is dead, and otherwise its outputs are dead. A node has all the guards of its
inputs, so only a Merge and the results of a block ever meet a dead value.

A block owns its nodes, and a node its outputs. The ways back are weak, so that a graph and its weights are freed as
soon as they are dropped.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any
from weakref import ref

from tailrace.dtypes import Array, dtype_name
from tailrace.formats.definitions import StoredTensor, read_tensor
from tailrace.ops.definition import OpDef
from tailrace.ops.facts import Facts

LOOP, IF, CASE = "_Loop", "_If", "_Case"
FUSED = "_Fused"  # stands for the nodes in its attrs, and has their outputs; see passes/fuse/elementwise.py
REGISTERED, MISSING = "_Registered", "_Missing"  # no pass knows these ops, so none can swallow them


class Value:
    """A node's output, a block's parameter, or a constant."""

    __slots__ = ("_node", "dtype", "facts", "replacement", "tensor", "uses")

    def __init__(self, dtype: str | None, node: "Node | None" = None) -> None:
        self.dtype = dtype
        self.uses = 0
        self.facts: Facts | None = None  # see facts.py, which works them out when they are first asked for
        self._node = None if node is None else ref(node)
        self.tensor: Array | StoredTensor | None = None
        self.replacement: Value | None = None

    @property
    def node(self) -> "Node | None":
        return None if self._node is None else self._node()

    def detach(self) -> None:
        """From its node, to become a parameter."""
        self._node = None

    @property
    def is_constant(self) -> bool:
        return self.tensor is not None

    @property
    def array(self) -> Array:
        """Of a constant. A stored one is decoded anew each time, so that it stays compact."""
        assert self.tensor is not None
        return read_tensor(self.tensor)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a constant."""
        tensor: Any = self.tensor
        return tuple(tensor.spec.shape if isinstance(tensor, StoredTensor) else tensor.shape)  # type: ignore[arg-type]

    @property
    def size(self) -> int:
        """Of a constant."""
        return prod(self.shape)


DEAD = Value(None)  # the output of a branch that is known not to be taken


def current(value: Value) -> Value:
    """What has taken the value's place."""
    while value.replacement is not None:
        value = value.replacement
    return value


def constant(tensor: Array | StoredTensor) -> Value:
    value = Value(dtype_name(tensor.spec.dtype if isinstance(tensor, StoredTensor) else tensor.dtype))
    value.tensor = tensor
    return value


class Node:
    __slots__ = (
        "__weakref__", "attrs", "block", "blocks", "definition", "guards", "inputs", "label", "name", "op", "outputs",
        "pinned",
    )  # fmt: skip

    def __init__(
        self,
        name: str,
        op: str,
        inputs: Sequence[Value],
        attrs: Mapping[str, Any],
        dtypes: Sequence[str | None],
        definition: OpDef | None = None,
        guards: Sequence[Value] = (),
    ) -> None:
        self.name, self.op, self.attrs, self.definition = name, op, attrs, definition
        self.label = op  # the op as messages name it
        self.inputs, self.guards = list(inputs), list(guards)
        self.outputs = [Value(dtype, self) for dtype in dtypes]
        self.pinned = definition is not None and definition.state == "writes"  # runs even if nothing uses its outputs
        self.blocks: Sequence[Block] = ()
        self.block: ref[Block] | None = None  # the one that it is in


class Block:
    __slots__ = ("__weakref__", "nodes", "parameters", "results")

    def __init__(self, parameters: Sequence[Value] = ()) -> None:
        self.parameters = list(parameters)
        self.nodes: list[Node] = []
        self.results: list[Value] = []

    def append(self, node: Node) -> Node:
        node.block = ref(self)
        self.nodes.append(node)
        return node

    def walk(self) -> Iterator[Node]:
        """Every node, those of nested blocks too."""
        for node in self.nodes:
            yield node
            for block in node.blocks:
                yield from block.walk()
