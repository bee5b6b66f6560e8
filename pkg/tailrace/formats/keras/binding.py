"""Gives the weights that the layers asked for their values, in each container's way of storing them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tailrace.dtypes import Array
from tailrace.formats.definitions import StoredTensor
from tailrace.formats.keras.owners import Owner, Slot


class Stored(NamedTuple):
    name: str
    value: Array | StoredTensor

    @property
    def shape(self) -> tuple[int | None, ...]:
        return tuple(self.value.spec.shape or () if isinstance(self.value, StoredTensor) else self.value.shape)


Groups = Mapping[str, Sequence[Stored]]
Pairs = Iterator[tuple[Slot, Stored]]


def _pair(owner: Owner, slots: Sequence[Slot], stored: Sequence[Stored]) -> Pairs:
    if len(slots) != len(stored):
        raise ValueError(f"the layer {owner.title!r} needs {len(slots)} weights, but {len(stored)} are stored")
    for slot, found in zip(slots, stored):
        wanted = found.shape if slot.shape is None else slot.shape
        if len(wanted) != len(found.shape) or any(size not in (None, got) for size, got in zip(wanted, found.shape)):
            raise ValueError(
                f"the layer {owner.title!r} needs a {slot.name} of {list(wanted)}, but {list(found.shape)} is stored"
            )
        yield slot, found


def by_path(model: Owner, groups: Groups) -> Pairs:
    """A .weights.h5 file. A layer that two models share is stored once, where it comes first."""
    earlier: dict[tuple[str, str], Sequence[Stored]] = {}
    for owner in model.walk():
        identity = (owner.spec.name, owner.paths[0].rpartition("/")[2].rstrip("_0123456789"))
        stored = next((groups[path] for path in owner.paths if path in groups), None)
        if stored is None and owner.slots:
            stored = earlier.get(identity)
        yield from _pair(owner, list(owner.slots.values()), stored or ())
        if stored:
            earlier[identity] = stored


def _in_saved_order(owner: Owner) -> list[Slot]:
    """All that are trainable, and then the others."""
    return sorted((slot for part in owner.walk() for slot in part.slots.values()), key=lambda slot: not slot.trainable)


def by_position(model: Owner, groups: Groups) -> Pairs:
    """An .h5 file, with a group for each of the model's own layers."""
    owners = [owner for owner in model.parts.values() if _in_saved_order(owner)]
    filled = {name: stored for name, stored in groups.items() if stored}
    if len(owners) != len(filled):
        raise ValueError(f"the model has {len(owners)} layers with weights, but those of {len(filled)} are stored")
    for owner, stored in zip(owners, filled.values()):
        yield from _pair(owner, _in_saved_order(owner), stored)


def by_name(model: Owner, weights: Sequence[Stored]) -> Pairs:
    """A TF.js manifest, whose names start with the layer's own."""
    for owner in model.parts.values():
        if owner.spec.wiring is not None:
            yield from by_name(owner, weights)
        elif slots := _in_saved_order(owner):
            yield from _pair(owner, slots, [each for each in weights if each.name.startswith(f"{owner.spec.name}/")])
