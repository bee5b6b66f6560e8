"""The best classes of a model's scores, by name."""

from collections.abc import Iterator, Mapping

import numpy as np

from tailrace.cli.inputs import ending
from tailrace.cli.text import read_json, read_lines
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError, printable


def read_labels(path: str) -> list[str]:
    """One on each line, or in JSON a list or an object by class number."""
    if ending(path) != ".json":
        return [line.strip() for line in read_lines(path)]
    labels = read_json(path)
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
