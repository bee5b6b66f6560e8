"""Reads the config and the weights of an HDF5 file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tailrace.extras import require
from tailrace.formats.files import ModelFiles
from tailrace.formats.keras.binding import Groups, Stored


@contextmanager
def opened(files: ModelFiles, name: str) -> Iterator[Any]:
    h5py = require("h5py", "keras", files.describe(name))
    with files.open(name) as file, h5py.File(file, "r") as root:
        yield root


def text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _listed(group: Any, attribute: str) -> list[str]:
    """A long list is stored in numbered pieces."""
    if attribute in group.attrs:
        return list(map(text, group.attrs[attribute]))
    names: list[str] = []
    piece = 0
    while f"{attribute}{piece}" in group.attrs:
        names += map(text, group.attrs[f"{attribute}{piece}"])
        piece += 1
    return names


def is_by_layer(root: Any) -> bool:
    return "model_weights" in root or "layer_names" in root.attrs or "layer_names0" in root.attrs


def groups_by_layer(root: Any) -> Groups:
    top = root.get("model_weights", root)
    return {
        layer: [Stored(name, np.asarray(top[layer][name][()])) for name in _listed(top[layer], "weight_names")]
        for layer in _listed(top, "layer_names")
    }


def groups_by_path(root: Any) -> Groups:
    groups: dict[str, list[Stored]] = {}

    def visit(path: str, item: Any) -> None:
        owner, found, name = f"/{path}".rpartition("/vars/")
        if found and not path.startswith(("optimizer", "metrics")):
            groups.setdefault(owner.lstrip("/"), []).append(Stored(name, np.asarray(item[()])))

    root.visititems(visit)
    return {path: sorted(stored, key=lambda each: (len(each.name), each.name)) for path, stored in groups.items()}
