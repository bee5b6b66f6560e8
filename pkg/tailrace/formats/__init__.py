"""Readers: each turns the files of one format into a ModelDef."""

from tailrace.formats.sources import Source, read_model

__all__ = ["Source", "read_model"]
