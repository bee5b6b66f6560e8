"""Finds the tensor lists and tensor arrays of 16-bit floats that can hold float32, since nothing else looks inside."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tailrace.dtypes import HALVES
from tailrace.graph.ir import LOOP, Block, Node, Value

_HOLDERS = ("variant", "resource")
_PREFIXES = ("TensorList", "TensorArray", "EmptyTensorList")
_HANDING_ON = ("Merge", "Switch", "_Guarded")
# For each op that stores elements, the position of the input that has them.
STORED_INPUT = {
    **{f"TensorList{action}": 0 for action in ("FromTensor", "Scatter", "ScatterV2", "Split")},
    **{f"TensorList{action}": 1 for action in ("PushBack", "ScatterIntoExistingList")},
    "TensorListSetItem": 2,
    **{
        f"TensorArray{action}V{version}": position
        for action, position in (("Split", 1), ("Scatter", 2), ("Write", 2))
        for version in (2, 3)
    },
}


def widened_list_nodes(root: Block, nodes: Sequence[Node]) -> set[Node]:
    """The nodes of those lists. Values that may be the same list are a family, which is widened as a whole."""
    related: dict[Value, list[Value]] = defaultdict(list)
    dtypes: dict[Value, set[str | None]] = defaultdict(set)  # of the elements; None if it is used in some other way
    users: dict[Value, list[Node]] = defaultdict(list)

    def relate(values: Sequence[Value]) -> None:
        for value in values[1:]:
            related[values[0]].append(value)
            related[value].append(values[0])

    for value in (*root.parameters, *root.results):
        dtypes[value].add(None)
    for node in nodes:
        holders = [value for value in (*node.inputs, *node.outputs) if value.dtype in (*_HOLDERS, None)]
        if node.blocks:
            for values in _joined(node):
                relate(values)
        elif node.op in _HANDING_ON:
            relate(holders)
        elif node.op.startswith(_PREFIXES) and holders:
            relate(holders)
            users[holders[0]].append(node)
            dtypes[holders[0]].update(_element_dtypes(node))
        else:
            for value in holders:
                dtypes[value].add(None)

    found: set[Node] = set()
    seen: set[Value] = set()
    for start in [*users]:
        if start in seen:
            continue
        family = [start]
        seen.add(start)
        for value in family:
            new = set(related[value]) - seen
            seen |= new
            family += new
        stated = {dtype for value in family for dtype in dtypes[value]}
        is_plain = all(value.dtype in _HOLDERS and not value.is_constant for value in family)
        if is_plain and len(stated) == 1 and stated.issubset(HALVES):
            found.update(node for value in family for node in users[value])
    return found


def _element_dtypes(node: Node) -> list[str | None]:
    stated = [node.attrs[name] for name in ("element_dtype", "dtype") if name in node.attrs]
    dtypes = [dtype if isinstance(dtype, str) else None for dtype in stated]
    if node.op in STORED_INPUT:
        dtypes.append(node.inputs[STORED_INPUT[node.op]].dtype)
    return dtypes


def _joined(node: Node) -> Iterator[Sequence[Value]]:
    """The values that become one another in a loop or a branch."""
    if node.op == LOOP:
        header, body = node.blocks
        yield from zip(header.parameters, node.inputs, body.results)
        yield from zip(node.outputs, header.results[1:])
    else:
        yield from zip(node.outputs, *(block.results for block in node.blocks))
