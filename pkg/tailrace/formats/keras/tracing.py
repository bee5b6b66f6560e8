"""Walks a model's wiring, and lets each layer add its nodes. A node of the layer's name holds its outputs."""

from collections.abc import Callable
from graphlib import TopologicalSorter
from typing import Any

from tailrace.errors import LimitError, ModelFormatError, TailraceError
from tailrace.formats.builder import NodeBuilder, Tensor
from tailrace.formats.builder.arrays import cast, is_float
from tailrace.formats.keras import layers as _layers  # noqa: F401  (fills the table)
from tailrace.formats.keras.architecture import Arguments, LayerSpec, Link, Version, Wiring, leaves, map_leaves
from tailrace.formats.keras.owners import Owner
from tailrace.formats.keras.table import LAYERS, Call, LayerDef, Masked

Place = tuple[str, int]  # a layer's name, and which of its calls


class Tracer:
    def __init__(
        self, graph: NodeBuilder, version: Version, origin: str, asset: Callable[[Owner, str], bytes | None]
    ) -> None:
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
            return made[value.layer, value.call][value.output] if isinstance(value, Link) else value

        for name, index in _order(wiring):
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

    def _with_mask_of(self, source: Tensor, tensor: Tensor) -> Tensor:
        if source in self.masks:
            self.masks[tensor] = self.masks[source]
        return tensor

    def _call(self, owner: Owner, arguments: Arguments) -> list[Tensor]:
        name = self._names.pop(owner, None) or self.graph.new_name(owner.title)
        with self.graph.under(name):
            results = list(leaves(self.apply(owner, arguments)))
        named = list(map(self._with_mask_of, results, self.graph.alias(results, name)))
        self.outputs.setdefault(owner, named)
        return named

    def apply(self, owner: Owner, arguments: Arguments) -> Any:
        spec = owner.spec
        try:
            if spec.wiring is not None:
                return self._apply_model(owner, spec.wiring, arguments)
            if spec.is_custom or spec.kind not in LAYERS:
                raise ValueError("it is not built in")
            return self._apply_built_in(owner, LAYERS[spec.kind], arguments)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, TailraceError) as error:
            if isinstance(error, TailraceError) and error.node is not None:
                raise
            raise self._refusal(owner, error) from error

    def _refusal(self, owner: Owner, error: Exception) -> TailraceError:
        kind = LimitError if isinstance(error, LimitError) else ModelFormatError
        is_worded = isinstance(error, ValueError | TailraceError)
        cause = str(error) if is_worded else f"its config is malformed ({type(error).__name__}: {error})"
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

    def _apply_built_in(self, owner: Owner, definition: LayerDef, arguments: Arguments) -> Any:
        call = Call(self, owner)
        args, kwargs = arguments.args, dict(arguments.kwargs)
        if definition.verbatim:
            results = definition.function(call, *args, **kwargs)
            return map_leaves(lambda each: self._attach(Masked(each, None)), results)
        if definition.casts:
            args, kwargs = map_leaves(lambda value: self._autocast(value, call.dtype), [args, kwargs])
        mask = kwargs.pop("mask", None)
        if mask is None and args:
            mask = map_leaves(lambda value: self.masks.get(value) if isinstance(value, Tensor) else None, args[0])
        training = kwargs.pop("training", None)
        for name, value in (("mask", mask), ("training", self._training if training is None else training)):
            if name in definition.parameters[len(args) :]:
                kwargs[name] = value
        results = definition.function(call, *args, **kwargs, **definition.settings(owner.spec.config))
        passed = mask if definition.passes_mask and isinstance(mask, Tensor) else None
        return map_leaves(
            lambda each: self._attach(each if isinstance(each, Masked) else Masked(each, passed)), results
        )

    def _autocast(self, value: Any, dtype: str) -> Any:
        if isinstance(value, Tensor) and (is_float(value) or value.dtype is None) and "float" in dtype:
            return self._with_mask_of(value, cast(value, dtype))
        return value

    def _attach(self, result: Masked) -> Tensor:
        """A new Tensor object, so that the mask belongs to this use of the value alone."""
        source = result.tensor
        tensor = Tensor(self.graph, source.ref, source.dtype, source.facts, source.scope)
        if result.mask is not None:
            self.masks[tensor] = result.mask
        return tensor


def _order(wiring: Wiring) -> list[Place]:
    """Each call after those that it needs."""
    needs: dict[Place, list[Place]] = {(link.layer, 0): [] for link in leaves(wiring.inputs)}
    for layer in wiring.layers:
        for index, call in enumerate(layer.calls):
            links = (leaf for leaf in leaves(tuple(call)) if isinstance(leaf, Link))
            needs[layer.name, index] = [(link.layer, link.call) for link in links]
    wanted = [(link.layer, link.call) for link in leaves(wiring.outputs)]
    for name, index in [*wanted, *(place for places in needs.values() for place in places)]:
        if (name, index) not in needs:
            raise ValueError(f"it uses call {index} of a layer {name!r}, which its config does not have")
    return list(TopologicalSorter(needs).static_order())
