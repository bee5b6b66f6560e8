"""The errors that tailrace raises."""


class TailraceError(Exception):
    """The base of every error that tailrace raises."""


class ModelFormatError(TailraceError):
    """A file is missing, damaged or of another kind, or the graph in it is malformed."""


class UnsupportedOpError(TailraceError):
    """The requested outputs need ops that are neither built in nor registered."""


class InvalidArgumentError(TailraceError):
    """A feed, a name or an op's input is not valid."""


class LimitError(TailraceError):
    """A model or a call needs more memory, nesting or time than it may have."""
