"""What the readers of saved objects give."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from tailrace.errors import ModelFormatError
from tailrace.formats.nodes import Malformed
from tailrace.formats.objects.functions import Function

Kind = Literal["object", "list", "dict", "function", "variable", "tensor"]
_MOST_DEPTH = 1000


class ObjectDef(NamedTuple):
    """`read` gives a function's Function, a variable's node, or a tensor's array."""

    kind: Kind
    children: Mapping[str, int] = {}
    read: Callable[[], Any] = lambda: None


class ObjectGraph:
    """The root is object 0. An object may be its own descendant, as when a layer refers to its model."""

    def __init__(self, origin: str, objects: Sequence[ObjectDef]) -> None:
        self.place, self.objects = f"{origin}: the object graph", objects
        self._contents: dict[int, Any] = {}
        if not objects:
            raise ModelFormatError(f"{self.place} has no root")
        for each in objects:
            for name, number in each.children.items():
                if not 0 <= number < len(objects):
                    raise ModelFormatError(f"{self.place} has no object {number}, which is named {name!r}")
        self._parents = self._find_parents()

    def _find_parents(self) -> dict[int, tuple[int, str]]:
        """Along the shortest paths from the root."""
        parents, level = {0: (0, "")}, [0]
        for _ in range(_MOST_DEPTH):
            below = []
            for parent in level:
                for name, child in self.objects[parent].children.items():
                    if child not in parents:
                        parents[child] = parent, name
                        below.append(child)
            if not below:
                return parents
            level = below
        raise ModelFormatError(f"{self.place} is nested more than {_MOST_DEPTH} deep")

    def path(self, number: int) -> str:
        """Such as "blocks.0.encode". The root's is empty."""
        names = []
        while number:
            number, name = self._parents[number]
            names.append(name)
        return ".".join(reversed(names))

    def content(self, number: int) -> Any:
        if number not in self._contents:
            with Malformed(f"{self.place}, at {self.path(number)!r},"):
                self._contents.setdefault(number, self.objects[number].read())
        return self._contents[number]

    def callee(self, number: int) -> int | None:
        """The function that calling an object runs."""
        seen = set()
        while self.objects[number].kind != "function":
            if number in seen:
                raise ModelFormatError(f"{self.place} has a cycle: the __call__ of {self.path(number)!r} is itself")
            seen.add(number)
            if "__call__" not in self.objects[number].children:
                return None
            number = self.objects[number].children["__call__"]
        return number

    def find(self, path: str) -> int | None:
        """The object at a path, whose names may have dots of their own."""
        number = 0
        while path:
            children = self.objects[number].children
            name = max((name for name in children if f"{path}.".startswith(f"{name}.")), key=len, default=None)
            if name is None:
                return None
            number, path = children[name], path[len(name) + 1 :]
        return number

    def functions(self) -> Iterator[tuple[str, Function]]:
        """Those with traces, by their paths, without the signatures and what TensorFlow saves for its own use."""
        for number, (_, name) in self._parents.items():
            if self.objects[number].kind != "function" or (name.startswith("_") and name != "__call__"):
                continue
            path = self.path(number) or "__call__"
            is_internal = path.startswith("signatures.") or "call_and_return_" in name or name.startswith("trace_")
            if not is_internal and self.content(number).traces:
                yield path, self.content(number)
