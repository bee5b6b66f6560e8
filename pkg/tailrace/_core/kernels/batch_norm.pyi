from tailrace._core.kernel import Kernel

class BatchNorm(Kernel):
    def __init__(self, channels_first: bool, training: bool, epsilon: float, update_rate: float) -> None: ...
