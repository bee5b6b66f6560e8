"""Read a Keras model into a graph."""

import posixpath
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from tailrace.dtypes import Array, TensorSpec, numpy_dtype
from tailrace.formats.builder import NodeBuilder, Tensor
from tailrace.formats.definitions import (
    LayerSummary,
    ModelDef,
    ModelSource,
    Port,
    SignatureDef,
    StartupRun,
    StoredTensor,
    read_tensor,
)
from tailrace.formats.keras.architecture import Link, leaves
from tailrace.formats.keras.containers import read_contents
from tailrace.formats.keras.custom import class_name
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
        defined = None if _names_modules(contents.config) else source.defined_ops
        tracer = Tracer(graph, contents.version, origin, asset, defined)
        inputs, outputs = tracer.trace(model)
        weights: dict[str, Array | StoredTensor] = {}
        for slot, found in contents.bind(model):
            value = _converted(found.value, slot.tensor.dtype or "float32")
            graph.supply(slot.tensor, value)
            weights[slot.tensor.ref.node] = value
        for owner in model.walk():
            owner.custom_weights.update(_custom_weights(owner))
            weights.update(owner.custom_weights)
        layers = [_summary(owner, tracer.outputs.get(owner, ()), weights) for owner in model.parts.values()]
        signature = SignatureDef(_ports(spec.wiring.inputs, inputs), _ports(spec.wiring.outputs, outputs))
    metadata = {"format": contents.format, "producer": f"Keras {contents.writer}"}
    startup = [StartupRun(tuple(graph.startup), {})] if graph.startup else []
    return ModelDef(origin, graph.finish(), {DEFAULT_SIGNATURE: signature}, metadata, weights, startup, layers=layers)


def _names_modules(model: dict[str, Any]) -> bool:
    """Whether the file says where each class comes from. An .h5 file does not."""
    layers = model["config"]["layers"] if isinstance(model["config"], dict) else model["config"]
    return any("module" in layer for layer in layers)


def _converted(value: Array | StoredTensor, dtype: str) -> Array | StoredTensor:
    if isinstance(value, StoredTensor) and value.spec.dtype == numpy_dtype(dtype):
        return value
    with np.errstate(all="ignore"):
        return stored(read_only(read_tensor(value).astype(numpy_dtype(dtype), copy=False)))


def _custom_weights(owner: Owner) -> dict[str, Array | StoredTensor]:
    values = (found.value for found in owner.found)
    return {
        f"{owner.title}/{position}": value if isinstance(value, StoredTensor) else stored(read_only(value))
        for position, value in enumerate(values)
    }


def _spec(tensor: Tensor) -> TensorSpec | None:
    return None if tensor.dtype is None else TensorSpec(numpy_dtype(tensor.dtype), tensor.shape)


def _element_count(value: Array | StoredTensor) -> int:
    shape = value.spec.shape if isinstance(value, StoredTensor) else value.shape
    return prod(size or 0 for size in shape or ())


def _summary(owner: Owner, outputs: Sequence[Tensor], weights: Mapping[str, Array | StoredTensor]) -> LayerSummary:
    names = [slot.tensor.ref.node for part in owner.walk() for slot in part.slots.values()]
    names += [name for part in owner.walk() for name in part.custom_weights]
    count = sum(_element_count(weights[name]) for name in names if name in weights)
    sources = [leaf.layer for call in owner.spec.calls for leaf in leaves(tuple(call)) if isinstance(leaf, Link)]
    return LayerSummary(owner.title, class_name(owner.spec), [*map(_spec, outputs)], count, [*dict.fromkeys(sources)])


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
        ports[key] = Port(f"{tensor.ref.node}:{tensor.ref.position}", _spec(tensor))
    return ports
