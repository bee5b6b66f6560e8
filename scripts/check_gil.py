"""Finds `nogil` functions that take the GIL unasked, in the C that a build has generated.

Cython does so at each return if the function has Python variables, even if only a `with gil` block uses them: move the
block into a function of its own. It also does so when a call gives the value after `except?`: choose a rare one.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

GENERATED = Path(__file__).parent.parent / "build" / "release" / "pyx"
COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
FUNCTION = re.compile(r"^\w[^\n;]*?(__pyx_\w+)\([^\n;]*\) \{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
COMMON_ERROR_VALUE = re.compile(r"== \(*[\w *]*\)?(-1|0|NULL)[.0L]*\)* && __Pyx_ErrOccurredWithGIL")


def offenders(source: str) -> Iterator[str]:
    for name, body in FUNCTION.findall(COMMENT.sub("", source)):
        is_nogil = "PyGILState_STATE __pyx_gilstate_save;" in body
        _, has_exit, after_exit = body.rpartition("__pyx_L0:;")
        if (is_nogil and has_exit and "PyGILState_Release" in after_exit) or COMMON_ERROR_VALUE.search(body):
            yield name


if __name__ == "__main__":
    sources = sorted(GENERATED.rglob("*.c"))
    if not sources:
        sys.exit("there is no generated C: build first")
    found = [f"{path}: {name} takes the GIL" for path in sources for name in offenders(path.read_text("utf-8"))]
    sys.exit("\n".join(found) or None)
