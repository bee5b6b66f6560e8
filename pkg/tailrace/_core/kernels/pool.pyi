from tailrace._core.kernel import Kernel
from tailrace.ops.window import Window

class Pool(Kernel):
    def __init__(self, window: Window, channels_first: bool, average: bool, start: float) -> None: ...
