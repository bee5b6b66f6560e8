"""Find the graph's node for each variable and resource of the object graph.

The file does not say which it is, since TensorFlow loads either the objects or the graph. We use both, on one state.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from google.protobuf.message import DecodeError

from tailrace.formats.definitions import GraphDef, NodeDef, Ref, read_tensor
from tailrace.formats.nodes import node_name
from tailrace.formats.proto.messages import message_class

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_MOST_STEPS = 64  # through calls and Identity nodes


def find_handles(graph: GraphDef, nodes: Sequence[Any], traces: Mapping[str, Any], saver: Any) -> dict[int, Ref]:
    """`nodes` are SavedObject messages, and `traces` SavedConcreteFunction messages."""
    handles = dict(_passed_to_traces(graph, traces))
    restored = dict(_restored(graph, node_name(saver.restore_op_name)))
    for number, key in _checkpoint_keys(nodes, _saved_keys(graph, node_name(saver.save_tensor_name))):
        if key in restored:
            handles.setdefault(number, restored[key])
    # The rest pair up, in order, with the nodes that would make the same thing.
    taken = {ref.node for ref in handles.values()}
    free = defaultdict(list)
    for node in graph.nodes.values():
        if not node.inputs and node.op != "Const" and node.name not in taken:
            free[_recipe(graph, node)].append(Ref(node.name))
    for number, node in enumerate(nodes):
        if number not in handles and (candidates := free.get(_wanted_recipe(graph, nodes, node))):
            handles[number] = candidates.pop(0)
    return handles


def _passed_to_traces(graph: GraphDef, traces: Mapping[str, Any]) -> Iterator[tuple[int, Ref]]:
    """The graph calls signatures and initializers with their captures last."""
    for node in graph.nodes.values():
        if node.op in _CALLS and node.attrs["f"] in traces:
            yield from zip(reversed(traces[node.attrs["f"]].bound_inputs), reversed(node.inputs))


def _source(nodes: Mapping[str, NodeDef], ref: Ref) -> Ref:
    for _ in range(_MOST_STEPS):
        if ref.node not in nodes or nodes[ref.node].op != "Identity":
            break
        ref = nodes[ref.node].inputs[0]
    return ref


def _restored(graph: GraphDef, restore_op: str) -> Iterator[tuple[str, Ref]]:
    """The handle that each key of the checkpoint is restored into."""
    nodes, outer = graph.nodes, {}
    if restore_op in nodes and nodes[restore_op].op in _CALLS:
        function = graph.functions[nodes[restore_op].attrs["f"]]
        nodes, outer = function.nodes, dict(zip(function.parameters, nodes[restore_op].inputs))
    for node in nodes.values():
        if node.op not in ("AssignVariableOp", "LookupTableImportV2"):
            continue
        handle, value = (_source(nodes, ref) for ref in node.inputs[:2])
        reader = nodes.get(value.node)
        if reader is not None and reader.op == "RestoreV2" and (nodes is graph.nodes or handle.node in outer):
            keys = read_tensor(nodes[reader.inputs[1].node].attrs["value"])
            yield keys[value.position].decode(errors="replace").removesuffix("-keys"), outer.get(handle.node, handle)


def _saved_keys(graph: GraphDef, save_op: str) -> Sequence[Any]:
    """The objects as the checkpoint has them. The graph has a copy to save, so no file is read again."""
    for ref in reversed(graph.nodes[save_op].inputs if save_op in graph.nodes else ()):
        node = graph.nodes[ref.node]
        if node.op == "Const" and node.attrs["dtype"] == "string":
            with suppress(DecodeError):
                return message_class("TrackableObjectGraph").FromString(read_tensor(node.attrs["value"]).item()).nodes
    return ()


def _checkpoint_keys(nodes: Sequence[Any], saved: Sequence[Any]) -> Iterator[tuple[int, str]]:
    """Walks both graphs by their children's names, as restoring a checkpoint does."""
    twins = {0: 0} if saved else {}
    pending = list(twins)
    for number in pending:
        named = {child.local_name: child.node_id for child in saved[twins[number]].children}
        for child in nodes[number].children:
            if child.local_name in named and child.node_id not in twins:
                twins[child.node_id] = named[child.local_name]
                pending.append(child.node_id)
    for number in pending:
        slots = {(slot.original_variable_node_id, slot.slot_name): slot for slot in saved[twins[number]].slot_variables}
        for slot in nodes[number].slot_variables:
            if twin := slots.get((twins.get(slot.original_variable_node_id), slot.slot_name)):
                twins[slot.slot_variable_node_id] = twin.slot_variable_node_id
    for number, twin in twins.items():
        yield from ((number, each.checkpoint_key.removesuffix("-keys")) for each in saved[twin].attributes)


def _recipe(graph: GraphDef, node: NodeDef) -> tuple[str, ...]:
    """What tells apart the nodes that make handles. A call stands for the node that makes its result."""
    for _ in range(_MOST_STEPS):
        if node.op not in _CALLS or not graph.functions[node.attrs["f"]].results:
            break
        function = graph.functions[node.attrs["f"]]
        node = function.nodes[_source(function.nodes, function.results[0]).node]
    if node.op == "VarHandleOp":
        return node.op, node.attrs.get("shared_name", "")
    return node.op, *(f"{name}={value!r}" for name, value in sorted(node.attrs.items()))


def _wanted_recipe(graph: GraphDef, nodes: Sequence[Any], node: Any) -> tuple[str, ...]:
    if node.HasField("variable"):
        return "VarHandleOp", node.variable.name
    for child in node.children:
        if child.local_name == "_create_resource":
            for name in nodes[child.node_id].function.concrete_functions:
                return _recipe(graph, NodeDef("", _CALLS[0], (), (), {"f": name}))
    return ()
