"""Moves work out of loops: what no iteration changes, and a recurrent cell's product with each step's input.

The moved nodes run only if the loop's condition holds at the start, so a loop of no iterations gains no error.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from tailrace.graph.ir import IF, LOOP, Block, Node, Value, constant
from tailrace.graph.passes.rewriting import make_node, replace
from tailrace.graph.passes.simplify.fold import is_pure
from tailrace.ops.nn.layers import LAYER, Layer


def hoist(block: Block) -> bool:
    """Whether anything moved."""
    nodes, block.nodes, moved = block.nodes, [], False
    for node in nodes:
        for inner in node.blocks:
            moved |= hoist(inner)
        if node.op == LOOP and all(is_pure(inner) and not inner.guards for inner in node.blocks[0].nodes):
            moved |= _Hoisting(node).run(block)
        block.append(node)
    return moved


def _copy(node: Node, block: Block, copies: dict[Value, Value], guards: Sequence[Value] = ()) -> None:
    inputs, dtypes = [copies.get(value, value) for value in node.inputs], [value.dtype for value in node.outputs]
    copy = block.append(Node(node.name, node.op, inputs, node.attrs, dtypes, node.definition, guards))
    copy.label = node.label
    copies.update(zip(node.outputs, copy.outputs))


class _Hoisting:
    def __init__(self, loop: Node) -> None:
        self.loop, (self.header, self.body) = loop, loop.blocks
        made = (value for node in (*self.header.nodes, *self.body.nodes) for value in node.outputs)
        self.varying = {*self.header.parameters, *made}
        self.before = Block()
        self.copies: dict[Value, Value] = {}

    def run(self, outer: Block) -> bool:
        nodes, self.body.nodes = self.body.nodes, []
        for node in nodes:
            is_movable = is_pure(node) and not node.guards
            if is_movable and self.varying.isdisjoint(node.inputs):
                _copy(node, self.before, self.copies)
                self.varying.difference_update(node.outputs)
            elif not (is_movable and node.op == LAYER and len(node.inputs) == 1 and self._project_all_steps(node)):
                self.body.append(node)
        if self.copies:
            self._add_branch(outer, self.copies)
        return bool(self.copies)

    def _project_all_steps(self, node: Node) -> bool:
        layer: Layer = node.attrs["layer"]
        item = node.inputs[0].node
        if item is None or item.op != "TensorListGetItem" or layer.window is not None or layer.any_rank:
            return False
        listed = item.inputs[0].node
        if listed is None or listed.op != "TensorListFromTensor" or item.inputs[0] in self.varying:
            return False

        def add(block: Block, op: str, *inputs: Value, **attrs: object) -> Value:
            added = block.append(make_node(node.name, op, inputs, {"element_dtype": "float32", **attrs}))
            added.label = node.label if op == LAYER else op
            return added.outputs[0]

        any_shape, steps = constant(np.array(-1, np.int32)), listed.inputs[0]
        products = add(self.before, LAYER, self.copies.get(steps, steps), layer=layer._replace(rank=layer.rank + 1))
        self.copies[projected := Value("variant")] = add(self.before, "TensorListFromTensor", products, any_shape)
        replace(node.outputs[0], add(self.body, "TensorListGetItem", projected, item.inputs[1], any_shape))
        return True

    def _add_branch(self, outer: Block, copies: Mapping[Value, Value]) -> None:
        first = dict(zip(self.header.parameters, self.loop.inputs))
        for node in self.header.nodes:
            _copy(node, outer, first, self.loop.guards)
        test, unused = self.header.results[0], Block()
        self.before.results, unused.results = [*copies.values()], [constant(np.array(False))] * len(copies)
        dtypes = [value.dtype for value in copies]
        branch = outer.append(Node(self.loop.name, IF, [first.get(test, test)], {}, dtypes, None, self.loop.guards))
        branch.blocks, branch.label = [unused, self.before], self.loop.label
        for old, new in zip(copies, branch.outputs):
            replace(old, new)
