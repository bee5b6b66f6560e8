"""A model's names in messages."""

from collections.abc import Iterable

from tailrace.errors import InvalidArgumentError

_MOST_LISTED = 8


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
