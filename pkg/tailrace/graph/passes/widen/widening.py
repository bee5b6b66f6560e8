"""Gives each node its 16-bit inputs in the form that it wants.

A 16-bit value of the graph gets up to two forms: a wide one in float32, and a narrow one in its own dtype. Its node
makes one of them, and a Cast right after that node makes the other, if anything asks for it.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import copysign, pi

import numpy as np

from tailrace._core.runtime.watch import poll_call
from tailrace.dtypes import HALVES, numpy_dtype
from tailrace.formats.definitions import StoredTensor
from tailrace.graph.ir import LOOP, Block, Node, Value, constant
from tailrace.graph.passes.rewriting import make_node
from tailrace.graph.passes.widen.kinds import ABRUPT, BESIDE_FLOAT32, MOVING, PRODUCTS, SMOOTH, casts_down
from tailrace.graph.passes.widen.lists import widened_list_nodes
from tailrace.graph.passes.widen.roundings import detour_casts, gelu_arguments, masking_sums
from tailrace.runtime.store import Store

_GELU_CONSTANTS = (0.5**0.5, 2**0.5, (2 / pi) ** 0.5, 0.044715)
_NO_FLOATS = ("int32", "int64", "bool")  # what an op may take beside its floats


def widen(block: Block, store: Store) -> None:
    """The block must be pruned afterwards."""
    widening = _Widening(block, store)
    widening.visit(block)
    block.results = [widening.narrow(value) for value in block.results]
    widening.insert_casts(block)


def _has_one_half(node: Node) -> bool:
    """Whether its floats all have the same 16-bit dtype. Any other mixture is for its kernel to refuse."""
    dtypes = {value.dtype for value in (*node.inputs, *node.outputs)}.difference(_NO_FLOATS)
    if node.op in BESIDE_FLOAT32 and node.inputs[0].dtype in HALVES:
        dtypes.discard("float32")
    return len(dtypes) == 1 and dtypes.issubset(HALVES) and any(value.dtype in HALVES for value in node.inputs)


def _is_one_half(values: Sequence[Value]) -> bool:
    return values[0].dtype in HALVES and all(value.dtype == values[0].dtype for value in values)


class _Widening:
    def __init__(self, root: Block, store: Store) -> None:
        nodes = list(root.walk())
        self._store = store
        self._detour_casts = detour_casts(nodes)
        self._masking_sums = masking_sums(nodes)
        self._gelu_arguments = gelu_arguments(nodes)
        self._list_nodes = widened_list_nodes(root, nodes)
        self._made_wide: dict[Value, Value] = {}  # by the value's own node, without rounding
        self._computed: set[Value] = set()  # those of them that come from arithmetic, and not from a cast
        self._narrow: dict[Value, Value] = {}
        self._rounded: dict[Value, Value] = {}  # wide forms of narrow ones
        self._owners: dict[Value, Block] = dict.fromkeys(root.parameters, root)
        self._casts: dict[Node | Block, list[Node]] = defaultdict(list)  # that follow a node, or start a block

    def narrow(self, value: Value) -> Value:
        if value in self._made_wide and value not in self._narrow:
            self._narrow[value] = self._cast(value, self._made_wide[value], value.dtype)
        return self._narrow.get(value, value)

    def _wide(self, value: Value) -> Value:
        return self._made_wide.get(value) or self._wide_and_rounded(value)

    def _wide_and_rounded(self, value: Value) -> Value:
        if value.dtype not in HALVES:
            return self.narrow(value)
        if value not in self._rounded:
            if value.is_constant:
                self._rounded[value] = self._wide_constant(value)
            else:
                self._rounded[value] = self._cast(value, self.narrow(value), "float32")
        return self._rounded[value]

    def _wide_constant(self, value: Value) -> Value:
        tensor = value.tensor
        view = self._store.converted(tensor, numpy_dtype("float32")) if isinstance(tensor, StoredTensor) else None
        return constant(value.array.astype(np.float32) if view is None else view)

    def _cast(self, value: Value, form: Value, dtype: str | None) -> Value:
        node = value.node
        guards = [] if node is None else node.guards
        if node is not None and node.op == "Merge":  # its result is dead if all its inputs are
            guards = [*guards, node.outputs[1]]
        cast = make_node("input" if node is None else node.name, "Cast", [form], {"DstT": dtype}, guards)
        cast.outputs[0].facts = value.facts
        self._casts[node or self._owners[value]].append(cast)
        return cast.outputs[0]

    def insert_casts(self, block: Block) -> None:
        nodes = [*self._casts[block], *(each for node in block.nodes for each in (node, *self._casts[node]))]
        block.nodes = []
        for node in nodes:
            block.append(node)
            for inner in node.blocks:
                self.insert_casts(inner)

    def visit(self, block: Block) -> None:
        for node in block.nodes:
            poll_call()
            if node.op == LOOP:
                self._visit_loop(node)
            elif node.blocks:
                self._visit_branches(node)
            elif not self._widen_node(node):
                node.inputs = [self.narrow(value) for value in node.inputs]

    def _widen_node(self, node: Node) -> bool:
        if node in self._detour_casts:
            return self._skip_cast(node)
        if node in self._list_nodes:
            self._retype(node, [self._wide(value) for value in node.inputs])
            return True
        if not _has_one_half(node):
            return False
        if node.op in SMOOTH:
            self._widen_arithmetic(node)
        elif node.op in ABRUPT:
            self._retype(node, [self._wide_and_rounded(value) for value in node.inputs])
        elif node.op in MOVING:
            return self._gather_unrounded(node) or self._widen_movement(node)
        else:
            return False
        return True

    def _skip_cast(self, node: Node) -> bool:
        (source,), (result,) = node.inputs, node.outputs
        if casts_down(node):  # it stays for those who want the narrow form
            node.inputs = [self.narrow(source)]
            self._made_wide[result] = node.inputs[0]
            self._narrow[result] = result
            return True
        if source not in self._computed:  # a cast down and up again is there to round
            return False
        self._narrow[result] = self._made_wide[source]
        return True

    def _widen_arithmetic(self, node: Node) -> None:
        results = [value for value in node.outputs if value.dtype in HALVES]
        self._retype(node, [self._operand(node, value) for value in node.inputs])
        if node not in self._masking_sums:
            self._computed.update(results)
            return
        for value in results:
            self.narrow(value)
            del self._made_wide[value]

    def _operand(self, node: Node, value: Value) -> Value:
        if node.op in PRODUCTS and (weight := self._store.unrounded(value.tensor)) is not None:
            return constant(weight)  # a rounded copy would have to be kept beside it
        if node in self._gelu_arguments and value.is_constant and value.dtype in HALVES and not value.shape:
            number = float(value.array)
            for known in _GELU_CONSTANTS:
                if abs(number) == float(np.array(known).astype(value.array.dtype)):
                    return constant(np.array(copysign(known, number), np.float32))
        return self._wide(value)

    def _gather_unrounded(self, node: Node) -> bool:
        """Rounding the rows that are read saves a rounded copy of the table."""
        table = self._store.unrounded(node.inputs[0].tensor) if node.op == "GatherV2" else None
        if table is None or node.outputs[0].dtype not in HALVES:
            return False
        (result,) = node.outputs
        self._retype(node, [constant(table), *node.inputs[1:]])
        self.narrow(result)
        del self._made_wide[result]
        return True

    def _widen_movement(self, node: Node) -> bool:
        moved = [value for value in node.inputs if value.dtype in HALVES and not value.is_constant]
        if not moved or not all(value in self._made_wide for value in moved):
            return False
        if self._computed.issuperset(moved):
            self._computed.update(value for value in node.outputs if value.dtype in HALVES)
        self._retype(node, [self._wide(value) for value in node.inputs])
        return True

    def _retype(self, node: Node, inputs: list[Value]) -> None:
        node.inputs = inputs
        node.attrs = {
            name: "float32" if isinstance(attr, str) and attr in HALVES else attr for name, attr in node.attrs.items()
        }
        node.outputs = [self._make_wide(value) if value.dtype in HALVES else value for value in node.outputs]

    def _make_wide(self, value: Value) -> Value:
        wide = self._made_wide[value] = Value("float32", value.node)
        wide.facts = value.facts
        return wide

    def _forms(self, values: Sequence[Value], are_wide: Sequence[bool]) -> list[Value]:
        return [self._wide(value) if is_wide else self.narrow(value) for value, is_wide in zip(values, are_wide)]

    def _targets(self, values: Sequence[Value], are_wide: Sequence[bool]) -> list[Value]:
        return [self._make_wide(value) if is_wide else value for value, is_wide in zip(values, are_wide)]

    def _visit_loop(self, node: Node) -> None:
        header, body = node.blocks
        variables = [_is_one_half(values) for values in zip(header.parameters, node.inputs, body.results)]
        exits = [_is_one_half(values) for values in zip(node.outputs, header.results[1:])]
        self._owners.update(dict.fromkeys(header.parameters, header))
        node.inputs = self._forms(node.inputs, variables)
        header.parameters = self._targets(header.parameters, variables)
        self.visit(header)
        self.visit(body)
        header.results = self._forms(header.results, [False, *exits])
        body.results = self._forms(body.results, variables)
        node.outputs = self._targets(node.outputs, exits)

    def _visit_branches(self, node: Node) -> None:
        results = [_is_one_half(values) for values in zip(node.outputs, *(block.results for block in node.blocks))]
        node.inputs = [self.narrow(value) for value in node.inputs]
        for block in node.blocks:
            self.visit(block)
            block.results = self._forms(block.results, results)
        node.outputs = self._targets(node.outputs, results)
