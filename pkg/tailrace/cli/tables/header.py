"""Which of a file's columns go to which inputs."""

from collections.abc import Sequence
from typing import NamedTuple

from tailrace.cli.tables.blocks import Job
from tailrace.dtypes import TensorSpec
from tailrace.errors import InvalidArgumentError, unknown_name
from tailrace.feeds.columns import Spec
from tailrace.feeds.features import Feature


class Columns(NamedTuple):
    fed: dict[str, tuple[int, Spec | Feature]]  # by their names in the table that the model is given
    kept: dict[str, int]


def _positions(header: Sequence[str], name: str) -> list[int]:
    """Letter case and the spaces around a name matter only where they tell two columns apart."""
    exact = [position for position, cell in enumerate(header) if cell == name]
    return exact or [position for position, cell in enumerate(header) if cell.strip().casefold() == name.casefold()]


def wanted_columns(job: Job, header: Sequence[str]) -> dict[str, Spec | Feature]:
    inputs = job.call.layout
    present = [key for key in inputs.specs if _positions(header, key)]
    wanted: dict[str, Spec | Feature] = dict(inputs.named(present))
    if len(present) < len(inputs.specs) and inputs.parsing and inputs.parsing.key not in present:
        del wanted[inputs.parsing.key]
        wanted.update(inputs.features)
    return wanted


def count_named(job: Job, header: Sequence[str]) -> int:
    return sum(bool(_positions(header, name)) for name in wanted_columns(job, header))


def _only(header: Sequence[str], name: str, origin: str) -> int:
    positions = _positions(header, name)
    if not positions:
        raise unknown_name(origin, "column", name, header)
    if len(positions) > 1:
        raise InvalidArgumentError(f"{origin} has {len(positions)} columns with the name {name!r}")
    return positions[0]


def matrix_spec(job: Job) -> TensorSpec | None:
    """That of a sole input of numbers, which takes all columns if none has its name."""
    specs = list(job.call.inputs.values())
    return specs[0] if len(specs) == 1 and not specs[0].dtype.hasobject else None


def choose_columns(job: Job, header: Sequence[str], origin: str) -> Columns:
    if job.call.target is None or not job.call.inputs:
        raise InvalidArgumentError("a table needs a signature with inputs for its columns")
    kept = {name: _only(header, name, origin) for name in job.keep}
    named = count_named(job, header)
    if not named and (spec := matrix_spec(job)):
        positions = [position for position in range(len(header)) if position not in kept.values()]
        if spec.shape and len(spec.shape) == 2 and spec.shape[1] not in (None, len(positions)):
            raise InvalidArgumentError(
                f"{origin} has no column {next(iter(job.call.inputs))!r}, and its {len(positions)} others do not fit "
                f"that input, which is {spec}: set those aside that are no part of it with --keep"
            )
        cell = TensorSpec(spec.dtype, (None,))
        return Columns({header[at]: (_only(header, header[at], origin), cell) for at in positions}, kept)
    fed = {
        name: (_only(header, name, origin), spec)
        for name, spec in wanted_columns(job, header).items()
        if not named or not isinstance(spec, Feature) or spec.is_required or _positions(header, name)
    }
    return Columns(fed, kept)
