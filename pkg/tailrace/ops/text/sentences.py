"""TensorFlow Text's state-based sentence breaker: a fragment ends with terminal marks, then closing ones."""

import re
from collections.abc import Iterator
from functools import cache

import numpy as np

from tailrace.dtypes import Array
from tailrace.ops.definition import op
from tailrace.ops.text import tables
from tailrace.ops.text.items import items_of

_TERMINAL, _SEVERAL_TERMINALS, _CLOSING_BRACKET = 1, 2, 4

# Of two that start alike, the earlier one counts.
_EMOTICONS = rb"""
    :(:) :) :( :o) :] :3 :> =] =) :} :^) :-D :-))))) :-)))) :-))) :-)) :-) >:[ :-( :-c :c :-< :< :-[ :[ :{ ;( :-|| :@
    >:( :'-( :'( :'-) :') D:< >:O :-O :-o :* :-* :^* ;-) ;) *-) *) ;-] ;] ;^) :-, >:P :-P :p =p :-p :P =P ;p ;-p ;P ;-P
    >:\ >:/ :-/ :-. :/ :\ =/ =\ :| :-| :$ :-# :# O:-) 0:-) 0:) 0;^) >:) >;) >:-) }:-) }:) 3:-) >_>^ ^<_< |;-) |-O :-J
    :-& :& #-) <3 8-) ^_^ :D =D O=) }=) B) B-) =| -_- o_o; u_u :-\ :s :S :-s :-S ;* ;-*=( >.< >:-( >=( ;_; T_T ='( >_<
    D: :o =o o.o :O =O O.O x_x X-( X( X-o X-O :X) (=^.^=) (=^..^=) =^_^= -<@% :(|) (]:{ <\3 ~@~ 8'( XD DX
"""
_EMOTICON = re.compile(b"|".join(map(re.escape, _EMOTICONS.split())))
_ELLIPSIS = re.compile(r"\.\.\.|…".encode())
_ACRONYM = re.compile(rb"(?:[A-Z]\.){2,}")


@cache
def _one_of(name: str) -> re.Pattern[bytes]:
    members = np.flatnonzero(tables.values(name)).tolist()
    return re.compile(b"|".join(re.escape(chr(point).encode()) for point in members))


@cache
def _ending() -> re.Pattern[bytes]:
    """What starts the end of a fragment, in order of precedence."""
    return re.compile(b"|".join(part.pattern for part in (_EMOTICON, _ACRONYM, _ELLIPSIS, _one_of("terminal"))))


def _extend(text: bytes, end: int) -> tuple[int, int]:
    """From the end of the first terminal mark: where the closing marks start, and where they end."""
    closing = None
    while True:
        match = _EMOTICON.match(text, end) or _ELLIPSIS.match(text, end)
        if not match and closing is None:
            match = _one_of("terminal").match(text, end)
        if not match and (_one_of("closing_bracket").match(text, end) or _one_of("terminal").match(text, end)):
            match = _one_of("closing").match(text, end)
            if match and closing is None:
                closing = end
        if not match:
            return end if closing is None else closing, end
        end = match.end()


def _has_second_mark(text: bytes, first: int, closing: int) -> bool:
    """Ellipses and emoticons do not count."""
    match = _EMOTICON.match(text, first) or _ELLIPSIS.match(text, first)
    position = match.end() if match else first + 1
    while position < closing:
        match = _EMOTICON.match(text, position) or _ELLIPSIS.match(text, position)
        if not match and _one_of("punctuation").match(text, position):
            return True
        position = match.end() if match else position + 1
    return False


def _main_mark(text: bytes, first: int, closing: int) -> int:
    for position in range(closing, first, -1):
        if _ELLIPSIS.match(text, position) or _EMOTICON.match(text, position):
            return first if position == closing else position
    return first


def _fragments(text: bytes) -> Iterator[tuple[int, int, int, int]]:
    """Each one's start, end, properties and terminal mark."""
    start = 0
    while start < len(text):
        if _one_of("space").match(text, start):
            start += 1  # one byte, even of a longer space, as in TensorFlow
            continue
        match = _ending().search(text, start)
        if not match:
            yield start, len(text), 0, -1
            return
        closing, end = _extend(text, match.end())
        properties = _TERMINAL | _SEVERAL_TERMINALS * _has_second_mark(text, match.start(), closing)
        if _one_of("closing_bracket").search(text, closing, end):
            properties |= _CLOSING_BRACKET
        yield start, end, properties, _main_mark(text, match.start(), closing)
        start = end


@op(
    "SentenceFragmentsV2",
    outputs="fragment_start:int64 fragment_end:int64 fragment_properties:int64 terminal_punc_token:int64 "
    "output_row_lengths:int64",
)
def sentence_fragments(documents: Array) -> list[Array]:
    rows = [list(_fragments(text)) for text in items_of(documents)]
    columns = np.array([fragment for row in rows for fragment in row], np.int64).reshape(-1, 4).T
    return [*columns, np.array(list(map(len, rows)), np.int64)]
