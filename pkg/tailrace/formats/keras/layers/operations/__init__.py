"""Ops that a model uses as layers, in a file for each family. `names` says how one is defined."""

from tailrace.formats.keras.layers.operations import elementwise, reductions, tensorflow_layers

__all__ = ["elementwise", "reductions", "tensorflow_layers"]
