from typing import Any

from tailrace._core.kernel import Kernel

class Chain(Kernel):
    def __init__(self, stages: list[Any]) -> None: ...
