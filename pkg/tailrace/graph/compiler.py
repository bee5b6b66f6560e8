"""The stages from a request to its plan, in order."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from tailrace._core.runtime.executor import Program
from tailrace.dtypes import CODES, TensorSpec, dtype_name, numpy_dtype
from tailrace.errors import InvalidArgumentError, ModelFormatError, at_node, unknown_name
from tailrace.feeds.conversion import Converter
from tailrace.formats.definitions import GraphDef, Port, Ref, SignatureDef
from tailrace.graph.control_flow import HANDLERS, lower_frame
from tailrace.graph.ir import Block, Value
from tailrace.graph.lowering import Edge, Lowering, Scope
from tailrace.graph.missing import refuse_missing, skip_missing
from tailrace.graph.order import PLACEHOLDERS, schedule
from tailrace.graph.passes import fuse_nodes, reduce, suit_kernels
from tailrace.graph.passes.prune import prune
from tailrace.graph.passes.simplify.freeze import Usage
from tailrace.graph.plan import plan
from tailrace.ops.definition import find_op, list_outputs
from tailrace.ops.inference import shape_facts
from tailrace.runtime.environment import Environment
from tailrace.runtime.registry import OpFunction

if TYPE_CHECKING:
    from tailrace.feeds.features import Parsing


class PlanRequest(NamedTuple):
    feeds: tuple[str, ...]
    fetches: tuple[str, ...]
    targets: tuple[str, ...] = ()  # nodes that run for their effects, at load
    signature: SignatureDef | None = None  # whose keys and specs stand for the tensors' own
    parsing: "Parsing | None" = None  # whose nodes' outputs are fed, after the feeds


class Reduced(NamedTuple):
    """A request's graph before fusion, which may still have missing ops."""

    block: Block
    converters: list[Converter]
    usage: Usage


def reduce_request(
    graph: GraphDef, request: PlanRequest, environment: Environment, registered: Mapping[str, OpFunction]
) -> Reduced:
    inputs = request.signature.inputs if request.signature else {}
    ports = {port.tensor: (key, port) for key, port in reversed(list(inputs.items()))}
    converters = [_converter(graph, name, *ports.get(name, (name, Port(name)))) for name in request.feeds]
    block = Block([_parameter(converter.spec) for converter in converters])
    _lower(block, Lowering(graph, environment, registered, HANDLERS, lower_frame), request)
    usage = reduce(block, environment)
    if request.targets:
        skip_missing(block, environment.state.unready)
        prune(block)
    if request.parsing is not None:
        converters += _feed_features(block, request.parsing)
    return Reduced(block, converters, usage)


def _feed_features(block: Block, parsing: "Parsing") -> list[Converter]:
    from tailrace.feeds.features import parsed_specs
    from tailrace.graph.features import cut_out

    specs = [spec for features in parsing.features for spec in parsed_specs(features)]
    for value, spec in zip(cut_out(block, parsing.nodes), specs, strict=True):
        value.facts = value.facts or shape_facts(spec.shape)
    prune(block)
    return [Converter("a feature", spec) for spec in specs]


def compile_request(
    reduced: Reduced, request: PlanRequest, environment: Environment, threads: int, fuses: bool
) -> Program:
    (inputs, outputs), block = request.signature or ({}, {}), reduced.block
    refuse_missing(block, environment.state.unready)
    _refuse_unfed(block, inputs)
    suit_kernels(block, environment)
    if fuses:
        fuse_nodes(block, environment)
    return plan(block, reduced.converters, list(outputs) or request.fetches, environment, threads, environment.limits)


def _lower(block: Block, lowering: Lowering, request: PlanRequest) -> None:
    graph = lowering.graph
    given = {_parse(graph, name): Edge(value) for name, value in zip(request.feeds, block.parameters)}
    if len(given) < len(request.feeds):
        raise InvalidArgumentError(f"a tensor is fed twice among {list(request.feeds)}")
    fetches = [_parse(graph, name) for name in request.fetches]
    roots = [*request.targets, *(ref.node for ref in fetches if ref not in given)]
    scope = Scope(lowering, block, given)
    items = schedule(graph.nodes, roots, given, lowering.environment.limits.max_depth)
    lowering.count_nodes(items)
    scope.lower(items)
    scope.control_guards(request.targets)
    block.results = [scope.settle(scope.edge(ref), ref.node) for ref in fetches]


def _parse(graph: GraphDef, name: str) -> Ref:
    node, _, position = str(name).rpartition(":")
    ref = Ref(node, int(position)) if node and position.isdecimal() and len(position) < 10 else Ref(name)
    if ref.node not in graph.nodes:
        raise unknown_name("the graph", "node", ref.node, graph.nodes)
    return ref


def _declared_spec(graph: GraphDef, name: str) -> TensorSpec | None:
    ref = _parse(graph, name)
    node = graph.nodes[ref.node]
    definition = find_op(node.op)
    notation = definition.outputs if definition else graph.op_outputs.get(node.op)
    if notation is None:
        return None
    try:
        outputs = list_outputs(notation, {**(definition.defaults if definition else {}), **node.attrs})
        if ref.position >= len(outputs):
            raise InvalidArgumentError(f"it has {len(outputs)} outputs, and no {ref.position}")
        shape = node.attrs.get("shape") if node.op in PLACEHOLDERS else None
        if shape is not None and not all(size is None or type(size) is int for size in shape):
            raise ModelFormatError(f"its shape is {shape!r}")
        dtype = outputs[ref.position].dtype
        return TensorSpec(numpy_dtype(dtype), None if shape is None else tuple(shape)) if dtype in CODES else None
    except Exception as error:
        raise at_node(error, node.name, node.op) from error


def tensor_spec(graph: GraphDef, name: str) -> TensorSpec:
    """What the file says of a tensor. The output of an op that nothing describes is taken to be float32."""
    return _declared_spec(graph, name) or TensorSpec(numpy_dtype("float32"), None)


def _parameter(spec: TensorSpec | None) -> Value:
    if spec is None:
        return Value(None)
    value = Value(dtype_name(spec.dtype))
    value.facts = shape_facts(spec.shape)
    return value


def _converter(graph: GraphDef, name: str, key: str, port: Port) -> Converter:
    return Converter(f"the input {key!r}", _declared_spec(graph, name) or port.spec)


def _refuse_unfed(block: Block, inputs: Mapping[str, Port]) -> None:
    if unfed := [node.name for node in block.walk() if node.op in PLACEHOLDERS]:
        keys = {port.tensor.removesuffix(":0"): key for key, port in inputs.items()}
        raise InvalidArgumentError(f"these inputs need a value: {', '.join(repr(keys.get(n, n)) for n in unfed)}")
