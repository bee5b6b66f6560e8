"""The table of built-in layers, and what a layer's function works with.

    @layer("Dense", passes_mask=True, ignores="lora_rank")
    def dense(call, x, *, units, activation=None, use_bias=True): ...

After `call` come the arguments of Keras's `call` method, under its names. The keyword-only parameters are the config,
with the defaults that files without the key need. Any other key is refused, unless it is harmless for all layers or
the layer `ignores` it. A parameter named `mask` gets the mask of the first argument, unless the call states one.

The function gives a Tensor, a `Masked`, or a list of these. It raises ValueError for what it cannot do.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from tailrace.dtypes import PartialShape
from tailrace.formats.builder import NodeBuilder, Tensor
from tailrace.formats.builder.arrays import cast, is_float
from tailrace.formats.definitions import CustomLayer
from tailrace.formats.keras.architecture import Arguments, LayerSpec, Version
from tailrace.formats.keras.custom import add_node
from tailrace.formats.keras.owners import Owner, Slot

Function = TypeVar("Function", bound=Callable[..., Any])
_HARMLESS = frozenset(("batch_input_shape", "batch_shape", "input_shape", "input_dtype", "dynamic", "seed"))
_HARMLESS_ENDINGS = ("_initializer", "_regularizer", "_constraint")


class Masked(NamedTuple):
    tensor: Tensor
    mask: Tensor | None  # bool, and true where a step counts


class Tracer(Protocol):
    graph: NodeBuilder
    version: Version
    masks: dict[Tensor, Tensor]

    def apply(self, owner: Owner, arguments: Arguments) -> Any: ...
    def asset(self, owner: Owner, name: str) -> bytes | None: ...


class Call:
    """One call of a layer."""

    def __init__(self, tracer: Tracer, owner: Owner) -> None:
        self._tracer = tracer
        self._owner = owner
        self.graph = tracer.graph
        self.op = tracer.graph.op
        self.version = tracer.version
        self.spec = owner.spec
        self.dtype = owner.spec.policy.compute

    @property
    def is_keras_2(self) -> bool:
        return self.version < (3, 0)

    @property
    def title(self) -> str:
        """The layer's name, after those of the models that it is in. It is the same for each of its calls."""
        return self._owner.title

    def weight(self, name: str, shape: PartialShape, *, trainable: bool = True, dtype: str | None = None) -> Tensor:
        """Ask for weights in the order in which Keras makes them. A size of None fits any.

        Without a `dtype` it comes in the one that the layer computes in.
        """
        slots = self._owner.slots
        if name not in slots:
            tensor = self.graph.awaited_constant(f"{self.title}/{name}", dtype or self.spec.policy.variable, shape)
            slots[name] = Slot(name, shape, trainable and self._owner.trainable, tensor)
        tensor = slots[name].tensor
        return cast(tensor, self.dtype) if dtype is None and is_float(tensor) else tensor

    def ignore_weights(self) -> None:
        """For a layer whose config has all that it needs, and of which only some files store a copy."""
        self._owner.takes_any = True

    def part(self, *attributes: str, spec: LayerSpec | None = None) -> "Call":
        """For the weights of an inner layer, by the attribute that holds it. Keras has had several for some."""
        return Call(self._tracer, self._owner.part(attributes[0], attributes, spec or self.spec))

    def apply(self, *args: Any, **kwargs: Any) -> Any:
        """Call the layer that a `part` with a spec stands for. Its outputs have their masks."""
        return self._tracer.apply(self._owner, Arguments(args, kwargs))

    def custom_activation(self, name: str, x: Tensor) -> Tensor:
        """A function that is not built in: the op that the host registers under that name."""
        about = CustomLayer(name.rpartition(">")[2], self.title, {}, self.dtype, {})
        (y,) = add_node(self.graph, about, [x])
        return cast(y, x.dtype or self.dtype).known_as(x.shape)

    def mask_of(self, tensor: Tensor) -> Tensor | None:
        return self._tracer.masks.get(tensor)

    def asset(self, name: str) -> bytes | None:
        """A file that the layer has in a .keras archive."""
        return self._tracer.asset(self._owner, name)


class LayerDef:
    def __init__(
        self, function: Callable[..., Any], passes_mask: bool, casts: bool, ignores: str, verbatim: bool = False
    ) -> None:
        code = function.__code__
        self.function = function
        self.passes_mask = passes_mask
        self.casts = casts
        self.verbatim = verbatim
        self.parameters: Sequence[str] = code.co_varnames[1 : code.co_argcount]
        self._settings = frozenset(code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount])
        self._ignored = _HARMLESS.union(ignores.split())

    def unknown_keys(self, config: Mapping[str, Any]) -> list[str]:
        known = self._settings | self._ignored
        return [key for key in config if key not in known and not key.endswith(_HARMLESS_ENDINGS)]

    def settings(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """The keyword arguments for the function."""
        if unknown := self.unknown_keys(config):
            raise ValueError(f"its config has the key {unknown[0]!r}, which tailrace does not know")
        return {key: value for key, value in config.items() if key in self._settings}


LAYERS: dict[str, LayerDef] = {}


def layer(
    *kinds: str, passes_mask: bool = False, casts: bool = True, ignores: str = "", verbatim: bool = False
) -> Callable[[Function], Function]:
    """With `passes_mask`, outputs have the mask of the first argument. With `casts`, floats come in `call.dtype`.

    With `verbatim`, the function gets just the call's arguments, and reads `call.spec.config` itself.
    """

    def define(function: Function) -> Function:
        for kind in kinds:
            assert kind not in LAYERS, f"{kind} is defined twice"
            LAYERS[kind] = LayerDef(function, passes_mask, casts, ignores, verbatim)
        return function

    return define
