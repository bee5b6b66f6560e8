from typing import Any

class Recorder:
    def samples(self) -> list[tuple[Any, ...]]: ...
