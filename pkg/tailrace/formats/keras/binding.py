"""Gives the weights that the layers asked for their values, in each container's way of storing them.

A custom layer asks for none. It `takes_any`, and has in `found` whatever is stored for it.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tailrace.dtypes import STRING, Array
from tailrace.formats.definitions import StoredTensor, read_tensor
from tailrace.formats.keras.owners import Owner, Slot

_FLIPPED_BY_THEANO = ("Conv1D", "Conv2D", "Conv3D", "Conv2DTranspose", "ConvLSTM2D")
_MOST_NAME_PARTS = 32


class Stored(NamedTuple):
    name: str
    value: Array | StoredTensor

    @property
    def shape(self) -> tuple[int | None, ...]:
        return tuple(self.value.spec.shape or () if isinstance(self.value, StoredTensor) else self.value.shape)

    @property
    def is_text(self) -> bool:
        return bool((self.value.spec if isinstance(self.value, StoredTensor) else self.value).dtype == STRING)


class MisfitError(ValueError):
    """The stored weights are not those that the layers need."""


Groups = Mapping[str, Sequence[Stored]]
Pairs = Iterator[tuple[Slot, Stored]]


def _pair(owner: Owner, slots: Sequence[Slot], stored: Sequence[Stored]) -> Pairs:
    layer = f"the layer {owner.title!r}"
    if len(slots) != len(stored):
        raise MisfitError(f"{layer} needs {len(slots)} weights, but {len(stored)} are stored")
    for slot, found in zip(slots, stored):
        wanted = found.shape if slot.shape is None else slot.shape
        if len(wanted) != len(found.shape) or any(size not in (None, got) for size, got in zip(wanted, found.shape)):
            raise MisfitError(f"{layer} needs a {slot.name} of {list(wanted)}, but {list(found.shape)} is stored")
        if found.is_text != (slot.tensor.dtype == "string"):
            raise MisfitError(f"{layer} needs a {slot.name} of {slot.tensor.dtype}, but another type is stored")
        yield slot, found


def _has_weights(owner: Owner) -> bool:
    return any(part.slots for part in owner.walk())


def _customs(owner: Owner) -> list[Owner]:
    return [part for part in owner.walk() if part.takes_any]


def split_place(place: str) -> tuple[str, int]:
    """The class and the number in a name such as "dense_2"."""
    found = re.fullmatch(r"(.*)_([0-9]{1,9})", place)
    return (found[1], int(found[2])) if found else (place, 0)


def join_place(kind: str, number: int) -> str:
    return f"{kind}_{number}" if number else kind


def by_path(model: Owner, groups: Groups, is_keras_2: bool) -> Pairs:
    """A .weights.h5 file."""
    yield from _PathBinder(groups, is_keras_2).bind(model, [""])
    places = {path for owner in model.parts.values() for path in owner.paths}
    for path, stored in groups.items():
        place = "/".join(path.split("/")[:2])
        if stored and place.startswith("layers/") and place not in places:
            raise MisfitError(f"there are weights for {place!r}, and the model has no such layer")


class _PathBinder:
    """A layer that two models share is stored once, where it comes first."""

    def __init__(self, groups: Groups, skips_shared: bool) -> None:
        self._groups = groups
        self._skips_shared = skips_shared
        self._sorted = sorted(groups)
        self._earlier: dict[tuple[str, str], list[str]] = {}  # each layer's paths, by its name and class

    def bind(self, owner: Owner, paths: list[str]) -> Pairs:
        if owner.takes_any:
            owner.found = next(filter(None, map(self._all_within, paths)), [])
            return
        stored = next((self._groups[path] for path in paths if self._groups.get(path)), ())
        if owner.spec.kind == "SpectralNormalization" and len(stored) == 2:
            stored = stored[1:]  # the first is a copy of the inner layer's kernel
        yield from _pair(owner, list(owner.slots.values()), stored)
        if owner.spec.wiring is not None:
            yield from self._bind_layers(owner, paths)
            return
        for part in owner.parts.values():
            yield from self.bind(part, self._below(paths, _attributes(owner, part)))

    def _bind_layers(self, model: Owner, paths: list[str]) -> Pairs:
        """Keras 3 counts a shared layer in every model. tf_keras does not, which leaves its last number unused."""
        places = {layer: split_place(_attributes(model, layer)[0]) for layer in model.parts.values()}
        last = dict(places.values())
        skipped: Counter[str] = Counter()
        for layer, (kind, number) in places.items():
            identity = (layer.spec.name, layer.spec.kind)
            own = self._below(paths, [join_place(kind, number - skipped[kind])])
            if own and identity in self._earlier:
                is_counted = self._below(paths, [join_place(kind, last[kind] - skipped[kind])])
                if not is_counted and self._skips_shared:
                    skipped[kind] += 1
                    own = []
            own = own or self._earlier.get(identity, [])
            yield from self.bind(layer, own)
            if own:
                self._earlier.setdefault(identity, own)

    def _below(self, paths: Sequence[str], attributes: Sequence[str]) -> list[str]:
        """Those that the file has."""
        joined = (f"{path}/{attribute}".lstrip("/") for path in paths for attribute in attributes)
        return [path for path in joined if path in self._groups or self._inner(path)]

    def _inner(self, path: str) -> list[str]:
        # "0" is the character after "/".
        return self._sorted[bisect_left(self._sorted, f"{path}/") : bisect_left(self._sorted, f"{path}0")]

    def _all_within(self, path: str) -> list[Stored]:
        inner = sorted(self._inner(path), key=lambda each: list(map(split_place, each.split("/"))))
        return [
            Stored(f"{each[len(path) :]}/{stored.name}".lstrip("/"), stored.value)
            for each in (path, *inner)
            if not each.endswith("seed_generator")
            for stored in self._groups.get(each, ())
        ]


def _attributes(owner: Owner, part: Owner) -> list[str]:
    """The ways from an owner to its part."""
    own = part.paths[: len(part.paths) // len(owner.paths)]
    return [path[len(owner.paths[0]) :].lstrip("/") for path in own]


def by_layer(model: Owner, groups: Groups) -> Pairs:
    """An .h5 file, with a group for each of the model's own layers: by their names, or else in their order."""
    filled = {name: stored for name, stored in groups.items() if stored}
    owners = [owner for owner in model.parts.values() if _has_weights(owner)]
    if filled.keys() <= model.parts.keys() and all(owner.spec.name in groups for owner in owners):
        matched = [(owner, filled.get(name, ())) for name, owner in model.parts.items()]
    elif len(owners) == len(filled):
        matched = list(zip(owners, filled.values()))
    else:
        matched = _match_in_order(model, filled)
    for owner, stored in matched:
        named = _by_layer_names(owner, stored) if owner.spec.wiring is not None else None
        for layer, own in named or [(owner, stored)]:
            yield from _by_position(layer, own)


