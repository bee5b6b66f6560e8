"""TensorFlow Text's SentencePiece ops, over the sentencepiece library.

A tokenizer never changes, and options are arguments of each call to it. So threads and forked children share it with
no lock, and a pickle or a reset has nothing to keep.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, dropwhile, pairwise
from typing import Any

import numpy as np

from tailrace._core.parts.resources import Resource
from tailrace._core.runtime.watch import poll_call
from tailrace.dtypes import RESOURCE, Array
from tailrace.errors import InvalidArgumentError
from tailrace.extras import require
from tailrace.formats.definitions import attr_bytes
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, op
from tailrace.ops.text.items import check_room, each_string, items_of, require_choice, string_array
from tailrace.runtime.environment import Environment
from tailrace.runtime.state import handle_tensor

_BATCH = 1 << 16  # bytes or ids in one call to the library, which cannot be interrupted
_WORK_BYTES = 64  # roughly what the library and its lists take for each byte of text
_MOST_BEST = 1024  # the library gives no more ways to cut a text

Row = list[Any]  # of ids, pieces, or pairs of offsets


class Tokenizer(Resource):
    def __init__(self, model: bytes) -> None:
        self.model = model
        self._processor: Any = None

    @property
    def processor(self) -> Any:
        """Made at first use, so a signature that does not tokenize needs no extra."""
        if self._processor is None:
            library = require("sentencepiece", "text", "a SentencePiece tokenizer")
            self._processor = library.SentencePieceProcessor(model_proto=self.model, num_threads=1)
        return self._processor


@composite_op("SentencepieceOp", inputs=0, outputs="resource")
def tokenizer(build: Builder, *, model: str = "", environment: Environment) -> Value:
    if not model or not isinstance(model, str):
        raise InvalidArgumentError("the attr 'model' must hold a SentencePiece model")
    content, known = attr_bytes(model), environment.state.tokenizers
    found = next((each for each in list(known.values()) if each.model == content), None) or Tokenizer(content)
    known[found.handle] = found
    return build.constant(handle_tensor(found))


@contextmanager
def _opened(handle: Array, environment: Environment) -> Iterator[Any]:
    """The library's processor, with its errors as ours."""
    number = handle["resource"].item() if handle.dtype == RESOURCE and handle.size == 1 else None
    if number not in environment.state.tokenizers:
        raise InvalidArgumentError("the handle is not that of a SentencePiece tokenizer")
    try:
        yield environment.state.tokenizers[number].processor
    except InvalidArgumentError:
        raise
    except (RuntimeError, ValueError, IndexError, OSError) as error:
        raise InvalidArgumentError(f"SentencePiece refuses the model or the input: {str(error)!r}") from None


def _batches(items: Sequence[Any]) -> Iterator[Any]:
    start = size = 0
    for end, item in enumerate(items, 1):
        size += len(item) + 16
        if size >= _BATCH or end == len(items):
            poll_call()
            yield items[start:end]
            start, size = end, 0


def _flag(flag: Array) -> bool:
    if flag.dtype != bool or flag.size != 1:
        raise InvalidArgumentError("add_bos, add_eos and reverse must be bool scalars")
    return bool(flag.item())


def _for_each(option: Array, what: str, count: int) -> list[Any]:
    if option.dtype.kind not in "if" or option.shape not in ((), (count,)):
        raise InvalidArgumentError(f"{what} must be a number, or one for each string")
    return option.tolist() if option.ndim else [option.item()] * count


