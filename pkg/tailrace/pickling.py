"""A model's pickled form: plain values and arrays, under a version. Stored pickles name `restore`, so it stays here."""

from typing import TYPE_CHECKING, Any

from tailrace.errors import ModelFormatError, TailraceError
from tailrace.formats.definitions import ModelDef, Request
from tailrace.formats.files import MemoryFiles
from tailrace.formats.sources import read_request
from tailrace.limits import Limits

if TYPE_CHECKING:
    from tailrace.model import Model

VERSION = 1


def capture(definition: ModelDef, options: dict[str, Any], state: dict[str, Any]) -> tuple[Any, ...]:
    """What `__reduce__` returns."""
    request, checkpoint = definition.request, definition.checkpoint
    if request is None:
        raise TailraceError("only a model that was loaded from files or bytes can be pickled")
    form: dict[str, Any] = {"files": request.files.contents(), "name": request.name, "tags": sorted(request.tags)}
    form["checkpoint"] = None
    if request.checkpoint is not None and checkpoint is not None:
        form["checkpoint"] = (checkpoint.files.contents(), *checkpoint.location[1:])
    return restore, (VERSION, {**form, "options": {**options, "limits": options["limits"]._asdict()}, "state": state})


def restore(version: int, form: dict[str, Any]) -> "Model":
    from tailrace.model import Model

    if version != VERSION:
        raise ModelFormatError(
            f"the pickled model has version {version}, and this tailrace reads {VERSION}: upgrade it"
        )
    location = None
    if form["checkpoint"] is not None:
        from tailrace.formats.checkpoint.locate import Location

        location = Location(MemoryFiles(form["checkpoint"][0]), *form["checkpoint"][1:])
    definition = read_request(Request(MemoryFiles(form["files"]), form["name"], frozenset(form["tags"]), location))
    model = Model(definition, **{**form["options"], "limits": Limits(**form["options"]["limits"])})
    model._runner.restore(form["state"])
    return model
