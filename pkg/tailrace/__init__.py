"""Run TensorFlow graph models without TensorFlow."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tailrace import _moved as _moved
from tailrace._core.parts.containers import TensorArray, TensorList
from tailrace._core.parts.context import ExecutionContext
from tailrace._core.parts.resources import ResourceManager
from tailrace._core.runtime.watch import Cancellation
from tailrace.dtypes import TensorSpec
from tailrace.errors import (
    CancelledError,
    InvalidArgumentError,
    LimitError,
    ModelFormatError,
    TailraceError,
    UnsupportedOpError,
)
from tailrace.feeds.composites import Ragged, Sparse
from tailrace.limits import Limits
from tailrace.model import Model, load
from tailrace.runtime.native import NativeOp
from tailrace.runtime.registry import OpNode, deregister_op, get_registered_op, register_op
from tailrace.signature import Signature

if TYPE_CHECKING:
    from tailrace import distributed as distributed
    from tailrace import serving as serving
    from tailrace._core.parts.hash_table import HashTable
    from tailrace._core.parts.ragged import ragged_gather
    from tailrace._core.parts.slice_set import TensorSlice, TensorSliceSet
    from tailrace.formats.checkpoint.reader import Checkpoint, open_checkpoint
    from tailrace.profiling import Profile, StepProfile

__version__ = "0.1.0"

__all__ = [
    "Cancellation",
    "CancelledError",
    "Checkpoint",
    "ExecutionContext",
    "HashTable",
    "InvalidArgumentError",
    "LimitError",
    "Limits",
    "Model",
    "ModelFormatError",
    "NativeOp",
    "OpNode",
    "Profile",
    "Ragged",
    "ResourceManager",
    "Signature",
    "Sparse",
    "StepProfile",
    "TailraceError",
    "TensorArray",
    "TensorList",
    "TensorSlice",
    "TensorSliceSet",
    "TensorSpec",
    "UnsupportedOpError",
    "deregister_op",
    "get_include",
    "get_registered_op",
    "load",
    "open_checkpoint",
    "ragged_gather",
    "register_op",
]


# Imported at first use, since most programs need none of them.
_LAZY = {
    "Checkpoint": "formats.checkpoint.reader",
    "HashTable": "_core.parts.hash_table",
    "Profile": "profiling",
    "StepProfile": "profiling",
    "distributed": "distributed",
    "serving": "serving",
    "TensorSlice": "_core.parts.slice_set",
    "TensorSliceSet": "_core.parts.slice_set",
    "open_checkpoint": "formats.checkpoint.reader",
    "ragged_gather": "_core.parts.ragged",
}


def get_include() -> str:
    """The folder that has tailrace_op.h, and from which `cimport tailrace._core...` finds the .pxd files."""
    return os.path.join(os.path.dirname(__file__), "include")


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'tailrace' has no attribute {name!r}")
    module = import_module(f"tailrace.{_LAZY[name]}")
    globals()[name] = module if name == _LAZY[name] else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
