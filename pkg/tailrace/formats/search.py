"""Find the one model, or the one file of Keras weights, in a folder."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from tailrace.errors import ModelFormatError
from tailrace.formats.files import ModelFiles, beside
from tailrace.formats.foreign import HDF5, refuse_by_extension, starts_like
from tailrace.formats.recognition import ARCHIVE, KERAS, KERAS_JSON, SAVED_MODEL, format_by_name, format_of, has_marker

_MAX_DESCENT = 4
# What Keras's own layout, that of a .keras file, calls its weights.
_OWN_WEIGHTS = ("model.weights.h5", "model.weights.json")


def find_model(files: ModelFiles) -> tuple[str, str | None]:
    """The main file and, if that is a Keras architecture, the weights file that lies beside it."""
    for names in _levels(files):
        for name in names:
            if posixpath.basename(name) == "saved_model.cpb" and not files.exists(beside(name, "saved_model.pb")):
                refuse_by_extension(files, name)  # or its fingerprint.pb would be taken for a graph
        models = _graphs(files, names) or _export_beside_weights(files, names)
        if not models:
            architectures = [name for name in names if _is_architecture(files, name)]
            packed = [name for name in names if format_by_name(name) is KERAS]
            if len(architectures) == 1 and own_weights(files, architectures[0]):
                return architectures[0], None
            whole = [name for name in packed if not _holds_only_weights(files, name)]
            if len(architectures) == 1 and not whole:
                weights = _weights_files(names)
                return architectures[0], weights[0] if len(weights) == 1 else None
            models = whole or architectures or packed
        if not models and not any(name.endswith("/") for name in names):
            models = [name for name in names if format_by_name(name) is ARCHIVE]
        if models:
            return _only(files, models, "models"), None
        for name in names:
            refuse_by_extension(files, name)
    raise ModelFormatError(
        f"{files.describe('')} holds no model: expected a .keras, .h5, .json, .pb, .pbtxt or .meta file"
    )


def find_weights(files: ModelFiles) -> str:
    for names in _levels(files):
        if found := _weights_files(names):
            return _only(files, found, "weights files")
    raise ModelFormatError(f"{files.describe('')} holds no Keras weights: expected an .h5 or a .weights.json file")


def own_weights(files: ModelFiles, name: str) -> str | None:
    """Those of the config of a .keras file."""
    if posixpath.basename(name) != "config.json":
        return None
    return next((beside(name, each) for each in _OWN_WEIGHTS if files.exists(beside(name, each))), None)


def _levels(files: ModelFiles) -> Iterator[list[str]]:
    """What the folder holds and then, as after unpacking an archive, what its only folder or latest version holds."""
    folder = ""
    for _ in range(_MAX_DESCENT):
        names = [name for name in files.list(folder) if not name.removeprefix(folder).startswith((".", "__MACOSX"))]
        yield names
        folders = [name for name in names if name.endswith("/")]
        inner = folders[0] if len(folders) == 1 else _latest_version(folders)
        if inner is None:
            return
        folder = inner


def _latest_version(names: Sequence[str]) -> str | None:
    """Of folders that are numbered, as TensorFlow Serving's are."""
    versions = {int(found[1]): name for name in names if (found := re.search(r"(?:^|/)([0-9]{1,30})/$", name))}
    return versions[max(versions)] if versions else None


def _export_beside_weights(files: ModelFiles, names: Sequence[str]) -> list[str]:
    """Hugging Face's `save_pretrained` writes saved_model/1/ beside an .h5 file that holds no architecture."""
    folder = next((name for name in names if f"/{name}".endswith("/saved_model/")), None)
    version = folder and _latest_version(files.list(folder))
    if not version:
        return []
    packed = [name for name in names if format_by_name(name) is KERAS]
    if any(_is_architecture(files, name) for name in names) or not all(_holds_only_weights(files, n) for n in packed):
        return []
    return _graphs(files, files.list(version))


def _only(files: ModelFiles, names: Sequence[str], what: str) -> str:
    if len(names) > 1:
        listed = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
        raise ModelFormatError(f"{files.describe('')} holds several {what} ({listed}): pass the one to load")
    return names[0]


def _graphs(files: ModelFiles, names: Sequence[str]) -> list[str]:
    """These come before Keras files, which often lie beside what was exported from them."""
    saved = [name for name in names if format_by_name(name) is SAVED_MODEL]
    return saved[:1] or [name for name in names if _is_graph(files, name)]  # a SavedModel has other .pb files


def _is_graph(files: ModelFiles, name: str) -> bool:
    found = format_by_name(name)
    if found is None or found in (KERAS, ARCHIVE):
        return False
    return has_marker(files, name, found.marker) if found.marker else not _is_architecture(files, name)


def _is_architecture(files: ModelFiles, name: str) -> bool:
    if not name.lower().endswith(".json") or has_marker(files, name, b'"modelTopology"'):
        return False
    return format_of(files.as_main_file(name), name) is KERAS_JSON


def _holds_only_weights(files: ModelFiles, name: str) -> bool:
    """Keras writes the config first. This only chooses among files, and so needs no h5py."""
    return starts_like(files.as_main_file(name).peek(name, 8), HDF5) and not has_marker(files, name, b"model_config")


def _weights_files(names: Sequence[str]) -> list[str]:
    maps = [name for name in names if name.lower().endswith(".weights.json")]
    return maps or [name for name in names if format_by_name(name) is KERAS]
