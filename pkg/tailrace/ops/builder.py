"""What a composite op sees of the graph that it adds nodes to."""

from collections.abc import Sequence
from typing import Any, Protocol

from tailrace.dtypes import Array
from tailrace.formats.definitions import StoredTensor


class Value(Protocol):
    """A node's output or a constant."""

    dtype: str | None

    @property
    def is_constant(self) -> bool: ...
    @property
    def array(self) -> Array:
        """Of a constant."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a constant."""

    @property
    def size(self) -> int:
        """Of a constant."""


class Builder(Protocol):
    """Adds nodes in the place of the one that is being expanded."""

    def __call__(self, op: str, *inputs: Value, **attrs: Any) -> Value:
        """The first output of a new node."""

    def add(self, op: str, *inputs: Value, **attrs: Any) -> Sequence[Value]:
        """All the outputs of a new node, which may be none."""

    def constant(self, tensor: Array | StoredTensor) -> Value: ...
