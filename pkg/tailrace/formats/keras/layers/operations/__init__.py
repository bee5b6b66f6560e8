"""Ops that a model uses as layers, in a file for each family. `names` says how one is defined."""

from tailrace.formats.keras.layers.operations import (
    colours,
    complex_numbers,
    detection,
    elementwise,
    filling,
    images,
    indexing,
    layout,
    linear_algebra,
    networks,
    reductions,
    signals,
    sorting,
    spatial,
    strings,
    tensorflow_layers,
)

__all__ = [
    "colours",
    "complex_numbers",
    "detection",
    "elementwise",
    "filling",
    "images",
    "indexing",
    "layout",
    "linear_algebra",
    "networks",
    "reductions",
    "signals",
    "sorting",
    "spatial",
    "strings",
    "tensorflow_layers",
]
