"""Run TensorFlow graph models without TensorFlow."""

from tailrace._core.containers import TensorArray, TensorList
from tailrace._core.context import ExecutionContext
from tailrace._core.hash_table import HashTable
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
    "ResourceManager",
    "TensorArray",
    "TensorList",
    "InvalidArgumentError",
    "LimitError",
    "Limits",
    "Model",
    "ModelFormatError",
    "OpNode",
    "Signature",
    "TailraceError",
    "TensorSpec",
    "UnsupportedOpError",
    "deregister_op",
    "get_registered_op",
    "load",
    "register_op",
]
