"""Builds transposes."""

from tailrace.graph.ir import Value
from tailrace.graph.passes.rewriting import Rewrite


def transpose(build: Rewrite, x: Value, order: list[int]) -> Value:
    return build("Transpose", x, build.integers(order))


def inverse(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def to_channels_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]
