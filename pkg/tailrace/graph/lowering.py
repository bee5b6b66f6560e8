"""Turns a file's nodes into blocks. Functions are inlined, and control edges become order and guards."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from tailrace._core.kernels.control.flow import Identity
from tailrace._core.runtime.watch import poll_call
from tailrace.dtypes import REFERENCES
from tailrace.errors import InvalidArgumentError, LimitError, ModelFormatError, TailraceError, at_node
from tailrace.formats.definitions import CustomLayer, FunctionDef, GraphDef, NodeDef, Ref
from tailrace.graph.expansion import Expansion, OpaqueValueError
from tailrace.graph.ir import MISSING, REGISTERED, Block, Node, Value
from tailrace.graph.order import Item, LoopFrame, callees, schedule
from tailrace.ops.definition import OpDef, Output, find_op, list_outputs
from tailrace.ops.facts import like_first
from tailrace.runtime.environment import Environment
from tailrace.runtime.registry import OpFunction

Guards = frozenset[Value]
UNGUARDED: Guards = frozenset()
# A value that is dead when one of the node's guards is.
GUARDED = OpDef("_Guarded", kernel=Identity, inputs=1, facts=like_first)
_MOST_UNDECLARED_OUTPUTS = 1 << 16


class Edge(NamedTuple):
    """A tensor of the file's graph: a value, for as long as none of the guards is dead."""

    value: Value
    guards: Guards = UNGUARDED


class Lowered(NamedTuple):
    """What became of one of the file's nodes."""

    outputs: Sequence[Edge]
    guards: Guards  # what a control edge from it passes on
    ports: Sequence[str] = ()
    foreign: Node | None = None  # if the op is registered or missing


# Lowers an op that holds functions or steers control, given the scope, the node, its inputs and its guards.
Handler = Callable[["Scope", NodeDef, list[Edge], Guards], Lowered]


class Lowering:
    """What the scopes of one plan share."""

    def __init__(
        self,
        graph: GraphDef,
        environment: Environment,
        registered: Mapping[str, OpFunction],
        handlers: Mapping[str, Handler],
        lower_frame: Callable[["Scope", LoopFrame], None],
    ) -> None:
        self.graph, self.environment, self.registered = graph, environment, registered
        self.handlers, self.lower_frame = handlers, lower_frame
        self.callers: list[str] = []
        self.depth = 0
        self.objects: dict[Value, object] = {}  # datasets and iterators, by the values that stand for them
        self._added = 0
        self._sizes: dict[str, int] = {}
        self._schedules: dict[str, list[Item]] = {}

    def is_registered(self, op: str) -> bool:
        return op in self.registered and op not in self.graph.custom_classes

    def function(self, name: str) -> tuple[FunctionDef, list[Item]]:
        if name not in self.graph.functions:
            raise ModelFormatError(f"the function {name!r} is not in the graph's library")
        if name in self.callers:
            raise ModelFormatError(f"the function {name!r} calls itself, which is not supported")
        function = self.graph.functions[name]
        if name not in self._schedules:
            parameters = {Ref(parameter) for parameter in function.parameters}
            roots = [*function.control_results, *(ref.node for ref in function.results if ref not in parameters)]
            self._schedules[name] = schedule(function.nodes, roots, parameters, self.environment.limits.max_depth)
        return function, self._schedules[name]

    def count_added(self, count: int) -> None:
        """Composite ops add nodes that no count of the file foresees."""
        self._added += count
        if self._added > self.environment.limits.max_nodes:
            raise LimitError(f"the graph has more than {self.environment.limits.max_nodes:,} nodes, once rewritten")

    def count_nodes(self, items: list[Item]) -> int:
        """With functions inlined. Counting first refuses a file of calls that multiply, before any is expanded."""
        limits, functions, count = self.environment.limits, self.graph.functions, 0
        for node in (node for item in items for node in (item.nodes() if isinstance(item, LoopFrame) else (item,))):
            count += 1
            if not functions or self.is_registered(node.op):
                continue
            for name in callees(node, functions):
                if name not in self._sizes:
                    if len(self.callers) == limits.max_depth:
                        raise LimitError(f"calls are nested more than {limits.max_depth} deep")
                    body = self.function(name)[1]
                    self.callers.append(name)
                    self._sizes[name] = self.count_nodes(body)
                    self.callers.pop()
                count += self._sizes[name]
        if count > limits.max_nodes:
            raise LimitError(f"the graph has more than {limits.max_nodes:,} nodes, with its functions inlined")
        return count


