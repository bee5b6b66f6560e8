"""The built-in layers, in a file or a folder for each family. `table` says how one is defined."""

from tailrace.formats.keras.layers import (
    activations,
    applications,
    attention,
    convolution,
    core,
    embedding,
    locally_connected,
    merging,
    noise,
    normalization,
    operations,
    pooling,
    preprocessing,
    recurrent,
    reshaping,
    wrappers,
)

__all__ = [
    "activations",
    "applications",
    "attention",
    "convolution",
    "core",
    "embedding",
    "locally_connected",
    "merging",
    "noise",
    "normalization",
    "operations",
    "pooling",
    "preprocessing",
    "recurrent",
    "reshaping",
    "wrappers",
]
