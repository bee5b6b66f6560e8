"""What the ops of one model share."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from tailrace._core.runtime.watch import Canceller
from tailrace.dtypes import Array
from tailrace.errors import ModelFormatError
from tailrace.formats.definitions import ModelDef, SavedVariables, StoredTensor, read_tensor
from tailrace.formats.files import MemoryFiles
from tailrace.limits import Limits
from tailrace.runtime.state import State

if TYPE_CHECKING:
    from tailrace._core.kernels.state.variables import Variable


class Environment:
    def __init__(self, model: ModelDef, limits: Limits, seed: int | None) -> None:
        self.limits, self.canceller, self.state = limits, Canceller(limits.max_seconds), State(limits, seed)
        self.weights, self.functions = Weights(model.weights, self.state), model.graph.functions
        self.files, self._checkpoint = model.request.files if model.request else MemoryFiles({}), model.checkpoint
        self.packed_weights: WeakValueDictionary[Any, Any] = WeakValueDictionary()

    def checkpoint_at(self, prefix: str) -> SavedVariables:
        """The one that the model was loaded with, or another in its folder."""
        if self._checkpoint is not None and prefix == self._checkpoint.prefix:
            return self._checkpoint
        from tailrace.formats.checkpoint.locate import find
        from tailrace.formats.checkpoint.reader import Checkpoint

        location = find(self.files, self.files.name_for_graph(prefix))
        if location is None:
            raise ModelFormatError(f"the model's folder has no checkpoint {prefix!r}")
        return Checkpoint(location)


class Weights(Mapping[str, Array]):
    """The file's constants, each decoded when it is asked for, and the variables as they are now."""

    def __init__(self, stored: Mapping[str, Array | StoredTensor], state: State) -> None:
        self._stored, self._state = stored, state

    def _variables(self) -> "dict[str, Variable]":
        with self._state.lock:
            return {variable.name: variable for variable in self._state.variables.values() if variable.has_array}

    def __getitem__(self, name: str) -> Array:
        if name in self._stored:
            view = read_tensor(self._stored[name]).view()
            view.flags.writeable = False
            return view
        with self._state.lock:
            return self._variables()[name].read()

    def __contains__(self, name: object) -> bool:
        return name in self._stored or name in self._variables()

    def __iter__(self) -> Iterator[str]:
        return iter([*self._stored, *(name for name in self._variables() if name not in self._stored)])

    def __len__(self) -> int:
        return sum(1 for _ in self)
