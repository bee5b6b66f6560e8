"""Find a checkpoint's files from its prefix, from any one of them, or from its folder."""

import ntpath
import os
import posixpath
import re
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from tailrace.errors import InvalidArgumentError, ModelFormatError
from tailrace.formats.files import FolderFiles, MemoryFiles, ModelFiles
from tailrace.formats.proto.messages import read_message

CheckpointSource: TypeAlias = "str | os.PathLike[str] | Mapping[str, bytes]"
_V2_ENDING = re.compile(r"\.(index|meta|data-[\d?]{5}-of-[\d?]{5})$", re.IGNORECASE)
_V1_ENDING = re.compile(r"-[\d?]{5}-of-(\d{5}|\?{5})$")
_STATE = "checkpoint"


class Location(NamedTuple):
    files: ModelFiles
    prefix: str
    index_file: str | None  # of V2
    shards: tuple[str, ...] = ()  # of V1


def locate(source: "CheckpointSource | Location") -> Location:
    if isinstance(source, Location):
        return source
    if isinstance(source, Mapping):
        return _in_folder(MemoryFiles(source))
    if not isinstance(source, str | os.PathLike):
        raise InvalidArgumentError(f"a checkpoint is a path, not {type(source).__name__}")
    path = os.fsdecode(source)
    if os.path.isdir(path):
        return _in_folder(FolderFiles(path))
    folder, name = os.path.split(path)
    if not name or "\0" in path or not os.path.isdir(folder or "."):
        raise ModelFormatError(f"{path!r} does not exist")
    files = FolderFiles(folder)
    return _in_folder(files) if name == _STATE and files.exists(name) else _by_name(files, name)


def find(files: ModelFiles, name: str) -> Location | None:
    """`name` is a prefix, a pattern of shards, or one of the files."""
    present = {other.lower(): other for other in files.list(posixpath.dirname(name))}
    for prefix in (name, _V2_ENDING.sub("", name)):
        if index := f"{prefix}.index" if files.exists(f"{prefix}.index") else present.get(f"{prefix}.index".lower()):
            return Location(files, index[: -len(".index")], index)
    prefix = _V1_ENDING.sub("", prefix)
    for other in present.values():
        if (match := _V1_ENDING.search(other)) and other[: match.start()] == prefix and match[1].isdecimal():
            return Location(files, prefix, None, tuple(f"{prefix}-{i:05}-of-{match[1]}" for i in range(int(match[1]))))
    return Location(files, prefix, None, (prefix,)) if files.exists(prefix) else None


def _by_name(files: ModelFiles, name: str) -> Location:
    found = find(files, name)
    if found is None:
        prefix = files.describe(_V2_ENDING.sub("", name))
        raise ModelFormatError(f"there is no checkpoint at {prefix}: {prefix}.index is missing")
    return found._replace(files=files.as_main_file(found.index_file or (*found.shards, name)[0]))


def _in_folder(files: ModelFiles) -> Location:
    if files.exists(_STATE):
        recorded = read_message("CheckpointState", files, _STATE, is_text=True).model_checkpoint_path
        if not ntpath.basename(recorded):
            raise ModelFormatError(f"{files.describe(_STATE)} names no checkpoint")
        # The path is often that of another machine, and then only its last part means anything.
        is_below = not re.search(r"^[/\\]|:|\.\.", recorded) and f"{recorded.partition('/')[0]}/" in files.list()
        return _by_name(files, recorded if is_below else ntpath.basename(recorded))
    names = files.list("variables") if "variables/" in files.list() else files.list()
    indexed = {name for name in names if name.lower().endswith(".index")}
    found = indexed or {_V1_ENDING.sub("", name) for name in names if _V1_ENDING.search(name) or name.endswith(".ckpt")}
    if len(found) != 1:
        listed = f"several checkpoints ({', '.join(sorted(found)[:8])}): pass one" if found else "no checkpoint"
        raise ModelFormatError(f"{files.describe('')} holds {listed}")
    return _by_name(files, found.pop())
