"""What calls may change in a model: its variables, its tables, and how far its random ops have counted."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from tailrace._core.parts.resources import Resource, ResourceManager
from tailrace.dtypes import RESOURCE, Array, PartialShape
from tailrace.limits import Limits
from tailrace.runtime.forking import ForkSafeLock

if TYPE_CHECKING:
    from tailrace._core.kernels.state.lookup import GraphTable
    from tailrace._core.kernels.state.variables import Variable, VariableMemory


class State:
    """Only the thread that holds `lock` adds to it, or touches a variable."""

    def __init__(self, limits: Limits, seed: int | None) -> None:
        self.resources, self.seed, self._limits = ResourceManager(), seed, limits
        self.lock = ForkSafeLock(self._abandon_memory)
        self.unready: dict[Hashable, dict[str, str]] = {}  # see graph/missing.py
        self.tables: dict[Hashable, GraphTable] = {}
        self.variables: dict[Hashable, Variable] = {}
        self.variables_by_handle: dict[int, Variable] = {}
        self._drawn: dict[str, int] = {}  # by each random node
        self._drawing = ForkSafeLock()
        self._memory: VariableMemory | None = None
        self._loaded_tables: dict[Hashable, tuple[Array, Array] | None] = {}  # None for a static one that is filled
        self._awaited: dict[str, dict[Hashable, Any]] = {"variables": {}, "tables": {}}  # restored before they exist

    def variable(self, container: str, name: str, dtype: int, shape: PartialShape) -> "Variable":
        from tailrace._core.kernels.state.variables import Variable, VariableMemory

        if (container, name) not in self.variables:
            self._memory = self._memory or VariableMemory(self._limits.max_bytes)
            variable = Variable(name, dtype, shape, self._memory, self.resources)
            self.variables[container, name] = self.variables_by_handle[variable.handle] = variable
            self._apply_awaited()
        return self.variables[container, name]

    def add_table(self, key: Hashable, name: str, table: "GraphTable") -> None:
        self.tables[key] = table
        self.resources.add_hash_table(name, table)
        self._apply_awaited()

    def draw(self, node: str, count: int) -> int:
        """Reserve the next part of a node's random stream, and return where it starts. Any thread may."""
        with self._drawing:
            start = self._drawn.get(node, 0)
            self._drawn[node] = start + count
        return start

    def remember(self) -> None:
        """Take this as the state to which `reset` goes back."""
        for variable in self.variables.values():
            variable.remember()
        self._loaded_tables = {
            key: None if table.static else table.export() for key, table in self.tables.items() if len(table)
        }

    def reset(self) -> None:
        for variable in self.variables.values():
            variable.reset()
        for key, table in self.tables.items():
            if contents := self._loaded_tables.get(key):
                table.replace(*contents)
            elif not table.static:
                table.remove(table.export()[0])
        self._drawn.clear()
        self._awaited = {"variables": {}, "tables": {}}

    def snapshot(self) -> dict[str, Any]:
        """What calls have changed since loading."""
        variables = {key: each.read() for key, each in self.variables.items() if each.has_changed and each.has_array}
        tables = {
            key: table.export()
            for key, table in self.tables.items()
            if not table.static or (len(table) and key not in self._loaded_tables)
        }
        awaited = self._awaited
        return {
            "variables": awaited["variables"] | variables,
            "tables": awaited["tables"] | tables,
            "drawn": {**self._drawn},
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._awaited = {kind: {**snapshot[kind]} for kind in self._awaited}
        self._drawn = {**snapshot["drawn"]}
        self._apply_awaited()

    def _apply_awaited(self) -> None:
        variables, tables = self._awaited["variables"], self._awaited["tables"]
        for key in variables.keys() & self.variables.keys() if variables else ():
            self.variables[key].assign(variables.pop(key))
        for key in tables.keys() & self.tables.keys() if tables else ():
            table = self.tables[key]
            (table.initialize if table.static else table.replace)(*tables.pop(key))

    def _abandon_memory(self) -> None:
        """In a forked child: a thread of the parent may have been changing the variables' arena."""
        if self._memory is not None:
            self._memory = type(self._memory)(self._limits.max_bytes)
            for variable in self.variables.values():
                variable.move_on(self._memory)


def handle_tensor(resource: Resource) -> Array:
    return np.array((resource.handle,), RESOURCE)
