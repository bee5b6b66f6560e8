"""Bounds on what a model may take from its host."""

from typing import NamedTuple


class Limits(NamedTuple):
    """Past any of these comes a LimitError."""

    max_bytes: int = 16 << 30  # of the tensors that one call holds at a time
    max_nodes: int = 2_000_000  # in one plan, with its functions inlined
    max_depth: int = 64  # of loops, branches and function calls inside each other
    max_seconds: float | None = None  # of one call, and of each run that loading needs
