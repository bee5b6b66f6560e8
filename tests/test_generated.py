"""The files that follow from the source say what it says."""

import ast

import generate
import pytest
from stubs import stub_of


def test_the_generated_files_are_current():
    files = generate.generated_files()
    assert [path.name for path, text in files.items() if path.read_text("utf-8") != text] == [], "run `make generate`"


def members(stub):
    """{(class, name): the names of its parameters}. A property counts as an attribute."""
    found = {}
    tree = ast.parse(stub)
    for owner in [tree, *(item for item in tree.body if isinstance(item, ast.ClassDef))]:
        for item in owner.body:
            if isinstance(item, ast.FunctionDef) and not item.decorator_list:
                parameters = [each.arg for each in (*item.args.args, *item.args.kwonlyargs)]
                found[getattr(owner, "name", ""), item.name] = parameters
            elif isinstance(item, ast.FunctionDef):
                found[getattr(owner, "name", ""), item.name] = None
            elif isinstance(item, ast.AnnAssign) and owner is not tree:
                found[owner.name, item.target.id] = None
    return {key: value for key, value in found.items() if key[1] == "__init__" or not key[1].startswith("_")}


@pytest.mark.parametrize("source", sorted((generate.ROOT / "pyx" / "parts").glob("*.pyx")), ids=lambda path: path.stem)
def test_a_written_stub_has_the_members_of_its_module(source):
    written, actual = members(generate.stub_path(source).read_text("utf-8")), members(stub_of(source))
    owners = {"", *({owner for owner, _ in written} & {owner for owner, _ in actual})}
    assert {key: written[key] for key in written if key[0] in owners} == {
        key: actual[key] for key in actual if key[0] in owners
    }
