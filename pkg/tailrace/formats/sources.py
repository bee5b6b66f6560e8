"""Find the model in whatever the caller passed, and hand it to the reader of its format."""

import os
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any, TypeAlias

from tailrace.errors import InvalidArgumentError, ModelFormatError
from tailrace.formats.definitions import ModelDef, ModelSource, WeightsFile
from tailrace.formats.files import FolderFiles, MemoryFiles, ModelFiles
from tailrace.formats.foreign import TEXT_ENDINGS, refuse_by_extension
from tailrace.formats.recognition import ARCHIVE, KERAS, format_by_name, format_of
from tailrace.formats.search import find_model, find_weights
from tailrace.limits import Limits, checked

Source: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | memoryview | Mapping[str, bytes]"
_BYTES = "<bytes>"
_MOST_NESTED_ARCHIVES = 3


def read_model(
    source: Source,
    *,
    tags: Iterable[str] | None = None,
    checkpoint: "Source | None" = None,
    limits: Limits | None = None,
    defined_ops: Iterable[str] = (),
) -> ModelDef:
    """Read a model from a file, a folder, a file's bytes, or a mapping of file names to bytes."""
    limits = checked(limits)
    files, name = _open(source, "a model")
    weights = None
    for _ in range(_MOST_NESTED_ARCHIVES + 1):
        if name is None:
            name, weights = find_model(files)
            if isinstance(files, FolderFiles):  # the model's folder is that of its main file
                weights = weights and os.path.basename(weights)
                files, name = _file(files.describe(name))
        refuse_by_extension(files, name)
        if format_of(files, name) is not ARCHIVE:
            break
        files, name = _unpack(files, name, limits)
    else:
        raise ModelFormatError(f"{files.describe('')} is within too many archives: unpack it")
    wanted = None if tags is None else frozenset([tags] if isinstance(tags, str) else tags)
    request = ModelSource(files, name, wanted, checkpoint, limits, frozenset(defined_ops))
    if checkpoint is None and weights is not None:
        request = request._replace(checkpoint=_weights_file(files, weights, limits))
    return read_request(request)


def read_request(request: ModelSource) -> ModelDef:
    files, name, checkpoint, limits = request.files, request.name, request.checkpoint, request.limits
    found = format_of(files, name)
    if found.reader == KERAS.reader and not isinstance(checkpoint, WeightsFile | None):
        request = request._replace(checkpoint=_weights_file(*_open(checkpoint, "`checkpoint`"), limits))
    definition: ModelDef = import_module(f"tailrace.formats.{found.reader}").read(request)
    # Only now, since a damaged file may have been taken for another format, and its reader names the damage.
    if checkpoint is not None and not found.takes_checkpoint:
        raise InvalidArgumentError(f"{files.describe(name)} is {found.title}, which takes no `checkpoint`")
    return definition._replace(request=request)


def names_model(source: Source) -> bool:
    """Whether there is a model's main file, going by its name alone."""
    try:
        files, name = _open(source, "a model")
        return format_by_name(name or find_model(files)[0]) is not None
    except ModelFormatError:
        return False


def _open(source: Any, subject: str) -> tuple[ModelFiles, str | None]:
    """The files, and the name of the one that is meant unless it is a folder."""
    if isinstance(source, bytes | bytearray | memoryview):
        return MemoryFiles({_BYTES: source}), _BYTES
    if isinstance(source, Mapping):
        return MemoryFiles(source), None
    if not isinstance(source, str | os.PathLike):
        raise InvalidArgumentError(
            f"{subject} is a path, a file's bytes, or a mapping of file names to bytes, not {type(source).__name__}"
        )
    path = os.fsdecode(source)
    if os.path.isdir(path):
        return FolderFiles(path), None
    if not os.path.exists(path):
        raise ModelFormatError(f"{path!r} does not exist{_advice_for_missing(path)}")
    return _file(path)


def _file(path: str) -> tuple[ModelFiles, str]:
    folder, name = os.path.split(path)
    return FolderFiles(folder, name), name


def _advice_for_missing(path: str) -> str:
    if "://" in path:
        return ": tailrace does not use the network, so download the model's files first"
    if os.path.exists(path + ".meta"):
        return f": to load this checkpoint's graph, open {path + '.meta'!r}"
    if os.path.exists(path + ".index"):
        return ": it is the prefix of a TensorFlow checkpoint, which is neither a model nor Keras's .h5 weights"
    return ""


def _unpack(files: ModelFiles, name: str, limits: Limits) -> tuple[ModelFiles, str | None]:
    """As `_open`. A lone file, as that of a gzip, is the one that is meant whatever its name."""
    from tailrace.formats.archives import ArchiveFiles

    inner = ArchiveFiles(files, name, limits.max_bytes)
    names = inner.list()
    is_lone = len(names) == 1 and (names[0].endswith(TEXT_ENDINGS) or not names[0].endswith(("/", ".txt")))
    return inner, names[0] if is_lone else None


def _weights_file(files: ModelFiles, name: str | None, limits: Limits) -> WeightsFile:
    for _ in range(_MOST_NESTED_ARCHIVES + 1):
        if name is None:
            name = find_weights(files)
            files = files.as_main_file(name)
        if format_of(files, name) is not ARCHIVE:
            return WeightsFile(files, name)
        files, name = _unpack(files, name, limits)
    raise ModelFormatError(f"{files.describe('')} is within too many archives: unpack it")
