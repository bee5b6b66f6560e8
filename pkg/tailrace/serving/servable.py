"""One version of one model, as requests see it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tailrace.dtypes import Array, TensorSpec
from tailrace.errors import InvalidArgumentError, TailraceError
from tailrace.formats.nodes import DEFAULT_SIGNATURE
from tailrace.model import Model
from tailrace.serving.status import Code, RefusalError
from tailrace.signature import Signature

_MOST_NARROWED = 16  # each has a plan of its own

Ports = dict[str, tuple[str, TensorSpec]]  # with their tensors' names


class Work(NamedTuple):
    """A call, and what makes the answer of its results."""

    signature: Signature
    feeds: Mapping[str, Any]
    finish: Callable[[dict[str, Array]], Any]


class Servable:
    def __init__(self, name: str, version: int, model: Model) -> None:
        self.name, self.version, self.model = name, version, model
        self.signatures = dict(model.signatures)  # saved functions are not for clients, unless one is the default
        self.ports: dict[str, dict[str, Ports]] = {}  # by signature and side
        self._narrowed: dict[tuple[str, frozenset[str]], Signature] = {}
        try:
            self._default: Signature | None = model._signature()
            self.signatures.setdefault(self._default.name, self._default)
        except InvalidArgumentError:
            if not self.signatures:
                raise
            self._default = None

    def prepare(self) -> None:
        """Make the plans, so that no request waits for one. Only the default signature has to work."""
        for signature in self.signatures.values():
            try:
                signature._prepare()
            except TailraceError:
                if signature is self._default:
                    raise
            self.ports[signature.name] = {side: _ports(signature, side) for side in ("inputs", "outputs")}

    def signature(self, name: str, code: Code = Code.INVALID_ARGUMENT) -> Signature:
        found = self.signatures.get(name) or (self._default if name in ("", DEFAULT_SIGNATURE) else None)
        if found is None:
            message = f'Serving signature name: "{name or DEFAULT_SIGNATURE}" not found in signature def'
            raise RefusalError(code, f"{message}; there are {list(self.signatures)}")
        return found

    def narrowed(self, signature: Signature, outputs: Sequence[str]) -> Signature:
        """It may still give other outputs."""
        ports = signature._definition.outputs
        for name in outputs:
            if name not in ports:
                raise InvalidArgumentError(f"output tensor alias not found in signature: {name}; it has {list(ports)}")
        if len(set(outputs)) < len(outputs):
            raise InvalidArgumentError("the output filter names a tensor twice")
        key = (signature.name, frozenset(outputs))
        if key not in self._narrowed and 0 < len(outputs) < len(ports) and len(self._narrowed) < _MOST_NARROWED:
            self._narrowed[key] = signature._narrowed({name: ports[name] for name in outputs})
        return self._narrowed.get(key, signature)

    def method_name(self, signature: str) -> str:
        return self.model._runner.model.method_names.get(signature) or "tensorflow/serving/predict"


def _ports(signature: Signature, side: str) -> Ports:
    ports = getattr(signature._definition, side)
    return {key: (ports[key].tensor, spec) for key, spec in getattr(signature, side).items()}
