"""A call's way in and out: callers' values to slots, and slots to results."""

from tailrace._core.runtime.call_state cimport CallState


cdef int load_feeds(CallState state, list feeds, values) except -1
# `fetches` holds (name, slot). `out` is None, or holds None or an array to fill for each of them.
cdef list collect_results(CallState state, list fetches, list out)
