"""What TensorFlow's decoder reads after the end of a JPEG that is cut short.

When libjpeg runs out of bytes within a unit of blocks, TensorFlow gives it again those from that unit's start. The
file ends only when a unit starts with none left. Where a unit starts depends on how far libjpeg-turbo has read ahead,
so this follows its reading of the Huffman codes, without computing any pixel.
"""

from collections.abc import Sequence
from contextlib import suppress

_FULL = 57  # bits, up to which the careful reader fills its buffer
_QUICK_BYTES = 512  # for each block of a unit: with so many left, the quick reader is used
_INVALID = (17, 0)

Table = Sequence[tuple[int, int]]  # the length and the symbol of the code with which 16 bits start


class _Ended(Exception):
    pass


def huffman_tables(segment: bytes) -> dict[int, Table]:
    tables: dict[int, Table] = {}
    while len(segment) > 17:
        lengths = [length for length in range(1, 17) for _ in range(segment[length])]
        table: list[tuple[int, int]] = []
        for length, symbol in zip(lengths, segment[17:]):
            if len(table) < 1 << 16:
                table += [(length, symbol)] * (1 << 16 - length)
        tables[segment[0]] = table + [_INVALID] * ((1 << 16) - len(table))
        segment = segment[17 + len(lengths) :]
    return tables


class _Reader:
    def __init__(self, data: bytes, start: int) -> None:
        self.data, self.at, self.unit_start = data, start, start
        self.bits = self.count = 0
        self.is_quick = False
        self.repeated: list[bytes] = []

    def _byte(self) -> int:
        if self.at == len(self.data):
            if self.unit_start == self.at:
                raise _Ended
            self.at = self.unit_start
            self.repeated.append(self.data[self.at :])
        self.at += 1
        return self.data[self.at - 1]

    def _need(self, count: int) -> None:
        if self.count >= (17 if self.is_quick else count):
            return
        self.bits &= (1 << self.count) - 1
        for _ in range(6 if self.is_quick else (_FULL - self.count + 7) // 8):
            byte = self._byte()
            if byte == 0xFF and self._byte():  # a marker
                raise _Ended
            self.bits = self.bits << 8 | byte
            self.count += 8

    def _symbol(self, table: Table) -> int:
        self._need(8)
        length, symbol = table[self.bits << 16 >> self.count & 0xFFFF]
        if length > self.count:  # nine bits of a long code are asked for at once, and the others one by one
            used = self.count if self.count >= 9 else 0
            begun = self.bits & (1 << used) - 1
            self.count -= used
            self._need(9)
            self.bits |= begun << self.count
            self.count += used
            length, symbol = table[self.bits << 16 >> self.count & 0xFFFF]
        self.count -= length
        if size := symbol & 15:
            self._need(size)
            self.count -= size
        return symbol

    def skip_unit(self, blocks: Sequence[tuple[Table, Table]]) -> None:
        self.unit_start = self.at
        self.is_quick = len(self.data) - self.at >= _QUICK_BYTES * len(blocks)
        for first, others in blocks:
            self._symbol(first)
            position = 1
            while position < 64:
                symbol = self._symbol(others)
                if not symbol & 15 and symbol != 0xF0:
                    break
                position += (symbol >> 4) + 1


def repeated_bytes(data: bytes, start: int, blocks: Sequence[tuple[Table, Table]], units: int) -> bytes:
    """For a sequential scan at `start`, each of whose units has these blocks, by their DC and AC tables."""
    reader = _Reader(data, start)
    with suppress(_Ended):
        for _ in range(units):
            reader.skip_unit(blocks)
    return b"".join(reader.repeated)
