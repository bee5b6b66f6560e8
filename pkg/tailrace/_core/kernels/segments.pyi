from tailrace._core.kernel import Kernel

class Segments(Kernel):
    def __init__(self, mode: str, ordered: bool, gathers: bool) -> None: ...
