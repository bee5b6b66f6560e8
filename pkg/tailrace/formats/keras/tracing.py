"""Walks a model's wiring, and lets each layer add its nodes. A node of the layer's name holds its outputs."""

from collections import Counter
from collections.abc import Callable, Container
from typing import Any

from tailrace.errors import LimitError, ModelFormatError, TailraceError
from tailrace.formats.builder import NodeBuilder, Tensor, UnknownRankError
from tailrace.formats.builder.arrays import cast, is_float, reshape, shape_of, size_of
from tailrace.formats.keras import custom
from tailrace.formats.keras import layers as _layers  # noqa: F401  (fills the table)
from tailrace.formats.keras.architecture import (
    Arguments,
    LayerSpec,
    Link,
    Place,
    Version,
    Wiring,
    leaves,
    map_leaves,
    order_of_calls,
)
from tailrace.formats.keras.layers.operations.names import find_tf_function
from tailrace.formats.keras.owners import Owner
from tailrace.formats.keras.table import LAYERS, Call, LayerDef, Masked
from tailrace.ops.definition import find_op

_MOST_OUTPUTS = 1 << 12


class Tracer:
    def __init__(
        self,
        graph: NodeBuilder,
        version: Version,
        origin: str,
        asset: Callable[[Owner, str], bytes | None],
        defined: Container[str] | None,
    ) -> None:
        """`defined` has the host's ops, if the file does not say which of its classes are Keras's own."""
        self._defined = defined
        self._ranks: dict[Tensor, int] = {}  # for a tensor of unknown rank, the last that was known on its way
        self._earlier_rank: int | None = None  # that of the layer that is being traced
        self._output_counts: Counter[Owner] = Counter()  # as far as the model uses them
        self.graph = graph
        self.version = version
        self.masks: dict[Tensor, Tensor] = {}
        self.outputs: dict[Owner, list[Tensor]] = {}  # of each layer's first call
        self._origin = origin
        self._asset = asset
        self._names: dict[Owner, str] = {}
        self._training: bool | None = None  # as the call of a model around the layer states it

    def asset(self, owner: Owner, name: str) -> bytes | None:
        return self._asset(owner, name)

    def trace(self, model: Owner) -> tuple[Any, Any]:
        """The model's inputs and outputs, nested as its wiring has them."""
        wiring = model.spec.wiring
        assert wiring is not None
        self._names = {owner: self.graph.new_name(owner.title) for owner in model.walk() if owner is not model}
        inputs = map_leaves(lambda link: self._placeholder(model.parts[link.layer]), wiring.inputs)
        return inputs, self._run(model, wiring, list(leaves(inputs)))

    def _placeholder(self, owner: Owner) -> Tensor:
        spec = owner.spec
        for kind in ("sparse", "ragged"):
            if spec.config.get(kind):
                raise self._refusal(owner, ValueError(f"it takes a {kind} tensor, which is not supported"))
        shape = spec.config.get("batch_shape")
        tensor = self.graph.placeholder(self._names.pop(owner), spec.policy.compute, shape and tuple(shape))
        self.outputs[owner] = [tensor]
        return tensor

    def _run(self, model: Owner, wiring: Wiring, inputs: list[Tensor]) -> Any:
        links = list(leaves(wiring.inputs))
        if len(links) != len(inputs):
            raise ValueError(f"it takes {len(links)} inputs, but is given {len(inputs)}")
        made: dict[Place, list[Tensor]] = {}
        for link, tensor in zip(links, inputs):
            made[link.layer, 0] = [self._entered(model.parts[link.layer].spec, tensor)]

        def resolve(value: Any) -> Any:
            if not isinstance(value, Link):
                return value
            outputs = made[value.layer, value.call]
            if value.output not in range(len(outputs)):
                raise ValueError(
                    f"it uses output {value.output!r} of the layer {value.layer!r}, which has {len(outputs)}"
                )
            return self._as_noted(outputs[value.output], value.shape, value.dtype)

        for link in leaves([wiring.outputs, [tuple(call) for layer in wiring.layers for call in layer.calls]]):
            if isinstance(link, Link) and link.layer in model.parts:
                owner = model.parts[link.layer]
                self._output_counts[owner] = max(self._output_counts[owner], min(link.output, _MOST_OUTPUTS) + 1)
        for name, index in order_of_calls(wiring):
            if (name, index) not in made:
                owner = model.parts[name]
                args, kwargs = map_leaves(resolve, tuple(owner.spec.calls[index]))
                made[name, index] = self._call(owner, Arguments(args, kwargs))
        return map_leaves(resolve, wiring.outputs)

    def _entered(self, spec: LayerSpec, tensor: Tensor) -> Tensor:
        """What a model makes of the tensor that it is given for an input layer."""
        if spec.config.get("is_implied"):
            return tensor
        if tensor.shape is None:
            tensor = self._with_mask_of(tensor, tensor.known_as(spec.config.get("batch_shape")))
        return self._with_mask_of(tensor, cast(tensor, spec.policy.compute))

    def _as_noted(self, tensor: Tensor, shape: Any, dtype: str | None = None) -> Tensor:
        """After a custom layer, only the file can say what a tensor is like."""
        noted = tensor
        if tensor.dtype is None and dtype is not None:
            noted = cast(noted, dtype)
        if tensor.shape is None and custom.is_shape(shape):
            noted = noted.known_as((None, *shape[1:]) if shape else ())
        return self._with_mask_of(tensor, noted)

    def _with_mask_of(self, source: Tensor, tensor: Tensor) -> Tensor:
        if source in self.masks:
            self.masks[tensor] = self.masks[source]
        return tensor

    def _call(self, owner: Owner, arguments: Arguments) -> list[Tensor]:
        name = self._names.pop(owner, None) or self.graph.new_name(owner.title)
        first = next((leaf for leaf in leaves(tuple(arguments)) if isinstance(leaf, Tensor)), None)
        rank = None if first is None else self._ranks.get(first) if first.shape is None else first.rank
        self._earlier_rank = rank
        with self.graph.under(name):
            results = list(leaves(self.apply(owner, arguments)))
        named = list(map(self._with_mask_of, results, self.graph.alias(results, name)))
        self.outputs.setdefault(owner, named)
        if rank is not None:
            self._ranks.update((tensor, rank) for tensor in named if tensor.shape is None)
        return named

    def apply(self, owner: Owner, arguments: Arguments) -> Any:
        spec = owner.spec
        try:
            if spec.wiring is not None:
                return self._apply_model(owner, spec.wiring, arguments)
            if self.is_custom(spec):
                return self._apply_custom(owner, arguments)
            return self._apply_with_ranks(owner, arguments)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, TailraceError) as error:
            if isinstance(error, TailraceError) and error.node is not None:
                raise
            raise self._refusal(owner, error) from error

    def is_custom(self, spec: LayerSpec) -> bool:
        if spec.is_custom or spec.kind not in LAYERS or custom.has_custom_cell(spec):
            return True
        if spec.kind in custom.TF_FUNCTION_LAYERS:
            return find_tf_function(spec.config["function"]) is None
        name = custom.class_name(spec)
        if self._defined is None or name not in self._defined:
            return False
        # Whoever registers "Conv2D" is likely to mean TensorFlow's op.
        definition = LAYERS[spec.kind]
        return find_op(name) is None or (not definition.verbatim and bool(definition.unknown_keys(spec.config)))

    def _refusal(self, owner: Owner, error: Exception) -> TailraceError:
        kind = LimitError if isinstance(error, LimitError) else ModelFormatError
        is_worded = isinstance(error, ValueError | TailraceError)
        cause = str(error) if is_worded else f"its config is malformed ({type(error).__name__}: {error})"
        if self._defined is not None and owner.spec.kind in LAYERS and kind is ModelFormatError:
            cause += custom.advice_for_namesake(owner.spec)
        refusal = kind(f"{self._origin}: the layer {owner.title!r} ({owner.spec.kind!r}): {cause}")
        refusal.node = owner.title
        return refusal

    def _apply_model(self, owner: Owner, wiring: Wiring, arguments: Arguments) -> Any:
        kwargs = dict(arguments.kwargs)
        inputs = list(leaves(arguments.args[0] if arguments.args else kwargs["inputs"]))
        if kwargs.get("mask") is not None:
            inputs = [self._attach(Masked(*pair)) for pair in zip(inputs, leaves(kwargs["mask"]), strict=True)]
        outer = self._training
        if kwargs.get("training") is not None:
            self._training = kwargs["training"]
        outputs = self._run(owner, wiring, inputs)
        self._training = outer
        return outputs

    def _apply_custom(self, owner: Owner, arguments: Arguments) -> Any:
        args, kwargs = map_leaves(lambda value: self._autocast(value, owner.spec.policy.compute, False), [*arguments])
        if self._training and kwargs.get("training") is None:
            kwargs["training"] = True
        count = self._output_counts[owner] or 1
        outputs = custom.call_layer(self.graph, owner, Arguments(args, kwargs), self.masks, count)
        return outputs if count > 1 else outputs[0]

    def _apply_with_ranks(self, owner: Owner, arguments: Arguments) -> Any:
        """Where a custom layer has left a rank unknown, and the layer needs it, each run checks the one assumed."""
        spec, definition = owner.spec, LAYERS[owner.spec.kind]
        if not arguments.args and not definition.verbatim:
            arguments = _with_first_by_position(arguments)
        first = arguments.args[0] if arguments.args else None
        if isinstance(first, Tensor) and first.shape is None:
            first = self._as_noted(first, spec.built_for if len(spec.calls) == 1 else None)
            arguments = Arguments([self._of_rank(first, custom.required_rank(spec)), *arguments.args[1:]], arguments[1])
        earlier = self._earlier_rank
        try:
            return self._apply_built_in(owner, definition, arguments)
        except UnknownRankError:
            if isinstance(first, Tensor) and custom.works_on_rows(spec):
                rows = reshape(first, [-1, size_of(first, -1)]).known_as((None, None))
                result = self._apply_built_in(owner, definition, Arguments([rows], arguments.kwargs))
                return self._with_mask_of(first, reshape(result, shape_of(first)))
            rank = custom.likely_rank(spec, earlier)
            arguments = Arguments(*map_leaves(lambda value: self._of_rank(value, rank), [*arguments]))
            return self._apply_built_in(owner, definition, arguments)

    def _of_rank(self, value: Any, rank: int | None) -> Any:
        if not isinstance(value, Tensor) or value.shape is not None or rank is None:
            return value
        shape = (None,) * rank
        return self._with_mask_of(value, self.graph.op("EnsureShape", value, shape=shape).known_as(shape))

    def _apply_built_in(self, owner: Owner, definition: LayerDef, arguments: Arguments) -> Any:
        call = Call(self, owner)
        args, kwargs = arguments.args, dict(arguments.kwargs)
        if definition.verbatim:
            args, kwargs = map_leaves(custom.assume_float, [args, kwargs])
            results = definition.function(call, *args, **kwargs)
            return map_leaves(lambda each: self._attach(Masked(each, None)), results)
        if definition.casts:
            args, kwargs = map_leaves(lambda value: self._autocast(value, call.dtype), [args, kwargs])
        mask = kwargs.pop("mask", None)
        if mask is None and args:
            mask = map_leaves(lambda value: self.masks.get(value) if isinstance(value, Tensor) else None, args[0])
        training = kwargs.pop("training", None)
        training = self._training if training is None else training
        for name, value in (("mask", mask), ("training", training)):
            if name in definition.parameters[len(args) :]:
                kwargs[name] = value
        outer, self._training = self._training, training  # the layers within it follow
        try:
            results = definition.function(call, *args, **kwargs, **definition.settings(owner.spec.config))
        finally:
            self._training = outer
        passed = mask if definition.passes_mask and isinstance(mask, Tensor) else None
        return map_leaves(
            lambda each: self._attach(each if isinstance(each, Masked) else Masked(each, passed)), results
        )

    def _autocast(self, value: Any, dtype: str, unknown_too: bool = True) -> Any:
        if isinstance(value, Tensor) and (is_float(value) or (unknown_too and not value.dtype)) and "float" in dtype:
            return self._with_mask_of(value, cast(value, dtype))
        return value

    def _attach(self, result: Masked) -> Tensor:
        """A new Tensor object, so that the mask belongs to this use of the value alone."""
        source = result.tensor
        tensor = Tensor(self.graph, source.ref, source.dtype, source.facts, source.scope)
        if result.mask is not None:
            self.masks[tensor] = result.mask
        return tensor


def _with_first_by_position(arguments: Arguments) -> Arguments:
    """A call such as `layer(inputs=x)`. Keras's layers have several names for that parameter."""
    kwargs = dict(arguments.kwargs)
    name = next((name for name in ("inputs", "sequences", "x", "query", "data", "images") if name in kwargs), None)
    return arguments if name is None else Arguments([kwargs.pop(name)], kwargs)
