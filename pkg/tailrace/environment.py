"""What the ops of one model share."""

from typing import Any
from weakref import WeakValueDictionary

from tailrace.limits import Limits


class Environment:
    def __init__(self, limits: Limits, seed: int | None) -> None:
        self.limits, self.seed = limits, seed
        self.packed_weights: WeakValueDictionary[Any, Any] = WeakValueDictionary()
