"""Read a Keras model into a graph."""

import posixpath
from typing import Any

from tailrace.dtypes import Array, TensorSpec, numpy_dtype
from tailrace.formats.builder import NodeBuilder
from tailrace.formats.definitions import ModelDef, ModelSource, Port, SignatureDef, StartupRun, StoredTensor
from tailrace.formats.keras.architecture import leaves
from tailrace.formats.keras.containers import read_contents
from tailrace.formats.keras.dialects import read_architecture
from tailrace.formats.keras.owners import Owner
from tailrace.formats.keras.tracing import Tracer
from tailrace.formats.nodes import DEFAULT_SIGNATURE, Malformed
from tailrace.formats.tensors import read_only, stored


def read(source: ModelSource) -> ModelDef:
    origin = source.files.describe(source.name)
    with Malformed(origin):
        contents = read_contents(source)

        def asset(owner: Owner, name: str) -> bytes | None:
            paths = (posixpath.join(contents.asset_folder, path, name) for path in owner.paths)
            return next((contents.assets.read(path) for path in paths if contents.assets.exists(path)), None)

        spec = read_architecture(contents.config, contents.version)
        assert spec.wiring is not None
        model = Owner(spec, "", ("",), spec.trainable)
        graph = NodeBuilder(source.limits.max_nodes)
        inputs, outputs = Tracer(graph, contents.version, origin, asset).trace(model)
        weights: dict[str, Array | StoredTensor] = {}
        for slot, found in contents.bind(model):
            value = found.value
            if not isinstance(value, StoredTensor):
                value = stored(read_only(value.astype(numpy_dtype(slot.tensor.dtype or ""), copy=False)))
            graph.supply(slot.tensor, value)
            weights[slot.tensor.ref.node] = value
        signature = SignatureDef(_ports(spec.wiring.inputs, inputs), _ports(spec.wiring.outputs, outputs))
    metadata = {"format": contents.format, "producer": f"Keras {contents.writer}"}
    startup = [StartupRun(tuple(graph.startup), {})] if graph.startup else []
    return ModelDef(origin, graph.finish(), {DEFAULT_SIGNATURE: signature}, metadata, weights, startup)


def _ports(links: Any, tensors: Any) -> dict[str, Port]:
    """By the keys of a dict, and otherwise by the layers' names."""
    if isinstance(links, dict):
        named = [(key, tensor) for key in links for tensor in leaves(tensors[key])]
    else:
        named = [(link.layer, tensor) for link, tensor in zip(leaves(links), leaves(tensors))]
    ports: dict[str, Port] = {}
    for name, tensor in named:
        key, count = name, 0
        while key in ports:
            count += 1
            key = f"{name}_{count}"
        spec = None if tensor.dtype is None else TensorSpec(numpy_dtype(tensor.dtype), tensor.shape)
        ports[key] = Port(f"{tensor.ref.node}:{tensor.ref.position}", spec)
    return ports