def _cut(processor: Any, text: Array, nbest_size: Array, alpha: Array, kind: Any, all_best: bool) -> list[Any]:
    """A row for each string, or for each of its best cuts, as the library's `kind` of result."""
    strings, rows = items_of(text), []
    if nbest_size.dtype.kind != "i":
        raise InvalidArgumentError("nbest_size must be an integer")
    sizes, alphas = _for_each(nbest_size, "nbest_size", len(strings)), _for_each(alpha, "alpha", len(strings))
    if all_best and (nbest_size.ndim or nbest_size < 1):
        raise InvalidArgumentError("with return_nbest, nbest_size must be a scalar of at least 1")
    check_room(sum(map(len, strings)) * _WORK_BYTES * (min(int(nbest_size), _MOST_BEST) if all_best else 1))
    if not all_best and set(sizes) <= {0, 1}:
        for batch in _batches(strings):
            rows += processor.encode(batch, return_type=kind)
        return rows
    for string, size, smoothing in zip(strings, sizes, alphas):
        poll_call()
        if all_best:
            rows += _best_cuts(processor, string, size, kind)
        else:
            options = {"enable_sampling": size not in (0, 1), "nbest_size": size, "alpha": smoothing}
            rows.append(processor.encode(string, return_type=kind, **options))
    return rows


def _best_cuts(processor: Any, string: bytes, count: int, kind: Any) -> list[Any]:
    if kind != "offset_mapping":
        return list(processor.nbest_encode(string, nbest_size=count, return_type=kind))
    return [
        {
            "ids": [piece.id for piece in cut.pieces],
            "pieces": [piece.piece if isinstance(piece.piece, bytes) else piece.piece.encode() for piece in cut.pieces],
            "offsets": [(piece.begin, piece.end) for piece in cut.pieces],
        }
        for cut in processor.nbest_encode(string, nbest_size=count, return_type="proto").nbests
    ]


def _marks(processor: Any, add_bos: Array, add_eos: Array) -> tuple[Row, Row]:
    """The ids that go before and after each row."""
    before = [processor.bos_id()] if _flag(add_bos) else []
    after = [processor.eos_id()] if _flag(add_eos) else []
    if -1 in before + after:
        raise InvalidArgumentError("the SentencePiece model has no piece for a sentence's start or end")
    return before, after


def _pieces(processor: Any, ids: Row) -> list[bytes]:
    return [processor.id_to_piece(number).encode() for number in ids]


def _joined(rows: list[Row], before: Row, after: Row, reverse: Array) -> Iterator[Any]:
    """Unlike the library's own option, TensorFlow reverses the marks too."""
    if before or after:
        rows = [before + row + after for row in rows]
    return chain.from_iterable(map(reversed, rows) if _flag(reverse) else rows)


def _ragged(
    processor: Any, rows: list[Row], marks: tuple[Row, Row], reverse: Array, out_type: str, splits_type: str
) -> tuple[Array, Array]:
    before, after = marks
    splits = np.zeros(len(rows) + 1, require_choice(splits_type, "Tsplits", "int32", "int64"))
    np.cumsum(np.fromiter(map(len, rows), np.int64, len(rows)) + len(before + after), out=splits[1:])
    if require_choice(out_type, "out_type", "int32", "string") == "string":
        pieces = _joined(rows, _pieces(processor, before), _pieces(processor, after), reverse)
        return np.fromiter(pieces, object, splits[-1]), splits
    return np.fromiter(_joined(rows, before, after, reverse), np.int32, splits[-1]), splits


# Both may sample, so they are neither folded nor merged.
@op("SentencepieceTokenizeOp", outputs="output_values:out_type output_splits:Tsplits", state="reads")
def tokenize(
    handle: Array,
    text: Array,
    nbest_size: Array,
    alpha: Array,
    add_bos: Array,
    add_eos: Array,
    reverse: Array,
    *,
    out_type: str = "int32",
    Tsplits: str = "int64",
    return_nbest: bool = False,
    environment: Environment,
) -> tuple[Array, Array]:
    with _opened(handle, environment) as processor:
        rows = _cut(processor, text, nbest_size, alpha, bytes if out_type == "string" else int, return_nbest)
        return _ragged(processor, rows, _marks(processor, add_bos, add_eos), reverse, out_type, Tsplits)


