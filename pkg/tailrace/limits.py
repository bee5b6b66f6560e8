"""Bounds on what a model may take from its host."""

from typing import NamedTuple

from tailrace.errors import InvalidArgumentError


class Limits(NamedTuple):
    """Past any of these comes a LimitError."""

    max_bytes: int = 16 << 30  # each of: one call's tensors, all variables, all weights as kept, and any one array
    max_nodes: int = 2_000_000  # in one plan, with its functions inlined
    max_depth: int = 64  # of loops, branches and function calls inside each other
    max_seconds: float | None = None  # of one call with its waiting and planning, and of each run that loading needs


def checked(limits: Limits | None) -> Limits:
    limits = Limits() if limits is None else limits
    if not isinstance(limits, Limits):
        raise InvalidArgumentError(f"limits must be a tailrace.Limits, but is {type(limits).__name__}")
    for name, bound in limits._asdict().items():
        if not (isinstance(bound, int | float) and bound > 0) and (name, bound) != ("max_seconds", None):
            raise InvalidArgumentError(f"{name} must be a positive number, but is {bound!r}")
    return Limits(*(int(min(bound, 1 << 62)) for bound in limits[:3]), limits.max_seconds)  # type: ignore[call-arg]