def _match_in_order(model: Owner, filled: Groups) -> list[tuple[Owner, Sequence[Stored]]]:
    owners = [owner for owner in model.parts.values() if _has_weights(owner) or _customs(owner)]
    if len(owners) == len(filled):
        return list(zip(owners, filled.values()))
    lacking = [owner.title for owner in owners if owner.spec.name not in filled]
    spare = [name for name in filled if name not in model.parts]
    example = f"none is for the layer {lacking[0]!r}" if lacking else f"the model has no layer {spare[0]!r}"
    raise MisfitError(f"{len(owners)} layers need weights, but those of {len(filled)} are stored, and {example}")


def _by_position(owner: Owner, stored: Sequence[Stored]) -> Pairs:
    """All that are trainable come first, and then the others."""
    slots = sorted((slot for part in owner.walk() for slot in part.slots.values()), key=lambda slot: not slot.trainable)
    customs = _customs(owner)
    spare = len(stored) - len(slots)
    if customs and spare > 0:
        # Only the two directions of a wrapper are sure to have equal shares.
        if len(customs) > 1 and (owner.spec.kind != "Bidirectional" or slots or spare % len(customs)):
            raise MisfitError(f"the names of the weights of {owner.title!r} do not tell which custom layer has each")
        start = 0
        for part in owner.walk():
            if part is customs[0]:
                break
            start += sum(slot.trainable for slot in part.slots.values())
        share = spare // len(customs)
        for position, custom in enumerate(customs):
            custom.found = list(stored[start + position * share :][:share])
        stored = [*stored[:start], *stored[start + spare :]]
    return _pair(owner, slots, stored)


