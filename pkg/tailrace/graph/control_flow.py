"""Lowers calls, branches and loops, in their functional and their v1 form."""

from collections.abc import Sequence

from tailrace.errors import ModelFormatError
from tailrace.formats.definitions import NodeDef, Ref
from tailrace.graph.ir import CASE, IF, LOOP, Block, Node, Value
from tailrace.graph.lowering import UNGUARDED, Edge, Guards, Handler, Lowered, Scope, joined
from tailrace.graph.order import ENTER, EXIT, MERGE, NEXT_ITERATION, SWITCH, Item, LoopFrame
from tailrace.ops.definition import find_op

_HEADER, _BODY, _AFTER = 0, 1, 2  # bits: what a v1 loop's node depends on


def _add(
    scope: Scope, name: str, op: str, inputs: list[Value], guards: Guards, blocks: list[Block], **attrs: object
) -> list[Edge]:
    results = blocks[0].results[1:] if op == LOOP else blocks[0].results
    node = Node(scope.prefix + name, op, inputs, attrs, [value.dtype for value in results], None, [*guards])
    node.blocks, node.label = blocks, "While" if op == LOOP else op[1:]
    return [Edge(value, guards) for value in scope.block.append(node).outputs]


def _fill(scope: Scope, block: Block, node: NodeDef, function: str, arguments: Sequence[Value], part: str) -> Block:
    with scope.inside(block):
        results = scope.call(function, [Edge(value) for value in arguments], f"{node.name}/{part}")
        block.results = [scope.settle(edge, node.name) for edge in results]
    return block


def _call(scope: Scope, node: NodeDef, edges: list[Edge], guards: Guards) -> Lowered:
    guards = joined(guards, edges)
    return Lowered(scope.call(node.attrs["f"], edges, node.name, guards), guards)


def _branch(scope: Scope, node: NodeDef, edges: list[Edge], guards: Guards) -> Lowered:
    guards, (selector, *arguments) = joined(guards, edges), [edge.value for edge in edges]
    if node.op.endswith("If"):
        op, functions = IF, {part: node.attrs[f"{part}_branch"] for part in ("else", "then")}
    else:
        op, functions = CASE, {f"branch_{index}": name for index, name in enumerate(node.attrs["branches"])}
    blocks = [_fill(scope, Block(), node, function, arguments, part) for part, function in functions.items()]
    if len({len(block.results) for block in blocks}) != 1:
        raise ModelFormatError("it needs branches with the same number of results")
    return Lowered(_add(scope, node.name, op, [selector], guards, blocks), guards)


def _while(scope: Scope, node: NodeDef, edges: list[Edge], guards: Guards) -> Lowered:
    guards, variables = joined(guards, edges), [Value(edge.value.dtype) for edge in edges]
    objects = scope.lowering.objects
    objects.update((inner, objects[edge.value]) for inner, edge in zip(variables, edges) if edge.value in objects)
    header = _fill(scope, Block(variables), node, node.attrs["cond"], variables, "cond")
    body = _fill(scope, Block(), node, node.attrs["body"], variables, "body")
    if len(header.results) != 1 or len(body.results) != len(variables):
        raise ModelFormatError("its condition must give one result, and its body one for each input")
    header.results += variables
    inputs = [edge.value for edge in edges]
    outputs = _add(scope, node.name, LOOP, inputs, guards, [header, body], frame_name=node.name)
    for variable, result, output in zip(variables, body.results, outputs):
        if variable in objects:
            if objects.get(result) is not objects[variable]:
                raise ModelFormatError("it replaces a dataset or an iterator in each iteration, which is not supported")
            objects[output.value] = objects[variable]
    return Lowered(outputs, guards)


def _switch(scope: Scope, node: NodeDef, edges: list[Edge], guards: Guards) -> Lowered:
    """The data passes through as it is, and gains a guard. All switches on one predicate share their guards."""
    data, predicate = edges
    guards, shared = joined(guards, edges), (scope.block, predicate)
    if shared not in scope.switches:
        inputs = [predicate.value, predicate.value]
        switch = Node(
            scope.prefix + node.name, "Switch", inputs, {}, ["bool"] * 2, find_op("Switch"), [*predicate.guards]
        )
        scope.switches[shared] = scope.block.append(switch)
    values = [data.value] * 2
    if data.value.dtype == "variant":  # handed to one side, which may then change a list in place
        handed = scope.apply(node.name, "Switch", [data.value, predicate.value], {"T": "variant"}, guards)
        values = [edge.value for edge in handed.outputs]
    outputs = [Edge(value, guards | {side}) for value, side in zip(values, scope.switches[shared].outputs)]
    return Lowered(outputs, guards, ("output_false", "output_true"))


def _merge(scope: Scope, node: NodeDef, edges: list[Edge], guards: Guards) -> Lowered:
    common = frozenset.intersection(*(edge.guards for edge in edges)) | scope.guards
    inputs = [scope.settle(edge, node.name, common) for edge in edges]
    attrs = {"T": inputs[0].dtype}
    value, index = (edge.value for edge in scope.apply(node.name, "Merge", inputs, attrs, common).outputs)
    sides = [edge.guards - common for edge in edges]
    switches = (side.node for guards in sides for side in guards if side.node and side.node.op == "Switch")
    exhaustive = UNGUARDED in sides or any(
        common.issuperset(switch.guards) and all({side} in sides for side in switch.outputs) for switch in switches
    )
    guards = common if exhaustive else common | {index}
    return Lowered([Edge(value, guards), Edge(index, guards)], guards, ("output", "value_index"))


