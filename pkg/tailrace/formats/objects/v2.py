"""Read the object graph that TensorFlow 2 saves."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tailrace.dtypes import Array, TensorSpec, dtype_name
from tailrace.errors import ModelFormatError
from tailrace.formats.definitions import Entry, FunctionName, GraphDef, NodeDef, Port, Ref, SignatureDef, StoredTensor
from tailrace.formats.nodes import Malformed
from tailrace.formats.objects.captures import find_handles
from tailrace.formats.objects.functions import Function, Parameters, Trace
from tailrace.formats.objects.graph import Kind, ObjectDef, ObjectGraph
from tailrace.formats.objects.structures import convert_structure
from tailrace.formats.proto.messages import as_dict, message_class

_CONTAINERS: dict[str, Kind] = {
    "trackable_list_wrapper": "list",
    "trackable_tuple_wrapper": "list",
    "trackable_dict_wrapper": "dict",
    "signature_map": "dict",
}


def read_objects(meta: Any, graph: GraphDef, assets: Sequence[Array], origin: str) -> ObjectGraph:
    """`assets` has the path of each of the MetaGraph's assets."""
    message = meta.object_graph_def
    if meta.packed_object_graph:
        try:
            message = message_class("SavedObjectGraph").FromString(meta.packed_object_graph)
        except (DecodeError, ValueError, RecursionError) as error:
            raise ModelFormatError(f"{origin}: the object graph is damaged, or nested too deep ({error})") from error
    return ObjectGraph(origin, _Reader(message, meta.saver_def, graph, assets, f"{origin}: the object graph").objects())