def _layers_within(model: Owner) -> Iterator[Owner]:
    for owner in model.parts.values():
        if owner.spec.wiring is not None:
            yield from _layers_within(owner)
        elif _has_weights(owner) or _customs(owner):
            yield owner


def _sort_by_layer(layers: Sequence[Owner], stored: Sequence[Stored]) -> dict[str | None, list[Stored]]:
    """By the first and longest name of a layer that stands in a weight's name. None has those without one."""
    names = {part.spec.name: layer.spec.name for layer in layers for part in layer.walk()}
    names.update((layer.spec.name, layer.spec.name) for layer in layers)
    found: dict[str | None, list[Stored]] = {}
    for each in stored:
        parts = each.name.split("/")[:-1][:_MOST_NAME_PARTS]
        runs = ("/".join(parts[start:end]) for start in range(len(parts)) for end in range(len(parts), start, -1))
        found.setdefault(next((names[run] for run in runs if run in names), None), []).append(each)
    return found


def _by_layer_names(model: Owner, stored: Sequence[Stored]) -> list[tuple[Owner, Sequence[Stored]]] | None:
    """The weights of a nested model, if their names account for all. Their order depends on what was frozen."""
    layers = list(_layers_within(model))
    found = _sort_by_layer(layers, stored)
    unclaimed = [layer for layer in layers if _customs(layer) and layer.spec.name not in found]
    if None in found and len(unclaimed) == 1:
        found[unclaimed[0].spec.name] = found.pop(None)
    matched: list[tuple[Owner, Sequence[Stored]]] = [(layer, found.get(layer.spec.name, ())) for layer in layers]
    fits = all(_customs(layer) or len(own) == sum(len(part.slots) for part in layer.walk()) for layer, own in matched)
    return matched if fits and None not in found else None


def by_name(model: Owner, weights: Sequence[Stored]) -> Pairs:
    """A TF.js manifest, whose names hold the layer's own."""
    layers = list(_layers_within(model))
    found = _sort_by_layer(layers, weights)
    for layer in layers:
        stored = found.get(layer.spec.name, [])
        endings = {each.name.rpartition("/")[2]: each for each in stored}
        slots = [slot for part in layer.walk() for slot in part.slots.values()]
        if len(stored) == len(endings) and sorted(endings) == sorted(slot.name for slot in slots):
            yield from _pair(layer, slots, [endings[slot.name] for slot in slots])
        else:
            yield from _by_position(layer, stored)


def from_theano(bind: Callable[[Owner], Pairs], model: Owner) -> Pairs:
    """Theano convolves where TensorFlow correlates, so its kernels are mirrored."""
    owners = (part for owner in model.walk() if owner.spec.kind in _FLIPPED_BY_THEANO for part in owner.walk())
    mirrored = {slot.tensor for owner in owners for slot in owner.slots.values()}
    for slot, found in bind(model):
        if slot.tensor in mirrored and len(found.shape) > 2:
            space = tuple(range(len(found.shape) - 2))
            found = Stored(found.name, np.flip(read_tensor(found.value), space).copy())
        yield slot, found
