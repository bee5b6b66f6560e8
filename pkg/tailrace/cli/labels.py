"""The best classes of a model's scores, by name."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import PurePosixPath

import numpy as np

from tailrace.cli.inputs import ending
from tailrace.cli.text import decode_text, read_text, split_lines
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError, ModelFormatError, printable
from tailrace.formats.files import ModelFiles
from tailrace.model import Model
from tailrace.serving.codec import parse_json


def _without_numbers(lines: list[str]) -> list[str]:
    """Lines such as "0 cat" lose their numbers, if all of them count up from 0."""
    parts = [line.split(None, 1) for line in lines]
    is_numbered = all(len(part) == 2 and part[0] == str(number) for number, part in enumerate(parts))
    return [part[1] for part in parts] if is_numbered else lines


def _places(files: ModelFiles, model_name: str, path: str) -> Iterator[tuple[ModelFiles, str]]:
    """From the model's own folder outwards, through the archives that hold it."""
    for folder in PurePosixPath(model_name).parents:
        yield files, str(folder / path)
    if files.enclosing is not None:
        yield from _places(*files.enclosing, path)


def _text_of(path: str, model: Model) -> str:
    """A file that is not on disk may be among the model's own, as in an archive."""
    request = model._runner.model.request
    if request is not None and path != "-" and not os.path.exists(path):
        with suppress(ModelFormatError):  # a path that leads out of the model's folder
            for files, name in _places(request.files, request.name, path):
                if files.exists(name):
                    data = files.read(name)
                    files.release()
                    return decode_text(data, files.describe(name))
    return read_text(path)


def read_labels(path: str, model: Model) -> list[str]:
    """One on each line, or in JSON a list or an object by class number."""
    text = _text_of(path, model)
    if ending(path) != ".json":
        return _without_numbers([line.strip() for line in split_lines(text, path)])
    labels = parse_json(text, path)
    if isinstance(labels, dict) and labels.keys() == {str(number) for number in range(len(labels))}:
        labels = [labels[str(number)] for number in range(len(labels))]
    if not isinstance(labels, list):
        raise InvalidArgumentError(f'{path} must be a list of labels, or an object with the keys "0", "1" and so on')
    return [str(label[-1] if isinstance(label, list) and label else label) for label in labels]


def top_classes(results: Mapping[str, Array], labels: list[str] | None, top: int) -> dict[str, Array]:
    widths = {name: array.shape[-1] for name, array in results.items() if array.ndim and array.dtype.kind in "fiu"}
    fitting = [name for name, width in widths.items() if labels is None or width == len(labels)]
    fitting = [name for name in fitting if results[name].dtype.kind == "f"] or fitting
    if not fitting:
        raise InvalidArgumentError(f"there are {len(labels or ())} labels, but the outputs have these widths: {widths}")
    if len(fitting) > 1:
        raise InvalidArgumentError(f"any of {fitting} could hold the scores: pick one with --output")
    scores = results[fitting[0]]
    best = np.argsort(-scores.astype(float), axis=-1, kind="stable")[..., :top]
    names = np.array([str(label).encode(errors="replace") for label in labels or range(scores.shape[-1])], object)
    return {"classes": names[best], "scores": np.take_along_axis(scores, best, -1)}


def describe_classes(top: Mapping[str, Array]) -> Iterator[str]:
    rows = list(np.ndindex(top["scores"].shape[:-1]))
    for row in rows:
        if len(rows) > 1:
            yield f"{list(row)}"
        for label, score in zip(top["classes"][row], top["scores"][row]):
            yield f"{score:10.4f}  {printable(label.decode())}"
