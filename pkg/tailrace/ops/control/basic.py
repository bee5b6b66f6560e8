"""Ops that hold a value or pass one on. All but Print and Assert vanish when the graph is lowered."""

import sys
from math import prod
from typing import Any

import numpy as np

from tailrace._core.kernels.control.flow import Assert
from tailrace.dtypes import Array, TensorSpec
from tailrace.errors import InvalidArgumentError, LimitError
from tailrace.formats.definitions import StoredTensor
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, op
from tailrace.runtime.environment import Environment


@composite_op("Const", "HostConst", inputs=0, outputs="dtype")
def const(build: Builder, *, value: Any, environment: Environment) -> Value:
    dtype, shape = value.spec if isinstance(value, StoredTensor) else (value.dtype, value.shape)
    if prod(size or 0 for size in shape or ()) * dtype.itemsize > environment.limits.max_bytes:
        raise LimitError(f"a constant of {TensorSpec(dtype, shape)} is past the limit on memory")
    return build.constant(value)


@op("Placeholder", "PlaceholderV2", outputs="dtype")
def placeholder(*, shape: Any = None) -> Array:
    raise InvalidArgumentError("it needs a feed")


@composite_op("PlaceholderWithDefault", inputs=1, outputs="dtype")
@composite_op("Identity", "RefIdentity", inputs=1, references=1)  # TensorFlow's shares the variable's memory
@composite_op("Snapshot", "StopGradient", "PreventGradient", inputs=1)
@composite_op("GuaranteeConst", "DeepCopy", "DebugGradientIdentity", inputs=1)
@composite_op("IdentityN", inputs=(0, None))
@composite_op("LoopCond", inputs=1, outputs="bool")
@composite_op("NoOp", "ControlTrigger", inputs=0, outputs="")
def identity(build: Builder, *inputs: Value) -> tuple[Value, ...]:
    return inputs


def _summary(tensor: Array, count: int) -> str:
    """Escapes whatever a terminal would act on."""
    shown = tensor.ravel() if count < 0 else tensor.ravel()[:count]
    words = [repr(item.decode(errors="replace"))[1:-1] if isinstance(item, bytes) else str(item) for item in shown]
    return f"[{' '.join(words)}{'...' if shown.size < tensor.size else ''}]"


@op("Assert", outputs="", state="writes", kernel=Assert)
def assert_(condition: Array, *data: Array, summarize: int = 3) -> tuple[()]:
    if condition.dtype != np.bool_ or condition.ndim:
        raise InvalidArgumentError("the condition must be a bool scalar")
    if not condition:
        raise InvalidArgumentError(" ".join(["assertion failed:", *(_summary(item, summarize) for item in data)]))
    return ()


@op("Print", state="writes")
def print_(x: Array, *data: Array, message: str = "", first_n: int = -1, summarize: int = 3) -> Array:
    print(repr(message)[1:-1], *(_summary(item, summarize) for item in data), sep="", file=sys.stderr)
    return x


@op("PrintV2", outputs="", state="writes")
def print_v2(text: Array, *, output_stream: str = "stderr", end: str = "\n") -> tuple[()]:
    """Always to standard error: standard output and files are the host's."""
    lines = (text.item().decode(errors="replace") + end).split("\n")
    print("\n".join(repr(line)[1:-1] for line in lines), end="", file=sys.stderr)
    return ()
