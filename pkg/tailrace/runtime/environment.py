"""What the ops of one model share."""

from collections.abc import Iterator, Mapping
from copy import copy
from typing import TYPE_CHECKING, Any

from tailrace._core.runtime.watch import Canceller
from tailrace.dtypes import Array
from tailrace.errors import ModelFormatError
from tailrace.formats.definitions import ModelDef, SavedVariables, StoredTensor, read_tensor
from tailrace.formats.files import MemoryFiles
from tailrace.limits import Limits
from tailrace.runtime.state import State
from tailrace.runtime.store import Store

if TYPE_CHECKING:
    from tailrace._core.kernels.state.variables import Variable

PRECISIONS = ("int8",)  # beside the graph's own


class Environment:
    def __init__(self, model: ModelDef, limits: Limits, seed: int | None, precision: str | None = None) -> None:
        self.precision = precision
        self.limits, self.canceller, self.state = limits, Canceller(limits.max_seconds), State(limits, seed)
        self.weights, self.functions = Weights(model.weights, self.state), model.graph.functions
        self.files, self._checkpoint = model.request.files if model.request else MemoryFiles({}), model.checkpoint
        self.store = Store(limits.max_bytes)
        self.restless: frozenset[Variable] = frozenset()

    def with_restless(self, variables: "frozenset[Variable]") -> "Environment":
        """The same, for a plan that must not take these variables as constants."""
        if not variables:
            return self
        environment = copy(self)
        environment.restless = variables
        return environment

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

    def _variable(self, name: Any) -> "Variable | None":
        """Of namesakes in several containers, the last that has a value."""
        with self._state.lock:
            namesakes = self._state.variables_by_name.get(name, [])
            return next((variable for variable in reversed(namesakes) if variable.has_array), None)

    def __getitem__(self, name: str) -> Array:
        if name in self._stored:
            view = read_tensor(self._stored[name]).view()
            view.flags.writeable = False
            return view
        with self._state.lock:
            variable = self._variable(name)
            if variable is None:
                raise KeyError(name)
            return variable.read()

    def __contains__(self, name: object) -> bool:
        return name in self._stored or self._variable(name) is not None

    def __iter__(self) -> Iterator[str]:
        with self._state.lock:
            variables = [name for name in self._state.variables_by_name if self._variable(name) is not None]
        return iter([*self._stored, *(name for name in variables if name not in self._stored)])

    def __len__(self) -> int:
        return sum(1 for _ in self)
