"""The hash tables of a model's graph."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from tailrace._core.parts.resources import ResourceManager
from tailrace.dtypes import Array
from tailrace.runtime.forking import ForkSafeLock

if TYPE_CHECKING:
    from tailrace._core.kernels.state.lookup import GraphTable
    from tailrace._core.kernels.state.variables import Variable


class Tables:
    """`lock` is the model's, which guards its variables."""

    def __init__(self, resources: ResourceManager, lock: ForkSafeLock) -> None:
        self._resources, self._lock = resources, lock
        self.named: dict[Hashable, GraphTable] = {}
        self.holders: list[Variable] = []  # the variables whose values are handles
        self._loaded: dict[Hashable, tuple[Array, Array] | None] = {}  # None for a static one that is filled
        self._awaited: dict[Hashable, tuple[Array, Array]] = {}  # restored before they exist

    def add(self, key: Hashable, name: str, table: "GraphTable") -> None:
        self.named[key] = table
        self._resources.add_hash_table(name, table)
        self._apply_awaited()

    def remember(self) -> None:
        """Take this as the state to which `reset` goes back."""
        self._loaded = {
            key: None if table.static else table.export() for key, table in self.named.items() if len(table)
        }

    def reset(self) -> None:
        for key, table in self.named.items():
            if contents := self._loaded.get(key):
                table.replace(*contents)
            elif not table.static:
                table.remove(table.export()[0])
        self._awaited = {}

    def snapshot(self) -> dict[str, Any]:
        """The tables' part of a model's snapshot."""
        changed = {
            key: table.export()
            for key, table in self.named.items()
            if not table.static or (len(table) and key not in self._loaded)
        }
        return {"tables": self._awaited | changed}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._awaited = {**snapshot["tables"]}
        self._apply_awaited()

    def _apply_awaited(self) -> None:
        for key in self._awaited.keys() & self.named.keys():
            table = self.named[key]
            (table.initialize if table.static else table.replace)(*self._awaited.pop(key))
