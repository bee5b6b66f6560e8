"""A named way to call a model."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tailrace._core.runtime.watch import Cancellation
from tailrace.dtypes import Array, TensorSpec
from tailrace.errors import InvalidArgumentError, out_of_memory, unknown_name
from tailrace.feeds.columns import column_names, feeds_of
from tailrace.feeds.conversion import REFUSALS, as_array
from tailrace.formats.definitions import Entry, Port, SignatureDef
from tailrace.runtime.runner import Key, Runner


class Signature:
    """Callable like `Model.predict`. The signatures of a model share its state."""

    def __init__(self, name: str, definition: SignatureDef, runner: Runner, owner: Callable[[], Any]) -> None:
        self._owner = owner  # gives the Model
        self.name, self._definition, self._runner = name, definition, runner
        self._source: str | Entry = name  # by which the runner knows it
        self._input_keys, self._output_keys = tuple(definition.inputs), tuple(definition.outputs)
        self._feeds = tuple(port.tensor for port in definition.inputs.values())
        self._fetches = tuple(port.tensor for port in definition.outputs.values())
        self._has_aliases = definition.has_aliases

    @cached_property
    def inputs(self) -> dict[str, TensorSpec]:
        return self._specs(self._definition.inputs)

    @cached_property
    def outputs(self) -> dict[str, TensorSpec]:
        specs = self._specs(self._definition.outputs)
        if all(spec.shape is not None for spec in specs.values()):
            return specs
        shapes = self._runner.result_shapes((self._feeds, self._fetches, self._source))
        for (key, spec), shape in zip(specs.items(), shapes):
            if spec.shape is None:
                specs[key] = spec._replace(shape=shape)
        return specs

    def _specs(self, ports: Mapping[str, Port]) -> dict[str, TensorSpec]:
        return {key: port.spec or self._runner.spec(port.tensor) for key, port in ports.items()}

    def __call__(
        self,
        x: Any = None,
        out: Mapping[str, Array] | None = None,
        *,
        timeout: float | None = None,
        cancel: Cancellation | None = None,
    ) -> dict[str, Array]:
        return self._call(x, out, timeout, cancel)

    def _call(
        self, x: Any, out: Mapping[str, Array] | None, timeout: float | None, cancel: Cancellation | None
    ) -> dict[str, Array]:
        """Without keywords, which would cost a small call a tenth of its time."""
        runner = self._runner
        deadline = runner.start_call(timeout, cancel)
        key, values = self.request(x)
        targets = None if out is None else self._targets(out)
        return dict(zip(self._output_keys, runner.run(key, values, targets, None, deadline)))

    def request(self, x: Any) -> tuple[Key, list[Any]]:
        """What the runner is asked for, and the values that it is given."""
        keys, feeds = self._input_keys, self._feeds
        if type(x) is not dict:
            x = self._by_key(x)
        try:
            values = [x[key] for key in keys]
        except KeyError:
            values = []
        if len(values) != len(x) or len(values) != len(keys):
            # An input that is left out may have a default, or be of no use to the outputs.
            keys, values = tuple(x), list(x.values())
            feeds = tuple(self._port(key, self._definition.inputs, "input").tensor for key in keys)
        if self._has_aliases:
            feeds, values = without_aliases(keys, feeds, values)
        return (feeds, self._fetches, self._source), values

    def _by_key(self, x: Any) -> Mapping[str, Any]:
        if x is None or isinstance(x, Mapping):
            return x or {}
        if not isinstance(x, np.ndarray) and (names := column_names(x)) is not None:
            try:
                return feeds_of(x, names, self.inputs)
            except MemoryError as error:
                raise out_of_memory("the table's columns", error) from error
        if len(self._input_keys) != 1:
            raise InvalidArgumentError(
                f"the signature {self.name!r} takes a dict with the keys {list(self._input_keys)}"
            )
        return {self._input_keys[0]: x}

    def _targets(self, out: Mapping[str, Array]) -> list[Array | None]:
        if not isinstance(out, Mapping):
            raise InvalidArgumentError(f"out must be a dict with any of the keys {list(self._output_keys)}")
        for key in out:
            self._port(key, self._definition.outputs, "output")
        return [out.get(key) for key in self._output_keys]

    def _port(self, key: str, ports: Mapping[str, Port], kind: str) -> Port:
        if key not in ports:
            raise unknown_name(f"the signature {self.name!r}", kind, key, ports)
        return ports[key]

    def describe(self) -> str:
        inputs, outputs = (
            ", ".join(f"{key!r}: {spec}" for key, spec in side.items()) for side in (self.inputs, self.outputs)
        )
        return f"({inputs}) -> ({outputs})"

    def __reduce__(self) -> tuple[Any, ...]:
        """As its model and its name, so all that are pickled together share one model."""
        return signature_of, (self._owner(), self.name)

    def __repr__(self) -> str:
        return f"<tailrace.Signature {self.name!r} {self.describe()}>"


def without_aliases(keys: Sequence[str], feeds: Sequence[str], values: list[Any]) -> tuple[tuple[str, ...], list[Any]]:
    """Where several keys name one tensor, any of them may be given, and those that are must agree."""
    first: dict[str, int] = {}
    for position, feed in enumerate(feeds):
        earlier = first.setdefault(feed.removesuffix(":0"), position)
        if values[earlier] is not values[position] and not _are_equal(values[earlier], values[position]):
            raise InvalidArgumentError(
                f"{keys[earlier]!r} and {keys[position]!r} are one tensor, but their values differ"
            )
    return tuple(feeds[position] for position in first.values()), [values[position] for position in first.values()]


def _are_equal(one: Any, other: Any) -> bool:
    try:
        one, other = as_array(one), as_array(other)
        return np.array_equal(one, other, equal_nan=one.dtype.kind == "f")
    except REFUSALS:
        return False


def signature_of(model: Any, name: str) -> Signature:
    """Pickles name this function, so it must stay here."""
    signature: Signature = model._signature_named(name)
    return signature
