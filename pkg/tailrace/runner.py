"""Keeps a model's plans and workspaces, and runs calls on them."""

from collections.abc import Collection, Mapping
from threading import RLock
from typing import Any, NamedTuple

from tailrace._core.executor import Program, Workspace
from tailrace.dtypes import Array, TensorSpec
from tailrace.environment import Environment
from tailrace.errors import InvalidArgumentError, TailraceError
from tailrace.formats.definitions import ModelDef
from tailrace.graph.compiler import Request, compile_request, tensor_spec
from tailrace.registry import REGISTRY, OpFunction

_MOST_PLANS = 64

# The names fed, the names fetched, and the signature that asks, if one does.
Key = tuple[tuple[str, ...], tuple[str, ...], str | None]


class _Plan(NamedTuple):
    program: Program
    registered: Mapping[str, OpFunction]


class Runner:
    def __init__(self, model: ModelDef, environment: Environment, threads: int, ops: Mapping[str, OpFunction]) -> None:
        self.environment, self.threads, self.ops = environment, threads, ops
        self._model: ModelDef | None = model
        self._plans: dict[Key, _Plan] = {}
        self._workspaces: list[Workspace] = []
        self._planning = RLock()

    @property
    def model(self) -> ModelDef:
        model = self._model
        if model is None:
            raise TailraceError("the model is closed")
        return model

    def run(self, key: Key, values: Collection[Any], out: list[Array | None] | None = None) -> list[Array]:
        try:
            plan = self._plans.get(key)
        except TypeError:
            raise InvalidArgumentError("the name of a tensor must be a string") from None
        if plan is None or plan.registered is not REGISTRY.ops:
            plan = self._plan(key)
        return plan.program.run(values, self._workspaces, out)

    def start(self) -> None:
        """Run what the model needs before its first call."""
        for targets, feeds in self.model.startup:
            program = self._compile(Request(tuple(feeds), (), targets), REGISTRY.ops)
            program.run(feeds.values(), [], None)

    def spec(self, tensor: str) -> TensorSpec:
        return tensor_spec(self.model.graph, tensor)

    def close(self) -> None:
        with self._planning:
            self._model, self._plans, self._workspaces = None, {}, []

    def _plan(self, key: Key) -> _Plan:
        feeds, fetches, signature = key
        with self._planning:
            registered, plan = REGISTRY.ops, self._plans.get(key)
            if plan is None or plan.registered is not registered:
                request = Request(feeds, fetches, (), None if signature is None else self.model.signatures[signature])
                plan = self._plans[key] = _Plan(self._compile(request, registered), registered)
                if len(self._plans) > _MOST_PLANS:
                    del self._plans[next(iter(self._plans))]
            return plan

    def _compile(self, request: Request, registered: Mapping[str, OpFunction]) -> Program:
        return compile_request(self.model.graph, request, self.environment, {**registered, **self.ops}, self.threads)
