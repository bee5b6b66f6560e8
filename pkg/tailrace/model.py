"""A loaded model."""

import weakref
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

from tailrace._core.parts.resources import ResourceManager
from tailrace._core.runtime.watch import Cancellation
from tailrace.dtypes import Array, TensorSpec
from tailrace.errors import InvalidArgumentError, LimitError, printable, unknown_name
from tailrace.formats import read_model
from tailrace.formats.definitions import ModelDef
from tailrace.formats.nodes import DEFAULT_SIGNATURE
from tailrace.limits import Limits, checked
from tailrace.runtime.environment import PRECISIONS, Environment
from tailrace.runtime.processors import usable_cores
from tailrace.runtime.registry import REGISTRY, OpFunction, check_op
from tailrace.runtime.runner import Key, Runner
from tailrace.signature import Signature

if TYPE_CHECKING:
    from tailrace.profiling import Profile


def load(
    source: Any,
    *,
    signature: str = DEFAULT_SIGNATURE,
    tags: Sequence[str] | None = None,
    checkpoint: Any = None,
    threads: int | None = None,
    ops: Mapping[str, OpFunction] | None = None,
    limits: Limits | None = None,
    seed: int | None = None,
    precision: str | None = None,
) -> "Model":
    """Open a model from a file, a folder, an archive, a file's bytes, or a mapping of relative names to bytes.

    `checkpoint` has the weights for a Keras architecture, or other variables for a SavedModel or a .meta graph.
    `signature` is the signature or the saved function that `predict` calls. Without `tags`, a SavedModel gives its sole
    graph, or the one for serving. `threads` bounds the threads of one call, and is by default the
    cores that the process may use. `ops` registers ops for this model alone. `seed` makes random ops repeatable.
    With `precision="int8"`, large products with constant weights run in 8 bits: faster, and less exact.
    """
    _check_precision(precision)
    defined = [*REGISTRY.ops, *(ops or ())]
    definition = read_model(source, tags=tags, checkpoint=checkpoint, limits=limits, defined_ops=defined)
    model = Model(
        definition, signature=signature, threads=threads, ops=ops, limits=limits, seed=seed, precision=precision
    )
    if definition.request is not None:
        definition.request.files.release()
    return model


