"""Builds a graph of nodes, for the formats whose files hold none."""

from tailrace.formats.builder.nodes import NodeBuilder, Tensor, UnknownRankError

__all__ = ["NodeBuilder", "Tensor", "UnknownRankError"]
