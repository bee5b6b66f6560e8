"""What a composite op sees of the graph that it adds nodes to."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from tailrace.dtypes import Array, PartialShape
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


Part = Callable[..., Sequence[Value]]


class FlowBuilder(Builder, Protocol):
    """What a composite op has besides, to make control flow."""

    def known_shape(self, value: Value) -> PartialShape:
        """It takes a walk over the graph, and knows nothing of variables."""

    def call(self, function: str, *arguments: Value) -> Sequence[Value]:
        """Inline a function of the graph's library."""

    def binary_op(self, function: str, dtype: str | None) -> str | None:
        """The one op that a function applies to its two arguments, or "second" if it only gives that one."""

    def loop(self, condition: Callable[..., Value], body: Part, starts: Sequence[Value]) -> Sequence[Value]:
        """Both functions get the loop's variables."""

    def branch(self, condition: Value, then: Part, otherwise: Part) -> Sequence[Value]: ...

    def stand_in(self, thing: object) -> Value:
        """A value for something that exists only while the graph is lowered, such as a dataset."""

    def object_of(self, value: Value) -> object:
        """What the value stands in for."""


def integers(build: Builder, numbers: Any, dtype: str | None = "int32") -> Value:
    return build.constant(np.array(numbers, dtype))


def size_along(build: Builder, x: Value, axis: int, dtype: str = "int32") -> Value:
    bounds = (integers(build, [bound]) for bound in (axis, axis + 1, 1))
    return build("StridedSlice", build("Shape", x, out_type=dtype), *bounds, shrink_axis_mask=1)


def counted_loop(build: FlowBuilder, count: Value, body: Part, starts: Sequence[Value]) -> Sequence[Value]:
    """The body gets the iteration's number, and then the variables."""

    def step(index: Value, *variables: Value) -> list[Value]:
        results = body(index, *variables)
        return [build("AddV2", index, integers(build, 1, count.dtype)), *results]

    zero = integers(build, 0, count.dtype)
    return build.loop(lambda index, *_: build("Less", index, count), step, [zero, *starts])[1:]


def require(build: Builder, condition: Value, message: str) -> None:
    """A check when the graph runs."""
    build.add("Assert", condition, build.constant(np.array(message.encode(), object)))
