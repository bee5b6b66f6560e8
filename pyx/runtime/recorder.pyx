"""Times the steps of one call. A step's time runs from the end of the one before it."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free

from tailrace._core.runtime.boundary cimport tensor_spec
from tailrace._core.runtime.platform cimport tr_nanoseconds
from tailrace._core.runtime.tensor cimport DEAD, Tensor, byte_size


cdef tuple alive(Tensor** tensors, int count):
    return tuple([tensor_spec(tensors[i]) for i in range(count) if tensors[i].dtype != DEAD])


cdef tuple specs_of(Call* call):
    return alive(call.inputs, call.input_count), alive(call.outputs, call.output_count)


cdef class Recorder:
    def __dealloc__(self):
        PyMem_Free(self.recorded)

    cdef int start(self, list steps) except -1:
        PyMem_Free(self.recorded)
        self.steps = steps
        self.specs = {}
        self.recorded = <Sample*>PyMem_Calloc(len(steps) + 1, sizeof(Sample))
        if self.recorded == NULL:
            raise MemoryError
        self.origin = self.resumed = tr_nanoseconds()
        return 0

    cdef int record(self, int position, Call* call, bint in_python) except -1 nogil:
        cdef int64_t now = tr_nanoseconds()
        cdef Sample* sample = &self.recorded[position]
        cdef int i
        if sample.calls == 0:
            sample.start = self.resumed - self.origin
            with gil:
                self.specs[position] = specs_of(call)
        sample.calls += 1
        sample.nanoseconds += now - self.resumed
        sample.flops += call.flops
        sample.in_python |= in_python
        call.flops = 0
        for i in range(call.input_count + call.output_count):  # the outputs follow the inputs
            if call.inputs[i].dtype != DEAD:
                sample.bytes += byte_size(call.inputs[i])
        self.resumed = tr_nanoseconds()
        self.origin += self.resumed - now
        return 0

    def samples(self):
        """(step, inputs, outputs, in_python, calls, start, nanoseconds, flops, bytes) for each step that ran."""
        cdef const Sample* s
        rows = []
        for position, specs in sorted(self.specs.items()):
            s = &self.recorded[<int>position]
            rows.append((self.steps[position], *specs, s.in_python, s.calls, s.start, s.nanoseconds, s.flops, s.bytes))
        return rows
