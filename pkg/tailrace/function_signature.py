"""A saved function in the form of a signature, for `predict` and the command line."""

from collections.abc import Callable, Mapping
from typing import Any

from tailrace.errors import InvalidArgumentError, unknown_name
from tailrace.feeds.nests import Fit, gather
from tailrace.formats.definitions import Entry
from tailrace.formats.nodes import DEFAULT_SIGNATURE
from tailrace.formats.objects.functions import Function
from tailrace.objects import object_graph
from tailrace.runtime.runner import Key, Runner
from tailrace.signature import Signature


class FunctionSignature(Signature):
    """It has the specs of the first entry. A call runs the first of the entries with the same keys that fits."""

    def __init__(self, name: str, entries: list[Entry], runner: Runner, owner: Callable[[], Any]) -> None:
        super().__init__(name, entries[0].ports, runner, owner)
        self._source = entries[0]
        keys = [list(side) for side in entries[0].ports]
        self._entries = [entry for entry in entries if [list(side) for side in entry.ports] == keys]

    def request(self, x: Any) -> tuple[Key, list[Any]]:
        key, values = super().request(x)
        if len(self._entries) == 1 or key[0] != self._feeds or key[2] is not self._source:
            return key, values
        for fit in Fit:
            for entry in self._entries:
                arrays: list[Any] = []
                if gather([port.spec for port in entry.ports.inputs.values()], values, fit, arrays):
                    return (entry.feeds, entry.fetches, entry), arrays
        return key, values  # and the first entry says what is wrong with them


def function_signature(name: str, runner: Runner, owner: Callable[[], Any]) -> FunctionSignature:
    """`name` is a path from the root, perhaps with the number of a trace: "blocks.0.encode:1"."""
    graph, model = object_graph(runner), runner.model
    path, _, position = name.rpartition(":")
    if not (position.isdecimal() and len(position) < 10):
        path, position = name, ""
    number = 0 if path in (DEFAULT_SIGNATURE, "__call__") else graph.find(path)
    callee = None if number is None else graph.callee(number)
    if callee is None:
        functions: Mapping[str, Function] = dict(graph.functions())
        kind = "signature or function" if functions else "signature"
        raise unknown_name(model.origin, kind, name, [*model.signatures, *functions])
    function: Function = graph.content(callee)
    traces = function.traces[int(position) :][:1] if position else function.default_traces()
    if not traces:
        raise InvalidArgumentError(f"the function {path!r} has {len(function.traces)} traces, and no {position or 0}")
    return FunctionSignature(name, [trace.entry for trace in traces], runner, owner)
