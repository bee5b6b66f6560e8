"""Sequences of tensors, with TensorFlow's rules for lists and for arrays.

The items are a row of Tensor structs in one buffer of the arena, which doubles when it is full. An item shares the
memory of the value that was written, so only gathering, concatenating and cloning copy elements.
"""

from libc.string cimport memcpy, memset

from tailrace._core.runtime.arena cimport buffer_data, buffer_new, buffer_release
from tailrace._core.runtime.tensor cimport (
    DEAD,
    VARIANT,
    append_dim,
    byte_size,
    checked_product,
    copy_shape,
    dims_product,
    fail,
    item_size,
    tensor_allocate,
    tensor_release,
    tensor_seal,
    tensor_share,
)

cdef enum:
    MAX_DEPTH = 64  # bounds the recursion that frees a sequence

cdef enum:  # what the `size` of an item that is not set stands for
    UNTOUCHED, READ_AS_ZEROS, CLEARED


cdef int merge_shapes(Shape* target, const Shape* other) except -1 nogil:
    cdef int axis
    if target.rank < 0:
        copy_shape(target, other)
    elif other.rank >= 0 and other.rank != target.rank:
        fail("an element has rank {} where rank {} is expected", other.rank, target.rank)
    for axis in range(other.rank):
        if target.dims[axis] < 0:
            target.dims[axis] = other.dims[axis]
        elif 0 <= other.dims[axis] != target.dims[axis]:
            fail(
                "an element has the size {} on axis {} where {} is expected", other.dims[axis], axis, target.dims[axis]
            )
    return 0


cdef int shape_from_python(Shape* target, object shape) except -1:
    if shape is None:
        target.rank = -1
        return 0
    target.rank = 0
    for size in shape:
        append_dim(target, -1 if size is None else max(<int64_t>size, -1))
    return 0


cdef bint is_known(const Shape* shape) noexcept nogil:
    cdef int axis
    for axis in range(shape.rank):
        if shape.dims[axis] < 0:
            return False
    return shape.rank >= 0


cdef int require_known(const Shape* shape) except -1 nogil:
    if not is_known(shape):
        fail("no element is set that shows the element shape, which is not fully known")
    return 0


cdef void release_items(Sequence* sequence, int64_t kept) noexcept nogil:
    while sequence.size > kept:
        sequence.size -= 1
        tensor_release(&sequence.items[sequence.size])


cdef void destroy(Variant* variant) noexcept nogil:
    sequence_close(<Sequence*>variant)
    buffer_release((<Sequence*>variant).home)


cdef void sequence_close(Sequence* sequence) noexcept nogil:
    release_items(sequence, 0)
    if sequence.storage != NULL:
        buffer_release(sequence.storage)
    sequence.storage = NULL
    sequence.items = NULL
    sequence.capacity = 0
    sequence.rules.closed = True


cdef Variant** variants_new(Tensor* holder, Arena* arena, const Shape* shape) except NULL nogil:
    tensor_allocate(holder, arena, VARIANT, shape)
    memset(holder.data, 0, byte_size(holder))
    tensor_seal(holder)
    return <Variant**>holder.data


cdef Sequence* sequence_at(Variant** cell, Arena* arena, int kind, int dtype) except NULL nogil:
    cdef Buffer* home = buffer_new(arena, sizeof(Sequence))
    cdef Sequence* sequence = <Sequence*>buffer_data(home)
    memset(sequence, 0, sizeof(Sequence))
    sequence.variant = Variant(1, kind, destroy)
    sequence.home = home
    sequence.dtype = dtype
    sequence.max_size = -1
    sequence.element_shape.rank = -1
    cell[0] = &sequence.variant
    return sequence


cdef Sequence* sequence_new(Tensor* holder, Arena* arena, int kind, int dtype) except NULL nogil:
    cdef Shape scalar
    scalar.rank = 0
    return sequence_at(variants_new(holder, arena, &scalar), arena, kind, dtype)


