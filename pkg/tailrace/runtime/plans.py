"""A model's plans, and when each must be made again.

A plan is outdated by a change to a registered op that its graph has, and by a write to a variable that it took as a
constant. Such a reader is planned again for the new version. But if it is outdated time and again before its plan has
paid off, it gets one that reads those variables at each call, until they come to rest.
"""

from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any

from tailrace._core.runtime.executor import Program
from tailrace.graph.passes.simplify.freeze import Usage
from tailrace.runtime.registry import REGISTRY, AskedOps, OpFunction

if TYPE_CHECKING:
    from tailrace._core.kernels.state.variables import Variable

_MOST_PLANS = 64
_WASTED_PLANS = 8  # in a row, before a reader counts as restless
_FEWEST_CALLS, _MOST_CALLS = 2, 64  # after which a plan has paid off
_WEIGHTS_PER_NODE = 1 << 16  # packing this many takes about as long as planning one node


class Plan:
    __slots__ = ("calls", "is_live", "nodes", "ops", "program", "registered", "versions", "written")

    def __init__(self, program: Program, usage: Usage, ops: AskedOps, nodes: int) -> None:
        self.program = program
        self.is_live = usage.is_live
        self.written = usage.written
        self.versions = {variable: variable.version for variable in usage.frozen}
        self.ops = ops
        self.registered: Mapping[str, OpFunction] = ops.registered  # the last that it is known to agree with
        self.nodes = nodes
        self.calls = 0

    def has_current_ops(self) -> bool:
        registered = REGISTRY.ops
        if self.registered is not registered and self.ops.agrees_with(registered):
            self.registered = registered
        return self.registered is registered

    def outdated_by(self, written: "frozenset[Variable]") -> "set[Variable]":
        return {each for each in self.versions.keys() & written if each.version != self.versions[each]}

    def calls_to_pay_off(self, changed: "set[Variable]") -> int:
        """The other kind of plan would have packed these variables at each call."""
        calls = self.nodes * _WEIGHTS_PER_NODE // max(sum(variable.size for variable in changed), 1)
        return min(max(calls, _FEWEST_CALLS), _MOST_CALLS)


class _Reader:
    """The history of a request whose last plans were outdated before they had paid off."""

    def __init__(self) -> None:
        self.wasted_plans = 0
        self.variables: frozenset[Variable] = frozenset()  # that outdated them
        self.live_plan: Plan | None = None
        self._versions: list[int] = []
        self._quiet_calls = 0

    def count_call(self) -> bool:
        """Whether this call should read the variables. Each further wasted plan doubles the wait for the next."""
        if self.wasted_plans < _WASTED_PLANS:
            return False
        versions = [variable.version for variable in self.variables]
        if versions != self._versions:
            self._versions = versions
            self._quiet_calls = 0
        self._quiet_calls += 1
        doublings = min(self.wasted_plans - _WASTED_PLANS, _MOST_CALLS.bit_length())
        return self._quiet_calls <= min(_FEWEST_CALLS << doublings, _MOST_CALLS)


class Plans:
    """Any thread may look into `ready`. All else is for the one that holds the model's lock."""

    def __init__(self) -> None:
        self.ready: dict[Hashable, Plan] = {}
        self._readers: dict[Hashable, _Reader] = {}

    def find(self, key: Hashable, make: "Callable[[frozenset[Variable]], Plan]") -> Plan:
        """The plan for one call. `make` is given the variables that it must not take as constants."""
        plan = self.ready.get(key)
        if plan is not None and plan.has_current_ops():
            return plan
        reader = self._readers.get(key)
        if reader is not None and reader.count_call():
            if reader.live_plan is None or not reader.live_plan.has_current_ops():
                reader.live_plan = make(reader.variables)
            return reader.live_plan
        plan = make(frozenset())
        _add(self.ready, key, plan)
        return plan

    def drop_outdated(self, written: "frozenset[Variable]") -> None:
        """After anything that may have written these variables."""
        for key, plan in list(self.ready.items()):
            if plan.versions and (changed := plan.outdated_by(written)):
                del self.ready[key]
                self._note_loss(key, plan, changed)
        for reader in self._readers.values():
            if reader.live_plan is not None and (changed := reader.live_plan.outdated_by(written)):
                reader.variables |= changed
                reader.live_plan = None

    def _note_loss(self, key: Hashable, plan: Plan, changed: "set[Variable]") -> None:
        if plan.calls >= plan.calls_to_pay_off(changed):
            self._readers.pop(key, None)
            return
        if key not in self._readers:
            _add(self._readers, key, _Reader())
        self._readers[key].wasted_plans += 1
        self._readers[key].variables |= changed


def _add(entries: dict[Hashable, Any], key: Hashable, entry: Any) -> None:
    """The oldest makes room."""
    entries[key] = entry
    if len(entries) > _MOST_PLANS:
        del entries[next(iter(entries))]
