"""What the ops of one model share."""

from collections.abc import Iterator, Mapping
from typing import Any
from weakref import WeakValueDictionary

from tailrace._core.watch import Canceller
from tailrace.dtypes import Array
from tailrace.formats.definitions import ModelDef, StoredTensor, read_tensor
from tailrace.limits import Limits
from tailrace.state import State


class Environment:
    def __init__(self, model: ModelDef, limits: Limits, seed: int | None) -> None:
        self.limits, self.canceller, self.state = limits, Canceller(), State(limits, seed)
        self.weights, self.functions = Weights(model.weights), model.graph.functions
        self.packed_weights: WeakValueDictionary[Any, Any] = WeakValueDictionary()


class Weights(Mapping[str, Array]):
    """Decodes a weight when it is asked for."""

    def __init__(self, stored: Mapping[str, Array | StoredTensor]) -> None:
        self._stored = stored

    def __getitem__(self, name: str) -> Array:
        view = read_tensor(self._stored[name]).view()
        view.flags.writeable = False
        return view

    def __contains__(self, name: object) -> bool:
        return name in self._stored

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored)

    def __len__(self) -> int:
        return len(self._stored)