class Model:
    """What `load` returns. Any number of threads may call it at once."""

    def __init__(
        self,
        definition: ModelDef,
        *,
        signature: str = DEFAULT_SIGNATURE,
        threads: int | None = None,
        ops: Mapping[str, OpFunction] | None = None,
        limits: Limits | None = None,
        seed: int | None = None,
        precision: str | None = None,
    ) -> None:
        _check_precision(precision)
        if threads is not None and not (hasattr(threads, "__index__") and threads >= 1):
            raise InvalidArgumentError(f"threads must be a positive integer or None, but is {threads!r}")
        for name, function in (ops or {}).items():
            check_op(name, function)
        limits = checked(limits)
        if len(definition.graph.nodes) > limits.max_nodes:
            raise LimitError(f"{definition.origin} has more than {limits.max_nodes:,} nodes")
        options = {
            "signature": signature,
            "threads": threads,
            "ops": dict(ops or {}),
            "limits": limits,
            "seed": seed,
        }
        if precision is not None:  # so that the pickles of other models open in releases that lack the option
            options["precision"] = precision
        environment = Environment(definition, limits, seed, precision)
        environment.state.tables.note_captures(definition)
        runner = Runner(definition, environment, min(threads or usable_cores(), 1024), dict(ops or {}))
        self._attach(_Owner(runner, options))
        runner.start()

    def _attach(self, owner: "_Owner") -> None:
        owner.model = weakref.ref(self)
        self._owner, self._runner, self._options = owner, owner.runner, owner.options
        self._root: Any = None
        self._functions: dict[str, Signature] = {}
        definition, signature = self._runner.model, self._options["signature"]
        self._origin, self.metadata = definition.origin, definition.metadata
        self.signatures = {
            name: Signature(name, ports, self._runner, owner) for name, ports in definition.signatures.items()
        }
        self.signature_name: str = signature
        if signature == DEFAULT_SIGNATURE and len(self.signatures) == 1:
            (self.signature_name,) = self.signatures
        elif signature == DEFAULT_SIGNATURE and definition.main_signature in self.signatures:
            self.signature_name = str(definition.main_signature)
        elif signature != DEFAULT_SIGNATURE:  # a model without the default still serves `signatures` and `execute`
            self._signature()

    def _signature(self) -> Signature:
        return self.signatures.get(self.signature_name) or self._signature_named(self.signature_name)

    def _signature_named(self, name: str) -> Signature:
        """Or the saved function at that path. In a model with no signature, the root stands for the default one."""
        found = self.signatures.get(name) or self._functions.get(name)
        if found is not None:
            return found
        if (
            self._runner.model.objects is None
            or not isinstance(name, str)
            or (name == DEFAULT_SIGNATURE and self.signatures)
        ):
            raise unknown_name(self._origin, "signature", name, self.signatures)
        from tailrace.function_signature import function_signature

        return self._functions.setdefault(name, function_signature(name, self._runner, self._owner))

    @property
    def root(self) -> Any:
        """What `tf.saved_model.load` returns: the saved object, with its children, variables and functions."""
        if self._root is None:
            from tailrace.objects import view

            self._root = view(self._runner, self._owner, 0)
        return self._root

    @property
    def inputs(self) -> dict[str, TensorSpec]:
        return self._signature().inputs

    @property
    def outputs(self) -> dict[str, TensorSpec]:
        return self._signature().outputs

    @property
    def weights(self) -> Mapping[str, Array]:
        """Read-only arrays, by name."""
        return self._runner.environment.weights

    @property
    def resources(self) -> ResourceManager:
        """The model's hash tables."""
        return self._runner.environment.state.resources

    @property
    def closed(self) -> bool:
        return self._runner.closed

    def predict(
        self,
        x: Any = None,
        out: Mapping[str, Array] | None = None,
        *,
        batch_size: int | None = None,
        timeout: float | None = None,
        cancel: Cancellation | None = None,
    ) -> dict[str, Array]:
        """Call the signature with one array, a dict of them or a table. `out` holds arrays to write results into.

        With a `batch_size`, that many rows run at a time, and their results are joined.
        After `timeout` seconds, waiting and planning included, the call raises a LimitError.
        """
        if batch_size is not None:
            return self._signature()(x, out, batch_size=batch_size, timeout=timeout, cancel=cancel)
        return self._signature()._call(x, out, timeout, cancel)

    __call__ = predict

    @overload
    def execute(
        self,
        feeds: Mapping[str, Any],
        outputs: str,
        *,
        timeout: float | None = None,
        cancel: Cancellation | None = None,
    ) -> Array: ...
    @overload
    def execute(
        self,
        feeds: Mapping[str, Any],
        outputs: list[str] | tuple[str, ...],
        *,
        timeout: float | None = None,
        cancel: Cancellation | None = None,
    ) -> list[Array]: ...
    def execute(
        self,
        feeds: Mapping[str, Any],
        outputs: str | Sequence[str],
        *,
        timeout: float | None = None,
        cancel: Cancellation | None = None,
    ) -> Array | list[Array]:
        """Feed and fetch any tensors, named "node" or "node:1". One name gives one array, a list a list."""
        deadline = self._runner.start_call(timeout, cancel)
        key, values = _request(feeds, outputs)
        results = self._runner.run(key, values, None, None, deadline)
        return results[0] if isinstance(outputs, str) else results

    def profile(self, feeds: Any = None, outputs: str | Sequence[str] | None = None, *, runs: int = 5) -> "Profile":
        """Time each step of `predict(feeds)`, or of `execute(feeds, outputs)`. It makes `runs` + 1 real calls."""
        from tailrace.profiling import profile

        key, values = self._signature().request(feeds) if outputs is None else _request(feeds, outputs)
        return profile(lambda recorder: self._runner.run(key, values, None, recorder), runs)

    def reset(self) -> None:
        """Bring variables, mutable tables and random ops back to where they were after loading."""
        self._runner.reset()

    def cancel(self) -> None:
        """Make the calls that are running or waiting raise a CancelledError. Later ones are not affected."""
        self._runner.cancel()

    def close(self) -> None:
        """Free the model's memory. Later calls raise a TailraceError."""
        self._runner.close()

    def __getstate__(self) -> dict[str, Any]:
        from tailrace.runtime.pickling import to_form

        return to_form(self._runner.model, self._options, self._runner.snapshot())

    def __setstate__(self, form: dict[str, Any]) -> None:
        from tailrace.runtime.pickling import from_form

        definition, options, state = from_form(form)
        Model.__init__(self, definition, **options)
        self._runner.restore(state)

    def __repr__(self) -> str:
        signature = self.signatures.get(self.signature_name)
        about = "closed" if self.closed else signature.describe() if signature else f"signatures {[*self.signatures]}"
        return printable(f"<tailrace.Model {self._origin} ({self.metadata.get('format', 'graph')}): {about}>")

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Owner:
    """Gives signatures their Model, without the cycle that a reference to it would make."""

    model: "weakref.ref[Model]"

    def __init__(self, runner: Runner, options: dict[str, Any]) -> None:
        self.runner, self.options = runner, options

    def __call__(self) -> Model:
        model = self.model()
        if model is None:  # the host has kept only signatures
            model = Model.__new__(Model)
            model._attach(self)
        return model


def _check_precision(precision: object) -> None:
    if precision is not None and not (isinstance(precision, str) and precision in PRECISIONS):
        raise InvalidArgumentError(f"precision must be 'int8' or None, but is {precision!r}")


def _request(feeds: Mapping[str, Any], outputs: str | Sequence[str]) -> tuple[Key, Collection[Any]]:
    try:
        return (tuple(feeds), (str(outputs),) if isinstance(outputs, str) else tuple(outputs), None), feeds.values()
    except (AttributeError, TypeError):
        raise InvalidArgumentError("execute takes a dict of feeds, and a name or a list of names") from None
