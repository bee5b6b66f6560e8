"""The table of built-in ops, and the decorators that define one.

    @op("Cumsum")
    def cumsum(x, axis, *, exclusive=False, reverse=False): ...    # NumPy: inputs, then attrs with their defaults

    @native_op("Squeeze", inputs=1)
    def squeeze(*, squeeze_dims=()): return Squeeze(squeeze_dims)  # attrs in, a native Kernel out

    @composite_op("BiasRelu", inputs=2)
    def bias_relu(build, x, bias): return build("Relu", build("BiasAdd", x, bias))  # in terms of other ops

An op may have a function and a kernel, with `@op(..., kernel=factory)`: the function then serves the dtypes that the
kernel declines. A factory's parameters are attrs too, and it may return None to leave a node to the function.

A function gets read-only arrays and returns an array, or a tuple or list of them for any other number of outputs
than one. It raises InvalidArgumentError for what TensorFlow refuses; the executor adds the node's name.

With `facts=rule`, passes learn the shapes of an op's outputs; facts.py describes a rule.

After adding an op, run `make generate`, which lists it in index.py and in the manual.

Two parameter names are not attrs: `node_name`, and `environment`, the model's Environment.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property, lru_cache
from importlib import import_module
from typing import Any, Literal, NamedTuple, TypeVar

from tailrace.dtypes import CODES
from tailrace.errors import LimitError, ModelFormatError
from tailrace.ops.index import MODULES

_MOST_OUTPUTS = 1 << 20
_MODULE_OF = {name: module for module, names in MODULES.items() for name in names.split()}
_REQUIRED = object()
_definitions: dict[str, "OpDef"] = {}

State = Literal["reads", "writes"] | None
Rule = Callable[..., Any] | None  # see facts.py
Function = TypeVar("Function", bound=Callable[..., Any])


class Output(NamedTuple):
    port: str
    dtype: str | None  # None when the node lacks the attr that says


_output = lru_cache(maxsize=1024)(Output)


@cache
def _parse_outputs(notation: str) -> list[tuple[str, str, str]]:
    parsed = []
    for item in notation.split():
        port, _, rest = item.rpartition(":")
        kind, _, count = rest.partition("*")
        parsed.append((port, kind, count))
    return parsed


def list_outputs(notation: str, attrs: Mapping[str, Any]) -> list[Output]:
    """A node's outputs, from the `outputs` of its op."""
    outputs: list[Output] = []
    for port, kind, count_attr in _parse_outputs(notation):
        types = kind if kind in CODES else attrs.get(kind)
        if not count_attr and isinstance(types, str):
            outputs.append(_output(port, types))
            continue
        count = attrs.get(count_attr) if count_attr else 1
        if not isinstance(count, int) or count < 0:
            raise ModelFormatError(f"the attr {count_attr!r} must be a count, but is {count!r}")
        if count > _MOST_OUTPUTS:
            raise LimitError(f"the attr {count_attr!r} asks for {count:,} outputs")
        for dtype in types if isinstance(types, list | tuple) else [types] * count:
            outputs.append(Output(port, dtype if isinstance(dtype, str) else None))
    return outputs


class OpDef:
    def __init__(
        self,
        name: str,
        *,
        function: Callable[..., Any] | None = None,
        kernel: Callable[..., Any] | None = None,
        expand: Callable[..., Any] | None = None,
        inputs: int | tuple[int, int | None] | None = None,
        outputs: str = "T",
        state: State = None,
        references: int = 0,
        facts: Rule = None,
    ) -> None:
        self.facts = facts
        self.name, self.function, self.kernel, self.expand = name, function, kernel, expand
        self.module = ""  # that defines it, such as "math.matmul"
        self.outputs, self.state, self.references, self._inputs = outputs, state, references, inputs

    @cached_property
    def input_range(self) -> tuple[int, int | None]:
        """The least and the most inputs; None for no limit."""
        if self._inputs is not None:
            return (self._inputs, self._inputs) if isinstance(self._inputs, int) else self._inputs
        assert self.function is not None
        code = self.function.__code__
        variadic = code.co_flags & 0x04
        return code.co_argcount - len(self.function.__defaults__ or ()), None if variadic else code.co_argcount

    @property
    def output_types(self) -> list[str]:
        """For each item of `outputs`, the name of a dtype or of an attr."""
        return [kind for _, kind, _ in _parse_outputs(self.outputs)]

    @cached_property
    def _function_attrs(self) -> dict[str, Any]:
        return _parameters(self.function or self.expand, keyword_only=True)

    @cached_property
    def _kernel_attrs(self) -> dict[str, Any]:
        return _parameters(self.kernel, keyword_only=False)

    @cached_property
    def _facts_attrs(self) -> dict[str, Any]:
        return _parameters(self.facts, keyword_only=True)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        both = (*self._kernel_attrs.items(), *self._function_attrs.items())
        return {name: value for name, value in both if value is not _REQUIRED}

    def function_arguments(self, attrs: Mapping[str, Any]) -> dict[str, Any]:
        return _pick(self._function_attrs, attrs)

    def facts_arguments(self, attrs: Mapping[str, Any]) -> dict[str, Any]:
        return _pick(self._facts_attrs, attrs)

    def kernel_arguments(self, attrs: Mapping[str, Any]) -> dict[str, Any]:
        return _pick(self._kernel_attrs, attrs)


