from tailrace._core.kernel import Kernel
from tailrace.dtypes import PartialShape

class ParseExamples(Kernel):
    def __init__(
        self, sparse: list[int], dense: list[tuple[int, PartialShape]], ragged: list[tuple[int, int]]
    ) -> None: ...
