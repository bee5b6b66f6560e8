"""Runs a step that is written in Python: an op that NumPy serves, or a registered one."""

from tailrace._core.runtime.call_state cimport CallState


# `function` is the step's, or None if it has only a kernel, which has declined.
cdef int run_function(CallState state, function) except -1
