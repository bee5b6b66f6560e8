"""A call whose inputs and outputs may each be a signature's key or any tensor's name."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

from tailrace.dtypes import Array, TensorSpec
from tailrace.errors import InvalidArgumentError, unknown_name
from tailrace.formats.definitions import Entry, Port, SignatureDef
from tailrace.model import Model
from tailrace.runtime.runner import Key
from tailrace.signature import Signature


class Call:
    def __init__(self, model: Model, wanted: Sequence[str] = (), signature: str | None = None) -> None:
        self.model, self.runner, self.wanted = model, model._runner, wanted
        self.name = signature or model.signature_name
        self.signature: Signature | None = None
        try:
            self.signature = model._signature_named(self.name)
        except InvalidArgumentError:
            if signature or not wanted:
                raise
        self.ports = self.signature._definition if self.signature else SignatureDef({}, {})
        self.inputs = self.signature.inputs if self.signature else {}
        self.source = self.signature._source if self.signature else None
        self.outputs = list(wanted or self.ports.outputs)

    def _tensor(self, name: str, ports: Mapping[str, Port], kind: str) -> str:
        nodes = self.runner.graph(self.source).nodes
        if name not in ports and name.rsplit(":", 1)[0] not in nodes:
            raise unknown_name("the model", kind, name, ports if kind == "input" and ports else [*ports, *nodes])
        return ports[name].tensor if name in ports else name

    def spec(self, name: str) -> TensorSpec:
        return self.inputs.get(name) or self.runner.spec(self._tensor(name, self.ports.inputs, "input"))

    def key(self, fed: Collection[str]) -> Key:
        feeds = tuple(self._tensor(name, self.ports.inputs, "input") for name in fed)
        if fed is self.inputs:  # of which several may name one tensor
            feeds = tuple(dict.fromkeys(feeds))
        fetches = tuple(self._tensor(name, self.ports.outputs, "output") for name in self.outputs)
        if not self.wanted:
            return feeds, fetches, self.source
        return feeds, fetches, self._narrowed if isinstance(self.source, Entry) else None

    @cached_property
    def _narrowed(self) -> Entry:
        """A saved function, with only the wanted outputs."""
        assert isinstance(self.source, Entry)
        outputs = {name: Port(self._tensor(name, self.ports.outputs, "output")) for name in self.outputs}
        return Entry(self.source.nodes, SignatureDef(self.ports.inputs, outputs))

    def request(self, feeds: Mapping[str, Any]) -> tuple[Key, Collection[Any]]:
        """What the runner is asked for, and its values. Those may pick a function's trace."""
        if self.signature and not self.wanted and feeds.keys() <= self.inputs.keys():
            return self.signature.request(dict(feeds))
        return self.key(feeds), feeds.values()

    def __call__(self, feeds: Mapping[str, Any]) -> dict[str, Array]:
        return dict(zip(self.outputs, self.runner.run(*self.request(feeds))))
