"""Convert a GraphDef message, and the messages inside it, into definitions."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tailrace.dtypes import Array, PartialShape
from tailrace.formats.definitions import FunctionDef, FunctionName, GraphDef, NodeDef, StoredTensor
from tailrace.formats.nodes import LazyMapping, is_annotation, make_node, parse_ref, partial_shape, type_name
from tailrace.formats.proto.contents import Contents
from tailrace.formats.proto.messages import as_dict
from tailrace.formats.tensors import decode_tensor, value_field

Defaults = Mapping[str, Mapping[str, Any]]  # of each op's attrs
_LIST_FIELDS = ("i", "s", "type", "f", "b", "shape", "tensor", "func")


class _File(NamedTuple):
    """What converting any node of a file needs."""

    producer: int
    defaults: Defaults
    contents: Contents


def convert_graph(graph: Any, contents: Contents, origin: str, op_defs: Iterable[Any] = ()) -> GraphDef:
    """`op_defs` are the file's own OpDef messages, such as a MetaGraph's stripped_op_list."""
    described = [(op.name, op) for op in op_defs]
    defaults = LazyMapping(f"{origin}: op", described, lambda op: _defaults(op, origin, contents))
    file = _File(graph.versions.producer, defaults, contents)
    functions = LazyMapping(
        f"{origin}: function",
        ((function.signature.name, function) for function in graph.library.function),
        lambda function: _function(function, origin, file),
    )
    op_outputs = LazyMapping(f"{origin}: op", described, describe_outputs)
    return GraphDef(_nodes(graph.node, f"{origin}: node", file), functions, op_outputs)


def describe_outputs(op_def: Any) -> str:
    """An OpDef's outputs, in the notation of `ops.definition.op`."""
    return " ".join(
        f"{output.name}:{output.type_attr or output.type_list_attr or type_name(output.type).replace(' ', '_')}"
        + (f"*{output.number_attr}" if output.number_attr else "")
        for output in op_def.output_arg
    )


def convert_shape(shape: Any) -> PartialShape:
    return partial_shape((dim.size for dim in shape.dim), shape.unknown_rank)


def convert_tensor(tensor: Any, place: str, contents: Contents | None = None) -> Array | StoredTensor:
    """One that is not among `contents` stays in the message, which lazy conversion keeps alive, until it is read."""
    dtype, shape = type_name(tensor.dtype), convert_shape(tensor.tensor_shape)

    def decode(data: Array) -> Array | StoredTensor:
        return decode_tensor(place, dtype, shape, lambda: data, ())

    taken = contents.claim(tensor.tensor_content, decode) if contents else None
    if taken is not None:
        return taken
    return decode_tensor(place, dtype, shape, lambda: tensor.tensor_content, getattr(tensor, value_field(dtype)))


def _defaults(op_def: Any, place: str, contents: Contents) -> dict[str, Any]:
    fields = ((attr, attr.default_value.WhichOneof("value")) for attr in op_def.attr)
    return {
        attr.name: _attr(field, getattr(attr.default_value, field), place, contents) for attr, field in fields if field
    }


def _nodes(nodes: Iterable[Any], place: str, file: _File) -> Mapping[str, NodeDef]:
    def convert(node: Any) -> NodeDef:
        attrs = dict(file.defaults.get(node.op, ()))
        for name, attr in as_dict(node.attr).items():
            if not is_annotation(name) and (field := attr.WhichOneof("value")):
                attrs[name] = _attr(field, getattr(attr, field), f"{place} {node.name!r}", file.contents)
        return make_node(node.name, node.op, list(node.input), attrs, file.producer)

    return LazyMapping(place, ((node.name, node) for node in nodes), convert)


def _attr(field: str, value: Any, place: str, contents: Contents) -> Any:
    match field:
        case "type":
            return type_name(value)
        case "s":
            return value.decode("utf-8", "surrogateescape")
        case "list":
            return [_attr(each, item, place, contents) for each in _LIST_FIELDS for item in getattr(value, each)]
        case "shape":
            return convert_shape(value)
        case "tensor":
            return convert_tensor(value, place, contents)
        case "func":
            return FunctionName(value.name)
        case "placeholder":
            raise ValueError(f"it takes the attr {value!r} from its function's caller, which is not supported")
    return value


def _function(function: Any, origin: str, file: _File) -> FunctionDef:
    signature, returned = function.signature, as_dict(function.ret)
    ports = tuple(output.name for output in signature.output_arg)
    return FunctionDef(
        name=signature.name,
        parameters=tuple(parameter.name for parameter in signature.input_arg),
        nodes=_nodes(function.node_def, f"{origin}: in function {signature.name!r}, node", file),
        results=tuple(parse_ref(returned[port]) for port in ports),
        result_ports=ports,
        control_results=tuple(sorted(as_dict(function.control_ret).values())),
    )
