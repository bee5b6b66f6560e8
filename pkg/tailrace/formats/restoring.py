"""Restore the variables of a graph that has no saver, such as a TF1 Hub module, as TensorFlow's default saver would."""

from collections import ChainMap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from tailrace.errors import ModelFormatError
from tailrace.formats.definitions import GraphDef, NodeDef, Ref, StartupRun, attr_bytes
from tailrace.formats.implied import VARIABLE_OPS
from tailrace.formats.nodes import Malformed, node_name
from tailrace.formats.proto.messages import as_dict, message_class

_SCOPE = "_default_saver"  # a name in a file cannot start so


class SavedVariable(NamedTuple):
    node: NodeDef
    key: str  # in the checkpoint
    part: str = ""  # of a partitioned variable: the whole's shape, and this slice


def saved_variables(meta: Any, graph: GraphDef, origin: str) -> list[SavedVariable]:
    """Those of the graph's collection or, if it has none, all."""
    collection = as_dict(meta.collection_def).get("variables")
    if collection is None or not collection.bytes_list.value:
        names = (node.name for node in meta.graph_def.node if node.op in VARIABLE_OPS)
        return [SavedVariable(graph.nodes[name], name) for name in names]
    try:
        stated = [message_class("VariableDef").FromString(packed) for packed in collection.bytes_list.value]
    except DecodeError as error:
        raise ModelFormatError(f"{origin} has a malformed list of variables") from error
    with Malformed(f"{origin}: the list of variables"):
        return [_variable(graph.nodes[node_name(each.variable_name)], each.save_slice_info_def) for each in stated]


def _variable(node: NodeDef, part: Any) -> SavedVariable:
    if not part.full_name:
        return SavedVariable(node, node.name)
    extents = ":".join(f"{start},{length}" for start, length in zip(part.var_offset, part.var_shape))
    return SavedVariable(node, part.full_name, " ".join([*map(str, part.full_shape), extents]))


def with_saver(graph: GraphDef, variables: Sequence[SavedVariable], prefix: str) -> tuple[GraphDef, StartupRun]:
    """The graph with nodes that restore the variables, and the run that does so."""
    texts = {
        "prefix": np.array(attr_bytes(prefix), object),
        "keys": np.array([attr_bytes(each.key) for each in variables], object),
        "parts": np.array([attr_bytes(each.part) for each in variables], object),
    }
    nodes = [
        NodeDef(f"{_SCOPE}/{name}", "Const", (), (), {"dtype": "string", "value": text}) for name, text in texts.items()
    ]
    dtypes = [each.node.attrs.get("dtype") for each in variables]
    reader = NodeDef(f"{_SCOPE}/read", "RestoreV2", tuple(Ref(node.name) for node in nodes), (), {"dtypes": dtypes})
    writers = []
    for at, (each, dtype) in enumerate(zip(variables, dtypes)):
        op = "AssignVariableOp" if each.node.op == "VarHandleOp" else "Assign"
        inputs = (Ref(each.node.name), Ref(reader.name, at))
        writers.append(NodeDef(f"{_SCOPE}/{each.node.name}/{op}", op, inputs, (), {"T": dtype, "dtype": dtype}))
    added = {node.name: node for node in (*nodes, reader, *writers)}
    merged = ChainMap(added, graph.nodes)  # type: ignore[arg-type]
    return graph._replace(nodes=merged), StartupRun(tuple(node.name for node in writers), {})
