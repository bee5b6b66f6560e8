"""Non-max suppression, hard and soft. Candidates wait in a heap, so only those that are looked at get sorted."""

from libc.math cimport INFINITY, expf
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from tailrace._core.runtime.boundary cimport Tensors
from tailrace._core.runtime.kernel cimport (
    DECLINED,
    DONE,
    Call,
    Kernel,
    new_matrix,
    new_output,
    new_scalar,
    new_vector,
    read_int,
    require_rank,
    scratch,
)
from tailrace._core.runtime.pacing cimport pace, stops_at
from tailrace._core.runtime.tensor cimport FLOAT32, INT32, Shape, Tensor, checked_product, fail
from tailrace._core.runtime.watch cimport poll_kernel

import numpy as np

cdef enum:
    NONE = -1
    SAMPLE_STEP = 37  # between the scores from which a cutoff is estimated; a prime, so as to see all classes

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


cdef void make_heap(Candidate* heap, int64_t size) noexcept nogil:
    cdef int64_t i
    for i in range(size // 2 - 1, -1, -1):
        sift_down(heap, size, i)


cdef inline Candidate pop(Candidate* heap, int64_t* size) noexcept nogil:
    cdef Candidate best = heap[0]
    size[0] -= 1
    heap[0] = heap[size[0]]
    sift_down(heap, size[0], 0)
    return best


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
    make_heap(heap, size)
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


cdef float read_threshold(const Tensor* tensor) except? -12345 nogil:
    if tensor.dtype != FLOAT32 or tensor.shape.rank:
        fail("each threshold must be a float32 scalar")
    return (<float*>tensor.data)[0]


cdef class OverlapSuppression(Kernel):
    """Takes a matrix of overlaps in the place of boxes."""

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* overlaps = call.inputs[0]
        cdef const Tensor* scores = call.inputs[1]
        cdef int64_t i, index, count = 0, size = 0, boxes = scores.size, work = 0
        cdef int64_t most = read_int(call.inputs[2], "max_output_size")
        cdef float limit = read_threshold(call.inputs[3]), least = read_threshold(call.inputs[4])
        if scores.dtype != FLOAT32 or overlaps.dtype != FLOAT32 or scores.shape.rank != 1 or overlaps.shape.rank != 2:
            fail("the overlaps must be a float32 matrix, and the scores a float32 vector")
        if overlaps.shape.dims[0] != boxes or overlaps.shape.dims[1] != boxes:
            fail("the overlaps must be a square matrix, with a score for each row")
        if most < 0:
            fail("max_output_size must not be negative")
        cdef Candidate* heap = <Candidate*>scratch(call, boxes, sizeof(Candidate))
        cdef int32_t* chosen = <int32_t*>scratch(call, boxes, sizeof(int32_t))
        for i in range(boxes):
            heap[size] = Candidate((<float*>scores.data)[i], <int32_t>i, 0)
            size += heap[size].score > least
        make_heap(heap, size)
        while size and count < most:
            pace(&work, count)
            index = pop(heap, &size).index
            for i in range(count):
                if not (<float*>overlaps.data)[index * boxes + chosen[i]] <= limit:  # a NaN suppresses
                    break
            else:
                chosen[count] = <int32_t>index
                count += 1
        memcpy(new_vector(call, 0, INT32, count), chosen, count * sizeof(int32_t))
        return DONE


# One image's boxes and their scores for each class, with room for the work on them.
cdef struct Detections:
    const float* corners
    const float* scores
    int64_t boxes, classes, shapes  # a box has one shape, or one for each class
    int64_t most, most_per_class
    Thresholds limits
    Candidate* heap  # an index is class * boxes + box, so that ties go to the first class
    Candidate* chosen  # `compared` is the class's choice before this one
    int32_t* latest  # each class's last choice


cdef inline const float* corners_of(const Detections* image, int32_t index) noexcept nogil:
    cdef int32_t label = index // <int32_t>image.boxes, box = index % <int32_t>image.boxes
    return image.corners + 4 * (box * image.shapes + (label if image.shapes > 1 else 0))


cdef float score_of_rank(const Detections* image, int64_t rank) noexcept nogil:
    """About the score that so many others exceed, or the threshold if that is higher."""
    cdef int64_t i, _, size = 0
    for i in range(image.boxes * image.classes // SAMPLE_STEP):
        image.heap[size] = Candidate(image.scores[i * SAMPLE_STEP], 0, 0)
        size += image.heap[size].score > image.limits.score
    if rank // SAMPLE_STEP >= size // 2:
        return image.limits.score
    make_heap(image.heap, size)
    for _ in range(rank // SAMPLE_STEP):
        pop(image.heap, &size)
    return image.heap[0].score


cdef int64_t gather_between(const Detections* image, float low, float high) noexcept nogil:
    """Make a heap of the scores above `low`, up to `high`."""
    cdef const float* scores = image.scores
    cdef int64_t i, size = 0
    for i in range(image.boxes * image.classes):
        if scores[i] > low and scores[i] <= high:
            image.heap[size] = Candidate(scores[i], <int32_t>(i % image.classes * image.boxes + i // image.classes), 0)
            size += 1
    make_heap(image.heap, size)
    return size


cdef int64_t select_of_all_classes(const Detections* image) except -1 nogil:
    """All classes take turns by score, so the work ends with the last result. Candidates come in growing bands."""
    cdef int64_t size, earlier, count = 0, work = 0, rank = 2 * image.most + 2 * SAMPLE_STEP
    cdef int32_t other, label
    cdef float low, high = INFINITY
    cdef const float* corners
    cdef Candidate best
    memset(image.latest, NONE, image.classes * sizeof(int32_t))
    while count < image.most and high > image.limits.score:
        poll_kernel()
        low = score_of_rank(image, rank)
        size = gather_between(image, low, high)
        high, rank = low, 6 * rank
        while size and count < image.most:
            pace(&work, count)
            best = pop(image.heap, &size)
            label, corners = best.index // <int32_t>image.boxes, corners_of(image, best.index)
            other, earlier = image.latest[label], 0
            while other != NONE:
                if overlap(corners, corners_of(image, image.chosen[other].index)) > image.limits.overlap:
                    break
                other, earlier = image.chosen[other].compared, earlier + 1
            if other == NONE and earlier < image.most_per_class:
                image.chosen[count] = Candidate(best.score, best.index, image.latest[label])
                image.latest[label] = <int32_t>count
                count += 1
    return count


cdef class CombinedSuppression(Kernel):
    """The outputs are the boxes, their scores and their classes, with zeros after them, and their counts."""

    cdef bint pads_per_class, clips

    def __init__(self, bint pads_per_class, bint clips):
        self.pads_per_class, self.clips = pads_per_class, clips

    cdef int64_t prepare(self, Call* call, Detections* image) except -1 nogil:
        """Gives the length of each image's results."""
        cdef const Tensor* boxes = call.inputs[0]
        cdef const Tensor* scores = call.inputs[1]
        if boxes.dtype != FLOAT32 or scores.dtype != FLOAT32 or boxes.shape.rank != 4 or scores.shape.rank != 3:
            fail("the boxes and the scores must be float32, of ranks 4 and 3")
        image.boxes, image.classes, image.shapes = scores.shape.dims[1], scores.shape.dims[2], boxes.shape.dims[2]
        cdef bint agree = boxes.shape.dims[0] == scores.shape.dims[0] and boxes.shape.dims[1] == image.boxes
        if not agree or image.shapes not in (1, image.classes) or boxes.shape.dims[3] != 4:
            fail("the scores must be [batch, boxes, classes], and the boxes [batch, boxes, 1 or classes, 4]")
        cdef int64_t size = read_int(call.inputs[3], "max_total_size")
        cdef int64_t candidates = checked_product(image.boxes, image.classes)
        image.most_per_class = read_int(call.inputs[2], "max_output_size_per_class")
        image.limits = Thresholds(read_threshold(call.inputs[4]), read_threshold(call.inputs[5]), 0)
        if image.most_per_class <= 0 or size <= 0:
            fail("max_output_size_per_class and max_total_size must be positive")
        if candidates >> 31 or not 0 <= image.limits.overlap <= 1:
            fail("iou_threshold must be in [0, 1], and an image's scores fewer than 2**31")
        cdef int64_t of_classes = checked_product(image.most_per_class, image.classes)
        image.most = min(size, of_classes, candidates)
        image.heap = <Candidate*>scratch(call, candidates + image.most, sizeof(Candidate))
        image.chosen = image.heap + candidates
        image.latest = <int32_t*>scratch(call, image.classes, sizeof(int32_t))
        return min(size, of_classes) if self.pads_per_class else size

    cdef int run(self, Call* call) except -1 nogil:
        cdef Detections image
        cdef Shape shape
        cdef int64_t n, i, k, at, size = self.prepare(call, &image), batch = call.inputs[1].shape.dims[0]
        shape.rank, shape.dims[0], shape.dims[1], shape.dims[2] = 3, batch, size, 4
        cdef float* corners = <float*>new_output(call, 0, FLOAT32, &shape)
        cdef float* scores = <float*>new_matrix(call, 1, FLOAT32, batch, size)
        cdef float* labels = <float*>new_matrix(call, 2, FLOAT32, batch, size)
        cdef int32_t* counts = <int32_t*>new_vector(call, 3, INT32, batch)
        cdef float corner
        for k in range(3):
            memset(call.outputs[k].data, 0, call.outputs[k].size * sizeof(float))
        for n in range(batch):
            image.corners = <float*>call.inputs[0].data + n * image.boxes * image.shapes * 4
            image.scores = <float*>call.inputs[1].data + n * image.boxes * image.classes
            counts[n] = <int32_t>select_of_all_classes(&image)
            for i in range(counts[n]):
                at = n * size + i
                scores[at], labels[at] = image.chosen[i].score, image.chosen[i].index // image.boxes
                for k in range(4):
                    corner = corners_of(&image, image.chosen[i].index)[k]
                    corners[4 * at + k] = min(max(corner, <float>0), <float>1) if self.clips else corner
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
