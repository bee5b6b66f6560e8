from tailrace._core.kernel import Kernel

class TopK(Kernel):
    def __init__(self, k: int, wide: bool) -> None: ...

class Bucketize(Kernel):
    def __init__(self, boundaries: bytes) -> None: ...
