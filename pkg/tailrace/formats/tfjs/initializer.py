"""Merge a `modelInitializer`, the second graph that fills a model's tables, into the main graph."""

from collections.abc import Mapping

from tailrace.formats.definitions import NodeDef, Ref
from tailrace.formats.nodes import parse_ref

_PREFIX = "modelInitializer/"


def _is_table(op: str) -> bool:
    return op.removesuffix("V2").endswith(("HashTable", "HashTableOfTensors"))


def merge_initializer(
    main_ops: Mapping[str, str], nodes: Mapping[str, NodeDef], resources: Mapping[str, str]
) -> tuple[dict[str, NodeDef], tuple[str, ...]]:
    """Return the nodes to add to the main graph or to replace in it, and the names of those to run at load.

    `resources` maps placeholders of the main graph to the initializer's outputs that they stand for.
    """
    # A table with one name in both graphs is one table.
    shared = {name for name, node in nodes.items() if _is_table(node.op) and _is_table(main_ops.get(name, ""))}
    names = {name: name for name in nodes}
    for name in nodes.keys() & main_ops.keys() - shared:
        while names[name] in main_ops or names[name] in nodes:
            names[name] = _PREFIX + names[name]

    def renamed(ref: Ref) -> Ref:
        if ref.node not in names:
            raise ValueError(f"modelInitializer has no node {ref.node!r}")
        return ref._replace(node=names[ref.node])

    merged = {}
    for name, node in nodes.items():
        if name not in shared:
            # Calls use the table's node too, and its control inputs would make them fill other tables again.
            controls = () if _is_table(node.op) else tuple(renamed(Ref(each)).node for each in node.controls)
            inputs = tuple(map(renamed, node.inputs))
            merged[names[name]] = node._replace(name=names[name], inputs=inputs, controls=controls)
    consumed = {name for node in merged.values() for name in (*node.controls, *(ref.node for ref in node.inputs))}
    targets = tuple(name for name in merged if name not in consumed)
    for placeholder, output in resources.items():
        table = renamed(_behind_identities(nodes, parse_ref(output)))
        merged[placeholder] = NodeDef(placeholder, "Identity", (table,), (), {"T": "resource"})
    return merged, targets


def _behind_identities(nodes: Mapping[str, NodeDef], ref: Ref) -> Ref:
    """The Identity nodes after a table wait for it to be filled, which must happen only once."""
    for _ in range(len(nodes) + 1):
        node = nodes.get(ref.node)
        if node is None or node.op != "Identity" or not node.inputs:
            return ref
        ref = node.inputs[0]
    raise ValueError(f"modelInitializer has a cycle through {ref.node!r}")
