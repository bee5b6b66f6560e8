"""CTC's prefix beam search. It prunes in TensorFlow's order, on which the results of a narrow beam depend."""

from libc.math cimport INFINITY, exp, log, log1p
from libc.stdint cimport int64_t

from tailrace._core.runtime.kernel cimport DONE, Call, Kernel, new_matrix, new_vector, read_ints, require_rank, scratch
from tailrace._core.runtime.pacing cimport pace
from tailrace._core.runtime.tensor cimport FLOAT32, FLOAT64, INT64, Tensor, checked_product, fail

cdef struct Score:  # log probabilities of the paths that spell a prefix, by what they end in
    double total
    double blank
    double label

cdef struct Prefix:  # a node of the tree of labels; its total is -inf while it is out of the beam
    Prefix* parent
    Prefix* first_child
    Prefix* sibling
    int64_t label
    Score before
    Score now

cdef struct Search:
    int64_t width
    int64_t blank  # the last class
    double* logs  # of the classes, at this time
    Prefix* root
    Prefix* unused  # the next free node
    Prefix* spare  # a list of this time's new nodes that dropped out, so the tree grows by at most the width
    Prefix** beam  # a heap, with the least likely at its top
    int64_t size
    Prefix** branches  # the beam of the time before, with the likeliest first
    Prefix** children  # of one branch, by label
    int64_t work


cdef inline Score impossible() noexcept nogil:
    return Score(-INFINITY, -INFINITY, -INFINITY)


cdef inline void start_prefix(Prefix* prefix, Prefix* parent, int64_t label) noexcept nogil:
    prefix.parent, prefix.first_child, prefix.label = parent, NULL, label
    prefix.before = impossible()
    prefix.now = impossible()


cdef inline double log_add(double a, double b) noexcept nogil:
    if a < b:
        a, b = b, a
    return a if b == -INFINITY else a + log1p(exp(b - a))


