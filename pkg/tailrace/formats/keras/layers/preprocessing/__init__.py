"""The preprocessing layers, in a file for each kind of data."""

from tailrace.formats.keras.layers.preprocessing import numbers

__all__ = ["numbers"]
