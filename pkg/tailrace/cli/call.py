"""A call whose inputs and outputs may each be a signature's key or any tensor's name."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

from tailrace.dtypes import Array, TensorSpec
from tailrace.errors import InvalidArgumentError, unknown_name
from tailrace.feeds.inputs import Inputs
from tailrace.formats.definitions import Port, SignatureDef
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
        self.outputs = list(dict.fromkeys(wanted or self.ports.outputs))

    def is_tensor(self, name: str) -> bool:
        return name.rsplit(":", 1)[0] in self.runner.graph(self.source).nodes

    def _tensor(self, name: str, ports: Mapping[str, Port], kind: str) -> str:
        if name not in ports and not self.is_tensor(name):
            nodes = self.runner.graph(self.source).nodes
            raise unknown_name("the model", kind, name, ports if kind == "input" and ports else [*ports, *nodes])
        return ports[name].tensor if name in ports else name

    def spec(self, name: str) -> TensorSpec:
        return self.inputs.get(name) or self.runner.spec(self._tensor(name, self.ports.inputs, "input"))

    def key(self, fed: Collection[str]) -> Key:
        feeds = tuple(self._tensor(name, self.ports.inputs, "input") for name in fed)
        if fed is self.inputs:  # of which several may name one tensor
            feeds = tuple(dict.fromkeys(feeds))
        fetches = tuple(self._tensor(name, self.ports.outputs, "output") for name in self.outputs)
        return feeds, fetches, self.target._source if self.target else None

    @cached_property
    def target(self) -> Signature | None:
        """The signature, with only the wanted outputs."""
        if self.signature is None or not self.wanted:
            return self.signature
        outputs = {name: Port(self._tensor(name, self.ports.outputs, "output")) for name in self.outputs}
        return self.signature._narrowed(outputs)

    @cached_property
    def layout(self) -> Inputs:
        return self.target._inputs if self.target else Inputs({}, lambda: None)

    def takes(self, name: str) -> bool:
        return self.is_tensor(name) or self.layout.takes(name)

    def request(self, feeds: Mapping[str, Any]) -> tuple[Key, Collection[Any]]:
        """What the runner is asked for, and its values. Those may pick a function's trace."""
        if self.target and all(map(self.layout.takes, feeds)):
            return self.target.request(dict(feeds))
        return self.key(feeds), feeds.values()

    def __call__(self, feeds: Mapping[str, Any]) -> dict[str, Array]:
        return dict(zip(self.outputs, self.runner.run(*self.request(feeds))))
