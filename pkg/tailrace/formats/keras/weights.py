"""Reads the weights of each layout: groups by layer in an .h5, and by path in a .weights.h5 or its shards."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from tailrace.errors import ModelFormatError
from tailrace.formats.files import ModelFiles, beside
from tailrace.formats.foreign import JSON, starts_like
from tailrace.formats.json_files import read_json
from tailrace.formats.keras import binding, hdf5
from tailrace.formats.keras.binding import Pairs, Stored
from tailrace.formats.keras.hdf5 import Budget, Hdf5File
from tailrace.formats.keras.owners import Owner
from tailrace.formats.recognition import MOST_CONFIG_BYTES

Binder = Callable[[Owner], Pairs]
_RANDOM_STATE = re.compile(r"(StateVar|seed_generator_state)(_\d+)?(:0)?$")
_TRAINING_STATE = re.compile(r"_?(optimizer|metrics|compile_metrics|compiled_metrics)/")
_EARLY_LAYERS = "_layer_checkpoint_dependencies"


def read_weights_file(files: ModelFiles, name: str, max_bytes: int, is_keras_2: bool) -> Binder:
    budget = Budget(max_bytes)
    if not starts_like(files.peek(name, 512), JSON):
        with hdf5.opened(files, name) as file:
            return binder_of(file, budget, is_keras_2)
    groups: dict[str, list[Stored]] = {}
    for shard in _shards(files, name):
        with hdf5.opened(files, shard) as file:
            _add_by_path(file, budget, groups)
    return partial(binding.by_path, groups=groups, is_keras_2=is_keras_2)


def binder_of(file: Hdf5File, budget: Budget, is_keras_2: bool) -> Binder:
    top = "model_weights" if "model_weights" in file.paths else ""
    layers = file.names(top, "layer_names")
    if layers is None:
        groups: dict[str, list[Stored]] = {}
        _add_by_path(file, budget, groups)
        if not groups:
            raise ModelFormatError(f"{file.origin} is an HDF5 file, but holds no weights of Keras 2 or 3")
        return partial(binding.by_path, groups=groups, is_keras_2=is_keras_2)
    names = {layer: file.names(f"{top}/{layer}", "weight_names") or [] for layer in dict.fromkeys(layers)}
    listed = [(layer, name) for layer in names for name in names[layer] if not _RANDOM_STATE.search(name)]
    groups = {layer: [] for layer in names}
    for (layer, name), array in zip(listed, file.arrays([f"{top}/{layer}/{name}" for layer, name in listed], budget)):
        groups[layer].append(Stored(name, array))
    bind = partial(binding.by_layer, groups=groups)
    return partial(binding.from_theano, bind) if file.text("backend") == "theano" else bind


def _shards(files: ModelFiles, name: str) -> list[str]:
    stated = read_json(files, name, MOST_CONFIG_BYTES)
    places = stated.get("weight_map") if isinstance(stated, dict) else None
    if not isinstance(places, dict):
        raise ModelFormatError(f"{files.describe(name)} is JSON, but no map of Keras's shards: it has no weight_map")
    shards = [shard for each in places.values() for shard in (each if isinstance(each, list) else [each])]
    if not all(isinstance(shard, str) for shard in shards):
        raise ModelFormatError(f"{files.describe(name)} is malformed: its weight_map must hold names of files")
    return sorted({beside(name, shard) for shard in shards})


def _add_by_path(file: Hdf5File, budget: Budget, groups: dict[str, list[Stored]]) -> None:
    """Each `vars` group, an empty one too, by the path of its owner."""
    listed = []
    for path, plain in zip(file.paths, _plain_paths(file.paths)):
        *above, last = plain.split("/")
        if _TRAINING_STATE.match(plain):
            continue
        if last == "vars":
            groups.setdefault("/".join(above), [])
        elif above[-1:] == ["vars"]:
            listed.append((path, "/".join(above[:-1]), last))
    for (_, owner, name), array in zip(listed, file.arrays([path for path, _, _ in listed], budget)):
        groups.setdefault(owner, []).append(Stored(name, array))
    for owner in {owner for _, owner, _ in listed}:
        groups[owner].sort(key=lambda each: (len(each.name), each.name))


def _plain_paths(paths: Sequence[str]) -> list[str]:
    """The first writers used backslashes on Windows, had another name for `layers`, and left gaps as they counted."""
    split = [path.replace("\\", "/").split("/") for path in paths]
    numbers: dict[tuple[str, ...], set[int]] = {}  # of each class in each list of layers
    uses = []
    for parts in split:
        for at in range(1, len(parts)):
            if parts[at - 1] == _EARLY_LAYERS:
                kind, number = binding.split_place(parts[at])
                key = (*parts[:at], kind)
                numbers.setdefault(key, set()).add(number)
                uses.append((parts, at, key, number))
    ranks = {key: {number: rank for rank, number in enumerate(sorted(found))} for key, found in numbers.items()}
    for parts, at, key, number in uses:
        parts[at - 1 : at + 1] = "layers", binding.join_place(key[-1], ranks[key][number])
    return ["/".join(parts) for parts in split]