cdef int copy_outline(Sequence* target, const Sequence* source) except -1 nogil:
    release_items(target, 0)
    sequence_resize(target, source.size)
    target.max_size = source.max_size
    target.dtype = source.dtype
    target.depth = source.depth
    target.rules = source.rules
    target.element_shape = source.element_shape
    return 0


cdef Sequence* sequence_copy(Tensor* holder, Arena* arena, const Sequence* source) except NULL nogil:
    cdef Sequence* copy = sequence_new(holder, arena, source.variant.kind, source.dtype)
    cdef int64_t i
    copy_outline(copy, source)
    for i in range(source.size):
        if source.items[i].dtype != DEAD:
            tensor_share(&copy.items[i], &source.items[i])
    return copy


cdef int sequence_assign(Sequence* target, const Sequence* source) except -1 nogil:
    cdef int64_t i
    copy_outline(target, source)
    for i in range(source.size):
        target.items[i].size = source.items[i].size
        if source.items[i].dtype != DEAD:
            tensor_clone(&target.items[i], target.home.arena, &source.items[i])
    return 0


cdef int tensor_clone(Tensor* target, Arena* arena, const Tensor* source) except -1 nogil:
    cdef Variant** originals = <Variant**>source.data
    cdef int64_t i
    if source.dtype != VARIANT:
        memcpy(tensor_allocate(target, arena, source.dtype, &source.shape), source.data, byte_size(source))
        return tensor_seal(target)
    cdef Variant** cells = variants_new(target, arena, &source.shape)
    for i in range(source.size):
        if originals[i] != NULL:
            sequence_assign(sequence_at(cells + i, arena, originals[i].kind, DEAD), <Sequence*>originals[i])
    return 0


cdef Sequence* sequence_in(const Variant* variant, int kind) except NULL nogil:
    cdef const char** complaints = [
        "the input is not a tensor list", "the input is not a tensor array", "the input is not an optional",
        "the input is not an encoded ragged tensor",
    ]
    if variant == NULL or variant.kind != kind:
        fail(complaints[kind])
    if (<Sequence*>variant).rules.closed:
        fail("the tensor array is closed" if kind == ARRAY else "the tensor list is closed")
    return <Sequence*>variant


cdef Sequence* sequence_of(const Tensor* holder, int kind) except NULL nogil:
    cdef Variant* variant = NULL
    if holder.dtype == VARIANT and holder.size == 1:
        variant = (<Variant**>holder.data)[0]
    return sequence_in(variant, kind)


cdef int sequence_resize(Sequence* sequence, int64_t size) except -1 nogil:
    cdef int64_t i, capacity = max(checked_product(size, 1), 2 * sequence.capacity)
    cdef Buffer* storage
    release_items(sequence, size)
    if size > sequence.capacity:
        storage = buffer_new(sequence.home.arena, checked_product(capacity, sizeof(Tensor)))
        if sequence.storage != NULL:
            memcpy(buffer_data(storage), sequence.items, sequence.size * sizeof(Tensor))
            buffer_release(sequence.storage)
        sequence.storage = storage
        sequence.items = <Tensor*>buffer_data(storage)
        sequence.capacity = capacity
    for i in range(sequence.size, size):
        sequence.items[i].dtype = DEAD
        sequence.items[i].size = UNTOUCHED
        sequence.items[i].buffer = NULL
    sequence.size = size
    return 0


cdef int check_index(const Sequence* sequence, int64_t index) except -1 nogil:
    if not 0 <= index < sequence.size:
        fail("the index {} is not in [0, {})", index, sequence.size)
    return 0


cdef int admit(Sequence* sequence, const Tensor* value) except -1 nogil:
    cdef Sequence** inner = <Sequence**>value.data
    cdef Shape shape
    cdef int64_t i
    if sequence.dtype != DEAD and value.dtype != sequence.dtype:
        fail("the value's dtype is not the elements'")
    copy_shape(&shape, &sequence.element_shape)
    merge_shapes(&shape, &value.shape)
    if value.dtype == VARIANT:
        for i in range(value.size):
            if inner[i] == NULL:
                continue
            if inner[i].variant.kind == ARRAY or inner[i].depth == MAX_DEPTH:
                fail("an element cannot be a tensor array, or hold lists that are nested {} deep", MAX_DEPTH)
            sequence.depth = max(sequence.depth, inner[i].depth + 1)
    if sequence.rules.identical_shapes:
        copy_shape(&sequence.element_shape, &shape)
    return 0


