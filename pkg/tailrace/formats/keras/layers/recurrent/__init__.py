"""Recurrent layers: `cells` has what one step computes, `steps` the loop, and `sequences` the layers."""

from tailrace.formats.keras.layers.recurrent import sequences

__all__ = ["sequences"]