@op(
    "SentencepieceTokenizeWithOffsetsOp",
    outputs="output_values:out_type output_splits:Tsplits output_offset_starts:int64 output_offset_limits:int64",
    state="reads",
)
def tokenize_with_offsets(
    handle: Array,
    text: Array,
    nbest_size: Array,
    alpha: Array,
    add_bos: Array,
    add_eos: Array,
    reverse: Array,
    *,
    out_type: str = "int32",
    Tsplits: str = "int64",
    return_nbest: bool = False,
    environment: Environment,
) -> tuple[Array, ...]:
    with _opened(handle, environment) as processor:
        cuts = _cut(processor, text, nbest_size, alpha, "offset_mapping", return_nbest)
        before, after = marks = _marks(processor, add_bos, add_eos)
        rows = [cut["pieces" if out_type == "string" else "ids"] for cut in cuts]
        values, splits = _ragged(processor, rows, marks, reverse, out_type, Tsplits)
    pairs = _joined([cut["offsets"] for cut in cuts], [(0, 0)] * len(before), [(0, 0)] * len(after), reverse)
    offsets = np.fromiter(chain.from_iterable(pairs), np.int64, 2 * len(values))
    return values, splits, offsets[::2], offsets[1::2]


def _checked_ids(processor: Any, ids: Array) -> Row:
    count = processor.vocab_size()
    if ids.dtype.kind != "i" or ((ids < 0) | (ids >= count)).any():
        raise InvalidArgumentError(f"the ids must be integers from 0 to {count - 1}")
    return list(ids.ravel().tolist())


def _without_leading_spaces(processor: Any, rows: list[Row]) -> list[Row]:
    """Where the library drops the space that starts a text, TensorFlow's older one drops all until there is text."""
    space = processor.piece_to_id("\u2581")
    if processor.decode([space]):
        return rows

    def is_silent(item: int | bytes) -> bool:
        number = item if isinstance(item, int) else processor.piece_to_id(item)
        return bool(number == space or processor.is_control(number))

    return [list(dropwhile(is_silent, row)) if row and is_silent(row[0]) else row for row in rows]


@op("SentencepieceDetokenizeOp", outputs="string")
def detokenize(
    handle: Array,
    values: Array,
    splits: Array,
    add_bos: Array,
    add_eos: Array,
    reverse: Array,
    *,
    environment: Environment,
) -> Array:
    if splits.dtype.kind != "i" or splits.ndim != 1 or not splits.size:
        raise InvalidArgumentError("the row splits must be a vector of at least one integer")
    if splits[0] < 0 or splits[-1] > values.size or (splits[1:] < splits[:-1]).any():
        raise InvalidArgumentError(f"the row splits must rise, and lie within the {values.size} values")
    with _opened(handle, environment) as processor:
        _marks(processor, add_bos, add_eos)  # they must exist, but have no text
        items = items_of(values) if values.dtype.hasobject else _checked_ids(processor, values)
        step = -1 if _flag(reverse) else 1
        rows = [items[start:end][::step] for start, end in pairwise(splits.tolist())]
        rows = _without_leading_spaces(processor, rows)
        return string_array(chain.from_iterable(processor.decode(batch, return_type=bytes) for batch in _batches(rows)))


@op("SentencepieceVocabSizeOp", outputs="int32")
def vocabulary_size(handle: Array, *, environment: Environment) -> Array:
    with _opened(handle, environment) as processor:
        return np.array(processor.vocab_size(), np.int32)


@op("SentencepieceIdToStringOp", outputs="string")
def id_to_string(handle: Array, ids: Array, *, environment: Environment) -> Array:
    with _opened(handle, environment) as processor:
        distinct, places = np.unique(ids, return_inverse=True)
        pieces = string_array(_pieces(processor, _checked_ids(processor, distinct)))
        return pieces[places.ravel()].reshape(ids.shape)


@op("SentencepieceStringToIdOp", outputs="int32")
def string_to_id(handle: Array, pieces: Array, *, environment: Environment) -> Array:
    with _opened(handle, environment) as processor:
        return each_string(processor.piece_to_id, pieces, np.int32)
