"""Regular expressions: runs the programs of ops/text/programs.py.

The matcher backtracks, and remembers each choice that it has made at each position. None is made twice, so its time is
linear in the text. Text that is not valid UTF-8 is left to the ops' functions.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy, memset

from tailrace._core.kernels.text.growing cimport (
    Growing,
    add_token,
    extend,
    growing,
    output_tokens,
    place_strings,
    token_count,
    write,
)
from tailrace._core.kernels.text.spans cimport span_of, strings_of
from tailrace._core.kernels.text.utf8 cimport POINTS, next_point
from tailrace._core.runtime.arrays cimport pin
from tailrace._core.runtime.kernel cimport DECLINED, DONE, Call, Kernel, new_output, new_vector, scratch
from tailrace._core.runtime.pacing cimport PACE, pace, pace_at
from tailrace._core.runtime.platform cimport tr_exchange, tr_load
from tailrace._core.runtime.tensor cimport BOOL, INT64, STRING, Span, Tensor, fail, vector_over

import mmap

cdef enum:  # the order of programs.Code
    CHARACTER, SET, CHOICE, JUMP, SAVE, TEXT_START, TEXT_END, LINE_START, LINE_END, WORD_EDGE, MATCH

cdef enum:
    SLOTS = 20  # the two ends of the match, and of the nine groups that a rewrite can name
    BLOCK = 128  # code points whose sets are looked up together
    UNDECIDED = 2
    MOST_MARKS = 1 << 28  # bytes

cdef struct Instruction:
    int32_t code
    int32_t first  # a code point, a set, a slot, or where to go
    int32_t second  # where a choice goes if its first way fails
    int32_t mark  # a choice's number

cdef struct Retreat:
    int64_t step  # or ~slot, to restore one
    int64_t position

cdef struct Search:
    Span text
    int64_t origin  # where the text starts, for anchors
    int64_t work
    Growing marks  # a bit for each position and choice
    Growing retreats
    int64_t slots[SLOTS]


cdef inline Search new_search(Call* call) noexcept nogil:
    cdef Search search
    search.work = 0
    search.marks = growing(call)
    search.retreats = growing(call)
    return search


cdef inline bint is_word(const Search* search, int64_t position) noexcept nogil:
    if not search.origin <= position < search.text.length:
        return False
    cdef char byte = search.text.data[position]
    return c"a" <= byte | 32 <= c"z" or c"0" <= byte <= c"9" or byte == c"_"


cdef inline bint holds(int anchor, const Search* search, int64_t position) noexcept nogil:
    if anchor == WORD_EDGE:
        return is_word(search, position - 1) != is_word(search, position)
    if anchor == TEXT_START or anchor == LINE_START:
        return position == search.origin or (anchor == LINE_START and search.text.data[position - 1] == 10)
    return position == search.text.length or (anchor == LINE_END and search.text.data[position] == 10)


cdef inline int push(Search* search, int64_t step, int64_t position) except -1 nogil:
    (<Retreat*>extend(&search.retreats, sizeof(Retreat)))[0] = Retreat(step, position)
    return 0


@cython.final
cdef class Program:
    """`classify` gives, for the block from a code point on, a bit for each set that holds each of its characters."""

    cdef list pins
    cdef object rows
    cdef const Instruction* instructions
    cdef uint8_t[256] starters  # the bytes that a match can start with
    cdef int64_t mark_bytes, slot_count
    cdef object classify
    cdef uint64_t* sets  # for each code point; 0 until it is looked up, and pages without any cost nothing

    def __init__(self, rows, bytes starters, int choices, int groups, classify):
        self.pins, self.rows, self.classify = [], rows, classify
        self.instructions = <Instruction*>pin(self.pins, rows, 4, 4 * len(rows))
        self.mark_bytes, self.slot_count = (choices + 7) // 8, 2 * groups + 2
        self.sets = <uint64_t*>pin(self.pins, mmap.mmap(-1, 8 * POINTS, access=mmap.ACCESS_COPY), 1, 8 * POINTS)
        for byte in starters:
            self.starters[byte] = True

    def ascii_form(self):
        """The instructions, and the sets of each ASCII character."""
        return self.rows, self.classify(0, BLOCK)

    cdef int look_up(self, int32_t point) except -1 with gil:
        cdef int i, first = point - point % BLOCK
        pins = []
        cdef const uint64_t* bits = <uint64_t*>pin(pins, self.classify(first, BLOCK), 8, BLOCK)
        for i in range(BLOCK):
            self.sets[first + i] = bits[i] | <uint64_t>1 << 63
        return 0

    cdef int accepts(self, const Tensor* strings) except -1 nogil:
        """Whether the matcher serves these strings. It then knows the sets of all their characters."""
        cdef const Span* text = strings_of(strings)
        cdef int64_t i, position, work = 0
        cdef int32_t point
        for i in range(strings.size):
            if text[i].length * self.mark_bytes > MOST_MARKS:
                return False
            position = 0
            pace_at(i)
            while position < text[i].length:
                point = next_point(text[i], &position)
                if point < 0:
                    return False
                if self.sets[point] == 0:
                    self.look_up(point)
                work += 1
                pace_at(work)
        return True

    cdef inline int start(self, Search* search, Span text) except -1 nogil:
        cdef int64_t size = (text.length + 1) * self.mark_bytes
        search.text, search.origin, search.marks.size = text, 0, 0
        memset(extend(&search.marks, size), 0, size)
        return pace(&search.work, size)

    cdef int match_at(self, Search* search, int64_t position) except -1 nogil:
        cdef const Instruction* program = self.instructions
        cdef const Instruction* now
        cdef Span text = search.text
        cdef Retreat retreat
        cdef char* marks
        cdef int64_t i, step = 0
        cdef bint fits
        search.retreats.size = 0
        search.slots[0] = position
        for i in range(2, self.slot_count):
            search.slots[i] = -1
        while True:
            pace(&search.work, 0)
            now = program + step
            step += 1
            fits = True
            if now.code == SET:
                fits = position < text.length and self.sets[next_point(text, &position)] >> now.first & 1
            elif now.code == CHARACTER:
                fits = position < text.length and next_point(text, &position) == now.first
            elif now.code == CHOICE:
                marks = search.marks.data + position * self.mark_bytes + (now.mark >> 3)
                fits = not marks[0] >> (now.mark & 7) & 1
                if fits:
                    marks[0] |= 1 << (now.mark & 7)
                    push(search, now.second, position)
                    step = now.first
            elif now.code == JUMP:
                step = now.first
            elif now.code == SAVE:
                push(search, ~now.first, search.slots[now.first])
                search.slots[now.first] = position
            elif now.code == MATCH:
                search.slots[1] = position
                # The next search starts here, where not every marked choice has failed. Further on, all have.
                for i in range(self.mark_bytes):
                    search.marks.data[position * self.mark_bytes + i] = 0
                return True
            else:
                fits = holds(now.code, search, position)
            while not fits:
                if search.retreats.size == 0:
                    return False
                search.retreats.size -= sizeof(Retreat)
                retreat = (<Retreat*>(search.retreats.data + search.retreats.size))[0]
                if retreat.step < 0:
                    search.slots[~retreat.step] = retreat.position
                else:
                    step, position, fits = retreat.step, retreat.position, True

    cdef inline int find(self, Search* search, int64_t position) except -1 nogil:
        """The leftmost match from `position` on."""
        cdef const uint8_t* data = <const uint8_t*>search.text.data
        cdef int64_t i
        for i in range(position, search.text.length):
            pace_at(i)
            if self.starters[data[i]] and self.match_at(search, i):
                return True
        return self.match_at(search, search.text.length)


cdef class FullMatch(Kernel):
    """The program ends with an anchor. `automaton`, from automata.py, may be None."""

    cdef Program program
    cdef list pins
    cdef const uint8_t* automaton
    cdef const uint64_t* kinds
    cdef int64_t kind_count

    def __init__(self, Program program not None, automaton):
        self.program, self.pins = program, []
        if automaton is not None:
            table, kinds = automaton
            self.kind_count = len(kinds)
            self.kinds = <uint64_t*>pin(self.pins, kinds, 8, self.kind_count)
            self.automaton = <uint8_t*>pin(self.pins, table, 1, len(table) * (BLOCK + self.kind_count + 1))

    cdef inline int64_t column_of(self, int32_t point) noexcept nogil:
        """Of a character beyond ASCII; or -1."""
        cdef int64_t i
        if point >= 0:
            for i in range(self.kind_count):
                if self.program.sets[point] == self.kinds[i] | <uint64_t>1 << 63:
                    return BLOCK + i
        return -1

    cdef inline int decide(self, Span text) noexcept nogil:
        """Whether it matches, or UNDECIDED."""
        cdef int64_t column, position = 0, state = 0, width = BLOCK + self.kind_count + 1
        if self.automaton == NULL or text.length > PACE:
            return UNDECIDED
        while position < text.length:
            column = next_point(text, &position)
            if not 0 <= column < BLOCK:
                column = self.column_of(<int32_t>column)
                if column < 0:
                    return UNDECIDED
            state = self.automaton[state * width + column]
        return self.automaton[state * width + width - 1]

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef int64_t i, count = call.inputs[0].size
        cdef char* found = <char*>scratch(call, count, 1)
        cdef Search search = new_search(call)
        cdef Tensor one
        for i in range(count):
            pace(&search.work, text[i].length)
            found[i] = self.decide(text[i])
            if found[i] == UNDECIDED:
                one = vector_over(text + i, STRING, 1)
                if not self.program.accepts(&one):
                    return DECLINED
                self.program.start(&search, text[i])
                found[i] = self.program.match_at(&search, 0)
        memcpy(new_output(call, 0, BOOL, &call.inputs[0].shape), found, count)
        return DONE


cdef class Replace(Kernel):
    """Each row of `parts` is a group's number, or -1 and a range of `literals`."""

    cdef Program program
    cdef list pins
    cdef const int64_t* parts
    cdef int64_t part_count
    cdef Span literals
    cdef bint everywhere

    def __init__(self, Program program not None, parts, bytes literals, bint everywhere):
        self.program, self.everywhere = program, everywhere
        self.pins, self.literals = [literals], span_of(literals)
        self.part_count = len(parts)
        self.parts = <int64_t*>pin(self.pins, parts, 8, 3 * self.part_count)

    cdef int rewrite(self, Search* search, Growing* result) except -1 nogil:
        cdef int64_t i, group, begin, end
        for i in range(self.part_count):
            group, begin, end = self.parts[3 * i], self.parts[3 * i + 1], self.parts[3 * i + 2]
            if group < 0:
                write(result, self.literals.data + begin, end - begin)
            elif search.slots[2 * group] >= 0:
                begin, end = search.slots[2 * group], search.slots[2 * group + 1]
                write(result, search.text.data + begin, end - begin)
            pace(&search.work, end - begin)
        return 0

    cdef int replace(self, Search* search, Growing* result) except -1 nogil:
        cdef Span text = search.text
        cdef int64_t position = 0, copied = 0, last_end = -1
        while self.program.find(search, position):
            position = search.slots[1]
            if position == last_end:  # an empty match may not follow another match directly
                if position == text.length:
                    break
                next_point(text, &position)
                continue
            write(result, text.data + copied, search.slots[0] - copied)
            self.rewrite(search, result)
            copied = last_end = position
            if not self.everywhere:
                break
        return write(result, text.data + copied, text.length - copied)

    cdef int run(self, Call* call) except -1 nogil:
        if not self.program.accepts(call.inputs[0]):
            return DECLINED
        cdef const Span* text = strings_of(call.inputs[0])
        cdef Span* target = <Span*>new_output(call, 0, STRING, &call.inputs[0].shape)
        cdef Search search = new_search(call)
        cdef Growing result = growing(call)
        cdef int64_t i, before
        for i in range(call.inputs[0].size):
            before = result.size
            self.program.start(&search, text[i])
            self.replace(&search, &result)
            target[i].length = result.size - before
        place_strings(target, call.inputs[0].size, &result)
        return DONE


