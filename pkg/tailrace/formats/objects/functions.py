"""A saved function: its parameters, its traces, and which trace a call gets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from tailrace.dtypes import Array, TensorSpec
from tailrace.errors import InvalidArgumentError
from tailrace.feeds.composites import RaggedSpec, SparseSpec
from tailrace.feeds.nests import SPECS, Fit, Path, Unsupported, describe, gather, leaves
from tailrace.formats.definitions import Entry

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Parameters(NamedTuple):
    """Of the Python function that was traced, without `self`."""

    positional: Sequence[str] = ()
    defaults: Mapping[str, Any] = {}
    keyword_only: Sequence[str] = ()

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any], defaults: Mapping[str, Any]) -> Arguments | None:
        """By position where that is possible, and with the defaults. None if an argument is missing."""
        if len(args) >= len(self.positional) and not self.keyword_only:
            return args, kwargs
        kwargs = dict(kwargs)
        for name in self.positional[len(args) :]:
            if name not in kwargs and name not in defaults:
                return None
            args += (kwargs.pop(name) if name in kwargs else defaults[name],)
        for name in self.keyword_only:
            if name in defaults:
                kwargs.setdefault(name, defaults[name])
        return args, kwargs

    def named(self, arguments: Arguments) -> dict[str, Any]:
        """In the order of their tensors. Those of `*args` are named as TensorFlow names them."""
        args, kwargs = arguments
        names = [*self.positional, *(f"args_{number}" for number in range(len(args) - len(self.positional)))]
        return dict(zip(names, args)) | dict(sorted(kwargs.items()))


class Trace:
    """One graph of a function. `connect` makes its entry from the specs of its input and output tensors, by key."""

    def __init__(
        self,
        parameters: Parameters,
        arguments: Arguments,
        results: Any,
        connect: Callable[[dict[str, TensorSpec], dict[str, TensorSpec]], Entry],
    ) -> None:
        self.args, self.kwargs = parameters.bind(*arguments, parameters.defaults) or arguments
        self.arguments = parameters.named((self.args, self.kwargs))
        self.results = results
        self._connect = connect

    @cached_property
    def entry(self) -> Entry:
        inputs = [leaf for name, nest in self.arguments.items() for leaf in leaves(nest, (name,))]
        outputs = list(leaves(self.results))
        for _, leaf in (*inputs, *outputs):
            if isinstance(leaf, Unsupported):
                raise InvalidArgumentError(f"the trace {self} takes or gives {leaf.what}, which is not supported")
        # The keys of a sole dict need no prefix.
        if len({path[0] for path, leaf in inputs if isinstance(leaf, SPECS)}) == 1:
            inputs = [(path[1:] if path[1:] and isinstance(path[1], str) else path, leaf) for path, leaf in inputs]
        outputs = [(_output_path(path), leaf) for path, leaf in outputs]
        return self._connect(_by_key(inputs), _by_key(outputs))

    @cached_property
    def fixed(self) -> dict[str, Any]:
        """The arguments that hold no tensor."""
        return {
            name: nest
            for name, nest in self.arguments.items()
            if not any(isinstance(leaf, SPECS) for _, leaf in leaves(nest))
        }

    def tensors(self, arguments: Arguments | None, fit: Fit) -> list[Array] | None:
        """None if the arguments do not fit."""
        if arguments is None or len(arguments[0]) != len(self.args):
            return None
        arrays: list[Array] = []
        for nest, value in zip(self.args, arguments[0]):
            if not gather(nest, value, fit, arrays):
                return None
        if (self.kwargs or arguments[1]) and not gather(self.kwargs, arguments[1], fit, arrays):
            return None
        return arrays

    def __str__(self) -> str:
        arguments = ", ".join(f"{name}={describe(nest)}" for name, nest in self.arguments.items())
        return f"({arguments}) -> {describe(self.results)}"


def _output_path(path: Path) -> Path:
    if path and isinstance(path[0], str):
        return path
    return (f"output_{path[0] if path else 0}", *path[1:])


def _by_key(found: Sequence[tuple[Path, Any]]) -> dict[str, TensorSpec]:
    specs: dict[str, TensorSpec] = {}
    for path, leaf in found:
        for key, spec in _components("/".join(map(str, path)), leaf):
            while key in specs:
                key += "_"
            specs[key] = spec
    return specs


def _components(key: str, leaf: Any) -> Iterator[tuple[str, TensorSpec]]:
    """Named as those of a signature are."""
    if isinstance(leaf, TensorSpec):
        yield key, leaf
    elif isinstance(leaf, RaggedSpec | SparseSpec):
        parts = leaf.components()
        names = range(len(parts)) if isinstance(leaf, RaggedSpec) else ("indices", "values", "dense_shape")
        yield from ((f"{key}/{name}", part) for name, part in zip(names, parts))


class Function:
    """One with an `input_signature` `casts` arrays. A concrete one has one trace, and `keywords` for its tensors."""

    def __init__(
        self,
        parameters: Parameters,
        traces: Sequence[Trace],
        casts: bool = True,
        keywords: Sequence[str] | None = None,
        most_positional: int = 0,
    ) -> None:
        self.parameters, self.traces = parameters, traces
        self._fits = (Fit.CAST,) if casts else (Fit.EXACT, Fit.PYTHON)
        self._keywords, self._most_positional = keywords, most_positional
        # A concrete function remembers the Python values that it was traced with.
        self._defaults = parameters.defaults if keywords is None else {**parameters.defaults, **traces[0].fixed}

    def pick(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Trace, list[Array]] | None:
        """The first trace that fits as the arguments are, or else the first that fits once they are converted."""
        arguments = self.parameters.bind(args, kwargs, self._defaults)
        for fit in self._fits:
            for trace in self.traces:
                arrays = trace.tensors(arguments, fit)
                if arrays is not None:
                    return trace, arrays
        return self._pick_flat(args, kwargs)

    def _pick_flat(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Trace, list[Array]] | None:
        if self._keywords is None or len(args) > self._most_positional:
            return None
        names = self._keywords[len(args) :]
        if kwargs.keys() != set(names):
            return None
        trace = self.traces[0]
        specs = [port.spec for port in trace.entry.ports.inputs.values()]
        arrays: list[Array] = []
        return (trace, arrays) if gather(specs, [*args, *(kwargs[name] for name in names)], Fit.CAST, arrays) else None

    def default_traces(self) -> list[Trace]:
        """Those that a call with tensors alone can reach. Failing that, those that are not for training, or all."""
        defaults = self.parameters.defaults
        reached = [
            trace
            for trace in self.traces
            if all(
                name in defaults and gather(nest, defaults[name], Fit.EXACT, []) for name, nest in trace.fixed.items()
            )
        ]
        return reached or [trace for trace in self.traces if trace.fixed.get("training") is not True] or [*self.traces]
