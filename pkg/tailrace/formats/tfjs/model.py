"""Read a TF.js graph model: a JSON file, and the weight shards that it lists."""

from collections.abc import Mapping
from typing import Any

from tailrace.dtypes import CODES, TensorSpec, numpy_dtype
from tailrace.errors import ModelFormatError
from tailrace.formats.definitions import GraphDef, ModelDef, ModelSource, NodeDef, Port, SignatureDef, StartupRun
from tailrace.formats.implied import implied_signature
from tailrace.formats.json_files import read_json
from tailrace.formats.nodes import DEFAULT_SIGNATURE, LazyMapping, Malformed, node_name
from tailrace.formats.tfjs.initializer import merge_initializer
from tailrace.formats.tfjs.topology import Converter, Json, library_of, named
from tailrace.formats.tfjs.values import as_int, as_shape, as_type, expect, field, items, name_of
from tailrace.formats.tfjs.weights import read_weights


def read(request: ModelSource) -> ModelDef:
    origin = request.files.describe(request.name)
    model = read_json(request.files, request.name, request.limits.max_bytes)
    with Malformed(origin):
        _refuse_other_json(model, origin)
        return _convert(model, request, origin)


def _refuse_other_json(model: Any, origin: str) -> None:
    if type(model) is not dict or "modelTopology" not in model:
        raise ModelFormatError(
            f"{origin} is JSON, but neither a Keras architecture nor a TF.js model: it has no modelTopology"
        )
    topology = field(model, "modelTopology", dict)
    if not topology.get("node"):
        raise ValueError("its modelTopology has no nodes")


def _convert(model: Json, request: ModelSource, origin: str) -> ModelDef:
    topology, initializer = model["modelTopology"], field(model, "modelInitializer", dict)
    nodes, initializer_nodes = items(topology, "node", dict), items(initializer, "node", dict)
    weights = read_weights(request.files, request.name, items(model, "weightsManifest", dict))
    converter = Converter(origin, topology, weights)
    ops = {name: name_of(node, "op") for name, node in named(nodes)}
    authored = field(model, "userDefinedMetadata", dict)
    stated = field(model, "signature", dict) or field(authored, "signature", dict)

    added: dict[str, NodeDef] = {}
    targets: tuple[str, ...] = ()
    resources = _resources(stated, field(model, "initializerSignature", dict))
    if initializer_nodes or resources:
        converted = LazyMapping(f"{origin}: in modelInitializer, node", named(initializer_nodes), converter.node)
        added, targets = merge_initializer(ops, converted, resources)
    entries = [*(entry for entry in named(nodes) if entry[0] not in added), *added.items()]

    library = library_of(topology)
    own = dict(library)
    library += [entry for entry in library_of(initializer) if entry[0] not in own]
    function_nodes = [node for _, function in library for node in items(function, "nodeDef", dict)]
    graph = GraphDef(
        LazyMapping(f"{origin}: node", entries, lambda node: converter.node(node) if type(node) is dict else node),
        LazyMapping(f"{origin}: function", library, converter.function),
        {},
    )
    inputs, outputs = _ports(stated, "inputs"), _ports(stated, "outputs")
    if not inputs or not outputs:
        consumed = (text for node in nodes for text in items(node, "input", str))
        implied = implied_signature(graph, {name: op for name, op in ops.items() if name not in added}, consumed)
        inputs, outputs = inputs or implied.inputs, outputs or implied.outputs
    outputs = _with_real_names(outputs, items(authored, "structuredOutputKeys", str))
    return ModelDef(
        origin=origin,
        graph=graph,
        signatures={DEFAULT_SIGNATURE: SignatureDef(inputs, outputs)},
        metadata={
            "format": "tfjs-graph-model",
            "producer": model.get("generatedBy"),
            "converter": model.get("convertedBy"),
            "user": {key: value for key, value in authored.items() if key not in ("signature", "structuredOutputKeys")},
        },
        weights=converter.weights([*function_nodes, *initializer_nodes, *nodes]),
        startup=(StartupRun(targets, {}),) if targets else (),
    )


def _tensors(signature: Json, side: str) -> list[tuple[str, str, Json]]:
    """The key, the tensor's name and the description of each input or output."""
    described = ((key, expect(each, dict, f"each of the {side}")) for key, each in field(signature, side, dict).items())
    return [(key, field(each, "name", str) or key, each) for key, each in described]


def _ports(signature: Json, side: str) -> Mapping[str, Port]:
    return {key: Port(name, _spec(each)) for key, name, each in _tensors(signature, side) if "resourceId" not in each}


def _spec(tensor: Json) -> TensorSpec | None:
    dtype = as_type(tensor.get("dtype", 0))
    if dtype not in CODES or tensor.get("tensorShape") is None:
        return None
    return TensorSpec(numpy_dtype(dtype), as_shape(tensor["tensorShape"]))


def _resources(signature: Json, initializer_signature: Json) -> dict[str, str]:
    """For each placeholder that stands for a table, the initializer's output that has the same resourceId."""
    outputs = _tensors(initializer_signature, "outputs")
    made = {as_int(each["resourceId"]): name for _, name, each in outputs if "resourceId" in each}
    resources = {}
    for key, name, each in _tensors(signature, "inputs"):
        if "resourceId" in each:
            if as_int(each["resourceId"]) not in made:
                raise ValueError(f"its input {key!r} is a resource that initializerSignature does not list")
            resources[node_name(name)] = made[as_int(each["resourceId"])]
    return resources


def _with_real_names(outputs: Mapping[str, Port], keys: list[str]) -> Mapping[str, Port]:
    """The converter keys outputs that it cannot tell apart by their tensors, and lists the real keys separately."""
    if len(set(keys)) != len(outputs) or set(keys) == outputs.keys():
        return outputs
    # TensorFlow returns a dict's values in the order of its sorted keys, through Identity, Identity_1 and so on.
    numbered = [f"Identity_{index}" if index else "Identity" for index in range(len(outputs))]
    by_node = {node_name(port.tensor): port for port in outputs.values()}
    if by_node.keys() == set(numbered):
        return {key: by_node[node] for key, node in zip(sorted(keys), numbered)}
    return dict(zip(keys, outputs.values()))
