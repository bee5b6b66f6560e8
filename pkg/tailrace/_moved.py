"""Keeps the module paths of earlier releases valid, for imports and pickles. setup.py does the same for `cimport`."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

MODULES = {
    "_core.allocation": "_core.runtime.allocation",
    "_core.arena": "_core.runtime.arena",
    "_core.boundary": "_core.runtime.boundary",
    "_core.containers": "_core.parts.containers",
    "_core.context": "_core.parts.context",
    "_core.cpu": "_core.runtime.cpu",
    "_core.executor": "_core.runtime.executor",
    "_core.fingerprint": "_core.runtime.fingerprint",
    "_core.hash_table": "_core.parts.hash_table",
    "_core.kernel": "_core.runtime.kernel",
    "_core.ragged": "_core.parts.ragged",
    "_core.recorder": "_core.runtime.recorder",
    "_core.resources": "_core.parts.resources",
    "_core.sequence": "_core.parts.sequence",
    "_core.slice_set": "_core.parts.slice_set",
    "_core.table": "_core.parts.table",
    "_core.tensor": "_core.runtime.tensor",
    "_core.threads": "_core.runtime.threads",
    "_core.watch": "_core.runtime.watch",
    "columns": "feeds.columns",
    "conversion": "feeds.conversion",
    "cores": "runtime.processors",
    "environment": "runtime.environment",
    "forking": "runtime.forking",
    "naming": "errors",
    "ops.philox": "ops.random.philox",
    "ops.table": "ops.definition",
    "pickling": "runtime.pickling",
    "registry": "runtime.registry",
    "runner": "runtime.runner",
    "state": "runtime.state",
}


class _Forwarder:
    """Last among the finders, so it is asked only for modules that do not exist."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        if package != "tailrace" or old not in MODULES:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.removeprefix("tailrace.")
        sys.modules[module.__name__] = import_module(f"tailrace.{MODULES[old]}")


sys.meta_path.append(_Forwarder())
