"""Keeps a model's plans and workspaces, and runs calls on them."""

from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from tailrace._core.runtime.allocation import BoundedArrays
from tailrace._core.runtime.executor import Workspace
from tailrace._core.runtime.recorder import Recorder
from tailrace._core.runtime.watch import Deadline, poll_call
from tailrace.dtypes import Array, PartialShape, TensorSpec
from tailrace.errors import InvalidArgumentError, LimitError, ModelFormatError, TailraceError
from tailrace.formats.definitions import Entry, GraphDef, ModelDef
from tailrace.graph.compiler import PlanRequest, compile_request, reduce_request, tensor_spec
from tailrace.graph.facts import known_shape
from tailrace.graph.ir import Block
from tailrace.runtime.environment import Environment
from tailrace.runtime.plans import Plan, Plans
from tailrace.runtime.registry import REGISTRY, AskedOps, OpFunction

if TYPE_CHECKING:
    from tailrace._core.kernels.state.variables import Variable

# Older NumPy measures these once, for the whole process. During a call it would find no denormals, and warn.
np.finfo(np.float32)
np.finfo(np.float64)

# The names fed, the names fetched, and the signature or the saved function that asks, if one does.
Key = tuple[tuple[str, ...], tuple[str, ...], str | Entry | None]


class Runner:
    """One lock serves planning and the calls that touch variables. Other calls take none."""

    def __init__(self, model: ModelDef, environment: Environment, threads: int, ops: Mapping[str, OpFunction]) -> None:
        self.threads, self.ops, self._canceller = threads, ops, environment.canceller
        self.start_call = environment.canceller.start_call
        self._open: tuple[ModelDef, Environment] | None = (model, environment)
        self._plans = Plans()
        self._workspaces: list[Workspace] = []
        self._lock = environment.state.lock

    def _parts(self) -> tuple[ModelDef, Environment]:
        parts = self._open
        if parts is None:
            raise TailraceError("the model is closed")
        return parts

    @property
    def closed(self) -> bool:
        return self._open is None

    @property
    def model(self) -> ModelDef:
        return self._parts()[0]

    @property
    def environment(self) -> Environment:
        return self._parts()[1]

    def run(
        self,
        key: Key,
        values: Collection[Any],
        out: list[Array | None] | None = None,
        recorder: Recorder | None = None,
        deadline: Deadline | None = None,
    ) -> list[Array]:
        """Inside `with deadline`, waiting for a lock, planning and running all end when the call must."""
        if deadline is None:
            deadline = self.start_call()
        try:
            plan = self._plans.ready.get(key)
        except TypeError:
            raise InvalidArgumentError("the name of a tensor must be a string") from None
        if plan is None or plan.is_live or (plan.registered is not REGISTRY.ops and not plan.has_current_ops()):
            with deadline, self._lock:
                plan = self._plan(key)
                if plan.is_live:
                    return self._run_locked(plan, values, out, recorder)
        plan.calls += 1
        return plan.program.run(values, self._workspaces, out, recorder, deadline)

    def _run_locked(
        self, plan: Plan, values: Collection[Any], out: list[Array | None] | None, recorder: Recorder | None
    ) -> list[Array]:
        plan.calls += 1
        try:
            return plan.program.run(values, self._workspaces, out, recorder)
        finally:
            if plan.written:
                self._plans.drop_outdated(plan.written)

    def most_working_bytes(self) -> int:
        """Of the calls so far."""
        return max((workspace.most_bytes for workspace in self._workspaces), default=0)

    def prepare(self, key: Key) -> None:
        """Make a call's plan ahead of it."""
        with self.start_call(), self._lock:
            self._plan(key)

    def lower(self, key: Key) -> Block:
        """The graph of a call, to look at."""
        with self.start_call(), self._lock, self._planning():
            return reduce_request(self.graph(key[2]), self._request(key), self.environment, AskedOps(self.ops)).block

    def graph(self, source: str | Entry | None) -> GraphDef:
        """With the nodes that an entry adds."""
        graph = self.model.graph
        if not isinstance(source, Entry) or not source.nodes:
            return graph
        return graph._replace(nodes=ChainMap(source.nodes, graph.nodes))  # type: ignore[arg-type]

    def run_unfused(self, key: Key, values: Collection[Any], recorder: Recorder) -> list[Array]:
        """With a step for each node that `lower` gives. The plan is not kept."""
        with self.start_call(), self._lock:
            return self._run_locked(self._compile(self._request(key), key[2], fuses=False), values, None, recorder)

    def start(self) -> None:
        """Run what the model needs before its first call."""
        for targets, feeds in self.model.startup:
            with self.start_call():
                self._compile(PlanRequest(tuple(feeds), (), targets)).program.run(feeds.values(), [], None)
        self.environment.state.remember()

    def reset(self) -> None:
        with self._lock:
            state = self.environment.state
            try:
                state.reset()
            finally:
                self._plans.drop_outdated(frozenset(state.variables.values()))

    def snapshot(self) -> dict[str, Any]:
        with self._lock:
            return self.environment.state.snapshot()

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Before the first call."""
        self.environment.state.restore(snapshot)

    def cancel(self) -> None:
        self._canceller.cancel()

    def spec(self, tensor: str) -> TensorSpec:
        return tensor_spec(self.model.graph, tensor)

    def result_shapes(self, key: Key) -> list[PartialShape]:
        """As far as the facts tell them."""
        try:
            block = self.lower(key)
        except (InvalidArgumentError, ModelFormatError):  # a call of this graph will say what is wrong with it
            return [None] * len(key[1])
        return [known_shape(value) for value in block.results]

    def close(self) -> None:
        """A call that is running holds on to what it needs, and ends as it would have."""
        self._open = None
        self._plans = Plans()
        self._workspaces = []

    def _request(self, key: Key) -> PlanRequest:
        feeds, fetches, signature = key
        if isinstance(signature, Entry):
            return PlanRequest(feeds, fetches, (), signature.ports, signature.parsing)
        return PlanRequest(feeds, fetches, (), None if signature is None else self.model.signatures[signature])

    def _plan(self, key: Key) -> Plan:
        return self._plans.find(key, lambda restless: self._compile(self._request(key), key[2], restless=restless))

    @contextmanager
    def _planning(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"), BoundedArrays(self.environment.limits.max_bytes):
                yield
        except (MemoryError, RecursionError) as error:
            raise LimitError(f"the plan needs more memory or nesting than it may have: {error}") from error

    def _compile(
        self,
        request: PlanRequest,
        source: str | Entry | None = None,
        fuses: bool = True,
        restless: "frozenset[Variable]" = frozenset(),
    ) -> Plan:
        environment = self.environment.with_restless(restless)
        ops = AskedOps(self.ops)
        with self._planning():
            reduced = reduce_request(self.graph(source), request, environment, ops)
            nodes = sum(1 for _ in reduced.block.walk())
            program = compile_request(reduced, request, environment, self.threads, fuses)
        poll_call()  # folding gives up when the call is stopped, and such a plan must not be kept
        return Plan(program, reduced.usage, ops, nodes)
