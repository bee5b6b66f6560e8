"""Linear probing over slots that hold a key's whole hash. An integer's hash is a bijection, and stands for it."""

from libc.stdint cimport int32_t
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcmp, memcpy, memset

from tailrace._core.parts.hashing cimport hash_integer, hash_text, secret_init
from tailrace._core.parts.rwlock cimport start_reading, start_writing, stop_reading, stop_writing
from tailrace._core.runtime.pacing cimport pace
from tailrace._core.runtime.platform cimport tr_prefetch, tr_want_huge_pages
from tailrace._core.runtime.tensor cimport (
    INT32,
    STRING,
    Span,
    append_dim,
    byte_size,
    checked_product,
    copy_shape,
    dims_product,
    fail,
    item_size,
    same_shape,
    tensor_allocate,
    tensor_seal,
)
from tailrace._core.runtime.watch cimport Watch, kernel_watch, set_kernel_watch

from tailrace.errors import LimitError

cdef enum:
    BATCH = 64  # keys whose cache misses overlap
    SMALLEST_CAPACITY = 8
    CACHED_KEYS = 2048


cdef void table_lock(Table* table) noexcept nogil:
    cdef Watch* watch = kernel_watch()
    set_kernel_watch(NULL)  # so the wait cannot fail
    start_writing(&table.lock)
    set_kernel_watch(watch)


cdef void table_unlock(Table* table) noexcept nogil:
    stop_writing(&table.lock)


cdef void* allocated(void* memory) except NULL nogil:
    if memory == NULL:
        with gil:
            raise LimitError("out of memory: the table cannot grow")
    return memory


cdef inline int64_t value_width(const Table* table) noexcept nogil:
    return dims_product(&table.value_shape, 0, table.value_shape.rank)


cdef inline uint64_t hash_of(const Table* table, const char* keys, int64_t index) noexcept nogil:
    if table.key_dtype == STRING:
        return hash_text((<Span*>keys)[index].data, (<Span*>keys)[index].length, &table.secret)
    if table.key_dtype == INT32:
        return hash_integer((<int32_t*>keys)[index], table.seed)
    return hash_integer((<int64_t*>keys)[index], table.seed)


cdef inline bint same_text(const Span* a, const Span* b) noexcept nogil:
    return a.length == b.length and (a.length == 0 or memcmp(a.data, b.data, a.length) == 0)


cdef inline Slot* probe(const Table* table, uint64_t hash, const char* keys, int64_t index) noexcept nogil:
    """The slot of keys[index], or the free one where it would go."""
    cdef uint64_t mask = 2 * table.capacity - 1, position = hash & mask
    cdef Slot* slot = &table.slots[position]
    while slot.entry:
        if slot.hash == hash:
            if table.key_dtype != STRING or same_text(<Span*>table.keys + slot.entry - 1, <Span*>keys + index):
                break
        position = (position + 1) & mask
        slot = &table.slots[position]
    return slot


cdef inline void hash_batch(const Table* table, uint64_t* hashes, const char* keys, int64_t count) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        hashes[i] = hash_of(table, keys, i)
        tr_prefetch(&table.slots[hashes[i] & (2 * table.capacity - 1)])


cdef inline void fetch_texts(const Table* table, const uint64_t* hashes, int64_t count) noexcept nogil:
    """Of the keys in the first slots that the probes will meet."""
    cdef const Span* keys[BATCH]
    cdef int64_t i
    for i in range(count):
        keys[i] = <Span*>table.keys + max(table.slots[hashes[i] & (2 * table.capacity - 1)].entry - 1, 0)
        tr_prefetch(keys[i])
    for i in range(count):
        tr_prefetch(keys[i].data)


cdef void release_items(int dtype, char* items, int64_t count) noexcept nogil:
    cdef int64_t i
    if dtype == STRING:
        for i in range(count):
            free(<void*>(<Span*>items)[i].data)


