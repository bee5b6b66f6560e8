"""The hash tables of a model's graph."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from tailrace._core.parts.resources import ResourceManager
from tailrace.dtypes import Array, dtype_name
from tailrace.formats.definitions import ModelDef
from tailrace.runtime.forking import ForkSafeLock

if TYPE_CHECKING:
    from tailrace._core.kernels.state.lookup import GraphTable
    from tailrace._core.kernels.state.variables import Variable

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")


class Tables:
    """`lock` is the model's, which guards its variables."""

    def __init__(self, resources: ResourceManager, lock: ForkSafeLock) -> None:
        self.resources, self._lock = resources, lock
        self.named: dict[Hashable, GraphTable] = {}
        self.holders: list[Variable] = []  # the variables whose values are handles
        self.captured: set[str] = set()  # see `note_captures`
        self._stored: dict[int, Any] = {}  # the anonymous tables that the holders hold, by handle
        self._loaded: dict[Hashable, tuple[Array, Array] | None] = {}  # None for a static one that is filled
        self._awaited: dict[Hashable, tuple[Array, Array]] = {}  # restored before they exist

    def note_captures(self, model: ModelDef) -> None:
        """A node that a SavedModel hands to its functions is part of a saved object, and TensorFlow runs it once."""
        if model.metadata.get("format") == "saved-model":
            calls = (node for node in model.graph.nodes.values() if node.op in _CALLS)
            self.captured = {ref.node for node in calls for ref in node.inputs}

    def add(self, key: Hashable, name: str, table: "GraphTable") -> None:
        self.resources._declare(name, table)
        self.named[key] = table
        self._apply_awaited()

    def stored_handles(self) -> set[int] | None:
        """Those in variables. None if another thread has the lock, in which case this one has written no variable."""
        if not self.holders or not self._lock.try_acquire():
            return None
        try:
            arrays = [variable.read() for variable in self.holders if variable.has_array]
        finally:
            self._lock.release()
        return {handle for array in arrays for handle in array.view("int64").ravel().tolist()}

    def keep_stored(self, made: dict[int, Any]) -> None:
        """Of the anonymous tables that a call has made, and the earlier ones, keep those that a variable holds."""
        if (held := self.stored_handles()) is not None:
            self._keep({handle: table for handle, table in (self._stored | made).items() if handle in held})

    def _keep(self, stored: dict[int, Any]) -> None:
        if stored != self._stored:
            self._stored = stored
            self.resources._store(stored)

    def remember(self) -> None:
        """Take this as the state to which `reset` goes back, with the anonymous tables that loading has stored."""
        for number, handle in enumerate(sorted(self._stored)):
            self.add(("stored", number), f"anonymous:{number}", self._stored[handle])
        self._keep({})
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
        self._keep({})

    def snapshot(self) -> dict[str, Any]:
        """The tables' part of a model's snapshot."""
        changed = {
            key: table.export()
            for key, table in self.named.items()
            if not table.static or (len(table) and key not in self._loaded)
        }
        given = {
            name: (dtype_name(table.key_dtype), dtype_name(table.value_dtype), table.value_shape, *table.export())
            for name, table in self.resources.hash_tables.items()
            if table is self.resources._given(name)
        }
        if given:
            return {"tables": self._awaited | changed, "given_tables": given}
        return {"tables": self._awaited | changed}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._awaited = {**snapshot["tables"]}
        self._apply_awaited()
        for name, (key_dtype, value_dtype, value_shape, keys, values) in snapshot.get("given_tables", {}).items():
            from tailrace._core.parts.hash_table import HashTable

            table = HashTable(key_dtype, value_dtype, value_shape)
            table.insert(keys, values)
            self.resources.add_hash_table(name, table)

    def _apply_awaited(self) -> None:
        for key in self._awaited.keys() & self.named.keys():
            table = self.named[key]
            (table.initialize if table.static else table.replace)(*self._awaited.pop(key))
