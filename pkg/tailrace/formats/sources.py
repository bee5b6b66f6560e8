"""Find the model in whatever the caller passed, and hand it to the reader of its format."""

import os
import posixpath
import re
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import NamedTuple, TypeAlias

from tailrace.errors import InvalidArgumentError, ModelFormatError
from tailrace.formats.definitions import ModelDef, ModelSource
from tailrace.formats.files import FolderFiles, MemoryFiles, ModelFiles
from tailrace.formats.foreign import BY_EXTENSION
from tailrace.limits import Limits, checked

Source: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | memoryview | Mapping[str, bytes]"


class Format(NamedTuple):
    title: str
    endings: tuple[str, ...]  # of the main file's name in lower case, with a slash before it
    reader: str  # a module with `read(request) -> ModelDef`, imported when it is needed
    marker: bytes = b""  # a pattern that tells a model from other files with such a name
    takes_checkpoint: bool = False


_SAVED_MODEL = Format("a SavedModel", ("/saved_model.pb", "/saved_model.pbtxt"), "meta_graph", takes_checkpoint=True)
_FROZEN = Format("a frozen graph", (".pb",), "graph_def")
FORMATS = (
    _SAVED_MODEL,
    Format("a .meta graph", (".meta",), "meta_graph", takes_checkpoint=True),
    Format(
        "a Keras model",
        (".h5", ".hdf5", ".keras", "/config.json", "/architecture.json"),
        "keras.model",
        takes_checkpoint=True,
    ),
    Format("a TF.js model", ("/model.json",), "tfjs.model"),
    Format("a TF.js model", (".json",), "tfjs.model", rb'"(modelTopology|weightsManifest)"'),
    Format("a frozen graph", (".pbtxt",), "graph_def", rb"\bnode\s*:?\s*[{<]"),
    _FROZEN,
)
_MARKER_RANGE = 1 << 20
_MAX_DESCENT = 3


def read_model(
    source: Source,
    *,
    tags: Iterable[str] = ("serve",),
    checkpoint: "str | os.PathLike[str] | Mapping[str, bytes] | None" = None,
    limits: Limits | None = None,
    defined_ops: Iterable[str] = (),
) -> ModelDef:
    """Read a model from a file, a folder, the bytes of a GraphDef, or a mapping of file names to bytes."""
    wanted = frozenset([tags] if isinstance(tags, str) else tags)
    return read_request(ModelSource(*_locate(source), wanted, checkpoint, checked(limits), frozenset(defined_ops)))


def read_request(request: ModelSource) -> ModelDef:
    files, name, checkpoint = request.files, request.name, request.checkpoint
    _refuse_by_extension(files, name)
    found = _format_of(name) or _FROZEN
    if checkpoint is not None and not found.takes_checkpoint:
        raise InvalidArgumentError(f"{files.describe(name)} is {found.title}, which takes no `checkpoint`")
    return import_module(f"tailrace.formats.{found.reader}").read(request)._replace(request=request)


def names_model(source: Source) -> bool:
    """Whether there is a model's main file, going by its name alone."""
    try:
        return _format_of(_locate(source)[1]) is not None
    except ModelFormatError:
        return False


def _locate(source: Source) -> tuple[ModelFiles, str]:
    if isinstance(source, bytes | bytearray | memoryview):
        return MemoryFiles({"<bytes>.pb": source}), "<bytes>.pb"
    if isinstance(source, Mapping):
        files = MemoryFiles(source)
        return files, _find_main_file(files)
    if not isinstance(source, str | os.PathLike):
        raise InvalidArgumentError(
            f"a model is a path, GraphDef bytes, or a mapping of file names to bytes, not {type(source).__name__}"
        )
    path = os.fsdecode(source)
    if os.path.isdir(path):
        path = os.path.join(path, _find_main_file(FolderFiles(path)))
    elif not os.path.exists(path):
        raise ModelFormatError(f"{path!r} does not exist{_advice_for_missing(path)}")
    folder, name = os.path.split(path)
    return FolderFiles(folder, name), name


def _advice_for_missing(path: str) -> str:
    if "://" in path:
        return ": tailrace does not use the network, so download the model's files first"
    if os.path.exists(path + ".meta"):
        return f": to load this checkpoint's graph, open {path + '.meta'!r}"
    return ""


def _format_of(name: str) -> Format | None:
    return next((each for each in FORMATS if f"/{name.lower()}".endswith(each.endings)), None)


def _refuse_by_extension(files: ModelFiles, name: str) -> None:
    if kind := BY_EXTENSION.get(posixpath.splitext(name.lower())[1]):
        raise ModelFormatError(f"{files.describe(name)} is {kind}")


def _is_main_file(files: ModelFiles, name: str) -> bool:
    found = _format_of(name)
    if found is None or not found.marker:
        return found is not None
    return re.search(found.marker, files.as_main_file(name).peek(name, _MARKER_RANGE)) is not None


def _find_main_file(files: ModelFiles) -> str:
    """Look in the folder or, as after unpacking an archive, in the only folder that it holds."""
    folder = ""
    for _ in range(_MAX_DESCENT):
        names = [name for name in files.list(folder) if not name.removeprefix(folder).startswith((".", "__MACOSX"))]
        # A SavedModel comes with other .pb files.
        models = [name for name in names if _format_of(name) is _SAVED_MODEL][:1]
        models = (
            models
            or [name for name in names if name.endswith("config.json")]
            or [name for name in names if _is_main_file(files, name)]
        )
        if len(models) == 1:
            return models[0]
        if models:
            listed = ", ".join(models[:8]) + ", ..." * (len(models) > 8)
            raise ModelFormatError(f"{files.describe('')} holds several models ({listed}): pass the one to load")
        for name in names:
            _refuse_by_extension(files, name)
        folders = [name for name in names if name.endswith("/")]
        if len(folders) != 1:
            break
        folder = folders[0]
    raise ModelFormatError(
        f"{files.describe('')} holds no model: expected a TF.js model's .json, a .pb, a .pbtxt or a .meta file"
    )
