"""Finds a Keras model's config, version, weights and assets in each kind of file."""

import io
import json
import os
import posixpath
import re
import zipfile
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from tailrace.formats.definitions import ModelSource
from tailrace.formats.files import FolderFiles, MemoryFiles, ModelFiles, beside
from tailrace.formats.keras import binding, hdf5
from tailrace.formats.keras.architecture import Version
from tailrace.formats.keras.binding import Pairs, Stored
from tailrace.formats.keras.owners import Owner
from tailrace.formats.tfjs.weights import read_weights

Binder = Callable[[Owner], Pairs]


class Contents(NamedTuple):
    format: str
    config: dict[str, Any]
    writer: str  # Keras's version, as the file states it
    bind: Binder
    assets: ModelFiles = MemoryFiles({})
    asset_folder: str = "assets"

    @property
    def version(self) -> Version:
        found = re.match(r"(\d+)\.(\d+)", self.writer)
        return (int(found[1]), int(found[2])) if found else (2, 2)


def _binder_of(root: Any) -> Binder:
    if hdf5.is_by_layer(root):
        return partial(binding.by_position, groups=hdf5.groups_by_layer(root))
    return partial(binding.by_path, groups=hdf5.groups_by_path(root))


def _weights_file(files: ModelFiles, name: str) -> Binder:
    if not name.endswith(".json"):
        with hdf5.opened(files, name) as root:
            return _binder_of(root)
    groups: dict[str, list[Stored]] = {}
    listed = json.loads(files.read(name))["weight_map"].values()
    for shard in sorted({shard for each in listed for shard in ([each] if isinstance(each, str) else each)}):
        with hdf5.opened(files, beside(name, shard)) as root:
            for path, stored in hdf5.groups_by_path(root).items():
                groups.setdefault(path, []).extend(stored)
    return partial(binding.by_path, groups=groups)


def _h5(files: ModelFiles, name: str) -> Contents:
    with hdf5.opened(files, name) as root:
        config = json.loads(hdf5.text(root.attrs["model_config"]))
        return Contents("keras-h5", config, hdf5.text(root.attrs.get("keras_version", "")), _binder_of(root))


def _keras(files: ModelFiles, name: str) -> Contents:
    writer = json.loads(files.read(beside(name, "metadata.json")))["keras_version"]
    bind = _weights_file(files, beside(name, "model.weights.h5"))
    return Contents("keras", json.loads(files.read(name)), writer, bind, files, beside(name, "assets"))


def _tfjs(files: ModelFiles, name: str, model: dict[str, Any]) -> Contents:
    topology = model["modelTopology"]
    weights = [
        Stored(key, each.as_tensor(each.dtype))
        for key, each in read_weights(files, name, model["weightsManifest"]).items()
    ]
    config = topology.get("model_config", topology)
    return Contents(
        "tfjs-layers-model", config, topology.get("keras_version", ""), partial(binding.by_name, weights=weights)
    )


def read_contents(source: ModelSource) -> Contents:
    files, name = source.files, source.name
    if name.lower().endswith((".h5", ".hdf5")):
        return _h5(files, name)
    if name.lower().endswith(".keras"):
        with zipfile.ZipFile(io.BytesIO(files.read(name))) as archive:
            return _keras(MemoryFiles({each: archive.read(each) for each in archive.namelist()}), "config.json")
    stated = json.loads(files.read(name))
    if "modelTopology" in stated:
        return _tfjs(files, name, stated)
    if source.checkpoint is None and posixpath.basename(name) == "config.json":
        return _keras(files, name)
    folder, weights = os.path.split(source.checkpoint)
    writer = stated.get("keras_version", "3.16" if "module" in stated else "")
    return Contents("keras-json", stated, writer, _weights_file(FolderFiles(folder, weights), weights))
