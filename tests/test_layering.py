"""Imports go one way: a part may import only those that are listed before it."""

import ast
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "pkg" / "tailrace"
ORDER = """
    errors naming extras dtypes limits forking cores conversion columns registry profiling
    formats state environment ops graph
    runner signature pickling model distributed __init__
    cli __main__ _pyinstaller
"""


def part_of(names):
    return names[0].removesuffix(".py") if names else "__init__"


def imports(tree):
    """Those for the type checker alone do not count."""
    for item in ast.iter_child_nodes(tree):
        if isinstance(item, ast.ImportFrom):
            assert item.level == 0
            yield item.module
        elif isinstance(item, ast.Import):
            yield from (alias.name for alias in item.names)
        elif not (isinstance(item, ast.If) and ast.unparse(item.test) == "TYPE_CHECKING"):
            yield from imports(item)


@pytest.mark.parametrize(
    "part", sorted({part_of(path.relative_to(PACKAGE).parts) for path in PACKAGE.rglob("*.py")} - {"_core"})
)
def test_a_part_imports_only_earlier_ones(part):
    order = ORDER.split()
    allowed = {"_core", *order[: order.index(part) + 1]}
    for path in [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]:
        modules = [module.split(".") for module in imports(ast.parse(path.read_text("utf-8")))]
        assert {part_of(names[1:]) for names in modules if names[0] == "tailrace"} <= allowed, path


def test_the_core_imports_only_the_first_parts():
    order = ORDER.split()
    for path in (PACKAGE.parents[1] / "pyx").rglob("*.pyx"):
        used = set(re.findall(r"^\s*(?:from|import) tailrace\.(\w+)", path.read_text("utf-8"), re.MULTILINE))
        assert used <= {"_core", *order[: order.index("formats")]}, path
