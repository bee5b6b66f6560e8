"""Non-max suppression, hard and soft. Candidates wait in a heap, so only those that are looked at get sorted."""

from libc.math cimport INFINITY, expf
from libc.stdint cimport int32_t, int64_t

from tailrace._core.runtime.boundary cimport Tensors
from tailrace._core.runtime.kernel cimport (
    DECLINED,
    DONE,
    Call,
    Kernel,
    new_scalar,
    new_vector,
    read_int,
    require_rank,
    scratch,
)
from tailrace._core.runtime.pacing cimport stops_at
from tailrace._core.runtime.tensor cimport FLOAT32, INT32, Tensor, fail

import numpy as np

cdef struct Candidate:
    float score
    int32_t index
    int32_t compared  # with so many of the selected

cdef struct Thresholds:
    float overlap
    float score
    float sigma


cdef inline bint precedes(const Candidate* a, const Candidate* b) noexcept nogil:
    return a.score > b.score or (a.score == b.score and a.index < b.index)


cdef void sift_down(Candidate* heap, int64_t size, int64_t position) noexcept nogil:
    cdef Candidate moving = heap[position]
    cdef int64_t child = 2 * position + 1
    while child < size:
        child += child + 1 < size and precedes(heap + child + 1, heap + child)
        if not precedes(heap + child, &moving):
            break
        heap[position] = heap[child]
        position = child
        child = 2 * child + 1
    heap[position] = moving


cdef inline float shared_length(const float* a, const float* b) noexcept nogil:
    """Along one axis. A box is [y1, x1, y2, x2], with its corners in either order."""
    cdef float start = max(min(a[0], a[2]), min(b[0], b[2]))
    cdef float end = min(max(a[0], a[2]), max(b[0], b[2]))
    return max(end - start, <float>0)


cdef inline float overlap(const float* a, const float* b) noexcept nogil:
    cdef float area_a = abs(a[2] - a[0]) * abs(a[3] - a[1]), area_b = abs(b[2] - b[0]) * abs(b[3] - b[1])
    cdef float shared = shared_length(a, b) * shared_length(a + 1, b + 1)
    return <float>0 if area_a <= 0 or area_b <= 0 else shared / (area_a + area_b - shared)


cdef int64_t select(
    Candidate* chosen, int64_t most, Candidate* heap, const Tensor* boxes, const Tensor* scores, Thresholds limits
) noexcept nogil:
    """Compare the best candidate with those chosen since its last turn, each of which may lower its score.

    If its score holds, it is chosen. If that falls to the threshold, it is dropped. Otherwise it sinks in the heap.
    """
    cdef const float* corners = <float*>boxes.data
    cdef const float* score = <float*>scores.data
    cdef int64_t i, size = 0, count = 0, turns = 0
    cdef float before, similarity, scale = <float>-0.5 / limits.sigma if limits.sigma > 0 else 0
    for i in range(scores.size):
        if score[i] > limits.score:
            heap[size] = Candidate(score[i], <int32_t>i, 0)
            size += 1
    for i in range(size // 2 - 1, -1, -1):
        sift_down(heap, size, i)
    while size and count < most:
        turns += 1
        if stops_at(turns):
            break
        before = heap.score
        for i in range(count - 1, heap.compared - 1, -1):
            similarity = overlap(corners + 4 * <int64_t>heap.index, corners + 4 * <int64_t>chosen[i].index)
            if scale:
                heap.score *= expf(scale * similarity * similarity)
            elif similarity > limits.overlap:
                heap.score = -INFINITY
            if not heap.score > limits.score:
                break
        heap.compared = <int32_t>count
        if heap.score == before:
            chosen[count] = heap[0]
            count += 1
        if heap.score == before or not heap.score > limits.score:
            size -= 1
            heap[0] = heap[size]
        sift_down(heap, size, 0)
    return count


cdef int check_inputs(const Tensor* boxes, const Tensor* scores, Thresholds limits) except -1 nogil:
    if boxes.shape.rank != 2 or boxes.shape.dims[1] != 4 or scores.shape.rank != 1 or 4 * scores.size != boxes.size:
        fail("the boxes must be a matrix of four columns, and the scores a vector with one for each")
    if scores.size >> 31 or not 0 <= limits.overlap <= 1 or not limits.sigma >= 0:
        fail("iou_threshold must be in [0, 1], soft_nms_sigma not negative, and the boxes fewer than 2**31")
    return 0


cdef class Suppression(Kernel):
    """The outputs are the indices, then with three the scores, then with two or three their count."""

    cdef bint pads

    def __init__(self, bint pads):
        self.pads = pads

    cdef int run(self, Call* call) except -1 nogil:
        cdef float[3] given = [0, -INFINITY, 0]
        cdef int k
        for k in range(call.input_count):
            if k >= 2:
                require_rank(call.inputs[k], 0, "max_output_size and each threshold")
            if k != 2 and call.inputs[k].dtype != FLOAT32:
                return DECLINED
        for k in range(3, min(call.input_count, 6)):
            given[k - 3] = (<float*>call.inputs[k].data)[0]
        cdef Thresholds limits = Thresholds(given[0], given[1], given[2])
        cdef int64_t i, most = read_int(call.inputs[2], "max_output_size"), size = call.inputs[1].size
        check_inputs(call.inputs[0], call.inputs[1], limits)
        if most < 0:
            fail("max_output_size is negative")
        cdef Candidate* chosen = <Candidate*>scratch(call, 2 * size, sizeof(Candidate))
        cdef int64_t count = select(chosen, most, chosen + size, call.inputs[0], call.inputs[1], limits)
        size = most if self.pads else count
        cdef int32_t* indices = <int32_t*>new_vector(call, 0, INT32, size)
        cdef float* scores = <float*>new_vector(call, 1, FLOAT32, size) if call.output_count == 3 else NULL
        for i in range(size):
            indices[i] = chosen[i].index if i < count else 0
            if scores != NULL:
                scores[i] = chosen[i].score if i < count else 0
        if call.output_count > 1:
            (<int32_t*>new_scalar(call, call.output_count - 1, INT32))[0] = <int32_t>count
        return DONE


def suppress(boxes, scores, int64_t most, float iou_threshold, float score_threshold=-INFINITY, float sigma=0):
    """For ops that are written in NumPy: the indices and the scores of the boxes that stay."""
    candidates = np.empty(2 * scores.size, [("score", "f4"), ("index", "i4"), ("compared", "i4")])
    cdef Tensors given = Tensors([boxes.astype(np.float32), scores.astype(np.float32), candidates.view(np.int32)])
    cdef Thresholds limits = Thresholds(iou_threshold, score_threshold, sigma)
    cdef Candidate* chosen = <Candidate*>given.items[2].data
    cdef int64_t count
    with nogil:
        check_inputs(given.items, given.items + 1, limits)
        count = select(chosen, most, chosen + given.items[1].size, given.items, given.items + 1, limits)
    return candidates["index"][:count], candidates["score"][:count]
