"""Tell a file's format by its content, and by its name where the content does not say."""

import re
from typing import NamedTuple

from tailrace.formats.files import ModelFiles
from tailrace.formats.foreign import GZIP, HDF5, JSON, TAR, TEXT_ENDINGS, ZIP, starts_like
from tailrace.formats.json_files import parse_json


class Format(NamedTuple):
    title: str
    endings: tuple[str, ...]  # of the main file's name in lower case, with a slash before it
    reader: str  # a module with `read(request) -> ModelDef`, imported when it is needed
    marker: bytes = b""  # a pattern that tells a model from other files with such a name
    takes_checkpoint: bool = False


SAVED_MODEL = Format("a SavedModel", ("/saved_model.pb", "/saved_model.pbtxt"), "meta_graph", takes_checkpoint=True)
KERAS = Format("a Keras model", (".h5", ".hdf5", ".keras"), "keras.model", takes_checkpoint=True)
KERAS_JSON = KERAS._replace(endings=())
ARCHIVE = Format("an archive", (".zip", ".tar", ".tgz", ".gz"), "")
_TFJS = Format("a TF.js graph model", (".json",), "tfjs.model", rb'"(modelTopology|weightsManifest)"')
_FROZEN = Format("a frozen graph", (".pb",), "graph_def")
FORMATS = (
    SAVED_MODEL,
    Format("a .meta graph", (".meta",), "meta_graph", takes_checkpoint=True),
    KERAS,
    ARCHIVE,
    _TFJS._replace(endings=("/model.json",), marker=b""),
    _TFJS,
    Format("a frozen graph", TEXT_ENDINGS, "graph_def", rb"\bnode\s*:?\s*[{<]"),
    _FROZEN,
)
_MARKER_RANGE = 1 << 20
MOST_CONFIG_BYTES = 256 << 20  # of Keras's JSON, which takes many times its size once it is parsed


def format_by_name(name: str) -> Format | None:
    return next((each for each in FORMATS if f"/{name.lower()}".endswith(each.endings)), None)


def format_of(files: ModelFiles, name: str) -> Format:
    head = files.peek(name, 512)
    if starts_like(head, HDF5):
        return KERAS
    if starts_like(head, ZIP, GZIP, TAR):
        return ARCHIVE
    if starts_like(head, JSON) and _is_keras_json(files, name):
        return KERAS_JSON
    return format_by_name(name) or _FROZEN


def has_marker(files: ModelFiles, name: str, marker: bytes) -> bool:
    """Zero bytes do not count, so that text may be in UTF-16."""
    head = files.as_main_file(name).peek(name, _MARKER_RANGE)
    return re.search(marker, head.replace(b"\0", b"")) is not None


def _is_keras_json(files: ModelFiles, name: str) -> bool:
    """An architecture, or a TF.js layers model. The marker spares a graph model from being parsed twice."""
    if not has_marker(files, name, rb'class_name\\?"|"layers-model"|"model_config"'):
        return False
    with files.open(name, part_of_model=False) as file:
        if file.seek(0, 2) > MOST_CONFIG_BYTES:
            return True  # and its reader refuses it
        file.seek(0)
        try:
            stated = parse_json(file.read())
        except (ValueError, RecursionError):
            return False
    if not isinstance(stated, dict):
        return False
    topology = stated.get("modelTopology", stated)
    is_config = isinstance(topology, dict) and ("model_config" in topology or {"class_name", "config"} <= {*topology})
    return is_config or stated.get("format") == "layers-model"
