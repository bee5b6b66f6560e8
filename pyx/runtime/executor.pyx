"""Runs a plan's steps: one loop over C structs, which takes the GIL only for a step that is written in Python."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.stdint cimport int64_t, uint64_t

from tailrace._core.parts.context cimport context_reset
from tailrace._core.parts.sequence cimport Sequence
from tailrace._core.runtime.arena cimport Arena, arena_clear, arena_init, arena_trim
from tailrace._core.runtime.boundary cimport Tensors, tensor_spec
from tailrace._core.runtime.call_state cimport CallState, zeroed
from tailrace._core.runtime.feeds cimport collect_results, load_feeds
from tailrace._core.runtime.kernel cimport DECLINED, Call, Kernel
from tailrace._core.runtime.platform cimport TR_FLUSH_DENORMALS, tr_fpu_mode, tr_set_fpu_mode
from tailrace._core.runtime.python_ops cimport run_function
from tailrace._core.runtime.recorder cimport Recorder
from tailrace._core.runtime.tensor cimport DEAD, STRING, VARIANT, Span, Tensor, tensor_release, tensor_seal
from tailrace._core.runtime.watch cimport Deadline, Watch, current_deadline, set_kernel_watch, watch_check, watch_poll

from tailrace.errors import InvalidArgumentError, out_of_memory

cdef enum:  # work is counted in elements, to look at the clock seldom in a cheap loop and often in a costly one
    STEP_WORK = 256
    POLLED_WORK = 65536
    MEASURED_STRINGS = 16  # adding up the lengths of more costs as much as a poll

cdef struct Step:
    void* kernel  # NULL when only a Python function serves the step
    int operands  # where its slots start in a call's table: inputs, outputs, releases, guards
    int input_count
    int output_count
    int release_count
    int guard_count
    int next
    bint has_stand_ins  # the steps up to `next` do its work if it declines
    int if_dead  # the next step, when a guard is dead
    int* targets
    uint64_t expiring


@cython.final
cdef class Workspace:
    """What one call at a time needs beside a program: its memory."""

    cdef Arena arena
    cdef readonly int64_t most_bytes  # that any of its calls held at a time

    def __cinit__(self):
        arena_init(&self.arena, 0)

    def __dealloc__(self):
        arena_clear(&self.arena)


cdef inline bint any_dead(Tensor** slots, int count) noexcept nogil:
    cdef int i
    for i in range(count):
        if slots[i].dtype == DEAD:
            return True
    return False


cdef inline int64_t work_of(const Tensor* tensor) noexcept nogil:
    """A string counts by its bytes, and a list by its items."""
    cdef int64_t i, work = tensor.size
    if tensor.dtype == STRING:
        if tensor.size > MEASURED_STRINGS:
            return POLLED_WORK
        for i in range(tensor.size):
            work += (<Span*>tensor.data)[i].length
    elif tensor.dtype == VARIANT and tensor.size == 1 and (<Sequence**>tensor.data)[0] != NULL:
        work += (<Sequence**>tensor.data)[0].size
    return work


cdef uint64_t expiring_inputs(definition) except? 0:
    """A bit for each input that the step reads once, and no later step at all."""
    cdef uint64_t bits = 0
    cdef int position
    if len(definition.inputs) > 64:
        return 0
    for position, slot in enumerate(definition.inputs):
        if slot in definition.releases and definition.inputs.count(slot) == 1:
            bits |= <uint64_t>1 << position
    return bits


@cython.final
cdef class Program:
    """Steps over integer slots, immutable once built. Slot ~i is constant i. graph/steps.py describes a step."""

    cdef Step* steps
    cdef int* targets
    cdef int step_count
    cdef int slot_count
    cdef int threads
    cdef int64_t max_bytes
    cdef object weights, functions, tables
    cdef Tensors constants  # which all calls borrow
    cdef list definitions
    cdef list operands
    cdef list feeds
    cdef list fetches
    cdef list idle_states

    def __cinit__(
        self, list steps, int slot_count, list constants, list feeds, list fetches, int threads, limits, environment
    ):
        self.definitions = steps
        self.step_count = len(steps)
        self.slot_count = slot_count
        self.constants = Tensors(constants)
        self.feeds = feeds
        self.fetches = fetches
        self.threads = threads
        self.max_bytes = min(limits.max_bytes, 1 << 62)
        self.weights = environment.weights
        self.functions = environment.functions
        self.tables = environment.state.tables
        self.operands = []
        self.idle_states = []
        self.lay_out_steps()

    def __dealloc__(self):
        PyMem_Free(self.steps)
        PyMem_Free(self.targets)

    cdef int lay_out_steps(self) except -1:
        cdef Step* step
        cdef int index
        self.steps = <Step*>zeroed(self.step_count, sizeof(Step))
        self.targets = <int*>zeroed(sum([len(definition.targets) for definition in self.definitions]), sizeof(int))
        cdef int* target = self.targets
        for index, definition in enumerate(self.definitions):
            step = &self.steps[index]
            if definition.kernel is not None:
                step.kernel = <void*><Kernel?>definition.kernel
            step.operands = len(self.operands)
            step.input_count = len(definition.inputs)
            step.output_count = len(definition.outputs)
            step.release_count = len(definition.releases)
            step.guard_count = len(definition.guards)
            self.operands += (*definition.inputs, *definition.outputs, *definition.releases, *definition.guards)
            step.next = index + 1 + definition.stands_for
            step.has_stand_ins = definition.stands_for > 0
            step.if_dead = step.next if definition.if_dead is None else definition.if_dead
            step.expiring = expiring_inputs(definition)
            step.targets = target
            for position in definition.targets:
                target[0] = position
                target += 1
        return 0

    cdef int run_in_python(self, CallState state) except -1 with gil:
        return run_function(state, self.definitions[state.position].function)

    cdef inline int run_step(self, CallState state, const Step* step) except -1 nogil:
        """Returns what the kernel did."""
        cdef Call* call = &state.step.call
        cdef int i, status = DECLINED
        if step.kernel != NULL:
            status = (<Kernel>step.kernel).run(call)
        if state.deadline.watch.cut_short:  # before anything reads the outputs, which may be half written
            watch_check(&state.deadline.watch)
        if status == DECLINED:
            if step.has_stand_ins:
                return status
            self.run_in_python(state)
        if call.unsealed:
            for i in range(step.output_count):
                tensor_seal(call.outputs[i])
            call.unsealed = False
        if call.scratch != NULL:
            state.release_scratch()
        if state.recorder is not None:
            state.recorder.record(state.position, call, status == DECLINED)
        return status

    cdef int run_steps(self, CallState state) except -1 nogil:
        cdef Call* call = &state.step.call
        cdef const Step* step
        cdef Tensor** releases
        cdef int i, status, position = 0
        cdef int64_t work = 0
        while position < self.step_count:
            step = &self.steps[position]
            state.position = position
            call.inputs = state.operands + step.operands
            call.outputs = call.inputs + step.input_count
            call.input_count = step.input_count
            call.output_count = step.output_count
            call.expiring = step.expiring
            releases = call.outputs + step.output_count
            if any_dead(releases + step.release_count, step.guard_count):
                position = step.if_dead
            else:
                status = self.run_step(state, step)
                if status == DECLINED and step.has_stand_ins:
                    position += 1
                    continue
                work += POLLED_WORK if status == DECLINED else STEP_WORK
                if status < JUMP:  # a jump only hands its values on
                    for i in range(step.input_count + step.output_count):  # the outputs follow the inputs
                        work += work_of(call.inputs[i])
                if work >= POLLED_WORK:
                    work = 0
                    watch_poll(&state.deadline.watch)
                    if state.tables.allowance < 0:
                        state.tables.sweep(state.slots, state.slot_count)
                position = step.targets[status - JUMP] if status >= JUMP else step.next
            for i in range(step.release_count):
                tensor_release(releases[i])
        return 0

    cdef int execute(self, CallState state) except -1:
        cdef Call* call = &state.step.call
        state.host_fpu_mode = tr_fpu_mode()
        context_reset(call.context)
        if state.recorder is not None:
            state.recorder.start(self.definitions)
            call.flops = 0
        try:
            with nogil:
                tr_set_fpu_mode(state.host_fpu_mode | TR_FLUSH_DENORMALS)
                self.run_steps(state)
        except Exception as error:
            self.explain(state, error)
        finally:
            tr_set_fpu_mode(state.host_fpu_mode)
        return 0

    cdef int explain(self, CallState state, error) except -1:
        """Raise the error again, with the node and its inputs."""
        cdef Call* call = &state.step.call
        cdef int i
        if state.deadline.watch.cut_short:  # the kernel may have stumbled over its own unfinished work
            try:
                watch_check(&state.deadline.watch)
            except Exception as stop:
                error = stop
        inputs = [tensor_spec(call.inputs[i]) for i in range(call.input_count) if call.inputs[i].dtype != DEAD]
        self.definitions[state.position].explain(error, inputs, state.context.current_context_id)
        raise error

    cdef CallState take_state(self):
        if self.idle_states:
            return <CallState>self.idle_states.pop()
        cdef CallState state
        try:
            state = CallState(self.weights, self.functions, self.tables)
            state.lay_out(self.constants, self.slot_count, self.operands)
        except MemoryError as error:
            raise out_of_memory("the call's slots", error) from error
        state.step.call.threads = self.threads
        return state

    def run(self, values, list workspaces not None, list out, Recorder recorder=None, Deadline deadline=None):
        """One array for each fetch, given one value for each feed.

        The call borrows one of the idle `workspaces`, or adds one. `out` may hold an array to fill for each fetch.
        The deadline is by default that of the `with` around it.
        """
        if len(values) != len(self.feeds):
            raise InvalidArgumentError(f"the plan takes {len(self.feeds)} feeds, but got {len(values)}")
        if deadline is None:
            deadline = current_deadline() or Deadline()
        cdef Watch* watch = &deadline.watch
        watch_check(watch)
        cdef CallState state = self.take_state()
        cdef Workspace workspace = <Workspace?>workspaces.pop() if workspaces else Workspace()
        workspace.arena.limit = self.max_bytes
        state.step.call.arena = &workspace.arena
        state.keeper = [self.constants]
        state.deadline = deadline
        state.recorder = recorder
        state.tables.start()
        set_kernel_watch(watch)
        try:
            load_feeds(state, self.feeds, values)
            self.execute(state)
            return collect_results(state, self.fetches, out)
        finally:
            set_kernel_watch(NULL)
            state.clear()
            workspace.most_bytes = max(workspace.most_bytes, workspace.arena.peak)
            arena_trim(&workspace.arena)
            workspaces.append(workspace)
            self.idle_states.append(state)
