"""Runs a plan's steps."""

cdef enum:
    JUMP = 2  # a kernel that returns JUMP + i goes on at its step's target i
