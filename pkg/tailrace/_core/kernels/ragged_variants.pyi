from tailrace._core.kernel import Kernel

class Encode(Kernel):
    def __init__(self, batched: bool) -> None: ...

class Decode(Kernel):
    def __init__(self, levels: int, dtype: int, wide: bool) -> None: ...
