from tailrace._core.kernel import Kernel
from tailrace.dtypes import Array

class Splitter(Kernel): ...

class SplitAtBytes(Splitter):
    def __init__(self, skip_empty: bool) -> None: ...

class SplitAtSeparator(Splitter):
    def __init__(self, most: int) -> None: ...

class NGrams(Kernel):
    def __init__(
        self, separator: bytes, widths: Array, left: bytes, right: bytes, pad_width: int, keeps_short: bool
    ) -> None: ...

class DecodeUtf8(Kernel):
    def __init__(self, wide: bool) -> None: ...
