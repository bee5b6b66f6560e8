"""A model's pickled form: plain values and arrays, under a version."""

from typing import Any

from tailrace.errors import ModelFormatError, TailraceError
from tailrace.formats.definitions import ModelDef, ModelSource, WeightsFile
from tailrace.formats.files import MemoryFiles
from tailrace.formats.sources import read_request
from tailrace.limits import Limits

VERSION = 1
Plain = dict[str, Any]


def to_form(definition: ModelDef, options: Plain, state: Plain) -> Plain:
    request, checkpoint = definition.request, definition.checkpoint
    if request is None:
        raise TailraceError("only a model that was loaded from files or bytes can be pickled")
    is_named = request.checkpoint is not None
    form = {
        "version": VERSION,
        "files": request.files.contents(),
        "name": request.name,
        "tags": None if request.tags is None else sorted(request.tags),
        "checkpoint": (checkpoint.files.contents(), *checkpoint.location[1:]) if checkpoint and is_named else None,
        "options": {**options, "limits": options["limits"]._asdict()},
        "defined_ops": sorted(request.defined_ops),
        "state": state,
    }
    if isinstance(request.checkpoint, WeightsFile):
        files, name = request.checkpoint
        form["weights"] = (form["files"] if files is request.files else files.contents(), name)
    return form


def from_form(form: Plain) -> tuple[ModelDef, Plain, Plain]:
    """What `to_form` was given."""
    if form["version"] != VERSION:
        raise ModelFormatError(
            f"the pickle has version {form['version']}, and this tailrace reads {VERSION}: upgrade it"
        )
    location: Any = None
    if "weights" in form:
        location = WeightsFile(MemoryFiles(form["weights"][0]), form["weights"][1])
    if form["checkpoint"] is not None:
        from tailrace.formats.checkpoint.locate import Location

        location = Location(MemoryFiles(form["checkpoint"][0]), *form["checkpoint"][1:])
    limits = Limits(**form["options"]["limits"])
    tags = None if form["tags"] is None else frozenset(form["tags"])
    request = ModelSource(MemoryFiles(form["files"]), form["name"], tags, location, limits)
    definition = read_request(request._replace(defined_ops=frozenset(form.get("defined_ops", ()))))
    return definition, {**form["options"], "limits": limits}, form["state"]
