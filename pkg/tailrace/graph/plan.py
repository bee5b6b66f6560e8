"""Lays blocks out as one list of steps with jumps, over slots that are released at a value's last use."""

from collections.abc import Iterable, Sequence

from tailrace._core.kernels.control import flow as control
from tailrace._core.runtime.executor import Program
from tailrace._core.runtime.feeds import Feed
from tailrace._core.runtime.kernel import Kernel
from tailrace._core.runtime.watch import poll_call
from tailrace.dtypes import Array
from tailrace.errors import ModelFormatError
from tailrace.feeds.conversion import Converter
from tailrace.graph.ir import DEAD, FUSED, IF, LOOP, Block, Node, Value
from tailrace.graph.steps import Step, bind
from tailrace.limits import Limits
from tailrace.runtime.environment import Environment

_DEAD_SLOT = 0  # never written


def plan(
    block: Block,
    converters: Sequence[Converter],
    names: Sequence[str],
    environment: Environment,
    threads: int,
    limits: Limits,
) -> Program:
    """The block's parameters are the feeds, and its results, called `names`, the fetches."""
    layout = _Layout(environment)
    slots = layout.allocate(block.parameters)
    feeds = [Feed(slot, converter.spec, converter) for slot, converter in zip(slots, converters)]
    owned = {*block.parameters, *_made_by(block.nodes)}.difference(block.results)
    layout.add_nodes(block.nodes, _last_uses(block.nodes, owned), owned)
    fetches = list(zip(names, layout.find(block.results)))
    return Program(layout.steps, layout.slot_count, layout.constants, feeds, fetches, threads, limits, environment)


def _made_by(nodes: Iterable[Node]) -> list[Value]:
    return [value for node in nodes for value in node.outputs]


def reads_of(node: Node) -> list[Value]:
    reads = node.inputs + node.guards
    for block in node.blocks:
        reads += block.results
        for inner in block.nodes:
            reads += reads_of(inner)
    return reads


def _last_uses(nodes: Sequence[Node], values: set[Value]) -> dict[Node, list[Value]]:
    """For each node, those of `values` that nothing needs after it."""
    seen: set[Value] = set()
    last: dict[Node, list[Value]] = {}
    for node in reversed(nodes):
        ending = last[node] = []
        for value in (*reads_of(node), *node.outputs):
            if value in values and value not in seen:
                seen.add(value)
                ending.append(value)
    return last


