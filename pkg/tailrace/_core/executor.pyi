from collections.abc import Collection
from typing import Any

from tailrace.dtypes import Array, TensorSpec

class Workspace:
    def __init__(self, threads: int, memory_limit: int) -> None: ...

class Feed:
    def __init__(self, slot: int, spec: TensorSpec | None, convert: Any) -> None: ...

class Program:
    def __init__(
        self,
        steps: list[Any],
        slot_count: int,
        constants: list[Array],
        feeds: list[Feed],
        fetches: list[tuple[str, int]],
    ) -> None: ...
    def run(self, values: Collection[Any], workspace: Workspace) -> list[Array]: ...
