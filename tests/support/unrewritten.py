"""A graph's values without any rewrite."""

from graphs import run_op


def node_by_node(g, feeds):
    """Every node's value. Each runs alone with all its inputs fed, which leaves nothing to know, pack or fuse."""
    values = dict(feeds)
    for name, node in g.nodes.items():
        if node.op == "Const":
            values.setdefault(name, node.attrs["value"])
        elif name not in values:
            inputs = [values[f"{ref.node}:{ref.position}" if ref.position else ref.node] for ref in node.inputs]
            count = node.attrs.get("num_split", 1)
            results = run_op(node.op, *inputs, outputs=count, **node.attrs)
            values[name], *others = results if count > 1 else [results]
            values.update((f"{name}:{position}", other) for position, other in enumerate(others, 1))
    return values
