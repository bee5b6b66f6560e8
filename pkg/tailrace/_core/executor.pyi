from collections.abc import Collection
from typing import Any

from tailrace._core.recorder import Recorder
from tailrace.dtypes import Array, TensorSpec
from tailrace.environment import Environment
from tailrace.limits import Limits

class Workspace: ...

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
        threads: int,
        limits: Limits,
        environment: Environment,
    ) -> None: ...
    def run(
        self,
        values: Collection[Any],
        workspaces: list[Workspace],
        out: list[Array | None] | None,
        recorder: Recorder | None = None,
    ) -> list[Array]: ...