cdef inline Span before_zero(Span text) noexcept nogil:
    """TensorFlow's splitter takes a zero byte for the string's end."""
    cdef const char* zero = <const char*>memchr(text.data, 0, text.length) if text.length else NULL
    return text if zero == NULL else Span(text.data, zero - text.data)


cdef class Split(Kernel):
    """At the first group of `delimiter`. What `keep` matches of those is a token too; it may be None."""

    cdef Program delimiter, keep

    def __init__(self, Program delimiter not None, Program keep):
        self.delimiter, self.keep = delimiter, keep

    cdef int split(self, Search* search, Search* inner, Growing* tokens) except -1 nogil:
        cdef Span text = search.text
        cdef int64_t begin, end
        while self.delimiter.find(search, search.origin):
            begin, end = search.slots[2], search.slots[3]
            if search.slots[1] == search.origin or begin < 0:
                fail("the delimiter matches the empty string")
            if begin > search.origin:
                add_token(tokens, text.data, search.origin, begin)
            if self.keep is not None:
                self.keep.start(inner, Span(text.data + begin, end - begin))
                if self.keep.match_at(inner, 0):
                    add_token(tokens, text.data, begin, end)
            search.origin = search.slots[1]
        if search.origin < text.length:
            add_token(tokens, text.data, search.origin, text.length)
        return 0

    cdef int run(self, Call* call) except -1 nogil:
        if not self.delimiter.accepts(call.inputs[0]):
            return DECLINED
        if self.keep is not None and not self.keep.accepts(call.inputs[0]):
            return DECLINED
        cdef const Span* text = strings_of(call.inputs[0])
        cdef int64_t i, rows = call.inputs[0].size
        cdef int64_t* splits = <int64_t*>new_vector(call, 3, INT64, rows + 1)
        cdef Search search = new_search(call), inner = new_search(call)
        cdef Growing tokens = growing(call)
        splits[0] = 0
        for i in range(rows):
            self.delimiter.start(&search, before_zero(text[i]))
            self.split(&search, &inner, &tokens)
            splits[i + 1] = token_count(&tokens)
        output_tokens(&tokens, 1, INT64)
        return DONE