cdef int store_items(int dtype, char* target, const char* source, int64_t count) except -1 nogil:
    """Overwrites `target`, whose strings are the table's own or empty, and stay so if this fails."""
    cdef const Span* text = <Span*>source
    cdef void* copy
    cdef int64_t i
    if dtype != STRING:
        memcpy(target, source, count * item_size(dtype))
        return 0
    for i in range(count):
        copy = NULL
        if text[i].length:
            copy = memcpy(allocated(malloc(text[i].length)), text[i].data, text[i].length)
        free(<void*>(<Span*>target)[i].data)
        (<Span*>target)[i] = Span(<char*>copy, text[i].length)
    return 0


cdef void clear(Table* table) noexcept nogil:
    release_items(table.key_dtype, table.keys, table.count)
    release_items(table.value_dtype, table.values, table.count * value_width(table))
    free(table.slots)
    free(table.keys)
    free(table.values)
    table.slots = NULL
    table.keys = table.values = NULL
    table.count = table.capacity = 0


cdef int reserve(Table* table, int64_t count) except -1 nogil:
    cdef int64_t i, capacity = max(table.capacity, <int64_t>SMALLEST_CAPACITY)
    while capacity < count:
        capacity *= 2
    if capacity == table.capacity:
        return 0
    cdef int64_t value_bytes = checked_product(capacity, value_width(table) * item_size(table.value_dtype))
    table.keys = <char*>allocated(realloc(table.keys, capacity * item_size(table.key_dtype)))
    table.values = <char*>allocated(realloc(table.values, value_bytes + 1))
    cdef Slot* slots = <Slot*>allocated(calloc(2 * capacity, sizeof(Slot)))
    cdef uint64_t position, mask = 2 * capacity - 1
    tr_want_huge_pages(slots, 2 * capacity * sizeof(Slot))
    tr_want_huge_pages(table.values, value_bytes)
    for i in range(2 * table.capacity):
        if table.slots[i].entry:
            position = table.slots[i].hash & mask
            while slots[position].entry:
                position = (position + 1) & mask
            slots[position] = table.slots[i]
    free(table.slots)
    table.slots = slots
    table.capacity = capacity
    return 0


cdef void table_init(Table* table, int key_dtype, int value_dtype, uint64_t seed) noexcept nogil:
    memset(table, 0, sizeof(Table))
    table.key_dtype = key_dtype
    table.value_dtype = value_dtype
    table.value_shape.rank = -1
    table.seed = seed
    secret_init(&table.secret, seed)


cdef void table_dispose(Table* table) noexcept nogil:
    table_lock(table)
    clear(table)
    table.disposed = True
    table_unlock(table)


cdef inline int check_open(const Table* table) except -1 nogil:
    if table.disposed:
        fail("the table has been disposed of")
    return 0


cdef inline int check_dtypes(const Table* table, const Tensor* keys, const Tensor* values) except -1 nogil:
    if keys.dtype != table.key_dtype:
        fail("the keys have another dtype than the table's")
    if values != NULL and values.dtype != table.value_dtype:
        fail("the values have another dtype than the table's")
    return 0


cdef int joined_shape(Shape* target, const Shape* first, const Shape* second) except -1 nogil:
    cdef int axis
    copy_shape(target, first)
    for axis in range(second.rank):
        append_dim(target, second.dims[axis])
    return 0


cdef int adopt_shape(Table* table, const Shape* keys, const Shape* values) except -1 nogil:
    cdef Shape expected, each = table.value_shape
    cdef int axis
    if each.rank < 0:
        each.rank = 0
        for axis in range(keys.rank, values.rank):
            append_dim(&each, values.dims[axis])
    joined_shape(&expected, keys, &each)
    if not same_shape(&expected, values):
        fail("the values must have the keys' shape, followed by the shape of the table's values")
    table.value_shape = each
    return 0


