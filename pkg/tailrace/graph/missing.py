"""What becomes of ops that are neither built in nor registered.

A call refuses them. Loading goes on without them, since files restore and start much that no signature needs: what
they would have set up is noted, and a call that needs it is refused in turn.
"""

from collections.abc import Hashable, Iterator

from tailrace.errors import UnsupportedOpError
from tailrace.graph.ir import MISSING, REGISTERED, Block, Node, Value
from tailrace.ops.origins import origin

Missing = dict[str, str]  # a node's name for each op
Unready = dict[Hashable, Missing]  # by the handle of a resource, or the name of the foreign node that makes it


def _resources(node: Node) -> Iterator[Hashable]:
    for value in node.inputs:
        if value.is_constant and value.size == 1 and str(value.dtype).endswith(("resource", "_ref")):
            yield value.array.tobytes()
        elif value.node is not None and value.node.op in (MISSING, REGISTERED) and not value.node.inputs:
            yield value.node.name


def skip_missing(block: Block, unready: Unready) -> None:
    lost: dict[Value, Missing] = {}
    kept = []
    for node in block.nodes:
        inside = [node, *(inner for nested in node.blocks for inner in nested.walk())]
        causes = {inner.label: inner.name for inner in inside if inner.op == MISSING}
        for inner in inside:
            for value in (
                *inner.inputs,
                *inner.guards,
                *(value for nested in inner.blocks for value in nested.results),
            ):
                causes |= lost.get(value, {})
            for resource in _resources(inner):
                causes |= unready.get(resource, {})
        if causes:
            lost.update(dict.fromkeys(node.outputs, causes))
            unready.update((resource, causes) for inner in inside if inner.pinned for resource in _resources(inner))
        else:
            kept.append(node)
    block.nodes = kept


def refuse_missing(block: Block, unready: Unready) -> None:
    missing: Missing = {}
    at_load: Missing = {}
    layers = set()
    for node in block.walk():
        if node.op == MISSING:
            missing.setdefault(node.label, node.name)
            if "layer" in node.attrs:
                layers.add(node.label)
        if unready:
            for resource in _resources(node):
                at_load |= unready.get(resource, {})
    if missing or at_load:
        listed = ", ".join(
            f"{op!r} (Keras layer {name!r})" if op in layers else f"{op!r} (node {name!r}{origin(op)})"
            for op, name in sorted((at_load | missing).items())
        )
        when = " before loading the model" if at_load else ""
        raise UnsupportedOpError(f"these ops are not built in: {listed}. Define them with tailrace.register_op{when}")
