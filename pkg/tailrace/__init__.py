"""Run TensorFlow graph models without TensorFlow."""

from typing import TYPE_CHECKING, Any

from tailrace._core.containers import TensorArray, TensorList
from tailrace._core.context import ExecutionContext
from tailrace._core.hash_table import HashTable
from tailrace._core.ragged import ragged_gather
from tailrace._core.resources import ResourceManager
from tailrace._core.slice_set import TensorSlice, TensorSliceSet
from tailrace.dtypes import TensorSpec
from tailrace.errors import (
    CancelledError,
    InvalidArgumentError,
    LimitError,
    ModelFormatError,
    TailraceError,
    UnsupportedOpError,
)
from tailrace.limits import Limits
from tailrace.model import Model, load
from tailrace.registry import OpNode, deregister_op, get_registered_op, register_op
from tailrace.signature import Signature

if TYPE_CHECKING:
    from tailrace.formats.checkpoint.reader import Checkpoint, open_checkpoint

__version__ = "0.1.0"

__all__ = [
    "CancelledError",
    "Checkpoint",
    "ExecutionContext",
    "HashTable",
    "InvalidArgumentError",
    "LimitError",
    "Limits",
    "Model",
    "ModelFormatError",
    "OpNode",
    "ResourceManager",
    "Signature",
    "TailraceError",
    "TensorArray",
    "TensorList",
    "TensorSlice",
    "TensorSliceSet",
    "TensorSpec",
    "UnsupportedOpError",
    "deregister_op",
    "get_registered_op",
    "load",
    "open_checkpoint",
    "ragged_gather",
    "register_op",
]


def __getattr__(name: str) -> Any:
    """Checkpoints need protobuf, which is slow to import."""
    if name not in ("Checkpoint", "open_checkpoint"):
        raise AttributeError(f"module 'tailrace' has no attribute {name!r}")
    from tailrace.formats.checkpoint import reader

    return getattr(reader, name)
