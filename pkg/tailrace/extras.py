"""Packages that only some models need."""

from importlib import import_module
from typing import Any

from tailrace.errors import TailraceError


def require(module: str, extra: str, subject: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        advice = f"install tailrace with its extra {extra!r}"
        raise TailraceError(f"{subject} needs the module {module}: {advice}") from error
