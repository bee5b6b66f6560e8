"""Runs a plan's steps: one loop over C structs, which takes the GIL only for a step that is written in Python."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t, uint64_t

from tailrace._core.parts.containers cimport Container, export_tensor, import_tensor
from tailrace._core.parts.context cimport ExecutionContext, context_reset
from tailrace._core.parts.sequence cimport ARRAY, Sequence, sequence_assign
from tailrace._core.runtime.arena cimport Arena, Buffer, arena_clear, arena_init, arena_trim, buffer_release
from tailrace._core.runtime.boundary cimport ADOPT, BORROW, COPY, Tensors, copy_into, tensor_spec, view_as_array
from tailrace._core.runtime.kernel cimport DECLINED, DONE, Call, Kernel
from tailrace._core.runtime.platform cimport TR_FLUSH_DENORMALS, tr_fpu_mode, tr_set_fpu_mode
from tailrace._core.runtime.recorder cimport Recorder
from tailrace._core.runtime.tensor cimport (
    DEAD,
    MAX_RANK,
    VARIANT,
    Shape,
    Tensor,
    tensor_release,
    tensor_seal,
    tensor_share,
)
from tailrace._core.runtime.watch cimport Deadline, Watch, current_deadline, set_kernel_watch, watch_check, watch_poll

from tailrace.errors import InvalidArgumentError

cnp.import_array()

cdef enum:  # work is counted in elements, to look at the clock seldom in a cheap loop and often in a costly one
    STEP_WORK = 256
    POLLED_WORK = 65536

cdef struct Step:
    void* kernel  # NULL when only a Python function serves the step
    int operands  # where its slots start in a frame's table: inputs, outputs, releases, guards
    int input_count
    int output_count
    int release_count
    int guard_count
    int if_dead  # the next step, when a guard is dead
    int* targets
    uint64_t expiring


cdef void* zeroed(size_t count, size_t size) except NULL:
    cdef void* memory = PyMem_Calloc(count + 1, size)
    if memory == NULL:
        raise MemoryError
    return memory


@cython.final
cdef class Workspace:
    """What one call at a time needs beside a program: its memory."""

    cdef Arena arena

    def __cinit__(self):
        arena_init(&self.arena, 0)

    def __dealloc__(self):
        arena_clear(&self.arena)


@cython.final
cdef class Feed:
    """An input of a program. `convert` is called for a value that is not already an array that fits `spec`."""

    cdef int slot
    cdef object dtype
    cdef Shape shape  # -1 for an unknown rank or dimension
    cdef object convert

    def __cinit__(self, int slot, spec, convert):
        self.slot, self.convert, self.shape.rank = slot, convert, -1
        if spec is not None and spec.shape is None:
            self.dtype = spec.dtype
        elif spec is not None and len(spec.shape) <= MAX_RANK:
            self.dtype, self.shape.rank = spec.dtype, len(spec.shape)
            for axis, size in enumerate(spec.shape):
                self.shape.dims[axis] = -1 if size is None else size

    cdef bint fits(self, value):
        cdef int axis
        if not cnp.PyArray_CheckExact(value) or <object>cnp.PyArray_DESCR(<cnp.ndarray>value) is not self.dtype:
            return False
        if self.shape.rank >= 0 and self.shape.rank != cnp.PyArray_NDIM(<cnp.ndarray>value):
            return False
        for axis in range(self.shape.rank):
            if self.shape.dims[axis] >= 0 and self.shape.dims[axis] != cnp.PyArray_DIM(<cnp.ndarray>value, axis):
                return False
        return True


@cython.final
cdef class Frame:
    """The slots of one call of a program, and each step's pointers to them."""

    cdef Tensor* slots  # the constants lie below it, at negative indices
    cdef Tensor* memory
    cdef Tensor** operands
    cdef Call call
    cdef int position  # the step that is running
    cdef uint64_t host_fpu_mode
    cdef list keeper  # the arrays that slots borrow
    cdef ExecutionContext context
    cdef bint context_shown  # to a registered op
    cdef Deadline deadline
    cdef Recorder recorder  # or None

    def __cinit__(self, Program program):
        cdef int i, constant_count = len(program.constants.arrays)
        self.memory = <Tensor*>zeroed(constant_count + program.slot_count, sizeof(Tensor))
        self.slots = self.memory + constant_count
        for i in range(constant_count):
            self.slots[~i] = program.constants.items[i]
            self.slots[~i].buffer = NULL
        self.operands = <Tensor**>zeroed(len(program.operands), sizeof(Tensor*))
        for i in range(len(program.operands)):
            self.operands[i] = self.slots + <int>program.operands[i]
        self.renew_context(program.weights, program.functions)

    cdef renew_context(self, weights, functions):
        self.context, self.context_shown = ExecutionContext(weights, None, None, functions), False
        self.call.context = &self.context.stack

    def __dealloc__(self):
        PyMem_Free(self.memory)
        PyMem_Free(self.operands)


