"""Builds a graph of nodes, for the formats whose files hold none."""

from tailrace.formats.builder.nodes import NodeBuilder, Tensor

__all__ = ["NodeBuilder", "Tensor"]
