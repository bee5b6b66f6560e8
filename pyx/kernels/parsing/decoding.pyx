"""Kernels that read tensors out of strings: raw bytes, TensorProtos, Base64 and CSV."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from tailrace._core.kernels.parsing.wire cimport VARINT, Field, is_message, next_field
from tailrace._core.kernels.text.numbers cimport parse_number, refuse_number, require_parsable
from tailrace._core.kernels.text.spans cimport append_paced, same_text, span_of, strings_of, total_length
from tailrace._core.runtime.arrays cimport pin
from tailrace._core.runtime.kernel cimport DECLINED, DONE, Call, Kernel, new_output, read_int, scratch
from tailrace._core.runtime.pacing cimport pace, pace_at
from tailrace._core.runtime.tensor cimport (
    BOOL,
    COMPLEX64,
    COMPLEX128,
    RESOURCE,
    STRING,
    VARIANT,
    Shape,
    Span,
    Tensor,
    append_dim,
    byte_size,
    element_count,
    fail,
    item_size,
)


cdef inline int reverse_units(char* data, int64_t size, int unit) except -1 nogil:
    cdef int64_t i
    cdef int k
    for i in range(size // unit):
        pace_at(i)
        for k in range(unit // 2):
            data[k], data[unit - 1 - k] = data[unit - 1 - k], data[k]
        data += unit
    return 0


cdef class DecodeRaw(Kernel):
    """With a second input, strings are cut to that length, or padded with zeros."""

    cdef int dtype
    cdef bint is_little

    def __init__(self, int dtype, bint is_little):
        if dtype in (STRING, VARIANT, RESOURCE):
            fail("raw bytes can only be numbers")
        self.dtype, self.is_little = dtype, is_little

    cdef int finish(self, Tensor* output) except -1 nogil:
        cdef int64_t i, unit = item_size(self.dtype) // (2 if self.dtype in (COMPLEX64, COMPLEX128) else 1)
        if self.dtype == BOOL:
            for i in range(output.size):
                pace_at(i)
                output.data[i] = output.data[i] != 0
        if self.is_little or unit == 1:
            return 0
        if unit == 2:  # a constant unit lets the compiler use the processor's own swaps
            return reverse_units(output.data, byte_size(output), 2)
        if unit == 4:
            return reverse_units(output.data, byte_size(output), 4)
        return reverse_units(output.data, byte_size(output), 8)

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef int64_t i, kept, work = 0, count = call.inputs[0].size, length = text[0].length if count else 0
        cdef Shape shape = call.inputs[0].shape
        if call.input_count > 1:
            length = read_int(call.inputs[1], "fixed_length")
            if length <= 0:
                fail("fixed_length must be positive")
        if length % item_size(self.dtype):
            fail("a length of {} bytes is not filled by whole values of {}", length, item_size(self.dtype))
        append_dim(&shape, length // item_size(self.dtype))
        cdef char* cursor = new_output(call, 0, self.dtype, &shape)
        for i in range(count):
            if call.input_count == 1 and text[i].length != length:
                fail("the strings must have one length, but have {} and {}", length, text[i].length)
            pace(&work, length)
            kept = min(text[i].length, length)
            append_paced(cursor, Span(text[i].data, kept))
            if kept < length:
                memset(cursor + kept, 0, length - kept)
            cursor += length
        self.finish(call.outputs[0])
        return DONE


cdef enum:  # fields of a TensorProto
    DTYPE_FIELD = 1
    SHAPE_FIELD = 2
    CONTENT_FIELD = 4
    STRING_FIELD = 8


cdef int read_shape(Span rest, Shape* shape) except -1 nogil:
    """Whether it is no more than a list of sizes: TensorShapeProto {2: dims of {1: size}}."""
    cdef Field dim, size
    while next_field(&rest, &dim):
        size.number = 0
        if not is_message(&dim, 2):
            return False
        while next_field(&dim.body, &size):
            if size.tag != 8 | VARINT:
                return False
        append_dim(shape, <int64_t>size.number)
    return True


cdef class ParseTensor(Kernel):
    """Reads what SerializeTensor writes, and declines a TensorProto's other forms."""

    cdef int dtype

    def __init__(self, int dtype):
        self.dtype = dtype

    cdef int run(self, Call* call) except -1 nogil:
        if call.inputs[0].shape.rank or self.dtype in (BOOL, VARIANT, RESOURCE):
            return DECLINED
        cdef Span rest = strings_of(call.inputs[0])[0], content = Span(NULL, 0)
        cdef int64_t strings = 0
        cdef bint has_dtype = False
        cdef Field field
        cdef Shape shape
        shape.rank = 0
        while next_field(&rest, &field):
            if field.tag == DTYPE_FIELD << 3 | VARINT:
                has_dtype = <int64_t>field.number == self.dtype
            elif is_message(&field, CONTENT_FIELD) and self.dtype != STRING:
                content = field.body
            elif is_message(&field, STRING_FIELD) and self.dtype == STRING:
                strings += 1
                pace_at(strings)
            elif not (is_message(&field, SHAPE_FIELD) and read_shape(field.body, &shape)):
                return DECLINED
        cdef int64_t found = content.length + strings * item_size(STRING)
        if not has_dtype or found != element_count(&shape) * item_size(self.dtype):
            return DECLINED
        cdef Span* target = <Span*>new_output(call, 0, self.dtype, &shape)
        append_paced(<char*>target, content)
        rest = strings_of(call.inputs[0])[0]
        while strings and next_field(&rest, &field):
            if is_message(&field, STRING_FIELD):
                target[0] = field.body
                target += 1
        return DONE