cdef bint same_value(int dtype, const char* a, const char* b, int64_t width) noexcept nogil:
    cdef int64_t i
    if dtype != STRING:
        return memcmp(a, b, width * item_size(dtype)) == 0
    for i in range(width):
        if not same_text(<Span*>a + i, <Span*>b + i):
            return False
    return True


cdef int insert_all(Table* table, const Tensor* keys, const Tensor* values, bint once) except -1 nogil:
    cdef int64_t i, count, start = 0, width = value_width(table)
    cdef int64_t key_bytes = item_size(table.key_dtype), value_bytes = width * item_size(table.value_dtype)
    cdef uint64_t[BATCH] hashes
    cdef const char* value = values.data
    cdef const char* batch
    cdef char* stored
    cdef Slot* slot
    while start < keys.size:
        batch = keys.data + start * key_bytes
        count = min(keys.size - start, <int64_t>BATCH)
        reserve(table, table.count + count)
        hash_batch(table, hashes, batch, count)
        for i in range(count):
            slot = probe(table, hashes[i], batch, i)
            stored = table.values + (slot.entry - 1 if slot.entry else table.count) * value_bytes
            if not slot.entry:
                memset(table.keys + table.count * key_bytes, 0, key_bytes)
                memset(stored, 0, value_bytes)
                store_items(table.key_dtype, table.keys + table.count * key_bytes, batch + i * key_bytes, 1)
                table.count += 1
                slot[0] = Slot(hashes[i], table.count)
            elif once and not same_value(table.value_dtype, stored, value, width):
                fail("the key at position {} comes earlier too, with another value", start + i)
            store_items(table.value_dtype, stored, value, width)
            value += value_bytes
        start += count
    return 0


cdef int table_insert(Table* table, const Tensor* keys, const Tensor* values, InsertMode mode) except -1 nogil:
    start_writing(&table.lock)
    try:
        check_open(table)
        check_dtypes(table, keys, values)
        if keys.size == 0 and values.size == 0 and table.value_shape.rank < 0:
            return 0
        adopt_shape(table, &keys.shape, &values.shape)
        if mode == INITIALIZE and table.initialized:  # an initialiser may run again, and then changes nothing
            if keys.size != table.count:
                fail("the table is initialised already, with other keys")
            return 0
        if mode != OVERWRITE:
            clear(table)
        insert_all(table, keys, values, mode == INITIALIZE)
        table.initialized = True
    finally:
        stop_writing(&table.lock)
    return 0


cdef void vacate(Table* table, uint64_t hole) noexcept nogil:
    """Moves later slots of the run back, so that no tombstone is needed."""
    cdef uint64_t mask = 2 * table.capacity - 1, position = (hole + 1) & mask
    while table.slots[position].entry:
        if (position - table.slots[position].hash) & mask >= (position - hole) & mask:
            table.slots[hole] = table.slots[position]
            hole = position
        position = (position + 1) & mask
    table.slots[hole].entry = 0


cdef void remove_slot(Table* table, Slot* slot) noexcept nogil:
    """The last entry fills the gap."""
    cdef int64_t entry = slot.entry - 1, last = table.count - 1, width = value_width(table)
    cdef int64_t key_bytes = item_size(table.key_dtype), value_bytes = width * item_size(table.value_dtype)
    probe(table, hash_of(table, table.keys, last), table.keys, last).entry = entry + 1
    vacate(table, slot - table.slots)
    release_items(table.key_dtype, table.keys + entry * key_bytes, 1)
    release_items(table.value_dtype, table.values + entry * value_bytes, width)
    if entry != last:
        memcpy(table.keys + entry * key_bytes, table.keys + last * key_bytes, key_bytes)
        memcpy(table.values + entry * value_bytes, table.values + last * value_bytes, value_bytes)
    table.count = last


