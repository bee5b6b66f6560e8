"""The objects that `tf.saved_model.load` makes up for a model of TensorFlow 1: `signatures` and `variables`."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from tailrace.dtypes import TensorSpec, numpy_dtype
from tailrace.feeds.composites import SparseSpec
from tailrace.feeds.nests import Unsupported
from tailrace.formats.definitions import Entry, GraphDef, Port, SignatureDef
from tailrace.formats.nodes import type_name
from tailrace.formats.objects.functions import Function, Parameters, Trace
from tailrace.formats.objects.graph import ObjectDef, ObjectGraph
from tailrace.formats.objects.structures import convert_composite
from tailrace.formats.proto.graph import convert_shape
from tailrace.formats.proto.messages import as_dict
from tailrace.formats.restoring import saved_variables


def read_objects(meta: Any, graph: GraphDef, origin: str) -> ObjectGraph:
    signatures = {name: each for name, each in as_dict(meta.signature_def).items() if not name.startswith("__saved_")}
    variables = saved_variables(meta, graph, origin)
    return ObjectGraph(
        origin,
        [
            ObjectDef("object", {"signatures": 1, "variables": 2}),
            ObjectDef("dict", {name: 3 + at for at, name in enumerate(signatures)}),
            ObjectDef("list", {str(at): 3 + len(signatures) + at for at in range(len(variables))}),
            *(ObjectDef("function", {}, partial(_function, each)) for each in signatures.values()),
            *(ObjectDef("variable", {}, partial(graph.nodes.__getitem__, each.node.name)) for each in variables),
        ],
    )


def _function(signature: Any) -> Function:
    """It takes a composite input as its components, and gives a composite output whole."""
    inputs = dict(sorted(part for key, info in as_dict(signature.inputs).items() for part in _inputs(key, info)))
    outputs = dict(sorted(as_dict(signature.outputs).items()))
    feeds = [tensor for tensor, _ in inputs.values()]
    fetches = [tensor for info in outputs.values() for tensor in _tensors(info)]

    def connect(fed: Mapping[str, TensorSpec], fetched: Mapping[str, TensorSpec]) -> Entry:
        return Entry({}, SignatureDef(_ports(fed, feeds), _ports(fetched, fetches)))

    parameters = Parameters(list(inputs))
    results = {key: _spec(info) for key, info in outputs.items()}
    return Function(parameters, [Trace(parameters, (tuple(spec for _, spec in inputs.values()), {}), results, connect)])


def _ports(specs: Mapping[str, TensorSpec], tensors: list[str]) -> dict[str, Port]:
    return {key: Port(tensor, spec) for (key, spec), tensor in zip(specs.items(), tensors)}


def _spec(info: Any) -> Any:
    if info.HasField("composite_tensor"):
        return convert_composite(info.composite_tensor.type_spec)
    shape = convert_shape(info.tensor_shape) if info.HasField("tensor_shape") else None
    dtype = numpy_dtype(type_name(info.dtype)) if info.dtype else np.dtype(np.float32)
    return SparseSpec(dtype, shape) if info.HasField("coo_sparse") else TensorSpec(dtype, shape)


def _tensors(info: Any) -> list[str]:
    if info.HasField("coo_sparse"):
        return [getattr(info.coo_sparse, f"{part}_tensor_name") for part in ("indices", "values", "dense_shape")]
    return [part.name for part in info.composite_tensor.components] or [info.name]


def _inputs(key: str, info: Any) -> Iterator[tuple[str, tuple[str, Any]]]:
    spec, tensors = _spec(info), _tensors(info)
    if isinstance(spec, TensorSpec | Unsupported):
        yield key, (tensors[0], spec)
        return
    parts = ["indices", "values", "dense_shape"]
    if not isinstance(spec, SparseSpec):
        parts = [f"component_{at}" for at in range(len(tensors))]
    yield from zip((f"{key}_{part}" for part in parts), zip(tensors, spec.components()))
