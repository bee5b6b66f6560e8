"""The compiled modules, built from pyx/. They share one library, which is smaller and loads faster than many."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from tailrace._core import library


class _Importer:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        index = library.index_of(name)
        if index is None:
            return None
        spec = ModuleSpec(name, self, origin=library.__file__, loader_state=index)  # type: ignore[arg-type]
        spec.has_location = True
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return library.create(spec.loader_state, spec)

    def exec_module(self, module: ModuleType) -> None:
        library.execute(module)


sys.meta_path.append(_Importer())