cdef void release_scratch(Call* call) noexcept nogil:
    cdef Buffer* buffer
    while call.scratch != NULL:
        buffer = call.scratch
        call.scratch = buffer.next
        buffer_release(buffer)


cdef list call_registered(Frame frame, function, list inputs):
    """The op sees copies of lists and arrays. What it writes to an array is copied back, and keeps its identity."""
    cdef Call* call = &frame.call
    cdef Sequence* original
    cdef int i
    frame.context_shown, arrays = True, {}
    for i in range(call.input_count):
        if call.inputs[i].dtype == VARIANT and call.inputs[i].size == 1 and inputs[i].item() is not None:
            container = inputs[i].item()
            if (<Container>container).sequence.variant.kind == ARRAY:
                frame.context.add_tensor_array(container)
                arrays[container] = i
            else:
                frame.context.add_tensor_list(container)
    tr_set_fpu_mode(frame.host_fpu_mode)
    outputs = function(inputs, frame.context.snapshot())
    tr_set_fpu_mode(frame.host_fpu_mode | TR_FLUSH_DENORMALS)
    for container, i in arrays.items():
        original = (<Sequence**>call.inputs[i].data)[0]
        sequence_assign(original, (<Container>container).sequence)
    for i in range(call.output_count if arrays else 0):
        if outputs[i].size == 1 and outputs[i].item() in arrays:
            tensor_share(call.outputs[i], call.inputs[<int>arrays[outputs[i].item()]])
    return outputs


cdef inline bint any_dead(Tensor** slots, int count) noexcept nogil:
    cdef int i
    for i in range(count):
        if slots[i].dtype == DEAD:
            return True
    return False