cdef class ByPatterns(Kernel):
    """For an op whose inputs after the first are patterns. `make` gives the kernel for them, or None.

    They are nearly always constants, so the first kernel is kept, and later calls find it without the GIL.
    """

    cdef object make
    cdef int64_t settled  # set last, atomically; the fields below never change after it
    cdef list kept
    cdef Span[2] patterns
    cdef Kernel first

    def __init__(self, make):
        self.make = make

    cdef bint is_first(self, Call* call) noexcept nogil:
        cdef Span given
        cdef int i
        if not tr_load(&self.settled):
            return False
        for i in range(call.input_count - 1):
            given = (<Span*>call.inputs[i + 1].data)[0]
            if given.length != self.patterns[i].length:
                return False
            if given.length and memcmp(given.data, self.patterns[i].data, given.length):
                return False
        return True

    cdef int make_and_run(self, Call* call) except -1 with gil:
        cdef Span given
        cdef int i, status
        patterns = []
        for i in range(1, call.input_count):
            given = (<Span*>call.inputs[i].data)[0]
            patterns.append(given.data[:given.length] if given.length else b"")
        cdef Kernel kernel = self.make(*patterns)
        if kernel is None:
            return DECLINED
        if self.first is None:
            self.first, self.kept = kernel, patterns
            for i in range(len(patterns)):
                self.patterns[i] = span_of(patterns[i])
            tr_exchange(&self.settled, 1)
        with nogil:
            status = kernel.run(call)
        return status

    cdef int run(self, Call* call) except -1 nogil:
        cdef int i
        for i in range(1, call.input_count):
            if call.inputs[i].dtype != STRING or call.inputs[i].shape.rank:
                return DECLINED
        if self.is_first(call):
            return self.first.run(call)
        return self.make_and_run(call)
