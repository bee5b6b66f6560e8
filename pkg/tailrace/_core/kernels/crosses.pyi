from collections.abc import Sequence

from tailrace._core.kernel import Kernel

class Cross(Kernel):
    def __init__(
        self,
        columns: Sequence[tuple[str, int, int, int]],
        method: str,
        buckets: int = ...,
        key: int = ...,
        splits_dtype: int = ...,
    ) -> None: ...
