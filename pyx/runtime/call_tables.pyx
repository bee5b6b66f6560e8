"""A handle is a plain number, which any kernel may copy. So an anonymous table is freed by a search for its handle:
now and then in the call's slots and the model's variables, and in the variables alone when the call ends.
"""

cimport cython

from tailrace._core.parts.sequence cimport Sequence
from tailrace._core.runtime.tensor cimport DEAD, RESOURCE, VARIANT


cdef int find_handles(const Tensor* tensors, int64_t count, set found) except -1:
    cdef const Sequence* sequence
    cdef int64_t i, j
    for i in range(count):
        if tensors[i].dtype == RESOURCE:
            for j in range(tensors[i].size):
                found.add((<int64_t*>tensors[i].data)[j])
        elif tensors[i].dtype == VARIANT:
            for j in range(tensors[i].size):
                sequence = (<Sequence**>tensors[i].data)[j]
                if sequence != NULL and sequence.dtype in (DEAD, RESOURCE, VARIANT):
                    find_handles(sequence.items, sequence.size, found)
    return 0


@cython.final
cdef class CallTables:
    def __cinit__(self, owner):
        self.owner = owner
        self.resources = owner.resources

    cdef void start(self) noexcept:
        self.overlay = self.resources.overlay
        self.allowance = 1

    cdef void* get(self, int64_t handle) noexcept nogil:
        cdef void* found = NULL
        if self.made is not None:
            found = self.made.get(handle)
        if found == NULL and self.overlay is not None:
            found = self.overlay.get(handle)
        return found

    cdef int add(self, Resource table) except -1:
        if self.made is None:
            self.made = HandleMap()
        self.made.bind(table.handle, table)
        self.resources.anonymous[table.handle] = table
        self.allowance -= 1
        return 0

    cdef int sweep(self, const Tensor* slots, int count) except -1 with gil:
        """Between two steps. The next is due when the tables have doubled, so the time is linear in their number."""
        held = self.owner.stored_handles() or set()
        find_handles(slots, count, held)
        kept = {handle: table for handle, table in self.made.resources.items() if handle in held}
        self.made = HandleMap.of(kept)
        self.allowance = len(kept)
        return 0

    cdef int finish(self) except -1:
        made = self.made
        self.made = None
        self.overlay = None
        if made is not None:
            self.owner.keep_stored(made.resources)
        return 0