def _parameters(function: Callable[..., Any] | None, keyword_only: bool) -> dict[str, Any]:
    if function is None or isinstance(function, type):
        return {}
    code = function.__code__
    names = code.co_varnames[code.co_argcount if keyword_only else 0 : code.co_argcount + code.co_kwonlyargcount]
    defaults = dict(zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1]))
    defaults.update(function.__kwdefaults__ or {})
    return {name: defaults.get(name, _REQUIRED) for name in names}


def _pick(wanted: Mapping[str, Any], attrs: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return {name: attrs[name] for name in wanted}
    except KeyError as error:
        raise ModelFormatError(f"the attr {error} is missing") from None


def _define(definition: OpDef) -> None:
    assert definition.name not in _definitions, f"{definition.name} is defined twice"
    _definitions[definition.name] = definition
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_name != "<module>":  # a helper may be another module's
        frame = frame.f_back
    definition.module = frame.f_globals["__name__"].removeprefix("tailrace.ops.")


def op(
    *names: str, outputs: str = "T", state: State = None, kernel: Callable[..., Any] | None = None, facts: Rule = None
) -> Callable[[Function], Function]:
    """Define ops by a NumPy function.

    `outputs` lists TensorFlow's output arguments in order, each as `[port:]type[*count]`. The type is a dtype's name
    or an attr, which may hold a list of types; the count is an attr. One output needs no port: "bool",
    "T*num_split", "values:T indices:index_type". An op with a `state` is never folded, merged or reordered,
    and one that "writes" it runs even if nothing uses its outputs.
    """

    def define(function: Function) -> Function:
        for name in names:
            _define(OpDef(name, function=function, kernel=kernel, outputs=outputs, state=state, facts=facts))
        return function

    return define


def native_op(
    *names: str,
    inputs: int | tuple[int, int | None],
    outputs: str = "T",
    state: State = None,
    references: int = 0,
    facts: Rule = None,
) -> Callable[[Function], Function]:
    """Define ops by a kernel factory alone: a function of attrs, or a Kernel class that takes none.

    `inputs` is their number, or the least and the most. A v1 variable comes as its handle among the first
    `references` inputs, and as its value elsewhere.
    """

    def define(factory: Function) -> Function:
        for name in names:
            _define(
                OpDef(
                    name,
                    kernel=factory,
                    inputs=inputs,
                    outputs=outputs,
                    state=state,
                    references=references,
                    facts=facts,
                )
            )
        return factory

    return define


def composite_op(
    *names: str, inputs: int | tuple[int, int | None], outputs: str = "T", references: int = 0
) -> Callable[[Function], Function]:
    """Define ops by a function that adds other nodes to the graph: a Builder, the inputs' Values, then attrs."""

    def define(expand: Function) -> Function:
        for name in names:
            _define(OpDef(name, expand=expand, inputs=inputs, outputs=outputs, references=references))
        return expand

    return define


def find_op(name: str) -> OpDef | None:
    """A module is imported when one of its ops is first asked for, so a model pays only for those that it needs."""
    if name not in _definitions and name in _MODULE_OF:
        import_module(f"tailrace.ops.{_MODULE_OF[name]}")
    return _definitions.get(name)


def all_ops() -> Iterator[OpDef]:
    """Found by importing every module, without the index."""
    from pkgutil import walk_packages

    for module in walk_packages(import_module("tailrace.ops").__path__, "tailrace.ops."):
        import_module(module.name)
    return iter(sorted(_definitions.values(), key=lambda definition: definition.name))