cdef void push(Search* search, Prefix* prefix) noexcept nogil:
    cdef int64_t hole = search.size
    search.size += 1
    while hole > 0 and prefix.now.total < search.beam[(hole - 1) // 2].now.total:
        search.beam[hole] = search.beam[(hole - 1) // 2]
        hole = (hole - 1) // 2
    search.beam[hole] = prefix


cdef Prefix* pop(Search* search) noexcept nogil:
    cdef Prefix** beam = search.beam
    cdef Prefix* least = beam[0]
    cdef int64_t hole = 0, child = 1
    search.size -= 1
    cdef Prefix* last = beam[search.size]
    while child < search.size:
        if child + 1 < search.size:
            child += beam[child + 1].now.total < beam[child].now.total
        if not beam[child].now.total < last.now.total:
            break
        beam[hole] = beam[child]
        hole, child = child, 2 * child + 1
    beam[hole] = last
    return least


cdef int64_t take_branches(Search* search) noexcept nogil:
    cdef int64_t i, count = search.size
    for i in range(count - 1, -1, -1):
        search.branches[i] = pop(search)
    return count


cdef inline bint is_candidate(const Search* search, double total) noexcept nogil:
    return total > (search.beam[0].now.total if search.size == search.width else -INFINITY)


cdef inline double lead_in(const Prefix* prefix, int64_t label) noexcept nogil:
    """A label repeats only after a blank."""
    return prefix.before.blank if label == prefix.label else prefix.before.total


cdef void read_logs(Search* search, const Tensor* logits, int64_t start) noexcept nogil:
    cdef double* logs = search.logs
    cdef double highest = -INFINITY, total = 0
    cdef int64_t i
    for i in range(search.blank + 1):
        logs[i] = (<float*>logits.data)[start + i] if logits.dtype == FLOAT32 else (<double*>logits.data)[start + i]
        highest = max(highest, logs[i])
    for i in range(search.blank + 1):
        total += exp(logs[i] - highest)
    total = highest + log(total)
    for i in range(search.blank + 1):
        logs[i] -= total


cdef void extend(Search* search, Prefix* branch, const Prefix* first_new) noexcept nogil:
    """Offer the beam each prefix that is one label longer. A new node that drops out again is reused."""
    cdef Prefix* child = branch.first_child
    cdef Prefix* dropped
    cdef int64_t label
    cdef double total
    while child != NULL:
        search.children[child.label] = child
        child = child.sibling
    for label in range(search.blank):
        child = search.children[label]
        search.children[label] = NULL
        if child != NULL and child.now.total != -INFINITY:
            continue
        total = search.logs[label] + lead_in(branch, label)
        if not is_candidate(search, total):
            if child != NULL:
                child.before = impossible()
            continue
        if search.size == search.width:
            dropped = pop(search)
            dropped.now = impossible()
            if dropped >= first_new:
                dropped.sibling = search.spare
                search.spare = dropped
        if child == NULL:
            if search.spare != NULL:
                child = search.spare
                search.spare = child.sibling
            else:
                child = search.unused
                search.unused += 1
            start_prefix(child, branch, label)
        child.now = Score(total, -INFINITY, total)
        push(search, child)


cdef int advance(Search* search) except -1 nogil:
    cdef int64_t i, count = take_branches(search)
    cdef Prefix* first_new = search.unused
    cdef Prefix* prefix
    search.spare = NULL
    for i in range(count):
        search.branches[i].before = search.branches[i].now
    for i in range(count):
        prefix = search.branches[i]
        if prefix.parent != NULL:
            if prefix.parent.now.total != -INFINITY:
                prefix.now.label = log_add(prefix.now.label, lead_in(prefix.parent, prefix.label))
            prefix.now.label += search.logs[prefix.label]
        prefix.now.blank = prefix.before.total + search.logs[search.blank]
        prefix.now.total = log_add(prefix.now.blank, prefix.now.label)
        push(search, prefix)
    for i in range(count):
        pace(&search.work, search.blank)
        if is_candidate(search, search.branches[i].before.total):
            extend(search, search.branches[i], first_new)
    prefix = first_new
    while prefix < search.unused:
        prefix.sibling = prefix.parent.first_child
        prefix.parent.first_child = prefix
        prefix += 1
    return 0


cdef int64_t spell_backwards(const Prefix* prefix, bint merge_repeated, int64_t* labels) noexcept nogil:
    cdef int64_t count = 0
    while prefix.parent != NULL:
        if not (merge_repeated and count and labels[count - 1] == prefix.label):
            labels[count] = prefix.label
            count += 1
        prefix = prefix.parent
    return count


cdef class BeamSearch(Kernel):
    cdef int64_t width
    cdef int paths
    cdef bint merge_repeated

    def __init__(self, int64_t width, int paths, bint merge_repeated):
        self.width, self.paths, self.merge_repeated = width, paths, merge_repeated

    cdef int write_path(
        self, Call* call, int path, const int64_t* labels, const int64_t* counts, int64_t steps, int64_t batch
    ) except -1 nogil:
        """One sparse tensor, from a row of reversed labels for each sequence."""
        cdef int64_t row, i, total = 0, longest = 0
        for row in range(batch):
            total += counts[row]
            longest = max(longest, counts[row])
        cdef int64_t* indices = <int64_t*>new_matrix(call, path, INT64, total, 2)
        cdef int64_t* values = <int64_t*>new_vector(call, self.paths + path, INT64, total)
        cdef int64_t* shape = <int64_t*>new_vector(call, 2 * self.paths + path, INT64, 2)
        shape[0], shape[1] = batch, longest
        total = 0
        for row in range(batch):
            for i in range(counts[row]):
                indices[2 * total], indices[2 * total + 1] = row, i
                values[total] = labels[row * steps + counts[row] - 1 - i]
                total += 1
        return 0

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* logits = call.inputs[0]
        require_rank(logits, 3, "the logits")
        require_rank(call.inputs[1], 1, "the lengths")
        if logits.dtype != FLOAT32 and logits.dtype != FLOAT64:
            fail("the logits must be float32 or float64")
        cdef int64_t steps = logits.shape.dims[0], batch = logits.shape.dims[1], classes = logits.shape.dims[2]
        if logits.size == 0 or call.inputs[1].size != batch:
            fail("the logits may not be empty, and each of the {} sequences needs a length", batch)
        cdef const int64_t* lengths = read_ints(call, call.inputs[1], "the lengths")
        cdef int64_t* labels = <int64_t*>scratch(call, checked_product(self.paths, batch * steps), sizeof(int64_t))
        cdef int64_t* counts = <int64_t*>scratch(call, checked_product(self.paths, batch), sizeof(int64_t))
        cdef char* scores = new_matrix(call, 3 * self.paths, logits.dtype, batch, self.paths)
        cdef Search search
        cdef int64_t row, i, slot
        cdef int path
        search.width, search.blank, search.work = self.width, classes - 1, 0
        search.logs = <double*>scratch(call, classes, sizeof(double))
        search.root = <Prefix*>scratch(call, checked_product(steps + 2, self.width), sizeof(Prefix))
        search.beam = <Prefix**>scratch(call, self.width, sizeof(Prefix*))
        search.branches = <Prefix**>scratch(call, self.width, sizeof(Prefix*))
        search.children = <Prefix**>scratch(call, classes, sizeof(Prefix*))
        for i in range(classes):
            search.children[i] = NULL
        for row in range(batch):
            if lengths[row] > steps:
                fail("sequence {} has length {}, but there are only {} steps", row, lengths[row], steps)
            start_prefix(search.root, NULL, -1)
            search.root.now.total = search.root.now.blank = 0
            search.unused, search.size = search.root + 1, 0
            push(&search, search.root)
            for i in range(lengths[row]):
                read_logs(&search, logits, (i * batch + row) * classes)
                advance(&search)
            if take_branches(&search) < self.paths:
                fail("sequence {} has fewer than the {} paths that are asked for", row, self.paths)
            for path in range(self.paths):
                slot = path * batch + row
                counts[slot] = spell_backwards(search.branches[path], self.merge_repeated, labels + slot * steps)
                if logits.dtype == FLOAT32:
                    (<float*>scores)[row * self.paths + path] = <float>search.branches[path].now.total
                else:
                    (<double*>scores)[row * self.paths + path] = search.branches[path].now.total
        for path in range(self.paths):
            self.write_path(call, path, labels + path * batch * steps, counts + path * batch, steps, batch)
        return DONE
