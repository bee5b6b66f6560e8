"""Imports go one way: a part may import only those that are listed before it."""

import ast
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "pkg" / "tailrace"
# A module belongs to the longest of these names that starts its own.
ORDER = """
    _moved errors extras dtypes limits runtime.forking runtime.processors feeds runtime.native runtime.registry
    profiling _core
    formats.files formats.definitions formats runtime ops formats.builder formats.keras graph
    runtime.plans runtime.runner runtime.pickling signature objects function_signature model distributed serving
    __init__ cli __main__ _pyinstaller
""".split()  # noqa: SIM905


def rank_of(module):
    parts = [part for part in ORDER if f"{module}.".startswith(f"{part}.")]
    return ORDER.index(max(parts, key=len))


def imports(path):
    """Those for the type checker count too."""
    for item in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(item, ast.ImportFrom):
            assert item.level == 0
            yield from (f"{item.module}.{alias.name}" for alias in item.names)
        elif isinstance(item, ast.Import):
            yield from (alias.name for alias in item.names)


@pytest.mark.parametrize("part", ORDER)
def test_a_part_imports_only_earlier_ones(part):
    for path in PACKAGE.rglob("*.py"):
        if rank_of(".".join(path.relative_to(PACKAGE).with_suffix("").parts)) != ORDER.index(part):
            continue
        for module in imports(path):
            package, _, name = module.partition(".")
            if package == "tailrace" and not name.startswith("_core"):
                is_exported = "." not in name and name not in ORDER
                assert rank_of("__init__" if is_exported else name) <= ORDER.index(part), (path, module)


def test_the_core_imports_only_the_first_parts():
    for path in (PACKAGE.parents[1] / "pyx").rglob("*.pyx"):
        for module in re.findall(r"^\s*(?:from|import) tailrace\.([\w.]+)", path.read_text("utf-8"), re.MULTILINE):
            assert rank_of(module) <= ORDER.index("_core"), (path, module)
