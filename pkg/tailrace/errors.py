"""The errors that tailrace raises, and a model's names in their messages."""

from collections.abc import Iterable

_MOST_LISTED = 8


class TailraceError(Exception):
    """The base of every error that tailrace raises."""

    node: str | None = None  # the name of the node that it came from, if any


class ModelFormatError(TailraceError):
    """A file is missing, damaged or of another kind, or the graph in it is malformed."""


class UnsupportedOpError(TailraceError):
    """The requested outputs need ops that are neither built in nor registered."""


class InvalidArgumentError(TailraceError):
    """A feed, a name or an op's input is not valid."""


class LimitError(TailraceError):
    """A model or a call needs more memory, nesting or time than it may have."""


class CancelledError(TailraceError):
    """`Model.cancel` or a `Cancellation` stopped the call."""


def at_node(error: Exception, name: str, op: str, detail: str = "") -> TailraceError:
    """The error to raise for one that came up at a node. NumPy and a malformed attr raise built-in types."""
    kind: type[TailraceError] = LimitError if isinstance(error, MemoryError | RecursionError) else InvalidArgumentError
    if type(error).__module__ == __name__ and isinstance(error, TailraceError):
        kind = type(error)
    cause = str(error) if isinstance(error, TailraceError) else f"{type(error).__name__}: {error}"
    located = kind(f"node {name!r} ({op if op.replace('+', '').isidentifier() else repr(op)}): {cause}{detail}")
    located.node = name
    return located


def out_of_memory(what: str, error: MemoryError) -> LimitError:
    return LimitError(f"out of memory for {what}: {str(error) or 'the system refused it'}")


def unknown_name(owner: str, kind: str, name: object, known: Iterable[str]) -> InvalidArgumentError:
    from difflib import get_close_matches

    names = list(known)
    nearest = get_close_matches(str(name), names, cutoff=0.5)
    hint = f"; did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    if not nearest and len(names) <= _MOST_LISTED:
        hint = f"; it has {', '.join(map(repr, names)) or 'none'}"
    return InvalidArgumentError(f"{owner} has no {kind} {name!r}{hint}")


def printable(text: str) -> str:
    """Escape control characters, with which a model's text could command the terminal."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)
