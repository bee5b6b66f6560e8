"""A graph as the page wants it: a flat list of nodes, each with its place among the scopes and loops."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import takewhile
from operator import eq
from typing import Any

from tailrace.dtypes import TensorSpec
from tailrace.graph.ir import LOOP, MISSING, Block, Node, Value
from tailrace.profiling import StepProfile

Shapes = Mapping[tuple[str, str], Sequence[TensorSpec]]  # of each node's outputs, by its name and op


class _Outline:
    def __init__(self, shapes: Shapes, times: Sequence[StepProfile]) -> None:
        self.nodes: list[dict[str, Any]] = []
        self.makers: dict[Value, int] = {}
        self.shapes = shapes
        self.seconds: Counter[str] = Counter()
        for step in times:
            self.seconds[step.name] += step.seconds  # type: ignore[assignment]

    def add(
        self, name: str, op: str, path: list[str], inputs: Sequence[Value], outputs: Sequence[Value], **more: Any
    ) -> None:
        sources = sorted({self.makers[value] for value in inputs if value in self.makers})
        constants = [f"{value.dtype}{list(value.shape)}" for value in inputs if value.is_constant]
        self.makers.update(dict.fromkeys(outputs, len(self.nodes)))
        self.nodes.append({"name": name, "op": op, "path": path, "inputs": sources, "constants": constants, **more})

    def add_node(self, node: Node, path: list[str], inputs: Sequence[Value], kind: str = "op") -> None:
        shapes = ", ".join(map(str, self.shapes.get((node.name, node.label), ())))
        attrs = node.attrs.get("attrs", node.attrs)
        more = {"kind": "missing" if node.op == MISSING else kind, "shapes": shapes, "attrs": _plain(attrs)}
        self.add(
            node.name,
            node.label.lstrip("_"),
            path,
            inputs,
            node.outputs,
            seconds=self.seconds.pop(node.name, 0),
            **more,
        )

    def add_block(self, block: Block, outer: list[str], shared: list[str]) -> None:
        """Inside a loop or a branch, a name loses the scopes that it shares with that one's."""
        for node in block.nodes:
            *scopes, last = node.name.rstrip("/").split("/")
            path = outer + scopes[sum(1 for _ in takewhile(bool, map(eq, scopes, shared))) :]
            if not node.blocks:
                self.add_node(node, path, node.inputs + node.guards)
                continue
            path = [*path, f"{last} ({'loop' if node.op == LOOP else 'branch'})"]
            start = "Enter" if node.op == LOOP else "Choose"
            self.add(node.name, start, path, node.inputs, node.blocks[0].parameters, kind="control")
            for inner in node.blocks:
                self.add_block(inner, path, [*scopes, last])
            self.add_node(node, path, [value for inner in node.blocks for value in inner.results], "control")


def _plain(attrs: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: str(value)[:200] for name, value in attrs.items() if isinstance(value, str | int | float | list | tuple)
    }


def outline(
    block: Block,
    inputs: Mapping[str, str],
    outputs: Mapping[str, str],
    shapes: Shapes,
    times: Sequence[StepProfile],
) -> list[dict[str, Any]]:
    drawn = _Outline(shapes, times)
    for (name, spec), value in zip(inputs.items(), block.parameters):
        drawn.add(name, "input", [], [], [value], kind="port", shapes=spec)
    drawn.add_block(block, [], [])
    for (name, spec), value in zip(outputs.items(), block.results):
        drawn.add(name, "output", [], [value], [], kind="port", shapes=spec)
    return drawn.nodes
