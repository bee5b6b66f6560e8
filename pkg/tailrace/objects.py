"""`Model.root`: a SavedModel as the object that was saved.

These are views, made as they are asked for. They hold no weights, and refer to no parent, so they form no cycle.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError, ModelFormatError, out_of_memory, printable, unknown_name
from tailrace.feeds.nests import describe, rebuild
from tailrace.formats.definitions import NodeDef, read_tensor
from tailrace.formats.objects.functions import Function
from tailrace.formats.objects.graph import ObjectGraph
from tailrace.runtime.runner import Runner
from tailrace.signature import without_aliases


def object_graph(runner: Runner) -> ObjectGraph:
    model = runner.model
    if model.objects is None:
        raise InvalidArgumentError(f"{model.origin} is not a SavedModel, so it has no saved objects")
    graph: ObjectGraph = model.objects()
    return graph


class SavedObject:
    """Its attributes are the objects, variables and functions that were saved with it."""

    def __init__(self, runner: Runner, owner: Callable[[], Any], number: int) -> None:
        self.__runner, self.__owner, self.__number = runner, owner, number
        self.__views: dict[str, Any] = {}
        self._children = object_graph(runner).objects[number].children

    def _child(self, name: str) -> Any:
        child = self.__views.get(name)
        if child is None:
            child = view(self.__runner, self.__owner, self._children[name])
            if isinstance(child, SavedObject):  # a variable is read anew each time
                self.__views[name] = child
        return child

    def _path(self) -> str:
        return f"root.{object_graph(self.__runner).path(self.__number)}".removesuffix(".")

    def __getattr__(self, name: str) -> Any:
        if name not in self._children:
            raise AttributeError(str(unknown_name(printable(self._path()), "attribute", name, self._children)))
        return self._child(name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._children})

    def __reduce__(self) -> tuple[Any, ...]:
        """As its model and its number, so all that are pickled together share one model."""
        return object_of, (self.__owner(), self.__number)

    def __repr__(self) -> str:
        if self.__runner.closed:
            return f"<tailrace.{type(self).__name__} of a closed model>"
        return printable(f"<tailrace.{type(self).__name__} {self._path()}{self._about()}>")

    def _about(self) -> str:
        return f" with {[name for name in self._children if not name.startswith('_')]}"


class SavedFunction(SavedObject):
    """A function, or an object that can be called."""

    def __init__(self, runner: Runner, owner: Callable[[], Any], number: int, callee: int) -> None:
        super().__init__(runner, owner, number)
        self.__runner, self.__callee = runner, callee

    def __function(self) -> Function:
        function: Function = object_graph(self.__runner).content(self.__callee)
        return function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        runner = self.__runner
        deadline = runner.start_call(None, None)
        try:
            picked = self.__function().pick(args, kwargs)
        except MemoryError as error:
            raise out_of_memory("the arguments", error) from error
        if picked is None:
            given = ", ".join([*map(describe, args), *(f"{name}={describe(item)}" for name, item in kwargs.items())])
            traces = "".join(f"\n  {printable(str(trace))}" for trace in self.__function().traces) or " none"
            raise InvalidArgumentError(f"no trace of {printable(self._path())} fits ({given}). It has:{traces}")
        trace, arrays = picked
        entry = trace.entry
        feeds = entry.feeds
        if entry.has_aliases:
            feeds, arrays = without_aliases(list(entry.ports.inputs), feeds, arrays)
        results = runner.run((feeds, entry.fetches, entry), arrays, None, None, deadline)
        return rebuild(trace.results, iter(results))

    def _about(self) -> str:
        traces = " or ".join(map(str, self.__function().traces))
        return f" {traces}" + super()._about() * bool(self._children)


class SavedDict(SavedObject, Mapping[str, Any]):
    def __getitem__(self, key: str) -> Any:
        return self._child(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._children)

    def __len__(self) -> int:
        return len(self._children)


class SavedList(SavedObject, Sequence[Any]):
    """Also a tuple. An item that TensorFlow could not save is None."""

    _MOST_GAPS = 1 << 20

    def __init__(self, runner: Runner, owner: Callable[[], Any], number: int) -> None:
        super().__init__(runner, owner, number)
        positions = (int(name[:20]) for name in self._children if name.isdecimal())
        self.__positions = range(max(positions, default=-1) + 1)
        if self.__positions.stop > len(self._children) + self._MOST_GAPS:
            raise ModelFormatError(f"{object_graph(runner).place} has a list with an item {self.__positions[-1]}")

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in self.__positions[index]]
        name = str(self.__positions[index])
        return self._child(name) if name in self._children else None

    def __len__(self) -> int:
        return len(self.__positions)

    def _about(self) -> str:
        return f" of {len(self)} items"


def view(runner: Runner, owner: Callable[[], Any], number: int) -> Any:
    graph = object_graph(runner)
    match graph.objects[number].kind:
        case "variable":
            return _read_variable(runner, graph.content(number))
        case "tensor":
            array = read_tensor(graph.content(number)).view()
            array.flags.writeable = False
            return array
        case "list":
            return SavedList(runner, owner, number)
        case "dict":
            return SavedDict(runner, owner, number)
    callee = graph.callee(number)
    return SavedObject(runner, owner, number) if callee is None else SavedFunction(runner, owner, number, callee)


def _read_variable(runner: Runner, node: NodeDef) -> Array:
    state, container = runner.environment.state, node.attrs.get("container", "")
    with state.lock:
        for name in (node.attrs.get("shared_name"), node.name):
            variable = state.variables.get((container, name))
            if variable is not None and variable.has_array:
                return variable.read()
    raise InvalidArgumentError(f"the variable {node.name!r} has no value that an array can hold")


def object_of(model: Any, number: int) -> Any:
    """Pickles name this function, so it must stay here."""
    return view(model._runner, model._owner, number)
