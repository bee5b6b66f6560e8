"""The errors that tailrace raises."""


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
    """`Model.cancel` stopped the call."""


def at_node(error: Exception, name: str, op: str, detail: str = "") -> TailraceError:
    """The error to raise for one that came up at a node. NumPy and a malformed attr raise built-in types."""
    kind: type[TailraceError] = LimitError if isinstance(error, MemoryError | RecursionError) else InvalidArgumentError
    if type(error).__module__ == __name__ and isinstance(error, TailraceError):
        kind = type(error)
    cause = str(error) if isinstance(error, TailraceError) else f"{type(error).__name__}: {error}"
    located = kind(f"node {name!r} ({op if op.replace('+', '').isidentifier() else repr(op)}): {cause}{detail}")
    located.node = name
    return located
