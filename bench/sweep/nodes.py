"""A workload is a tree of nodes, written without TensorFlow: `op.Sum(floats(64, 512), [1], keep_dims=True)`.

An input that is an array is fed. A Python value or a `Const` is a constant, a list of arrays is a list of inputs, and
a function is called for a constant while TensorFlow builds the graph. `node[1]` is a node's second output.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np


@dataclass(eq=False)
class Const:
    array: np.ndarray


@dataclass(eq=False)
class Quantized:
    """A feed of a dtype that NumPy lacks, such as quint8."""

    array: np.ndarray
    dtype: str


@dataclass
class Function:
    """An attr: a function that applies one op to its first two scalars."""

    op: str
    dtypes: tuple[str, ...] = ("float32", "float32")


@dataclass(eq=False)
class Output:
    node: "Node"
    index: int


@dataclass(eq=False)
class Node:
    op: str
    inputs: tuple[Any, ...]
    attrs: dict[str, Any]
    setup: list["Node"] = field(default_factory=list)  # run once, before the first call
    result: "Node | None" = None  # fetched after this node, instead of its outputs
    fetched: int | None = None  # how many outputs, if not all
    tolerance: float | None = 1e-4  # None if the answer is random, or one of several

    def __getitem__(self, index: int) -> Output:
        return Output(self, index)

    def __str__(self) -> str:
        attrs = [f"{name}={_brief(value)}" for name, value in self.attrs.items()]
        return f"{self.op}({', '.join([*map(_brief, self.inputs), *attrs])})"[:150]

    def then(self, result: "Node") -> "Node":
        return replace(self, result=result)

    def first(self, count: int = 1) -> "Node":
        return replace(self, fetched=count)

    def within(self, tolerance: float | None) -> "Node":
        return replace(self, tolerance=tolerance)

    def parts(self) -> Iterator[Any]:
        """Everything in the tree, in a fixed order."""
        pending: list[Any] = [self]
        while pending:
            part = pending.pop()
            yield part
            if isinstance(part, Node):
                pending += [*part.inputs, *part.setup, part.result]
            elif isinstance(part, Output):
                pending.append(part.node)
            elif isinstance(part, list):
                pending += part

    def walk(self) -> Iterator["Node"]:
        return (part for part in self.parts() if isinstance(part, Node))

    def feeds(self) -> dict[str, np.ndarray]:
        """By the name of the placeholder. An array that is used twice is fed once."""
        arrays = (part.array if isinstance(part, Quantized) else part for part in self.parts())
        distinct = {id(array): array for array in arrays if isinstance(array, np.ndarray)}
        return {f"feed_{number}": array for number, array in enumerate(distinct.values())}

    def key(self) -> str:
        """Changes when the workload does."""
        text = [(node.op, node.attrs, node.fetched, *map(_brief, node.inputs)) for node in self.walk()]
        text += [array.flat[:64].tolist() for array in self.feeds().values()]
        return f"{self.op.rpartition('>')[2]}-{zlib.crc32(repr(text).encode()):08x}"


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{'string' if value.dtype == object else value.dtype}{list(value.shape)}".replace(" ", "")
    if isinstance(value, Const | Quantized):
        return f"{'const' if isinstance(value, Const) else 'quantized'} {_brief(value.array)}"
    if isinstance(value, Node | Output):
        return (value if isinstance(value, Node) else value.node).op
    if isinstance(value, list):
        return f"[{','.join(map(_brief, value[:4]))}{',...' * (len(value) > 4)}]"
    return value.__name__ if callable(value) else repr(value)[:40]


class _Ops:
    def __getattr__(self, name: str) -> Callable[..., Node]:
        return lambda *inputs, **attrs: Node(name, inputs, attrs)

    __getitem__ = __getattr__


op = _Ops()
