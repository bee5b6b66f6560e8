"""Convert the JSON form of a GraphDef, giving each Const its weight."""

from collections.abc import Iterable, Mapping
from typing import Any

from tailrace.dtypes import Array
from tailrace.formats.definitions import FunctionDef, NodeDef, Ref, StoredTensor
from tailrace.formats.nodes import LazyMapping, is_annotation, make_node, parse_ref
from tailrace.formats.tfjs.values import as_attr, as_int, as_type, expect, field, items, name_of
from tailrace.formats.tfjs.weights import Weight

Json = dict[str, Any]

# The converter puts these in the place of other ops, and may leave the old op's port in references to them.
_SUBSTITUTED_OPS = ("Prelu", "_Fused", "FusedDepthwiseConv2dNative")


def named(nodes: Iterable[Json]) -> Iterable[tuple[str, Json]]:
    return ((name_of(node), node) for node in nodes)


def library_of(topology: Json) -> list[tuple[str, Json]]:
    functions = items(field(topology, "library", dict), "function", dict)
    return [(name_of(field(function, "signature", dict)), function) for function in functions]


def declared_type(node: Json) -> str | None:
    """The dtype of a Const, if it says."""
    attrs = field(node, "attr", dict)
    stated = field(attrs, "dtype", dict).get("type") or field(field(attrs, "value", dict), "tensor", dict).get("dtype")
    return as_type(stated) if stated else None


class Converter:
    def __init__(self, origin: str, topology: Json, weights: Mapping[str, Weight]) -> None:
        self._origin, self._weights = origin, weights
        self._producer = as_int(field(topology, "versions", dict).get("producer", 0))

    def node(self, node: Json, function: str | None = None) -> NodeDef:
        name, op = name_of(node), name_of(node, "op")
        attrs: dict[str, Any] = {}
        if op == "Const" and (weight := self._weight_of(name, function)):
            attrs["dtype"] = declared_type(node) or weight.dtype
            attrs["value"] = weight.as_tensor(attrs["dtype"])
        place = f"{self._origin}: node {name!r}"
        for key, attr in field(node, "attr", dict).items():
            if key not in attrs and not is_annotation(key) and attr != {}:
                attrs[key] = as_attr(attr, place)
        return make_node(name, op, items(node, "input", str), attrs, self._producer)

    def _weight_of(self, name: str, function: str | None) -> Weight | None:
        return (self._weights.get(f"{function}/{name}") if function else None) or self._weights.get(name)

    def weights(self, nodes: Iterable[Json]) -> Mapping[str, Array | StoredTensor]:
        """Every weight, with the dtype that its Const among `nodes` gives it."""
        types = {name: declared_type(node) for name, node in named(nodes) if node.get("op") == "Const"}
        entries = ((name, (weight, types.get(name) or weight.dtype)) for name, weight in self._weights.items())
        return LazyMapping(f"{self._origin}: weight", entries, lambda entry: Weight.as_tensor(*entry))

    def function(self, function: Json) -> FunctionDef:
        signature, body = function["signature"], items(function, "nodeDef", dict)
        name = signature["name"]
        parameters = tuple(map(name_of, items(signature, "inputArg", dict)))
        ports = tuple(map(name_of, items(signature, "outputArg", dict)))
        ops = dict.fromkeys(parameters, "") | {key: name_of(node, "op") for key, node in named(body)}

        def mend_name(node: str) -> str:
            # The converter prefixes a function's constants with its name, but not every reference to them.
            return next((each for each in (node, f"{name}/{node}", node.removeprefix(f"{name}/")) if each in ops), node)

        def mend(ref: Ref) -> Ref:
            node = mend_name(ref.node)
            return Ref(node, ref.position, None if ops.get(node, "").startswith(_SUBSTITUTED_OPS) else ref.port)

        def convert(original: Json) -> NodeDef:
            node = self.node(original, name)
            return node._replace(inputs=tuple(map(mend, node.inputs)), controls=tuple(map(mend_name, node.controls)))

        returned, effects = field(function, "ret", dict), field(function, "controlRet", dict)
        return FunctionDef(
            name=name,
            parameters=parameters,
            nodes=LazyMapping(f"{self._origin}: in function {name!r}, node", named(body), convert),
            results=tuple(mend(parse_ref(name_of(returned, port))) for port in ports),
            result_ports=ports,
            control_results=tuple(sorted(mend_name(expect(node, str, "controlRet")) for node in effects.values())),
        )
