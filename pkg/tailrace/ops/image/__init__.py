"""Decoding, colour, resizing and boxes."""