class _Reader:
    def __init__(self, message: Any, saver: Any, graph: GraphDef, assets: Sequence[Array], place: str) -> None:
        self._nodes, self._traces = message.nodes, as_dict(message.concrete_functions)
        self._saver, self._graph, self._assets, self._place = saver, graph, assets, place

    def objects(self) -> list[ObjectDef]:
        objects: list[ObjectDef] = []
        paths: list[ObjectDef] = []  # of the assets, after all the saved objects
        for number, node in enumerate(self._nodes):
            children = {child.local_name: child.node_id for child in node.children}
            if any(child >= len(self._nodes) for child in children.values()):
                raise ModelFormatError(f"{self._place} has no object {max(children.values())}")
            match node.WhichOneof("kind"):
                case "function":
                    objects.append(ObjectDef("function", {}, partial(self._function, node.function)))
                case "bare_concrete_function":
                    objects.append(ObjectDef("function", {}, partial(self._concrete, node.bare_concrete_function)))
                case "variable":
                    objects.append(ObjectDef("variable", {}, partial(self._variable, number)))
                case "constant":
                    objects.append(ObjectDef("tensor", {}, partial(self._constant, node.constant)))
                case "asset":
                    objects.append(ObjectDef("object", {"asset_path": len(self._nodes) + len(paths)}))
                    paths.append(ObjectDef("tensor", {}, partial(self._path, node.asset)))
                case _:
                    objects.append(ObjectDef(_CONTAINERS.get(node.user_object.identifier, "object"), children))
        return objects + paths

    @cached_property
    def _handles(self) -> dict[int, Ref]:
        return find_handles(self._graph, self._nodes, self._traces, self._saver)

    def _handle(self, number: int) -> Ref:
        if number not in self._handles:
            raise ValueError(f"the graph has no node for the {self._nodes[number].WhichOneof('kind')} {number}")
        return self._handles[number]

    def _variable(self, number: int) -> NodeDef:
        return self._graph.nodes[self._handle(number).node]

    def _constant(self, constant: Any) -> Any:
        value = self._graph.nodes[constant.operation].attrs["value"]
        if not isinstance(value, np.ndarray | StoredTensor):
            raise ValueError("its value is not a tensor")
        return value

    def _path(self, asset: Any) -> Array:
        if not 0 <= asset.asset_file_def_index < len(self._assets):
            raise ValueError(f"there is no asset {asset.asset_file_def_index}")
        return self._assets[asset.asset_file_def_index]

    def _function(self, saved: Any) -> Function:
        spec = saved.function_spec
        parameters = _parameters(spec)
        casts = spec.input_signature.WhichOneof("kind") not in (None, "none_value")
        return Function(parameters, [self._trace(name, parameters) for name in saved.concrete_functions], casts)

    def _concrete(self, saved: Any) -> Function:
        parameters = _parameters(saved.function_spec)
        traces = [self._trace(saved.concrete_function_name, parameters)]
        return Function(parameters, traces, True, list(saved.argument_keywords), saved.allowed_positional_arguments)

    def _trace(self, name: str, parameters: Parameters) -> Trace:
        saved = self._traces[name]
        args, kwargs = convert_structure(saved.canonicalized_input_signature)
        results = convert_structure(saved.output_signature)
        return Trace(parameters, (tuple(args), dict(kwargs)), results, partial(self._entry, name))

    def _entry(self, name: str, inputs: Mapping[str, TensorSpec], outputs: Mapping[str, TensorSpec]) -> Entry:
        """A placeholder for each input, and a call of the trace with them and with what it has captured."""
        call = name.removeprefix("__inference_").replace(":", "_") + "_call"
        nodes = [
            NodeDef(f"{call}_input_{at}", "Placeholder", (), (), {"dtype": dtype_name(spec.dtype), "shape": spec.shape})
            for at, spec in enumerate(inputs.values())
        ]
        fed = {key: Port(node.name, spec) for (key, spec), node in zip(inputs.items(), nodes)}
        refs = [Ref(node.name) for node in nodes]
        with Malformed(f"{self._place}, in the trace {name!r},"):
            refs += [self._capture(number, call, nodes) for number in self._traces[name].bound_inputs]
            function = self._graph.functions[name]
            if len(refs) != len(function.parameters) or len(outputs) > len(function.results):
                raise ValueError("its inputs and outputs are not those of its function")
        nodes.append(NodeDef(call, "StatefulPartitionedCall", tuple(refs), (), {"f": FunctionName(name)}))
        fetched = {key: Port(f"{call}:{at}", spec) for at, (key, spec) in enumerate(outputs.items())}
        if not fetched:  # it runs for its effects
            nodes.append(NodeDef(f"{call}_done", "Const", (), (call,), {"dtype": "bool", "value": np.array(True)}))
            fetched = {"done": Port(nodes[-1].name, TensorSpec(np.dtype(bool), ()))}
        return Entry({node.name: node for node in nodes}, SignatureDef(fed, fetched))

    def _capture(self, number: int, call: str, nodes: list[NodeDef]) -> Ref:
        if not 0 <= number < len(self._nodes):
            raise ValueError(f"there is no object {number}")
        saved = self._nodes[number]
        if saved.HasField("constant"):
            return Ref(self._graph.nodes[saved.constant.operation].name)
        if saved.HasField("asset"):
            attrs = {"dtype": "string", "value": self._path(saved.asset)}
            nodes.append(NodeDef(f"{call}_asset_{number}", "Const", (), (), attrs))
            return Ref(nodes[-1].name)
        return self._handle(number)


def _parameters(spec: Any) -> Parameters:
    if not spec.HasField("fullargspec"):
        return Parameters()
    stated = {pair.key: convert_structure(pair.value) for pair in spec.fullargspec.named_tuple_value.values}
    names = [str(name) for name in stated["args"]]
    defaults = dict(zip(reversed(names), reversed(stated["defaults"] or ())))
    defaults.update(stated.get("kwonlydefaults") or {})
    if spec.is_method or names[:1] == ["self"]:
        names = names[1:]
    return Parameters(names, defaults, [str(name) for name in stated.get("kwonlyargs") or ()])