cdef int table_remove(Table* table, const Tensor* keys) except -1 nogil:
    cdef Slot* slot
    cdef int64_t i
    start_writing(&table.lock)
    try:
        check_open(table)
        check_dtypes(table, keys, NULL)
        if table.count == 0:
            return 0
        for i in range(keys.size):
            slot = probe(table, hash_of(table, keys.data, i), keys.data, i)
            if slot.entry:
                remove_slot(table, slot)
    finally:
        stop_writing(&table.lock)
    return 0


cdef int found_shape(Shape* shape, Table* table, const Tensor* keys, const Tensor* default) except -1 nogil:
    cdef Shape each
    start_reading(&table.lock)
    copy_shape(&each, &table.value_shape)
    stop_reading(&table.lock)
    if each.rank < 0 and not same_shape(&default.shape, &keys.shape):
        copy_shape(&each, &default.shape)
    joined_shape(shape, &keys.shape, &each)
    if not same_shape(&default.shape, shape) and not same_shape(&default.shape, &each):
        fail("the default must be one of the table's values, or one for each key")
    return 0


cdef int64_t find_all(
    const Table* table, char* target, const Tensor* keys, const char* default, int64_t default_step, int64_t value_bytes
) except -1 nogil:
    cdef int64_t i, entry, count, found = 0, start = 0, work = 0, key_bytes = item_size(table.key_dtype)
    cdef uint64_t[BATCH] hashes
    cdef const char* sources[BATCH]
    cdef const char* values = table.values
    cdef const char* batch
    while start < keys.size:
        batch = keys.data + start * key_bytes
        count = min(keys.size - start, <int64_t>BATCH)
        if table.count:
            hash_batch(table, hashes, batch, count)
            if table.key_dtype == STRING and table.count > CACHED_KEYS:
                fetch_texts(table, hashes, count)
        for i in range(count):
            entry = probe(table, hashes[i], batch, i).entry if table.count else 0
            sources[i] = values + (entry - 1) * value_bytes if entry else default + (start + i) * default_step
            found += entry != 0
            tr_prefetch(sources[i])
        for i in range(count):
            if value_bytes == 8:
                memcpy(target, sources[i], 8)
            elif value_bytes == 4:
                memcpy(target, sources[i], 4)
            else:
                memcpy(target, sources[i], value_bytes)
            target += value_bytes
        start += count
        pace(&work, count * (key_bytes + value_bytes))
    return found


cdef int64_t table_find(Table* table, Tensor* values, const Tensor* keys, const Tensor* default) except -1 nogil:
    cdef int64_t found, width = values.size // max(keys.size, 1), value_bytes = width * item_size(values.dtype)
    cdef int64_t default_step = 0 if default.size == width else value_bytes
    check_dtypes(table, keys, default)
    check_dtypes(table, keys, values)
    start_reading(&table.lock)
    try:
        check_open(table)
        if keys.size and ((table.count and width != value_width(table)) or default.size not in (width, values.size)):
            fail("the values that are asked for have another shape than the table's")
        found = find_all(table, values.data, keys, default.data, default_step, value_bytes)
        tensor_seal(values)
    finally:
        stop_reading(&table.lock)
    return found


cdef int copy_out(Tensor* target, Arena* arena, int dtype, const Shape* shape, const char* source) except -1 nogil:
    tensor_allocate(target, arena, dtype, shape)
    if target.size:
        memcpy(target.data, source, byte_size(target))
    return tensor_seal(target)


cdef int table_export(Table* table, Tensor* keys, Tensor* values, Arena* arena) except -1 nogil:
    cdef Shape rows, shape
    start_reading(&table.lock)
    try:
        check_open(table)
        rows.rank = 1
        rows.dims[0] = table.count
        joined_shape(&shape, &rows, &table.value_shape)
        copy_out(keys, arena, table.key_dtype, &rows, table.keys)
        copy_out(values, arena, table.value_dtype, &shape, table.values)
    finally:
        stop_reading(&table.lock)
    return 0
