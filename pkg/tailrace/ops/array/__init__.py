"""Ops that reshape, slice, move and index elements of any dtype."""