def _pass_on(scope: Scope, node: NodeDef, edges: list[Edge], guards: Guards) -> Lowered:
    (edge,) = edges
    return Lowered([Edge(edge.value, guards | edge.guards)], guards | edge.guards)


def _trigger(scope: Scope, node: NodeDef, edges: list[Edge], guards: Guards) -> Lowered:
    """It waits for its control inputs, and runs even if they are dead."""
    return Lowered([], scope.guards)


def lower_frame(scope: Scope, frame: LoopFrame) -> None:
    """A v1 loop's Merges become the variables. What its Switches feed is the body, and the rest the header."""
    own = {item.name: item for item in frame.items if isinstance(item, NodeDef)}
    condition, exit_side = _find_condition(own)
    switches = [node for node in own.values() if node.op in SWITCH and node.inputs[1:] == (condition,)]
    guards = scope.guards
    for node in own.values():
        if node.op in ENTER:
            (edge,) = map(scope.edge, node.inputs)
            guards |= scope.control_guards(node.controls) | edge.guards
            scope.lowered[node.name] = Lowered([Edge(edge.value)], UNGUARDED)

    header, body = Block(), Block()
    starts, back_edges = [], []
    placed = {node.name for node in own.values() if node.op in ENTER}
    for node in own.values():
        returning = [ref for ref in node.inputs if ref.node in own and own[ref.node].op in NEXT_ITERATION]
        if node.op in MERGE and returning:
            entering = [ref for ref in node.inputs if ref not in returning]
            if len(returning) != 1 or len(entering) != 1 or entering[0].node not in placed:
                raise ModelFormatError(f"the Merge {node.name!r} needs one Enter and one NextIteration")
            starts.append(scope.read(scope.edge(entering[0]), node.name, guards).value)
            back_edges.append(returning[0])
            header.parameters.append(Value(starts[-1].dtype))
            scope.lowered[node.name] = Lowered([Edge(header.parameters[-1])], UNGUARDED)
            placed.add(node.name)

    switch_names = {node.name for node in switches}
    parts = _split(frame, placed, switch_names, exit_side)
    with scope.inside(header):
        for item in parts[_HEADER]:
            if isinstance(item, NodeDef) and item.name in switch_names:
                scope.lowered[item.name] = _both_sides(scope.edge(item.inputs[0]))
            else:
                scope.lower([item])
        test = scope.settle(scope.edge(condition), frame.name)
        if exit_side:
            test = scope.apply(frame.name, "LogicalNot", [test], {}, UNGUARDED).outputs[0].value
        header.results = [test, *(scope.settle(scope.edge(node.inputs[0]), node.name) for node in switches)]
    with scope.inside(body):
        scope.lower(parts[_BODY])
        body.results = [scope.settle(scope.edge(ref), ref.node) for ref in back_edges]
    exits = _add(scope, frame.name, LOOP, starts, guards, [header, body], frame_name=frame.name)
    for node, edge in zip(switches, exits):
        scope.lowered[node.name] = _both_sides(edge)
    scope.lower(parts[_AFTER])


def _both_sides(edge: Edge) -> Lowered:
    return Lowered([edge, edge], edge.guards, ("output_false", "output_true"))


def _side(ref: Ref) -> int:
    return 1 if ref.port == "output_true" else ref.position


def _find_condition(own: dict[str, NodeDef]) -> tuple[Ref, int]:
    """The loop's predicate, and the side of its Switches that leaves the loop."""
    switches = {node.name: node.inputs[1] for node in own.values() if node.op in SWITCH and len(node.inputs) == 2}
    for predicate in switches.values():
        if predicate.node in own and own[predicate.node].op == "LoopCond":
            return predicate, 0
    for ref in (ref for node in own.values() if node.op in EXIT for ref in node.inputs):
        if ref.node in switches:
            return switches[ref.node], _side(ref)
    raise ModelFormatError("the loop has no condition")


def _split(frame: LoopFrame, placed: set[str], switches: set[str], exit_side: int) -> dict[int, list[Item]]:
    parts: dict[int, list[Item]] = {_HEADER: [], _BODY: [], _AFTER: []}
    part_of: dict[str, int] = {}
    for item in frame.items:
        if isinstance(item, NodeDef) and item.name in placed:
            continue
        nodes, part = list(item.nodes()) if isinstance(item, LoopFrame) else [item], _HEADER
        for node in nodes:
            for ref in node.inputs:
                sided = _AFTER if _side(ref) == exit_side else _BODY
                part |= sided if ref.node in switches else part_of.get(ref.node, _HEADER)
            for name in node.controls:
                part |= part_of.get(name, _HEADER)
        leaves = isinstance(item, NodeDef) and item.op in EXIT
        if part not in parts or (leaves and part != _AFTER) or (item.name in switches and part != _HEADER):
            raise ModelFormatError(f"{item.name!r} is on the wrong side of the loop's condition")
        parts[part].append(item)
        part_of.update((node.name, part) for node in nodes)
    return parts


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(("PartitionedCall", "StatefulPartitionedCall"), _call),
    **dict.fromkeys(("If", "StatelessIf", "XlaIf", "Case", "StatelessCase"), _branch),
    **dict.fromkeys(("While", "StatelessWhile", "XlaWhile"), _while),
    **dict.fromkeys(SWITCH, _switch),
    **dict.fromkeys(MERGE, _merge),
    **dict.fromkeys((*EXIT, *NEXT_ITERATION), _pass_on),
    "ControlTrigger": _trigger,
}
