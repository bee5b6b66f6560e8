"""What calls may change in a model: its variables, its tables, and how far its random ops have counted."""

from collections.abc import Hashable
from threading import Lock, RLock
from typing import TYPE_CHECKING

import numpy as np

from tailrace._core.resources import Resource, ResourceManager
from tailrace.dtypes import RESOURCE, Array, PartialShape
from tailrace.limits import Limits

if TYPE_CHECKING:
    from tailrace._core.kernels.lookup import GraphTable
    from tailrace._core.kernels.variables import Variable, VariableMemory


class State:
    """Only the thread that holds `lock` adds to it, or touches a variable."""

    def __init__(self, limits: Limits, seed: int | None) -> None:
        self.resources, self.seed, self._limits = ResourceManager(), seed, limits
        self.lock = RLock()
        self.unready: dict[Hashable, dict[str, str]] = {}  # see graph/missing.py
        self.tables: dict[Hashable, GraphTable] = {}
        self.variables: dict[Hashable, Variable] = {}
        self.variables_by_handle: dict[int, Variable] = {}
        self._drawn: dict[str, int] = {}  # by each random node
        self._drawing = Lock()
        self._memory: VariableMemory | None = None
        self._loaded_tables: dict[Hashable, tuple[Array, Array]] = {}

    def variable(self, container: str, name: str, dtype: int, shape: PartialShape) -> "Variable":
        from tailrace._core.kernels.variables import Variable, VariableMemory

        if (container, name) not in self.variables:
            self._memory = self._memory or VariableMemory(min(self._limits.max_bytes, 1 << 62))
            variable = Variable(name, dtype, shape, self._memory, self.resources)
            self.variables[container, name] = self.variables_by_handle[variable.handle] = variable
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
        self._loaded_tables = {key: table.export() for key, table in self.tables.items() if not table.static}

    def reset(self) -> None:
        for variable in self.variables.values():
            variable.reset()
        for key, table in self.tables.items():
            if key in self._loaded_tables:
                table.replace(*self._loaded_tables[key])
            elif not table.static:
                table.remove(table.export()[0])
        self._drawn.clear()


def handle_tensor(resource: Resource) -> Array:
    return np.array((resource.handle,), RESOURCE)
