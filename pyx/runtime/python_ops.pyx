"""Hands a step's inputs to Python as read-only arrays, and takes its results back."""

from tailrace._core.parts.containers cimport Container, export_tensor, import_tensor
from tailrace._core.parts.sequence cimport ARRAY, Sequence, sequence_assign
from tailrace._core.runtime.boundary cimport ADOPT, COPY, view_as_array
from tailrace._core.runtime.kernel cimport Call
from tailrace._core.runtime.platform cimport TR_FLUSH_DENORMALS, tr_set_fpu_mode
from tailrace._core.runtime.tensor cimport DEAD, VARIANT, tensor_share
from tailrace._core.runtime.watch cimport set_kernel_watch

from tailrace.errors import InvalidArgumentError


cdef dict show_containers(CallState state, list inputs):
    """Put the lists and arrays among the inputs into the context. Returns the position of each array."""
    cdef Call* call = &state.step.call
    cdef int i
    arrays = {}
    state.context_shown = True
    for i in range(call.input_count):
        if call.inputs[i].dtype == VARIANT and call.inputs[i].size == 1 and inputs[i].item() is not None:
            container = inputs[i].item()
            if (<Container>container).sequence.variant.kind == ARRAY:
                state.context.add_tensor_array(container)
                arrays[container] = i
            else:
                state.context.add_tensor_list(container)
    return arrays


cdef list call_registered(CallState state, function, list inputs):
    """The op sees copies of lists and arrays. What it writes to an array is copied back, and keeps its identity."""
    cdef Call* call = &state.step.call
    cdef Sequence* original
    cdef int i
    arrays = show_containers(state, inputs)
    tr_set_fpu_mode(state.host_fpu_mode)
    outputs = function(inputs, state.context.snapshot())
    tr_set_fpu_mode(state.host_fpu_mode | TR_FLUSH_DENORMALS)
    if not arrays:
        return outputs
    for container, i in arrays.items():
        original = (<Sequence**>call.inputs[i].data)[0]
        sequence_assign(original, (<Container>container).sequence)
    for i in range(call.output_count):
        if outputs[i].size == 1 and outputs[i].item() in arrays:
            tensor_share(call.outputs[i], call.inputs[<int>arrays[outputs[i].item()]])
    return outputs


cdef int run_function(CallState state, function) except -1:
    cdef Call* call = &state.step.call
    cdef int i
    if function is None:
        raise InvalidArgumentError("the op does not take these dtypes")
    cdef bint foreign = function.foreign
    inputs = []
    for i in range(call.input_count):
        if call.inputs[i].dtype == VARIANT:
            inputs.append(export_tensor(call.inputs[i]))
        else:
            inputs.append(view_as_array(call.inputs[i], state.keeper))
    # Native code that the function calls must run to its end, since nothing would drop what it had half done.
    set_kernel_watch(NULL)
    with state.deadline:
        outputs = call_registered(state, function, inputs) if foreign else function(inputs)
    set_kernel_watch(&state.deadline.watch)
    for i in range(call.output_count):
        if call.outputs[i].dtype == DEAD:
            import_tensor(call.outputs[i], outputs[i], call.arena, COPY if foreign else ADOPT)
    return 0
