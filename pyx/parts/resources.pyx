"""Finds a resource by its handle, with no lock."""

from libc.stdlib cimport calloc, free

from tailrace._core.runtime.platform cimport tr_exchange, tr_load
from tailrace._core.runtime.tensor cimport RESOURCE, fail

from tailrace.errors import InvalidArgumentError

cdef struct Entry:
    int64_t handle  # 0 while free, and set last
    void* resource

cdef struct Directory:
    Directory* outgrown  # kept, since a call may still be reading it
    int64_t mask
    Entry* entries

cdef int64_t last_handle = 0


cdef class Resource:
    def __cinit__(self):
        global last_handle
        last_handle += 1
        self.handle = last_handle


cdef inline Entry* entry_for(Directory* directory, int64_t handle) noexcept nogil:
    cdef int64_t position = handle & directory.mask
    while tr_load(&directory.entries[position].handle) not in (0, handle):
        position = (position + 1) & directory.mask
    return &directory.entries[position]


cdef void enter(Directory* directory, Resource resource) noexcept:
    cdef Entry* entry = entry_for(directory, resource.handle)
    entry.resource = <void*>resource
    tr_exchange(&entry.handle, resource.handle)


cdef class ResourceManager:
    """Hash tables by name and by handle. A model's own is `model.resources`."""

    def __cinit__(self):
        self.resources, self.tables, self.handles = {}, {}, {}

    def __dealloc__(self):
        cdef Directory* directory
        while self.directory:
            directory = <Directory*>self.directory
            self.directory = <int64_t>directory.outgrown
            free(directory)

    cdef int enrol(self, Resource resource) except -1:
        cdef Directory* directory = <Directory*>self.directory
        cdef Directory* larger
        cdef int64_t size = 16 if directory == NULL else 2 * (directory.mask + 1)
        if directory == NULL or 2 * len(self.resources) > directory.mask:
            larger = <Directory*>calloc(1, sizeof(Directory) + size * sizeof(Entry))
            if larger == NULL:
                raise MemoryError
            larger[0] = Directory(directory, size - 1, <Entry*>(larger + 1))
            for known in self.resources.values():
                enter(larger, known)
            tr_exchange(&self.directory, <int64_t>larger)
        self.resources[resource.handle] = resource
        enter(<Directory*>self.directory, resource)
        return 0

    cdef void* find(self, const Tensor* handle, int kind) except NULL nogil:
        cdef Directory* directory = <Directory*>tr_load(&self.directory)
        cdef int64_t number = (<int64_t*>handle.data)[0] if handle.dtype == RESOURCE and handle.size == 1 else 0
        cdef Entry* entry = entry_for(directory, number) if number and directory != NULL else NULL
        if entry == NULL or tr_load(&entry.handle) != number or (<Resource>entry.resource).kind != kind:
            fail("the input is not the handle of a table" if kind == TABLE else "the input is not a variable")
        return entry.resource

    def add_hash_table(self, name, table):
        if not isinstance(table, Resource) or (<Resource>table).kind != TABLE:
            raise InvalidArgumentError(f"the table {name!r} must be a HashTable, but is {type(table).__name__}")
        self.enrol(table)
        self.tables[table.handle], self.handles[name] = table, table.handle

    def get_hash_table_handle_by_name(self, name):
        return self.handles.get(name)

    def get_hash_table_by_id(self, handle):
        """`handle` may also be the tensor that a registered op gets."""
        if getattr(handle, "size", None) == 1:
            handle = handle.view("int64").item() if handle.dtype.names else handle.item()
        return self.tables.get(handle)

    @property
    def hash_tables(self):
        """{name: HashTable}"""
        return {name: self.tables[handle] for name, handle in self.handles.items()}

    def dispose(self):
        """Free the tables and forget them. Using one afterwards raises a TailraceError."""
        tables, self.tables, self.handles = self.tables, {}, {}
        for table in tables.values():
            table.dispose()
