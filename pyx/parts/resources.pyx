"""Finds a resource by its handle, with no lock."""

from libc.stdlib cimport calloc, free

from tailrace._core.runtime.platform cimport tr_exchange, tr_load
from tailrace._core.runtime.tensor cimport fail

from weakref import WeakValueDictionary

from tailrace.dtypes import dtype_name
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


cdef void enter(Directory* directory, int64_t handle, Resource resource) noexcept:
    cdef Entry* entry = entry_for(directory, handle)
    entry.resource = <void*>resource
    tr_exchange(&entry.handle, handle)


cdef class HandleMap:
    """Any thread may read it without the GIL, while one that has the GIL adds to it."""

    def __cinit__(self):
        self.resources = {}

    def __dealloc__(self):
        cdef Directory* directory
        while self.directory:
            directory = <Directory*>self.directory
            self.directory = <int64_t>directory.outgrown
            free(directory)

    @staticmethod
    cdef HandleMap of(dict resources):
        cdef HandleMap made = HandleMap()
        for handle, resource in resources.items():
            made.bind(handle, resource)
        return made

    cdef int bind(self, int64_t handle, Resource resource) except -1:
        cdef Directory* directory = <Directory*>self.directory
        cdef Directory* larger
        cdef int64_t size = 16 if directory == NULL else 2 * (directory.mask + 1)
        if directory == NULL or 2 * len(self.resources) > directory.mask:
            larger = <Directory*>calloc(1, sizeof(Directory) + size * sizeof(Entry))
            if larger == NULL:
                raise MemoryError
            larger[0] = Directory(directory, size - 1, <Entry*>(larger + 1))
            for number, known in self.resources.items():
                enter(larger, number, known)
            tr_exchange(&self.directory, <int64_t>larger)
        self.resources[handle] = resource
        enter(<Directory*>self.directory, handle, resource)
        return 0

    cdef void* get(self, int64_t handle) noexcept nogil:
        cdef Directory* directory = <Directory*>tr_load(&self.directory)
        if directory == NULL or handle == 0:
            return NULL
        cdef Entry* entry = entry_for(directory, handle)
        return entry.resource if tr_load(&entry.handle) == handle else NULL


cdef str kind_of(table):
    shape = f" of shape {list(table.value_shape)}" if table.value_shape else ""
    return f"{dtype_name(table.key_dtype)} to {dtype_name(table.value_dtype)}{shape}"


cdef int check_replacement(name, own, table) except -1:
    same_dtypes = own.key_dtype == table.key_dtype and own.value_dtype == table.value_dtype
    if not same_dtypes or table.value_shape not in (None, own.value_shape):
        raise InvalidArgumentError(f"the graph's table {name!r} maps {kind_of(own)}, but this one {kind_of(table)}")
    return 0


cdef class ResourceManager(HandleMap):
    """Hash tables by name and by handle. A model's own is `model.resources`."""

    def __cinit__(self):
        self.tables = {}
        self.handles = {}
        self.declared = {}
        self.replacements = {}
        self.stored = {}
        self.anonymous = WeakValueDictionary()

    cdef int enrol(self, Resource resource) except -1:
        return self.bind(resource.handle, resource)

    cdef void* find(self, const Tensor* handle, int kind) except NULL nogil:
        cdef void* found = self.get(handle_in(handle))
        if found == NULL or (<Resource>found).kind != kind:
            fail("the input is not the handle of a table" if kind == TABLE else "the input is not a variable")
        return found

    cdef int renew_overlay(self) except -1:
        bound = dict(self.stored)
        for table in self.replacements.values():
            bound[table.handle] = table
        for name, table in self.replacements.items():
            for own in self.declared[name]:
                bound[own.handle] = table
        self.overlay = HandleMap.of(bound) if bound else None
        return 0

    def add_hash_table(self, name, table):
        """With the name of one of the graph's tables, it takes that table's place from the next call on."""
        if not isinstance(table, Resource) or (<Resource>table).kind != TABLE:
            raise InvalidArgumentError(f"the table {name!r} must be a HashTable, but is {type(table).__name__}")
        if name in self.declared:
            for own in self.declared[name]:
                check_replacement(name, own, table)
            if table in self.declared[name]:
                self.replacements.pop(name, None)
            else:
                self.replacements[name] = table
            self.renew_overlay()
        else:
            self.enrol(table)
            self.tables[table.handle] = table
        self.handles[name] = table.handle

    def _declare(self, name, table):
        """Add one of the graph's tables. The host may have given its replacement before any plan needed it."""
        given = self._given(name)
        if given is not None:
            check_replacement(name, table, given)
        self.enrol(table)
        self.tables[table.handle] = table
        self.declared.setdefault(name, []).append(table)
        if given is None:
            self.handles[name] = table.handle
        else:
            self.replacements[name] = given
            self.renew_overlay()

    def _given(self, name):
        """The table that the host has added under this name, or None."""
        if name in self.declared:
            return self.replacements.get(name)
        return self.tables.get(self.handles.get(name))

    def _store(self, dict tables):
        """Keep these anonymous tables, by handle, in place of those that were kept."""
        self.stored = tables
        self.renew_overlay()

    def get_hash_table_handle_by_name(self, name):
        return self.handles.get(name)

    def get_hash_table_by_id(self, handle):
        """`handle` may also be the tensor that a registered op gets."""
        if getattr(handle, "size", None) == 1:
            handle = handle.view("int64").item() if handle.dtype.names else handle.item()
        if self.overlay is not None and handle in self.overlay.resources:
            return self.overlay.resources[handle]
        return self.tables.get(handle) or self.anonymous.get(handle)

    @property
    def hash_tables(self):
        """{name: HashTable}"""
        return {name: self.tables.get(handle) for name, handle in self.handles.items()} | self.replacements

    def dispose(self):
        """Free the tables and forget them. Using one afterwards raises a TailraceError."""
        tables = [*self.tables.values(), *self.replacements.values(), *self.stored.values()]
        self.tables = {}
        self.handles = {}
        self.declared = {}
        self.replacements = {}
        self._store({})
        for table in tables:
            table.dispose()