cdef const char* LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"


cdef class EncodeBase64(Kernel):
    cdef char[2 * 4096] pairs  # the two letters of each 12 bits
    cdef bint pads

    def __init__(self, bint pads):
        cdef int i
        self.pads = pads
        for i in range(4096):
            self.pairs[2 * i], self.pairs[2 * i + 1] = LETTERS[i >> 6], LETTERS[i & 63]

    cdef inline void put_group(self, char* cursor, uint32_t bits) noexcept nogil:
        memcpy(cursor, &self.pairs[2 * (bits >> 12)], 2)
        memcpy(cursor + 2, &self.pairs[2 * (bits & 4095)], 2)

    cdef inline char* encode(self, char* cursor, Span text) except NULL nogil:
        cdef const uint8_t* data = <uint8_t*>text.data
        cdef int64_t i, rest = text.length % 3
        for i in range(text.length // 3):
            pace_at(i)
            self.put_group(cursor, data[0] << 16 | data[1] << 8 | data[2])
            data += 3
            cursor += 4
        if rest == 0:
            return cursor
        self.put_group(cursor, data[0] << 16 | (data[1] << 8 if rest == 2 else 0))
        cursor[rest + 1] = cursor[3] = c"="
        return cursor + (4 if self.pads else rest + 1)

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef int64_t i, work = 0, count = call.inputs[0].size
        cdef Span* target = <Span*>new_output(call, 0, STRING, &call.inputs[0].shape)
        cdef char* cursor = <char*>scratch(call, total_length(text, count) // 3 + count, 4)
        for i in range(count):
            pace(&work, text[i].length)
            target[i].data = cursor
            cursor = self.encode(cursor, text[i])
            target[i].length = cursor - target[i].data
        return DONE


cdef class DecodeBase64(Kernel):
    cdef int32_t[4][256] values  # of a letter at each place in a group; -1 for other bytes

    def __init__(self):
        cdef int i, place
        memset(self.values, -1, sizeof(self.values))
        for place in range(4):
            for i in range(64):
                self.values[place][<uint8_t>LETTERS[i]] = i << (18 - 6 * place)

    cdef inline int32_t put_group(self, char* cursor, const uint8_t* data) noexcept nogil:
        """Negative if a byte is no letter."""
        cdef int32_t bits = self.values[0][data[0]] | self.values[1][data[1]]
        bits |= self.values[2][data[2]] | self.values[3][data[3]]
        cursor[0], cursor[1], cursor[2] = <char>(bits >> 16), <char>(bits >> 8), <char>bits
        return bits

    cdef inline int64_t decode(self, char* cursor, Span text, int64_t row) except -1 nogil:
        """Gives the length. It may write 2 bytes more."""
        cdef const uint8_t* data = <uint8_t*>text.data
        cdef int64_t i, length = text.length
        cdef int32_t seen = 0
        cdef uint8_t[4] last = [c"A", c"A", c"A", c"A"]
        if length and length % 4 == 0 and data[length - 1] == c"=":
            length -= 1 + (data[length - 2] == c"=")
        for i in range(length // 4):
            pace_at(i)
            seen |= self.put_group(cursor + 3 * i, data + 4 * i)
        if length % 4:
            for i in range(length % 4):
                last[i] = data[length // 4 * 4 + i]
            seen |= self.put_group(cursor + length // 4 * 3, last)
        if seen < 0 or length % 4 == 1:
            fail("string {} is not web-safe Base64, which has '-' and '_' for '+' and '/'", row)
        return length * 3 // 4

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef int64_t i, work = 0, count = call.inputs[0].size
        cdef Span* target = <Span*>new_output(call, 0, STRING, &call.inputs[0].shape)
        cdef char* cursor = <char*>scratch(call, total_length(text, count) + 2, 1)
        for i in range(count):
            pace(&work, text[i].length)
            target[i] = Span(cursor, self.decode(cursor, text[i], i))
            cursor += target[i].length
        return DONE


cdef struct Record:
    Span text
    int64_t position
    int64_t row
    char* spare  # for the text of quoted fields


cdef class DecodeCsv(Kernel):
    """The inputs are the records, and each column's default. `selected` has the fields to read, or none for all."""

    cdef list pins
    cdef uint8_t[256] stops  # the bytes that a field without quotes cannot hold
    cdef char delimiter
    cdef bint has_quotes
    cdef Span missing
    cdef const int64_t* selected
    cdef int64_t selected_count

    def __init__(self, uint8_t delimiter, bint has_quotes, bytes missing, selected):
        self.delimiter, self.has_quotes = delimiter, has_quotes
        self.pins, self.missing = [missing], span_of(missing)
        self.selected_count = len(selected)
        self.selected = <int64_t*>pin(self.pins, selected, 8, self.selected_count)
        self.stops[c'"'] = has_quotes
        self.stops[c"\n"] = self.stops[c"\r"] = self.stops[delimiter] = True

    cdef int read_quoted(self, Record* record, Span* field) except -1 nogil:
        """Inside it, a quote is written twice."""
        cdef const char* data = record.text.data
        cdef int64_t at = record.position + 1, last = record.text.length - 1
        cdef char* cursor = record.spare
        while at < last and (data[at] != c'"' or data[at + 1] != self.delimiter):
            pace_at(cursor - record.spare)
            if data[at] == c'"':
                at += 1
                if data[at] != c'"':
                    fail("record {} has a stray quote at byte {}", record.row, at - 1)
            cursor[0] = data[at]
            cursor += 1
            at += 1
        if at > last or data[at] != c'"':
            fail("the quote at byte {} of record {} is not closed", record.position, record.row)
        field[0] = Span(record.spare, cursor - record.spare)
        record.spare, record.position = cursor, at + 2
        return 0

    cdef inline int next_cell(self, Record* record, Span* field) except -1 nogil:
        """0 at the record's end. Line ends before a field are passed over."""
        cdef const char* data = record.text.data
        cdef int64_t at = record.position, length = record.text.length
        while at < length and (data[at] == c"\n" or data[at] == c"\r"):
            at += 1
        if at >= length:  # a last delimiter has an empty field after it
            field[0] = Span(data, 0)
            record.text.length = 0
            return length > 0 and data[length - 1] == self.delimiter
        record.position = at
        if self.has_quotes and data[at] == c'"':
            self.read_quoted(record, field)
            return 1
        while at < length and not self.stops[<uint8_t>data[at]]:
            at += 1
        if at < length and data[at] != self.delimiter:
            fail("record {} has a stray quote or line end at byte {}", record.row, at)
        field[0] = Span(data + record.position, at - record.position)
        record.position = at + 1
        return 1

    cdef inline int store(self, Call* call, int column, int64_t row, Span field) except -1 nogil:
        cdef const Tensor* default = call.inputs[column + 1]
        cdef int64_t size = item_size(default.dtype)
        cdef char* target = call.outputs[column].data + row * size
        if field.length == 0 or same_text(field, self.missing):
            if default.size == 0:
                fail("record {} lacks the field {}, which has no default", row, column)
            memcpy(target, default.data, size)
        elif default.dtype == STRING:
            (<Span*>target)[0] = field
        elif not parse_number(field, default.dtype, target):
            refuse_number(field, default.dtype)
        return 0

    cdef inline int read_record(self, Call* call, Record* record) except -1 nogil:
        cdef int64_t number = 0, found = 0, columns = call.input_count - 1
        cdef Span field
        while not 0 < self.selected_count == found and self.next_cell(record, &field):
            pace_at(number)
            if self.selected_count == 0 or self.selected[found] == number:
                if found < columns:
                    self.store(call, <int>found, record.row, field)
                found += 1
            number += 1
        if found != columns:
            fail("record {} has {} fields, and not {}", record.row, found, columns)
        return 0

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef int64_t row, work = 0, rows = call.inputs[0].size
        cdef Record record
        cdef int k
        if self.selected_count and self.selected_count != call.input_count - 1:
            fail("select_cols names {} fields for {} columns", self.selected_count, call.input_count - 1)
        for k in range(1, call.input_count):
            if call.inputs[k].size > 1 or call.inputs[k].shape.rank > 1:
                fail("each default must have one value or none")
            if call.inputs[k].dtype != STRING:
                require_parsable(call.inputs[k].dtype)
            new_output(call, k - 1, call.inputs[k].dtype, &call.inputs[0].shape)
        record.spare = <char*>scratch(call, total_length(text, rows), 1)
        for row in range(rows):
            pace(&work, text[row].length)
            record.text, record.position, record.row = text[row], 0, row
            self.read_record(call, &record)
        return DONE
