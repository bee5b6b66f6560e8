"""A step of a plan, as the executor reads it, and the two kinds of Python function that can serve one."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any, NoReturn

import numpy as np

from tailrace._core.parts.context import ExecutionContext
from tailrace._core.runtime.allocation import BoundedArrays
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import CODES, Array, TensorSpec, numpy_dtype
from tailrace.errors import InvalidArgumentError, at_node
from tailrace.feeds.conversion import Converter, as_array
from tailrace.formats.definitions import CustomLayer, StoredTensor, read_tensor
from tailrace.graph.ir import REGISTERED, Node
from tailrace.runtime.environment import Environment
from tailrace.runtime.native import NativeOp
from tailrace.runtime.registry import LayerNode, OpNode

_MOST_INPUTS_SHOWN = 6


class Step:
    """The kernel runs, or the function if there is no kernel or it declines. Then `releases` are emptied.

    If one of the `guards` is dead, the step is skipped, and the next is `if_dead`. A kernel may jump to a `target`.
    A step that `stands_for` some of the next ones skips them, unless it declines. It then releases nothing.
    """

    __slots__ = (
        "function", "guards", "if_dead", "inputs", "kernel", "name", "op", "outputs", "releases", "stands_for",
        "targets",
    )  # fmt: skip

    def __init__(
        self, node: Node, kernel: Kernel | None, inputs: list[int], outputs: list[int], releases: list[int]
    ) -> None:
        self.name, self.op, self.kernel = node.name, node.label, kernel
        self.inputs, self.outputs, self.releases = inputs, outputs, releases
        self.function: _BuiltIn | _Registered | None = None
        self.guards: Sequence[int] = ()
        self.if_dead: int | None = None
        self.targets: list[int] = []
        self.stands_for = 0

    def explain(self, error: Exception, inputs: list[TensorSpec], frames: str) -> NoReturn:
        shown = [str(spec) for spec in inputs[:_MOST_INPUTS_SHOWN]]
        if len(inputs) > _MOST_INPUTS_SHOWN:
            shown.append("...")
        notes = []
        if shown:
            notes.append(f"inputs: {', '.join(shown)}")
        if frames:
            notes.append(f"in the loop and iteration {frames!r}")
        raise at_node(error, self.name, self.op, f" ({'; '.join(notes)})" if notes else "") from error


def bind(step: Step, node: Node, environment: Environment) -> None:
    """Give the step the node's kernel and function."""
    if node.op == REGISTERED and isinstance(node.attrs["function"], NativeOp):
        return _bind_native(step, node)
    if node.op == REGISTERED:
        step.function = _RegisteredLayer(node) if "layer" in node.attrs else _Registered(node)
        return
    definition = node.definition
    assert definition is not None
    attrs = {**node.attrs, "node_name": node.name, "environment": environment}
    try:
        if definition.kernel is not None:
            step.kernel = definition.kernel(**definition.kernel_arguments(attrs))
        if definition.function is not None:
            arguments, limit = definition.function_arguments(attrs), environment.limits.max_bytes
            step.function = _BuiltIn(definition.function, arguments, len(node.outputs), limit)
    except Exception as error:
        step.explain(error, [], "")


def _bind_native(step: Step, node: Node) -> None:
    from tailrace.graph.native_steps import native_kernel

    try:
        step.kernel = native_kernel(node)
    except Exception as error:
        step.explain(error, [], "")


class _BuiltIn:
    __slots__ = ("arguments", "count", "function", "limit")
    foreign, title = False, "NumPy"

    def __init__(self, function: Callable[..., Any], arguments: Mapping[str, Any], count: int, limit: int) -> None:
        self.function, self.arguments, self.count, self.limit = function, arguments, count, limit

    def __call__(self, inputs: list[Array]) -> list[Array]:
        with np.errstate(all="ignore"), BoundedArrays(self.limit):
            result = self.function(*inputs, **self.arguments)
        results = result if isinstance(result, tuple | list) else (result,)
        if len(results) != self.count:
            raise InvalidArgumentError(f"it makes {len(results)} outputs, but its attrs state {self.count}")
        return [as_array(item) for item in results]


class _Registered:
    foreign, title = True, "registered"

    def __init__(self, node: Node) -> None:
        self.name, self.op, self.function = node.name, node.label, node.attrs["function"]
        self.attrs = {name: _plain(value) for name, value in node.attrs["attrs"].items() if name[:1] != "_"}
        self.ports: list[tuple[str | None, int]] | None = node.attrs.get("ports")
        self.converters = [
            Converter(f"output {index}", TensorSpec(numpy_dtype(out.dtype), None) if out.dtype in CODES else None)
            for index, out in enumerate(node.outputs)
        ]

    def __call__(self, inputs: list[Array], context: ExecutionContext) -> list[Array]:
        result = self.function(self._argument(inputs, context))
        results = _listed(result) if self.ports is None else [self._pick(result, *port) for port in self.ports]
        if len(results) != len(self.converters) and self.converters:
            raise InvalidArgumentError(f"the op has {len(self.converters)} outputs, but returned {len(results)}")
        return [convert(item) for convert, item in zip(self.converters, results)]

    def _argument(self, inputs: list[Array], context: ExecutionContext) -> OpNode:
        attrs = {name: value.copy() if isinstance(value, list) else value for name, value in self.attrs.items()}
        return OpNode(self.name, self.op, inputs, attrs, context)

    def _pick(self, result: Any, port: str | None, position: int) -> Any:
        """A function's body names outputs, and nothing says in which order this op has them."""
        assert self.ports is not None
        results = _listed(result[port] if isinstance(result, dict) and port in result else result)
        if port is not None and not isinstance(result, dict):
            names = sorted({str(name) for name, _ in self.ports})
            if len(names) > 1 or len(results) > len(self.ports):
                raise InvalidArgumentError(f"the graph uses its outputs by name: return a dict with the keys {names}")
        if position >= len(results):
            raise InvalidArgumentError(f"the graph uses output {position}, but the op returned {len(results)}")
        return results[position]


class _RegisteredLayer(_Registered):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.layer: CustomLayer = node.attrs["layer"]
        self.weights = [read_tensor(weight) for weight in self.layer.weights.values()]

    def __call__(self, inputs: list[Array], context: ExecutionContext) -> list[Array]:
        """NumPy slips into float64 where Keras would stay in the layer's dtype."""
        dtype = numpy_dtype(self.layer.dtype if "float" in self.layer.dtype else "float32")
        results = super().__call__(inputs, context)
        return [each.astype(dtype, copy=False) if each.dtype == np.float64 else each for each in results]

    def _argument(self, inputs: list[Array], context: ExecutionContext) -> OpNode:
        count = len(inputs) - len(self.layer.masked)
        masks = dict(zip(self.layer.masked, inputs[count:]))
        node = LayerNode(self.name, self.op, inputs[:count], deepcopy(self.layer.config), context)
        node.weights = list(self.weights)
        node.masks = [masks.get(position) for position in range(count)]
        return node


def _listed(result: Any) -> Sequence[Any]:
    return () if result is None else result if isinstance(result, list | tuple) else (result,)


def _plain(value: Any) -> Any:
    if isinstance(value, StoredTensor):
        return value.read()
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
