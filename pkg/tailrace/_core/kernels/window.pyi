from collections.abc import Sequence

from tailrace.ops.window import Window

def fit(attrs: Window, dims: Sequence[int]) -> list[tuple[int, int, int]]: ...