@cython.final
cdef class Program:
    """Steps over integer slots, immutable once built. Slot ~i is constant i. graph/steps.py describes a step."""

    cdef Step* steps
    cdef int* targets
    cdef int step_count
    cdef int slot_count
    cdef int threads
    cdef int64_t max_bytes
    cdef object weights, functions
    cdef Tensors constants  # which all frames borrow
    cdef list definitions
    cdef list operands
    cdef list feeds
    cdef list fetches
    cdef list idle_frames

    def __cinit__(
        self, list steps, int slot_count, list constants, list feeds, list fetches, int threads, limits, environment
    ):
        cdef Step* step
        self.threads, self.max_bytes = threads, min(limits.max_bytes, 1 << 62)
        self.weights, self.functions = environment.weights, environment.functions
        self.definitions, self.step_count, self.slot_count = steps, len(steps), slot_count
        self.feeds, self.fetches = feeds, fetches
        self.constants = Tensors(constants)
        self.operands, self.idle_frames = [], []
        self.steps = <Step*>zeroed(len(steps), sizeof(Step))
        self.targets = <int*>zeroed(sum([len(definition.targets) for definition in steps]), sizeof(int))
        cdef int* target = self.targets
        for index, definition in enumerate(steps):
            step = &self.steps[<int>index]
            if definition.kernel is not None:
                step.kernel = <void*><Kernel?>definition.kernel
            step.operands = len(self.operands)
            step.input_count, step.output_count = len(definition.inputs), len(definition.outputs)
            step.release_count, step.guard_count = len(definition.releases), len(definition.guards)
            self.operands += (*definition.inputs, *definition.outputs, *definition.releases, *definition.guards)
            step.if_dead = index + 1 if definition.if_dead is None else definition.if_dead
            step.targets = target
            for position in definition.targets:
                target[0] = position
                target += 1
            first_inputs = definition.inputs[:64]
            for position, slot in enumerate(first_inputs if step.input_count <= 64 else ()):
                if slot in definition.releases and first_inputs.count(slot) == 1:
                    step.expiring |= <uint64_t>1 << <int>position

    def __dealloc__(self):
        PyMem_Free(self.steps)
        PyMem_Free(self.targets)

    cdef int run_function(self, Frame frame) except -1 with gil:
        cdef Call* call = &frame.call
        cdef int i
        function = self.definitions[frame.position].function
        if function is None:
            raise InvalidArgumentError("the op does not take these dtypes")
        cdef bint foreign = function.foreign
        inputs = [
            export_tensor(call.inputs[i]) if call.inputs[i].dtype == VARIANT
            else view_as_array(call.inputs[i], frame.keeper)
            for i in range(call.input_count)
        ]
        with frame.deadline:
            outputs = call_registered(frame, function, inputs) if foreign else function(inputs)
        for i in range(call.output_count):
            if call.outputs[i].dtype == DEAD:
                import_tensor(call.outputs[i], outputs[i], call.arena, COPY if foreign else ADOPT)
        return DONE

    cdef int run_steps(self, Frame frame) except -1 nogil:
        cdef Call* call = &frame.call
        cdef Step* step
        cdef Tensor** releases
        cdef int i, status, position = 0
        cdef int64_t work = 0
        cdef Watch* watch = &frame.deadline.watch
        set_kernel_watch(watch)
        while position < self.step_count:
            step = &self.steps[position]
            frame.position = position
            call.inputs = frame.operands + step.operands
            call.outputs = call.inputs + step.input_count
            call.input_count, call.output_count = step.input_count, step.output_count
            call.expiring = step.expiring
            releases = call.outputs + step.output_count
            if any_dead(releases + step.release_count, step.guard_count):
                position = step.if_dead
            else:
                status = (<Kernel>step.kernel).run(call) if step.kernel != NULL else DECLINED
                if watch.cut_short:
                    watch_check(watch)
                if status == DECLINED:
                    set_kernel_watch(NULL)
                    self.run_function(frame)
                    set_kernel_watch(watch)
                    work = POLLED_WORK
                if call.unsealed:
                    for i in range(step.output_count):
                        tensor_seal(call.outputs[i])
                    call.unsealed = False
                if call.scratch != NULL:
                    release_scratch(call)
                if frame.recorder is not None:
                    frame.recorder.record(position, call, status == DECLINED)
                work += STEP_WORK + (call.inputs[0].size if step.input_count else 0)
                work += call.outputs[0].size if step.output_count else 0
                if work >= POLLED_WORK:
                    work = watch_poll(watch)
                position = step.targets[status - JUMP] if status >= JUMP else position + 1
            for i in range(step.release_count):
                tensor_release(releases[i])
        return 0

    cdef int execute(self, Frame frame) except -1:
        cdef int i
        frame.host_fpu_mode = tr_fpu_mode()
        context_reset(frame.call.context)
        if frame.recorder is not None:
            frame.call.flops = frame.recorder.start(self.definitions)
        watch_check(&frame.deadline.watch)
        try:
            with nogil:
                tr_set_fpu_mode(frame.host_fpu_mode | TR_FLUSH_DENORMALS)
                self.run_steps(frame)
        except Exception as error:
            inputs = [
                tensor_spec(frame.call.inputs[i])
                for i in range(frame.call.input_count)
                if frame.call.inputs[i].dtype != DEAD
            ]
            self.definitions[frame.position].explain(error, inputs, frame.context.current_context_id)
            raise
        finally:
            set_kernel_watch(NULL)
            tr_set_fpu_mode(frame.host_fpu_mode)
        return 0

    cdef int load_feeds(self, Frame frame, values) except -1:
        cdef Feed feed
        cdef Py_ssize_t i = 0
        for value in values:
            feed = <Feed>self.feeds[i]
            i += 1
            if not feed.fits(value):
                value = feed.convert(value)
            try:
                frame.keeper.append(import_tensor(frame.slots + feed.slot, value, frame.call.arena, BORROW))
            except (InvalidArgumentError, UnicodeError) as error:
                feed.convert.refuse(value, str(error))
        return 0

    cdef list collect(self, Frame frame, list out):
        cdef Tensor* tensor
        cdef Py_ssize_t i
        for i in range(len(self.fetches)):
            name, slot = self.fetches[i]
            tensor = frame.slots + <int>slot
            if tensor.dtype == DEAD:
                raise InvalidArgumentError(f"{name!r} has no value: it is in a branch that was not taken")
            if out is not None and out[i] is not None:
                check_target(out[i], tensor_spec(tensor), name)
        results = []
        for i in range(len(self.fetches)):
            tensor = frame.slots + <int>self.fetches[i][1]
            # A fetched feed is copied before anything is written, since a target may be that same memory.
            is_new = out is None or out[i] is None or tensor.buffer == NULL
            results.append(export_tensor(tensor) if is_new else None)
        for i in range(len(out) if out is not None else 0):
            if out[i] is not None:
                if results[i] is None:
                    copy_into(out[i], frame.slots + <int>self.fetches[i][1])
                else:
                    out[i][...] = results[i]
                results[i] = out[i]
        return results

    def run(self, values, list workspaces not None, list out, Recorder recorder=None, Deadline deadline=None):
        """One array for each fetch, given one value for each feed.

        The call borrows one of the idle `workspaces`, or adds one. `out` may hold an array to fill for each fetch.
        The deadline is by default that of the `with` around it.
        """
        cdef int i
        if len(values) != len(self.feeds):
            raise InvalidArgumentError(f"the plan takes {len(self.feeds)} feeds, but got {len(values)}")
        cdef Workspace workspace = <Workspace?>workspaces.pop() if workspaces else Workspace()
        cdef Frame frame = <Frame>self.idle_frames.pop() if self.idle_frames else Frame(self)
        workspace.arena.limit = self.max_bytes
        frame.call.arena, frame.call.threads = &workspace.arena, self.threads
        frame.keeper, frame.recorder = [self.constants], recorder
        frame.deadline = deadline or current_deadline() or Deadline()
        try:
            self.load_feeds(frame, values)
            self.execute(frame)
            return self.collect(frame, out)
        finally:
            frame.call.unsealed = False
            release_scratch(&frame.call)
            for i in range(self.slot_count):
                tensor_release(frame.slots + i)
            arena_trim(&workspace.arena)
            frame.keeper = frame.recorder = frame.deadline = None
            workspaces.append(workspace)
            if frame.context_shown:
                frame.context.dispose()
                frame.renew_context(self.weights, self.functions)
            self.idle_frames.append(frame)


cdef int check_target(target, spec, name) except -1:
    if not cnp.PyArray_Check(target):
        raise InvalidArgumentError(f"out[{name!r}] must be an array, but is {type(target).__name__}")
    given = type(spec)(target.dtype, target.shape)
    if given != spec:
        raise InvalidArgumentError(f"out[{name!r}] must be {spec}, but is {given}")
    if not target.flags.writeable:
        raise InvalidArgumentError(f"out[{name!r}] is read-only")
    return 0