class Scope:
    """The top-level graph, or one call of a function."""

    def __init__(
        self, lowering: Lowering, block: Block, given: Mapping[Ref, Edge], prefix: str = "", guards: Guards = UNGUARDED
    ) -> None:
        self.lowering, self.block, self.given, self.prefix, self.guards = lowering, block, given, prefix, guards
        self.lowered: dict[str, Lowered] = {}
        self.switches: dict[tuple[Block, Edge], Node] = {}

    def lower(self, items: Iterable[Item]) -> None:
        for item in items:
            poll_call()
            try:
                if isinstance(item, LoopFrame):
                    self.lowering.lower_frame(self, item)
                else:
                    self.lowered[item.name] = self._lower_node(item)
            except Exception as error:
                if isinstance(error, TailraceError) and error.node is not None:
                    raise
                raise at_node(
                    error, self.prefix + item.name, "loop" if isinstance(item, LoopFrame) else item.op
                ) from error

    def edge(self, ref: Ref) -> Edge:
        if ref in self.given:
            return self.given[ref]
        lowered, position = self.lowered[ref.node], ref.position
        if lowered.foreign is not None and "ports" in lowered.foreign.attrs:
            return Edge(_undeclared_output(lowered.foreign, ref), lowered.guards)
        if ref.port is not None and any(lowered.ports):
            matches = [index for index, port in enumerate(lowered.ports) if port == ref.port]
            if not matches and len(set(lowered.ports)) > 1:
                raise ModelFormatError(f"the node {ref.node!r} has no output {ref.port!r}")
            position += matches[0] if matches else 0
        if not 0 <= position < len(lowered.outputs):
            raise InvalidArgumentError(f"the node {ref.node!r} has {len(lowered.outputs)} outputs, and no {position}")
        return lowered.outputs[position]

    def control_guards(self, names: Iterable[str]) -> Guards:
        """Also keeps the nodes that a control edge asks for, where their effects are unknown."""
        guards = self.guards
        for name in names:
            if lowered := self.lowered.get(name):
                guards |= lowered.guards
                if lowered.foreign is not None:
                    lowered.foreign.pinned = True
        return guards

    def read(self, edge: Edge, name: str, guards: Guards = UNGUARDED) -> Edge:
        """The value that a v1 variable has now. Any other edge stays as it is."""
        if edge.value.dtype not in REFERENCES:
            return edge
        attrs = {"dtype": REFERENCES[edge.value.dtype]}
        return self.apply(name, "_ReadVariable", [edge.value], attrs, guards | edge.guards).outputs[0]

    def settle(self, edge: Edge, name: str, assumed: Guards = UNGUARDED) -> Value:
        """A value that is itself dead when the edge is, for use where the guards `assumed` hold."""
        edge = self.read(edge, name)
        if edge.guards <= assumed:
            return edge.value
        node = Node(self.prefix + name, GUARDED.name, [edge.value], {}, [edge.value.dtype], GUARDED, list(edge.guards))
        return self.block.append(node).outputs[0]

    @contextmanager
    def inside(self, block: Block, guards: Guards = UNGUARDED) -> Any:
        """Add nodes to a nested block."""
        outer, limit = (self.block, self.guards), self.lowering.environment.limits.max_depth
        self.block, self.guards = block, guards
        self.lowering.depth += 1
        if self.lowering.depth > limit:
            raise LimitError(f"loops, branches and calls are nested more than {limit} deep")
        yield
        self.lowering.depth -= 1
        self.block, self.guards = outer

    def call(self, name: str, arguments: Sequence[Edge], caller: str, guards: Guards = UNGUARDED) -> list[Edge]:
        function, items = self.lowering.function(name)
        if len(arguments) != len(function.parameters):
            raise ModelFormatError(f"{name!r} takes {len(function.parameters)} inputs, but gets {len(arguments)}")
        given = {Ref(parameter): Edge(edge.value, guards) for parameter, edge in zip(function.parameters, arguments)}
        scope = Scope(self.lowering, self.block, given, f"{self.prefix}{caller}/")
        self.lowering.callers.append(name)
        with scope.inside(self.block, guards):
            scope.lower(items)
            scope.control_guards(function.control_results)
        self.lowering.callers.pop()
        return [scope.edge(ref) for ref in function.results]

    def _lower_node(self, node: NodeDef) -> Lowered:
        lowering, guards = self.lowering, self.control_guards(node.controls)
        edges = [self.edge(ref) for ref in node.inputs]
        if lowering.environment.state.variables and any(edge.value.dtype in REFERENCES for edge in edges):
            definition = None if lowering.is_registered(node.op) else find_op(node.op)
            kept = definition.references if definition else 0
            edges[kept:] = [self.read(edge, node.name, guards) for edge in edges[kept:]]
        if isinstance(layer := node.attrs.get("layer"), CustomLayer):
            return self._custom_layer(layer, [edge.value for edge in edges], joined(guards, edges))
        if not lowering.is_registered(node.op) and node.op in lowering.handlers:
            return lowering.handlers[node.op](self, node, edges, guards)
        return self.apply(node.name, node.op, [edge.value for edge in edges], node.attrs, joined(guards, edges))

    def apply(self, name: str, op: str, inputs: list[Value], attrs: Mapping[str, Any], guards: Guards) -> Lowered:
        """Add one op, whatever defines it."""
        lowering = self.lowering
        is_function = op in lowering.graph.functions
        definition = None if is_function else find_op(op)
        if definition is not None and definition.defaults:
            attrs = {**definition.defaults, **attrs}
        if lowering.is_registered(op) or (definition is None and not is_function):
            return self._foreign(name, op, inputs, attrs, guards, definition)
        if definition is None:
            results = self.call(op, [Edge(value) for value in inputs], name, guards)
            return Lowered(results, guards, lowering.graph.functions[op].result_ports)
        least, most = definition.input_range
        if len(inputs) < least or (most is not None and len(inputs) > most):
            wanted = least if least == most else f"at least {least}" if most is None else f"{least} to {most}"
            raise ModelFormatError(f"it takes {wanted} inputs, but has {len(inputs)}")
        outputs = list_outputs(definition.outputs, attrs)
        if definition.expand is not None:
            supplied = {**attrs, "node_name": self.prefix + name, "environment": lowering.environment}
            build = Expansion(self, name, op, guards)
            try:
                made = definition.expand(build, *inputs, **definition.function_arguments(supplied))
            except OpaqueValueError as opaque:
                source = opaque.value.node
                if source is None or source.op != MISSING:
                    raise ModelFormatError(
                        "its dataset or iterator is chosen at run time, which is not supported"
                    ) from None
                # It is refused for the op that is really missing, and only if a call needs it.
                return self._foreign(name, source.label, [opaque.value], attrs, guards, definition)
            values = [made] if isinstance(made, Value) else made
        else:
            dtypes = [output.dtype for output in outputs]
            values = self.block.append(
                Node(self.prefix + name, op, inputs, attrs, dtypes, definition, [*guards])
            ).outputs
        return Lowered([Edge(value, guards) for value in values], guards, [output.port for output in outputs])

    def apply_to_values(
        self, name: str, op: str, inputs: list[Value], attrs: Mapping[str, Any], guards: Guards
    ) -> list[Value]:
        lowered = self.apply(name, op, inputs, attrs, guards)
        if lowered.foreign is not None and "ports" in lowered.foreign.attrs:
            return [_undeclared_output(lowered.foreign, Ref(name))]
        return [
            self.settle(edge, name, guards) if op in self.lowering.graph.functions else edge.value
            for edge in lowered.outputs
        ]

    def _custom_layer(self, layer: CustomLayer, inputs: list[Value], guards: Guards) -> Lowered:
        """It is never the built-in op that may have its class's name."""
        lowered = self._foreign(layer.name, layer.kind, inputs, layer.config, guards, None)
        assert lowered.foreign is not None
        lowered.foreign.name = layer.name
        lowered.foreign.attrs = {**lowered.foreign.attrs, "layer": layer}
        return lowered

    def _foreign(
        self, name: str, op: str, inputs: list[Value], attrs: Mapping[str, Any], guards: Guards, built_in: OpDef | None
    ) -> Lowered:
        function = self.lowering.registered.get(op)
        notation = built_in.outputs if built_in else self.lowering.graph.op_outputs.get(op)
        outputs: list[Output] = [] if notation is None else list_outputs(notation, attrs)
        about: dict[str, Any] = {"function": function, "attrs": attrs}
        if notation is None:
            about["ports"] = []
        kind = MISSING if function is None else REGISTERED
        node = Node(self.prefix + name, kind, inputs, about, [output.dtype for output in outputs], None, [*guards])
        node.label, node.pinned = op, built_in is not None and built_in.state == "writes"
        self.block.append(node)
        return Lowered([Edge(value, guards) for value in node.outputs], guards, [out.port for out in outputs], node)


def joined(guards: Guards, edges: Iterable[Edge]) -> Guards:
    for edge in edges:
        if edge.guards:
            guards |= edge.guards
    return guards


def _undeclared_output(node: Node, ref: Ref) -> Value:
    """An op that nothing describes has the outputs that the graph uses."""
    if not 0 <= ref.position < _MOST_UNDECLARED_OUTPUTS:
        raise ModelFormatError(f"the node {ref.node!r} has no output {ref.position}")
    ports, key = node.attrs["ports"], (ref.port, ref.position)
    if key not in ports:
        ports.append(key)
        node.outputs.append(Value(None, node))
    return node.outputs[ports.index(key)]
