"""The signature of a graph whose file states none."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence

from tailrace.dtypes import CODES, TensorSpec, numpy_dtype
from tailrace.formats.definitions import GraphDef, NodeDef, Port, SignatureDef
from tailrace.formats.nodes import TABLE_INITIALIZERS, node_name

# Beginnings of the names of ops that are run for their effects alone.
_EFFECT_OPS = (
    *TABLE_INITIALIZERS, "Assert", "Assign", "ControlTrigger", "DestroyResourceOp", "LookupTableInsert",
    "LookupTableRemove", "MergeV2Checkpoints", "NoOp", "PrintV2", "ResourceApply", "ResourceScatter",
    "ResourceSparseApply", "ResourceStridedSliceAssign", "Save", "StackClose", "TensorArrayClose", "WriteFile",
)  # fmt: skip
VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")
_PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
# TensorFlow's name for the placeholder that stands in for a loop's or a branch's variable once that is a constant.
_LEFT_BY_FREEZING = re.compile(r"(^|/)unused_control_flow_input(_\d+)*$")
# The last op of an input pipeline.
_PIPELINE_OPS = frozenset(
    ["IteratorGetNext", "IteratorGetNextSync"]
    + [f"QueueDequeue{kind}{version}" for kind in ("", "Many", "UpTo") for version in ("", "V2")]
)
_SHAPE_OPS = ("Shape", "ShapeN", "Size", "Rank")
_FRAME_CHANGES = {"Enter": 1, "RefEnter": 1, "Exit": -1, "RefExit": -1}


def implied_signature(graph: GraphDef, ops: Mapping[str, str], inputs: Iterable[str]) -> SignatureDef:
    """The placeholders, and the results that are not among the nodes' `inputs`. `ops` has each node's op."""
    return _signature(graph, ops, set(map(node_name, inputs)))


def serving_signature(graph: GraphDef, ops: Mapping[str, str], inputs: Mapping[str, Sequence[str]]) -> SignatureDef:
    """Of a training graph. Its results depend on an input and a variable but on no gradient, and are in no loop."""
    users = defaultdict(list)
    for name, op in ops.items():
        if not ("gradients" in name or op.endswith("Summary") or "Apply" in op):
            for text in inputs[name]:
                users[node_name(text)].append(name)
    depths = _downstream(ops, users, (*_PLACEHOLDERS, *_PIPELINE_OPS))
    takers = {  # of a node's values, as opposed to its shape or its effect
        name: [user for user in users[name] if ops[user] not in _SHAPE_OPS and f"^{name}" not in inputs[user]]
        for name in ops
    }
    learnt = _downstream(ops, takers, VARIABLE_OPS) or depths
    hidden = {
        name for name in depths if users[name] or depths[name] or ops[name] in _FRAME_CHANGES or name not in learnt
    }
    return _signature(graph, {name: op for name, op in ops.items() if name in depths}, hidden)


def _downstream(ops: Mapping[str, str], users: Mapping[str, list[str]], sources: Container[str]) -> dict[str, int]:
    """The nodes that depend on one of these ops, each with the number of loops that it is in."""
    reached = [name for name, op in ops.items() if op in sources]
    depths = dict.fromkeys(reached, 0)
    for name in reached:
        for user in users[name]:
            if user not in depths:
                depths[user] = depths[name] + _FRAME_CHANGES.get(ops[user], 0)
                reached.append(user)
    return depths


def _signature(graph: GraphDef, ops: Mapping[str, str], consumed: Container[str]) -> SignatureDef:
    ends = [name for name, op in ops.items() if name not in consumed and not op.startswith(_EFFECT_OPS)]
    ends = [name for name in ends if ops[name] not in ("Const", "Placeholder")] or ends
    placeholders = [name for name, op in ops.items() if op in _PLACEHOLDERS]
    fed = {name: Port(name) for name in placeholders if name in consumed or not _LEFT_BY_FREEZING.search(name)}
    if not _PIPELINE_OPS.isdisjoint(ops.values()):
        ends, fed = _without_pipelines(graph, ops, ends)
    return SignatureDef(fed, {name: Port(name) for name in ends})


def _without_pipelines(
    graph: GraphDef, ops: Mapping[str, str], ends: Iterable[str]
) -> tuple[list[str], dict[str, Port]]:
    """A graph that was trained from a dataset or a queue takes what that gave as its inputs."""

    def is_pipeline(name: str) -> bool:
        return ops.get(name) in _PIPELINE_OPS

    def stands_in(node: NodeDef) -> bool:
        return node.op == "PlaceholderWithDefault" and any(is_pipeline(ref.node) for ref in node.inputs)

    readers = {name for name in ops if not stands_in(graph.nodes[name]) and not is_pipeline(name)}
    results = [name for name in ends if name in readers and not ops[name].startswith(("Queue", "MakeIterator"))]
    fed, reached, seen = {}, list(results), set(results)
    for name in reached:
        node = graph.nodes[name]
        if node.op in _PLACEHOLDERS or stands_in(node):
            fed[name] = Port(name)
            continue
        for ref in node.inputs:
            if is_pipeline(ref.node):
                tensor = f"{ref.node}:{ref.position}"
                fed[tensor] = Port(tensor, _component_spec(graph.nodes[ref.node], ref.position))
            elif ref.node in graph.nodes and ref.node not in seen:
                seen.add(ref.node)
                reached.append(ref.node)
    return results, dict(sorted(fed.items()))


def _component_spec(node: NodeDef, position: int) -> TensorSpec | None:
    try:
        dtype = (node.attrs.get("output_types") or node.attrs["component_types"])[position]
        shape = node.attrs["output_shapes"][position] if "output_shapes" in node.attrs else None
        return TensorSpec(numpy_dtype(dtype), None if shape is None else tuple(shape)) if dtype in CODES else None
    except (LookupError, TypeError):  # the feed is then taken as it comes
        return None
