"""The preprocessing layers, in a file for each kind of data."""

from tailrace.formats.keras.layers.preprocessing import (
    audio,
    augmentation,
    categories,
    contrast,
    images,
    lookups,
    numbers,
    pipeline,
    text,
)

__all__ = ["audio", "augmentation", "categories", "contrast", "images", "lookups", "numbers", "pipeline", "text"]
