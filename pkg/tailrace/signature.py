"""A named way to call a model."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tailrace._core.runtime.watch import Cancellation, Deadline
from tailrace.dtypes import Array, TensorSpec
from tailrace.errors import InvalidArgumentError, ModelFormatError, out_of_memory, unknown_name
from tailrace.feeds.conversion import REFUSALS, as_array, column_names
from tailrace.feeds.texts import SPAN, Texts
from tailrace.formats.definitions import Entry, Port, SignatureDef
from tailrace.runtime.runner import Key, Runner

if TYPE_CHECKING:
    from tailrace.feeds.features import Parsing
    from tailrace.feeds.inputs import Inputs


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
        batch_size: int | None = None,
        timeout: float | None = None,
        cancel: Cancellation | None = None,
    ) -> dict[str, Array]:
        if batch_size is None:
            return self._call(x, out, timeout, cancel)
        if isinstance(batch_size, bool) or not hasattr(batch_size, "__index__") or batch_size < 1:
            raise InvalidArgumentError(f"batch_size must be a positive integer or None, but is {batch_size!r}")
        deadline = self._runner.start_call(timeout, cancel)
        if out is not None:
            self._targets(out)
        try:
            return self._call_in_batches(self._rows(x), batch_size, out or {}, deadline)
        except MemoryError as error:
            raise out_of_memory("the rows and their results", error) from error

    @cached_property
    def _inputs(self) -> "Inputs":
        from tailrace.feeds.inputs import Inputs

        keys = list(dict(zip(self._feeds, self._input_keys)).values())
        return Inputs(self.inputs, partial(_find_parsing, self._runner, self._whole_key(), keys))

    def _whole_key(self) -> Key:
        """Of a call with all inputs."""
        return tuple(dict.fromkeys(self._feeds)), self._fetches, self._source

    def _prepare(self) -> None:
        """Do now what would make a first call slow."""
        self._runner.prepare(self._whole_key())
        self._inputs.takes("")

    def _narrowed(self, outputs: Mapping[str, Port]) -> "Signature":
        """With other outputs."""
        ports = SignatureDef(self._definition.inputs, outputs)
        narrowed = Signature(self.name, ports, self._runner, self._owner)
        narrowed._source = self._entry(ports)
        return narrowed

    def _entry(self, ports: SignatureDef, parsing: "Parsing | None" = None) -> Entry:
        return Entry(self._source.nodes if isinstance(self._source, Entry) else {}, ports, parsing)

    @cached_property
    def _with_features(self) -> Entry:
        return self._entry(self._definition, self._inputs.parsing)

    def _rows(self, x: Any) -> dict[Any, Any]:
        """Feeds that can be cut into batches."""
        feeds = self._inputs.as_rows(self._inputs.gather(self._by_key(x)))
        for key in feeds:
            if isinstance(key, str) and key not in self._inputs.groups:
                self._input_port(key)
        return feeds

    def _call_in_batches(
        self, feeds: Mapping[Any, Any], size: int, out: Mapping[str, Array], deadline: Deadline | None = None
    ) -> dict[str, Array]:
        from tailrace.feeds.rows import Joined, count_rows, cut

        joined = Joined(count_rows(feeds), out)
        if joined.count > size:
            self._refuse_fixed_outputs()
        for start in range(0, joined.count or 1, size):
            stop = min(start + size, joined.count)
            key, values = self.request({name: cut(value, start, stop) for name, value in feeds.items()})
            joined.add(start, stop, dict(zip(self._output_keys, self._runner.run(key, values, None, None, deadline))))
        return joined.results

    def _refuse_fixed_outputs(self) -> None:
        """One that is as long as a batch by chance would pass for rows."""
        if any(spec.shape and spec.shape[0] is not None for spec in self.inputs.values()):
            return
        for key, port in self._definition.outputs.items():
            if port.spec and port.spec.shape and port.spec.shape[0] is not None:
                raise InvalidArgumentError(
                    f"the output {key!r} needs one row for each row of input, but is {port.spec}"
                )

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
        keys = self._input_keys
        if type(x) is not dict:
            x = self._by_key(x)
        try:
            values = [x[key] for key in keys]
        except KeyError:
            values = []
        if len(values) != len(x) or len(values) != len(keys):
            return self._other_request(x)
        feeds = self._feeds
        if self._has_aliases:
            feeds, values = without_aliases(keys, feeds, values)
        return (feeds, self._fetches, self._source), values

    def _other_request(self, x: Mapping[Any, Any]) -> tuple[Key, list[Any]]:
        """An input that is left out may have a default, be of no use to the outputs, or be given in another form."""
        from tailrace.feeds.features import parsed_values, serialized
        from tailrace.feeds.inputs import EXAMPLES

        given = self._inputs.spread(self._inputs.gather(x))
        source, parsed = self._source, []
        if (examples := given.pop(EXAMPLES, None)) is not None:
            parsing = self._inputs.parsing
            assert parsing is not None
            if parsing.nodes:
                given[parsing.key] = _empty_strings(examples.rows)  # for their number
                source, parsed = self._with_features, list(parsed_values(parsing, examples))
            else:
                from tailrace.formats.proto.messages import message_class

                strings = serialized(parsing, examples, message_class("Example"))
                given[parsing.key] = _with_rank(strings, self.inputs[parsing.key])
        keys = self._input_keys if given.keys() == self.inputs.keys() else tuple(given)
        feeds, values = tuple(self._input_port(key).tensor for key in keys), [given[key] for key in keys]
        if self._has_aliases:
            feeds, values = without_aliases(keys, feeds, values)
        return (feeds, self._fetches, source), values + parsed

    def _input_port(self, key: str) -> Port:
        ports = self._definition.inputs
        if key not in ports:
            known = {**ports, **self._inputs.groups, **self._inputs.features}
            raise unknown_name(f"the signature {self.name!r}", "input", key, known)
        return ports[key]

    def _by_key(self, x: Any) -> Mapping[Any, Any]:
        if x is None or isinstance(x, Mapping):
            return x or {}
        if not isinstance(x, np.ndarray | list | tuple):
            x = _from_arrow_stream(x)
            if (names := column_names(x)) is not None:
                try:
                    return self._inputs.from_table(x, names)
                except MemoryError as error:
                    raise out_of_memory("the table's columns", error) from error
        keys = self._input_keys if len(self._input_keys) == 1 else tuple(self._inputs.named())
        if len(keys) != 1:
            raise InvalidArgumentError(
                f"the signature {self.name!r} takes a dict with the keys {list(self._input_keys)}"
            )
        return {keys[0]: x}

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


def _find_parsing(runner: Runner, key: Key, input_keys: Sequence[str]) -> "Parsing | None":
    from tailrace.graph.features import find_parsing

    try:
        return find_parsing(runner.lower(key), input_keys)
    except (InvalidArgumentError, ModelFormatError):  # a call of this graph will say what is wrong with it
        return None


def _from_arrow_stream(value: Any) -> Any:
    """What has only Arrow's C interface is read once, here. Any other value stays as it is."""
    from tailrace.feeds.cells import has_arrow_interface

    if not has_arrow_interface(value) or hasattr(value, "__array__") or hasattr(value, "column_names"):
        return value
    from tailrace.feeds.arrow import import_arrow

    try:
        return import_arrow(value)
    except REFUSALS as error:
        raise InvalidArgumentError(f"the {type(value).__name__} cannot be read: {error}") from None


def _empty_strings(count: int) -> Texts:
    return Texts(np.zeros(count, SPAN), None)


def _with_rank(strings: Array, spec: TensorSpec) -> Array:
    if spec.shape == () and len(strings) == 1:
        return strings.reshape(())
    return strings.reshape(len(strings), *[1] * (len(spec.shape or [0]) - 1))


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
