"""What calls may change in a model: its variables, its tables, and how far its random ops have counted."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from tailrace._core.parts.resources import Resource, ResourceManager
from tailrace.dtypes import RESOURCE, Array, PartialShape, dtype_code
from tailrace.limits import Limits
from tailrace.runtime.forking import ForkSafeLock
from tailrace.runtime.tables import Tables

if TYPE_CHECKING:
    from tailrace._core.kernels.state.variables import Variable, VariableMemory


class State:
    """Only the thread that holds `lock` adds to it, or touches a variable."""

    def __init__(self, limits: Limits, seed: int | None) -> None:
        self.resources, self.seed, self._limits = ResourceManager(), seed, limits
        self.lock = ForkSafeLock(self._abandon_memory)
        self.unready: dict[Hashable, dict[str, str]] = {}  # see graph/missing.py
        self.tables = Tables(self.resources, self.lock)
        self.variables: dict[Hashable, Variable] = {}
        self.variables_by_handle: dict[int, Variable] = {}
        self.variables_by_name: dict[str, list[Variable]] = {}
        self.tokenizers: dict[int, Any] = {}  # by handle; see ops/text/sentencepieces.py
        self._drawn: dict[str, int] = {}  # by each random node
        self._drawing = ForkSafeLock()
        self._memory: VariableMemory | None = None
        self._awaited: dict[Hashable, Array] = {}  # variables that were restored before they exist

    def variable(self, container: str, name: str, dtype: int, shape: PartialShape) -> "Variable":
        from tailrace._core.kernels.state.variables import Variable, VariableMemory

        if (container, name) not in self.variables:
            self._memory = self._memory or VariableMemory(self._limits.max_bytes)
            variable = Variable(name, dtype, shape, self._memory, self.resources)
            self.variables[container, name] = self.variables_by_handle[variable.handle] = variable
            self.variables_by_name.setdefault(name, []).append(variable)
            if dtype == dtype_code("resource"):
                self.tables.holders.append(variable)
            self._apply_awaited()
        return self.variables[container, name]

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
        self.tables.remember()

    def reset(self) -> None:
        for variable in self.variables.values():
            variable.reset()
        self.tables.reset()
        self._drawn.clear()
        self._awaited = {}

    def snapshot(self) -> dict[str, Any]:
        """What calls have changed since loading."""
        variables = {key: each.read() for key, each in self.variables.items() if each.has_changed and each.has_array}
        return {"variables": self._awaited | variables, "drawn": {**self._drawn}, **self.tables.snapshot()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._awaited = {**snapshot["variables"]}
        self._drawn = {**snapshot["drawn"]}
        self._apply_awaited()
        self.tables.restore(snapshot)

    def _apply_awaited(self) -> None:
        for key in self._awaited.keys() & self.variables.keys():
            self.variables[key].assign(self._awaited.pop(key))

    def _abandon_memory(self) -> None:
        """In a forked child: a thread of the parent may have been changing the variables' arena."""
        if self._memory is not None:
            self._memory = type(self._memory)(self._limits.max_bytes)
            for variable in self.variables.values():
                variable.move_on(self._memory)


def handle_tensor(resource: Resource) -> Array:
    return np.array((resource.handle,), RESOURCE)
