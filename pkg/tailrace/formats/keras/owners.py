"""The weights that layers ask for, in a tree like that of the model."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tailrace.dtypes import Array, PartialShape
from tailrace.formats.builder import Tensor
from tailrace.formats.definitions import StoredTensor
from tailrace.formats.keras.architecture import LayerSpec


class Slot(NamedTuple):
    """A weight that is asked for. Its value comes when the whole model is traced."""

    name: str
    shape: PartialShape
    trainable: bool
    tensor: Tensor


class Owner:
    """A model, a layer, or a part of one, such as a cell."""

    def __init__(self, spec: LayerSpec, title: str, paths: tuple[str, ...], trainable: bool) -> None:
        self.spec = spec
        self.title = title  # such as "encoder/lstm"
        self.paths = paths  # where a .weights.h5 file may have it, such as "layers/functional/layers/lstm"
        self.trainable = trainable
        self.slots: dict[str, Slot] = {}
        self.takes_any = False  # a custom layer, which gets whatever weights are stored for it
        self.found: list[Any] = []  # those, each a binding.Stored
        self.custom_weights: dict[str, Array | StoredTensor] = {}  # the same, as its nodes hold them
        self.parts: dict[str, Owner] = {}
        if spec.wiring is not None:
            for layer, place in zip(spec.wiring.layers, places_of(spec.wiring.layers)):
                self.part(layer.name, (f"layers/{place}",), layer)

    def part(self, name: str, attributes: tuple[str, ...], spec: LayerSpec) -> "Owner":
        if name not in self.parts:
            title = f"{self.title}/{name}".lstrip("/")
            paths = tuple(f"{path}/{attribute}".lstrip("/") for path in self.paths for attribute in attributes)
            trainable = spec.trainable and (self.trainable or self.spec.wiring is not None)
            self.parts[name] = Owner(spec, title, paths, trainable)
        return self.parts[name]

    def walk(self) -> Iterator["Owner"]:
        yield self
        for part in self.parts.values():
            yield from part.walk()


def places_of(layers: Sequence[LayerSpec]) -> list[str]:
    """What a .weights.h5 file calls the items of a list: their classes in snake case, counted."""
    seen: Counter[str] = Counter()
    places = []
    for layer in layers:
        words = re.sub("(.)([A-Z][a-z]+)", r"\1_\2", layer.kind)
        place = re.sub("([a-z])([A-Z])", r"\1_\2", words).lower()
        places.append(f"{place}_{seen[place]}" if seen[place] else place)
        seen[place] += 1
    return places
