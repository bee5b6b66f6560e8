"""Feeds are borrowed where they fit their specs. Results are copied once."""

cimport cython
cimport numpy as cnp

from tailrace._core.parts.containers cimport export_tensor, import_tensor
from tailrace._core.runtime.boundary cimport BORROW, copy_into, tensor_spec
from tailrace._core.runtime.tensor cimport DEAD, MAX_RANK, Shape, Tensor
from tailrace._core.runtime.watch cimport set_kernel_watch, watch_check

from tailrace._core.runtime.lists import plain_array
from tailrace.dtypes import STRING
from tailrace.errors import InvalidArgumentError, out_of_memory
from tailrace.feeds.texts import Texts

cnp.import_array()


@cython.final
cdef class Feed:
    """An input of a program. `convert` is called for a value that is not already an array that fits `spec`."""

    cdef int slot
    cdef object dtype
    cdef Shape shape  # -1 for an unknown rank or dimension
    cdef object convert

    def __cinit__(self, int slot, spec, convert):
        self.slot = slot
        self.convert = convert
        self.shape.rank = -1
        if spec is not None and spec.shape is None:
            self.dtype = spec.dtype
        elif spec is not None and len(spec.shape) <= MAX_RANK:
            self.dtype = spec.dtype
            self.shape.rank = len(spec.shape)
            for axis, size in enumerate(spec.shape):
                self.shape.dims[axis] = -1 if size is None else size

    cdef bint fits(self, value):
        cdef int axis
        if cnp.PyArray_CheckExact(value):
            if <object>cnp.PyArray_DESCR(<cnp.ndarray>value) is not self.dtype:
                return False
        elif type(value) is Texts and self.dtype is STRING:
            value = <cnp.ndarray?>value.spans
        else:
            return False
        if self.shape.rank >= 0 and self.shape.rank != cnp.PyArray_NDIM(<cnp.ndarray>value):
            return False
        for axis in range(self.shape.rank):
            if self.shape.dims[axis] >= 0 and self.shape.dims[axis] != cnp.PyArray_DIM(<cnp.ndarray>value, axis):
                return False
        return True

    cdef int load(self, CallState state, value) except -1:
        if type(value) is list and self.dtype is not None:
            array = plain_array(value, self.dtype)
            value = value if array is None else array
        if not self.fits(value):
            set_kernel_watch(NULL)
            value = self.convert(value)
            set_kernel_watch(&state.deadline.watch)
            watch_check(&state.deadline.watch)
        try:
            state.keeper.append(import_tensor(state.slots + self.slot, value, state.step.call.arena, BORROW))
        except (InvalidArgumentError, UnicodeError) as error:
            self.convert.refuse(value, str(error))
        return 0


cdef int load_feeds(CallState state, list feeds, values) except -1:
    cdef Feed feed
    cdef Py_ssize_t i = 0
    for value in values:
        feed = <Feed>feeds[i]
        i += 1
        try:
            feed.load(state, value)
        except MemoryError as error:
            raise out_of_memory(feed.convert.what, error) from error
    return 0


cdef int check_target(target, spec, name) except -1:
    if not cnp.PyArray_Check(target):
        raise InvalidArgumentError(f"out[{name!r}] must be an array, but is {type(target).__name__}")
    given = type(spec)(target.dtype, target.shape)
    if given != spec:
        raise InvalidArgumentError(f"out[{name!r}] must be {spec}, but is {given}")
    if not target.flags.writeable:
        raise InvalidArgumentError(f"out[{name!r}] is read-only")
    return 0


cdef int check_results(CallState state, list fetches, list out) except -1:
    cdef Tensor* tensor
    cdef Py_ssize_t i
    for i in range(len(fetches)):
        name, slot = fetches[i]
        tensor = state.slots + <int>slot
        if tensor.dtype == DEAD:
            raise InvalidArgumentError(f"{name!r} has no value: it is in a branch that was not taken")
        if out is not None and out[i] is not None:
            check_target(out[i], tensor_spec(tensor), name)
    return 0


cdef list collect_results(CallState state, list fetches, list out):
    cdef Tensor* tensor
    cdef Py_ssize_t i = 0
    cdef list results = []
    check_results(state, fetches, out)
    try:
        for i in range(len(fetches)):
            tensor = state.slots + <int>fetches[i][1]
            # A fetched feed is copied before anything is written, since a target may be that same memory.
            is_new = out is None or out[i] is None or tensor.buffer == NULL
            results.append(export_tensor(tensor) if is_new else None)
        if out is None:
            return results
        set_kernel_watch(NULL)  # a stop must not leave the caller's arrays half written
        for i in range(len(out)):
            if out[i] is None:
                continue
            if results[i] is None:
                copy_into(out[i], state.slots + <int>fetches[i][1])
            else:
                out[i][...] = results[i]
            results[i] = out[i]
        return results
    except MemoryError as error:
        raise out_of_memory(f"the output {fetches[i][0]!r}", error) from error
