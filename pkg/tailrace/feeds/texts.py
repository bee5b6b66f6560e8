"""Strings that stay in another library's memory until a call reads them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace.dtypes import STRING, Array

SPAN = np.dtype([("address", np.uintp), ("length", np.int64)], align=True)


class Texts:
    """Stands for an array of strings. `keeper` owns the bytes that `spans` point to."""

    __slots__ = ("keeper", "spans")
    dtype = STRING

    def __init__(self, spans: Array, keeper: object) -> None:
        self.spans, self.keeper = spans, keeper

    @staticmethod
    def join(parts: Sequence["Texts"]) -> "Texts":
        return Texts(np.concatenate([part.spans for part in parts]), [part.keeper for part in parts])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.spans.shape

    @property
    def ndim(self) -> int:
        return self.spans.ndim

    @property
    def size(self) -> int:
        return self.spans.size

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, index: Any) -> "Texts":
        return Texts(self.spans[index], self.keeper)

    def reshape(self, *shape: Any) -> "Texts":
        return Texts(self.spans.reshape(*shape), self.keeper)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        from ctypes import string_at

        items = (string_at(*span) for span in self.spans.ravel().tolist())
        return np.fromiter(items, object, self.size).reshape(self.shape)