cdef int sequence_write(Sequence* sequence, int64_t index, const Tensor* value) except -1 nogil:
    admit(sequence, value)
    if sequence.rules.dynamic_size and index >= sequence.size:
        sequence_resize(sequence, index + 1)
    check_index(sequence, index)
    cdef Tensor* item = &sequence.items[index]
    if sequence.variant.kind == ARRAY and (item.dtype != DEAD or item.size != UNTOUCHED):
        fail("the element {} has been written or read already", index)
    tensor_release(item)
    tensor_share(item, value)
    return 0


cdef int sequence_append(Sequence* sequence, const Tensor* value) except -1 nogil:
    if 0 <= sequence.max_size <= sequence.size:
        fail("the list is full: it may hold {} elements", sequence.max_size)
    admit(sequence, value)
    sequence_resize(sequence, sequence.size + 1)
    tensor_share(&sequence.items[sequence.size - 1], value)
    return 0


cdef Tensor* readable(Sequence* sequence, int64_t index) except NULL nogil:
    check_index(sequence, index)
    if sequence.items[index].dtype == DEAD and sequence.items[index].size == CLEARED:
        fail("the element {} was cleared when it was read; clear_after_read=False allows a second read", index)
    return &sequence.items[index]


cdef void mark_read(const Sequence* sequence, Tensor* item) noexcept nogil:
    if sequence.rules.clear_after_read:
        tensor_release(item)
        item.size = CLEARED
    elif item.dtype == DEAD and sequence.variant.kind == ARRAY:
        item.size = READ_AS_ZEROS


cdef int copy_out(char* target, int64_t size, Sequence* sequence, int64_t index) except -1 nogil:
    cdef const Tensor* item = &sequence.items[index]
    if item.dtype != DEAD:
        memcpy(target, item.data, size)
        return 0
    if sequence.variant.kind == ARRAY:
        require_known(&sequence.element_shape)
    memset(target, 0, size)
    return 0


cdef int sequence_read(Tensor* target, Arena* arena, Sequence* sequence, int64_t index, Shape hint) except -1 nogil:
    cdef Tensor* item = readable(sequence, index)
    cdef int64_t i
    if item.dtype != DEAD:
        tensor_share(target, item)
    else:
        merge_shapes(&hint, &sequence.element_shape)
        if sequence.variant.kind == LIST and not is_known(&hint):
            for i in range(sequence.size):
                if sequence.items[i].dtype != DEAD:
                    merge_shapes(&hint, &sequence.items[i].shape)
        require_known(&hint)
        tensor_allocate(target, arena, sequence.dtype, &hint)
        memset(target.data, 0, byte_size(target))
        tensor_seal(target)
    mark_read(sequence, item)
    return 0


cdef int with_first_axis(Shape* target, int64_t size, const Shape* rest) except -1 nogil:
    cdef int axis
    target.rank, target.dims[0] = 1, size
    for axis in range(rest.rank):
        append_dim(target, rest.dims[axis])
    return 0


cdef int sequence_gather(
    Tensor* target, Arena* arena, Sequence* sequence, const int64_t* indices, int64_t count, Shape hint
) except -1 nogil:
    cdef Shape shape
    cdef Tensor* item
    cdef int64_t i
    merge_shapes(&hint, &sequence.element_shape)
    if sequence.variant.kind == ARRAY:
        sequence.element_shape = hint
    for i in range(count):
        item = readable(sequence, indices[i] if indices != NULL else i)
        if item.dtype != DEAD:
            merge_shapes(&hint, &item.shape)
    require_known(&hint)
    with_first_axis(&shape, count, &hint)
    tensor_allocate(target, arena, sequence.dtype, &shape)
    cdef int64_t size = byte_size(target) // max(count, 1)
    for i in range(count):
        copy_out(target.data + i * size, size, sequence, indices[i] if indices != NULL else i)
    tensor_seal(target)
    if sequence.variant.kind == ARRAY:
        for i in range(count):
            mark_read(sequence, readable(sequence, indices[i] if indices != NULL else i))
    return 0


