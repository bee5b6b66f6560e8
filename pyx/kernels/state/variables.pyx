"""Variables and their kernels. A model's variables share an arena, so the runner lets one thread at a time at them."""

cimport cython
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t

from tailrace._core.parts.resources cimport VARIABLE, Resource, ResourceManager
from tailrace._core.parts.sequence cimport shape_from_python, tensor_clone
from tailrace._core.runtime.arena cimport Arena, arena_clear, arena_init
from tailrace._core.runtime.boundary cimport ADOPT, COPY, is_adopted, readopt, tensor_from_array, view_as_array
from tailrace._core.runtime.kernel cimport DONE, Call, Kernel, new_scalar, output_slot
from tailrace._core.runtime.tensor cimport (
    BOOL,
    DEAD,
    VARIANT,
    Shape,
    Tensor,
    fail,
    same_shape,
    tensor_release,
    tensor_share,
)

from math import prod

from tailrace.errors import InvalidArgumentError


cdef class VariableMemory:
    cdef Arena arena

    def __cinit__(self, int64_t limit):
        arena_init(&self.arena, limit)

    def __dealloc__(self):
        arena_clear(&self.arena)


cdef void point(Tensor* target, const Tensor* source) noexcept nogil:
    tensor_release(target)
    if source.dtype != DEAD:
        tensor_share(target, source)


@cython.final
@cython.no_gc_clear
cdef class Variable(Resource):
    """A write replaces the tensor and never changes it, so what was read stays as it was.

    A version that plans take as a constant is `frozen`: a StoredTensor, which then holds its elements. `value` is
    empty from then on, unless a step reads the variable too.
    """

    cdef VariableMemory memory
    cdef Tensor value
    cdef object frozen
    cdef readonly int64_t version
    cdef int64_t writes
    cdef Tensor initial
    cdef object initial_frozen
    cdef int64_t initial_version
    cdef int dtype
    cdef Shape declared  # partial
    cdef readonly str name

    def __cinit__(self, str name, int dtype, shape, VariableMemory memory not None, ResourceManager resources not None):
        shape_from_python(&self.declared, shape)
        self.name, self.dtype, self.memory, self.kind = name, dtype, memory, VARIABLE
        resources.enrol(self)

    def __dealloc__(self):
        tensor_release(&self.value)
        tensor_release(&self.initial)

    @property
    def has_array(self):
        return self.frozen is not None or self.value.dtype not in (DEAD, VARIANT)

    @property
    def size(self):
        if self.frozen is not None:
            return prod(self.frozen.spec.shape)
        return 0 if self.value.dtype == DEAD else self.value.size

    def read(self):
        return view_as_array(&self.value, None) if self.frozen is None else self.frozen.read()

    def freeze(self, store):
        """This version as a constant. `store` makes one of an array, and is called once for each version."""
        if self.frozen is None:
            constant = store(self.read())
            if not hasattr(constant, "read"):  # a small array, of which a copy does no harm
                return constant
            self.frozen = constant
            if self.version == self.initial_version:
                self.initial_frozen = constant
                tensor_release(&self.initial)
        tensor_release(&self.value)
        return self.frozen

    cdef const Tensor* current(self) except NULL nogil:
        if self.value.dtype == DEAD and self.frozen is not None:
            with gil:
                tensor_from_array(&self.value, self.frozen.keep(), &self.memory.arena, ADOPT)
        return &self.value

    cdef int has_shape(self, const Shape* shape) except -1 nogil:
        """Without a value, any that its declared shape allows."""
        cdef Shape own = self.declared
        if self.value.dtype != DEAD:
            own = self.value.shape
        elif self.frozen is not None:
            with gil:
                shape_from_python(&own, self.frozen.spec.shape)
        return fits(shape, &own)

    cdef void replace(self, const Tensor* value) noexcept nogil:
        point(&self.value, value)
        self.writes += 1
        self.version = self.writes
        if self.frozen is not None:
            with gil:
                self.frozen = None

    @property
    def has_changed(self):
        return self.version != self.initial_version

    def assign(self, array):
        cdef Tensor made
        made.buffer = NULL
        try:
            tensor_from_array(&made, array, &self.memory.arena, COPY)
            self.replace(&made)
        finally:
            tensor_release(&made)

    def move_on(self, VariableMemory memory not None):
        """Keep the values where they are for good, and put later ones in other memory."""
        Py_INCREF(self.memory)
        self.memory, self.value.buffer, self.initial.buffer = memory, NULL, NULL

    def remember(self):
        point(&self.initial, &self.value)
        self.initial_frozen = self.frozen
        self.initial_version = self.version

    def reset(self):
        if self.has_changed:
            point(&self.value, &self.initial)
            self.frozen = self.initial_frozen
            self.version = self.initial_version


cdef int refuse(void* variable, const char* cause) except -1 with gil:
    raise InvalidArgumentError(f"the variable {(<Variable>variable).name!r} {cause.decode()}")


cdef bint fits(const Shape* shape, const Shape* partial) noexcept nogil:
    cdef int axis
    if partial.rank < 0:
        return True
    if shape.rank != partial.rank:
        return False
    for axis in range(partial.rank):
        if 0 <= partial.dims[axis] != shape.dims[axis]:
            return False
    return True


cdef class VariableKernel(Kernel):
    cdef ResourceManager resources
    cdef int dtype  # DEAD for any
    cdef bint keeps_shape

    def __init__(self, ResourceManager resources not None, int dtype=DEAD, bint keeps_shape=False):
        self.resources, self.dtype, self.keeps_shape = resources, dtype, keeps_shape


cdef class Read(VariableKernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef void* variable = self.resources.find(call.inputs[0], VARIABLE)
        cdef const Tensor* value = (<Variable>variable).current()
        if value.dtype == DEAD:
            refuse(variable, "is not initialised")
        if self.dtype != DEAD and value.dtype != self.dtype:
            refuse(variable, "has another dtype than the op states")
        tensor_share(output_slot(call, 0), value)
        return DONE


cdef class IsInitialized(VariableKernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef void* variable = self.resources.find(call.inputs[0], VARIABLE)
        cdef bint is_frozen = (<Variable>variable).frozen is not None
        new_scalar(call, 0, BOOL)[0] = is_frozen or (<Variable>variable).value.dtype != DEAD
        return DONE


cdef class Destroy(VariableKernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef Tensor nothing
        nothing.dtype = DEAD
        (<Variable>self.resources.find(call.inputs[0], VARIABLE)).replace(&nothing)
        return DONE


cdef class Write(VariableKernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef void* variable = self.resources.find(call.inputs[0], VARIABLE)
        cdef Arena* arena = &(<Variable>variable).memory.arena
        cdef const Tensor* source = call.inputs[1]
        cdef Tensor kept
        if source.dtype != (<Variable>variable).dtype:
            refuse(variable, "has another dtype than the value")
        if self.keeps_shape and not (<Variable>variable).has_shape(&source.shape):
            refuse(variable, "has another shape than the value")
        kept.buffer = NULL
        try:
            if is_adopted(source):
                readopt(&kept, arena, source)
            else:
                tensor_clone(&kept, arena, source)
            (<Variable>variable).replace(&kept)
        finally:
            tensor_release(&kept)
        return DONE


cdef class SameShape(Kernel):
    """Passes its first input on, if the second has that shape too."""

    cdef int run(self, Call* call) except -1 nogil:
        if not same_shape(&call.inputs[0].shape, &call.inputs[1].shape):
            fail("two inputs that must have one shape differ")
        tensor_share(output_slot(call, 0), call.inputs[0])
        return DONE
