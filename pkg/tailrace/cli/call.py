"""A call whose inputs and outputs may each be a signature's key or any tensor's name."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tailrace.dtypes import Array, TensorSpec
from tailrace.errors import unknown_name
from tailrace.formats.definitions import Port, SignatureDef
from tailrace.model import Model
from tailrace.runtime.runner import Key


class Call:
    def __init__(self, model: Model, wanted: Sequence[str] = (), signature: str | None = None) -> None:
        self.model, self.runner, self.wanted = model, model._runner, wanted
        self.name = signature or model.signature_name
        if self.name not in model.signatures and (signature or not wanted):
            raise unknown_name(self.runner.model.origin, "signature", self.name, model.signatures)
        self.ports = self.runner.model.signatures.get(self.name, SignatureDef({}, {}))
        self.inputs = model.signatures[self.name].inputs if self.name in model.signatures else {}
        self.outputs = list(wanted or self.ports.outputs)

    def _tensor(self, name: str, ports: Mapping[str, Port], kind: str) -> str:
        nodes = self.runner.model.graph.nodes
        if name not in ports and name.rsplit(":", 1)[0] not in nodes:
            raise unknown_name("the model", kind, name, ports if kind == "input" and ports else [*ports, *nodes])
        return ports[name].tensor if name in ports else name

    def spec(self, name: str) -> TensorSpec:
        return self.inputs.get(name) or self.runner.spec(self._tensor(name, self.ports.inputs, "input"))

    def key(self, fed: Collection[str]) -> Key:
        feeds = tuple(self._tensor(name, self.ports.inputs, "input") for name in fed)
        fetches = tuple(self._tensor(name, self.ports.outputs, "output") for name in self.outputs)
        return feeds, fetches, None if self.wanted else self.name

    def __call__(self, feeds: Mapping[str, Any]) -> dict[str, Array]:
        return dict(zip(self.outputs, self.runner.run(self.key(feeds), feeds.values())))