cdef int sequence_scatter(
    Sequence* sequence, const int64_t* indices, int64_t count, const Tensor* rows
) except -1 nogil:
    cdef Tensor row = rows[0]
    cdef int64_t i
    if rows.shape.rank == 0 or rows.shape.dims[0] != count:
        fail("the tensor must have a row for each of the {} indices", count)
    row.shape = without_first_axis(&rows.shape)
    row.size = 0
    admit(sequence, &row)
    row.size = dims_product(&row.shape, 0, row.shape.rank)
    for i in range(count):
        sequence_write(sequence, indices[i] if indices != NULL else i, &row)
        row.data += byte_size(&row)
    return 0


cdef int sequence_split(Sequence* sequence, const int64_t* lengths, int64_t count, const Tensor* rows) except -1 nogil:
    cdef Tensor part = rows[0]
    if rows.shape.rank == 0:
        fail("a scalar cannot be split")
    cdef int64_t i, left = rows.shape.dims[0]
    for i in range(count):
        if not 0 <= lengths[i] <= left:
            fail("lengths[{}] = {} does not fit the {} rows that are left", i, lengths[i], left)
        left -= lengths[i]
    if left:
        fail("the lengths leave {} of the tensor's {} rows over", left, rows.shape.dims[0])
    if sequence.size > count or (sequence.size < count and not sequence.rules.dynamic_size):
        fail("there are {} lengths for {} elements", count, sequence.size)
    for i in range(count):
        part.shape.dims[0] = lengths[i]
        part.size = dims_product(&part.shape, 0, part.shape.rank)
        sequence_write(sequence, i, &part)
        part.data += byte_size(&part)
    return 0


cdef int sequence_concat(
    Tensor* target, Arena* arena, Sequence* sequence, int64_t* lengths, Shape hint
) except -1 nogil:
    """An unset item whose length is not given has the usual one: the element shape's, or that of all the set items."""
    cdef Shape shape = without_first_axis(&sequence.element_shape)
    cdef Tensor* item
    cdef int64_t i, total = 0, usual = -1
    cdef bint varied = False
    if sequence.element_shape.rank == 0:
        fail("scalars cannot be concatenated")
    merge_shapes(&hint, &shape)
    for i in range(sequence.size):
        item = readable(sequence, i)
        if item.dtype != DEAD:
            if item.shape.rank == 0:
                fail("the element {} is a scalar, and cannot be concatenated", i)
            shape = without_first_axis(&item.shape)
            merge_shapes(&hint, &shape)
            lengths[i] = item.shape.dims[0]
            if usual >= 0 and usual != lengths[i]:
                varied = True
            usual = lengths[i]
    require_known(&hint)
    if sequence.element_shape.rank > 0 and sequence.element_shape.dims[0] >= 0:
        usual = sequence.element_shape.dims[0]
    for i in range(sequence.size):
        if lengths[i] < 0 and not varied:
            lengths[i] = usual
        if lengths[i] < 0:
            fail("the element {} is not set, and nothing says how long it is", i)
        total = checked_product(total + checked_product(lengths[i], 1), 1)
    with_first_axis(&shape, total, &hint)
    cdef char* cursor = tensor_allocate(target, arena, sequence.dtype, &shape)
    cdef int64_t row_bytes = dims_product(&shape, 1, shape.rank) * item_size(sequence.dtype)
    for i in range(sequence.size):
        copy_out(cursor, lengths[i] * row_bytes, sequence, i)
        cursor += lengths[i] * row_bytes
    tensor_seal(target)
    for i in range(sequence.size):
        mark_read(sequence, &sequence.items[i])
    return 0
