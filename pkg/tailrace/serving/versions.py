"""The versions of one model: which to serve, loading them, and what became of each.

Requests read `_served` and `_states` without a lock, so those are replaced and never changed. A version that is
dropped is freed when its last request ends.
"""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from tailrace.errors import InvalidArgumentError, ModelFormatError, TailraceError, printable
from tailrace.model import Model, load
from tailrace.serving.servable import Servable
from tailrace.serving.settings import Versions
from tailrace.serving.status import Code, RefusalError, as_refusal
from tailrace.serving.warmup import warm_up

LOG = logging.getLogger("tailrace.serving")
_MOST_ENDED = 32  # that the status goes on listing


class VersionStatus(NamedTuple):
    version: int
    state: str  # LOADING, AVAILABLE or END
    code: Code = Code.OK
    message: str = ""


def _numbered_folders(base: str) -> dict[int, str]:
    with os.scandir(base) as entries:
        numbered = [entry for entry in entries if entry.name.isascii() and entry.name.isdigit() and entry.is_dir()]
    return {int(entry.name): entry.path for entry in numbered if int(entry.name) < 2**63}


def _listing(folder: str) -> frozenset[tuple[str, int, int]]:
    """It changes for as long as the folder is being copied."""
    files = set()
    for parent, _, names in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            with suppress(OSError):
                about = os.stat(path)
                files.add((path, about.st_size, about.st_ctime_ns))
    return frozenset(files)


def _has_versions(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike) or not os.path.isdir(source):
        return False
    return not os.listdir(source) or bool(_numbered_folders(os.fspath(source)))


class ServedModel:
    def __init__(self, name: str, source: Any, load_options: Mapping[str, Any], timeout: float) -> None:
        self.name, self._load_options, self._timeout = name, load_options, timeout
        self._policy = source if isinstance(source, Versions) else Versions(source)
        self._served: dict[int, Servable] = {}
        self._states: dict[int, VersionStatus] = {}
        self._seen: dict[int, Any] = {}  # the listings of the last look
        self._broken: dict[int, Any] = {}  # and those with which a version failed
        self.has_versions = _has_versions(self._policy.folder)
        if not self.has_versions:
            self._publish({1: self._load(1, self._policy.folder)})
            return
        self.refresh(waits=False)
        if self._states and not self._served:
            raise ModelFormatError(f"no version of {name!r} can be served: {self._states[max(self._states)].message}")
        if not self._served:
            LOG.warning("%r has no version to serve yet", name)

    def find(self, version: int | None, label: str | None) -> Servable:
        served, version = self._served, self._number(version, label)
        found = served.get(max(served, default=0) if version is None else version)
        if found is None:
            raise not_found(self.name, version)
        return found

    def _number(self, version: int | None, label: str | None) -> int | None:
        if label is not None and label not in self._policy.labels:
            raise RefusalError(Code.INVALID_ARGUMENT, f"Unrecognized servable version label: {label}")
        return version if label is None else self._policy.labels[label]

    def status(self, version: int | None = None, label: str | None = None) -> list[VersionStatus]:
        states, version = self._states, self._number(version, label)
        if version is None:
            return sorted(states.values(), reverse=True)
        if version not in states:
            raise RefusalError(Code.NOT_FOUND, f"Could not find version {version} of model {self.name}")
        return [states[version]]

    def refresh(self, waits: bool = True) -> None:
        """Serve the newest versions that load. If it `waits`, a folder must first stay the same for two looks."""
        folders, (_, latest, only, _) = _numbered_folders(os.fspath(self._policy.folder)), self._policy
        earlier, self._seen = self._seen, {}
        chosen: dict[int, Servable] = {}
        for version in sorted(folders if only is None else folders.keys() & set(only), reverse=True):
            if only is None and len(chosen) == latest:
                break
            if version in self._served:
                chosen[version] = self._served[version]
                continue
            listing = self._seen[version] = _listing(folders[version])
            if self._broken.get(version) == listing or (waits and earlier.get(version) != listing):
                continue
            if (servable := self._try_load(version, folders[version], listing)) is not None:
                chosen[version] = servable
        self._broken = {version: listing for version, listing in self._broken.items() if version in folders}
        if chosen:
            self._publish(chosen)

    def _try_load(self, version: int, folder: str, listing: Any) -> Servable | None:
        self._set_state(VersionStatus(version, "LOADING"))
        try:
            servable = self._load(version, folder)
            if _listing(folder) != listing:
                raise ModelFormatError(f"{folder} changed while it was read")
            return servable
        except Exception as error:
            refusal, is_bug = as_refusal(error, Code.DATA_LOSS), not isinstance(error, TailraceError | OSError)
            LOG.error(
                "%r version %d cannot be served: %s", self.name, version, printable(str(refusal)), exc_info=is_bug
            )
            self._broken[version] = listing
            self._set_state(VersionStatus(version, "END", refusal.code, str(refusal)))
            return None

    def _load(self, version: int, source: Any) -> Servable:
        model = source if isinstance(source, Model) else load(source, **self._load_options)
        servable = Servable(self.name, version, model)
        servable.prepare()
        if isinstance(source, str | os.PathLike):
            warm_up(servable, os.fspath(source), self._timeout)
        return servable

    def _publish(self, chosen: dict[int, Servable]) -> None:
        earlier, self._served = self._served, chosen
        for version in chosen.keys() - earlier.keys():
            self._set_state(VersionStatus(version, "AVAILABLE"))
            LOG.info("%r version %d is served", self.name, version)
        for version in earlier.keys() - chosen.keys():
            self._set_state(VersionStatus(version, "END"))
            LOG.info("%r version %d is no longer served", self.name, version)

    def _set_state(self, status: VersionStatus) -> None:
        states = {**self._states, status.version: status}
        for version in sorted(number for number, each in states.items() if each.state == "END")[:-_MOST_ENDED]:
            del states[version]
        self._states = states


def not_found(name: str, version: int | None) -> RefusalError:
    wanted = f"Latest({name})" if version is None else f"Specific({name}, {version})"
    return RefusalError(Code.NOT_FOUND, f"Servable not found for request: {wanted}")


def check_name(name: Any) -> str:
    if not isinstance(name, str) or not name or "/" in name or ":" in name:
        raise InvalidArgumentError(f"a model's name must be text without / and :, but is {name!r}")
    return name
