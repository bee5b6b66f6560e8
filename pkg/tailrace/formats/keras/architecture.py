"""A Keras model as the layers see it, whichever dialect it was written in."""

from collections.abc import Iterator, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

Version = tuple[int, int]  # of the Keras that wrote the file. TF.js counts as Keras 2.
Place = tuple[str, int]  # a layer's name, and which of its calls


class Link:
    """An output of one call of a layer. It is no tuple, since it stands inside arguments that are."""

    def __init__(self, layer: str, call: int, output: int, shape: Any = None, dtype: str | None = None) -> None:
        self.layer = layer
        self.call = call
        self.output = output
        self.shape = shape  # this and the dtype only where the file notes them
        self.dtype = dtype


class Arguments(NamedTuple):
    """Of one call: plain values, arrays, slices and Links, in lists and dicts."""

    args: Sequence[Any]
    kwargs: Mapping[str, Any]


class Policy(NamedTuple):
    compute: str = "float32"
    variable: str = "float32"
    quantization: str | None = None  # such as "int8"


class Wiring(NamedTuple):
    """The inside of a model. `inputs` and `outputs` are a Link, or lists and dicts of them."""

    layers: Sequence["LayerSpec"]
    inputs: Any
    outputs: Any


class LayerSpec(NamedTuple):
    name: str
    kind: str  # the class. That of an op of Keras 3 starts with "ops.".
    config: dict[str, Any]  # without `name`, `trainable` and `dtype`. A layer within it is a LayerSpec.
    policy: Policy = Policy()
    trainable: bool = True
    calls: Sequence[Arguments] = ()
    wiring: Wiring | None = None  # if it is a model
    is_custom: bool = False  # whether the file says that it is no class of Keras
    built_for: Any = None  # the shape of its first argument, or a nest of shapes, where the file notes it
    stated: Mapping[str, Any] | None = None  # the config as the file has it


def leaves(nest: Any) -> Iterator[Any]:
    """In Keras's order, which for a dict is that of its sorted keys."""
    if isinstance(nest, dict):
        nest = [nest[key] for key in sorted(nest)]
    elif isinstance(nest, slice):
        nest = [nest.start, nest.stop, nest.step]
    if type(nest) in (list, tuple):
        for item in nest:
            yield from leaves(item)
    else:
        yield nest


def map_leaves(function: Any, nest: Any) -> Any:
    if isinstance(nest, dict):
        return {key: map_leaves(function, item) for key, item in nest.items()}
    if isinstance(nest, slice):
        return slice(*map_leaves(function, [nest.start, nest.stop, nest.step]))
    if type(nest) in (list, tuple):
        return [map_leaves(function, item) for item in nest]
    return function(nest)


def order_of_calls(wiring: Wiring) -> list[Place]:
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
