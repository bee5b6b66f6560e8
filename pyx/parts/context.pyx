"""What a call knows of itself: its frames and iterations, weights, functions, tensor arrays and tensor lists."""

from libc.stdlib cimport free, realloc

from tailrace._core.runtime.tensor cimport fail

from tailrace.errors import InvalidArgumentError

cdef str ROOT_NAME = ""


cdef int reserve(ContextStack* stack, int depth) except -1 nogil:
    if depth <= stack.capacity:
        return 0
    cdef void* frames = realloc(stack.frames, 2 * <size_t>depth * sizeof(ContextFrame)) if depth < 1 << 30 else NULL
    if frames == NULL:
        with gil:
            raise MemoryError
    stack.frames, stack.capacity = <ContextFrame*>frames, 2 * depth
    return 0


cdef int context_enter(ContextStack* stack, PyObject* name) except -1 nogil:
    reserve(stack, stack.depth + 1)
    stack.last_id += 1
    stack.frames[stack.depth] = ContextFrame(stack.last_id, name, 0)
    stack.depth += 1
    return 0


cdef int context_exit(ContextStack* stack) except -1 nogil:
    if stack.depth == 1:
        fail("there is no frame to exit: the context is at its root")
    stack.depth -= 1
    return 0


cdef void context_reset(ContextStack* stack) noexcept nogil:
    stack.frames[0] = ContextFrame(0, <PyObject*>ROOT_NAME, 0)
    stack.depth, stack.last_id = 1, 0


cdef object or_empty(mapping):
    return {} if mapping is None else mapping


cdef list id_parts(const ContextStack* stack):
    cdef const ContextFrame* frame
    parts = []
    for i in range(stack.depth):
        frame = &stack.frames[i]
        parts.append(f"{<object>frame.name}-{frame.iteration}" if frame.id or frame.iteration else "")
    return parts


cdef class ExecutionContext:
    """Each `enter_frame` and `next_iteration` takes the next id, as in TF.js. The maps are shared, not copied."""

    def __cinit__(self):
        reserve(&self.stack, 4)
        context_reset(&self.stack)
        self.names = [ROOT_NAME]

    def __init__(self, weight_map=None, tensor_array_map=None, tensor_list_map=None, function_map=None):
        self.weight_map, self.function_map = or_empty(weight_map), or_empty(function_map)
        self.tensor_array_map, self.tensor_list_map = or_empty(tensor_array_map), or_empty(tensor_list_map)

    def __dealloc__(self):
        free(self.stack.frames)

    cdef ExecutionContext snapshot(self):
        """A context in the same place, whose frames can be kept and changed without effect on this one."""
        copy = ExecutionContext(self.weight_map, self.tensor_array_map, self.tensor_list_map, self.function_map)
        copy.current_context = self.current_context
        copy.stack.last_id = self.stack.last_id
        return copy

    def enter_frame(self, frame_name):
        if not isinstance(frame_name, str):
            raise InvalidArgumentError(f"a frame's name must be a string, but is {frame_name!r}")
        self.names.append(frame_name)
        context_enter(&self.stack, <PyObject*>frame_name)

    def next_iteration(self):
        context_advance(&self.stack)

    def exit_frame(self):
        context_exit(&self.stack)
        del self.names[self.stack.depth:]

    @property
    def current_context(self):
        """[(id, frame_name, iteration_id), ...] from the root. An earlier value can be set back."""
        cdef const ContextFrame* frames = self.stack.frames
        return [(frames[i].id, <object>frames[i].name, frames[i].iteration) for i in range(self.stack.depth)]

    @current_context.setter
    def current_context(self, frames):
        try:
            frames = [(<int64_t>number, <str?>name, <int64_t>iteration) for number, name, iteration in frames]
        except (TypeError, ValueError, OverflowError):
            frames = None
        if not frames:
            raise InvalidArgumentError("a context is a list of (id, frame_name, iteration_id) that starts at a root")
        reserve(&self.stack, len(frames))
        self.names = [frame[1] for frame in frames]
        self.stack.depth = len(frames)
        for i, (number, name, iteration) in enumerate(frames):
            self.stack.frames[<int>i] = ContextFrame(number, <PyObject*>name, iteration)
            self.stack.last_id = max(self.stack.last_id, <int64_t>number)

    @property
    def current_context_id(self):
        """Such as "/outer-1/inner-0", and "" at the root."""
        return "/".join(id_parts(&self.stack))

    @property
    def current_context_ids(self):
        """The ids of this frame and of those around it, from the inside out."""
        parts = id_parts(&self.stack)
        return ["/".join(parts[:depth]) for depth in range(len(parts), 0, -1)]

    def get_weight(self, name):
        return self.weight_map.get(name)

    def add_tensor_array(self, array):
        self.tensor_array_map[array.id] = array

    def get_tensor_array(self, id):
        return self.tensor_array_map.get(id)

    def add_tensor_list(self, items):
        self.tensor_list_map[items.id] = items

    def get_tensor_list(self, id):
        return self.tensor_list_map.get(id)

    def dispose(self, keep_ids=()):
        """Close and forget the arrays and lists, except those with these ids."""
        kept = set(keep_ids)
        for containers in (self.tensor_array_map, self.tensor_list_map):
            for number in [number for number in containers if number not in kept]:
                containers.pop(number).close()

    def __repr__(self):
        return f"<tailrace.ExecutionContext {self.current_context_id!r}>"
