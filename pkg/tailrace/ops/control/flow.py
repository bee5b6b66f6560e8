"""Control flow. graph/control_flow.py lowers these ops: here are their outputs, and the kernels that remain."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from tailrace._core.kernels.control import flow as control
from tailrace.dtypes import numpy_dtype
from tailrace.errors import ModelFormatError
from tailrace.ops.builder import Builder, Value, integers
from tailrace.ops.definition import composite_op, native_op

native_op("Switch", "RefSwitch", inputs=2, outputs="output_false:T output_true:T", references=1)(control.Switch)
native_op("Merge", "RefMerge", inputs=(1, None), outputs="output:T value_index:int32")(control.Merge)


@composite_op("Enter", "RefEnter", "Exit", "RefExit", "NextIteration", "RefNextIteration", inputs=1)
@composite_op("While", "StatelessWhile", "XlaWhile", inputs=(0, None))
@composite_op("If", "StatelessIf", "XlaIf", "Case", "StatelessCase", inputs=(1, None), outputs="Tout")
@composite_op("PartitionedCall", "StatefulPartitionedCall", inputs=(0, None), outputs="Tout")
def structure(*_: object) -> NoReturn:
    raise ModelFormatError("it is outside the structure that it belongs to")


@composite_op("DeviceIndex", inputs=0, outputs="int32")
def device_index(build: Builder, *, device_names: Sequence[str]) -> Value:
    """It picks a Case's branch for the CPU, or else the last."""
    return integers(build, [*device_names, "CPU"].index("CPU"))


@composite_op("FakeParam", inputs=0, outputs="dtype")
def unused_result(build: Builder, *, dtype: str) -> Value:
    """What a branch gives in the place of a value that only the other branch has."""
    if dtype == "variant":
        return build("OptionalNone")
    return build.constant(np.zeros(0, numpy_dtype(dtype)))
