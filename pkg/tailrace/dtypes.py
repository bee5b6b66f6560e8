"""TensorFlow's element types: their names, their numbers in files, and the NumPy dtypes that hold them."""

from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tailrace._core.runtime.tensor import DTYPE_CODES
from tailrace.errors import InvalidArgumentError
from tailrace.extras import require

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
# None stands for an unknown dimension, or in place of the tuple for an unknown rank.
PartialShape: TypeAlias = tuple[int | None, ...] | None

# Kernels know a quantised type as its integers, so only files have these numbers.
_QUANTISED = {"qint8": 11, "quint8": 12, "qint32": 13, "qint16": 15, "quint16": 16}
CODES = DTYPE_CODES | _QUANTISED
NAMES = {code: name for name, code in CODES.items()}
# The dtype that the handle of a v1 variable has in a graph, and that of its value.
REFERENCES: dict[str | None, str] = {f"{name}_ref": name for name in CODES}

HALVES = ("float16", "bfloat16")

STRING = np.dtype(object)
RESOURCE = np.dtype([("resource", np.int64)])
VARIANT = np.dtype([("variant", object)])
_SPECIAL = {"string": STRING, "resource": RESOURCE, "variant": VARIANT}


class TensorSpec(NamedTuple):
    """The dtype and shape of a tensor. Strings have NumPy's object dtype."""

    dtype: DType
    shape: PartialShape

    def __str__(self) -> str:
        dims = "..." if self.shape is None else ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"{dtype_name(self.dtype)}[{dims}]"


@cache
def numpy_dtype(name: str) -> DType:
    """The dtype that holds the named type. A quantised type is held as its integers."""
    if name not in CODES:
        raise InvalidArgumentError(f"the dtype {name!r} is not supported")
    if name == "bfloat16":
        return np.dtype(require("ml_dtypes", "bfloat16", "bfloat16").bfloat16)
    return _SPECIAL[name] if name in _SPECIAL else np.dtype(name.removeprefix("q"))


def as_dtype(dtype: Any) -> DType:
    """From a name of TensorFlow's, or anything that NumPy takes for a dtype."""
    if isinstance(dtype, str) and dtype in CODES:
        return numpy_dtype(dtype)
    try:
        found = np.dtype(dtype)
    except (TypeError, ValueError):
        raise InvalidArgumentError(f"{dtype!r} is not a dtype") from None
    return STRING if found.kind in "SUT" else numpy_dtype(dtype_name(found))


@cache
def dtype_name(dtype: DType) -> str:
    return "string" if dtype == STRING else dtype.names[0] if dtype.names and len(dtype.names) == 1 else dtype.name


def dtype_code(name: str) -> int:
    """The number by which native kernels know the named type."""
    if name not in CODES:
        raise InvalidArgumentError(f"the dtype {name!r} is not supported")
    return CODES[name.removeprefix("q")]
