"""Which of a file's nodes some tensors need, in an order in which they can run, with v1 loops grouped into frames."""

from collections.abc import Callable, Collection, Container, Hashable, Iterable, Iterator, Mapping
from typing import TypeAlias, TypeVar

from tailrace._core.runtime.watch import poll_call
from tailrace.errors import InvalidArgumentError, LimitError, ModelFormatError
from tailrace.formats.definitions import NodeDef, Ref

ENTER, EXIT, NEXT_ITERATION, SWITCH, MERGE = (
    (name, "Ref" + name) for name in ("Enter", "Exit", "NextIteration", "Switch", "Merge")
)
PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")
_FUNCTION_ATTRS = ("f", "cond", "body", "then_branch", "else_branch", "branches")

Item: TypeAlias = "NodeDef | LoopFrame"
Key = TypeVar("Key", bound=Hashable)


class LoopFrame:
    """A v1 loop: its nodes from Enter to Exit, and the frames inside it."""

    def __init__(self, name: str, parent: "LoopFrame | None") -> None:
        self.name, self.parent = name, parent
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.items: list[Item] = []

    def __str__(self) -> str:
        return self.name

    def nodes(self) -> Iterator[NodeDef]:
        for item in self.items:
            yield from item.nodes() if isinstance(item, LoopFrame) else (item,)


def callees(node: NodeDef, functions: Container[str]) -> list[str]:
    """The functions that a node calls, loops over or chooses from, or is itself."""
    is_control = node.op.endswith(("PartitionedCall", "While", "If", "Case"))
    attrs = [node.attrs.get(name) for name in _FUNCTION_ATTRS] if is_control else [node.op]
    names = (name for attr in attrs for name in (attr if isinstance(attr, list) else [attr]))
    return [name for name in names if isinstance(name, str) and name in functions]


def _sort(roots: list[Key], needs: Callable[[Key], Iterable[Key]]) -> list[Key]:
    """Each key after those that it needs. `needs` may add to `roots`."""
    done: dict[Key, bool] = {}
    order = []
    for root in roots:
        if root in done:
            continue
        done[root], stack = False, [(root, iter(needs(root)))]
        while stack:
            key, pending = stack[-1]
            for needed in pending:
                if needed not in done:
                    done[needed] = False
                    stack.append((needed, iter(needs(needed))))
                    break
                if not done[needed]:
                    raise ModelFormatError(f"the graph has a cycle through {str(needed)!r}")
            else:
                done[key] = True
                order.append(stack.pop()[0])
    return order


def schedule(nodes: Mapping[str, NodeDef], roots: Iterable[str], given: Collection[Ref], max_depth: int) -> list[Item]:
    """`given` are the feeds, or a function's parameters. The graph is cut there."""
    pending, needs = list(roots), {}
    given_nodes = {ref.node for ref in given}

    def find_needs(name: str) -> list[str]:
        poll_call()
        node = nodes[name]
        needed = [ref.node for ref in node.inputs if ref not in given]
        for control in node.controls:
            if control not in given_nodes or (control in nodes and nodes[control].op not in PLACEHOLDERS):
                needed.append(control)
        for other in needed:
            if other not in nodes:
                raise ModelFormatError(f"the node {name!r} has the input {other!r}, which is not in the graph")
        if node.op in MERGE:
            back_edges = [other for other in needed if nodes[other].op in NEXT_ITERATION]
            pending.extend(back_edges)
            needed = [other for other in needed if other not in back_edges]
        needs[name] = needed
        return needed

    for root in pending:
        if root not in nodes:
            raise ModelFormatError(f"the node {root!r} is not in the graph")
    asked = pending.copy()
    order = [nodes[name] for name in _sort(pending, find_needs)]
    if not any(node.op in ENTER or node.op in EXIT or node.op in NEXT_ITERATION for node in order):
        return list(order)
    return _group_frames(order, needs, asked, max_depth)


def _group_frames(order: list[NodeDef], needs: Mapping[str, list[str]], asked: list[str], max_depth: int) -> list[Item]:
    root = LoopFrame("", None)
    frames: dict[tuple[LoopFrame, str], LoopFrame] = {}
    # Where a node's outputs are seen, and what stands for the node there: an Exit's whole frame does.
    seen_in: dict[str, tuple[LoopFrame, str | LoopFrame]] = {}
    members: dict[LoopFrame, list[str | LoopFrame]] = {root: []}
    member_needs: dict[str | LoopFrame, list[str | LoopFrame]] = {}
    for node in order:
        frame = max((seen_in[name][0] for name in needs[node.name]), key=lambda frame: frame.depth, default=root)
        if node.op in ENTER:
            key = (frame, str(node.attrs.get("frame_name", "")))
            if key not in frames:
                frames[key] = LoopFrame(key[1], frame)
                members[frame].append(frames[key])
                members[frames[key]] = []
            frame = frames[key]
            if frame.depth > max_depth:
                raise LimitError(f"the loop {frame.name!r} is nested more than {max_depth} deep")
        if frame is root and (node.op in EXIT or node.op in NEXT_ITERATION):
            raise ModelFormatError(f"the node {node.name!r} ({node.op}) is in no loop")
        members[frame].append(node.name)
        for name in needs[node.name]:
            home, needed = seen_in[name]
            member: str | LoopFrame = node.name
            outer = frame
            while outer is not home:
                if outer.parent is None:
                    raise ModelFormatError(f"the node {node.name!r} has inputs from different loops")
                member, outer = outer, outer.parent
            member_needs.setdefault(member, []).append(needed)
        seen_in[node.name] = (frame.parent or root, frame) if node.op in EXIT else (frame, node.name)
    for name in asked:
        if seen_in[name][0] is not root:
            raise InvalidArgumentError(f"{name!r} is inside the loop {seen_in[name][0].name!r}, and has no one value")
    by_name = {node.name: node for node in order}
    for frame, keys in members.items():
        ordered = _sort(keys, lambda key: member_needs.get(key, ()))
        frame.items = [key if isinstance(key, LoopFrame) else by_name[key] for key in ordered]
        frame.parent = None  # or the frames would be a cycle, which holds on to their weights
    return root.items
