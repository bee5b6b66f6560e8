"""Read a frozen graph: a GraphDef in protobuf's binary or text form."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tailrace.dtypes import Array
from tailrace.formats.definitions import GraphDef, ModelDef, ModelSource, StartupRun, StoredTensor
from tailrace.formats.foreign import refuse_unparsed
from tailrace.formats.implied import implied_signature
from tailrace.formats.nodes import DEFAULT_SIGNATURE, TABLE_INITIALIZERS, LazyMapping
from tailrace.formats.proto.graph import convert_graph
from tailrace.formats.proto.messages import read_graph_message


def read(request: ModelSource) -> ModelDef:
    origin = request.files.describe(request.name)
    message, contents = read_graph_message("GraphDef", request.files, request.name)
    ops = {node.name: node.op for node in message.node}
    if not ops or not all(ops) or not all(ops.values()):
        problem = "a node lacks its name or its op" if ops else "it has no nodes"
        refuse_unparsed(request.files, request.name, f"is not a TensorFlow graph: {problem}")
    graph = convert_graph(message, contents, origin)
    signature = implied_signature(graph, ops, (text for node in message.node for text in node.input))
    initializers = tuple(name for name, op in ops.items() if op.startswith(TABLE_INITIALIZERS))
    return ModelDef(
        origin=origin,
        graph=graph,
        signatures={DEFAULT_SIGNATURE: signature},
        metadata={"format": "graph-def", "producer": f"GraphDef version {message.versions.producer}"},
        weights=constants_of(message, graph, origin),
        startup=(StartupRun(initializers, {}),) if initializers else (),
    )


def constants_of(message: Any, graph: GraphDef, origin: str) -> Mapping[str, Array | StoredTensor]:
    names = ((node.name, node.name) for node in message.node if node.op == "Const")
    return LazyMapping(f"{origin}: constant", names, lambda name: _tensor(graph.nodes[name].attrs["value"]))


def _tensor(value: Any) -> Array | StoredTensor:
    if not isinstance(value, np.ndarray | StoredTensor):
        raise ValueError("its value is not a tensor")
    return value