class _Layout:
    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.steps: list[Step] = []
        self.constants: list[Array] = []
        self.slot_count = _DEAD_SLOT + 1
        self._slots = {DEAD: _DEAD_SLOT}
        self._free: list[int] = []

    def allocate(self, values: Sequence[Value]) -> list[int]:
        for value in values:
            if not self._free:
                self._free.append(self.slot_count)
                self.slot_count += 1
            self._slots[value] = self._free.pop()
        return self.find(values)

    def free(self, values: Iterable[Value]) -> None:
        self._free += [self._slots.pop(value) for value in values]

    def find(self, values: Sequence[Value]) -> list[int]:
        for value in values:
            if value not in self._slots:
                if value.tensor is None:
                    name = value.node.name if value.node else "a loop's variable"
                    raise ModelFormatError(f"{name!r} is used outside the loop that it is in")
                self._slots[value] = ~len(self.constants)
                self.constants.append(self.environment.store.hold(value.tensor))
        return [self._slots[value] for value in values]

    def add(
        self,
        node: Node,
        kernel: Kernel | None,
        inputs: Sequence[Value] = (),
        outputs: Sequence[Value] = (),
        releases: Iterable[Value] = (),
    ) -> Step:
        self.steps.append(Step(node, kernel, self.find(inputs), self.find(outputs), self.find(list(releases))))
        return self.steps[-1]

    def add_nodes(self, nodes: Sequence[Node], last: dict[Node, list[Value]], recycled: set[Value]) -> None:
        """Only the slots of `recycled` may serve other values once they are released."""
        for node in nodes:
            poll_call()
            first = len(self.steps)
            if node.op != FUSED:
                self.allocate(node.outputs)
            if node.op == FUSED:
                self._add_fused(node, last[node])
            elif node.op == LOOP:
                self._add_loop(node, last[node])
            elif node.blocks:
                self._add_branches(node, last[node])
            else:
                step = self.add(node, None, node.inputs, node.outputs, last[node])
                bind(step, node, self.environment)
            if node.guards:
                self.steps[first].guards = self.find(node.guards)
                if node.blocks:
                    self.steps[first].if_dead = len(self.steps) - 1
            self.free([value for value in last[node] if value in recycled])

    def _add_release(self, node: Node, values: Iterable[Value]) -> None:
        if values := list(values):
            self.add(node, Kernel(), releases=values)

    def _add_fused(self, node: Node, ending: list[Value]) -> None:
        """The steps of its nodes follow it, with the same slots for the outputs."""
        step, first, nodes = self.add(node, None, node.inputs), len(self.steps), node.attrs["nodes"]
        bind(step, node, self.environment)
        inner = set(_made_by(nodes)).difference(node.outputs)
        self.add_nodes(nodes, _last_uses(nodes, inner.union(ending)), inner)
        step.outputs, step.releases = self.find(node.outputs), self.find(ending)
        step.stands_for = len(self.steps) - first

    def _add_branches(self, node: Node, ending: list[Value]) -> None:
        """A branch takes over the values that end here, so that it can change them in place."""
        choice = self.add(node, control.If() if node.op == IF else control.Case(len(node.blocks)), node.inputs)
        handed = set(ending).difference(node.outputs)
        ends = []
        for block in node.blocks:
            choice.targets.append(len(self.steps))
            made = set(_made_by(block.nodes))
            owned, results = handed | made, set(block.results)
            last = _last_uses(block.nodes, owned - results)
            self._add_release(node, handed.difference(results, *last.values()))
            self.add_nodes(block.nodes, last, made)
            ends.append(self.add(node, control.EndBranch(), block.results, node.outputs, owned & results))
            self.free(made & results)
        for end in ends:
            end.targets.append(len(self.steps))
        self.add(node, Kernel(), releases=ending)

    def _add_loop(self, node: Node, ending: list[Value]) -> None:
        header, body = node.blocks
        condition, *exits = header.results
        parameters, in_header = header.parameters, set(_made_by(header.nodes))
        made = in_header.union(_made_by(body.nodes))
        inside = {*header.results, *body.results}.union(*map(reads_of, header.nodes + body.nodes))
        self.allocate(parameters)
        entered = [value for value in ending if value not in inside and value not in node.outputs]
        self.add(node, control.EnterLoop(node.attrs["frame_name"]), node.inputs, parameters, entered)

        test = Node(node.name, LOOP, header.results, {}, ())
        last = _last_uses([*header.nodes, test, *body.nodes], made.union(parameters).difference(body.results))
        held = in_header.difference(*(last[inner] for inner in header.nodes)).union(parameters)
        start = len(self.steps)
        self.add_nodes(header.nodes, last, made)
        spent = [condition] if condition in last[test] and condition not in exits else []
        check = self.add(node, control.TestLoop(), [condition], releases=spent)
        leave = Step(node, control.ExitLoop(), self.find(exits), self.find(node.outputs), self.find(list(held)))
        self._add_release(node, [value for value in last[test] if value not in spent])
        self.free(made.intersection(last[test]))
        self.add_nodes(body.nodes, last, made)
        carried = made.intersection(body.results)
        variables = set(parameters)
        permutes = any(new in variables and new is not old for old, new in zip(parameters, body.results))
        self.add(node, control.NextIteration(permutes), body.results, parameters, carried).targets.append(start)
        self.free([*carried, *parameters])
        check.targets.append(len(self.steps))
        self.steps.append(leave)
        self.add(node, Kernel(), releases=ending)
