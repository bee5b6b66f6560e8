"""Ops that the host defines. They add to the built-in ones or override them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar, overload

from tailrace._core.parts.context import ExecutionContext
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.runtime.forking import ForkSafeLock
from tailrace.runtime.native import NativeOp

# These say which nodes run, and when. They have no result that a function could compute.
_FRAME_OPS = frozenset(
    prefix + name for prefix in ("", "Ref") for name in ("Enter", "Exit", "NextIteration", "Switch", "Merge")
)


class OpNode(NamedTuple):
    """What a registered op is called with."""

    name: str
    op: str
    inputs: list[Array]  # read-only
    attrs: dict[str, Any]
    context: ExecutionContext

    @property
    def weights(self) -> list[Array]:
        """Those of a Keras layer, read-only and in Keras's order. Any other op has none."""
        return []

    @property
    def masks(self) -> list[Array | None]:
        """For each input, the mask that a Keras model gives it, or None."""
        return [None] * len(self.inputs)


class LayerNode(OpNode):
    """An OpNode of a Keras layer. It is still a tuple of five."""

    weights: list[Array] = []  # noqa: RUF012  (hides the property, so that each node can have its own)
    masks: list[Array | None] = []  # noqa: RUF012


OpFunction = Callable[[OpNode], Any] | NativeOp
Function = TypeVar("Function", bound=OpFunction)


class Registry:
    """`ops` is replaced and never changed, so a plan that has seen the same dict has nothing to check."""

    def __init__(self) -> None:
        self.ops: Mapping[str, OpFunction] = {}
        self._lock = ForkSafeLock()

    def set(self, name: str, function: OpFunction | None) -> None:
        with self._lock:
            ops = {key: value for key, value in {**self.ops, name: function}.items() if value is not None}
            if ops != self.ops:
                self.ops = ops


REGISTRY = Registry()


class AskedOps(Mapping[str, OpFunction]):
    """The ops that are registered now, under a model's `own`. It notes each name that a plan's making asks about."""

    def __init__(self, own: Mapping[str, OpFunction]) -> None:
        self.registered = REGISTRY.ops
        self._own = own
        self._ops = {**self.registered, **own}
        self._asked: set[Any] = set()

    def __contains__(self, name: object) -> bool:
        self._asked.add(name)
        return name in self._ops

    def __getitem__(self, name: str) -> OpFunction:
        self._asked.add(name)
        return self._ops[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ops)

    def __len__(self) -> int:
        return len(self._ops)

    def agrees_with(self, registered: Mapping[str, OpFunction]) -> bool:
        """Whether these would have given the same answers."""
        return all(registered.get(name) is self._ops.get(name) for name in self._asked.difference(self._own))


def check_op(name: str, function: OpFunction) -> None:
    if not isinstance(name, str) or not name:
        raise InvalidArgumentError(f"an op's name must be a string, but is {name!r}")
    if not callable(function) and not isinstance(function, NativeOp):
        raise InvalidArgumentError(f"the op {name!r} needs a function or a NativeOp, but got {type(function).__name__}")
    if name in _FRAME_OPS:
        raise InvalidArgumentError(f"{name} is part of a graph's control flow, and cannot be overridden")


@overload
def register_op(name: str) -> Callable[[Function], Function]: ...
@overload
def register_op(name: str, fn: Function) -> Function: ...
def register_op(name: str, fn: Any = None) -> Any:
    """Run `fn(node)` for every node of this op, in every model from its next call on. Also a decorator.

    `fn` returns an array, or a list with one for each output. A NativeOp runs without the GIL.
    """
    if fn is None:
        return lambda function: register_op(name, function)
    check_op(name, fn)
    REGISTRY.set(name, fn)
    return fn


def get_registered_op(name: str) -> OpFunction | None:
    """The function that `register_op` was given for this op, or None."""
    return REGISTRY.ops.get(name)


def deregister_op(name: str) -> None:
    """Undo `register_op`. The built-in op, if there is one, is back."""
    REGISTRY.set(name, None)
