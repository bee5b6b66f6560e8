"""Run TensorFlow graph models without TensorFlow."""

from tailrace._core.containers import TensorArray, TensorList
from tailrace._core.context import ExecutionContext
from tailrace._core.hash_table import HashTable
from tailrace._core.ragged import ragged_gather
from tailrace._core.resources import ResourceManager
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

__version__ = "0.1.0"

__all__ = [
    "CancelledError",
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
    "TensorSpec",
    "UnsupportedOpError",
    "deregister_op",
    "get_registered_op",
    "load",
    "ragged_gather",
    "register_op",
]
