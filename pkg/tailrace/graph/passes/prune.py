"""Removes the nodes, loop variables and branch results that nothing needs, and counts each value's uses."""

from tailrace.graph.ir import DEAD, LOOP, Block, Node, Value

Item = Node | Value


def prune(block: Block) -> None:
    _sweep(block, _mark(block) if any(node.blocks for node in block.nodes) else _mark_flat(block))


def _mark_flat(block: Block) -> set[Item]:
    """Without loops and branches, one pass backwards finds all."""
    live: set[Item] = {*block.results, *block.parameters}
    for node in reversed(block.nodes):
        if node.pinned or not live.isdisjoint(node.outputs):
            live.update(node.inputs, node.guards, (node,))
    for item in live:
        if isinstance(item, Value):
            item.uses = 0
    return live


def _survey(block: Block, owner: Node | None, pinned: list[Item], sources: dict[Item, list[Item]]) -> None:
    """Find the nodes that always run, and what loops and branches add to the needs of a node or a value."""
    for node in block.nodes:
        if node.pinned:
            pinned.append(node)
        if owner is not None and (node.pinned or node.blocks):
            sources[node] = [owner]
        if node.blocks:
            _link(node, sources)
        for inner in node.blocks:
            _survey(inner, node, pinned, sources)


def _mark(root: Block) -> set[Item]:
    pending: list[Item] = [*root.results, *root.parameters]
    sources: dict[Item, list[Item]] = {}
    _survey(root, None, pending, sources)
    live: set[Item] = set()
    while pending:
        item = pending.pop()
        if item in live:
            continue
        live.add(item)
        if sources:
            pending += sources.get(item, ())
        if isinstance(item, Value):
            item.uses = 0
            if item.node is not None:
                pending.append(item.node)
        else:
            pending += item.guards
            pending += item.blocks[0].results[:1] if item.op == LOOP else item.inputs
    return live


def _link(node: Node, sources: dict[Item, list[Item]]) -> None:
    """Note what the outputs and variables of a loop or a branch need."""
    if node.op == LOOP:
        header, body = node.blocks
        sources.update((output, [result]) for output, result in zip(node.outputs, header.results[1:]))
        sources.update((value, [*ends]) for value, *ends in zip(header.parameters, node.inputs, body.results))
    else:
        sources.update(
            (output, results) for output, *results in zip(node.outputs, *(block.results for block in node.blocks))
        )


def _sweep(block: Block, live: set[Item]) -> None:
    block.nodes = [node for node in block.nodes if node in live]
    for node in block.nodes:
        if node.blocks:
            _narrow(node, live)
        for value in node.outputs:
            value.uses = 0
        for value in (*node.inputs, *node.guards):
            value.uses += 1
        for inner in node.blocks:
            _sweep(inner, live)
        node.pinned |= any(inner.pinned for nested in node.blocks for inner in nested.nodes)
    for value in block.results:
        value.uses += value is not DEAD


def _narrow(node: Node, live: set[Item]) -> None:
    def kept(values: list[Value], by: list[Value]) -> list[Value]:
        return [value for value, needed in zip(values, by) if needed in live]

    if node.op == LOOP:
        header, body = node.blocks
        header.results[1:] = kept(header.results[1:], node.outputs)
        node.inputs, body.results = kept(node.inputs, header.parameters), kept(body.results, header.parameters)
        header.parameters = kept(header.parameters, header.parameters)
    else:
        for block in node.blocks:
            block.results = kept(block.results, node.outputs)
    node.outputs = kept(node.outputs, node.outputs)
